//! Gives each row its interval. Rows must come in the file's order, because that order resolves times that occur
//! twice when clocks go back.

use std::collections::HashMap;

use super::layout::{Layout, Times};
use crate::{
    Stamp,
    error::Fault,
    ids::Ids,
    table::{Cells, Row, Table},
    time::{DAY, HOUR, Instants, MINUTE, Openings, SpacingWatch, WallClock, Written},
};

/// What is known of a file before its rows are read.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub table: &'a Table,
    pub layout: &'a Layout,
    pub cells: &'a Cells<'a>,
    pub ids: &'a Ids,
    /// In seconds, for a file with one time a row.
    pub interval: i64,
    pub interval_was_inferred: bool,
}

impl Source<'_> {
    /// The time that places a row, and which end of the interval it is.
    fn stamp(&self, row: &Row<'_>) -> Result<(Written, Stamp), Fault> {
        match self.layout.times {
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

pub(super) struct Spans<'a> {
    source: Source<'a>,
    by_asset: HashMap<usize, Series>,
    openings: Openings<'a>,
}

impl<'a> Spans<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self { source, by_asset: HashMap::new(), openings: Openings::new(source.table) }
    }

    /// The rows that were set aside because the file begins in the repeated hour.
    pub fn unplaced_rows(&self) -> u64 {
        self.by_asset.values().map(|series| series.clock.unplaced_rows()).sum()
    }

    pub fn of(&mut self, row: &Row<'_>, asset: usize) -> Result<(i64, i64), Fault> {
        let source = self.source;
        let Source { layout, cells, interval, .. } = source;
        let series = self.by_asset.entry(asset).or_default();
        let (mut written, stamp) = source.stamp(row)?;
        if layout.date.is_some() && stamp == Stamp::End {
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
            self.openings.take((asset, 0), zone, stamp, |row| {
                let asset = layout.groups[0].asset.of(row, source.ids).ok()?;
                Some(((asset, 0), source.stamp(row).ok()?.0.wall))
            })
        })?;
        let Times::Both { end: end_column, .. } = layout.times else {
            if source.interval_was_inferred {
                series.spacing.check(time, interval)?;
            }
            return Ok(if stamp == Stamp::Start { (time, time + interval) } else { (time - interval, time) });
        };
        let (start, from, mut to) = (time, written, cells.written(row, end_column)?);
        // One date serves both ends, and the end is past midnight. Clocks may skip an hour on the way.
        if layout.date.is_some() && (1..=2 * HOUR).contains(&(to.wall + DAY - from.wall)) {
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
        if !(MINUTE..=HOUR).contains(&(end - start)) {
            let problem = format!("the interval is {} s long; allowed: 1 to 60 minutes", end - start);
            return Err(cells.fault(end_column, problem));
        }
        Ok((start, end))
    }
}
