//! A table at one version: its files, and the progress marks committed with them.

use std::sync::Arc;

use deltalake::kernel::Action;
use deltalake::kernel::transaction::{CommitData, TransactionError};
use deltalake::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use deltalake::protocol::{DeltaOperation, SaveMode};
use object_store::ObjectStore;
use object_store::path::Path;
use object_store::prefix::PrefixStore;

use super::data_file::DataFile;
use super::error::InTable;
use super::log::{self, Log, State};
use super::store::Waiter;
use super::{Lake, LakeError, Result, Span, TableDef, Time, metadata};

/// A table at one version.
pub struct Snapshot {
    pub(super) def: &'static TableDef,
    pub(super) state: State,
    /// Rooted at the table's folder.
    pub(super) store: Arc<dyn ObjectStore>,
    pub(super) log: LogStoreRef,
    pub(super) waiter: Waiter,
}

impl Snapshot {
    pub(super) fn open(lake: &Lake, def: &'static TableDef) -> Result<Self> {
        let (table, waiter) = (def.name, lake.waiter.clone());
        let url = lake.root.join(&format!("{table}/")).in_table(table)?;
        let folder = Path::from_url_path(url.path()).map_err(object_store::Error::from).in_table(table)?;
        let store = Arc::new(PrefixStore::new(lake.store.clone(), folder));
        let log = default_logstore(store.clone(), lake.store.clone(), &url, &StorageConfig::default());
        let pin = lake.pins.as_ref().map(|pins| pins.of(def)).transpose()?;
        let load =
            || waiter.wait(Log { table, store: &*store }.up_to(pin.map_or(u64::MAX, |pin| pin.version)));
        let mut state = load()?;
        if state.is_none() && lake.creates_tables {
            let (protocol, metadata) = metadata::creation(def, lake.keep_history)?;
            let actions = vec![Action::Protocol(protocol.clone()), Action::Metadata(metadata.clone())];
            let create =
                DeltaOperation::Create { mode: SaveMode::ErrorIfExists, location: url, protocol, metadata };
            // Losing this race to another process is as good as winning it.
            waiter.wait(put_commit(&log, 0, actions, create)).in_table(table)?;
            state = load()?;
        }
        let mut state = state.ok_or(LakeError::NoTable { table })?;
        pin.map_or(Ok(()), |pin| pin.apply(def, &mut state))?;
        metadata::check_readable(def, &state.protocol, &state.metadata)?;
        Ok(Self { def, state, store, log, waiter })
    }

    pub fn version(&self) -> u64 {
        self.state.version
    }

    /// Tells this table from one that was created later in its place.
    pub fn table_id(&self) -> &str {
        self.state.metadata.id()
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

    pub(super) fn files(&self) -> &[DataFile] {
        &self.state.files
    }

    /// The number last committed under this name, as a Delta `txn`.
    pub(crate) fn mark(&self, name: &str) -> Option<i64> {
        self.state.marks.get(name).copied()
    }

    /// `None` when the commit has been cleaned up.
    pub(super) fn commit_actions(&self, version: u64) -> Result<Option<Vec<log::Action>>> {
        self.waiter.wait(Log { table: self.def.name, store: &*self.store }.commit(version))
    }

    /// When storage took the last commit that changed rows. `None` when that has been cleaned up.
    pub(crate) fn changed_at(&self) -> Result<Option<Time>> {
        for version in (0..=self.version()).rev() {
            let Some(actions) = self.commit_actions(version)? else { break };
            if actions.iter().any(log::Action::changes_rows) {
                return self
                    .waiter
                    .wait(Log { table: self.def.name, store: &*self.store }.landed_at(version));
            }
        }
        Ok(None)
    }

    /// Whether log cleanup has passed this version, so that the next one's name may be free again although
    /// it was taken. That takes a process which slept for longer than the table keeps its history.
    pub(super) fn is_cleaned_up(&self) -> Result<bool> {
        Ok(self.commit_actions(self.version())?.is_none())
    }

    /// The table after this process's commit, without reading it again.
    pub(super) fn next(&self, change: impl FnOnce(&mut State)) -> Self {
        let mut state = self.state.clone();
        state.version += 1;
        change(&mut state);
        let (store, log, waiter) = (self.store.clone(), self.log.clone(), self.waiter.clone());
        Self { def: self.def, state, store, log, waiter }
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
