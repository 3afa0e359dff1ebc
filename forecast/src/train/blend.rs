//! Finds the weights of a blend of weather models, by exponentiated gradient descent on its squared error.
//! That method keeps the weights positive and summing to 1.

use crate::base::stack::UNTRAINED_WEIGHT;
use crate::math::share;

const STEPS: usize = 300;
/// A learned weather model always outweighs one with no history.
const LEAST_WEIGHT: f64 = 10.0 * UNTRAINED_WEIGHT;

/// The weighted sums of the products of each two models' errors.
pub(super) struct ErrorProducts(Vec<Vec<f64>>);

impl ErrorProducts {
    pub fn new(models: usize) -> Self {
        Self(vec![vec![0.0; models]; models])
    }

    /// Adds every model's error in one period.
    pub fn add(&mut self, errors: &[f64], weight: f64) {
        for (row, first) in self.0.iter_mut().zip(errors) {
            row.iter_mut().zip(errors).for_each(|(product, second)| *product += weight * first * second);
        }
    }

    /// Of half the blend's squared error, with respect to each weight.
    fn gradient(&self, weights: &[f64]) -> Vec<f64> {
        self.0.iter().map(|row| row.iter().zip(weights).map(|(product, w)| product * w).sum()).collect()
    }

    /// Equal weights if no errors were added.
    pub fn best_weights(&self) -> Vec<f64> {
        let count = self.0.len();
        // No gradient is larger than this, so dividing by it gives a safe step.
        let largest = (0..count).map(|i| self.0[i][i]).fold(0.0, f64::max);
        let mut weights = vec![1.0 / count as f64; count];
        for _ in 0..STEPS {
            let gradient = self.gradient(&weights);
            weights.iter_mut().zip(gradient).for_each(|(weight, g)| *weight *= (-share(g, largest)).exp());
            let total: f64 = weights.iter().sum();
            weights.iter_mut().for_each(|weight| *weight /= total);
        }
        weights.into_iter().map(|weight| weight.max(LEAST_WEIGHT)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_of_the_blend_matches_finite_differences() {
        let periods = [([0.1, -0.3, 0.2], 1.0), ([-0.2, -0.1, 0.4], 0.7), ([0.05, 0.3, 0.1], 0.4)];
        let mut products = ErrorProducts::new(3);
        periods.iter().for_each(|(errors, weight)| products.add(errors, *weight));
        let weights = [0.5, 0.2, 0.3];
        let loss = |index: usize, step: f64| {
            let mut moved = weights;
            moved[index] += step;
            let blended = |errors: &[f64; 3]| errors.iter().zip(moved).map(|(e, w)| e * w).sum::<f64>();
            periods.iter().map(|(errors, weight)| weight * blended(errors).powi(2) / 2.0).sum::<f64>()
        };
        for (index, analytic) in products.gradient(&weights).into_iter().enumerate() {
            assert!(((loss(index, 1e-6) - loss(index, -1e-6)) / 2e-6 - analytic).abs() < 1e-9);
        }
    }
}
