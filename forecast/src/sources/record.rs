//! How a source has done beside the weather-only forecast, on hours that the models had not been fitted on.

use std::collections::BTreeMap;
use std::ops::Range;

use chrono::TimeDelta;

use super::{SourceValue, value_over};
use crate::announced::{Announced, Revisions};
use crate::detailed_site::DetailedSite;
use crate::error_record::ErrorRecord;
use crate::math::share;
use crate::time::{HOUR_S, from_unix};
use crate::vintage::distribution::Distribution;

/// A record reaches this far back.
pub const SOURCE_HISTORY: TimeDelta = TimeDelta::days(90);
/// A day counts half after this many more, so that a source which has gone bad soon loses its weight.
const HALF_LIFE_DAYS: f64 = 30.0;
const LEAST_DAYS: usize = 14;
/// The edges of the ranges of a source's lead. Nearer than the first, it may have had telemetry, which would make it
/// look better than the weather alone can show.
const LEAD_EDGES_H: [i64; 5] = [6, 24, 48, 96, 16 * 24];
/// Of a portfolio's capacity that has daylight. The rest is taken to have done as well.
const LEAST_RECORDED_SHARE: f64 = 0.9;

/// Of one source at one site or portfolio, over one range of leads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceRecord {
    /// From the source's issue to delivery.
    pub leads: Range<TimeDelta>,
    pub days: usize,
    /// Its share of a blend with the weather-only forecast, from 0 to 1.
    pub weight: f64,
    pub own_rmse_mw: f64,
    pub source_rmse_mw: f64,
    /// Of the two errors.
    pub correlation: f64,
}

/// The mean products of the two forecasts' errors, in MW².
#[derive(Clone, Copy, Default)]
pub(super) struct JointErrors {
    own: f64,
    source: f64,
    both: f64,
}

impl JointErrors {
    fn add(&mut self, other: &Self, weight: f64) {
        self.own += weight * other.own;
        self.source += weight * other.source;
        self.both += weight * other.both;
    }

    /// Of the difference between the two forecasts.
    pub(super) fn gap_variance(&self) -> f64 {
        (self.own + self.source - 2.0 * self.both).max(0.0)
    }

    fn best_weight(&self) -> f64 {
        share(self.own - self.both, self.gap_variance()).clamp(0.0, 1.0)
    }

    /// The share of the forecast's own error variance that a blend has. No blend is trusted to leave under a tenth.
    pub(super) fn variance_left(&self, weight: f64) -> f64 {
        let removed = 2.0 * weight * (self.own - self.both) - weight * weight * self.gap_variance();
        (1.0 - share(removed, self.own)).max(0.1)
    }
}

impl SourceRecord {
    /// For a forecast that has only the share `unforeseen` of the weather's error variance left.
    pub(super) fn errors(&self, unforeseen: f64) -> JointErrors {
        JointErrors {
            own: unforeseen * self.own_rmse_mw.powi(2),
            source: self.source_rmse_mw.powi(2),
            both: unforeseen * self.correlation * self.own_rmse_mw * self.source_rmse_mw,
        }
    }

    /// For a forecast that has no weather, and so shares no error with the source.
    pub(super) fn errors_beside(&self, own: &Distribution) -> JointErrors {
        JointErrors { own: own.deviation.powi(2), source: self.source_rmse_mw.powi(2), both: 0.0 }
    }

    /// The best weight for `errors`, held back as far as [`Self::weight`] is from its own best.
    pub(super) fn weight_with(&self, errors: &JointErrors) -> f64 {
        errors.best_weight() * share(self.weight, self.errors(1.0).best_weight()).min(1.0)
    }

    /// One for each range of leads that has enough days, in order. `members` are a site, or a portfolio's sites.
    pub fn measure(
        members: &[(&DetailedSite, Option<&ErrorRecord>)],
        values: &Revisions<SourceValue>,
    ) -> Vec<Self> {
        let end_hour = members.iter().filter_map(|(_, record)| Some((*record)?.end_hour())).max();
        let Some(end_hour) = end_hour.filter(|_| !values.is_empty()) else { return Vec::new() };
        let hours = end_hour - SOURCE_HISTORY.num_hours()..end_hour;
        let outcomes: Vec<_> = hours.filter_map(|hour| Some((hour, outcome(members, hour)?))).collect();
        let of_leads = |edges: &[i64]| {
            let leads = TimeDelta::hours(edges[0])..TimeDelta::hours(edges[1]);
            // By how many days ago: the sums of the errors' products, and of hours.
            let mut days = BTreeMap::<i64, (JointErrors, f64)>::new();
            for (hour, (potential_mw, own_mw)) in &outcomes {
                let (start, end) = (from_unix(hour * HOUR_S), from_unix((hour + 1) * HOUR_S));
                let has_lead = |one: &Announced<SourceValue>| {
                    one.known_at <= start && leads.contains(&(start - one.value.issued_at))
                };
                let Some(value) = value_over(values, (start, end), has_lead) else { continue };
                let (own, source) = (own_mw - potential_mw, value.mean_mw - potential_mw);
                let (sums, count) = days.entry((end_hour - 1 - hour) / 24).or_default();
                sums.add(&JointErrors { own: own * own, source: source * source, both: own * source }, 1.0);
                *count += 1.0;
            }
            (days.len() >= LEAST_DAYS).then(|| Self::of_days(leads, &days))
        };
        LEAD_EDGES_H.windows(2).filter_map(of_leads).collect()
    }

    fn of_days(leads: Range<TimeDelta>, days: &BTreeMap<i64, (JointErrors, f64)>) -> Self {
        let weighted = || days.iter().map(|(ago, day)| ((-(*ago as f64) / HALF_LIFE_DAYS).exp2(), day));
        let hours: f64 = weighted().map(|(weight, (_, hours))| weight * hours).sum();
        let mut mean = JointErrors::default();
        weighted().for_each(|(weight, (sums, _))| mean.add(sums, weight / hours));
        // Errors last for hours, so the weight's standard error is from how whole days disagree. Taking it off leaves
        // a source that helped only by chance with next to nothing.
        let best = mean.best_weight();
        let disagreement = |(weight, (day, _)): (f64, &(JointErrors, f64))| {
            (weight / hours * (day.own - day.both - best * day.gap_variance())).powi(2)
        };
        let standard_error = share(weighted().map(disagreement).sum::<f64>().sqrt(), mean.gap_variance());
        Self {
            leads,
            days: days.len(),
            weight: (best - standard_error).max(0.0),
            own_rmse_mw: mean.own.sqrt(),
            source_rmse_mw: mean.source.sqrt(),
            correlation: share(mean.both, (mean.own * mean.source).sqrt()),
        }
    }
}

/// What the weather allowed in an hour, and what the weather-only forecast said, in MW.
fn outcome(members: &[(&DetailedSite, Option<&ErrorRecord>)], hour: i64) -> Option<(f64, f64)> {
    let (start, end) = (from_unix(hour * HOUR_S), from_unix((hour + 1) * HOUR_S));
    let (mut potential_mw, mut base_mw, mut recorded_mw, mut lit_mw) = (0.0, 0.0, 0.0, 0.0);
    for (site, record) in members.iter().filter(|(site, _)| !site.is_battery) {
        let capacity_mw = site.capacity_at(start);
        match record.and_then(|record| record.potential_and_base(hour)) {
            Some((potential, base)) => {
                potential_mw += potential * capacity_mw;
                base_mw += base * capacity_mw;
                recorded_mw += capacity_mw;
            }
            None if site.is_dark(start, end) => continue,
            None => {}
        }
        lit_mw += capacity_mw;
    }
    let scale = share(lit_mw, recorded_mw);
    (share(recorded_mw, lit_mw) >= LEAST_RECORDED_SHARE).then_some((scale * potential_mw, scale * base_mw))
}
