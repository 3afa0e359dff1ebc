//! Turns a forecast of potential into expected export, by applying planned outages and limits, and the stops
//! and curtailment that only telemetry shows.

use chrono::{DateTime, TimeDelta, Utc};

use crate::correction::corrector::Estimate;
use crate::measure::reading::Output;
use crate::outage::{Allowance, NEAR_LIMIT, OutagePlan};
use crate::quantiles::{Q95, Quantiles};

/// An unexplained stop is expected to last at least this much longer.
const SHORTEST_STOP: TimeDelta = TimeDelta::hours(6);
/// The same for unexplained curtailment.
const SHORTEST_CURTAILMENT: TimeDelta = TimeDelta::hours(2);
/// A shorter stop just before curtailment is taken for the plant ramping down for it.
const SHORTEST_HIDDEN_STOP: TimeDelta = TimeDelta::hours(1);
/// The longest interval of a reading, and so how far the assets' readings can trail the site's, or the reverse.
const LONGEST_LAG: TimeDelta = TimeDelta::hours(1);
/// The probability that each quantile stands for: that between the midpoints to its neighbours.
const QUANTILE_WEIGHTS: Quantiles = [0.075, 0.1, 0.2, 0.25, 0.2, 0.1, 0.075];

/// The assets' readings and the whole site's may arrive at different times, so the newest outputs can lack one
/// of the two. This copies a stop or limit onto them from the last output that had both, unless their power
/// exceeds it.
pub(crate) fn carry_over_lag(outputs: &mut [Output]) {
    let Some(newest_end) = outputs.last().map(|newest| newest.end) else { return };
    let recent = outputs.partition_point(|output| newest_end - output.end > LONGEST_LAG);
    let Some(at) = outputs[recent..].iter().rposition(|output| output.has_both_levels) else { return };
    let full = outputs[recent + at];
    for output in &mut outputs[recent + at + 1..] {
        let power_mw = output.power_mw;
        let holds = |mw: f64| power_mw <= mw * NEAR_LIMIT;
        if holds(full.available_mw) {
            output.available_mw = output.available_mw.min(full.available_mw);
        }
        if output.limit_mw.is_none() && full.limit_mw.is_some_and(holds) {
            output.limit_mw = full.limit_mw;
            if full.curtailed {
                (output.curtailed, output.available_mw) = (true, full.available_mw);
            }
        }
    }
}

/// A restriction that telemetry shows and no notice explains.
#[derive(Clone, Copy)]
struct Unplanned {
    mw: f64,
    since: DateTime<Utc>,
    seen_until: DateTime<Utc>,
    expected_for: TimeDelta,
}

impl Unplanned {
    /// The longer it has lasted, the longer it is expected to last.
    fn of(outputs: &[Output], shortest: TimeDelta, size_mw: impl Fn(&Output) -> Option<f64>) -> Option<Self> {
        let last = outputs.last()?;
        let mw = size_mw(last)?;
        let since = outputs.iter().rev().take_while(|output| size_mw(output).is_some()).last()?.start;
        Some(Self { mw, since, seen_until: last.end, expected_for: shortest.max((last.end - since) * 2) })
    }

    /// The share of it that applies at `time`: 1 for as long as it is expected to last, then falling to 0 over as long again.
    fn strength(&self, time: DateTime<Utc>) -> f64 {
        (2.0 - (time - self.seen_until).as_seconds_f64() / self.expected_for.as_seconds_f64()).clamp(0.0, 1.0)
    }
}

/// Planned and unplanned restrictions over the forecast.
pub(crate) struct Restrictions<'a> {
    plan: &'a OutagePlan<'a>,
    stop: Option<Unplanned>,
    limit: Option<Unplanned>,
}

/// Expected export over a period.
#[derive(Default)]
pub(crate) struct Export {
    pub mean_mw: f64,
    pub quantiles_mw: Quantiles,
    pub available_mw: f64,
}

impl<'a> Restrictions<'a> {
    /// `outputs` are the recent ones in which the plant was meant to run: inverters sleep at night.
    pub fn new(plan: &'a OutagePlan<'a>, outputs: &[Output]) -> Self {
        // A notice that covers any part of an interval explains it.
        let planned =
            |output: &Output| [output.start, output.end - TimeDelta::seconds(1)].map(|t| plan.at(t));
        let lost_mw = |output: &Output| {
            let [first, last] = planned(output).map(|allowance| allowance.running_mw);
            Some(first.min(last) - output.available_mw).filter(|lost_mw| *lost_mw > 1e-6)
        };
        // Curtailment hides stops, as an idle asset looks curtailed. So a stop from before it is kept until
        // output shows that it is over.
        let stop = Unplanned::of(outputs, SHORTEST_STOP, lost_mw).or_else(|| {
            let at = outputs.iter().rposition(|output| !output.curtailed)?;
            let stop = Unplanned::of(&outputs[..=at], SHORTEST_STOP, lost_mw)?;
            let is_over = outputs[at..].iter().any(|o| o.power_mw > outputs[at].available_mw * NEAR_LIMIT);
            (!is_over && stop.seen_until - stop.since >= SHORTEST_HIDDEN_STOP).then_some(stop)
        });
        let limit = Unplanned::of(outputs, SHORTEST_CURTAILMENT, |output| {
            let limit_mw = output.limit_mw.or(output.curtailed.then_some(output.power_mw))?.max(0.0);
            let is_planned = |a: &Allowance| a.binds(1.0) && a.export_mw(1.0) <= limit_mw * NEAR_LIMIT;
            (!planned(output).iter().any(is_planned)).then_some(limit_mw)
        });
        Self { plan, stop, limit }
    }

    pub fn export(&self, start: DateTime<Utc>, end: DateTime<Utc>, potential: &Estimate) -> Export {
        let (mut export, mut time) = (Export::default(), start);
        while time < end {
            let until = self.plan.next_change(time, end);
            let is_whole = time == start && until == end;
            let weight =
                if is_whole { 1.0 } else { (until - time).as_seconds_f64() / (end - start).as_seconds_f64() };
            let allowance = self.at(time);
            let quantiles_mw = potential.quantiles.map(|quantile| allowance.export_mw(quantile));
            export.mean_mw += weight * mean_export_mw(&allowance, potential);
            export.available_mw += weight * allowance.export_mw(1.0);
            for (total, part) in export.quantiles_mw.iter_mut().zip(quantiles_mw) {
                *total += weight * part;
            }
            time = until;
        }
        export
    }

    fn at(&self, time: DateTime<Utc>) -> Allowance {
        let mut allowance = self.plan.at(time);
        if let Some(stop) = self.stop {
            allowance.running_mw = (allowance.running_mw - stop.mw * stop.strength(time)).max(0.0);
        }
        if let Some(limit) = self.limit {
            let lifted_mw = (allowance.running_mw - limit.mw).max(0.0) * (1.0 - limit.strength(time));
            allowance.limit_mw = allowance.limit_mw.min(limit.mw + lifted_mw);
        }
        allowance
    }
}

/// A limit cuts off the upper outcomes, so it lowers the mean even when the mean is below it.
fn mean_export_mw(allowance: &Allowance, potential: &Estimate) -> f64 {
    if !allowance.binds(potential.quantiles[Q95]) {
        return allowance.export_mw(potential.mean);
    }
    let outcomes = || potential.quantiles.iter().zip(QUANTILE_WEIGHTS);
    let shift = potential.mean - outcomes().map(|(quantile, weight)| quantile * weight).sum::<f64>();
    let mean_mw: f64 =
        outcomes().map(|(quantile, weight)| allowance.export_mw(quantile + shift) * weight).sum();
    mean_mw.min(allowance.export_mw(potential.mean))
}
