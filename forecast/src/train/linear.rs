//! Fits the linear correction: per lead time, a ridge regression drawn towards the default weights.

use linfa::Dataset;
use linfa::traits::Fit;
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2};

use super::data::TrainingData;
use super::samples::Sample;
use crate::baseline::floored;
use crate::correction::corrector::{Corrector, LEADS_H, LeadPosition, Source};
use crate::correction::linear_features::{self, COUNT};

/// One lead's weighted samples, reduced to their normal equations.
#[derive(Clone, Copy, Default)]
struct Equations {
    products: [[f64; COUNT]; COUNT],
    targets: [f64; COUNT],
    squared_error: f64,
    weight: f64,
}

impl Equations {
    fn add(&mut self, terms: &[f64; COUNT], error: f64, weight: f64) {
        for ((row, target), term) in self.products.iter_mut().zip(&mut self.targets).zip(terms) {
            row.iter_mut().zip(terms).for_each(|(product, other)| *product += weight * term * other);
            *target += weight * term * error;
        }
        self.squared_error += weight * error * error;
        self.weight += weight;
    }

    /// The change from the default weights, given `independent` observations' worth of samples.
    fn solve(&self, independent: f64) -> Option<Vec<f64>> {
        // The prior: a weight is within about this of its default.
        let deviation = 0.1;
        let ridge = self.squared_error / independent / (deviation * deviation) + 1e-6 * self.weight;
        let products = Array2::from_shape_fn((COUNT, COUNT), |(i, j)| {
            (self.products[i][j] + if i == j { ridge } else { 0.0 }) / self.weight
        });
        let targets = Array1::from_iter(self.targets.map(|target| target / self.weight));
        let fitted =
            LinearRegression::new().with_intercept(false).fit(&Dataset::new(products, targets)).ok()?;
        Some(fitted.params().to_vec()).filter(|changes| changes.iter().all(|change| change.is_finite()))
    }
}

pub(super) fn fit(data: &TrainingData, samples: &[&Sample], source: Source) -> Corrector {
    let mut corrector = Corrector::untrained(source);
    let mut leads = [Equations::default(); LEADS_H.len()];
    for Sample { target, outcome, end } in samples {
        let Some(recent) = target.recent else { continue };
        let linear = corrector.linear(target);
        let terms = linear_features::compute(target, recent);
        let error = outcome - target.baseline.base - linear.persistence - linear.bias;
        let weight = data.weight(*end) / floored(target.baseline.spread);
        let LeadPosition { below, along } = linear.lead;
        leads[below].add(&terms, error, weight * (1.0 - along));
        leads[below + 1].add(&terms, error, weight * along);
    }
    // The last lead keeps its zeros, so that the correction fades into the base.
    for (index, equations) in leads.iter().enumerate().take(LEADS_H.len() - 1).filter(|(_, e)| e.weight > 0.0)
    {
        // Errors that overlap in time are one observation.
        let independent = (data.usable_hours / LEADS_H[index].max(0.25)).min(equations.weight / 10.0);
        for (weight, change) in
            corrector.weights[index].iter_mut().zip(equations.solve(independent).unwrap_or_default())
        {
            *weight += change as f32;
        }
    }
    corrector
}
