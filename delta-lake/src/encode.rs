//! Typed rows into Parquet files.

use std::sync::Arc;

use deltalake::arrow::array::{Int64Array, RecordBatch};
use deltalake::parquet::basic::Compression;
use rayon::prelude::*;

use crate::data_file::{Encoded, FileWriter};
use crate::error::InTable;
use crate::{LakeError, Result, Row, TableDef};

/// About the most rows in one appended file, and so the least that a follower can take at once.
pub(crate) const PART_ROWS: usize = 100_000;
/// The files of a run are smaller, so that the threads that make them finish together.
const EVEN_PART_ROWS: usize = PART_ROWS / 2;
/// Few enough rows that they stay in the cache while each column is taken from them.
pub(crate) const ENCODED_AT_ONCE: usize = 2048;

impl TableDef {
    /// The rows as Arrow, under this table's column names. `R` must have columns of the same types.
    pub fn batch<R: Row>(&self, rows: &[R]) -> Result<RecordBatch> {
        let schema = super::schema::arrow_schema(self.fields.iter());
        RecordBatch::try_new(schema, R::encode(rows)).in_table(self.name)
    }
}

pub(crate) fn batch<R: Row>(def: &TableDef, rows: &[R], change_id: i64) -> Result<RecordBatch> {
    let mut columns = R::encode(rows);
    let spoilt =
        def.columns().zip(&columns).find(|(column, array)| !column.nullable && array.null_count() > 0);
    if let Some((column, _)) = spoilt {
        return Err(LakeError::Column {
            table: def.name,
            column: column.name,
            problem: "would not be finite",
        });
    }
    if def.followed {
        columns.push(Arc::new(Int64Array::from_value(change_id, rows.len())));
    }
    RecordBatch::try_new(def.arrow_schema(), columns).in_table(def.name)
}

pub(crate) fn file<R: Row>(def: &'static TableDef, rows: &[R], change_id: i64) -> Result<Option<Encoded>> {
    let mut file = FileWriter::new(def, Compression::SNAPPY)?;
    rows.chunks(ENCODED_AT_ONCE).try_for_each(|rows| file.write(&batch(def, rows, change_id)?))?;
    file.finish()
}

/// A file of what `rows_of` makes of each source, without ever holding many rows.
pub(crate) fn file_from<'s, S, R: Row, I: Iterator<Item = R>>(
    def: &'static TableDef,
    sources: &'s [S],
    rows_of: impl Fn(&'s S) -> I,
    change_id: i64,
) -> Result<Option<Encoded>> {
    let mut file = FileWriter::new(def, Compression::SNAPPY)?;
    let mut rows = Vec::new();
    for source in sources {
        rows.extend(rows_of(source));
        if rows.len() >= ENCODED_AT_ONCE {
            file.write(&batch(def, &rows, change_id)?)?;
            rows.clear();
        }
    }
    file.write(&batch(def, &rows, change_id)?)?;
    file.finish()
}

impl Encoded {
    /// The file of a few rows, for a table that no step follows.
    pub fn of<R: Row>(rows: &[R]) -> Result<Vec<Self>> {
        file(R::TABLE, rows, 0).map(Vec::from_iter)
    }

    /// Files, made side by side, for a table that no step follows.
    pub fn all<'s, S: Sync, R: Row, I: Iterator<Item = R>>(
        def: &'static TableDef,
        sources: &'s [S],
        rows_in: impl Fn(&S) -> usize,
        rows_of: impl Fn(&'s S) -> I + Sync,
    ) -> Result<Vec<Self>> {
        let parts = even_parts(sources, rows_in).into_par_iter();
        parts.filter_map(|part| file_from(def, part, &rows_of, 0).transpose()).collect()
    }
}

/// Runs of neighbours that hold about the same number of rows, and none much over [`EVEN_PART_ROWS`].
pub(crate) fn even_parts<S>(sources: &[S], rows_in: impl Fn(&S) -> usize) -> Vec<&[S]> {
    let total: usize = sources.iter().map(&rows_in).sum();
    let part_rows = total.div_ceil(total.div_ceil(EVEN_PART_ROWS).max(1)).max(1);
    let mut rows = 0;
    let is_last = |source: &S| {
        rows += rows_in(source);
        let is_full = rows >= part_rows;
        rows = if is_full { 0 } else { rows };
        is_full
    };
    sources.split_inclusive(is_last).collect()
}
