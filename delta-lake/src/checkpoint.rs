//! Delta checkpoints: a table's state as one Parquet file, with an action a row.
//!
//! They are written here, and not by the library, which would keep every dropped mark and could not read a
//! log in which a copy stands in for a file.

use std::sync::Arc;

use bytes::Bytes;
use deltalake::arrow::array::{Array, AsArray, StructArray, new_null_array};
use deltalake::arrow::compute::{cast, filter_record_batch, is_null};
use deltalake::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use deltalake::arrow::error::ArrowError;
use deltalake::arrow::json::{LineDelimitedWriter, ReaderBuilder};
use deltalake::kernel::{self, Remove, Transaction};
use deltalake::parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use deltalake::parquet::arrow::arrow_writer::ArrowWriterOptions;
use deltalake::parquet::arrow::{ArrowWriter, ProjectionMask};
use deltalake::parquet::basic::Compression;
use deltalake::parquet::errors::ParquetError;
use deltalake::parquet::file::metadata::KeyValue;
use deltalake::parquet::file::properties::{EnabledStatistics, WriterProperties};
use object_store::ObjectStoreExt;

use crate::bad_files::Fault;
use crate::error::InTable;
use crate::log::{self, Log};
use crate::metadata::{self, CHECKPOINT_INTERVAL};
use crate::state::Action;
use crate::wall_time;
use crate::{Lake, LakeError, Result, Snapshot, copies};

/// On a bucket each commit since the checkpoint costs every reader a request, and a checkpoint costs two.
const BUCKET_INTERVAL: u64 = 3;
/// In the Parquet footer.
const CHECKSUM_KEY: &str = "gatecast.crc32";
const STATE_COLUMNS: [&str; 8] = [
    "add.path",
    "add.size",
    "add.stats",
    "add.modificationTime",
    "txn.appId",
    "txn.version",
    "metaData",
    "protocol",
];
const REMOVED_COLUMNS: [&str; 2] = ["remove.path", "remove.deletionTimestamp"];

/// A checkpoint's rows are actions, so they go through the parser of commits. Added files are nearly all of a
/// large one, and are read directly.
pub(crate) fn parse(parquet: Bytes, with_removed_files: bool) -> Result<Vec<Action>, Fault> {
    let (json, added) = Fault::decoding(|| {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(parquet.clone(), options)?;
        let mut pairs = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let recorded = pairs.find(|pair| pair.key == CHECKSUM_KEY).and_then(|pair| pair.value.as_deref());
        if recorded.is_some_and(|recorded| !fits_checksum(&parquet, recorded)) {
            return Err(ParquetError::General("it fails its checksum".into()));
        }
        let names =
            STATE_COLUMNS.into_iter().chain(REMOVED_COLUMNS.into_iter().filter(|_| with_removed_files));
        let columns = ProjectionMask::columns(reader.parquet_schema(), names);
        let (mut json, mut added) = (LineDelimitedWriter::new(Vec::new()), Vec::new());
        for batch in reader.with_projection(columns).build()? {
            let mut batch = batch?;
            if let Some(files) = batch.column_by_name("add").and_then(|column| column.as_struct_opt()) {
                added.extend(added_files(files)?);
                batch = filter_record_batch(&batch, &is_null(files)?)?;
            }
            json.write(&batch)?;
        }
        Ok::<_, ParquetError>((json.into_inner(), added))
    })?;
    let mut actions = Action::parse_lines(&json)?;
    actions.extend(added);
    Ok(actions)
}

fn added_files(files: &StructArray) -> Result<Vec<Action>, ArrowError> {
    let column = |name, data_type| match files.column_by_name(name) {
        Some(column) => cast(column, &data_type),
        None => Ok(new_null_array(&data_type, files.len())),
    };
    let (paths, stats) = (column("path", DataType::Utf8)?, column("stats", DataType::Utf8)?);
    let (sizes, times) = (column("size", DataType::Int64)?, column("modificationTime", DataType::Int64)?);
    let texts = paths.as_string::<i32>().iter().zip(stats.as_string::<i32>());
    let numbers = sizes.as_primitive::<Int64Type>().iter().zip(times.as_primitive::<Int64Type>());
    let rows = texts.zip(numbers).enumerate().filter(|(row, _)| files.is_valid(*row));
    rows.map(|(_, ((path, stats), (size, written_at_ms)))| {
        let action = path.zip(size).and_then(|(path, size)| Action::add(path, size, stats, written_at_ms));
        action.ok_or_else(|| ArrowError::ParseError("a file lacks a valid path or size".into()))
    })
    .collect()
}

/// Of a file's bytes before its footer, as `LENGTH:CRC32`.
fn checksum(rows: &[u8]) -> String {
    format!("{}:{:08x}", rows.len(), crc32fast::hash(rows))
}

fn fits_checksum(file: &[u8], recorded: &str) -> bool {
    let length = recorded.split_once(':').and_then(|(length, _)| length.parse::<usize>().ok());
    length.and_then(|length| file.get(..length)).is_some_and(|rows| checksum(rows) == recorded)
}

/// The protocol's checkpoint schema, as far as writer version 4 uses it.
fn schema() -> SchemaRef {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let field = |name, data_type| Field::new(name, data_type, true);
    let group = |name, fields: Vec<Field>| Field::new_struct(name, fields, true);
    let map = |name| {
        Field::new_map(name, "key_value", Field::new("key", Utf8, false), field("value", Utf8), false, true)
    };
    let added = vec![
        field("path", Utf8),
        map("partitionValues"),
        field("size", Int64),
        field("modificationTime", Int64),
        field("dataChange", Boolean),
        field("stats", Utf8),
    ];
    let metadata = vec![
        field("id", Utf8),
        field("name", Utf8),
        field("description", Utf8),
        group("format", vec![field("provider", Utf8), map("options")]),
        field("schemaString", Utf8),
        Field::new_list("partitionColumns", field("element", Utf8), true),
        field("createdTime", Int64),
        map("configuration"),
    ];
    Arc::new(Schema::new(vec![
        group("txn", vec![field("appId", Utf8), field("version", Int64), field("lastUpdated", Int64)]),
        group("add", added),
        group(
            "remove",
            vec![field("path", Utf8), field("deletionTimestamp", Int64), field("dataChange", Boolean)],
        ),
        group("metaData", metadata),
        group("protocol", vec![field("minReaderVersion", Int32), field("minWriterVersion", Int32)]),
    ]))
}

fn encode(actions: &[kernel::Action]) -> Result<Bytes, ParquetError> {
    let mut rows = ReaderBuilder::new(schema()).with_batch_size(actions.len()).build_decoder()?;
    rows.serialize(actions)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    let options =
        ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let mut file = ArrowWriter::try_new_with_options(Vec::new(), schema(), options)?;
    rows.flush()?.map_or(Ok(()), |batch| file.write(&batch))?;
    file.flush()?;
    file.sync()?;
    file.append_key_value_metadata(KeyValue::new(CHECKSUM_KEY.into(), checksum(file.inner())));
    Ok(file.into_inner()?.into())
}

impl Lake {
    /// Writes a checkpoint of the snapshot's version.
    pub(crate) fn checkpoint(&self, table: &Snapshot) -> Result<()> {
        let (name, version) = (table.def.name, table.version());
        metadata::check_writable(self, table)?;
        let log = Log { reads_removed_files: true, ..table.log_reader() };
        let mut state = table.state.clone();
        if state.removed.is_none() {
            let replayed = table.waiter.wait(log.up_to(version));
            replayed.broken_at.map_or(Ok(()), Err)?;
            state = replayed
                .state
                .filter(|state| state.version == version)
                .ok_or(LakeError::Conflict { table: name })?;
        }

        // Vacuum spares a removed file for as long as the log names it.
        let kept_from_ms = (wall_time() - self.kept_history()).timestamp_millis();
        let removed = state.removed.into_iter().flatten().filter(|(_, at_ms)| *at_ms >= kept_from_ms);
        let removed = removed.map(|(path, at_ms)| Remove {
            path,
            deletion_timestamp: Some(at_ms),
            ..Remove::default()
        });
        let actions: Vec<_> =
            [kernel::Action::Protocol(state.protocol), kernel::Action::Metadata(state.metadata)]
                .into_iter()
                .chain(
                    state
                        .marks
                        .iter()
                        .map(|(name, value)| kernel::Action::Txn(Transaction::new(name, *value))),
                )
                .chain(state.files.iter().map(|file| file.add_action(false)))
                .chain(removed.map(kernel::Action::Remove))
                .collect();
        let (path, bytes) = (log::checkpoint_path(version), encode(&actions).in_table(name)?);
        let hint = serde_json::json!({"version": version, "size": actions.len()}).to_string();
        let written = table.waiter.wait(async {
            table.store.put(&path, bytes.clone().into()).await?;
            if log.has_copies {
                copies::put(&*table.store, &path, bytes).await?;
            }
            table.store.put(&log::hint_path(), hint.into()).await
        });
        written.in_table(name)?;
        if log.has_copies { table.prune_log_copies(version) } else { Ok(()) }
    }

    /// Checkpoints the tables in use that have passed a multiple of the interval since their last. It is left until the
    /// work is done so that it delays no forecast, and a failure costs only speed.
    pub fn checkpoint_where_due(&self) {
        let interval = if self.waiter.is_on_disk { CHECKPOINT_INTERVAL } else { BUCKET_INTERVAL };
        let passed =
            |table: &&Arc<Snapshot>| table.version() / interval > table.state.checkpointed / interval;
        let due: Vec<_> = self.remembered().values().filter(passed).cloned().collect();
        self.waiter.side_by_side(&due, |table| {
            self.remembered().remove(table.def.name);
            if let Err(error) = self.checkpoint(table) {
                tracing::warn!("no checkpoint was written: {error}");
            }
        });
    }
}
