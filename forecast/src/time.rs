//! How far forecasts look back and ahead, and helpers for Unix seconds, which the inner loops work in.

use chrono::{DateTime, TimeDelta, Utc};

/// How far back the correction reads outputs, and so how far back a base vintage reaches.
pub const HISTORY: TimeDelta = TimeDelta::hours(24);
/// A forecast covers at least this, with or without weather.
pub const CORRECTION_HORIZON: TimeDelta = TimeDelta::hours(12);
/// [`crate::base_forecast`] needs every run with `available_at` from this long before `as_of`, inclusive.
pub const RUN_LOOKBACK: TimeDelta = TimeDelta::days(4);
/// Weather further than this past its run's `available_at` is ignored.
pub const WEATHER_REACH: TimeDelta = TimeDelta::days(16);
/// Telemetry is stale when its newest interval ended longer ago than this plus that interval's length.
pub const TELEMETRY_GRACE: TimeDelta = TimeDelta::minutes(30);

pub(crate) const HOUR_S: i64 = 3600;
pub(crate) const DAY_S: i64 = 24 * HOUR_S;
pub(crate) const YEAR_S: f64 = 365.2422 * DAY_S as f64;

pub(crate) fn from_unix(unix_s: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(unix_s, 0).unwrap_or_default()
}

/// The hour of the UTC day, 0 to 23.
pub(crate) fn hour_of_day(unix_s: i64) -> usize {
    unix_s.div_euclid(HOUR_S).rem_euclid(24) as usize
}
