//! Keeps three things apart: what the weather offers (potential, as a share of capacity), what can run
//! (available) and what reaches the grid (export).

use chrono::{DateTime, TimeDelta, Utc};

use crate::correction::Estimate;
use crate::math::share;
use crate::measure::Output;
use crate::outage::{Allowance, Plan};

/// Below this share of capacity, what still runs says too little about the weather.
const LEAST_RUNNING: f64 = 0.2;
/// Output this close to a planned limit counts as held back by it.
pub(crate) const NEAR_LIMIT: f64 = 1.05;
const SHORTEST_STOP: TimeDelta = TimeDelta::hours(6);
const SHORTEST_CURTAILMENT: TimeDelta = TimeDelta::hours(2);
/// A shorter stop just before curtailment is taken for the plant ramping down for it.
const SHORTEST_HIDDEN_STOP: TimeDelta = TimeDelta::hours(1);
/// The longest interval of a reading, and so how far one level's readings can trail the other's.
const LONGEST_LAG: TimeDelta = TimeDelta::hours(1);
/// The probability that each quantile stands for.
const QUANTILE_WEIGHTS: [f64; 7] = [0.075, 0.1, 0.2, 0.25, 0.2, 0.1, 0.075];

/// What the weather offered over a measured interval, in Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Potential {
    pub start: i64,
    pub end: i64,
    pub value: f64,
    /// Share of capacity that was running.
    pub running: f64,
}

/// `None` where curtailment or unavailability hides the weather.
pub(crate) fn potential(plan: &Plan, output: &Output) -> Option<Potential> {
    let allowance = plan.at(output.start);
    let capacity_mw = plan.site.capacity_at(output.start);
    // Output above what a notice leaves shows that the work has not begun.
    let is_plan_kept = output.power_mw <= allowance.running_mw * NEAR_LIMIT;
    let running_mw = output.available_mw.min(if is_plan_kept { allowance.running_mw } else { capacity_mw });
    let (value, running) = (share(output.power_mw, running_mw), share(running_mw, capacity_mw));
    let is_hidden = output.curtailed
        || running < LEAST_RUNNING
        || !value.is_finite()
        || allowance.binds(value.max(0.01) * NEAR_LIMIT)
        || plan.next_change(output.start, output.end) < output.end;
    (!is_hidden).then(|| Potential {
        start: output.start.timestamp(),
        end: output.end.timestamp(),
        value: value.clamp(0.0, 1.1),
        running,
    })
}

/// Assets' readings and the whole site's need not arrive together. A stop or limit that the late ones last showed
/// stays on the newest outputs, unless their power is beyond it.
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

    /// 1 for as long as it is expected to last, then falling to 0 over as long again.
    fn strength(&self, time: DateTime<Utc>) -> f64 {
        (2.0 - (time - self.seen_until).as_seconds_f64() / self.expected_for.as_seconds_f64()).clamp(0.0, 1.0)
    }
}

/// Planned and unplanned restrictions over the forecast.
pub(crate) struct Outlook<'a> {
    plan: &'a Plan<'a>,
    stop: Option<Unplanned>,
    limit: Option<Unplanned>,
}

/// Expected export over a period.
#[derive(Default)]
pub(crate) struct Export {
    pub mean_mw: f64,
    pub quantiles_mw: [f64; 7],
    pub available_mw: f64,
}

impl<'a> Outlook<'a> {
    /// `outputs` are the recent ones in which the plant was meant to run: inverters sleep at night.
    pub fn new(plan: &'a Plan<'a>, outputs: &[Output]) -> Self {
        // A notice that covers any part of an interval explains it.
        let planned =
            |output: &Output| [output.start, output.end - TimeDelta::seconds(1)].map(|t| plan.at(t));
        let lost_mw = |output: &Output| {
            let [first, last] = planned(output).map(|allowance| allowance.running_mw);
            Some(first.min(last) - output.available_mw).filter(|lost_mw| *lost_mw > 1e-6)
        };
        // Under curtailment an idle asset looks held back, so a stop from before it is not known to be over.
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
    if !allowance.binds(potential.quantiles[6]) {
        return allowance.export_mw(potential.mean);
    }
    let outcomes = || potential.quantiles.iter().zip(QUANTILE_WEIGHTS);
    let shift = potential.mean - outcomes().map(|(quantile, weight)| quantile * weight).sum::<f64>();
    let mean_mw: f64 =
        outcomes().map(|(quantile, weight)| allowance.export_mw(quantile + shift) * weight).sum();
    mean_mw.min(allowance.export_mw(potential.mean))
}
