//! The distribution of a site's potential, given what physics makes of the weather.
//!
//! It is measured on the free hours around the time in question, and not taken from the model. So it needs no
//! training, and does not follow a model that learned a cap.

use crate::baseline::{Baseline, error_scale};

/// Potential is told by its normal score, at this many even steps from −[`MOST_SCORE`] to that.
pub(super) const SCORES: usize = 31;
const MOST_SCORE: f64 = 3.0;
/// Distributions are kept at this many even steps of physical power, from 0 to 1.
const BINS: usize = 11;
/// A reading counts for a bin if its physical power is this near.
const BIN_REACH: f64 = 0.12;
/// A bin is shrunk to a normal error, as if that had been seen this long.
const PRIOR_HOURS: f64 = 8.0;
/// The standard deviation of a normal error whose mean absolute value is 1.
const DEVIATION_PER_ERROR: f64 = 1.25;

pub(super) type ByScore = [f64; SCORES];

pub(super) fn score(index: usize) -> f64 {
    MOST_SCORE * (2.0 * index as f64 / (SCORES - 1) as f64 - 1.0)
}

/// The density of a standard normal at each score, scaled to add up to 1.
pub(super) fn normal_chances() -> ByScore {
    let density: ByScore = std::array::from_fn(|i| (-score(i).powi(2) / 2.0).exp());
    density.map(|one| one / density.iter().sum::<f64>())
}

/// One free reading.
pub(super) struct Sample {
    pub baseline: Baseline,
    pub value: f64,
    pub hours: f64,
}

/// By bin: the error at each score in units of [`error_scale`], and how far that is trusted.
pub(super) struct Climate([(ByScore, f64); BINS]);

impl Climate {
    pub fn fit(samples: &[Sample]) -> Self {
        let error =
            |sample: &Sample| (sample.value - sample.baseline.base) / error_scale(sample.baseline.clear);
        let mut sorted: Vec<_> = samples.iter().collect();
        sorted.sort_by(|a, b| error(a).total_cmp(&error(b)));
        let chances = normal_chances();
        Self(std::array::from_fn(|bin| {
            // Bright hours hold the energy, so they count for more.
            let weight = |sample: &Sample| {
                let distance = (position(&sample.baseline) - bin as f64).abs() / (BINS - 1) as f64;
                sample.hours * error_scale(sample.baseline.clear) * (1.0 - distance / BIN_REACH).max(0.0)
            };
            let near: Vec<_> =
                sorted.iter().map(|s| (error(s), weight(s))).filter(|(_, w)| *w > 0.0).collect();
            let hours: f64 = near.iter().map(|(_, weight)| weight).sum();
            let (mut next, mut passed, mut level) = (0, 0.0, 0.0);
            let errors = chances.map(|chance| {
                let wanted = (level + chance / 2.0) * hours;
                level += chance;
                while next + 1 < near.len() && passed + near[next].1 < wanted {
                    (passed, next) = (passed + near[next].1, next + 1);
                }
                near.get(next).map_or(0.0, |(error, _)| *error)
            });
            (errors, hours / (hours + PRIOR_HOURS))
        }))
    }

    /// The potential at each score, in order.
    pub fn potentials(&self, baseline: &Baseline) -> ByScore {
        let below = (position(baseline) as usize).min(BINS - 2);
        let along = position(baseline) - below as f64;
        std::array::from_fn(|i| {
            let normal = score(i) * DEVIATION_PER_ERROR * baseline.spread;
            let of_bin = |(errors, trust): &(ByScore, f64)| {
                normal + trust * (errors[i] * error_scale(baseline.clear) - normal)
            };
            let error = (1.0 - along) * of_bin(&self.0[below]) + along * of_bin(&self.0[below + 1]);
            if baseline.clear > 0.0 { (baseline.base + error).clamp(0.0, 1.0) } else { 0.0 }
        })
    }
}

/// In bins.
fn position(baseline: &Baseline) -> f64 {
    baseline.scaled_base().clamp(0.0, 1.0) * (BINS - 1) as f64
}
