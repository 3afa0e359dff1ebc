//! Adds up the readings of one slice of time, choosing between the grid meter and the assets.

use chrono::{DateTime, Utc};

use super::reading::{AssetReading, Output, Slice};
use crate::math::share;
use crate::outage::NOISE_SHARE;
use crate::site::Site;

/// Less than this is rounding error.
const NOTHING_MW: f64 = 1e-9;
/// If the grid meter covered less of an interval than this, and less than the assets did, the assets count.
const LEAST_METER_COVERAGE: f64 = 0.5;
/// Share of capacity by which a sound meter may differ from the assets.
const GREATEST_LOSS_SHARE: f64 = 0.1;

/// Clamps to 0 to 1. NaN counts as 1.
fn valid_share(value: f64) -> f64 {
    if value.is_nan() { 1.0 } else { value.clamp(0.0, 1.0) }
}

#[derive(Clone, Copy)]
struct Measured {
    power_mw: f64,
    coverage: f64,
}

/// What the listed assets add up to.
struct AssetTotals {
    measured: Option<Measured>,
    /// Their power with nothing added for silent ones.
    seen_mw: f64,
    available_mw: f64,
    limit_mw: Option<f64>,
}

impl AssetTotals {
    fn of(site: &Site, start: DateTime<Utc>, readings: &[AssetReading]) -> Self {
        let capacity_mw = site.capacity_at(start);
        let (mut running_power_mw, mut stopped_power_mw) = (0.0, 0.0);
        // Nameplate capacity, by what is known of it.
        let (mut measured_mw, mut stopped_mw, mut covered_mw, mut withheld_mw) = (0.0, 0.0, 0.0, 0.0);
        for reading in readings {
            let Some(size_mw) = reading.asset.map(|at| site.assets[at].capacity_mw) else { continue };
            let running_mw = size_mw * reading.available.map_or(1.0, valid_share);
            let is_stopped = running_mw <= NOTHING_MW;
            stopped_mw += size_mw - running_mw;
            withheld_mw += reading.power_limit_kw.map_or(0.0, |kw| (running_mw - kw.max(0.0) / 1e3).max(0.0));
            match reading.measured_mw() {
                power_mw if is_stopped => stopped_power_mw += power_mw.unwrap_or(0.0),
                Some(power_mw) => {
                    running_power_mw += power_mw;
                    measured_mw += running_mw;
                }
                None => continue,
            }
            covered_mw += size_mw * valid_share(reading.coverage);
        }
        let installed_mw = site.installed_mw(start).max(measured_mw + stopped_mw);
        let running_mw = installed_mw - stopped_mw;
        let silent_mw = running_mw - measured_mw;
        let seen_mw = running_power_mw + stopped_power_mw;
        let power_mw = match (measured_mw > NOTHING_MW, silent_mw > NOTHING_MW) {
            (true, true) => {
                Some((seen_mw + running_power_mw * silent_mw / measured_mw).min(capacity_mw.max(seen_mw)))
            }
            (true, false) => Some(seen_mw),
            (false, is_any_silent) => (!is_any_silent && stopped_mw > NOTHING_MW).then_some(seen_mw),
        };
        let coverage = share(covered_mw, installed_mw).min(1.0);
        Self {
            measured: power_mw.map(|power_mw| Measured { power_mw, coverage }),
            seen_mw,
            available_mw: capacity_mw * share(running_mw, installed_mw),
            limit_mw: (withheld_mw > NOTHING_MW)
                .then(|| (running_mw - withheld_mw * share(running_mw, measured_mw).max(1.0)).max(0.0)),
        }
    }
}

/// The grid meter's power where it can be believed, since that is what is traded, and otherwise the assets'.
fn metered(
    whole: &AssetReading,
    assets: &AssetTotals,
    (start, end): Slice,
    capacity_mw: f64,
) -> Option<Measured> {
    let coverage = valid_share(whole.coverage);
    let is_credible = |power_mw: &f64| {
        assets.measured.is_none_or(|sum| {
            let tolerance_mw = GREATEST_LOSS_SHARE * capacity_mw;
            // Cable losses never reach half. The meter's interval may be longer than this slice, so
            // allow for the assets having given nothing in the rest of it.
            let least_mw = assets.seen_mw / 2.0 * (end - start).as_seconds_f64()
                / (whole.end - whole.start).as_seconds_f64();
            let is_dead_or_reversed = *power_mw < least_mw.min(assets.seen_mw - tolerance_mw);
            let is_frozen = whole.constant && power_mw - sum.power_mw > tolerance_mw;
            coverage >= sum.coverage.min(LEAST_METER_COVERAGE) && !is_dead_or_reversed && !is_frozen
        })
    };
    let meter = whole.measured_mw().filter(is_credible).map(|power_mw| Measured { power_mw, coverage });
    meter
        .or(assets.measured)
        .or((whole.available == Some(0.0)).then_some(Measured { power_mw: 0.0, coverage }))
}

/// `readings` has at most one for each asset. `None` if nothing that runs was measured.
pub(super) fn sum(site: &Site, (start, end): Slice, readings: &[AssetReading]) -> Option<Output> {
    let (capacity_mw, assets) = (site.capacity_at(start), AssetTotals::of(site, start, readings));
    let whole = readings.iter().find(|reading| reading.asset.is_none());
    let Measured { power_mw, coverage } =
        whole.map_or(assets.measured, |whole| metered(whole, &assets, (start, end), capacity_mw))?;
    // Export through a breaker that reads open shows that its contact is inverted or broken.
    let is_disproved = |available: &f64| *available <= 0.0 && power_mw > NOISE_SHARE * capacity_mw;
    let available = whole.and_then(|r| r.available).filter(|available| !is_disproved(available));
    let available_mw = assets.available_mw.min(capacity_mw * available.map_or(1.0, valid_share));
    let set_point_mw = whole.and_then(|r| r.power_limit_kw).map(|kw| kw.max(0.0) / 1e3);
    let limits_mw = assets.limit_mw.into_iter().chain(set_point_mw);
    Some(Output {
        start,
        end,
        known_at: readings.iter().map(|reading| reading.end).fold(end, DateTime::max),
        power_mw,
        available_mw,
        limit_mw: limits_mw.reduce(f64::min).filter(|mw| *mw < available_mw - NOTHING_MW),
        curtailed: readings.iter().any(|reading| reading.curtailed),
        coverage,
        has_both_levels: false,
    })
}
