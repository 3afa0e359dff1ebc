//! Files whose rows each cover an interval: which columns give its ends, and how long it is.

mod spans;

use std::ops::ControlFlow;

pub(crate) use spans::Spans;

use crate::{
    Error, Mapping, Stamp, Summary,
    error::{Cause, Fault},
    table::{Cells, Column, Columns, Row, Table},
    time::{DAY, HOUR, MINUTE, SeriesKey, Spacing},
};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Times {
    Both { start: Column, end: Column },
    One { time: Column, stamp: Stamp },
}

/// The columns that place a row in time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TimeColumns {
    pub date: Option<Column>,
    pub times: Times,
    /// When a forecast was issued.
    pub issue: Option<Column>,
}

impl TimeColumns {
    /// `ends` are the signals of an interval's start and end. `usual_stamp` stands in for `--stamp`.
    pub fn find(
        columns: &mut Columns<'_>,
        mapping: &Mapping,
        ends: [&str; 2],
        usual_stamp: Option<Stamp>,
    ) -> Result<Self, Cause> {
        let date = columns.find("date")?;
        let (start, end) = match columns.mapped("time") {
            Some(_) => (None, None),
            None => (columns.find(ends[0])?, columns.find(ends[1])?),
        };
        let contradicted = |header| Cause::FlagAndColumn { flag: "--stamp", header };
        let times = match (start, end) {
            (Some(start), Some(end)) => Times::Both { start, end },
            (Some(time), None) if mapping.stamp == Some(Stamp::End) => {
                return Err(contradicted(columns.name(time)));
            }
            (None, Some(time)) if mapping.stamp == Some(Stamp::Start) => {
                return Err(contradicted(columns.name(time)));
            }
            (Some(time), None) => Times::One { time, stamp: Stamp::Start },
            (None, Some(time)) => Times::One { time, stamp: Stamp::End },
            (None, None) => {
                let time = match columns.find("time")?.or(date) {
                    None => columns.find_unnamed_time()?,
                    named => named,
                };
                let time = time.ok_or_else(|| columns.missing("the time", "--column time=HEADER"))?;
                let stamp = mapping.stamp.or(usual_stamp);
                Times::One { time, stamp: stamp.ok_or_else(|| Cause::NoStamp(columns.name(time)))? }
            }
        };
        Ok(Self { date, times, issue: None })
    }

    /// Those that hold a time of day.
    pub fn clocks(self) -> Vec<Column> {
        match self.times {
            Times::Both { start, end } => vec![start, end],
            Times::One { time, .. } => vec![time],
        }
    }
}

/// The longest interval that a kind of file may have.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Longest {
    Hour,
    Day,
}

impl Longest {
    fn seconds(self) -> i64 {
        match self {
            Self::Hour => HOUR,
            // The day on which the clocks go back.
            Self::Day => DAY + HOUR,
        }
    }

    fn allowed(self) -> &'static str {
        match self {
            Self::Hour => "1 to 60 minutes",
            Self::Day => "1 minute to 1 day",
        }
    }
}

/// Whose row it is. Each owner has its own series of times, and one for each issue of a forecast.
pub(crate) type Owner<'a> = &'a dyn Fn(&Row<'_>) -> Result<usize, Fault>;

/// What is known of a file's intervals before its rows are read.
#[derive(Clone, Copy)]
pub(crate) struct Timing<'a> {
    table: &'a Table,
    cells: &'a Cells<'a>,
    columns: TimeColumns,
    owner: Owner<'a>,
    longest: Longest,
    /// In seconds, for a file with one time a row. Zero if rows are instants.
    interval: i64,
    interval_was_inferred: bool,
}

impl<'a> Timing<'a> {
    /// For rows that each hold at one moment, to the second.
    pub fn of_instants(
        table: &'a Table,
        cells: &'a Cells<'a>,
        columns: TimeColumns,
        owner: Owner<'a>,
    ) -> Self {
        Self {
            table,
            cells,
            columns,
            owner,
            longest: Longest::Hour,
            interval: 0,
            interval_was_inferred: false,
        }
    }

    /// Whether the rows lie on a grid of whole minutes, as the means of intervals do.
    pub fn is_regular(&self) -> Result<bool, Error> {
        let Times::One { time, .. } = self.columns.times else { return Ok(true) };
        Ok(self.spacing(time)?.is_regular())
    }

    pub fn survey(
        table: &'a Table,
        cells: &'a Cells<'a>,
        columns: TimeColumns,
        owner: Owner<'a>,
        longest: Longest,
        mapping: &Mapping,
    ) -> Result<Self, Error> {
        let interval_was_inferred = mapping.interval_minutes.is_none();
        let timing = Self { table, cells, columns, owner, longest, interval: 0, interval_was_inferred };
        let Times::One { time, .. } = columns.times else { return Ok(timing) };
        let interval = match mapping.interval_minutes {
            Some(minutes) => i64::from(minutes) * MINUTE,
            None => timing.usual_step(time)?,
        };
        if interval % MINUTE != 0 || !(MINUTE..=longest.seconds()).contains(&interval) {
            return Err(table.refuse(match longest {
                Longest::Hour => Cause::Interval(interval),
                Longest::Day => Cause::DeliveryInterval(interval),
            }));
        }
        Ok(Self { interval, ..timing })
    }

    fn series(&self, row: &Row<'_>, owner: usize) -> Result<SeriesKey, Fault> {
        let issue = self.columns.issue.map(|column| self.cells.written(row, column)).transpose()?;
        Ok((owner, issue.map_or(0, |time| time.as_utc())))
    }

    fn usual_step(&self, time: Column) -> Result<i64, Error> {
        let spacing = self.spacing(time)?;
        if spacing.is_empty() {
            // No row can be read, which the main pass will report with its reason.
            return Ok(HOUR);
        }
        spacing.usual_step().ok_or_else(|| self.table.refuse(Cause::NoInterval))
    }

    fn spacing(&self, time: Column) -> Result<Spacing, Error> {
        let (mut spacing, mut rows) = (Spacing::default(), 0);
        self.table.scan(|row, _| {
            match (self.owner)(row).and_then(|owner| Ok((owner, self.cells.written(row, time)?))) {
                Ok((owner, time)) => {
                    spacing.add(owner, time.as_utc());
                    rows += 1;
                }
                Err(Fault::File(cause)) => return Err(self.table.refuse_line(row.line(), *cause)),
                Err(_) => {}
            }
            Ok(if rows < Spacing::SAMPLE_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(spacing)
    }

    pub fn describe(&self, summary: &mut Summary) {
        if let (Times::One { stamp, .. }, 1..) = (self.columns.times, self.interval) {
            let end = if stamp == Stamp::Start { "start" } else { "end" };
            summary.note("intervals", format!("{} minutes, stamped at the {end}", self.interval / MINUTE));
        }
    }
}
