//! Reading rows: files are chosen from the log, row groups from their statistics, and rows by the filter.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytes::Bytes;
use chrono::TimeDelta;
use deltalake::arrow::array::{RecordBatch, new_null_array};
use deltalake::arrow::compute::{cast, filter_record_batch};
use deltalake::arrow::datatypes::SchemaRef;
use deltalake::parquet::DecodeResult;
use deltalake::parquet::arrow::ProjectionMask;
use deltalake::parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use deltalake::parquet::file::metadata::{
    PageIndexPolicy, ParquetMetaData, ParquetMetaDataPushDecoder, RowGroupMetaData,
};
use deltalake::parquet::file::statistics::Statistics;
use object_store::path::Path;
use rayon::prelude::*;

use super::data_file::DataFile;
use super::error::InTable;
use super::{Filter, LakeError, Region, Result, Row, Snapshot, Span, Text, Time};

const BATCH_ROWS: usize = 8192;
/// One request fetches this much of a file's end, which is the whole of most files.
const TAIL_BYTES: u64 = 256 * 1024;

/// A snapshot whose rows are `R`.
pub struct Table<R> {
    snapshot: Arc<Snapshot>,
    row: PhantomData<R>,
}

impl<R> Deref for Table<R> {
    type Target = Arc<Snapshot>;

    fn deref(&self) -> &Arc<Snapshot> {
        &self.snapshot
    }
}

impl<R: Row> Table<R> {
    /// The snapshot's table must have columns of the same types as `R`.
    pub fn new(snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot, row: PhantomData }
    }

    /// The wanted rows, in no particular order.
    pub fn read(&self, filter: &Filter) -> Result<Vec<R>> {
        self.read_without(filter, &[])
    }

    /// Like [`Self::read`], with the named nullable columns left null and unread.
    pub(crate) fn read_without(&self, filter: &Filter, skipped: &[&str]) -> Result<Vec<R>> {
        let parts = self.fold(filter, skipped, Vec::new, Vec::push)?;
        let total: usize = parts.iter().map(Vec::len).sum();
        let mut parts = parts.into_iter();
        let mut rows = parts.next().unwrap_or_default();
        rows.reserve_exact(total - rows.len());
        parts.for_each(|mut part| rows.append(&mut part));
        Ok(rows)
    }

    /// Reads files side by side, and gives what `add` made of each one's wanted rows, oldest file first.
    pub(crate) fn fold<A: Send>(
        &self,
        filter: &Filter,
        skipped: &[&str],
        start: impl Fn() -> A + Sync,
        add: impl Fn(&mut A, R) + Sync,
    ) -> Result<Vec<A>> {
        let schema = self.def.arrow_schema();
        let fold_file = |file: &&DataFile| {
            let mut folded = start();
            self.scan_file(file, filter, &schema, skipped, &mut |batch| {
                R::decode(&batch, |row| add(&mut folded, row))
            })?;
            Ok(folded)
        };
        self.files_for(filter).par_iter().map(fold_file).collect()
    }

    /// Hands over the wanted rows a few thousand at a time, so that memory stays bounded.
    pub fn for_each(&self, filter: &Filter, mut take: impl FnMut(R)) -> Result<()> {
        self.scan(filter, |batch| R::decode(&batch, &mut take))
    }
}

impl Snapshot {
    /// Hands over the wanted rows as Arrow batches with the table's current columns.
    pub fn scan(&self, filter: &Filter, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let schema = self.def.arrow_schema();
        self.files_for(filter)
            .iter()
            .try_for_each(|file| self.scan_file(file, filter, &schema, &[], &mut take))
    }

    /// Visits the key and time of each wanted row, reading no other column.
    fn scan_places(&self, filter: &Filter, mut visit: impl FnMut(&str, Span)) -> Result<()> {
        let schema = filter.schema(self.def);
        self.files_for(filter).iter().try_for_each(|file| {
            self.scan_file(file, filter, &schema, &[], &mut |batch| {
                let mut last = None;
                for place in filter.placed(self.def, &batch) {
                    if last.replace(place) != Some(place) {
                        visit(place.0, place.1);
                    }
                }
                Ok(())
            })
        })
    }

    /// Where the wanted rows are.
    pub(crate) fn region(&self, filter: &Filter) -> Result<Region> {
        let mut region = Region::default();
        self.scan_places(filter, |key, span| region.add(key, span))?;
        Ok(region)
    }

    /// For each key, when its last row in `span` starts. Looks back in growing steps, so that the usual
    /// case reads only recent files.
    pub fn newest<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k str>,
        span: Span,
    ) -> Result<HashMap<Text, Time>> {
        let mut missing: Vec<&str> = keys.into_iter().collect();
        let mut newest = HashMap::<Text, Time>::new();
        let last_start = self.files().iter().map(|file| *file.times(self.def.time.0).end()).max();
        let end = last_start.map_or(span.start, |last| last.saturating_add(1)).min(span.end);
        let mut searched = Span { start: end, end };
        for look_back in [TimeDelta::minutes(1), TimeDelta::hours(12), TimeDelta::days(4), TimeDelta::MAX] {
            let wider = Span { start: end, end }.widen(look_back, TimeDelta::zero());
            let Some(step) = span.intersect(Span { start: wider.start, end: searched.start }) else {
                continue;
            };
            let region: Region = missing.iter().map(|key| (key, step)).collect();
            self.scan_places(&Filter::within(&region).by_start(), |key, span| match newest.get_mut(key) {
                Some(known) => *known = span.start().max(*known),
                None => drop(newest.insert(key.into(), span.start())),
            })?;
            missing.retain(|key| !newest.contains_key(*key));
            searched = wider;
        }
        Ok(newest)
    }

    pub(super) fn files_for(&self, filter: &Filter) -> Vec<&DataFile> {
        let mut files: Vec<_> =
            self.files().iter().filter(|file| filter.admits_file(self.def, file)).collect();
        files.sort_by_cached_key(|file| *file.times(self.def.time.0).start());
        files
    }

    pub(super) fn scan_file(
        &self,
        file: &DataFile,
        filter: &Filter,
        schema: &SchemaRef,
        skipped: &[&str],
        take: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let table = self.def.name;
        let source = Source::open(self, file)?;
        let footer = Arc::new(source.footer()?);
        let row_groups = footer.row_groups().iter().enumerate();
        let row_groups =
            row_groups.filter(|(_, group)| self.admits_group(filter, group)).map(|(index, _)| index);
        let names =
            schema.fields().iter().map(|field| field.name().as_str()).filter(|name| !skipped.contains(name));
        let mut decoder = ParquetPushDecoderBuilder::try_new_decoder(footer.clone())
            .in_table(table)?
            .with_projection(ProjectionMask::columns(footer.file_metadata().schema_descr(), names))
            .with_row_groups(row_groups.collect())
            .with_batch_size(BATCH_ROWS)
            .build()
            .in_table(table)?;
        loop {
            match decoder.try_decode().in_table(table)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = source.fetch(&ranges)?;
                    decoder.push_ranges(ranges, bytes).in_table(table)?;
                }
                DecodeResult::Data(stored) => {
                    let batch = self.conform(&stored, schema)?;
                    let mut wanted =
                        filter_record_batch(&batch, &filter.mask(self.def, &batch)).in_table(table)?;
                    if let Some(end) = file.pinned_until.filter(|end| *end < i64::MAX) {
                        let before = Filter::during(Span { start: i64::MIN, end });
                        wanted = filter_record_batch(&wanted, &before.starts_within(self.def, &wanted))
                            .in_table(table)?;
                    }
                    if wanted.num_rows() > 0 {
                        take(wanted)?;
                    }
                }
                DecodeResult::Finished => return Ok(()),
            }
        }
    }

    fn admits_group(&self, filter: &Filter, group: &RowGroupMetaData) -> bool {
        let stats = |name: &str| {
            let column = group.columns().iter().find(|column| column.column_descr().name() == name)?;
            let in_micros = column.column_descr().converted_type()
                == deltalake::parquet::basic::ConvertedType::TIMESTAMP_MICROS;
            match column.statistics()? {
                Statistics::Int64(stats) if in_micros => {
                    stats.min_opt().copied().zip(stats.max_opt().copied())
                }
                _ => None,
            }
        };
        let (start, end) = filter.time(self.def);
        stats(start)
            .zip(stats(end))
            .is_none_or(|(starts, ends)| filter.admits_times(self.def, starts.0, ends.1))
    }

    /// Gives a stored batch today's columns: one that was added after the file was written is null.
    fn conform(&self, stored: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = schema.fields().iter().map(|field| match stored.column_by_name(field.name()) {
            Some(array) => cast(array, field.data_type()),
            None => Ok(new_null_array(field.data_type(), stored.num_rows())),
        });
        let batch = columns
            .collect::<Result<_, _>>()
            .and_then(|columns| RecordBatch::try_new(schema.clone(), columns));
        batch.in_table(self.def.name)
    }
}

/// The bytes of one file.
struct Source<'a> {
    table: &'a Snapshot,
    path: Path,
    size: u64,
    tail: Bytes,
}

impl<'a> Source<'a> {
    fn open(table: &'a Snapshot, file: &DataFile) -> Result<Self> {
        let path = Path::parse(&file.path).map_err(object_store::Error::from).in_table(table.def.name)?;
        let size = file.bytes.unsigned_abs();
        let mut source = Self { table, path, size, tail: Bytes::new() };
        let tail = size.saturating_sub(TAIL_BYTES)..size;
        source.tail = source.fetch(std::slice::from_ref(&tail))?.pop().unwrap_or_default();
        if source.tail.len() as u64 != tail.end - tail.start {
            let cause = format!("{} is shorter than the log says", file.path).into();
            return Err(LakeError::Storage { table: table.def.name, cause });
        }
        Ok(source)
    }

    fn fetch(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let tail_start = self.size - self.tail.len() as u64;
        if ranges
            .iter()
            .all(|range| tail_start <= range.start && range.start <= range.end && range.end <= self.size)
        {
            let slice =
                |range: &Range<u64>| (range.start - tail_start) as usize..(range.end - tail_start) as usize;
            return Ok(ranges.iter().map(|range| self.tail.slice(slice(range))).collect());
        }
        self.table.waiter.wait(self.table.store.get_ranges(&self.path, ranges)).in_table(self.table.def.name)
    }

    fn footer(&self) -> Result<ParquetMetaData> {
        let table = self.table.def.name;
        let mut decoder = ParquetMetaDataPushDecoder::try_new(self.size)
            .in_table(table)?
            .with_page_index_policy(PageIndexPolicy::Skip);
        loop {
            match decoder.try_decode().in_table(table)? {
                DecodeResult::NeedsData(ranges) => {
                    let bytes = self.fetch(&ranges)?;
                    decoder.push_ranges(ranges, bytes).in_table(table)?;
                }
                DecodeResult::Data(footer) => return Ok(footer),
                DecodeResult::Finished => {
                    return Err(LakeError::Storage {
                        table,
                        cause: format!("{} has no footer", self.path).into(),
                    });
                }
            }
        }
    }
}
