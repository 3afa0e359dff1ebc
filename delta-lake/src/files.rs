//! A table's data files as they are stored, for handing to other readers.

use std::ops::Range;

use bytes::Bytes;
use deltalake::arrow::array::RecordBatch;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::{Filter, Result, Snapshot, metadata};

#[derive(Clone, Debug)]
pub struct StoredFile(DataFile);

impl StoredFile {
    pub fn path(&self) -> &str {
        &self.0.path
    }

    pub fn bytes(&self) -> u64 {
        self.0.bytes.unsigned_abs()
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
