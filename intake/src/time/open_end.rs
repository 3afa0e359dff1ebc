//! The ways in which a file says that something has no end yet.

use chrono::{DateTime, Utc};
use gatecast_files::sheet::fold;

use super::{PLAUSIBLE, Spelled};
use crate::table::Cell;

/// The `end` of an outage that holds until further notice: 2200-01-01T00:00:00Z. Every reader can hold it in any
/// zone, unlike the year 9999: a timestamp in nanoseconds, as in pandas, ends in 2262.
pub const OPEN_END: DateTime<Utc> = DateTime::from_timestamp_nanos(7_258_118_400_000_000_000);

/// As people type it, and as databases and dataframes export it. Compared after [`fold`].
const WORDS: [&str; 19] = [
    "open",
    "openend",
    "openended",
    "ongoing",
    "indefinite",
    "untilfurthernotice",
    "ufn",
    "unknown",
    "tba",
    "tbc",
    "tbd",
    "offen",
    "bisaufweiteres",
    "infinity",
    "null",
    "none",
    "na",
    "nan",
    "nat",
];
/// A spreadsheet's day counts from 2100 to the end of 9999.
const FAR_SPREADSHEET_DAYS: std::ops::RangeInclusive<f64> = 73_051.0..=2_958_466.0;
/// Unix seconds within a day of 9999-12-31. A wider range would take in mistyped compact dates.
const LAST_UNIX_DAYS: std::ops::RangeInclusive<f64> = 253_402_128_000.0..=253_402_387_200.0;

/// Whether the cell is empty, a word for "no end", or a stand-in date from the year 2100 on.
pub(crate) fn is_open_end(cell: Cell<'_>) -> bool {
    match cell {
        Cell::Time(time) => time.wall >= PLAUSIBLE.end,
        Cell::Number(number) => is_far_number(number),
        Cell::Text("" | "-" | "–" | "—") => true,
        // A spreadsheet's error, such as #N/A, hides a value that may well exist.
        Cell::Text(text) if text.starts_with('#') => false,
        Cell::Text(text) => {
            WORDS.contains(&fold(text).as_str())
                || Spelled::parse(text).is_some_and(|date| date.is_far_future())
                || text.replace(',', ".").parse().is_ok_and(is_far_number)
        }
    }
}

fn is_far_number(number: f64) -> bool {
    FAR_SPREADSHEET_DAYS.contains(&number)
        || [number, number / 1e3].iter().any(|seconds| LAST_UNIX_DAYS.contains(seconds))
        || Spelled::parse(&number.to_string()).is_some_and(|date| date.is_far_future())
}
