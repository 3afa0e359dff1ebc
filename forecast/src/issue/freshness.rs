//! How old a site's newest telemetry is, against how late it normally comes.

use chrono::{DateTime, TimeDelta, Utc};

use crate::detailed_site::DetailedSite;
use crate::measure::reading::Output;
use crate::time::{HISTORY, TELEMETRY_GRACE};

/// Older telemetry says little of the next hours, however normal its delay.
const LONGEST_USEFUL_DELAY: TimeDelta = TimeDelta::hours(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// The next reading is no more than [`TELEMETRY_GRACE`] overdue.
    Live,
    /// Within the site's delay, and still of use to the correction.
    Delayed,
    /// Within the site's delay, and too old for that.
    Late,
    Overdue,
}

impl Freshness {
    pub fn of(site: &DetailedSite, outputs: &[Output], issued_at: DateTime<Utc>) -> Self {
        let ended = &outputs[..outputs.partition_point(|output| output.end <= issued_at)];
        let in_reach = |output: &&Output| output.start >= issued_at - HISTORY - site.telemetry_delay;
        let newest = ended.iter().rev().take_while(in_reach).find(|output| output.known_at <= issued_at);
        let Some(newest) = newest else {
            // A new site's first data may still be on its way.
            let is_awaited = |first: &Output| issued_at - first.end < site.telemetry_delay;
            return if ended.first().is_some_and(is_awaited) { Self::Late } else { Self::Overdue };
        };
        match issued_at - newest.end - (newest.end - newest.start) - TELEMETRY_GRACE {
            lateness if lateness <= TimeDelta::zero() => Self::Live,
            lateness if lateness > site.telemetry_delay => Self::Overdue,
            lateness if lateness <= LONGEST_USEFUL_DELAY => Self::Delayed,
            _ => Self::Late,
        }
    }

    pub fn is_usable(self) -> bool {
        matches!(self, Self::Live | Self::Delayed)
    }
}
