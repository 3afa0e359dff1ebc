//! Hands polars the files of one version of a table.

use std::path::{Path, PathBuf};

use gatecast_jobs::lake::{Bounds, Filter, Lake, LakeError, Portion, StoredFile, TableDef, if_exists};
use polars::prelude::*;
use rayon::prelude::*;

use super::prune::Condition;
use crate::frames::literal_path;
use crate::{Error, Result};

/// What a query read of one table.
pub struct Scanned {
    pub def: &'static TableDef,
    /// `None` if nothing has written to the table yet.
    pub version: Option<u64>,
    files: Vec<StoredFile>,
    file_count: usize,
    rows: usize,
}

impl Scanned {
    /// Reads the same files with the lake's own reader, whose errors name the file and the remedy.
    pub(super) fn check(&self, lake: &Lake) -> Result<(), LakeError> {
        self.files.iter().try_for_each(|file| lake.snapshot(self.def)?.scan_stored(file, |_| Ok(())))
    }
}

impl std::fmt::Display for Scanned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some(version) = self.version else { return write!(f, "{} is empty", self.def.name) };
        let Self { def, files, file_count, rows, .. } = self;
        write!(f, "{} version {version}: {rows} rows, from {} of {file_count} files", def.name, files.len())
    }
}

/// Rows are read if any of the table's `uses` may need them. What is not a whole file on this disk is put in `fetched`.
pub(super) fn scan(
    lake: &Lake,
    def: &'static TableDef,
    uses: &[&Condition],
    fetched: &Path,
) -> Result<(LazyFrame, Scanned)> {
    let schema = Arc::new(schema(def));
    let empty = DataFrame::empty_with_schema(&schema).lazy();
    let Some(table) = if_exists(lake.snapshot(def))? else {
        return Ok((empty, Scanned { def, version: None, files: Vec::new(), file_count: 0, rows: 0 }));
    };
    let mut files = table.stored_files(&Filter::ALL);
    let is_needed = |rows: &dyn Bounds| uses.iter().any(|condition| condition.admits(rows));
    files.retain(|file| is_needed(file));
    let folder = lake.url_of(def).to_file_path().unwrap_or_default();
    let path = |(index, file): (usize, &StoredFile)| -> Result<(PathBuf, usize)> {
        let Portion { rows, bytes } = table.portion(file, is_needed)?;
        let Some(bytes) = bytes else { return Ok((folder.join(file.path()), rows)) };
        let path = fetched.join(format!("{}-{index}.parquet", super::name_of(def)));
        std::fs::write(&path, bytes).map(|()| (path, rows)).map_err(Error::Temporary)
    };
    let (paths, rows): (Vec<_>, Vec<_>) = files.par_iter().enumerate().map(path).collect::<Result<_>>()?;
    let (version, file_count, rows) = (Some(table.version()), table.file_count(), rows.iter().sum());
    let scanned = Scanned { def, version, files, file_count, rows };
    if paths.is_empty() {
        return Ok((empty, scanned));
    }
    let paths = paths.iter().map(|path| PlRefPath::try_from_path(path)).collect::<PolarsResult<_>>()?;
    // A column that was added after a file was written is null in it.
    let options = ScanArgsParquet { schema: Some(schema), allow_missing_columns: true, ..literal_path() };
    Ok((LazyFrame::scan_parquet_files(paths, options)?, scanned))
}

/// Times are UTC, and are given no zone, since polars compares a time that has one with no `TIMESTAMP`.
fn schema(def: &TableDef) -> Schema {
    let data_type = |name| match name {
        "double" => DataType::Float64,
        "long" => DataType::Int64,
        "integer" => DataType::Int32,
        "boolean" => DataType::Boolean,
        "date" => DataType::Date,
        "timestamp" => DataType::Datetime(TimeUnit::Microseconds, None),
        "binary" => DataType::Binary,
        _ => DataType::String,
    };
    def.columns().map(|column| Field::new(column.name.into(), data_type(column.type_name()))).collect()
}
