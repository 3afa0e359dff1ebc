//! Potential output: what the weather allowed, as a share of the capacity that could run. Learning and
//! correction see only this, so a stop or a limit is never taken for weather error.

use crate::math::share;
use crate::measure::reading::Output;
use crate::outage::{NEAR_LIMIT, OutagePlan};

/// Below this share of capacity, what still runs says too little about the weather.
pub(crate) const LEAST_RUNNING: f64 = 0.2;
/// Idle plant is tested against a limit as if it gave this much, so that a limit of zero counts as binding.
const LEAST_TESTED_POTENTIAL: f64 = 0.01;
/// Plant can run a little above its rating. More than this is a wrong capacity or availability.
const MOST_POTENTIAL: f64 = 1.1;

/// The potential over one measured interval. Times are Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Potential {
    pub start: i64,
    pub end: i64,
    pub value: f64,
    /// Share of capacity that was running.
    pub running: f64,
}

/// `None` where curtailment or unavailability hides the weather.
pub(crate) fn potential(plan: &OutagePlan, output: &Output) -> Option<Potential> {
    let allowance = plan.at(output.start);
    let capacity_mw = plan.site.capacity_at(output.start);
    // Output above what a notice leaves shows that the work has not begun.
    let is_plan_kept = output.power_mw <= allowance.running_mw * NEAR_LIMIT;
    let running_mw = output.available_mw.min(if is_plan_kept { allowance.running_mw } else { capacity_mw });
    let (value, running) = (share(output.power_mw, running_mw), share(running_mw, capacity_mw));
    let is_hidden = output.curtailed
        || running < LEAST_RUNNING
        || !value.is_finite()
        || allowance.binds(value.max(LEAST_TESTED_POTENTIAL) * NEAR_LIMIT)
        || plan.next_change(output.start, output.end) < output.end;
    (!is_hidden).then(|| Potential {
        start: output.start.timestamp(),
        end: output.end.timestamp(),
        value: value.clamp(0.0, MOST_POTENTIAL),
        running,
    })
}
