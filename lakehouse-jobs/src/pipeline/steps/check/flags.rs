//! The quality flags of a row.
//!
//! A flag looks only at its row and the one before it, so nothing later can change what a backtest sees.

use chrono::TimeDelta;
use gatecast_forecast::{Plant, is_curtailed};
use gatecast_wire::signals::Signal;

use crate::config::Asset;
use crate::tables::Telemetry;

/// Counting stops here, which bounds how many later rows a late one can change.
pub(super) const HELD_LIMIT: TimeDelta = TimeDelta::hours(3);
/// Power is stuck once it has had one value for longer than this, and for this many intervals. An hourly row
/// that was cut to fit finer ones holds its value for exactly this long.
const STUCK_MINUTES: f64 = 60.0;
const STUCK_INTERVALS: f64 = 3.0;
/// Near zero and near capacity, constant power is normal. These are shares of capacity.
const IDLE_SHARE: f64 = 0.01;
const RATED_SHARE: f64 = 0.95;
/// An asset is taken to be stopped when it gives nothing in this much wind or sun.
const PRODUCTIVE_WIND_MS: f64 = 6.0;
const PRODUCTIVE_IRRADIANCE_WM2: f64 = 200.0;
/// Turbines restart well below cut-out, so a standstill near it is weather.
const STORM_MARGIN_MS: f64 = 5.0;

/// Stores a signal's value in the row, or flags it as impossible.
pub(super) fn record(row: &mut Telemetry, signal: Signal, value: f64, coverage: f64, asset: Asset) {
    if signal.plausible(asset.capacity_kw).contains(&value) {
        *row.signal_mut(signal) = Some(value);
        if signal == Signal::PowerKw {
            row.coverage = coverage;
        }
    } else {
        set_impossible(row, signal, true);
    }
}

pub(super) fn is_impossible(row: &Telemetry, signal: Signal) -> bool {
    row.impossible_signals.as_ref().is_some_and(|names| names.split(',').any(|name| name == signal.name()))
}

pub(super) fn set_impossible(row: &mut Telemetry, signal: Signal, impossible: bool) {
    if is_impossible(row, signal) == impossible {
        return;
    }
    let listed = |other: &Signal| if *other == signal { impossible } else { is_impossible(row, *other) };
    let names: Vec<_> = Signal::ALL.into_iter().filter(listed).map(Signal::name).collect();
    row.impossible = !names.is_empty();
    row.impossible_signals = row.impossible.then(|| names.join(",").into());
}

/// `previous` is the asset's row before this one, adjacent or not.
pub(super) fn set(row: &mut Telemetry, previous: Option<&Telemetry>, asset: Asset) {
    let previous = previous.filter(|previous| previous.interval_end == row.interval_start);
    let minutes = (row.interval_end - row.interval_start).as_seconds_f64() / 60.0;
    let share = row.power_kw.map(|kw| kw / asset.capacity_kw);
    let limit_share = row.power_limit_kw.map(|kw| kw / asset.capacity_kw);

    row.gap = row.coverage < 1.0 && (share.is_some() || !asset.is_beside_assets());
    row.follows_gap = previous.is_none();
    row.curtailed = share.zip(limit_share).is_some_and(|(share, limit)| is_curtailed(share, limit));

    let held_before =
        previous.filter(|previous| previous.power_kw == row.power_kw).map_or(0.0, |p| p.held_minutes);
    row.held_minutes =
        row.power_kw.map_or(0.0, |_| (held_before + minutes).min(HELD_LIMIT.as_seconds_f64() / 60.0));
    // A site that was smaller at the time reached its rated output at a lower power.
    let rated_share = RATED_SHARE * asset.rated_kw_at(row.interval_start) / asset.capacity_kw;
    row.stuck = is_constant(row)
        && share.is_some_and(|share| IDLE_SHARE < share && share < rated_share)
        && !row.curtailed;

    let should_produce = productive_weather(row, asset) == Some(true);
    row.unavailable = match row.available {
        Some(available) => available < 1.0,
        None => should_produce && !row.curtailed && row.power_kw.is_some_and(|kw| kw <= 0.0),
    };
}

/// Whether power has had one value for long enough to be stuck, at a level where it should vary.
pub(in crate::pipeline::steps) fn is_constant(row: &Telemetry) -> bool {
    let minutes = (row.interval_end - row.interval_start).as_seconds_f64() / 60.0;
    row.held_minutes > STUCK_MINUTES && row.held_minutes >= STUCK_INTERVALS * minutes
}

/// Whether the row's own wind or sun is enough to produce, if it has a value for that.
pub(in crate::pipeline::steps) fn productive_weather(row: &Telemetry, asset: Asset) -> Option<bool> {
    match &asset.site.spec.plant {
        Plant::Wind(wind) => {
            row.wind_speed_ms.map(|ms| (PRODUCTIVE_WIND_MS..wind.cut_out_ms - STORM_MARGIN_MS).contains(&ms))
        }
        Plant::Solar(_) => row.irradiance_wm2.map(|wm2| wm2 >= PRODUCTIVE_IRRADIANCE_WM2),
    }
}
