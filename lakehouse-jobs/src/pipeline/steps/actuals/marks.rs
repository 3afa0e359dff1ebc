//! What the rows of `silver/site_output` say of how a delivery period was measured.

use chrono::TimeDelta;
use gatecast_forecast::Period;
use gatecast_lake::Time;

use crate::tables::SiteOutput;

/// One row's marks. Slices of these are sorted by `start`.
#[derive(Clone, Copy)]
pub(super) struct Marks {
    start: Time,
    end: Time,
    is_final: bool,
    availability_measured: Option<bool>,
}

impl Marks {
    pub(super) fn of(row: &SiteOutput) -> Self {
        Self {
            start: row.interval_start,
            end: row.interval_end,
            is_final: row.is_final == Some(true),
            availability_measured: row.availability_measured,
        }
    }
}

fn during<'a>(marks: &'a [Marks], period: &Period) -> impl Iterator<Item = &'a Marks> {
    marks[marks.partition_point(|row| row.end <= period.start)..]
        .iter()
        .take_while(|row| row.start < period.end)
}

/// Whether all of the period is final.
pub(super) fn is_final(marks: &[Marks], period: &Period) -> bool {
    let finals = during(marks, period).filter(|row| row.is_final);
    let covered: TimeDelta = finals.map(|row| row.end.min(period.end) - row.start.max(period.start)).sum();
    covered == period.end - period.start
}

/// Whether availability was measured in any of the period. `None` if its rows are older than that column.
pub(super) fn availability_measured(marks: &[Marks], period: &Period) -> Option<bool> {
    during(marks, period).filter_map(|row| row.availability_measured).max()
}
