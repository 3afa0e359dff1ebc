//! The time that a message gives for its values.

use chrono::{DateTime, NaiveDateTime, TimeZone, Utc};
use chrono_tz::Tz;
use serde_json::Value;

use super::document;

/// In seconds, the year 5138; in milliseconds, 1973. So the size of a count tells its unit.
const MOST_SECONDS: f64 = 1e11;

/// The error reads on from "a message".
pub(super) fn read(
    value: &Value,
    zone: Option<Tz>,
    now: DateTime<Utc>,
) -> Result<DateTime<Utc>, &'static str> {
    const UNREADABLE: &str = "has a time that is neither ISO 8601 nor a count since 1970";
    if let Ok(count) = document::reading(value) {
        let mut in_seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|per_second| count / per_second);
        let seconds = in_seconds.find(|seconds| *seconds < MOST_SECONDS).ok_or(UNREADABLE)?;
        return DateTime::from_timestamp_micros((seconds * 1e6) as i64).ok_or(UNREADABLE);
    }
    let text = value.as_str().ok_or(UNREADABLE)?.trim().replacen(' ', "T", 1);
    if let Ok(time) = text.parse::<DateTime<Utc>>() {
        return Ok(time);
    }
    let local = text.parse::<NaiveDateTime>().map_err(|_| UNREADABLE)?;
    let times = zone.ok_or("has a time with no offset: set timezone")?.from_local_datetime(&local);
    // In the hour that the clocks repeat, the nearer time is meant.
    let candidates = [times.earliest(), times.latest()].into_iter().flatten().map(|time| time.to_utc());
    candidates.min_by_key(|time| (*time - now).abs()).ok_or("has a time that its timezone skips")
}
