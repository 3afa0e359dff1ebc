//! Gives each row its interval. Rows must come in the file's order, because that order resolves times that occur
//! twice when clocks go back.

use std::collections::HashMap;

use super::{Times, Timing};
use crate::{
    Stamp,
    error::Fault,
    table::Row,
    time::{DAY, HOUR, Instants, MINUTE, Openings, SeriesKey, SpacingWatch, WallClock, Written},
};

impl Timing<'_> {
    /// The time that places a row, and which end of the interval it is.
    fn stamp(&self, row: &Row<'_>) -> Result<(Written, Stamp), Fault> {
        match self.columns.times {
            Times::One { time, .. } if self.interval == 0 => {
                Ok((self.cells.written(row, time)?, Stamp::Start))
            }
            Times::One { time, stamp } => {
                let time = self.cells.written(row, time)?;
                // Loggers stamp 00:09:59 or 00:10:02 for ten past.
                Ok((Written { wall: (time.wall + MINUTE / 2) / MINUTE * MINUTE, ..time }, stamp))
            }
            Times::Both { start, .. } => Ok((self.cells.written(row, start)?, Stamp::Start)),
        }
    }
}

#[derive(Default)]
struct Series {
    clock: WallClock,
    spacing: SpacingWatch,
    /// The last two clock readings, the later row's last.
    walls: [i64; 2],
}

pub(crate) struct Spans<'a> {
    timing: Timing<'a>,
    series: HashMap<SeriesKey, Series>,
    openings: Openings<'a>,
}

impl<'a> Spans<'a> {
    pub fn new(timing: Timing<'a>) -> Self {
        Self { timing, series: HashMap::new(), openings: Openings::new(timing.table) }
    }

    /// The rows that were set aside because the file begins in the repeated hour.
    pub fn unplaced_rows(&self) -> u64 {
        self.series.values().map(|series| series.clock.unplaced_rows()).sum()
    }

    pub fn of(&mut self, row: &Row<'_>, owner: usize) -> Result<(i64, i64), Fault> {
        let timing = self.timing;
        let Timing { columns, cells, interval, longest, .. } = timing;
        let key = timing.series(row, owner)?;
        let series = self.series.entry(key).or_default();
        let (mut written, stamp) = timing.stamp(row)?;
        if columns.date.is_some() && stamp == Stamp::End {
            // With a separate date column, 00:00 may mean the end of that date. It does if the two rows before lead
            // up to it.
            let [before, last] = series.walls;
            let is_next = (last - before).abs() == interval && written.wall + DAY - last == last - before;
            if is_next && written.wall % DAY == 0 {
                written.wall += DAY;
            }
            series.walls = [last, written.wall];
        }
        let time = cells.in_series(written, &mut series.clock, stamp, |zone| {
            self.openings.take(key, zone, stamp, |row| {
                let owner = (timing.owner)(row).ok()?;
                Some((timing.series(row, owner).ok()?, timing.stamp(row).ok()?.0.wall))
            })
        })?;
        let Times::Both { end: end_column, .. } = columns.times else {
            if timing.interval_was_inferred {
                series.spacing.check(time, interval)?;
            }
            let step = if stamp == Stamp::Start { interval } else { -interval };
            // Blocks of several hours follow the clock, and so are longer or shorter when it changes.
            let on_the_clock =
                || cells.instants(Written { wall: written.wall + step, ..written }).earliest().ok();
            let other_end = (interval > HOUR).then(on_the_clock).flatten().unwrap_or(time + step);
            return Ok((time.min(other_end), time.max(other_end)));
        };
        let (start, from, mut to) = (time, written, cells.written(row, end_column)?);
        // One date serves both ends, and the end is past midnight. Clocks may skip an hour on the way.
        if columns.date.is_some()
            && (1..=DAY.min(longest.seconds() + HOUR)).contains(&(to.wall + DAY - from.wall))
        {
            to.wall += DAY;
        }
        // An inclusive end, such as 00:09:59.
        to.wall += i64::from((to.wall - from.wall) % MINUTE == MINUTE - 1);
        let end = match cells.instants(to) {
            _ if from.offset == to.offset && (1..=HOUR).contains(&(to.wall - from.wall)) => {
                start + to.wall - from.wall
            }
            Instants::Two(earlier, later) if earlier <= start => later,
            instants => instants.earliest()?,
        };
        if !(MINUTE..=longest.seconds()).contains(&(end - start)) {
            let problem = format!("the interval is {} s long; allowed: {}", end - start, longest.allowed());
            return Err(cells.fault(end_column, problem));
        }
        Ok((start, end))
    }
}
