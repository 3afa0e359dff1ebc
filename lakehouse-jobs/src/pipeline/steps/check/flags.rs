//! The quality flags of a row.
//!
//! These look only at their row and the one before it, so nothing later can change them. `stuck` has its own module.

use std::ops::RangeInclusive;

use chrono::TimeDelta;
use gatecast_forecast::{Plant, is_curtailed};
use gatecast_wire::signals::Signal;

use super::stuck::is_steady;
use crate::config::Asset;
use crate::tables::{Reading, Telemetry};

/// Counting stops here, which bounds how many later rows a late one can change.
pub(super) const HELD_LIMIT: TimeDelta = TimeDelta::hours(3);
/// An asset is taken to be stopped when it gives nothing in this much wind or sun.
const PRODUCTIVE_WIND_MS: f64 = 6.0;
const PRODUCTIVE_IRRADIANCE_WM2: f64 = 200.0;
/// Turbines restart well below cut-out, so a standstill near it is weather.
const STORM_MARGIN_MS: f64 = 5.0;

/// Stores a signal's value in the row, or flags it as impossible. A final value is what gets settled, and so is kept.
pub(super) fn record(
    row: &mut Telemetry,
    signal: Signal,
    value: f64,
    reading: &Reading,
    plausible: RangeInclusive<f64>,
) {
    let is_final = signal == Signal::PowerKw && reading.is_final == Some(true) && value.is_finite();
    if is_final || plausible.contains(&value) {
        *row.signal_mut(signal) = Some(value);
        if signal == Signal::PowerKw {
            (row.coverage, row.is_final) = (reading.coverage, is_final.then_some(true));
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

    let extended = |before: f64| {
        row.power_kw.map_or(0.0, |_| (before + minutes).min(HELD_LIMIT.as_seconds_f64() / 60.0))
    };
    let held_before =
        previous.filter(|previous| previous.power_kw == row.power_kw).map_or(0.0, |p| p.held_minutes);
    let steady_before =
        previous.filter(|previous| is_steady(previous, row)).map_or(0.0, Telemetry::steady_minutes_or_held);
    (row.held_minutes, row.steady_minutes) = (extended(held_before), Some(extended(steady_before)));

    let should_produce = productive_weather(row, asset) == Some(true);
    row.unavailable = match row.available {
        Some(available) => available < 1.0,
        None => should_produce && !row.curtailed && row.power_kw.is_some_and(|kw| kw <= 0.0),
    };
}

/// Whether the row's own wind or sun is enough to produce, if it has a value for that.
pub(in crate::pipeline::steps) fn productive_weather(row: &Telemetry, asset: Asset) -> Option<bool> {
    // The weather says nothing of a battery.
    asset.site.kind()?;
    match &asset.site.spec.plant {
        Plant::Wind(wind) => {
            row.wind_speed_ms.map(|ms| (PRODUCTIVE_WIND_MS..wind.cut_out_ms - STORM_MARGIN_MS).contains(&ms))
        }
        Plant::Solar(_) => row.irradiance_wm2.map(|wm2| wm2 >= PRODUCTIVE_IRRADIANCE_WM2),
    }
}
