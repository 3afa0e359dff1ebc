//! A table at one version: its files, and the progress marks committed with them.

use std::sync::Arc;

use bytes::Bytes;
use chrono::TimeDelta;
use deltalake::kernel::Action;
use deltalake::kernel::transaction::{CommitData, TransactionError};
use deltalake::logstore::{CommitOrBytes, LogStoreRef, StorageConfig, default_logstore};
use deltalake::protocol::{DeltaOperation, SaveMode};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore};

use crate::bad_files::{BadFiles, Fault, PassOver};
use crate::data_file::{DataFile, NAME_PREFIX};
use crate::error::InTable;
use crate::file_cache::FileCache;
use crate::log::{self, Log, Replayed};
use crate::state::{self, State};
use crate::store::Waiter;
use crate::{Lake, LakeError, Result, Span, TableDef, Time, copies, metadata, wall_time};

/// Far less than the least history that a table keeps.
const SAFE_FROM_CLEANUP_FOR: TimeDelta = TimeDelta::minutes(10);

/// A table at one version.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) def: &'static TableDef,
    pub(crate) state: State,
    /// Rooted at the table's folder.
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) log: LogStoreRef,
    pub(crate) waiter: Waiter,
    pub(crate) bad_files: Arc<BadFiles>,
    pub(crate) file_cache: Option<Arc<FileCache>>,
    /// When this version was last known to be the newest.
    pub(crate) current_at: Time,
    pub(crate) pass_over: PassOver,
    pub(crate) writes_in_memory: bool,
}

impl Snapshot {
    pub(crate) fn open(lake: &Lake, def: &'static TableDef) -> Result<Self> {
        let mut table = Self::blank(lake, def)?;
        let pin = lake.pins.as_ref().map(|pins| pins.of(def)).transpose()?;
        let mut replayed = table.replay(pin.map_or(u64::MAX, |pin| pin.version));
        if replayed.needs_v2_checkpoint {
            return Err(metadata::v2_checkpoints(def.name));
        }
        if lake.is_salvaging {
            return table.salvaged(lake, replayed.state);
        }
        if lake.creates_tables {
            if replayed.state.is_none() && replayed.broken_at.is_none() {
                table.create(lake)?;
                replayed = table.replay(u64::MAX);
            }
            lake.restore_log_from_copies(&table);
        }
        replayed.broken_at.map_or(Ok(()), Err)?;
        table.state = replayed.state.ok_or(LakeError::NoTable { table: def.name })?;
        pin.map_or(Ok(()), |pin| pin.apply(def, &mut table.state))?;
        metadata::check_readable(def, &table.state.protocol, &table.state.metadata)?;
        Ok(table)
    }

    /// The table as its first commit would leave it. Nothing is read or written.
    pub(crate) fn blank(lake: &Lake, def: &'static TableDef) -> Result<Self> {
        let url = lake.root.join(&format!("{}/", def.name)).in_table(def.name)?;
        let store = Arc::new(PrefixStore::new(lake.store.clone(), lake.path(def.name.split('/'))?));
        let log = default_logstore(store.clone(), lake.store.clone(), &url, &StorageConfig::default());
        let (protocol, metadata) = metadata::creation(lake, def)?;
        let (files, marks) = Default::default();
        Ok(Self {
            def,
            state: State {
                version: 0,
                checkpointed: 0,
                protocol,
                metadata,
                files,
                marks,
                removed: None,
                own_after: 0,
            },
            store,
            log,
            waiter: lake.waiter.clone(),
            bad_files: lake.bad_files.clone(),
            file_cache: lake.file_cache.clone(),
            current_at: wall_time(),
            pass_over: lake.pass_over,
            writes_in_memory: lake.is_salvaging,
        })
    }

    pub(crate) fn log_reader(&self) -> Log<'_> {
        let (table, store, bad_files) = (self.def.name, &*self.store, &*self.bad_files);
        // On a bucket, it costs less to carry the removed files along than to fetch the log again for a checkpoint.
        let is_on_disk = self.waiter.is_on_disk;
        Log { table, store, has_copies: is_on_disk, reads_removed_files: !is_on_disk, bad_files }
    }

    pub(crate) fn replay(&self, last: u64) -> Replayed {
        self.waiter.wait(self.log_reader().up_to(last))
    }

    /// For a table whose log was not found. It is not merely new if it has data files.
    pub(crate) fn refuse_files_without_log(&self) -> Result<()> {
        // Another process may have created and filled the table since the log was looked for.
        if self.files_in_folder()?.is_empty() || self.replay(u64::MAX).state.is_some() {
            return Ok(());
        }
        Err(self.log_reader().note(&log::FOLDER.into(), Fault::missing(), false).into())
    }

    fn create(&self, lake: &Lake) -> Result<()> {
        // A new log would make orphans of them, and vacuum would delete them.
        self.refuse_files_without_log()?;
        let State { protocol, metadata, .. } = self.state.clone();
        let actions = vec![Action::Protocol(protocol.clone()), Action::Metadata(metadata.clone())];
        let location = lake.url_of(self.def);
        let create = DeltaOperation::Create { mode: SaveMode::ErrorIfExists, location, protocol, metadata };
        // Losing this race to another process is as good as winning it.
        self.put_commit(0, actions, create).map(drop)
    }

    /// The data files in the table's folder, whether the log names them or not.
    pub(crate) fn files_in_folder(&self) -> Result<Vec<ObjectMeta>> {
        let mut files =
            self.waiter.wait(self.store.list_with_delimiter(None)).in_table(self.def.name)?.objects;
        files.retain(|file| file.location.as_ref().starts_with(NAME_PREFIX));
        Ok(files)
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
    pub fn span(&self) -> Option<Span> {
        let (start, end) = self.def.time;
        let first = self.files().iter().map(|file| *file.times(start).start()).min()?;
        Some(Span::of_row(first, self.files().iter().map(|file| *file.times(end).end()).max()?))
    }

    pub(crate) fn files(&self) -> &[DataFile] {
        &self.state.files
    }

    /// The number last committed under this name, as a Delta `txn`.
    pub fn mark(&self, name: &str) -> Option<i64> {
        self.state.marks.get(name).copied()
    }

    /// The names of the marks that start with `prefix`.
    pub fn marks_named<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.state.marks.keys().map(String::as_str).filter(move |name| name.starts_with(prefix))
    }

    /// `None` when the commit has been cleaned up.
    pub(crate) fn commit_actions(&self, version: u64) -> Result<Option<Vec<state::Action>>> {
        self.waiter.wait(self.log_reader().commit(version))
    }

    fn landed_at(&self, path: &Path) -> Result<Option<Time>> {
        self.waiter.wait(self.log_reader().landed_at(path))
    }

    /// When storage took the last commit that changed rows. `None` when that has been cleaned up.
    pub fn changed_at(&self) -> Result<Option<Time>> {
        for version in (0..=self.version()).rev() {
            let Some(actions) = self.commit_actions(version)? else { break };
            if actions.iter().any(state::Action::changes_rows) {
                return self.landed_at(&log::commit_path(version));
            }
        }
        Ok(None)
    }

    /// Whether log cleanup has passed this version, so that the next one's name may be free again although
    /// it was taken. That takes a process which slept for longer than the table keeps its history.
    pub(crate) fn is_cleaned_up(&self) -> Result<bool> {
        if !self.waiter.is_on_disk && (wall_time() - self.current_at).abs() < SAFE_FROM_CLEANUP_FOR {
            return Ok(false);
        }
        let commit = log::commit_path(self.version());
        let found = self.landed_at(&commit);
        // Where the commit itself is lost or denied, either of these shows that cleanup has not come this far.
        let others = [log::checkpoint_path(self.version()), copies::path_of(&commit)];
        if matches!(found, Ok(Some(_)))
            || others.iter().any(|path| matches!(self.landed_at(path), Ok(Some(_))))
        {
            return Ok(false);
        }
        found.map(|_| true)
    }

    /// The table after this process's commit, without reading it again.
    pub(crate) fn next(&self, change: impl FnOnce(&mut State)) -> Self {
        let mut next = self.clone();
        next.state.version += 1;
        change(&mut next.state);
        next
    }

    /// Writes a commit unless that version exists, and says whether the version is now this commit.
    pub(crate) fn put_commit(
        &self,
        version: u64,
        actions: Vec<Action>,
        operation: DeltaOperation,
    ) -> Result<bool> {
        let bytes = commit_bytes(actions, operation).in_table(self.def.name)?;
        let entry = CommitOrBytes::LogBytes(bytes.clone());
        let landed = self.waiter.wait(async {
            match self.log.write_commit_entry(version, entry, uuid::Uuid::new_v4()).await {
                Ok(()) => Ok(true),
                // A retried request finds its own first attempt.
                Err(error @ TransactionError::VersionAlreadyExists(_)) => {
                    let found = self.log.read_commit_entry(version).await.map_err(|_| error)?;
                    Ok(found.is_some_and(|found| found == bytes))
                }
                Err(error) => Err(error),
            }
        });
        let landed = landed.in_table(self.def.name)?;
        if landed
            && self.waiter.is_on_disk
            && let Err(error) = self.waiter.wait(copies::put(&*self.store, &log::commit_path(version), bytes))
        {
            tracing::warn!("commit {version} of {} has no copy: {error}", self.def.name);
        }
        Ok(landed)
    }
}

pub(crate) fn commit_bytes(
    actions: Vec<Action>,
    operation: DeltaOperation,
) -> Result<Bytes, TransactionError> {
    let encode = |actions, info: Vec<(&str, serde_json::Value)>| {
        let info = info.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        CommitData::new(actions, operation.clone(), info, Vec::new()).get_bytes()
    };
    // The first line is the commit's own information, and holds the checksum of the others.
    let count = actions.len();
    let unchecked = encode(actions, Vec::new())?;
    let rest = state::after_first_line(&unchecked);
    let info = vec![
        ("gatecast", uuid::Uuid::new_v4().to_string().into()),
        ("gatecastActions", count.into()),
        ("gatecastCrc32", crc32fast::hash(rest).into()),
    ];
    Ok([&encode(Vec::new(), info)?[..], rest].concat().into())
}
