//! Potential output: what the weather allowed, as a share of the capacity that could run. Learning and
//! correction see only this, so a stop or a limit is never taken for weather error.

use crate::baseline::{Series, floored};
use crate::math::share;
use crate::measure::reading::Output;
use crate::outage::{NEAR_LIMIT, is_at_limit};
use crate::planned::RestrictionPlan;
use crate::time::from_unix;

/// Below this share of capacity, what still runs says too little about the weather.
pub(crate) const LEAST_RUNNING: f64 = 0.2;
/// Idle plant is tested against a limit as if it gave this much, so that a limit of zero counts as binding.
const LEAST_TESTED_POTENTIAL: f64 = 0.01;
/// Plant can run a little above its rating. More than this is a wrong capacity or availability.
const MOST_POTENTIAL: f64 = 1.1;
/// A limit within this many expected errors of the weather's forecast may have bound.
const LIMIT_REACH: f64 = 2.0;
/// The scale of a logistic error whose mean absolute value is 1.
const LOGISTIC_SCALE: f64 = 0.72;
/// A site that gave less of its physical forecast than this was held back, or is wrongly described.
const LEAST_PHYSICAL_FACTOR: f64 = 0.3;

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
pub(crate) fn potential(plan: &RestrictionPlan, output: &Output) -> Option<Potential> {
    let allowance = plan.at(output.start);
    let capacity_mw = plan.site.capacity_at(output.start);
    // Output above what a notice leaves shows that the work has not begun.
    let is_plan_kept = output.power_mw <= allowance.running_mw * NEAR_LIMIT;
    let running_mw = output.available_mw.min(if is_plan_kept { allowance.running_mw } else { capacity_mw });
    let (value, running) = (share(output.power_mw, running_mw), share(running_mw, capacity_mw));
    let is_hidden = output.curtailed
        || running < LEAST_RUNNING
        || !value.is_finite()
        || plan.holding(output).is_some()
        || allowance.binds(value.max(LEAST_TESTED_POTENTIAL) * NEAR_LIMIT)
        || plan.next_change(output.start, output.end) < output.end;
    (!is_hidden).then(|| Potential {
        start: output.start.timestamp(),
        end: output.end.timestamp(),
        value: value.clamp(0.0, MOST_POTENTIAL),
        running,
    })
}

/// Output at a planned limit shows that the potential was at least that. This is what it then was on average, and
/// how far the limit lay above the weather's forecast, in expected errors.
pub(crate) fn at_limit(plan: &RestrictionPlan, series: &Series, output: &Output) -> Option<(Potential, f64)> {
    let (allowance, capacity_mw) = (plan.at_worst(output.start), plan.site.capacity_at(output.start));
    if !allowance.binds(1.0) || !is_at_limit(output.power_mw, allowance.export_mw(1.0), capacity_mw) {
        return None;
    }
    let (start, end) = (output.start.timestamp(), output.end.timestamp());
    let running_mw = output.available_mw.min(allowance.running_mw);
    let (least, running) = (share(output.power_mw, running_mw), share(running_mw, capacity_mw));
    let baseline = series
        .over(start, end)
        .filter(|_| running >= LEAST_RUNNING && least > 2.0 * LEAST_TESTED_POTENTIAL)?;
    let scale = LOGISTIC_SCALE * floored(baseline.spread);
    let odds = ((baseline.base - least) / scale).exp();
    let value = (least + scale * odds.ln_1p() * (1.0 + odds) / odds).min(least.max(1.0)).min(MOST_POTENTIAL);
    Some((Potential { start, end, value, running }, (least - baseline.base) / floored(baseline.spread)))
}

/// Whether, by the weather's forecast, a limit might have hidden `reading`. Those that it did not hide are the low
/// ones, so learning from them would teach the limit.
pub(crate) fn could_be_limited(plan: &RestrictionPlan, series: &Series, reading: &Potential) -> bool {
    let allowance = plan.at_worst(from_unix(reading.start));
    if !allowance.binds(1.0) && !allowance.has_light_wind_limit() {
        return false;
    }
    series.over(reading.start, reading.end).is_none_or(|baseline| {
        let reach = LIMIT_REACH * baseline.spread;
        allowance.binds((baseline.base + reach).min(1.0))
            || allowance.could_bind_in_light_wind(baseline.base - reach)
    })
}

/// Physics can be far too high for a site, and its usual output must not look like a shortfall.
pub(crate) fn scale_to_readings(physical: &mut Series, plan: &RestrictionPlan, readings: &[Potential]) {
    let (mut output, mut forecast) = (0.0, 0.0);
    for reading in readings.iter().filter(|reading| !could_be_limited(plan, physical, reading)) {
        let Some(baseline) = physical.over(reading.start, reading.end) else { continue };
        output += reading.value * (reading.end - reading.start) as f64;
        forecast += baseline.base * (reading.end - reading.start) as f64;
    }
    let factor = if forecast > 0.0 { (output / forecast).clamp(LEAST_PHYSICAL_FACTOR, 1.0) } else { 1.0 };
    physical.0.iter_mut().for_each(|step| step.baseline.base *= factor);
}
