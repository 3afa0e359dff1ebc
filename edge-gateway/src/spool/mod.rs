//! Batches that wait for a receipt, one file each.
//!
//! - A batch is on the card, synced, before it is published. If the card refuses it, it waits in memory, so that a
//!   failed card does not stop live data.
//! - A batch leaves on a receipt. Any other way out leaves a gap record, which rides on the next batch, and is
//!   handed on if that batch is dropped in turn.
//! - Age never removes anything: only the byte cap does, lowest sequence first.
//! - Each opening draws a new epoch, so no id repeats after a reflash, a restored image or a lost state file.

mod files;
mod gaps;
mod split;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use gatecast_wire::{Batch, BatchId, DecodeError, EncodeError, Gap, GapCause, SpoolStatus};
use parking_lot::Mutex;

pub(crate) use self::files::measure;
use self::files::{BLOCK_BYTES, Entry, Folder, State, disk_bytes};
use crate::window::Closed;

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
}

#[derive(Debug)]
pub(crate) struct Spool {
    folder: Folder,
    gateway_id: String,
    epoch: i64,
    limits: SpoolLimits,
    state: State,
    entries: BTreeMap<i64, Entry>,
    used_bytes: u64,
    /// Entries that the card refused, and why it last did.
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
        let mut state = folder.read_state()?;
        let entries = folder.recover()?;
        if let Some((&sequence, _)) = entries.last_key_value() {
            state.next_sequence = state.next_sequence.max(sequence + 1);
        }
        let newest: Vec<i64> = entries.keys().rev().take(NEWEST_CHECKED_ON_OPENING).copied().collect();
        let mut spool = Self {
            folder,
            gateway_id: gateway_id.to_owned(),
            epoch: rand::random_range(1..MAX_EPOCH),
            limits,
            state,
            used_bytes: entries.values().map(|entry| entry.disk_bytes).sum(),
            entries,
            unwritten: BTreeMap::new(),
            write_error: None,
            live_end: None,
            live: Vec::new(),
            bytes_a_day: None,
        };
        for sequence in newest {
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

        // Room is made first, so that this window carries the news of what it displaced.
        let expected_bytes =
            self.live.iter().filter_map(|live| self.entries.get(live)).map(|entry| entry.disk_bytes);
        self.make_room(expected_bytes.sum::<u64>().max(BLOCK_BYTES));
        let gaps = std::mem::take(&mut self.state.gaps);
        self.live = self.store(Batch { gaps, ..batch })?;
        self.live_end = Some(end);

        let stored = self.live.iter().filter_map(|live| self.entries.get(live)).map(|entry| entry.disk_bytes);
        self.bytes_a_day = Some(stored.sum::<u64>() as f64 * 86_400.0 / (end - start).as_seconds_f64());
        if !clock_doubtful {
            self.state.closed_through = Some(end);
        }
        self.save_state();
        Ok(())
    }

    /// The bytes to publish. `None` if the batch is gone, was damaged, or had to be replaced by smaller ones.
    pub fn load(&mut self, sequence: i64) -> Option<Vec<u8>> {
        let bytes = self.read_checked(sequence)?;
        if bytes.len() <= self.limits.max_batch_bytes {
            return Some(bytes);
        }
        let divisible = Batch::decode(&bytes).ok().filter(|batch| batch.points.len() + batch.gaps.len() > 1);
        let Some(parts) = divisible.and_then(|batch| self.store(batch).ok()) else { return Some(bytes) };
        if self.live.contains(&sequence) {
            self.live.extend(parts);
        }
        self.save_state();
        self.delete(sequence);
        None
    }

    /// Lowers the size of batches for the rest of this run. Larger ones are split as they come up to be sent.
    pub fn limit_batches_to(&mut self, bytes: usize) {
        self.limits.max_batch_bytes = self.limits.max_batch_bytes.min(bytes);
    }

    /// Deletes a batch that a receipt names. False if it is not here.
    pub fn receipt(&mut self, epoch: i64, sequence: i64) -> bool {
        self.entries.get(&sequence).is_some_and(|entry| entry.epoch == epoch) && self.delete(sequence)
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
        let room = below_cap.min(self.folder.free_bytes().unwrap_or(u64::MAX));
        SpoolStatus {
            batches: self.entries.len() as u64,
            bytes: self.used_bytes,
            max_bytes: self.limits.max_bytes,
            days_of_room: self
                .bytes_a_day
                .map(|bytes| if self.write_error.is_some() { 0.0 } else { room as f64 / bytes }),
            write_error: self.write_error.clone(),
        }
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
            let Err(error) = self.folder.write(sequence, entry, &bytes) else {
                return self.write_error = None;
            };
            // If dropping a few batches' worth frees nothing, something else is filling the disk.
            let full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
            let oldest = self.entries.iter().find(|(oldest, _)| !self.unwritten.contains_key(oldest));
            match oldest.filter(|_| full && freed_bytes < 2 * entry.disk_bytes) {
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

    fn make_room(&mut self, bytes: u64) {
        while self.used_bytes + bytes > self.limits.max_bytes {
            let Some((&oldest, _)) = self.entries.first_key_value() else { break };
            self.give_up(oldest);
            // The record of the loss is durable before the loss is.
            self.save_state();
            self.delete(oldest);
        }
    }

    /// Notes that a batch is about to be dropped, and takes over the gaps that it carried.
    fn give_up(&mut self, sequence: i64) {
        let batch = self.read(sequence).and_then(|bytes| Batch::decode(&bytes.ok()?).ok());
        for gap in batch.into_iter().flat_map(|batch| batch.gaps) {
            gaps::add(&mut self.state.gaps, gap);
        }
        self.note_loss(sequence, GapCause::SpoolFull);
    }

    fn note_loss(&mut self, sequence: i64, cause: GapCause) {
        let span = self.entries.get(&sequence).map(|entry| (entry.start, entry.end));
        self.note_gap(Gap { cause, sequences: Some((sequence, sequence)), span });
    }

    fn note_gap(&mut self, gap: Gap) {
        tracing::warn!("{gap}");
        gaps::add(&mut self.state.gaps, gap);
    }

    fn read(&self, sequence: i64) -> Option<io::Result<Vec<u8>>> {
        let entry = self.entries.get(&sequence)?;
        Some(
            self.unwritten
                .get(&sequence)
                .map_or_else(|| self.folder.read(sequence, entry), |bytes| Ok(bytes.clone())),
        )
    }

    /// Reads a batch, and sets it aside if it is not the one that its name promises.
    fn read_checked(&mut self, sequence: i64) -> Option<Vec<u8>> {
        let entry = *self.entries.get(&sequence)?;
        let expected = BatchId { epoch: entry.epoch, ..self.id(sequence) };
        let sound = |bytes: &Vec<u8>| match Batch::decode_id(bytes) {
            Ok(id) => id == expected,
            // Spooled before a downgrade: the consumer can read it.
            Err(error) => matches!(error, DecodeError::TooNew { version: ..16 }),
        };
        let bytes = self.read(sequence)?.ok().filter(sound);
        if bytes.is_none() {
            self.note_loss(sequence, GapCause::SpoolDamaged);
            self.save_state();
            let _ = self.folder.set_aside(sequence, &entry);
            self.delete(sequence);
        }
        bytes
    }

    fn delete(&mut self, sequence: i64) -> bool {
        let Some(entry) = self.entries.remove(&sequence) else { return false };
        self.used_bytes -= entry.disk_bytes;
        if self.unwritten.remove(&sequence).is_none()
            && let Err(error) = self.folder.remove(sequence, &entry)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot delete batch {sequence} from the spool: {error}");
        }
        true
    }

    fn save_state(&mut self) {
        if let Err(error) = self.folder.write_state(&mut self.state) {
            tracing::debug!("cannot save the spool's state: {error}");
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
