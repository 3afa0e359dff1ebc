//! Reading the spool's files, and what becomes of one that cannot be used.
//!
//! Only a file that was read and fails its checksum is damaged. Any other is deferred: it stays on the card,
//! outside the cap and out of the other batches' way, and is named in the status until a retry succeeds.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use gatecast_wire::{Batch, BatchId, DecodeError, GapCause, UnreadableFiles};

use super::Spool;
use super::files::Entry;
use super::state::State;

/// The time limit for one round of retries. A failing card can be slow over each file, and the spool is locked
/// meanwhile.
const LONGEST_RETRY: Duration = Duration::from_millis(200);
/// The magic bytes, the version and the checksum.
const PREFIX_BYTES: usize = 8;
/// A higher version is likelier to be a flipped bit, which the checksum does not cover, than a later release.
const LAST_PLAUSIBLE_VERSION: u8 = 15;

/// A batch that cannot be sent for now.
#[derive(Debug, Clone, Copy)]
pub(super) struct Deferred {
    pub sequence: i64,
    pub entry: Entry,
    /// False if the file is fine, and only waits because a batch of another epoch has the same sequence, as after a
    /// restore.
    is_faulty: bool,
}

enum Fault {
    Damaged,
    /// Someone has deleted it.
    Gone,
    Unusable(String),
}

pub(super) fn is_damaged(bytes: &[u8]) -> bool {
    bytes.len() < PREFIX_BYTES
        || matches!(Batch::decode_id(bytes), Err(DecodeError::Checksum | DecodeError::NotABatch))
}

impl Spool {
    /// Adds a file of the spool to the backlog.
    pub(super) fn admit(&mut self, sequence: i64, entry: Entry) {
        match self.entries.get(&sequence) {
            None => {
                self.entries.insert(sequence, entry);
                self.used_bytes += entry.disk_bytes;
            }
            Some(other) if other.epoch == entry.epoch => {}
            Some(_) => self.deferred.push_back(Deferred { sequence, entry, is_faulty: false }),
        }
    }

    /// Admits a file that was found on opening. It is only opened, so that a long backlog starts quickly.
    pub(super) fn admit_if_readable(&mut self, sequence: i64, entry: Entry) {
        match File::open(self.folder.path_of(sequence, &entry)) {
            Ok(_) => self.admit(sequence, entry),
            Err(error) => self.handle(sequence, entry, Fault::Unusable(error.to_string())),
        }
    }

    /// The bytes of a batch. If they cannot be had or used, the batch leaves the backlog.
    pub(super) fn read_checked(&mut self, sequence: i64) -> Option<Vec<u8>> {
        let entry = *self.entries.get(&sequence)?;
        if let Some(bytes) = self.unwritten.get(&sequence) {
            return Some(bytes.clone());
        }
        match self.read_file(sequence, &entry) {
            Ok(bytes) => return Some(bytes),
            Err(fault) => self.handle(sequence, entry, fault),
        }
        self.forget(sequence);
        None
    }

    /// Tries again whatever could not be read or written. True if the backlog or the status has changed.
    pub fn retry(&mut self) -> bool {
        let summary = |spool: &Self| {
            (
                spool.entries.len(),
                spool.unwritten.len(),
                spool.unreadable().map(|unreadable| unreadable.files),
            )
        };
        let before = summary(self);
        self.receipted.list();
        self.misnamed.retain(|path| !self.folder.lacks(path));
        if self.state_read_error.is_some()
            && let Ok(earlier) = State::read(&self.folder)
        {
            self.state.merge(earlier);
            self.state_read_error = None;
            self.save_state();
        }
        self.write_unwritten();

        let started = Instant::now();
        for _ in 0..self.deferred.len() {
            let Some(batch @ Deferred { sequence, entry, .. }) = self.deferred.pop_front() else { break };
            if !batch.is_faulty && self.contains(sequence) {
                self.deferred.push_back(batch);
                continue;
            }
            match self.read_file(sequence, &entry) {
                Ok(_) => self.admit(sequence, entry),
                Err(fault) => self.handle(sequence, entry, fault),
            }
            if started.elapsed() > LONGEST_RETRY {
                break;
            }
        }
        if self.deferred.iter().all(|batch| !batch.is_faulty) && self.batch_read_error.take().is_some() {
            tracing::info!("every batch in the spool can be read again");
        }
        summary(self) != before
    }

    pub(super) fn unreadable(&self) -> Option<UnreadableFiles> {
        let misnamed = self
            .misnamed
            .first()
            .map(|path| format!("{}: not a name that the gateway gives", path.display()));
        let others = [self.state_read_error.as_ref(), self.receipted.error()].into_iter().flatten();
        let batches = self.deferred.iter().filter(|batch| batch.is_faulty).count();
        let files = batches + others.clone().count() + self.misnamed.len();
        let error = self.batch_read_error.iter().chain(others).chain(&misnamed).next()?;
        Some(UnreadableFiles::new(files as u64, error.clone()))
    }

    fn read_file(&self, sequence: i64, entry: &Entry) -> Result<Vec<u8>, Fault> {
        let path = self.folder.path_of(sequence, entry);
        let bytes = fs::read(&path).map_err(|error| match self.folder.lacks(&path) {
            true => Fault::Gone,
            false => Fault::Unusable(error.to_string()),
        })?;
        match Batch::decode_id(&bytes) {
            Ok(id) if id == (BatchId { epoch: entry.epoch, ..self.id(sequence) }) => Ok(bytes),
            // A receipt would name the id inside the file, and so could never clear it from the backlog.
            Ok(id) => {
                Err(Fault::Unusable(format!("it holds batch {id}, which does not belong under that name")))
            }
            // Spooled before a downgrade. The consumer can read it, but this release cannot split it.
            Err(DecodeError::TooNew { version: ..=LAST_PLAUSIBLE_VERSION })
                if (PREFIX_BYTES..=self.limits.max_batch_bytes).contains(&bytes.len()) =>
            {
                Ok(bytes)
            }
            Err(_) if is_damaged(&bytes) => Err(Fault::Damaged),
            Err(error) => Err(Fault::Unusable(error.to_string())),
        }
    }

    fn handle(&mut self, sequence: i64, entry: Entry, fault: Fault) {
        let path = self.folder.path_of(sequence, &entry);
        if let Fault::Unusable(error) = fault {
            let error = format!("{}: {error}", path.display());
            if self.batch_read_error.is_none() {
                tracing::warn!("cannot use {error}; such files are kept, and tried again");
            }
            self.batch_read_error = Some(error);
            return self.deferred.push_back(Deferred { sequence, entry, is_faulty: true });
        }
        self.note_loss(sequence, &entry, GapCause::SpoolDamaged);
        self.save_state();
        if matches!(fault, Fault::Damaged) {
            self.folder.set_aside(&path);
        }
    }
}
