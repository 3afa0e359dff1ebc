//! Scores models on recent history, so that a refit that is worse does not replace the model in use.

use chrono::{DateTime, Utc};

use super::calibrate::{self, Checked};
use super::data::TrainingData;
use super::hindcast::PastBaseline;
use super::samples::Issue;
use crate::correction::Validation;
use crate::correction::corrector::{Corrector, Shifts};
use crate::quantiles::pinball;
use crate::time::{DAY_S, HOUR_S};

/// With less new history than this since the model in use was fitted, there is too little to judge it on.
const LEAST_NEW_HISTORY_S: i64 = 12 * HOUR_S;
/// A refit whose loss is within this factor is taken: the difference may be chance, and it has seen more. The
/// factor grows with each day more.
const TOLERANCE: f64 = 1.05;
const TOLERANCE_PER_DAY: f64 = 0.005;
const MOST_TOLERANCE: f64 = 1.2;
const SCORED_LEADS_H: [i64; 5] = [0, 1, 2, 4, 8];
/// Live errors are taken at these leads and without telemetry, at most this far back.
const LIVE_LEADS_H: [i64; 5] = [0, 1, 3, 8, 18];
const LONGEST_LIVE_S: i64 = 45 * DAY_S;
/// The history that a model learned from has been corrected if this share of it has come or gone.
const CORRECTED_SHARE: f64 = 0.03;

/// Pinball loss in % of capacity, on recent data that neither model was fitted on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeldOut {
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub candidate_pinball: f64,
    /// Of the model in use; of physics and the default correction if there is none.
    pub incumbent_pinball: f64,
}

impl HeldOut {
    /// `new_s` is how much more history the candidate has seen.
    pub(super) fn is_candidate_worse(&self, new_s: i64) -> bool {
        let tolerance = TOLERANCE + TOLERANCE_PER_DAY * new_s.max(0) as f64 / DAY_S as f64;
        self.candidate_pinball > tolerance.min(MOST_TOLERANCE) * self.incumbent_pinball
    }
}

/// Whether the model learned from history that has since been corrected, as by notices that came late. Such a model
/// is not to be kept: it has learned what the correction took out, and would not be scored on that.
pub(super) fn is_outdated(data: &TrainingData, old: &Validation) -> bool {
    old.recent_hours
        .is_some_and(|hours| (data.recent_hours(old.until) - hours).abs() > CORRECTED_SHARE * hours)
}

/// Since when the model in use has forecast history that it had not seen.
pub(super) fn live_since(data: &TrainingData, old: &Validation) -> i64 {
    old.until.clamp(data.end - LONGEST_LIVE_S, data.end)
}

/// The live shifts for the next model, from the hourly forecasts that `in_use` gave from `from` on.
pub(super) fn live_shifts(
    data: &TrainingData,
    baselines: &[PastBaseline],
    in_use: &Corrector,
    from: i64,
) -> Shifts {
    let mut live = Vec::new();
    // Each issue is followed forwards only, so near the end of the history the long leads would be left out. Going
    // back from each outcome counts every lead once, however often the site is trained.
    for outcome_at in (from..data.end).step_by(HOUR_S as usize) {
        for lead_s in LIVE_LEADS_H.map(|lead_h| lead_h * HOUR_S) {
            let Some(issue) = Issue::new(data, baselines, outcome_at - lead_s) else { continue };
            let without = issue.sample_without_telemetry(data, lead_s).filter(|_| lead_s == 0);
            for sample in issue.sample(data, lead_s).into_iter().chain(without) {
                live.push(Checked::new(data, &sample, in_use.unclipped(&sample.target).quantiles));
            }
        }
    }
    calibrate::live_shifts(in_use, &live, data.end - from)
}

/// When validation starts, and the incumbent's loss if it is already known.
///
/// It uses the part of the last block that the incumbent has not seen. With no new history at all, it repeats
/// the incumbent's own validation, whose loss was recorded.
pub(super) fn window(data: &TrainingData, incumbent: Option<Validation>) -> (i64, Option<f64>) {
    let last_block = data.end - data.block_s();
    match incumbent {
        Some(old) if old.until <= data.end - LEAST_NEW_HISTORY_S => (old.until.max(last_block), None),
        Some(old) if old.until == data.end => (old.from, Some(old.pinball)),
        _ => (last_block, None),
    }
}

/// The mean pinball loss, in % of capacity, of hourly forecasts issued from `from` on.
pub(super) fn loss(
    data: &TrainingData,
    baselines: &[PastBaseline],
    corrector: &Corrector,
    from: i64,
) -> Option<f64> {
    let (mut total, mut count) = (0.0, 0.0);
    for issue in (from..data.end).step_by(HOUR_S as usize).filter_map(|at| Issue::new(data, baselines, at)) {
        for sample in SCORED_LEADS_H.iter().filter_map(|lead_h| issue.sample(data, lead_h * HOUR_S)) {
            total += pinball(sample.outcome, &corrector.estimate(&sample.target).quantiles);
            count += 1.0;
        }
    }
    (count > 0.0).then(|| 100.0 * total / count)
}
