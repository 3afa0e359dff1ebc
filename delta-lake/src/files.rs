//! A table's data files as they are stored, for handing to other readers.

use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use deltalake::arrow::array::RecordBatch;
use deltalake::parquet::file::metadata::RowGroupMetaData;
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::source::{Source, TAIL_BYTES};
use crate::{Filter, Result, Snapshot, metadata, row_groups};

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

/// What statistics say of a file, or of one of its row groups.
pub trait Bounds {
    /// Whether a time in this column may lie from the first of `micros` to the last.
    fn may_hold_times(&self, column: &str, micros: &RangeInclusive<i64>) -> bool;

    fn may_hold_text(&self, column: &str, text: &str) -> bool;
}

fn overlap(a: &RangeInclusive<i64>, b: &RangeInclusive<i64>) -> bool {
    a.start() <= b.end() && b.start() <= a.end()
}

impl Bounds for StoredFile {
    fn may_hold_times(&self, column: &str, micros: &RangeInclusive<i64>) -> bool {
        overlap(&self.0.times(column), micros)
    }

    fn may_hold_text(&self, column: &str, text: &str) -> bool {
        self.0.texts(column).is_none_or(|held| held.contains(&text))
    }
}

impl Bounds for RowGroupMetaData {
    fn may_hold_times(&self, column: &str, micros: &RangeInclusive<i64>) -> bool {
        row_groups::times(self, column).is_none_or(|held| overlap(&held, micros))
    }

    fn may_hold_text(&self, column: &str, text: &str) -> bool {
        row_groups::texts(self, column).is_none_or(|held| held.contains(&text.as_bytes()))
    }
}

/// As much of a file as another reader needs.
pub struct Portion {
    pub rows: usize,
    /// A Parquet file, or `None` if the reader can take the whole one from the table's folder.
    pub bytes: Option<Bytes>,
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

    /// The row groups that `admits` lets through, or the whole file if they are most of it. It is checked as far as
    /// [`Self::scan`] would.
    pub fn portion(&self, file: &StoredFile, admits: impl Fn(&dyn Bounds) -> bool) -> Result<Portion> {
        let (StoredFile(file), is_copied) = (file, self.def.copied);
        let path = self.location(file)?;
        let read = || {
            let source = match is_copied {
                true => Source::of(self, &path, self.original_or_copy(file, &path)?),
                false => Source::open(self, file, &path, TAIL_BYTES)?,
            };
            let footer = source.footer()?;
            let wanted = Vec::from_iter(footer.row_groups().iter().filter(|group| admits(*group)));
            if wanted.len() * 2 <= footer.num_row_groups() {
                let rows = wanted.iter().map(|group| group.num_rows() as usize).sum();
                return Ok(Portion { rows, bytes: Some(source.only(&footer, &wanted)?) });
            }
            let bytes = match (is_copied, self.waiter.is_on_disk) {
                (true, _) => Some(source.tail),
                (false, true) => None,
                (false, false) => Some(self.verified(file, &path)?),
            };
            Ok(Portion { rows: footer.file_metadata().num_rows() as usize, bytes })
        };
        read().map_err(|fault| self.note(file, fault, false).into())
    }

    /// Like [`Self::scan`], for all rows of one file.
    pub fn scan_stored(
        &self,
        file: &StoredFile,
        mut take: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.scan_file(&file.0, &Filter::ALL, &self.def.arrow_schema(), &[], &mut take)
    }

    /// As the log has them, which may be from an earlier release or another writer. The schema is Delta's JSON.
    #[doc(hidden)]
    pub fn stored_schema_and_description(&self) -> (&str, Option<&str>) {
        (self.state.metadata.schema_string(), self.state.metadata.description())
    }

    /// The schema in Delta's JSON, with the `nullable` columns made so.
    pub fn schema_json(&self, nullable: &[&str]) -> String {
        let fields = self.def.columns().map(|c| metadata::field(c, c.nullable || nullable.contains(&c.name)));
        serde_json::json!({"type": "struct", "fields": fields.collect::<Vec<_>>()}).to_string()
    }
}
