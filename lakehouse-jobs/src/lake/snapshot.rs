//! A table at one version: its files, and the progress marks committed with them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use deltalake::DeltaTableError;
use deltalake::kernel::transaction::{CommitData, TransactionError};
use deltalake::kernel::{Action, EagerSnapshot, Metadata};
use deltalake::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use deltalake::protocol::{DeltaOperation, SaveMode};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use serde::Deserialize;
use tokio::runtime::Runtime;

use super::data_file::DataFile;
use super::error::InTable;
use super::{Lake, LakeError, Result, Span, TableDef, metadata};

/// The parts of one line of a commit that are read without the library's full parser.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LogLine {
    pub(super) commit_info: Option<CommitInfo>,
    #[serde(alias = "remove")]
    pub(super) add: Option<FileChange>,
    txn: Option<Mark>,
}

#[derive(Deserialize)]
pub(super) struct CommitInfo {
    pub(super) operation: Option<String>,
    pub(super) gatecast: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileChange {
    pub(super) data_change: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    app_id: String,
    version: i64,
}

/// A table at one version.
pub struct Snapshot {
    pub(super) def: &'static TableDef,
    pub(super) log: LogStoreRef,
    pub(super) version: u64,
    pub(super) metadata: Metadata,
    /// The version that was read from storage. This process's later commits are laid over it.
    pub(super) loaded: Arc<EagerSnapshot>,
    files: OnceLock<Vec<DataFile>>,
    marks: Mutex<BTreeMap<String, Option<i64>>>,
    runtime: Arc<Runtime>,
}

impl Snapshot {
    pub(super) fn open(lake: &Lake, def: &'static TableDef) -> Result<Self> {
        let table = def.name;
        let url = lake.root.join(&format!("{table}/")).in_table(table)?;
        let folder = Path::from_url_path(url.path()).map_err(object_store::Error::from).in_table(table)?;
        let prefixed = Arc::new(PrefixStore::new(lake.store.clone(), folder));
        let log = default_logstore(prefixed, lake.store.clone(), &url, &StorageConfig::default());
        let load = || lake.runtime.block_on(EagerSnapshot::try_new(log.as_ref(), None));
        // The library has another error for a missing folder than for an empty one.
        let is_missing = url.scheme() == "file"
            && url.to_file_path().is_ok_and(|folder| matches!(folder.try_exists(), Ok(false)));
        let loaded = match if is_missing { Err(DeltaTableError::NotATable(table.into())) } else { load() } {
            Err(DeltaTableError::NotATable(_)) if !lake.creates_tables => {
                return Err(LakeError::NoTable { table });
            }
            Err(DeltaTableError::NotATable(_)) => {
                let (protocol, metadata) = metadata::creation(def, lake.keep_history)?;
                let actions = vec![Action::Protocol(protocol.clone()), Action::Metadata(metadata.clone())];
                let create = DeltaOperation::Create {
                    mode: SaveMode::ErrorIfExists,
                    location: url,
                    protocol,
                    metadata,
                };
                // Losing this race to another process is as good as winning it.
                lake.runtime.block_on(put_commit(&log, 0, actions, create)).in_table(table)?;
                load()
            }
            loaded => loaded,
        };
        let loaded = loaded.in_table(table)?;
        metadata::check_readable(def, loaded.protocol(), loaded.metadata())?;
        let mut snapshot = Self {
            def,
            log,
            version: loaded.version(),
            metadata: loaded.metadata().clone(),
            loaded: Arc::new(loaded),
            files: OnceLock::new(),
            marks: Mutex::default(),
            runtime: lake.runtime.clone(),
        };
        // Each commit restates the marks in use, so the last one mostly saves a search of the log.
        let last = snapshot.commit_lines(snapshot.version)?;
        if last.as_ref().is_some_and(Vec::is_empty) {
            return Err(LakeError::EmptyCommit { table, version: snapshot.version });
        }
        let marks = last.into_iter().flatten().filter_map(|line| line.txn);
        snapshot.marks = Mutex::new(marks.map(|mark| (mark.app_id, Some(mark.version))).collect());
        Ok(snapshot)
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn row_count(&self) -> usize {
        self.files().iter().map(DataFile::rows).sum()
    }

    pub fn file_count(&self) -> usize {
        self.files().len()
    }

    /// From the first row's start to the last one's end, by the files' statistics.
    pub(crate) fn span(&self) -> Option<Span> {
        let (start, end) = self.def.time;
        let first = self.files().iter().map(|file| *file.times(start).start()).min()?;
        Some(Span::of_row(first, self.files().iter().map(|file| *file.times(end).end()).max()?))
    }

    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub(super) fn files(&self) -> &[DataFile] {
        self.files.get_or_init(|| {
            let views = self.loaded.log_data().into_iter();
            views
                .map(|view| DataFile::new(view.path().into(), view.size(), view.stats().as_deref()))
                .collect()
        })
    }

    /// The number last committed under this name, as a Delta `txn`.
    pub(crate) fn mark(&self, name: &str) -> Result<Option<i64>> {
        if let Some(known) = self.known_marks().get(name) {
            return Ok(*known);
        }
        let found =
            self.wait(self.loaded.transaction_version(self.log.as_ref(), name)).in_table(self.def.name)?;
        self.known_marks().insert(name.into(), found);
        Ok(found)
    }

    pub(super) fn known_marks(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Option<i64>>> {
        self.marks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` when the commit has been cleaned up.
    pub(super) fn commit_lines(&self, version: u64) -> Result<Option<Vec<LogLine>>> {
        let bytes = self.wait(self.log.read_commit_entry(version)).in_table(self.def.name)?;
        let parse = |bytes: Bytes| serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        bytes.map(parse).transpose().in_table(self.def.name)
    }

    /// Whether log cleanup has passed this version, so that the next one's name may be free again although
    /// it was taken. That takes a process which slept for longer than the table keeps its history.
    pub(super) fn is_cleaned_up(&self) -> Result<bool> {
        Ok(self.commit_lines(self.version)?.is_none())
    }

    /// The table after this process's commit, without reading it again.
    pub(super) fn next(
        &self,
        files: Vec<DataFile>,
        marks: &BTreeMap<String, i64>,
        metadata: Metadata,
    ) -> Self {
        let mut known = self.known_marks().clone();
        known.extend(marks.iter().map(|(name, value)| (name.clone(), Some(*value))));
        Self {
            def: self.def,
            log: self.log.clone(),
            version: self.version + 1,
            metadata,
            loaded: self.loaded.clone(),
            files: files.into(),
            marks: Mutex::new(known),
            runtime: self.runtime.clone(),
        }
    }
}

/// Writes a commit unless that version exists, and says whether the version is now this commit.
pub(super) async fn put_commit(
    log: &LogStoreRef,
    version: u64,
    actions: Vec<Action>,
    operation: DeltaOperation,
) -> Result<bool, TransactionError> {
    let id = uuid::Uuid::new_v4();
    let info = [("gatecast".to_owned(), id.to_string().into())];
    let bytes = CommitData::new(actions, operation, info.into(), Vec::new()).get_bytes()?;
    let Err(error) = log.write_commit_entry(version, CommitOrBytes::LogBytes(bytes.clone()), id).await else {
        return Ok(true);
    };
    match error {
        // A retried request finds its own first attempt.
        TransactionError::VersionAlreadyExists(_) => match log.read_commit_entry(version).await {
            Ok(found) => Ok(found.is_some_and(|found| found == bytes)),
            Err(_) => Err(error),
        },
        _ => Err(error),
    }
}
