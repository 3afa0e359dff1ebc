//! One interval to forecast, with all that the correction knows of it. Training and forecasting both build
//! their features from this.

use chrono::TimeDelta;

use super::recent::Recent;
use crate::baseline::{Baseline, SPREAD_FLOOR, Series, Step, error_scale};
use crate::quantiles::Quantiles;
use crate::time::{HOUR_S, hour_of_day};

/// From this lead on, telemetry is ignored. An interval with no telemetry is given this lead.
pub(crate) const LONGEST_LEAD_H: f64 = 36.0;
/// How far a baseline must reach past the start of the last period forecast, for features that look ahead.
pub(crate) const BASELINE_MARGIN: TimeDelta = TimeDelta::hours(4);
/// Keeps the logarithm of the lead finite.
const SHORTEST_LEAD_H: f64 = 0.01;
/// The time constant with which the variance of the error grows back to that of the baseline.
const ERROR_GROWTH_H: f64 = 2.5;
/// The share of the baseline's error that remains even at the shortest lead.
const LEAST_ERROR_SHARE: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target<'a> {
    pub baseline: Baseline,
    /// How far the base's own quantiles lie from it, if it has any.
    pub base_distances: Option<Quantiles>,
    /// See [`Step::lost_gain`].
    pub lost_gain: f64,
    pub recent: Option<&'a Recent>,
    /// From the end of the telemetry to the middle of the interval.
    pub lead_h: f64,
    /// The scaled base 1 and 2 hours before and after, less the interval's own. Zero where dark or unknown.
    pub base_before: [f64; 2],
    pub base_after: [f64; 2],
    /// In Unix seconds.
    pub middle: i64,
}

/// The same hour of the last day, in units of [`error_scale`]. Zero if it was not measured.
#[derive(Default)]
pub(super) struct Yesterday {
    pub error: f64,
    /// Its output less the target's base.
    pub output_above_base: f64,
}

impl<'a> Target<'a> {
    /// `None` unless `series` covers `start` to `end`.
    pub fn new(series: &Series, recent: Option<&'a Recent>, start: i64, end: i64) -> Option<Self> {
        let (baseline, middle) = (series.over(start, end)?, (start + end) / 2);
        let lead_h = recent.map_or(LONGEST_LEAD_H, |recent| (middle - recent.through) as f64 / HOUR_S as f64);
        let own = baseline.scaled_base();
        let change = |hours: i64| {
            series.lit_step_at(middle + hours * HOUR_S).map_or(0.0, |step| step.baseline.scaled_base() - own)
        };
        let distances = |step: &Step| Some(step.quantiles?.map(|quantile| quantile - step.baseline.base));
        let step = series.lit_step_at(middle);
        Some(Self {
            baseline,
            base_distances: step.and_then(distances),
            lost_gain: step.map_or(0.0, |step| step.lost_gain.into()),
            recent: recent.filter(|_| lead_h < LONGEST_LEAD_H),
            lead_h: lead_h.clamp(SHORTEST_LEAD_H, LONGEST_LEAD_H),
            base_before: [change(-1), change(-2)],
            base_after: [change(1), change(2)],
            middle,
        })
    }

    pub(super) fn yesterday(&self) -> Yesterday {
        let hour = self.recent.and_then(|recent| recent.by_hour[hour_of_day(self.middle)]);
        hour.map_or_else(Yesterday::default, |hour| Yesterday {
            error: f64::from(hour.error),
            output_above_base: f64::from(hour.output) - self.baseline.scaled_base(),
        })
    }

    /// The expected absolute error before anything is learned: the baseline's, reduced at short leads.
    pub fn expected_error(&self) -> f64 {
        let remaining = (1.0 - (-self.lead_h / ERROR_GROWTH_H).exp()).sqrt();
        (self.baseline.spread + SPREAD_FLOOR * error_scale(self.baseline.clear))
            * remaining.max(LEAST_ERROR_SHARE)
    }
}
