//! Running totals of forecast errors.

use serde::{Deserialize, Serialize};

use crate::math::share;
use crate::quantiles::{BAND_SLACK, MEDIAN, Q10, Q90, QUANTILES, pinball};

/// Errors in the unit of the values added. Every figure is zero until something is added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Errors {
    count: u64,
    absolute: f64,
    squared: f64,
    signed: f64,
    pinball: f64,
    /// Outcomes from q10 to q90.
    held: u64,
    /// Per quantile, the outcomes below it; a tie counts as the quantile's own probability.
    below: [f64; 7],
}

impl Errors {
    pub fn add(&mut self, actual: f64, mean: f64, quantiles: &[f64; 7], capacity: f64) {
        let slack = BAND_SLACK * capacity;
        self.count += 1;
        self.absolute += (quantiles[MEDIAN] - actual).abs();
        self.squared += (mean - actual).powi(2);
        self.signed += mean - actual;
        self.pinball += pinball(actual, quantiles);
        self.held += u64::from(quantiles[Q10] - slack <= actual && actual <= quantiles[Q90] + slack);
        for ((below, quantile), level) in self.below.iter_mut().zip(quantiles).zip(QUANTILES) {
            *below += if actual.max(0.0) == *quantile { level } else { f64::from(actual < *quantile) };
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.absolute += other.absolute;
        self.squared += other.squared;
        self.signed += other.signed;
        self.pinball += other.pinball;
        self.held += other.held;
        self.below = std::array::from_fn(|i| self.below[i] + other.below[i]);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Of the median.
    pub fn mae(&self) -> f64 {
        self.mean(self.absolute)
    }

    /// Of the mean.
    pub fn rmse(&self) -> f64 {
        self.mean(self.squared).sqrt()
    }

    /// The mean less the outcome: above zero is too high.
    pub fn bias(&self) -> f64 {
        self.mean(self.signed)
    }

    pub fn pinball(&self) -> f64 {
        self.mean(self.pinball)
    }

    /// The share of outcomes from q10 to q90, give or take 0.5% of capacity.
    pub fn coverage(&self) -> f64 {
        self.mean(self.held as f64)
    }

    /// The share of outcomes below each quantile.
    pub(crate) fn reliability(&self) -> [f64; 7] {
        self.below.map(|below| self.mean(below))
    }

    fn mean(&self, total: f64) -> f64 {
        share(total, self.count as f64)
    }
}
