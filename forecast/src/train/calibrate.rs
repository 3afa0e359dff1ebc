//! Checks a stage on examples that it was not fitted on, and corrects its overconfidence.

use super::examples::Example;
use super::record::Record;
use crate::correction::{LEADS_H, Stage};
use crate::scoring::errors::{BAND_SLACK, pinball};

/// The band from q10 to q90 is widened or narrowed until it holds this much. Outcomes on a bound, such
/// as calm, are always held, so a little over 80% is no fault.
const HELD: (f64, f64) = (0.81, 0.83);
/// A band is also this much too narrow, on a guess worth so many hours, as the future is less like the past.
const PRIOR_WIDENING: f64 = 1.15;
const PRIOR_HOURS: f64 = 48.0;

/// How much of the network's answer to keep, from a quarter to all.
pub(super) fn trust(record: &Record, stage: &Stage, unseen: &[&Example]) -> f32 {
    let loss = |trust: f32| {
        let stage =
            Stage { network: stage.network.clone().map(|network| network.scaled(trust)), ..stage.clone() };
        let loss = |e: &&Example| {
            let weight = record.weight(e.end) * (e.case.level.spread + 0.02) / e.case.width();
            weight * pinball(e.outcome, &stage.estimate(&e.case).quantiles)
        };
        (unseen.iter().map(loss).sum::<f64>(), trust)
    };
    [0.25, 0.5, 0.75, 1.0].map(loss).into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1)
}

/// Per lead, the factor on each quantile's distance from the median. `hours` is how much `unseen` covers.
pub(super) fn widening(
    record: &Record,
    stage: &Stage,
    unseen: &[&Example],
    hours: f64,
) -> [f32; LEADS_H.len()] {
    // Per example: the factor at which the band would just hold it, its lead and its weight.
    let mut needs: Vec<_> = (unseen.iter())
        .map(|Example { case, outcome, end }| {
            let quantiles = stage.unclipped(case).quantiles;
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
        let measured = 1.0_f64.max(holding(HELD.0)).min(holding(HELD.1)).clamp(0.8, 2.0);
        (measured + (PRIOR_WIDENING - measured) * PRIOR_HOURS / (PRIOR_HOURS + hours)) as f32
    })
}
