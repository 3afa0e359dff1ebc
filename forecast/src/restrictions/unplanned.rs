//! Stops and curtailment that telemetry shows and no notice explains, and how long they are likely to last.

use chrono::{DateTime, TimeDelta, Utc};

use super::shortfall::Shortfall;
use crate::measure::reading::Output;
use crate::outage::NEAR_LIMIT;
use crate::planned::{Allowance, RestrictionPlan};
use crate::time::from_unix;

/// How long a stop that has just begun typically lasts.
const TYPICAL_STOP: TimeDelta = TimeDelta::hours(6);
/// The same for curtailment, and for a whole plant that gives nothing and reports no fault.
const TYPICAL_CURTAILMENT: TimeDelta = TimeDelta::hours(2);
/// A shorter stop just before curtailment is taken for the plant ramping down for it.
const SHORTEST_HIDDEN_STOP: TimeDelta = TimeDelta::hours(1);
/// The longest interval of a reading, and so how far the assets' readings can trail the site's, or the reverse.
const LONGEST_LAG: TimeDelta = TimeDelta::hours(1);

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

#[derive(Clone, Copy)]
pub(super) struct Unplanned {
    /// The capacity that is stopped, or the limit.
    pub mw: f64,
    since: DateTime<Utc>,
    seen_until: DateTime<Utc>,
    typical: TimeDelta,
}

impl Unplanned {
    fn of(outputs: &[Output], typical: TimeDelta, size_mw: impl Fn(&Output) -> Option<f64>) -> Option<Self> {
        let last = outputs.last()?;
        let mw = size_mw(last)?;
        let since = outputs.iter().rev().take_while(|output| size_mw(output).is_some()).last()?.start;
        Some(Self { mw, since, seen_until: last.end, typical })
    }

    /// `outputs` are the recent ones in which the plant was meant to run: inverters sleep at night.
    pub fn stop(plan: &RestrictionPlan, outputs: &[Output]) -> Option<Self> {
        let lost_mw = |output: &Output| {
            let [first, last] = planned(plan, output).map(|allowance| allowance.running_mw);
            Some(first.min(last) - output.available_mw).filter(|lost_mw| *lost_mw > 1e-6)
        };
        // Curtailment hides stops, as an idle asset looks curtailed. So a stop from before it is kept until
        // output shows that it is over.
        Self::of(outputs, TYPICAL_STOP, lost_mw).or_else(|| {
            let at = outputs.iter().rposition(|output| !output.curtailed)?;
            let stop = Self::of(&outputs[..=at], TYPICAL_STOP, lost_mw)?;
            let is_over = outputs[at..].iter().any(|o| o.power_mw > outputs[at].available_mw * NEAR_LIMIT);
            (!is_over && stop.seen_until - stop.since >= SHORTEST_HIDDEN_STOP).then_some(stop)
        })
    }

    /// One that only the plant's output shows.
    pub fn inferred(spell: &Shortfall, mw: f64) -> Self {
        let (since, seen_until) = (from_unix(spell.start), from_unix(spell.end));
        Self { mw, since, seen_until, typical: TYPICAL_CURTAILMENT }
    }

    pub fn curtailment(plan: &RestrictionPlan, outputs: &[Output]) -> Option<Self> {
        Self::of(outputs, TYPICAL_CURTAILMENT, |output| {
            let limit_mw = output.limit_mw.or(output.curtailed.then_some(output.power_mw))?.max(0.0);
            let is_planned = |a: &Allowance| a.binds(1.0) && a.export_mw(1.0) <= limit_mw * NEAR_LIMIT;
            (!planned(plan, output).iter().any(is_planned)).then_some(limit_mw)
        })
    }

    /// The chance that it still holds at `time`. It may end at any moment, and is the less likely to the longer it
    /// has lasted: its remaining time has a Lomax distribution.
    pub fn chance(&self, time: DateTime<Utc>) -> f64 {
        let scale_s = 2.0 * (self.typical + (self.seen_until - self.since)).as_seconds_f64();
        (1.0 + (time - self.seen_until).as_seconds_f64().max(0.0) / scale_s).powi(-2)
    }
}

/// At an output's first and last second, since a notice that covers any part of an interval explains it.
fn planned(plan: &RestrictionPlan, output: &Output) -> [Allowance; 2] {
    [output.start, output.end - TimeDelta::seconds(1)].map(|time| plan.at(time))
}
