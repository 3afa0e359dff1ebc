//! Adds up uncertain amounts, each of which is known by its quantiles.
//!
//! If all their errors moved as one, the quantiles would add. The more the errors cancel, the narrower the sum is,
//! and the nearer to a normal distribution.

use super::{ForecastRow, RowDetail};
use crate::cause::Cause;
use crate::math::share;
use crate::quantiles::{Q05, Q10, Q90, Q95, QUANTILES, Quantiles};
use crate::restrictions::mixture::{Knots, level};

const NORMAL_QUANTILES: Quantiles =
    [-1.644_854, -1.281_552, -0.674_490, 0.0, 0.674_490, 1.281_552, 1.644_854];
/// An exponential tail has the mean of an even one that is this many of its last step long.
const TAIL_STEPS: f64 = 3.0;
/// Seven quantiles miss the rare large errors, which add to the variance of a sum. Measured on ten wind farms.
const RARE_ERROR_WIDENING: f64 = 1.05;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Distribution {
    pub mean: f64,
    pub quantiles: Quantiles,
    /// The standard deviation.
    pub deviation: f64,
    pub least: f64,
    pub most: f64,
}

impl Distribution {
    pub fn new(mean: f64, quantiles: Quantiles, least: f64, most: f64) -> Self {
        let mut made = Self { mean, quantiles, deviation: 0.0, least, most };
        if quantiles[Q05] < quantiles[Q95] {
            let off = made.knots().map(|knot| knot - mean);
            let mean_square = |i: usize| (off[i].powi(2) + off[i] * off[i + 1] + off[i + 1].powi(2)) / 3.0;
            let variance: f64 = (0..off.len() - 1).map(|i| (level(i + 1) - level(i)) * mean_square(i)).sum();
            made.deviation = variance.sqrt();
        }
        made
    }

    /// Of a row's export, in MW.
    pub fn of(row: &ForecastRow, detail: &RowDetail) -> Self {
        Self::new(row.mean_mw, row.quantiles_mw, detail.least_mw, row.available_mw)
    }

    pub fn certain(value: f64) -> Self {
        Self { mean: value, quantiles: [value; QUANTILES.len()], deviation: 0.0, least: value, most: value }
    }

    pub fn knots(&self) -> Knots {
        let [q05, q10, q25, q50, q75, q90, q95] = self.quantiles;
        let end = |outer: usize, inner: usize| {
            self.bounded(self.quantiles[outer] + TAIL_STEPS * (self.quantiles[outer] - self.quantiles[inner]))
        };
        [end(Q05, Q10), q05, q10, q25, q50, q75, q90, q95, end(Q95, Q90)]
    }

    /// Roughly, the share of a row's variance that is due to its restriction, if that is `of_kind`.
    pub fn doubt_from(&self, detail: &RowDetail, of_kind: fn(Cause) -> bool) -> f64 {
        let lost = detail
            .restriction
            .filter(|cause| of_kind(*cause))
            .map_or(0.0, |_| detail.potential_mw - self.mean);
        share(lost, self.deviation).powi(2).min(1.0)
    }

    pub fn bounded(&self, value: f64) -> f64 {
        value.min(self.most).max(self.least)
    }

    /// With `added` to its mean, and the share `kept` of its width.
    pub fn moved(&self, added: f64, kept: f64) -> Self {
        let mean = self.bounded(self.mean + added);
        let quantiles = self.quantiles.map(|quantile| self.bounded(mean + kept * (quantile - self.mean)));
        Self { mean, quantiles, deviation: kept * self.deviation, ..*self }
    }

    /// Adds `weight` times `other`, as if the two moved as one.
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.mean += weight * other.mean;
        self.quantiles.iter_mut().zip(other.quantiles).for_each(|(sum, part)| *sum += weight * part);
        self.deviation += weight * other.deviation;
        self.least += weight * other.least;
        self.most += weight * other.most;
    }

    /// A sum made by [`Self::add`], given the `variance` that it really has.
    pub fn with_variance(self, variance: f64) -> Self {
        let deviation = variance.max(0.0).sqrt().min(self.deviation);
        let kept = if self.deviation > 0.0 { share(deviation, self.deviation) } else { 1.0 };
        let mut quantiles: Quantiles = std::array::from_fn(|i| {
            let scaled = self.quantiles[i] - (1.0 - kept) * (self.quantiles[i] - self.mean);
            let normal = self.mean + RARE_ERROR_WIDENING * deviation * NORMAL_QUANTILES[i];
            self.bounded(scaled + (1.0 - kept * kept) * (normal - scaled))
        });
        quantiles.sort_unstable_by(f64::total_cmp);
        Self { quantiles, deviation, ..self }
    }
}
