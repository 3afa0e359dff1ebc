//! Checks a stage on examples that it was not fitted on, and corrects its overconfidence.

use super::examples::Example;
use super::record::Record;
use crate::correction::{LEADS_H, Stage};
use crate::network::Shape;
use crate::quantiles::{BAND_SLACK, pinball};

/// The band from q10 to q90 is widened or narrowed until the share that it holds is in this range.
const HELD: (f64, f64) = (0.795, 0.81);
/// Held-out days share their season with the days around them, and coming days do not. Solar bands make
/// up for that by holding this much more: at once, and when telemetry no longer helps.
const SOLAR_MARGIN: (f64, f64) = (0.02, 0.075);
/// A band is also this much too narrow, on a guess worth so many hours, as the future is less like the past.
const PRIOR_WIDENING: f64 = 1.15;
const PRIOR_HOURS: f64 = 48.0;

/// An example, and the answer of networks that never saw it.
pub(super) type Unseen<'a> = (&'a Example<'a>, Shape);

/// How much of the networks' answer to keep, from a quarter to all.
pub(super) fn trust(record: &Record, stage: &Stage, unseen: &[Unseen]) -> f32 {
    let loss = |trust: f32| {
        let loss = |(e, shape): &Unseen| {
            let weight = record.weight(e.end) * (e.case.level.spread + 0.02) / e.case.width();
            let estimate = stage.shaped(&e.case, |_| shape.map(|part| trust * part)).clipped();
            weight * pinball(e.outcome, &estimate.quantiles)
        };
        (unseen.iter().map(loss).sum::<f64>(), trust)
    };
    [0.25, 0.5, 0.75, 1.0].map(loss).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1)
}

/// Per lead, the factor on each quantile's distance from the median. `hours` is how much `unseen` covers.
pub(super) fn widening(
    record: &Record,
    stage: &Stage,
    unseen: &[Unseen],
    hours: f64,
) -> [f32; LEADS_H.len()] {
    // Per example: the factor at which the band would just hold it, its lead and its weight.
    let mut needs: Vec<_> = (unseen.iter())
        .map(|(Example { case, outcome, end }, shape)| {
            let quantiles = stage.shaped(case, |_| *shape).quantiles;
            let (median, miss) = (quantiles[3], outcome.min(1.0) - quantiles[3]);
            let reach = (quantiles[if miss > 0.0 { 5 } else { 1 }] - median).abs().max(1e-9);
            let is_on_bound =
                (median <= 0.0 && *outcome <= BAND_SLACK) || (median >= 1.0 && *outcome >= 1.0 - BAND_SLACK);
            let need = if is_on_bound { 0.0 } else { (miss.abs() - BAND_SLACK).max(0.0) / reach };
            (need, case.lead_h.ln(), record.weight(*end))
        })
        .collect();
    needs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    LEADS_H.map(|lead_h| {
        let lead = lead_h.ln();
        let weights: Vec<_> =
            needs.iter().map(|(_, own, weight)| weight * (-(own - lead).powi(2)).exp()).collect();
        let total: f64 = weights.iter().sum();
        let holding = |share: f64| {
            let mut held = 0.0;
            let last = needs.iter().zip(&weights).find(|(_, weight)| {
                held += **weight;
                held >= share * total
            });
            last.map_or(1.0, |(need, _)| need.0)
        };
        let margin = SOLAR_MARGIN.1 + (SOLAR_MARGIN.0 - SOLAR_MARGIN.1) * (-lead_h / 2.0).exp();
        let margin = if record.site.is_solar() { margin } else { 0.0 };
        let measured = 1.0_f64.max(holding(HELD.0 + margin)).min(holding(HELD.1 + margin)).clamp(0.8, 2.0);
        (measured + (PRIOR_WIDENING - measured) * PRIOR_HOURS / (PRIOR_HOURS + hours)) as f32
    })
}
