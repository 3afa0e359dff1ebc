//! Reading rows: files are chosen from the log, row groups from their statistics, and rows by the filter.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use bytes::Bytes;
use chrono::TimeDelta;
use deltalake::arrow::array::RecordBatch;
use deltalake::arrow::compute::filter_record_batch;
use deltalake::arrow::datatypes::SchemaRef;
use deltalake::parquet::file::metadata::RowGroupMetaData;
use object_store::path::Path;
use rayon::prelude::*;

use crate::bad_files::{BadFile, Fault, PassOver};
use crate::data_file::DataFile;
use crate::error::InTable;
use crate::source::{Source, TAIL_BYTES};
use crate::{Filter, Region, Result, Row, Snapshot, Span, Text, Time, copies, row_groups};

const FILES_FOLDED_AT_ONCE: usize = 32;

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

    /// The same table, whose reads leave such files out. The lake still notes them.
    pub fn passing_over(&self, files: PassOver) -> Self {
        Self::new(Arc::new(Snapshot { pass_over: files.max(self.pass_over), ..Snapshot::clone(self) }))
    }

    /// The wanted rows, in no particular order.
    pub fn read(&self, filter: &Filter) -> Result<Vec<R>> {
        self.read_without(filter, &[])
    }

    /// Like [`Self::read`], with the named nullable columns left null and unread.
    pub fn read_without(&self, filter: &Filter, skipped: &[&str]) -> Result<Vec<R>> {
        let parts = self.fold(filter, skipped, Vec::new, Vec::push)?;
        let total: usize = parts.iter().map(Vec::len).sum();
        let mut parts = parts.into_iter();
        let mut rows = parts.next().unwrap_or_default();
        rows.reserve_exact(total - rows.len());
        parts.for_each(|mut part| rows.append(&mut part));
        Ok(rows)
    }

    /// Reads files side by side, and gives what `add` made of each one's wanted rows, oldest file first.
    pub fn fold<A: Send>(
        &self,
        filter: &Filter,
        skipped: &[&str],
        start: impl Fn() -> A + Sync,
        add: impl Fn(&mut A, R) + Sync,
    ) -> Result<Vec<A>> {
        self.fold_files(&self.files_for(filter), filter, &self.def.arrow_schema(), skipped, &start, &add)
    }

    /// Hands over the wanted rows a few thousand at a time, so that memory stays bounded.
    pub fn for_each(&self, filter: &Filter, mut take: impl FnMut(R)) -> Result<()> {
        self.scan(filter, |batch| R::decode(&batch, &mut take))
    }
}

impl Snapshot {
    /// Like [`Table::fold`], reading only the columns that `R` declares, and holding few files' results at once.
    pub fn fold_columns<R: Row, A: Send>(
        &self,
        filter: &Filter,
        start: impl Fn() -> A + Sync,
        add: impl Fn(&mut A, R) + Sync,
        mut take: impl FnMut(A),
    ) -> Result<()> {
        for files in self.files_for(filter).chunks(FILES_FOLDED_AT_ONCE) {
            self.fold_files(files, filter, &R::TABLE.arrow_schema(), &[], &start, &add)?
                .into_iter()
                .for_each(&mut take);
        }
        Ok(())
    }

    fn fold_files<R: Row, A: Send>(
        &self,
        files: &[&DataFile],
        filter: &Filter,
        schema: &SchemaRef,
        skipped: &[&str],
        start: &(impl Fn() -> A + Sync),
        add: &(impl Fn(&mut A, R) + Sync),
    ) -> Result<Vec<A>> {
        self.fetch_files_ahead(files);
        let fold_file = |file: &&DataFile| {
            let mut folded = start();
            self.scan_file(file, filter, schema, skipped, &mut |batch| {
                R::decode(&batch, |row| add(&mut folded, row))
            })?;
            Ok(folded)
        };
        files.par_iter().map(fold_file).collect()
    }

    /// Hands over the wanted rows as Arrow batches with the table's current columns.
    pub fn scan(&self, filter: &Filter, mut take: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let (schema, files) = (self.def.arrow_schema(), self.files_for(filter));
        self.fetch_files_ahead(&files);
        files.iter().try_for_each(|file| self.scan_file(file, filter, &schema, &[], &mut take))
    }

    /// Visits the key and time of each wanted row, reading no other column.
    fn scan_places(&self, filter: &Filter, mut visit: impl FnMut(&str, Span)) -> Result<()> {
        let files = self.files_for(filter);
        self.fetch_files_ahead(&files);
        files.iter().try_for_each(|file| self.scan_places_of(file, filter, &mut visit))
    }

    pub(crate) fn scan_places_of(
        &self,
        file: &DataFile,
        filter: &Filter,
        visit: &mut impl FnMut(&str, Span),
    ) -> Result<()> {
        self.scan_file(file, filter, &filter.schema(self.def), &[], &mut |batch| {
            let mut last = None;
            for place in filter.placed(self.def, &batch) {
                if last.replace(place) != Some(place) {
                    visit(place.0, place.1);
                }
            }
            Ok(())
        })
    }

    /// Where the wanted rows are.
    pub fn region(&self, filter: &Filter) -> Result<Region> {
        let mut region = Region::default();
        self.scan_places(filter, |key, span| region.add(key, span))?;
        Ok(region)
    }

    /// Where the rows with these change ids are.
    pub fn region_of_changes(&self, change_ids: RangeInclusive<i64>) -> Result<Region> {
        self.region(&Filter::ALL.changed(change_ids))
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

    pub(crate) fn files_for(&self, filter: &Filter) -> Vec<&DataFile> {
        let mut files: Vec<_> =
            self.files().iter().filter(|file| filter.admits_file(self.def, file)).collect();
        files.sort_by_cached_key(|file| *file.times(self.def.time.0).start());
        files
    }

    pub(crate) fn scan_file(
        &self,
        file: &DataFile,
        filter: &Filter,
        schema: &SchemaRef,
        skipped: &[&str],
        take: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        // Whatever reads all of a file may be rewriting it, and must not give damage a new checksum.
        let tail_bytes =
            if filter.is_all() && skipped.is_empty() && schema.fields().len() == self.def.columns().count() {
                u64::MAX
            } else {
                TAIL_BYTES
            };
        let path = self.location(file)?;
        let source = match self.def.copied {
            true => self.original_or_copy(file, &path).map(|bytes| Source::of(self, &path, bytes)),
            false => Source::open(self, file, &path, tail_bytes),
        };
        let mut batches = source
            .and_then(|source| source.batches(schema, skipped, |group| self.admits_group(filter, group)));
        let fault = loop {
            let batch = match batches.as_mut().map_err(|fault| fault.clone()).and_then(|all| all.try_next()) {
                Ok(Some(batch)) => batch,
                Ok(None) => return Ok(()),
                Err(fault) => break fault,
            };
            let mut wanted =
                filter_record_batch(&batch, &filter.mask(self.def, &batch)).in_table(self.def.name)?;
            if let Some(end) = file.pinned_until.filter(|end| *end < i64::MAX) {
                let before = Filter::during(Span { start: i64::MIN, end });
                wanted = filter_record_batch(&wanted, &before.starts_within(self.def, &wanted))
                    .in_table(self.def.name)?;
            }
            if wanted.num_rows() > 0 {
                take(wanted)?;
            }
        };
        let bad = self.note(file, fault, false);
        if self.pass_over.covers(&bad) { Ok(()) } else { Err(bad.into()) }
    }

    pub(crate) fn location(&self, file: &DataFile) -> Result<Path> {
        Path::parse(&file.path).map_err(object_store::Error::from).in_table(self.def.name)
    }

    /// The whole of the file at `path`, if it is a sound copy of `file`.
    pub(crate) fn verified(&self, file: &DataFile, path: &Path) -> Result<Bytes, Fault> {
        let source = Source::open(self, file, path, u64::MAX)?;
        let bytes = source.tail.clone();
        // With no checksum, only decoding can tell.
        if file.checksum().is_none() {
            let mut batches = source.batches(&self.def.arrow_schema(), &[], |_| true)?;
            while batches.try_next()?.is_some() {}
        }
        Ok(bytes)
    }

    pub(crate) fn original_or_copy(&self, file: &DataFile, path: &Path) -> Result<Bytes, Fault> {
        self.verified(file, path).or_else(|fault| {
            let bytes = self.verified(file, &copies::path_of(path)).map_err(|_| fault.clone())?;
            self.note(file, fault, true);
            Ok(bytes)
        })
    }

    pub(crate) fn note(&self, file: &DataFile, fault: Fault, is_made_up_for: bool) -> BadFile {
        self.file_cache.as_ref().inspect(|cache| cache.forget(self.def.name, &file.path));
        self.bad_files.note(BadFile { is_made_up_for, ..BadFile::of_data(self.def, file, fault) })
    }

    fn admits_group(&self, filter: &Filter, group: &RowGroupMetaData) -> bool {
        let (start, end) = filter.time(self.def);
        row_groups::texts(group, filter.key(self.def)).is_none_or(|keys| filter.admits_keys(keys))
            && row_groups::times(group, start)
                .zip(row_groups::times(group, end))
                .is_none_or(|(starts, ends)| filter.admits_times(self.def, *starts.start(), *ends.end()))
    }
}
