//! Which rows a read wants, and so which files and row groups it can pass over.

use std::ops::RangeInclusive;

use deltalake::arrow::array::{AsArray, BooleanArray, RecordBatch};
use deltalake::arrow::datatypes::{Int64Type, SchemaRef, TimestampMicrosecondType};

use crate::data_file::DataFile;
use crate::region::any_overlaps;
use crate::schema::{CHANGE_ID, arrow_schema};
use crate::{Lane, Region, Span, TableDef};

/// Rows are wanted when their time overlaps the span and the region.
#[derive(Clone, Debug)]
pub struct Filter<'a> {
    span: Span,
    region: Option<&'a Region>,
    key: Option<&'static str>,
    changes: Option<RangeInclusive<i64>>,
    by_start: bool,
    instant: Option<&'static str>,
}

impl<'a> Filter<'a> {
    pub const ALL: Self = Self::during(Span::ALWAYS);

    pub const fn during(span: Span) -> Self {
        Self { span, region: None, key: None, changes: None, by_start: false, instant: None }
    }

    /// The region's keys are values of the table's key column, unless [`Self::keyed_by`] names another.
    pub fn within(region: &'a Region) -> Self {
        let spans = region.iter().flat_map(|(_, spans)| spans);
        let nothing = Span { start: i64::MAX, end: i64::MIN };
        let span = spans.copied().fold(nothing, Span::hull);
        Self { region: Some(region), ..Self::during(span) }
    }

    #[must_use]
    pub fn keyed_by(self, column: &'static str) -> Self {
        Self { key: Some(column), ..self }
    }

    /// Places rows at the instant in this column, and not by the table's time columns.
    pub fn timed_by(self, column: &'static str) -> Self {
        Self { instant: Some(column), ..self }
    }

    pub(crate) fn changed(self, changes: RangeInclusive<i64>) -> Self {
        Self { changes: Some(changes), ..self }
    }

    /// Only the rows of a followed table that neither an import nor a feed wrote.
    #[must_use]
    pub fn not_imported(self) -> Self {
        self.changed(0..=Lane::Imports.origin())
    }

    /// Looks only at when a row starts.
    pub(crate) fn by_start(self) -> Self {
        Self { by_start: true, ..self }
    }

    pub(crate) fn is_all(&self) -> bool {
        self.span == Span::ALWAYS && self.region.is_none() && self.changes.is_none()
    }

    pub(crate) fn key(&self, def: &TableDef) -> &'static str {
        self.key.unwrap_or(def.key)
    }

    pub(crate) fn time(&self, def: &TableDef) -> (&'static str, &'static str) {
        self.instant.or(self.by_start.then_some(def.time.0)).map_or(def.time, |column| (column, column))
    }

    /// The columns that [`Self::mask`] needs.
    pub(crate) fn schema(&self, def: &TableDef) -> SchemaRef {
        let (start, end) = self.time(def);
        let needed = [self.key(def), start, end, if self.changes.is_some() { CHANGE_ID.name } else { start }];
        arrow_schema(def.columns().filter(|column| needed.contains(&column.name)))
    }

    /// Whether rows with these bounds on their two time columns can be wanted.
    pub(crate) fn admits_times(&self, def: &TableDef, min_start: i64, max_end: i64) -> bool {
        self.span.overlaps(self.bounds(def, min_start, max_end))
    }

    /// Whether rows whose keys lie in this range can be wanted.
    pub(crate) fn admits_keys(&self, keys: RangeInclusive<&[u8]>) -> bool {
        self.region.is_none_or(|region| region.keys().any(|key| keys.contains(&key.as_bytes())))
    }

    fn bounds(&self, def: &TableDef, min_start: i64, max_end: i64) -> Span {
        let (start, end) = self.time(def);
        Span { start: min_start, end: max_end.saturating_add(i64::from(start == end)) }
    }

    pub(crate) fn admits_file(&self, def: &TableDef, file: &DataFile) -> bool {
        let (start, end) = self.time(def);
        let times = self.bounds(def, *file.times(start).start(), *file.times(end).end());
        let in_changes = |wanted: &RangeInclusive<i64>| {
            let held = file.changes();
            held.start() <= wanted.end() && wanted.start() <= held.end()
        };
        let in_region = |region: &Region| {
            let keys = file.texts(self.key(def));
            let may_hold = |key: &str| keys.as_ref().is_none_or(|keys| keys.contains(&key));
            region.iter().any(|(key, spans)| may_hold(key) && any_overlaps(spans, times))
        };
        self.span.overlaps(times)
            && self.changes.as_ref().is_none_or(in_changes)
            && self.region.is_none_or(in_region)
    }

    pub(crate) fn mask(&self, def: &TableDef, batch: &RecordBatch) -> BooleanArray {
        let changes =
            self.changes.as_ref().map(|wanted| (wanted, batch[CHANGE_ID.name].as_primitive::<Int64Type>()));
        let mut last: Option<(&str, &[Span])> = None;
        let wanted = self.placed(def, batch).enumerate().map(|(row, (key, span))| {
            self.span.overlaps(span)
                && changes.is_none_or(|(wanted, ids)| wanted.contains(&ids.value(row)))
                && self.region.is_none_or(|region| {
                    let (_, spans) = *last.insert(match last {
                        Some(known) if known.0 == key => known,
                        _ => (key, region.spans(key)),
                    });
                    any_overlaps(spans, span)
                })
        });
        BooleanArray::new(wanted.collect(), None)
    }

    /// Like [`Self::mask`], by the span alone, and needing no column but the rows' start.
    pub(crate) fn starts_within(&self, def: &TableDef, batch: &RecordBatch) -> BooleanArray {
        let starts = batch[def.time.0].as_primitive::<TimestampMicrosecondType>();
        BooleanArray::from_unary(starts, |start| self.span.overlaps(Span::of_row(start, start)))
    }

    /// Each row's key and time.
    pub(crate) fn placed<'b>(
        &self,
        def: &TableDef,
        batch: &'b RecordBatch,
    ) -> impl Iterator<Item = (&'b str, Span)> + use<'b> {
        let (start, end) = self.time(def);
        let times = |column: &str| batch[column].as_primitive::<TimestampMicrosecondType>().values().iter();
        let spans = times(start).zip(times(end)).map(|(start, end)| Span::of_row(*start, *end));
        batch[self.key(def)].as_string::<i32>().iter().map(Option::unwrap_or_default).zip(spans)
    }
}
