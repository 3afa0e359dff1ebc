//! Mends a table's log: its commits, its checkpoints, and the hint that names the newest.

use std::collections::BTreeSet;

use object_store::path::Path;

use super::{Mender, Remedy};
use crate::bad_files::Fault;
use crate::listing::{Listing, LogFile};
use crate::log;
use crate::{Follower, LakeError, Result, Snapshot, copies, metadata};

/// What reading every file of the log showed.
#[derive(Default)]
struct Checked {
    /// Those without a sound copy.
    damaged: Vec<(LogFile, Path, Fault)>,
    /// The versions of the sound checkpoints.
    checkpoints: BTreeSet<u64>,
    has_unreadable: bool,
}

impl Mender<'_> {
    /// False if there is no table, or its log cannot be judged. Otherwise `self.table` is the mended table.
    pub(super) fn mend_log(&mut self) -> Result<bool> {
        let listing = self.table.waiter.wait(self.table.log_reader().list(0, u64::MAX))?;
        if listing.needs_v2_checkpoint() {
            return Err(metadata::v2_checkpoints(self.table.def.name));
        }
        let checked = self.check_log_files(&listing)?;
        if checked.has_unreadable {
            return Ok(false);
        }
        let replayed = self.table.replay(u64::MAX);
        if let Some(state) = &replayed.state {
            metadata::check_readable(self.table.def, &state.protocol, &state.metadata)?;
            let sound = Snapshot { state: state.clone(), ..self.table.clone() };
            self.read_through =
                self.recovery.followers.iter().find_map(|sink| Follower::overrun(&sound, sink));
        }
        let lost =
            |version: u64| self.table.log_reader().note(&log::commit_path(version), Fault::missing(), false);
        let broken_at = match (replayed.broken_at, &replayed.state) {
            (Some(bad), _) => Some(bad),
            (None, Some(state)) => self.read_through.map(|_| lost(state.version + 1)),
            (None, None) => match self.table.refuse_files_without_log() {
                Err(LakeError::BadFile(bad)) => Some(*bad),
                other => return other.map(|()| false),
            },
        };
        let sound_through = replayed.state.as_ref().map(|state| state.version);
        match (broken_at, replayed.state) {
            (Some(bad), _) if !bad.is_damaged() => return Err(bad.into()),
            (Some(bad), state) => self.reset(bad, state, &listing)?,
            (None, Some(state)) => self.table.state = state,
            (None, None) => return Ok(false),
        }
        if let Some(sound_through) = sound_through {
            self.mend_history(&listing, checked, sound_through)?;
        }
        Ok(true)
    }

    /// Reads every commit and checkpoint, and restores those that have a sound copy.
    fn check_log_files(&mut self, listing: &Listing) -> Result<Checked> {
        let mut files: Vec<_> = listing
            .files
            .iter()
            .flat_map(|(file, paths)| paths.iter().map(|path| (*file, path.clone())))
            .collect();
        if let Some((first, last)) = listing.files.keys().next().zip(listing.last_version()) {
            let commits = (first.version..=last).map(|version| LogFile { version, parts: None });
            let missing = commits.filter(|commit| !listing.files.contains_key(commit));
            files.extend(missing.map(|commit| (commit, log::commit_path(commit.version))));
        }
        let (table, mut checked) = (self.table.clone(), Checked::default());
        let read = |path: &Path| table.waiter.wait(table.log_reader().sound_bytes(path));
        for (file, path) in files {
            let Err(fault) = read(&path) else { continue };
            match (fault, read(&copies::path_of(&path))) {
                (fault @ Fault::Unreadable(_), _) => {
                    self.find(&path, fault, Remedy::None);
                    checked.has_unreadable = true;
                }
                (fault, Ok(bytes)) => {
                    self.replace(&path, bytes)?;
                    self.find(&path, fault, Remedy::RestoredFromCopy);
                }
                (_, Err(fault @ Fault::Unreadable(_))) => {
                    self.find(&copies::path_of(&path), fault, Remedy::None);
                    checked.has_unreadable = true;
                }
                (fault, Err(_)) => checked.damaged.push((file, path, fault)),
            }
        }
        let is_sound = |parts: &[Path]| checked.damaged.iter().all(|(_, path, _)| !parts.contains(path));
        checked.checkpoints =
            listing.checkpoints().filter(|(_, parts)| is_sound(parts)).map(|(version, _)| version).collect();
        Ok(checked)
    }

    /// Deals with damage that today's version does not depend on, and that other readers may still trip over.
    fn mend_history(&mut self, listing: &Listing, checked: Checked, sound_through: u64) -> Result<()> {
        let Checked { mut damaged, checkpoints, .. } = checked;
        damaged.retain(|(file, ..)| file.version <= sound_through);
        let oldest = listing.files.keys().next().map_or(0, |file| file.version);
        let mut first_version = oldest;
        let mut needs_checkpoint = false;
        for (file, path, fault) in damaged {
            // No version can be opened from a lost commit, or from the loss of the log's start, to the next checkpoint.
            let breaks_history = file.parts.is_none() || file.version == oldest && oldest > 0;
            let next = checkpoints.range(file.version..).next().copied().filter(|_| breaks_history);
            if file.parts.is_none() && next == Some(file.version) {
                self.replace(&path, self.placeholder_commit()?)?;
            } else {
                self.set_aside(&path)?;
            }
            first_version = first_version.max(next.unwrap_or(0));
            needs_checkpoint |= file.parts.is_some();
            self.find(
                &path,
                fault,
                next.map_or(Remedy::Rewritten, |first_version| Remedy::HistoryCut { first_version }),
            );
        }
        // Readers expect a log with no holes, as cleanup leaves it.
        for path in
            listing.files.iter().filter(|(file, _)| file.version < first_version).flat_map(|(_, paths)| paths)
        {
            self.set_aside(path)?;
            self.set_aside(&copies::path_of(path))?;
        }
        let hint_fault = match self.table.waiter.wait(self.table.log_reader().checkpoint_hint()) {
            // A run beside the repair may have written one since the log was listed.
            Ok(version) if checkpoints.contains(&version) || self.has_checkpoint(version)? => None,
            Ok(version) => Some(Fault::Damaged(format!("it names checkpoint {version}, which is lost"))),
            Err(fault) => Some(fault).filter(|fault| *fault != Fault::missing()),
        };
        match hint_fault {
            Some(fault @ Fault::Unreadable(_)) => self.find(&log::hint_path(), fault, Remedy::None),
            Some(fault) if !needs_checkpoint => {
                self.set_aside(&log::hint_path())?;
                self.find(&log::hint_path(), fault, Remedy::Rewritten);
                needs_checkpoint = true;
            }
            _ => {}
        }
        if needs_checkpoint && !self.recovery.dry_run {
            self.lake.checkpoint(&self.table)?;
            self.table.state.checkpointed = self.table.version();
        }
        Ok(())
    }

    fn has_checkpoint(&self, version: u64) -> Result<bool> {
        let landed =
            self.table.waiter.wait(self.table.log_reader().landed_at(&log::checkpoint_path(version)));
        Ok(landed?.is_some())
    }
}
