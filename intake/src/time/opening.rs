//! For a series that begins in the hour that repeats when clocks go back, works out from the following rows which
//! pass of that hour it begins in.

use std::{collections::HashMap, ops::ControlFlow};

use super::{HOUR, Instants, local::stamped};
use crate::{
    Error, Stamp, Zone,
    error::{Cause, Fault},
    table::{Row, Table},
};

/// This many rows beyond the hour must be in order, or the file may be shuffled.
const ROWS_BEYOND: usize = 8;
/// Bounds the look-ahead. Both passes of the hour together have far fewer rows.
const MAX_ROWS: usize = 1000;

/// An asset or site, and the weather run or the forecast's issue if there is one.
pub(crate) type SeriesKey = (usize, i64);

/// The first clock readings of a series: those in the repeated hour, and a few after them.
#[derive(Debug, Default)]
pub(crate) struct Opening {
    inside: Vec<i64>,
    beyond: Vec<i64>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Placed {
    pub newest_first: bool,
    /// The series begins after the clock's jump, in the order of the file.
    pub wrapped: bool,
}

impl Opening {
    pub(super) fn rows_inside(&self) -> usize {
        self.inside.len()
    }

    /// `None` if the rows fit either pass.
    pub(super) fn place(&self) -> Option<Placed> {
        let steps: Vec<i64> = self.inside.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let last = *self.inside.last()?;
        let exit = self.beyond.first().map(|next| next - last);
        let direction = exit.map(i64::signum).or_else(|| {
            let shortest = steps.iter().map(|step| step.abs()).filter(|&step| step > 0).min()?;
            Some(steps.iter().filter(|step| step.abs() == shortest).sum::<i64>().signum())
        })?;
        if direction == 0 || self.beyond.windows(2).any(|pair| (pair[1] - pair[0]) * direction < 0) {
            return None;
        }
        // Hourly rows, and rows sorted by their local time, show the jump as one reading twice.
        let doubled = steps.first() == Some(&0) || steps.last() == Some(&0);
        let wrapped = match steps.iter().filter(|&&step| step * direction < 0).count() {
            1 => false,
            0 if doubled => false,
            0 if exit.is_some_and(|step| step.abs() <= HOUR) => true,
            _ => return None,
        };
        Some(Placed { newest_first: direction < 0, wrapped })
    }
}

/// Looks ahead through a file, once, and only if a series needs it.
pub(crate) struct Openings<'a> {
    table: &'a Table,
    found: Option<HashMap<SeriesKey, Opening>>,
}

impl<'a> Openings<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, found: None }
    }

    /// `reading` gives a row's series and what its clock shows.
    pub fn take(
        &mut self,
        series: SeriesKey,
        zone: Zone,
        stamp: Stamp,
        reading: impl Fn(&Row<'_>) -> Option<(SeriesKey, i64)>,
    ) -> Result<Opening, Fault> {
        if self.found.is_none() {
            let mut found = HashMap::<SeriesKey, Opening>::new();
            let scanned = self.table.scan(|row, _| {
                if let Some((series, wall)) = reading(row) {
                    let Opening { inside, beyond } = found.entry(series).or_default();
                    if beyond.is_empty() && matches!(stamped(zone, wall, stamp).0, Instants::Two(..)) {
                        inside.extend((inside.len() < MAX_ROWS).then_some(wall));
                    } else if beyond.len() < ROWS_BEYOND {
                        beyond.push(wall);
                    }
                }
                Ok(ControlFlow::Continue(()))
            });
            // A fault in the text is left for the main pass to report. An I/O error is reported here, since it may
            // not recur.
            if let Some(error) = scanned.err().filter(Error::is_unreadable) {
                return Err(Cause::unreadable(error).into());
            }
            self.found = Some(found);
        }
        Ok(self.found.as_mut().and_then(|found| found.remove(&series)).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_look_ahead_stops_the_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "time,power_kw\n2024-10-27 02:10,5\n").unwrap();
        let table = Table::open(file.path(), &crate::Mapping::default(), vec!["time".into()]).unwrap();
        file.close().unwrap();
        let taken =
            Openings::new(&table)
                .take((0, 0), Zone::Named(chrono_tz::Europe::Berlin), Stamp::Start, |_| None);
        assert!(matches!(taken, Err(Fault::File(_))));
    }
}
