//! One Parquet file of a table, and the statistics by which reads pass over it.
//!
//! A file is named `part-gatecast-UUID-crcCHECKSUM.parquet`, with the CRC-32 of its bytes in hex. The first
//! release's files, and other writers', have no checksum.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use chrono::{DateTime, SecondsFormat};
use deltalake::arrow::array::{AsArray, RecordBatch};
use deltalake::arrow::compute::{max, max_string, min, min_string};
use deltalake::arrow::datatypes::{DataType, Int64Type, SchemaRef, TimestampMicrosecondType};
use deltalake::kernel::{Action, Add, Remove};
use deltalake::parquet::arrow::ArrowWriter;
use deltalake::parquet::arrow::arrow_writer::ArrowWriterOptions;
use deltalake::parquet::basic::Compression;
use deltalake::parquet::file::properties::{EnabledStatistics, WriterProperties};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::error::InTable;
use crate::schema::CHANGE_ID;
use crate::wall_time;
use crate::{Result, Snapshot, Span, TableDef, Time, copies};

/// Small enough that reading a day from a compacted file decodes little else.
const ROW_GROUP_ROWS: usize = 32_768;
pub(crate) const NAME_PREFIX: &str = "part-gatecast";

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(untagged)]
enum Bound {
    Integer(i64),
    Text(String),
    /// Other writers keep statistics on more columns.
    Other(Unused),
}

#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize)]
struct Unused;

impl<'de> Deserialize<'de> for Unused {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde::de::IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stats {
    num_records: usize,
    min_values: BTreeMap<String, Bound>,
    max_values: BTreeMap<String, Bound>,
    #[serde(skip_deserializing)]
    null_count: BTreeMap<String, usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct DataFile {
    pub(crate) path: String,
    pub(crate) bytes: i64,
    /// For a file of a pinned version: rows that start at this time or later are not read.
    pub(crate) pinned_until: Option<i64>,
    /// The contents of a file that is never stored.
    pub(crate) in_memory: Option<Bytes>,
    written_at_ms: i64,
    /// As the log has them, and parsed. A run only appends to some tables, and never needs theirs.
    stats: Arc<(Option<String>, OnceLock<Stats>)>,
}

impl DataFile {
    pub(crate) fn new(path: String, bytes: i64, stats: Option<String>) -> Self {
        let (stats, written_at_ms) = (Arc::new((stats, OnceLock::new())), wall_time().timestamp_millis());
        Self { path, bytes, pinned_until: None, in_memory: None, written_at_ms, stats }
    }

    pub(crate) fn written_at(self, written_at_ms: i64) -> Self {
        Self { written_at_ms, ..self }
    }

    pub(crate) fn checksum(&self) -> Option<u32> {
        let (_, hex) = self.path.strip_prefix(NAME_PREFIX)?.strip_suffix(".parquet")?.rsplit_once("-crc")?;
        u32::from_str_radix(hex, 16).ok()
    }

    /// A file without readable statistics is never passed over.
    fn stats(&self) -> &Stats {
        let (json, parsed) = &*self.stats;
        parsed.get_or_init(|| {
            json.as_ref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
        })
    }

    pub(crate) fn stats_json(&self) -> Option<String> {
        self.stats.0.clone()
    }

    pub(crate) fn rows(&self) -> usize {
        self.stats().num_records
    }

    fn bounds(&self, column: &str) -> Option<(&Bound, &Bound)> {
        self.stats().min_values.get(column).zip(self.stats().max_values.get(column))
    }

    pub(crate) fn texts(&self, column: &str) -> Option<RangeInclusive<&str>> {
        match self.bounds(column)? {
            (Bound::Text(low), Bound::Text(high)) => Some(low.as_str()..=high.as_str()),
            _ => None,
        }
    }

    /// Other writers cut the maximum to milliseconds. Ours round it up, and are named `part-gatecast`.
    pub(crate) fn times(&self, column: &str) -> RangeInclusive<i64> {
        let micros = |text: &str| DateTime::parse_from_rfc3339(text).ok().map(|time| time.timestamp_micros());
        let slack = if self.path.starts_with(NAME_PREFIX) { 0 } else { 999 };
        let range =
            self.texts(column).and_then(|texts| Some(micros(texts.start())?..=micros(texts.end())? + slack));
        range.unwrap_or(i64::MIN..=i64::MAX)
    }

    /// The lowest and highest value of the table's key column.
    pub(crate) fn keys(&self, def: &TableDef) -> Option<(String, String)> {
        self.texts(def.key).map(|keys| ((*keys.start()).into(), (*keys.end()).into()))
    }

    /// From its first row's start to its last one's end.
    pub(crate) fn span(&self, def: &TableDef) -> Span {
        let (start, end) = def.time;
        Span {
            start: *self.times(start).start(),
            end: self.times(end).end().saturating_add(i64::from(start == end)),
        }
    }

    pub(crate) fn changes(&self) -> RangeInclusive<i64> {
        match self.bounds(CHANGE_ID.name) {
            Some((Bound::Integer(low), Bound::Integer(high))) => *low..=*high,
            _ => 0..=i64::MAX,
        }
    }

    pub(crate) fn add_action(&self, data_change: bool) -> Action {
        Action::Add(Add {
            path: self.path.clone(),
            size: self.bytes,
            modification_time: self.written_at_ms,
            data_change,
            stats: self.stats_json(),
            ..Add::default()
        })
    }

    pub(crate) fn remove_action(&self, data_change: bool) -> Action {
        Action::Remove(Remove {
            path: self.path.clone(),
            data_change,
            deletion_timestamp: Some(wall_time().timestamp_millis()),
            // A reader of the change data feed needs these to read the file's rows as deletes.
            extended_file_metadata: Some(true),
            partition_values: Some(Default::default()),
            size: Some(self.bytes),
            ..Remove::default()
        })
    }
}

/// Builds a data file in memory.
pub(crate) struct FileWriter {
    def: &'static TableDef,
    writer: ArrowWriter<Vec<u8>>,
    stats: Stats,
}

impl FileWriter {
    pub(crate) fn new(def: &'static TableDef, compression: Compression) -> Result<Self> {
        Self::with_schema(def, def.arrow_schema(), compression)
    }

    /// For a file with more columns than the table.
    pub(crate) fn with_schema(
        def: &'static TableDef,
        schema: SchemaRef,
        compression: Compression,
    ) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        // Measurements seldom repeat, and no read is narrowed by them, so a dictionary and statistics only cost time.
        for column in def.columns().filter(|column| matches!(column.type_name(), "double" | "binary")) {
            properties = (properties.set_column_dictionary_enabled(column.name.into(), false))
                .set_column_statistics_enabled(column.name.into(), EnabledStatistics::None);
        }
        let options =
            ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options).in_table(def.name)?;
        Ok(Self { def, writer, stats: Stats::default() })
    }

    pub(crate) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.stats.num_records += batch.num_rows();
        for (field, array) in batch.schema().fields().iter().zip(batch.columns()) {
            let name = field.name();
            let bounds = match field.data_type() {
                DataType::Timestamp(..) => {
                    let times = array.as_primitive::<TimestampMicrosecondType>();
                    min(times).and_then(millis_text).zip(max(times).and_then(|high| millis_text(high + 999)))
                }
                DataType::Utf8 if [self.def.key, "site_id"].contains(&name.as_str()) => {
                    let texts = array.as_string::<i32>();
                    let bound = |text: &str| Bound::Text(text.into());
                    min_string(texts).map(bound).zip(max_string(texts).map(bound))
                }
                DataType::Int64 if name == CHANGE_ID.name => {
                    let ids = array.as_primitive::<Int64Type>();
                    min(ids).map(Bound::Integer).zip(max(ids).map(Bound::Integer))
                }
                _ => continue,
            };
            *self.stats.null_count.entry(name.clone()).or_default() += array.null_count();
            let Some((low, high)) = bounds else { continue };
            if self.stats.min_values.get(name).is_none_or(|known| low < *known) {
                self.stats.min_values.insert(name.clone(), low);
            }
            if self.stats.max_values.get(name).is_none_or(|known| high > *known) {
                self.stats.max_values.insert(name.clone(), high);
            }
        }
        self.writer.write(batch).in_table(self.def.name)
    }

    /// About how large the file is so far.
    pub(crate) fn bytes(&self) -> usize {
        self.writer.bytes_written() + self.writer.in_progress_size()
    }

    /// The file, even if it has no rows.
    pub(crate) fn into_bytes(self) -> Result<Bytes> {
        Ok(self.writer.into_inner().in_table(self.def.name)?.into())
    }

    /// `None` for a file with no rows.
    pub(crate) fn finish(self) -> Result<Option<Encoded>> {
        if self.stats.num_records == 0 {
            return Ok(None);
        }
        let bytes: Bytes = self.writer.into_inner().in_table(self.def.name)?.into();
        Ok(Some(Encoded {
            name: format!(
                "{NAME_PREFIX}-{}-crc{:08x}.parquet",
                uuid::Uuid::new_v4(),
                crc32fast::hash(&bytes)
            ),
            bytes,
            stats: serde_json::to_string(&self.stats).ok(),
            rows: self.stats.num_records,
        }))
    }

    pub(crate) fn store(self, table: &Snapshot) -> Result<Option<DataFile>> {
        self.finish()?.map(|file| file.store(table)).transpose()
    }
}

/// A finished data file, which can go into any table that has its columns.
/// It has the same name in each, by which a repair finds one table's lost file in another.
#[derive(Clone)]
pub struct Encoded {
    name: String,
    bytes: Bytes,
    stats: Option<String>,
    pub rows: usize,
}

impl Encoded {
    pub(crate) fn describe(&self) -> DataFile {
        DataFile::new(self.name.clone(), self.bytes.len() as i64, self.stats.clone())
    }

    /// Stores the file. It is part of no table until a commit names it.
    pub(crate) fn store(&self, table: &Snapshot) -> Result<DataFile> {
        let mut file = self.describe();
        if table.writes_in_memory {
            file.in_memory = Some(self.bytes.clone());
            return Ok(file);
        }
        let path = Path::from(self.name.as_str());
        table.waiter.wait(table.store.put(&path, self.bytes.clone().into())).in_table(table.def.name)?;
        if let Some(cache) = table.file_cache.as_ref().filter(|_| table.def.followed) {
            cache.put(table.def.name, &self.name, &self.bytes);
        }
        if table.def.copied {
            table
                .waiter
                .wait(copies::put(&*table.store, &path, self.bytes.clone()))
                .in_table(table.def.name)?;
        }
        Ok(file)
    }
}

fn millis_text(micros: i64) -> Option<Bound> {
    Time::from_timestamp_micros(micros)
        .map(|time| Bound::Text(time.to_rfc3339_opts(SecondsFormat::Millis, true)))
}
