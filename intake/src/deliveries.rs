//! What files of prices, plans and forecasts share: each row has an owner, a delivery interval, and perhaps a `known_at`.

use chrono::{DateTime, Utc};

use crate::{
    Error, Mapping, Sink, Summary,
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    intervals::{Longest, Spans, TimeColumns, Timing},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
    time::utc,
};

/// The columns of times, which a kind of file lists after its own.
pub(crate) const TIMES: [ColumnSpec; 5] = [
    ColumnSpec::new(
        "delivery_start",
        Unit::None,
        &["interval_start", "start", "start_time", "period_start", "from"],
    ),
    ColumnSpec::new("delivery_end", Unit::None, &["interval_end", "end", "end_time", "period_end", "to"]),
    ColumnSpec::new("time", Unit::None, &["timestamp", "date_time", "time_utc", "timestamp_utc"]),
    ColumnSpec::new("date", Unit::None, &[]),
    ColumnSpec::new("known_at", Unit::None, &["published_at", "announced_at", "updated_at"]),
];

/// Whose a row is, and when.
pub(crate) struct Delivery {
    /// Its place among the ids.
    pub owner: usize,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub known_at: Option<DateTime<Utc>>,
}

pub(crate) struct DeliveryFile<'a> {
    pub table: &'a Table,
    pub columns: Columns<'a>,
    pub mapping: &'a Mapping,
    pub owner: IdSource,
    pub ids: &'a Ids,
    /// The columns of values.
    pub numbers: Vec<Column>,
    /// The column that says when a forecast was issued.
    pub issue: Option<Column>,
}

impl DeliveryFile<'_> {
    /// Streams what `record` makes of each row into `sink`. A file without one good row is an error.
    pub fn read<R>(
        mut self,
        sink: &mut dyn Sink<R>,
        mut record: impl FnMut(&Row<'_>, &Cells<'_>, Delivery) -> Result<R, Fault>,
    ) -> Result<Summary, Error> {
        let Self { table, mapping, owner, ids, .. } = self;
        let (time, known_at) = self.time_columns().map_err(|cause| table.refuse(cause))?;
        let clocks = Vec::from_iter(time.clocks().into_iter().chain(known_at).chain(self.issue));
        let cells = Cells::survey(table, mapping, time.date, &clocks, &self.numbers)?;
        let owner_of = |row: &Row<'_>| owner.of(row, ids);
        let timing = Timing::survey(table, &cells, time, &owner_of, Longest::Day, mapping)?;
        let mut spans = Spans::new(timing);
        let mut summary = Summary::default();
        summary.note("format", table.describe());
        self.columns.describe(&mut summary);
        cells.describe(&mut summary);
        timing.describe(&mut summary);
        table.read(&self.columns, sink, &mut summary, |row, sink, summary| {
            let owner = owner.of(row, ids)?;
            let (start, end) = spans.of(row, owner).map(|(start, end)| (utc(start), utc(end)))?;
            let known_at = match known_at.filter(|column| !row.cell(column.index).is_empty()) {
                // In the hour that repeats, the later pass is the cautious reading.
                Some(column) => Some(utc(cells.instants(cells.written(row, column)?).latest()?)),
                None => mapping.known_at,
            };
            let record = record(row, &cells, Delivery { owner, start, end, known_at })?;
            summary.count(start, end);
            summary.ids.insert(ids.id(owner).clone());
            sink.record(record).map_err(Fault::Sink)
        })?;
        table.require_records(&summary)?;
        Ok(summary)
    }

    fn time_columns(&mut self) -> Result<(TimeColumns, Option<Column>), Cause> {
        let known_at = self.columns.find("known_at")?;
        if let Some(column) = known_at.filter(|_| self.mapping.known_at.is_some()) {
            return Err(Cause::FlagAndColumn { flag: "--known-at", header: self.columns.name(column) });
        }
        let time =
            TimeColumns::find(&mut self.columns, self.mapping, ["delivery_start", "delivery_end"], None)?;
        Ok((TimeColumns { issue: self.issue, ..time }, known_at))
    }
}
