//! One asset's numbers in one row.

use gatecast_wire::signals::Signal;

use super::{
    counter::Rest,
    layout::{Group, Layout, Measure},
    validity::Validity,
};
use crate::{
    Logger, SignalValues, Stamp,
    error::{Cause, Fault},
    ids::Ids,
    intervals::{Spans, Times, Timing},
    table::{Cells, Column, Row, Table},
};

/// What is known of a file before its rows are read.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub table: &'a Table,
    pub layout: &'a Layout,
    pub cells: &'a Cells<'a>,
    pub validity: &'a Validity<'a>,
    pub ids: &'a Ids,
    pub timing: Timing<'a>,
    pub logger: &'a Logger,
    pub trust_units: bool,
}

/// What a row says of one asset.
pub(super) struct Values<'g> {
    pub group: &'g Group,
    pub asset: usize,
    pub span: (i64, i64),
    /// As the file measures it, with export positive.
    pub output: Option<f64>,
    pub rest: Rest,
    pub row: &'g Row<'g>,
}

impl Source<'_> {
    /// Visits each asset's values. One asset's bad cell does not cost the others theirs.
    pub fn each_asset(
        &self,
        row: &Row<'_>,
        spans: &mut Spans<'_>,
        mut visit: impl FnMut(Values<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let groups = self.layout.groups_of(row, self.ids)?;
        let Some(first) = groups.first() else { return Ok(()) };
        let named = first.asset.of(row, self.ids)?;
        let span = spans.of(row, self.layout.series(first, named))?;
        let (is_good, mut outcome) = (self.validity.is_good(row)?, Ok(()));
        for group in groups.iter() {
            let numbers = if is_good { self.numbers(row, group) } else { Ok(Default::default()) };
            let visited = numbers.and_then(|(output, values)| {
                let rest = Rest { values, line: row.line() };
                visit(Values { group, asset: group.asset_or(named), span, output, rest, row })
            });
            match visited {
                Err(fault @ Fault::Row(_)) => outcome = outcome.and(Err(fault)),
                other => other?,
            }
        }
        outcome
    }

    fn numbers(&self, row: &Row<'_>, group: &Group) -> Result<(Option<f64>, SignalValues), Fault> {
        let output =
            group.output.map(|column| self.validity.number(row, column, group.measure != Measure::Counter));
        let output = output
            .transpose()?
            .flatten()
            .map(|value| if self.logger.flip_sign { 0.0 - value } else { value });
        let mut values = SignalValues::default();
        for (signal, column) in Signal::ALL.into_iter().zip(&group.others) {
            values[signal] = match (signal, *column) {
                (_, None) => continue,
                (Signal::Available, Some(column)) => self.available(row, column)?,
                (_, Some(column)) => self.validity.number(row, column, false)?,
            };
        }
        Ok((output, values))
    }

    fn available(&self, row: &Row<'_>, column: Column) -> Result<Option<f64>, Fault> {
        let Some(share) = self.validity.number(row, column, false)? else { return Ok(None) };
        // Historians' means can pass 1 by a rounding error.
        if (0.0..=1.001).contains(&share) {
            return Ok(Some(share.min(1.0)));
        }
        let text = row.cell(column.index).text();
        let is_bare = column.scale == 1.0 && !text.ends_with('%');
        if is_bare && !self.trust_units && self.layout.tags.is_none() && (1.0..=100.0).contains(&share) {
            return Err(Cause::Percent { header: self.header(column), value: share }.into());
        }
        Err(self.cells.fault(column, format!("{text:?} is not from 0 to 1, or from 0% to 100%")))
    }

    pub fn header(&self, column: Column) -> String {
        self.table.header.names[column.index].clone()
    }

    pub fn is_read_at_start(&self) -> bool {
        matches!(self.layout.time.times, Times::One { stamp: Stamp::Start, .. })
    }

    /// When a counter's reading was taken.
    pub fn read_at(&self, (start, end): (i64, i64)) -> i64 {
        if self.is_read_at_start() { start } else { end }
    }
}
