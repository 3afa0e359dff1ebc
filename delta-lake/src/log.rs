//! Reads a table's Delta log: the newest checkpoint, and the commits after it.
//!
//! A run opens fifteen tables, and the library's general reader spends 5 to 10 ms on each. Tables here are
//! at reader version 1, where replay is short. A file that cannot be read is made up for by its copy, and a
//! checkpoint also by the commits before it.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::Deserialize;

use crate::bad_files::{BadFile, BadFiles, Fault};
use crate::error::InTable;
use crate::listing::{Listing, LogFile, VERSION_DIGITS, v2_checkpoint_version};
use crate::state::{Action, Replay, State};
use crate::{Result, Time, checkpoint, copies};

pub(crate) const FOLDER: &str = "_delta_log";
const READS_AT_ONCE: usize = 16;

pub(crate) fn commit_path(version: u64) -> Path {
    Path::from(FOLDER).join(format!("{version:0VERSION_DIGITS$}.json"))
}

pub(crate) fn checkpoint_path(version: u64) -> Path {
    Path::from(FOLDER).join(format!("{version:0VERSION_DIGITS$}.checkpoint.parquet"))
}

pub(crate) fn hint_path() -> Path {
    Path::from(FOLDER).join("_last_checkpoint")
}

/// The log of the table at the root of `store`.
#[derive(Clone, Copy)]
pub(crate) struct Log<'a> {
    pub(crate) table: &'static str,
    pub(crate) store: &'a dyn ObjectStore,
    pub(crate) has_copies: bool,
    /// Only a new checkpoint and a repair need the files that a checkpoint lists as removed.
    pub(crate) reads_removed_files: bool,
    pub(crate) bad_files: &'a BadFiles,
}

/// A log, as far as it could be read.
#[derive(Default)]
pub(crate) struct Replayed {
    /// `None` when there is no table, or not even its start could be read.
    pub(crate) state: Option<State>,
    /// What kept the rest from being read.
    pub(crate) broken_at: Option<BadFile>,
    /// Only a V2 checkpoint holds part of the log. That is no damage, and nothing is read.
    pub(crate) needs_v2_checkpoint: bool,
}

enum Stop {
    Broken(BadFile),
    NeedsV2Checkpoint,
}

impl From<BadFile> for Stop {
    fn from(file: BadFile) -> Self {
        Self::Broken(file)
    }
}

impl Log<'_> {
    /// The newest version up to `last`.
    pub(crate) async fn up_to(&self, last: u64) -> Replayed {
        let (mut replay, mut reached) = (Replay::default(), None);
        let broken_at = match self.replay(last, &mut replay, &mut reached).await {
            Ok(()) => None,
            Err(Stop::Broken(file)) => Some(file),
            Err(Stop::NeedsV2Checkpoint) => {
                return Replayed { needs_v2_checkpoint: true, ..Replayed::default() };
            }
        };
        let state = reached.and_then(|(version, checkpointed)| replay.state(version, checkpointed));
        let state =
            state.map(|state| State { removed: self.reads_removed_files.then_some(replay.removed), ..state });
        let has_no_start = reached.is_some() && state.is_none();
        let broken_at = broken_at.or_else(|| {
            has_no_start.then(|| self.note(&commit_path(0), Fault::of_contents("it defines no table"), false))
        });
        Replayed { state, broken_at, needs_v2_checkpoint: false }
    }

    /// `reached` is the last version that was applied, and the checkpoint's.
    async fn replay(
        &self,
        last: u64,
        replay: &mut Replay,
        reached: &mut Option<(u64, u64)>,
    ) -> Result<(), Stop> {
        let hint = self.checkpoint_hint().await.unwrap_or(0);
        let mut listing = self.list(hint, last).await?;
        let mut failed = Vec::new();
        let mut start = self.newest_checkpoint(&listing, u64::MAX, &mut failed).await;
        if start.is_none() && hint > 0 {
            listing = self.list(0, last).await?;
            start = self.newest_checkpoint(&listing, hint - 1, &mut failed).await;
            if hint <= last && !listing.checkpoints().any(|(version, _)| version == hint) {
                failed.push((checkpoint_path(hint), Fault::missing()));
            }
        }
        if listing.needs_v2_checkpoint() {
            return Err(Stop::NeedsV2Checkpoint);
        }
        let checkpointed = start.as_ref().map(|(version, _)| *version);
        if let Some((version, actions)) = start {
            replay.apply(actions);
            replay.own_after = version;
            *reached = Some((version, version));
        }
        let first = checkpointed.map_or(0, |version| version + 1);
        let past = listing.last_version().map_or(0, |version| version + 1);
        let read = |version| async move { (version, self.read(&commit_path(version)).await) };
        let mut commits = stream::iter(first..past).map(read).buffered(READS_AT_ONCE);
        while let Some((version, commit)) = commits.next().await {
            match commit {
                Ok(actions) => {
                    if Action::foreign_change(&actions).is_some() {
                        replay.own_after = version;
                    }
                    replay.apply(actions);
                }
                Err(fault) => {
                    // Commits before a checkpoint may have been cleaned up, so then that is what is at fault.
                    let needed = failed.drain(..).find(|(path, _)| {
                        LogFile::of(path).is_some_and(|checkpoint| checkpoint.version >= version)
                    });
                    let (path, fault) = needed.unwrap_or((commit_path(version), fault));
                    return Err(self.note(&path, fault, false).into());
                }
            }
            *reached = Some((version, checkpointed.unwrap_or(0)));
        }
        // A hint that names no checkpoint is allowed, and so is no fault by itself.
        for (path, fault) in failed.into_iter().filter(|(_, fault)| *fault != Fault::missing()) {
            self.note(&path, fault, true);
        }
        Ok(())
    }

    async fn newest_checkpoint(
        &self,
        listing: &Listing,
        last: u64,
        failed: &mut Vec<(Path, Fault)>,
    ) -> Option<(u64, Vec<Action>)> {
        'checkpoints: for (version, parts) in
            listing.checkpoints().rev().filter(|(version, _)| *version <= last)
        {
            let mut actions = Vec::new();
            for path in parts {
                match self.read(path).await {
                    Ok(part) => actions.extend(part),
                    Err(fault) => {
                        failed.push((path.clone(), fault));
                        continue 'checkpoints;
                    }
                }
            }
            return Some((version, actions));
        }
        None
    }

    /// `None` when the commit has been cleaned up, or is yet to come.
    pub(crate) async fn commit(&self, version: u64) -> Result<Option<Vec<Action>>> {
        match self.read(&commit_path(version)).await {
            Ok(actions) => Ok(Some(actions)),
            Err(fault) if fault == Fault::missing() => Ok(None),
            Err(fault) => Err(self.note(&commit_path(version), fault, false).into()),
        }
    }

    /// When storage took the file. `None` when there is none.
    pub(crate) async fn landed_at(&self, path: &Path) -> Result<Option<Time>> {
        match self.store.head(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.in_table(self.table)?.last_modified)),
        }
    }

    /// The actions of a commit or checkpoint, or else those of its copy.
    pub(crate) async fn read(&self, path: &Path) -> Result<Vec<Action>, Fault> {
        let original = || async { self.parse(path, self.get(path).await?) };
        let fault = match original().await {
            Err(fault) if self.has_copies => fault,
            read => return read,
        };
        let copy = self.get(&copies::path_of(path)).await.and_then(|bytes| self.parse(path, bytes));
        let actions = copy.map_err(|_| fault)?;
        // The commit and its copy may both have landed since the first look.
        original().await.or_else(|fault| {
            self.note(path, fault, true);
            Ok(actions)
        })
    }

    /// The bytes at `path`, if they parse as the file of the log that it names or is a copy of.
    pub(crate) async fn sound_bytes(&self, path: &Path) -> Result<Bytes, Fault> {
        let bytes = self.get(path).await?;
        self.parse(path, bytes.clone()).map(|_| bytes)
    }

    fn parse(&self, path: &Path, bytes: Bytes) -> Result<Vec<Action>, Fault> {
        if path.as_ref().contains(".checkpoint.") {
            checkpoint::parse(bytes, self.reads_removed_files)
        } else {
            Action::parse_commit(&bytes)
        }
    }

    /// Where listing may start. The protocol lets the hint be absent, stale or half written.
    pub(crate) async fn checkpoint_hint(&self) -> Result<u64, Fault> {
        #[derive(Deserialize)]
        struct Hint {
            version: u64,
        }
        let hint: Hint =
            serde_json::from_slice(&self.get(&hint_path()).await?).map_err(Fault::of_contents)?;
        Ok(hint.version)
    }

    /// The files of the versions `from..=last`, with those of which only a copy is left.
    pub(crate) async fn list(&self, from: u64, last: u64) -> Result<Listing, BadFile> {
        let folder = Path::from(FOLDER);
        let offset = folder.clone().join(format!("{from:0VERSION_DIGITS$}"));
        let files = self.store.list_with_offset(Some(&folder), &offset).map_ok(|file| file.location);
        let mut paths: Vec<_> =
            files.try_collect().await.map_err(|error| self.note(&folder, Fault::of_storage(error), false))?;
        if self.has_copies {
            // A writer that keeps no copies may have checkpointed and cleaned the log since these were made.
            let checkpoints = paths.iter().filter_map(LogFile::of).filter(|file| file.parts.is_some());
            let checkpointed = checkpoints.map(|file| file.version).max().unwrap_or(0);
            let is_current =
                |name: &String| LogFile::parse(name).is_some_and(|file| file.version >= checkpointed);
            match copies::list(self.store).await {
                Ok(copies) => {
                    paths.extend(copies.into_keys().filter(is_current).map(|name| folder.clone().join(name)))
                }
                Err(error) => drop(self.note(&copies::FOLDER.into(), Fault::of_storage(error), true)),
            }
        }
        let mut listing = Listing::default();
        let v2_checkpoints = paths.iter().filter_map(|path| v2_checkpoint_version(path.filename()?));
        listing.v2_checkpoint = v2_checkpoints.filter(|version| (from..=last).contains(version)).max();
        for path in paths {
            if let Some(file) = LogFile::of(&path).filter(|file| (from..=last).contains(&file.version)) {
                listing.add(file, path);
            }
        }
        Ok(listing)
    }

    async fn get(&self, path: &Path) -> Result<Bytes, Fault> {
        async { self.store.get(path).await?.bytes().await }.await.map_err(Fault::of_storage)
    }

    pub(crate) fn note(&self, path: &Path, fault: Fault, is_made_up_for: bool) -> BadFile {
        self.bad_files.note(BadFile { is_made_up_for, ..BadFile::in_log(self.table, path, fault) })
    }
}
