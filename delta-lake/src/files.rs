//! A table's data files as they are stored, for handing to other readers.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use deltalake::arrow::array::RecordBatch;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::source::{Source, TAIL_BYTES};
use crate::{Filter, LakeError, Result, Snapshot, metadata};

#[derive(Clone, Debug)]
pub struct StoredFile(DataFile);

impl StoredFile {
    pub fn path(&self) -> &str {
        &self.0.path
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes.unsigned_abs()
    }

    /// Whether a time in this column may lie from the first of `micros` to the last.
    pub fn may_hold_times(&self, column: &str, micros: RangeInclusive<i64>) -> bool {
        let held = self.0.times(column);
        held.start() <= micros.end() && micros.start() <= held.end()
    }

    /// Whether this column may hold `text`.
    pub fn may_hold_text(&self, column: &str, text: &str) -> bool {
        self.0.texts(column).is_none_or(|held| held.contains(&text))
    }

    /// Zero where another writer kept no statistics.
    pub fn rows(&self) -> usize {
        self.0.rows()
    }
}

impl Snapshot {
    /// The files that may hold wanted rows, oldest first.
    pub fn stored_files(&self, filter: &Filter) -> Vec<StoredFile> {
        self.files_for(filter).into_iter().cloned().map(StoredFile).collect()
    }

    pub fn read_bytes(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        let path = Path::parse(file.path()).map_err(object_store::Error::from).in_table(self.def.name)?;
        self.waiter.wait(self.store.get_range(&path, range)).in_table(self.def.name)
    }

    /// Checks a file as far as [`Self::scan`] would. `None` if another reader can take it from the table's folder, and
    /// otherwise its bytes: it is in a bucket, or its copy may have to stand in.
    pub fn bytes_unless_on_disk(&self, file: &StoredFile) -> Result<Option<Bytes>> {
        let (StoredFile(file), is_on_disk) = (file, self.waiter.is_on_disk);
        let path = self.location(file)?;
        let bad = |fault| LakeError::from(self.note(file, fault, false));
        if is_on_disk && !self.def.copied {
            return Source::open(self, file, &path, TAIL_BYTES).map(|_| None).map_err(bad);
        }
        let read =
            if self.def.copied { self.original_or_copy(file, &path) } else { self.verified(file, &path) };
        read.map(Some).map_err(bad)
    }

    /// Like [`Self::scan`], for all rows of one file.
    pub fn scan_stored(
        &self,
        file: &StoredFile,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.scan_file(&file.0, &Filter::ALL, &self.def.arrow_schema(), &[], &mut take)
    }

    /// The schema in Delta's JSON, with the `nullable` columns made so.
    pub fn schema_json(&self, nullable: &[&str]) -> String {
        let fields = self.def.columns().map(|c| metadata::field(c, c.nullable || nullable.contains(&c.name)));
        serde_json::json!({"type": "struct", "fields": fields.collect::<Vec<_>>()}).to_string()
    }
}
