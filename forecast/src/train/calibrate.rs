//! Checks a corrector on forecasts that it was not fitted on, and moves each quantile until its share of the
//! outcomes falls below it.

use super::data::TrainingData;
use super::samples::Sample;
use crate::correction::corrector::{Corrector, LEADS_H, LeadPosition, LinearForecast, Shifts, band_error};
use crate::math::share;
use crate::network::Offsets;
use crate::quantiles::{BAND_SLACK, Q10, Q90, QUANTILES, Quantiles, pinball};
use crate::time::DAY_S;

const SHRINKAGES: [f32; 4] = [0.25, 0.5, 0.75, 1.0];
/// The density of a typical error at each quantile, per expected error. It turns a share of outcomes into a shift.
const DENSITIES: Quantiles = [0.06, 0.11, 0.27, 0.38, 0.27, 0.11, 0.06];
const NEWTON_STEPS: usize = 3;
/// The densities are only typical, so a whole step could overshoot.
const NEWTON_DAMPING: f64 = 0.8;
/// In expected errors, against forecasts that are not typical.
const MOST_SHIFT: f64 = 2.0;
/// Shifts are shrunk towards none, as if that had been right for so many hours.
const NO_SHIFT_HOURS: f64 = 100.0;
/// A short history understates future errors, so bands start this much wider, as if seen for so many hours.
const PRIOR_WIDENING: f64 = 1.15;
const PRIOR_HOURS: f64 = 48.0;
/// The time constant with which a kind's widening moves from its near value to its far one.
const WIDENING_LEAD_H: f64 = 2.0;
/// Live errors move the quantiles with the first time constant, and are forgotten with the second.
const LIVE_DAYS: f64 = 60.0;
const LIVE_MEMORY_DAYS: f64 = 120.0;

/// A sample, and what networks that never saw it predict.
pub(super) struct HeldOutSample<'a> {
    pub sample: &'a Sample<'a>,
    pub linear: LinearForecast,
    pub offsets: Offsets,
    pub loss_weight: f64,
}

/// The factor on the networks' outputs that gives the least pinball loss.
pub(super) fn shrinkage(corrector: &Corrector, held_out: &[HeldOutSample]) -> f32 {
    let losses = SHRINKAGES.map(|factor| {
        let loss = |HeldOutSample { sample, linear, offsets, loss_weight }: &HeldOutSample| {
            let estimate = corrector.distribution(&sample.target, linear, &offsets.map(|o| factor * o));
            loss_weight / linear.point.expected_error * pinball(sample.outcome, &estimate.clipped().quantiles)
        };
        (factor, held_out.iter().map(loss).sum::<f64>())
    });
    losses.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(factor, _)| factor)
}

/// One forecast's quantiles before clipping, and what came of it.
pub(super) struct Checked {
    quantiles: Quantiles,
    outcome: f64,
    lead: LeadPosition,
    weight: f64,
}

impl Checked {
    pub fn new(data: &TrainingData, sample: &Sample, quantiles: Quantiles) -> Self {
        let (outcome, lead) = (sample.outcome.min(1.0), LeadPosition::new(sample.target.lead_h));
        Self { quantiles, outcome, lead, weight: data.weight(sample.end) }
    }
}

/// By lead and quantile, the further shift that would put the right share of outcomes below the quantile, as one
/// step of Newton's method from `shifts`. It is linear in the outcomes, so steps from short spells add up.
fn newton_step(checked: &[Checked], shifts: &Shifts) -> [Quantiles; LEADS_H.len()] {
    let (mut misses, mut weights) = ([Quantiles::default(); LEADS_H.len()], [0.0; LEADS_H.len()]);
    for Checked { quantiles, outcome, lead, weight } in checked {
        let unit = band_error(quantiles);
        let miss: Quantiles = std::array::from_fn(|i| {
            let quantile = quantiles[i] + unit * lead.interpolate(|at| shifts[at][i]);
            // Quantiles are clipped in use, so one beyond a bound is exact if the outcome is on that bound.
            let is_exact = (quantile <= 0.0 && *outcome <= BAND_SLACK)
                || (quantile >= 1.0 && *outcome >= 1.0 - BAND_SLACK);
            // Scores count an outcome just outside q10 to q90 as inside. Half of that slack keeps both these
            // quantiles and the band's score near their aims.
            let edge = quantile + BAND_SLACK / 2.0 * (f64::from(i == Q90) - f64::from(i == Q10));
            if is_exact { 0.0 } else { QUANTILES[i] - f64::from(*outcome < edge) }
        });
        for (at, part) in [(lead.below, 1.0 - lead.along), (lead.below + 1, lead.along)] {
            misses[at].iter_mut().zip(miss).for_each(|(sum, miss)| *sum += part * weight * miss);
            weights[at] += part * weight;
        }
    }
    LEADS_H.map(|lead_h| {
        // Samples at similar leads count too, by a Gaussian kernel on the logarithm of the lead.
        let kernel = LEADS_H.map(|other_h| (-(other_h / lead_h).ln().powi(2)).exp());
        let smoothed =
            |value: &dyn Fn(usize) -> f64| (0..kernel.len()).map(|at| kernel[at] * value(at)).sum::<f64>();
        std::array::from_fn(|i| {
            share(smoothed(&|at| misses[at][i]), smoothed(&|at| weights[at])) / DENSITIES[i]
        })
    })
}

/// `kept` of `shifts` plus `taken` of `step`.
fn moved(shifts: &Shifts, kept: f64, step: &[Quantiles; LEADS_H.len()], taken: f64) -> Shifts {
    std::array::from_fn(|at| {
        std::array::from_fn(|i| {
            (kept * f64::from(shifts[at][i]) + taken * step[at][i]).clamp(-MOST_SHIFT, MOST_SHIFT) as f32
        })
    })
}

/// `hours` is how much history `held_out` covers.
pub(super) fn held_out_shifts(held_out: &[Checked], hours: f64) -> Shifts {
    let step = |shifts: Shifts, _| moved(&shifts, 1.0, &newton_step(held_out, &shifts), NEWTON_DAMPING);
    let shifts = (0..NEWTON_STEPS).fold(Shifts::default(), step);
    moved(&shifts, hours / (hours + NO_SHIFT_HOURS), &Default::default(), 0.0)
}

/// The live shifts of the model in use, moved by what it forecast in the last `seconds`.
pub(super) fn live_shifts(in_use: &Corrector, live: &[Checked], seconds: i64) -> Shifts {
    let days = seconds as f64 / DAY_S as f64;
    let (kept, taken) = ((-days / LIVE_MEMORY_DAYS).exp(), 1.0 - (-days / LIVE_DAYS).exp());
    moved(&in_use.live_shifts, kept, &newton_step(live, &Shifts::default()), taken)
}

/// By lead, how much wider than on held-out history the bands must be.
pub(super) fn widening(data: &TrainingData, hours: f64) -> [f32; LEADS_H.len()] {
    let tuning = data.site.kind().tuning();
    let for_history = 1.0 + (PRIOR_WIDENING - 1.0) * PRIOR_HOURS / (PRIOR_HOURS + hours);
    LEADS_H.map(|lead_h| {
        let (near, far) = (tuning.widening_near, tuning.widening_far);
        (for_history * (far + (near - far) * (-lead_h / WIDENING_LEAD_H).exp())) as f32
    })
}
