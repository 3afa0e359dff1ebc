//! The loss that networks minimise: pinball loss for each quantile, plus Huber loss for the mean.

use crate::network::{MEAN_OUTPUT, Offsets, PointForecast};
use crate::quantiles::QUANTILES;

/// Beyond this many expected errors the mean's loss grows linearly, so that no outlier dominates a batch.
const HUBER_THRESHOLD: f32 = 8.0;

/// What a network should have predicted. Powers are in expected errors from the point forecast.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    outcome: f32,
    zero_output: f32,
    full_output: f32,
    shape: [f32; QUANTILES.len()],
    pub weight: f32,
}

impl Label {
    /// `outcome` is a share of capacity.
    pub fn new(point: PointForecast, outcome: f64, weight: f64) -> Self {
        let relative = |power: f64| ((power - point.value) / point.expected_error) as f32;
        Self {
            outcome: relative(outcome.min(1.0)),
            zero_output: relative(0.0),
            full_output: relative(1.0),
            shape: point.shape.map(|distance| distance as f32),
            weight: weight as f32,
        }
    }

    /// The gradient of the weighted loss with respect to each output.
    pub fn gradient(&self, outputs: &Offsets, mean_loss_weight: f32) -> Offsets {
        std::array::from_fn(|i| {
            if i == MEAN_OUTPUT {
                let error = (outputs[i] - self.outcome).clamp(-HUBER_THRESHOLD, HUBER_THRESHOLD);
                return self.weight * mean_loss_weight * error;
            }
            let quantile = self.shape[i] + outputs[i];
            // Quantiles are clipped in use, so one beyond a bound is exact if the outcome is on that bound.
            let is_exact = (quantile <= self.zero_output && self.outcome <= self.zero_output)
                || (quantile >= self.full_output && self.outcome >= self.full_output);
            if is_exact {
                0.0
            } else {
                self.weight * (f32::from(quantile > self.outcome) - QUANTILES[i] as f32)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::DEFAULT_QUANTILES;
    use crate::quantiles::pinball;
    use crate::train::rng::Rng;

    const POINT: PointForecast = PointForecast { value: 0.1, expected_error: 0.08, shape: DEFAULT_QUANTILES };
    const WEIGHT: f64 = 1.7;
    const MEAN_LOSS_WEIGHT: f32 = 0.5;

    /// From the quantiles and the mean as forecasts use them, and the pinball loss that scores them.
    fn loss(outputs: &Offsets, outcome: f64) -> f64 {
        let low = if outcome <= 0.0 { 0.0 } else { f64::MIN };
        let high = if outcome >= 1.0 { 1.0 } else { f64::MAX };
        let quantiles = POINT.quantiles(outputs).map(|quantile| quantile.clamp(low, high));
        let of_quantiles = QUANTILES.len() as f64 * pinball(outcome, &quantiles) / POINT.expected_error;
        let error = (POINT.value + POINT.mean_shift(outputs) - outcome).abs() / POINT.expected_error;
        let quadratic_part = error.min(HUBER_THRESHOLD.into());
        let huber = quadratic_part * (error - quadratic_part / 2.0);
        WEIGHT * (of_quantiles + f64::from(MEAN_LOSS_WEIGHT) * huber)
    }

    #[test]
    fn the_gradient_of_the_loss_matches_finite_differences() {
        let mut rng = Rng::default();
        let mut clipped = 0;
        for outcome in [0.0, 0.07, 0.5, 1.0].repeat(25) {
            let outputs: Offsets = std::array::from_fn(|_| 8.0 * rng.standardised());
            let gradient = Label::new(POINT, outcome, WEIGHT).gradient(&outputs, MEAN_LOSS_WEIGHT);
            for (i, analytic) in gradient.into_iter().enumerate() {
                let (mut above, mut below) = (outputs, outputs);
                above[i] += 1e-5;
                below[i] -= 1e-5;
                let numeric =
                    (loss(&above, outcome) - loss(&below, outcome)) / f64::from(above[i] - below[i]);
                assert!(
                    (numeric - f64::from(analytic)).abs() < 1e-4,
                    "output {i}: {analytic}, not {numeric}"
                );
                clipped += usize::from(analytic == 0.0);
            }
        }
        assert!(clipped > 0, "some quantile lay beyond a bound");
    }
}
