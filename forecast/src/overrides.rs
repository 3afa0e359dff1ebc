//! A person's corrections to a finished forecast. They come last, so nothing is learned from them.

use chrono::{DateTime, Utc};

use crate::vintage::distribution::Distribution;
use crate::vintage::{Forecast, ForecastRow};

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Adjustment {
    /// The mean becomes this, in MW.
    To(f64),
    /// This is added to the model's mean, in MW.
    By(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Override {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub adjustment: Adjustment,
}

impl Override {
    pub fn new(start: DateTime<Utc>, end: DateTime<Utc>, adjustment: Adjustment) -> Self {
        Self { start, end, adjustment }
    }
}

/// Moves each covered row's mean, and its band with it. Where `overrides` overlap, the last prevails.
///
/// What is announced as unavailable stays so, and a stop that only telemetry shows can be overruled. `room_mw` is what
/// others leave of a shared connection, by row.
pub fn apply_overrides(forecast: &mut Forecast, overrides: &[Override], room_mw: impl Fn(usize) -> f64) {
    for (index, (row, detail)) in forecast.vintage.rows.iter_mut().zip(&mut forecast.details).enumerate() {
        let wanted_mw = wanted_change_mw(row, overrides).min((room_mw(index) - row.mean_mw).max(0.0));
        if wanted_mw == 0.0 {
            continue;
        }
        let freed_mw = (row.mean_mw + wanted_mw - row.available_mw).max(0.0).min(detail.unannounced_mw);
        row.available_mw += freed_mw;
        detail.unannounced_mw -= freed_mw;
        let moved = Distribution::of(row, detail).moved(wanted_mw, 1.0);
        let added_mw = moved.mean - row.mean_mw;
        (row.mean_mw, row.quantiles_mw) = (moved.mean, moved.quantiles);
        detail.override_mw += added_mw;
        if let Some(day) = forecast.days.iter_mut().find(|day| day.market_day == row.period.market_day) {
            // Part of the period in progress is measured already.
            let hours =
                (row.period.end - row.period.start.max(forecast.vintage.issued_at)).as_seconds_f64() / 3600.0;
            let added_mwh = added_mw * hours;
            day.distribution.most = day.distribution.most.max(day.distribution.mean + added_mwh);
            day.distribution = day.distribution.moved(added_mwh, 1.0);
            (day.mean_mwh, day.quantiles_mwh) = (day.distribution.mean, day.distribution.quantiles);
        }
    }
}

/// As a mean over the period, of which an override may cover only a part.
fn wanted_change_mw(row: &ForecastRow, overrides: &[Override]) -> f64 {
    let (start, end) = (row.period.start, row.period.end);
    let touching = Vec::from_iter(overrides.iter().filter(|one| one.start < end && start < one.end));
    let mut edges = Vec::from_iter(touching.iter().flat_map(|one| [one.start.max(start), one.end.min(end)]));
    edges.sort_unstable();
    let part = |edges: &[DateTime<Utc>]| {
        let last = touching.iter().rfind(|one| one.start <= edges[0] && edges[1] <= one.end)?;
        let change_mw = match last.adjustment {
            Adjustment::To(mw) => mw - row.mean_mw,
            Adjustment::By(mw) => mw,
        };
        Some(change_mw * (edges[1] - edges[0]).as_seconds_f64() / (end - start).as_seconds_f64())
    };
    edges.windows(2).filter_map(part).sum()
}
