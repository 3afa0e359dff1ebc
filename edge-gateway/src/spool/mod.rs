//! Batches that wait for a receipt, one file each.
//!
//! - A batch is on the card, synced, before it is published. If the card refuses it, it waits in memory, so that a
//!   failed card does not stop live data.
//! - A batch leaves the backlog on a receipt. If it is lost in any other way, a gap record is sent with the next
//!   batch. If that batch is dropped too, the record moves to the one after.
//! - Age never removes a batch that has no receipt: only the byte cap does, lowest sequence first.
//! - Receipted batches are kept for a time, in room that the backlog does not need.
//! - A file that cannot be read is not taken for absent or damaged. It is kept, and tried again.
//! - Each opening draws a new epoch, so no id repeats after a reflash, a restored image or a lost state file.

mod files;
mod gaps;
mod reading;
mod receipted;
mod resend;
mod split;
mod state;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use gatecast_wire::{Batch, BatchId, EncodeError, Gap, GapCause, SpoolDetails, SpoolStatus};
use parking_lot::Mutex;

pub(crate) use self::files::measure;
use self::files::{BLOCK_BYTES, Entry, Folder, disk_bytes};
use self::reading::Deferred;
use self::receipted::Receipted;
use self::state::{State, StateError};
use crate::window::Closed;

/// Receipted batches leave this much of the disk to the rest of the system.
const MIN_FREE_BYTES: u64 = 32 << 20;
/// The most that waits in memory while the card cannot be written.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
/// A power cut damages the newest files, so those are checked at once. Others are checked when they are sent.
const NEWEST_CHECKED_ON_OPENING: usize = 16;
/// Epochs stay exact in JSON readers that hold every number as a double.
const MAX_EPOCH: i64 = 1 << 53;

/// Why the spool cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum SpoolError {
    #[error("cannot use the spool at {path}: {error}; check gateway.state_dir, and who owns that folder")]
    Io { path: PathBuf, error: io::Error },
    #[error("another gateway is running on the spool at {0}")]
    InUse(PathBuf),
    #[error("the spool at {0} was written by a later release: upgrade gatecast-edge")]
    TooNew(PathBuf),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct SpoolLimits {
    pub max_bytes: u64,
    pub max_batch_bytes: usize,
    pub keep_receipted: Duration,
}

#[derive(Debug)]
pub(crate) struct Spool {
    folder: Folder,
    gateway_id: String,
    epoch: i64,
    limits: SpoolLimits,
    state: State,
    /// Why `state.json` could not be read. While this is set, the file is not overwritten.
    state_read_error: Option<String>,
    state_write_error: Option<String>,
    /// The backlog by sequence, and the bytes that it counts against the cap.
    entries: BTreeMap<i64, Entry>,
    used_bytes: u64,
    /// Batches that cannot be sent for now, in retry order, and the latest read error.
    deferred: VecDeque<Deferred>,
    batch_read_error: Option<String>,
    misnamed: Vec<PathBuf>,
    receipted: Receipted,
    last_request_ids: Vec<u64>,
    /// Batches held in memory because they could not be written, and the latest write error.
    unwritten: BTreeMap<i64, Vec<u8>>,
    write_error: Option<String>,
    /// The newest window's end, and its batches.
    live_end: Option<DateTime<Utc>>,
    live: Vec<i64>,
    bytes_a_day: Option<f64>,
}

impl Spool {
    pub fn open(path: &Path, gateway_id: &str, limits: SpoolLimits) -> Result<Self, SpoolError> {
        let folder = Folder::lock(path)?;
        let (mut state, state_read_error) = match State::read(&folder) {
            Ok(state) => (state, None),
            Err(StateError::TooNew) => return Err(SpoolError::TooNew(path.to_owned())),
            Err(StateError::Io(error)) => {
                let error = format!("{}: {error}", State::path(&folder).display());
                tracing::warn!("cannot read {error}; it is kept, and tried again");
                (State::default(), Some(error))
            }
        };
        if let Err(error) = folder.take_back(reading::is_damaged) {
            tracing::warn!("cannot look for sound batches among the damaged ones: {error}");
        }
        let listing = folder.recover().map_err(|error| SpoolError::Io { path: path.to_owned(), error })?;
        let receipted = Receipted::open(&folder, limits.keep_receipted);
        let sequences = listing.batches.iter().map(|(sequence, _)| *sequence);
        if let Some(last) = sequences.chain(receipted.iter().map(|(key, _)| key.sequence)).max() {
            state.next_sequence = state.next_sequence.max(last.saturating_add(1));
        }
        let mut spool = Self {
            folder,
            gateway_id: gateway_id.to_owned(),
            epoch: rand::random_range(1..MAX_EPOCH),
            limits,
            state,
            state_read_error,
            state_write_error: None,
            entries: BTreeMap::new(),
            used_bytes: 0,
            deferred: VecDeque::new(),
            batch_read_error: None,
            misnamed: listing.misnamed,
            receipted,
            last_request_ids: Vec::new(),
            unwritten: BTreeMap::new(),
            write_error: None,
            live_end: None,
            live: Vec::new(),
            bytes_a_day: None,
        };
        listing.batches.into_iter().for_each(|(sequence, entry)| spool.admit_if_readable(sequence, entry));
        for sequence in spool.newest_first().take(NEWEST_CHECKED_ON_OPENING).collect::<Vec<_>>() {
            spool.read_checked(sequence);
        }
        Ok(spool)
    }

    /// The end of the last window that was closed on a trusted clock.
    pub fn closed_through(&self) -> Option<DateTime<Utc>> {
        self.state.closed_through
    }

    /// Stores a window as one batch or several, which become the live ones.
    pub fn append(&mut self, window: Closed) -> Result<(), EncodeError> {
        let Closed { start, end, clock_doubtful, points, gaps } = window;
        gaps.into_iter().for_each(|gap| self.note_gap(gap));
        let id = self.id(self.state.next_sequence);
        let batch =
            Batch { id, window_start: start, window_end: end, clock_doubtful, points, gaps: Vec::new() };

        self.receipted.age((end - start).num_seconds().unsigned_abs());
        if let Some(free_bytes) = self.folder.free_bytes().filter(|&bytes| bytes < MIN_FREE_BYTES) {
            self.receipted.shrink_to(self.receipted.bytes().saturating_sub(MIN_FREE_BYTES - free_bytes));
        }
        // Old batches are dropped first, so that this window's batch can report the gap that they leave.
        let expected_bytes =
            self.live.iter().filter_map(|live| self.entries.get(live)).map(|entry| entry.disk_bytes);
        self.make_room(expected_bytes.sum::<u64>().max(BLOCK_BYTES));
        let gaps = std::mem::take(&mut self.state.gaps);
        self.live = self.store(Batch { gaps: gaps.clone(), ..batch }).inspect_err(|_| {
            gaps.into_iter().for_each(|gap| gaps::add(&mut self.state.gaps, gap));
            self.note_gap(Gap { cause: GapCause::Other, sequences: None, span: Some((start, end)) });
            self.save_state();
        })?;
        self.live_end = Some(end);

        let stored = self.live.iter().filter_map(|live| self.entries.get(live)).map(|entry| entry.disk_bytes);
        self.bytes_a_day = Some(stored.sum::<u64>() as f64 * 86_400.0 / (end - start).as_seconds_f64());
        if !clock_doubtful {
            self.state.closed_through = Some(end);
        }
        // The state is saved only if the window is on the card. If a restart loses a window that was only in memory,
        // the older state then reveals it as a gap.
        if self.is_on_card(&self.live) {
            self.save_state();
        }
        Ok(())
    }

    /// The bytes to publish. `None` if the batch is gone, cannot be used, or had to be replaced by smaller ones.
    pub fn load(&mut self, sequence: i64) -> Option<Vec<u8>> {
        let bytes = self.read_checked(sequence)?;
        if bytes.len() <= self.limits.max_batch_bytes {
            return Some(bytes);
        }
        let divisible = Batch::decode(&bytes).ok().filter(|batch| batch.points.len() + batch.gaps.len() > 1);
        let Some(batch) = divisible else { return Some(bytes) };
        // Out of the backlog first, so that it is not dropped to make room for its own parts.
        let unwritten = self.unwritten.remove(&sequence);
        let entry = self.forget(sequence)?;
        let Ok(parts) = self.store(batch) else {
            self.admit(sequence, entry);
            self.unwritten.extend(unwritten.map(|bytes| (sequence, bytes)));
            return Some(bytes);
        };
        // If the parts are only in memory the file stays, and the next start finds it.
        if self.is_on_card(&parts) {
            self.save_state();
            files::remove(&self.folder.path_of(sequence, &entry));
        }
        if self.live.contains(&sequence) {
            self.live.extend(parts);
        }
        None
    }

    /// Lowers the size of batches for the rest of this run. Larger ones are split as they come up to be sent.
    pub fn limit_batches_to(&mut self, bytes: usize) {
        self.limits.max_batch_bytes = self.limits.max_batch_bytes.min(bytes);
    }

    /// Takes a batch that a receipt names out of the backlog. False if it is not there.
    pub fn receipt(&mut self, epoch: i64, sequence: i64) -> bool {
        let Some(&entry) = self.entries.get(&sequence).filter(|entry| entry.epoch == epoch) else {
            return false;
        };
        if !self.unwritten.contains_key(&sequence) {
            self.receipted.keep(&self.folder.path_of(sequence, &entry), sequence, entry);
        }
        self.forget(sequence);
        true
    }

    pub fn contains(&self, sequence: i64) -> bool {
        self.entries.contains_key(&sequence)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = i64> {
        self.entries.keys().rev().copied()
    }

    /// The batches of the newest window that have no receipt yet.
    pub fn live(&self) -> impl Iterator<Item = i64> {
        self.live.iter().copied().filter(|&sequence| self.contains(sequence))
    }

    pub fn live_end(&self) -> Option<DateTime<Utc>> {
        self.live_end
    }

    pub fn status(&self) -> SpoolStatus {
        let below_cap = self.limits.max_bytes.saturating_sub(self.used_bytes);
        let on_disk = self.folder.free_bytes().map(|bytes| bytes.saturating_add(self.receipted.bytes()));
        let room = below_cap.min(on_disk.unwrap_or(u64::MAX));
        SpoolStatus {
            batches: (self.entries.len() + self.deferred.len()) as u64,
            bytes: self.used_bytes + self.deferred.iter().map(|batch| batch.entry.disk_bytes).sum::<u64>(),
            max_bytes: self.limits.max_bytes,
            days_of_room: self
                .bytes_a_day
                .map(|bytes| if self.write_error.is_some() { 0.0 } else { room as f64 / bytes }),
            write_error: self.write_error.clone().or_else(|| self.state_write_error.clone()),
        }
    }

    pub fn details(&self) -> SpoolDetails {
        SpoolDetails::new(self.unreadable(), self.receipted.status(), self.answers())
    }

    fn id(&self, sequence: i64) -> BatchId {
        BatchId { gateway_id: self.gateway_id.clone(), epoch: self.epoch, sequence }
    }

    fn store(&mut self, batch: Batch) -> Result<Vec<i64>, EncodeError> {
        let mut sequences = Vec::new();
        for mut part in split::split(batch, self.limits.max_batch_bytes)? {
            let sequence = self.state.next_sequence;
            part.id = self.id(sequence);
            let bytes = part.encode()?;
            let disk_bytes = disk_bytes(bytes.len() as u64);
            let entry =
                Entry { epoch: self.epoch, start: part.window_start, end: part.window_end, disk_bytes };
            self.state.next_sequence += 1;
            self.make_room(disk_bytes);
            self.write(sequence, &entry, bytes);
            self.entries.insert(sequence, entry);
            self.used_bytes += disk_bytes;
            sequences.push(sequence);
        }
        Ok(sequences)
    }

    fn write(&mut self, sequence: i64, entry: &Entry, bytes: Vec<u8>) {
        let mut freed_bytes = 0;
        let error = loop {
            let Err(error) = self.receipted.yielding_room(|| self.folder.write(sequence, entry, &bytes))
            else {
                return self.write_error = None;
            };
            // If dropping a few batches' worth frees nothing, something else is filling the disk.
            let oldest = self.entries.iter().find(|(oldest, _)| !self.unwritten.contains_key(oldest));
            match oldest.filter(|_| files::is_disk_full(&error) && freed_bytes < 2 * entry.disk_bytes) {
                Some((&oldest, dropped)) => {
                    freed_bytes += dropped.disk_bytes;
                    self.give_up(oldest);
                    self.delete(oldest);
                }
                None => break error,
            }
        };
        if self.write_error.replace(error.to_string()).is_none() {
            tracing::error!("cannot write to the spool: {error}; new batches wait in memory only");
        }
        while self.unwritten.values().map(Vec::len).sum::<usize>() + bytes.len() > MAX_UNWRITTEN_BYTES {
            let Some((&oldest, _)) = self.unwritten.first_key_value() else { break };
            self.give_up(oldest);
            self.delete(oldest);
        }
        self.unwritten.insert(sequence, bytes);
    }

    /// Moves what waits in memory to the card, if that takes it now.
    fn write_unwritten(&mut self) {
        while let Some(batch) = self.unwritten.first_entry() {
            let Some(entry) = self.entries.get(batch.key()) else { return };
            if self.folder.write(*batch.key(), entry, batch.get()).is_err() {
                return;
            }
            batch.remove();
            if self.unwritten.is_empty() {
                self.write_error = None;
                self.save_state();
            }
        }
    }

    fn is_on_card(&self, sequences: &[i64]) -> bool {
        sequences.iter().all(|sequence| self.contains(*sequence) && !self.unwritten.contains_key(sequence))
    }

    fn make_room(&mut self, bytes: u64) {
        self.receipted.shrink_to(self.limits.max_bytes.saturating_sub(self.used_bytes + bytes));
        while self.used_bytes + bytes > self.limits.max_bytes {
            let Some((&oldest, _)) = self.entries.first_key_value() else { break };
            self.give_up(oldest);
            // The gap is saved before the batch is deleted, so that a crash cannot lose data unreported.
            self.save_state();
            self.delete(oldest);
        }
    }

    /// Records a gap for a batch that is about to be dropped, and keeps the gaps that it was carrying. If the batch
    /// cannot be read it is deferred instead, and [`Self::delete`] skips it.
    fn give_up(&mut self, sequence: i64) {
        let Some(&entry) = self.entries.get(&sequence) else { return };
        let Some(bytes) = self.read_checked(sequence) else { return };
        match Batch::decode(&bytes) {
            Ok(batch) => batch.gaps.into_iter().for_each(|gap| gaps::add(&mut self.state.gaps, gap)),
            Err(error) => tracing::warn!("any gaps that batch {sequence} reported go with it: {error}"),
        }
        self.note_loss(sequence, &entry, GapCause::SpoolFull);
    }

    fn note_loss(&mut self, sequence: i64, entry: &Entry, cause: GapCause) {
        self.note_gap(Gap {
            cause,
            sequences: Some((sequence, sequence)),
            span: Some((entry.start, entry.end)),
        });
    }

    fn note_gap(&mut self, gap: Gap) {
        tracing::warn!("{gap}");
        gaps::add(&mut self.state.gaps, gap);
    }

    /// Takes a batch out of the backlog, and leaves its file alone.
    fn forget(&mut self, sequence: i64) -> Option<Entry> {
        self.unwritten.remove(&sequence);
        self.entries.remove(&sequence).inspect(|entry| self.used_bytes -= entry.disk_bytes)
    }

    fn delete(&mut self, sequence: i64) {
        let has_file = !self.unwritten.contains_key(&sequence);
        if let Some(entry) = self.forget(sequence).filter(|_| has_file) {
            files::remove(&self.folder.path_of(sequence, &entry));
        }
    }

    fn save_state(&mut self) {
        if self.state_read_error.is_none() {
            let written = self.receipted.yielding_room(|| self.state.write(&self.folder));
            self.state_write_error =
                written.err().map(|error| format!("{}: {error}", State::path(&self.folder).display()));
        }
    }
}

/// The spool, used off the async threads: a card can take seconds to sync, and polling must go on.
#[derive(Debug, Clone)]
pub(crate) struct SharedSpool(Arc<Mutex<Spool>>);

impl SharedSpool {
    pub fn new(spool: Spool) -> Self {
        Self(Arc::new(Mutex::new(spool)))
    }

    pub async fn with<T: Send + 'static>(&self, action: impl FnOnce(&mut Spool) -> T + Send + 'static) -> T {
        let spool = self.0.clone();
        match tokio::task::spawn_blocking(move || action(&mut spool.lock())).await {
            Ok(result) => result,
            Err(error) => match error.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                // The runtime is shutting down, and will drop this task too.
                Err(_) => std::future::pending().await,
            },
        }
    }
}
