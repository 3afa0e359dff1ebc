//! `TABLE/_change_data/`: the rows that one commit inserts, updates and deletes.
//!
//! They are found by comparing the files that the commit removes with those that it adds, so no writer has to
//! declare them. A row that is in both is no change, even if it has a new `change_id`.
//!
//! Where a commit names no change file, Delta readers take its added files for inserts and its removed files for
//! deletes. So a commit that only adds or only removes needs none, and a rewrite that changes nothing needs an
//! empty one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use deltalake::arrow::array::{RecordBatch, StringArray, UInt64Array};
use deltalake::arrow::compute::{concat_batches, take_record_batch};
use deltalake::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use deltalake::arrow::error::ArrowError;
use deltalake::arrow::row::{RowConverter, SortField};
use deltalake::kernel::{Action, AddCDCFile};
use deltalake::parquet::basic::Compression;
use foldhash::fast::RandomState;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::data_file::{DataFile, FileWriter};
use crate::error::InTable;
use crate::{Filter, LakeError, Result, Snapshot, Span, TableDef};

const FOLDER: &str = "_change_data";
const CHANGE_TYPE: &str = "_change_type";
/// Bounds the memory of a large rewrite, such as a rebuild.
const ROWS_COMPARED_AT_ONCE: usize = 250_000;
const FILE_BYTES: usize = 64 << 20;

impl Snapshot {
    /// Stores the change files of a commit, and returns the actions that name them.
    pub(crate) fn store_change_data(
        &self,
        primary_key: &str,
        removed: &[DataFile],
        added: &[DataFile],
    ) -> Result<Vec<Action>> {
        if removed.is_empty() || added.is_empty() {
            return Ok(Vec::new());
        }
        // A bad file that is on its way out is not damage to report.
        let table = Self { bad_files: Arc::default(), ..self.clone() };
        match table.compare(&Vec::from_iter(primary_key.split(',')), removed, added) {
            // The write may be what replaces the bad file, so it goes on. A reader of the feed then reads the
            // files itself, and either gets every row or fails.
            Err(LakeError::BadFile(bad)) => {
                tracing::warn!("{}, so the change data feed lists this commit's files whole", bad.describe());
                Ok(Vec::new())
            }
            stored => stored,
        }
    }

    fn compare(&self, key: &[&str], removed: &[DataFile], added: &[DataFile]) -> Result<Vec<Action>> {
        let (def, schema) = (self.def, change_schema(self.def));
        let new_file = || FileWriter::with_schema(def, schema.clone(), Compression::SNAPPY);
        let files = Vec::from_iter(removed.iter().chain(added));
        self.fetch_files_ahead(&files);
        let (mut stored, mut file) = (Vec::new(), new_file()?);
        for window in self.windows(&files)? {
            let (old, new) = (self.rows_starting_in(removed, window)?, self.rows_starting_in(added, window)?);
            if file.bytes() >= FILE_BYTES {
                stored.push(self.store_change_file(std::mem::replace(&mut file, new_file()?))?);
            }
            for changes in changes(def, key, &schema, &old, &new).in_table(def.name)? {
                file.write(&changes)?;
            }
        }
        stored.push(self.store_change_file(file)?);
        Ok(stored)
    }

    /// Stretches of time in which the files' rows start, each with few enough rows to compare in memory.
    fn windows(&self, files: &[&DataFile]) -> Result<Vec<Span>> {
        // Another writer's file may not say how many rows it has.
        let are_counted = files.iter().all(|file| file.rows() > 0);
        if are_counted && files.iter().map(|file| file.rows()).sum::<usize>() <= ROWS_COMPARED_AT_ONCE {
            return Ok(vec![Span::ALWAYS]);
        }
        let (filter, mut rows_by_start) = (Filter::ALL.by_start(), BTreeMap::<i64, usize>::new());
        for file in files {
            self.scan_file(file, &filter, &filter.schema(self.def), &[], &mut |batch| {
                let starts = filter.placed(self.def, &batch).map(|(_, span)| span.start);
                starts.for_each(|start| *rows_by_start.entry(start).or_default() += 1);
                Ok(())
            })?;
        }
        let (mut windows, mut start, mut held) = (Vec::new(), i64::MIN, 0);
        for (end, rows) in rows_by_start {
            if held > 0 && held + rows > ROWS_COMPARED_AT_ONCE {
                windows.push(Span { start, end });
                (start, held) = (end, 0);
            }
            held += rows;
        }
        windows.push(Span { start, end: i64::MAX });
        Ok(windows)
    }

    fn rows_starting_in(&self, files: &[DataFile], window: Span) -> Result<RecordBatch> {
        let (filter, schema, mut batches) =
            (Filter::during(window).by_start(), self.def.arrow_schema(), Vec::new());
        for file in files.iter().filter(|file| filter.admits_file(self.def, file)) {
            self.scan_file(file, &filter, &schema, &[], &mut |batch| {
                batches.push(batch);
                Ok(())
            })?;
        }
        concat_batches(&schema, &batches).in_table(self.def.name)
    }

    fn store_change_file(&self, file: FileWriter) -> Result<Action> {
        let (path, bytes) = (format!("{FOLDER}/cdc-{}.parquet", uuid::Uuid::new_v4()), file.into_bytes()?);
        let size = bytes.len() as i64;
        self.waiter.wait(self.store.put(&Path::from(path.as_str()), bytes.into())).in_table(self.def.name)?;
        Ok(Action::Cdc(AddCDCFile {
            path,
            size,
            partition_values: HashMap::new(),
            data_change: false,
            tags: None,
        }))
    }
}

fn change_schema(def: &TableDef) -> SchemaRef {
    let mut fields = def.arrow_schema().fields().to_vec();
    fields.push(Arc::new(Field::new(CHANGE_TYPE, DataType::Utf8, false)));
    Arc::new(Schema::new(fields))
}

/// What turns the `old` rows into the `new`, as a batch of each change type.
fn changes(
    def: &TableDef,
    key: &[&str],
    schema: &SchemaRef,
    old: &RecordBatch,
    new: &RecordBatch,
) -> Result<Vec<RecordBatch>, ArrowError> {
    let equal = pair_by(&Vec::from_iter(def.fields.iter().map(|column| column.name)), old, new)?;
    let (old, new) = (take(old, equal.only_old)?, take(new, equal.only_new)?);
    let Pairs { only_old, only_new, both } = pair_by(key, &old, &new)?;
    let (before, after) = both.into_iter().unzip();
    let of_type = |(change_type, rows, indices): (&str, &RecordBatch, Vec<u64>)| {
        let types = StringArray::new_repeated(change_type, indices.len());
        let mut columns = take(rows, indices)?.columns().to_vec();
        columns.push(Arc::new(types));
        RecordBatch::try_new(schema.clone(), columns)
    };
    let types = [
        ("delete", &old, only_old),
        ("update_preimage", &old, before),
        ("update_postimage", &new, after),
        ("insert", &new, only_new),
    ];
    types.into_iter().map(of_type).collect()
}

fn take(rows: &RecordBatch, indices: Vec<u64>) -> Result<RecordBatch, ArrowError> {
    take_record_batch(rows, &UInt64Array::from(indices))
}

/// Indices of rows.
#[derive(Default)]
struct Pairs {
    only_old: Vec<u64>,
    only_new: Vec<u64>,
    both: Vec<(u64, u64)>,
}

/// Pairs old and new rows that are equal in these columns. No row is in two pairs.
fn pair_by(columns: &[&str], old: &RecordBatch, new: &RecordBatch) -> Result<Pairs, ArrowError> {
    let schema = old.schema();
    let columns = columns.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>, _>>()?;
    let fields = columns.iter().map(|index| SortField::new(schema.field(*index).data_type().clone()));
    let converter = RowConverter::new(fields.collect())?;
    let convert = |rows: &RecordBatch| converter.convert_columns(rows.project(&columns)?.columns());
    let (old, new) = (convert(old)?, convert(new)?);

    let mut unpaired = HashMap::<_, Vec<u64>, RandomState>::default();
    for (index, row) in (0..).zip(&old) {
        unpaired.entry(row).or_default().push(index);
    }
    let mut pairs = Pairs::default();
    for (index, row) in (0..).zip(&new) {
        match unpaired.get_mut(&row).and_then(Vec::pop) {
            Some(old_index) => pairs.both.push((old_index, index)),
            None => pairs.only_new.push(index),
        }
    }
    pairs.only_old = unpaired.into_values().flatten().collect();
    pairs.only_old.sort_unstable();
    Ok(pairs)
}
