//! Batches that have their receipt, kept in case the lake loses them.
//!
//! Their age is measured by a count of the seconds that the gateway has recorded, not by the clock, so setting the
//! clock cannot expire them. A file's name is the count when its receipt came, `_`, and the batch's own name. After a
//! restart the count resumes from the highest name, which can only make files last longer.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gatecast_wire::ReceiptedBatches;

use super::files::{self, Entry, Folder};

const SECONDS_A_DAY: f64 = 86_400.0;

/// Orders batches by their receipt. The earliest is the likeliest to be in a backup, and goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    recorded_seconds: u64,
    pub sequence: i64,
    epoch: i64,
}

#[derive(Debug)]
pub(super) struct Receipted {
    path: PathBuf,
    keep: Duration,
    recorded_seconds: u64,
    entries: BTreeMap<Key, Entry>,
    bytes: u64,
    is_listed: bool,
    /// Why the folder could not be used the last time.
    error: Option<String>,
}

impl Receipted {
    /// Reads names and sizes, and no file.
    pub fn open(spool: &Folder, keep: Duration) -> Self {
        let mut receipted = Self {
            path: spool.path.join("receipted"),
            keep,
            recorded_seconds: 0,
            entries: BTreeMap::new(),
            bytes: 0,
            is_listed: false,
            error: None,
        };
        receipted.list();
        receipted
    }

    /// Lists the folder, unless that has been done. False if it cannot be.
    pub fn list(&mut self) -> bool {
        if !self.is_listed {
            let listed = files::read_dir(&self.path)
                .and_then(|files| files.filter_map(|file| file.map(parse).transpose()).collect());
            if let Some(entries) = self.noting(listed) {
                (self.entries, self.is_listed) = (entries, true);
                self.bytes = self.entries.values().map(|entry| entry.disk_bytes).sum();
                self.recorded_seconds =
                    self.entries.last_key_value().map_or(0, |(key, _)| key.recorded_seconds);
                self.age(0);
            }
        }
        self.is_listed
    }

    /// Moves a batch's file here. One that cannot be kept is deleted, since the lake has it.
    pub fn keep(&mut self, file: &Path, sequence: i64, entry: Entry) {
        if self.keep.is_zero() || !self.is_listed {
            return files::remove(file);
        }
        let key = Key { recorded_seconds: self.recorded_seconds, sequence, epoch: entry.epoch };
        let (folder, kept) = (self.path.clone(), self.path_of(key, &entry));
        let moved = self.yielding_room(|| fs::create_dir_all(&folder).and_then(|()| fs::rename(file, &kept)));
        if self.noting(moved).is_none() {
            files::remove(file);
        } else if self.entries.insert(key, entry).is_none() {
            self.bytes += entry.disk_bytes;
        }
    }

    /// Moves a batch's file back to the spool. `Some(false)` if it has been deleted, and `None` on a failure.
    pub fn give_back(&mut self, key: Key, entry: &Entry, spool: &Folder) -> Option<bool> {
        let kept = self.path_of(key, entry);
        let is_there = !spool.lacks(&kept);
        if is_there {
            self.noting(fs::rename(kept, spool.path_of(key.sequence, entry)))?;
        }
        self.bytes -= self.entries.remove(&key).map_or(0, |entry| entry.disk_bytes);
        Some(is_there)
    }

    /// Makes what [`Self::give_back`] did survive a power cut.
    pub fn sync(&mut self, spool: &Folder) -> Option<()> {
        let synced = [&spool.path, &self.path].into_iter().try_for_each(|path| File::open(path)?.sync_all());
        self.noting(synced)
    }

    /// Advances the count of recorded time by one window, and deletes the batches that have expired.
    pub fn age(&mut self, seconds: u64) {
        self.recorded_seconds = self.recorded_seconds.saturating_add(seconds);
        while self.entries.first_key_value().is_some_and(|(key, _)| {
            Duration::from_secs(self.recorded_seconds - key.recorded_seconds) >= self.keep
        }) {
            self.delete_earliest();
        }
    }

    pub fn shrink_to(&mut self, bytes: u64) {
        while self.bytes > bytes && self.delete_earliest() {}
    }

    /// Deletes batches for as long as `write` finds the disk full.
    pub fn yielding_room(&mut self, mut write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        loop {
            match write() {
                Err(error) if files::is_disk_full(&error) && self.delete_earliest() => {}
                written => return written,
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, Entry)> {
        self.entries.iter().map(|(key, entry)| (*key, *entry))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn error(&self) -> Option<&String> {
        self.error.as_ref()
    }

    pub fn status(&self) -> ReceiptedBatches {
        let from = self.entries.values().map(|entry| entry.start).min();
        ReceiptedBatches::new(
            self.entries.len() as u64,
            self.bytes,
            self.keep.as_secs_f64() / SECONDS_A_DAY,
            from,
        )
    }

    fn delete_earliest(&mut self) -> bool {
        let Some((key, entry)) = self.entries.pop_first() else { return false };
        files::remove(&self.path_of(key, &entry));
        self.bytes -= entry.disk_bytes;
        true
    }

    fn path_of(&self, key: Key, entry: &Entry) -> PathBuf {
        self.path.join(format!("{}_{}", key.recorded_seconds, files::name(key.sequence, entry)))
    }

    /// Remembers a failure for the status. The next success clears it.
    fn noting<T>(&mut self, outcome: io::Result<T>) -> Option<T> {
        let error = outcome.as_ref().err().map(|error| format!("{}: {error}", self.path.display()));
        if let Some(error) = error.as_ref().filter(|_| error != self.error) {
            tracing::warn!("cannot keep or resend receipted batches: {error}");
        }
        self.error = error;
        outcome.ok()
    }
}

fn parse(file: fs::DirEntry) -> Option<(Key, Entry)> {
    let name = file.file_name();
    let (recorded_seconds, batch_name) = name.to_str()?.split_once('_')?;
    let (sequence, entry) = files::parse_as(batch_name, &file)?;
    Some((Key { recorded_seconds: recorded_seconds.parse().ok()?, sequence, epoch: entry.epoch }, entry))
}
