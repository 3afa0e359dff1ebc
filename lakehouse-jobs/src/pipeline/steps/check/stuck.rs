//! Recognises a dead meter: one that repeats a value, or only jitters in its last digit.
//!
//! Each row ends a window of the rows before it. A short window that stands still flags only its last row,
//! since a few coarse readings can be equal by chance. A long one flags all its rows, so this is the one flag
//! that later data sets. A row is stuck if any window says so, whatever the order in which rows came.

use chrono::TimeDelta;

use crate::config::Asset;
use crate::tables::Telemetry;

/// A window is longer than this. An hourly row that was cut to fit finer ones holds its value for exactly this long.
const STUCK_AFTER: TimeDelta = TimeDelta::hours(1);
/// The least length of each kind of window, in intervals of its last row.
const SHORT_WINDOW: i32 = 3;
const LONG_WINDOW: i32 = 5;
/// A long window of hourly rows, and so how far one row can change the flags of others, either way.
pub(super) const LONGEST_WINDOW: TimeDelta = TimeDelta::hours(LONG_WINDOW as i64);

/// One whole kilowatt up and one down. Plant that a controller holds at a cap moves by more.
const MOST_JITTER_KW: f64 = 2.0;
/// Readings within this share of each other stand still.
const STILL_SHARE: f64 = 0.0002;
/// So do those within this share, if they also zigzag. The top of a clear solar day can be as flat, but is smooth.
const JITTER_SHARE: f64 = 0.002;
const LEAST_TURNS: usize = 2;
/// Near zero and near capacity, constant power is normal. These are shares of capacity.
const IDLE_SHARE: f64 = 0.01;
const RATED_SHARE: f64 = 0.95;

fn are_within(share: f64, a_kw: f64, b_kw: f64) -> bool {
    const ROUNDING_KW: f64 = 1e-9;
    (a_kw - b_kw).abs() <= (share * a_kw.abs().max(b_kw.abs())).min(MOST_JITTER_KW) + ROUNDING_KW
}

/// Whether power moved by no more than jitter from one row to the next.
pub(super) fn is_steady(previous: &Telemetry, row: &Telemetry) -> bool {
    previous.power_kw.zip(row.power_kw).is_some_and(|(before, now)| are_within(JITTER_SHARE, before, now))
}

fn length(row: &Telemetry) -> TimeDelta {
    row.interval_end - row.interval_start
}

/// Whether power has hardly moved for a short window, at any level.
pub(in crate::pipeline::steps) fn is_constant(row: &Telemetry) -> bool {
    let seconds = 60.0 * row.steady_minutes_or_held();
    seconds > STUCK_AFTER.as_seconds_f64() && seconds >= (length(row) * SHORT_WINDOW).as_seconds_f64()
}

fn should_vary(row: &Telemetry, asset: Asset) -> bool {
    // A site that was smaller at the time reached its rated output at a lower power.
    let is_between =
        |kw| IDLE_SHARE * asset.capacity_kw < kw && kw < RATED_SHARE * asset.rated_kw_at(row.interval_start);
    // A battery holds a set power, or holds its grid meter at one.
    let is_exempt = row.curtailed || row.has_final_power() || asset.measures_battery();
    !is_exempt && row.power_kw.is_some_and(is_between)
}

/// Whether this row may end or lie in a window that stands still. Where none is, no windows need be read.
pub(super) fn is_suspect(row: &Telemetry, asset: Asset) -> bool {
    60.0 * row.steady_minutes_or_held() > STUCK_AFTER.as_seconds_f64() && should_vary(row, asset)
}

/// How far before its start the windows that end with this row reach.
pub(super) fn look_back(row: &Telemetry) -> TimeDelta {
    STUCK_AFTER.max(length(row) * (LONG_WINDOW - 1))
}

/// Sets `stuck` wherever a window within `rows` says so, and clears it nowhere. `rows` are in order.
pub(super) fn mark(rows: &mut [Telemetry], asset: Asset) {
    for last in 0..rows.len() {
        if !is_suspect(&rows[last], asset) {
            continue;
        }
        let so_far = &rows[..=last];
        let long = window(so_far, LONG_WINDOW, asset).filter(|kw| is_still(kw) || is_jitter(kw));
        let is_short_still = || window(so_far, SHORT_WINDOW, asset).is_some_and(|kw| is_still(&kw));
        let stuck_rows = long.map_or_else(|| usize::from(is_short_still()), |kw| kw.len());
        rows[last + 1 - stuck_rows..=last].iter_mut().for_each(|row| row.stuck = true);
    }
}

/// The powers in the window that ends with the last of `rows`, newest first. `None` if it has a gap, a jump,
/// or a row that has reason to be constant.
fn window(rows: &[Telemetry], intervals: i32, asset: Asset) -> Option<Vec<f64>> {
    let last = rows.last()?;
    let (mut powers_kw, mut later) = (Vec::new(), None::<&Telemetry>);
    for row in rows.iter().rev() {
        let is_joined =
            later.is_none_or(|later| row.interval_end == later.interval_start && is_steady(row, later));
        if !is_joined || !should_vary(row, asset) {
            return None;
        }
        powers_kw.push(row.power_kw?);
        let covered = last.interval_end - row.interval_start;
        if covered > STUCK_AFTER && covered >= length(last) * intervals {
            return Some(powers_kw);
        }
        later = Some(row);
    }
    None
}

fn all_within(share: f64, powers_kw: &[f64]) -> bool {
    let [least, most] = [f64::min, f64::max].map(|pick| powers_kw.iter().copied().reduce(pick));
    least.zip(most).is_some_and(|(least, most)| are_within(share, least, most))
}

fn is_still(powers_kw: &[f64]) -> bool {
    all_within(STILL_SHARE, powers_kw)
}

fn is_jitter(powers_kw: &[f64]) -> bool {
    let moves = powers_kw.windows(2).filter(|pair| pair[0] != pair[1]);
    let rises: Vec<bool> = moves.map(|pair| pair[0] < pair[1]).collect();
    let turns = rises.windows(2).filter(|pair| pair[0] != pair[1]).count();
    turns >= LEAST_TURNS && all_within(JITTER_SHARE, powers_kw)
}
