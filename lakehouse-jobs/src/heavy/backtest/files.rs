//! A backtest's Parquet files: units write parts, and the commit joins them.

use std::io::Write;
use std::path::Path;

use deltalake::parquet::arrow::ArrowWriter;
use deltalake::parquet::basic::Compression;
use deltalake::parquet::column::writer::ColumnCloseResult;
use deltalake::parquet::errors::ParquetError;
use deltalake::parquet::file::metadata::ParquetMetaDataReader;
use deltalake::parquet::file::properties::WriterProperties;
use gatecast_lake::{Row, TableDef};

use crate::heavy::damaged;
use crate::job::Job;
use crate::{Error, Result, stage};

/// Returns its name in the plan's scratch folder.
pub(super) fn part(job: &Job, table: &'static TableDef, rows: &[impl Row]) -> Result<String> {
    let mut part = writer(table, Vec::new()).map_err(damaged)?;
    part.write(&table.batch(rows)?).map_err(damaged)?;
    hand_over(job, "parquet", part.into_inner().map_err(damaged)?)
}

/// Each attempt uses its own file names, so that a slower duplicate cannot overwrite an accepted result.
pub(super) fn hand_over(job: &Job, extension: &str, bytes: Vec<u8>) -> Result<String> {
    let name = format!("{}.{extension}", uuid::Uuid::new_v4());
    job.lake.put_scratch(&job.id, &name, bytes)?;
    Ok(name)
}

fn writer<W: Write + Send>(table: &'static TableDef, out: W) -> Result<ArrowWriter<W>, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    ArrowWriter::try_new(out, table.arrow_schema(), Some(properties.build()))
}

pub(super) fn cannot_write<E: Into<Box<dyn std::error::Error + Send + Sync>>>(
    path: &Path,
) -> impl Fn(E) -> Error {
    move |cause| Error::Output { path: path.into(), cause: cause.into() }
}

/// Copies the parts' columns as they are encoded, into a file that gets its name only when it is whole.
pub(super) fn join(
    path: &Path,
    table: &'static TableDef,
    parts: impl Iterator<Item = Result<bytes::Bytes>>,
) -> Result<()> {
    let (mut file, _) = writer(table, stage(path).map_err(cannot_write(path))?)
        .and_then(ArrowWriter::into_serialized_writer)
        .map_err(cannot_write(path))?;
    let mut copy = |part: &bytes::Bytes| {
        for group in ParquetMetaDataReader::new().parse_and_finish(part)?.row_groups() {
            let mut joined = file.next_row_group()?;
            for column in group.columns() {
                let (bytes_written, rows_written) =
                    (column.compressed_size().unsigned_abs(), group.num_rows().unsigned_abs());
                let metadata = column.clone();
                let whole = ColumnCloseResult {
                    bytes_written,
                    rows_written,
                    metadata,
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                joined.append_column(part, whole)?;
            }
            joined.close()?;
        }
        Ok::<_, ParquetError>(())
    };
    for part in parts {
        copy(&part?).map_err(cannot_write(path))?;
    }
    file.into_inner().map_err(cannot_write(path))?.persist(path).map(drop).map_err(cannot_write(path))
}
