//! Scores models on recent history, so that a refit that is worse does not replace the model in use.

use chrono::{DateTime, Utc};

use super::data::TrainingData;
use super::hindcast::PastBaseline;
use super::samples::Issue;
use crate::correction::Validation;
use crate::correction::corrector::Corrector;
use crate::quantiles::pinball;
use crate::time::HOUR_S;

/// With less new history than this since the model in use was fitted, there is too little to judge it on.
const LEAST_NEW_HISTORY_S: i64 = 12 * HOUR_S;
/// A refit whose loss is within this factor is taken: the difference may be chance, and it has seen more.
const TOLERANCE: f64 = 1.05;
const SCORED_LEADS_H: [i64; 5] = [0, 1, 2, 4, 8];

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
    pub(super) fn is_candidate_worse(&self) -> bool {
        self.candidate_pinball > TOLERANCE * self.incumbent_pinball
    }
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
