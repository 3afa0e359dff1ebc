//! A time in a flag or a config, where nothing around it says what zone it is in.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a time; allowed: 2026-03-29T14:00:00Z, 2026-03-29T16:00+02:00, or 2026-03-29 for midnight UTC, from 1970 to 2200"
)]
pub struct UnreadableTime(String);

/// RFC 3339, with or without seconds, or a date. A time of day needs its offset.
pub fn parse_time(text: &str) -> Result<DateTime<Utc>, UnreadableTime> {
    let spelt = text.trim().to_uppercase().replacen(' ', "T", 1);
    let time = DateTime::parse_from_rfc3339(&spelt)
        .or_else(|_| DateTime::parse_from_str(&spelt, "%Y-%m-%dT%H:%M%#z"));
    let midnight = || spelt.parse::<NaiveDate>().ok().map(|date| date.and_time(NaiveTime::MIN).and_utc());
    let time = time.ok().map(|time| time.to_utc()).or_else(midnight);
    time.filter(|time| (1970..=2200).contains(&chrono::Datelike::year(time)))
        .ok_or_else(|| UnreadableTime(text.into()))
}
