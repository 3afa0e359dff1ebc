//! Checks a corrector on samples that its networks were not fitted on, and corrects its overconfidence.

use super::data::TrainingData;
use super::samples::Sample;
use crate::correction::corrector::{Corrector, LEADS_H, LinearForecast};
use crate::network::Offsets;
use crate::quantiles::{BAND_SLACK, MEDIAN, Q10, Q90, pinball};

const SHRINKAGES: [f32; 4] = [0.25, 0.5, 0.75, 1.0];
/// The band from q10 to q90 is widened or narrowed until the share of outcomes that it holds is in this range.
const LEAST_COVERAGE: f64 = 0.795;
const MOST_COVERAGE: f64 = 0.81;
/// The time constant with which a kind's coverage margin moves from its near value to its far one.
const MARGIN_LEAD_H: f64 = 2.0;
/// Bounds on the measured factor, against a held-out set that is not typical.
const LEAST_WIDENING: f64 = 0.8;
const MOST_WIDENING: f64 = 2.0;
/// A short history understates future errors, so the factor is shrunk towards this, as if seen for so many hours.
const PRIOR_WIDENING: f64 = 1.15;
const PRIOR_HOURS: f64 = 48.0;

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

/// The widening at which the band would just hold one outcome.
struct Needed {
    widening: f64,
    log_lead: f64,
    weight: f64,
}

impl Needed {
    fn new(data: &TrainingData, corrector: &Corrector, held_out: &HeldOutSample) -> Self {
        let Sample { target, outcome, end } = held_out.sample;
        let quantiles = corrector.distribution(target, &held_out.linear, &held_out.offsets).quantiles;
        let median = quantiles[MEDIAN];
        let error = outcome.min(1.0) - median;
        let half_width = (quantiles[if error > 0.0 { Q90 } else { Q10 }] - median).abs().max(1e-9);
        // Clipping puts such a median on the outcome, so any band holds it.
        let is_on_bound =
            (median <= 0.0 && *outcome <= BAND_SLACK) || (median >= 1.0 && *outcome >= 1.0 - BAND_SLACK);
        let widening = if is_on_bound { 0.0 } else { (error.abs() - BAND_SLACK).max(0.0) / half_width };
        Self { widening, log_lead: target.lead_h.ln(), weight: data.weight(*end) }
    }
}

/// By lead, the factor on each quantile's distance from the median. `hours` is how much `held_out` covers.
pub(super) fn widening(
    data: &TrainingData,
    corrector: &Corrector,
    held_out: &[HeldOutSample],
    hours: f64,
) -> [f32; LEADS_H.len()] {
    let mut needed: Vec<_> = held_out.iter().map(|sample| Needed::new(data, corrector, sample)).collect();
    needed.sort_unstable_by(|a, b| a.widening.total_cmp(&b.widening));
    let tuning = data.site.kind().tuning();
    LEADS_H.map(|lead_h| {
        // Samples at similar leads count too, by a Gaussian kernel on the logarithm of the lead.
        let log_lead = lead_h.ln();
        let weights: Vec<_> =
            needed.iter().map(|n| n.weight * (-(n.log_lead - log_lead).powi(2)).exp()).collect();
        let total: f64 = weights.iter().sum();
        let widening_for = |coverage: f64| {
            let mut held = 0.0;
            let last_held = weights.iter().position(|weight| {
                held += weight;
                held >= coverage * total
            });
            last_held.map_or(1.0, |index| needed[index].widening)
        };
        let (near, far) = (tuning.coverage_margin_near, tuning.coverage_margin_far);
        let margin = far + (near - far) * (-lead_h / MARGIN_LEAD_H).exp();
        let measured = 1.0_f64
            .max(widening_for(LEAST_COVERAGE + margin))
            .min(widening_for(MOST_COVERAGE + margin))
            .clamp(LEAST_WIDENING, MOST_WIDENING);
        (measured + (PRIOR_WIDENING - measured) * PRIOR_HOURS / (PRIOR_HOURS + hours)) as f32
    })
}
