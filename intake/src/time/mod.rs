//! Times as people write them. Inside this crate a time is a count of seconds since 1970.

mod instant;
mod local;
mod open_end;
mod opening;
mod spacing;
mod spelling;

use chrono::{DateTime, Utc};

pub use instant::{UnreadableTime, parse_time};
pub(crate) use local::{Instants, WallClock, in_zone, offset_at};
pub use open_end::OPEN_END;
pub(crate) use open_end::is_open_end;
pub(crate) use opening::{Opening, Openings, SeriesKey};
pub(crate) use spacing::{Spacing, SpacingWatch};
pub(crate) use spelling::{Spelled, Written, offset_seconds};

pub(crate) const MINUTE: i64 = 60;
pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 86_400;
/// From 1980 to 2100. Anything else is a placeholder or a misreading.
pub(crate) const PLAUSIBLE: std::ops::Range<i64> = 315_532_800..4_102_444_800;

/// The caller has checked that `seconds` is [`PLAUSIBLE`], or near it.
pub(crate) fn utc(seconds: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default()
}
