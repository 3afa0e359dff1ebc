//! The spool's folder.
//!
//! ```text
//! SEQUENCE_EPOCH_START_END.batch   one batch, as published; START and END are Unix seconds
//! state.json                       the next sequence, the end of the last window, and gaps not yet sent
//! damaged/                         files that failed their checksum
//! lock                             held while a gateway runs
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use gatecast_wire::Gap;
use serde::{Deserialize, Serialize};

use super::SpoolError;
use crate::durable;

const STATE_FILE: &str = "state.json";
const STATE_VERSION: u32 = 1;
const DAMAGED_FOLDER: &str = "damaged";
const MOST_DAMAGED_FILES_KEPT: usize = 100;
/// A file takes whole blocks of the card, so the cap counts those.
pub(super) const BLOCK_BYTES: u64 = 4096;

/// What is known of a batch without reading it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    pub epoch: i64,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub disk_bytes: u64,
}

/// Only a convenience: with a new epoch at each start, losing it loses no batch and repeats no id.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    version: u32,
    pub next_sequence: i64,
    pub closed_through: Option<DateTime<Utc>>,
    pub gaps: Vec<Gap>,
}

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self, SpoolError> {
        let io_error = |error| SpoolError::Io { path: path.to_owned(), error };
        fs::create_dir_all(path).map_err(io_error)?;
        // A card that has turned read-only can still be locked, and the gateway then works from memory.
        let lock =
            File::open(path.join("lock")).or_else(|_| File::create(path.join("lock"))).map_err(io_error)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(SpoolError::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(io_error(error)),
        }
    }

    /// Lists the batches, and removes what an interrupted write left.
    pub fn recover(&self) -> Result<BTreeMap<i64, Entry>, SpoolError> {
        let io_error = |error| SpoolError::Io { path: self.path.clone(), error };
        let mut entries = BTreeMap::new();
        for file in fs::read_dir(&self.path).map_err(io_error)? {
            let file = file.map_err(io_error)?;
            if file.path().extension().is_some_and(|extension| extension == durable::PARTIAL) {
                let _ = fs::remove_file(file.path());
            } else {
                entries.extend(parse(&file));
            }
        }
        Ok(entries)
    }

    /// What the disk still has for the gateway, if it says.
    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn read_state(&self) -> Result<State, SpoolError> {
        let bytes = fs::read(self.path.join(STATE_FILE)).unwrap_or_default();
        let state: State = serde_json::from_slice(&bytes).unwrap_or_default();
        if state.version > STATE_VERSION { Err(SpoolError::TooNew(self.path.clone())) } else { Ok(state) }
    }

    pub fn write_state(&self, state: &mut State) -> io::Result<()> {
        state.version = STATE_VERSION;
        durable::write(&self.path.join(STATE_FILE), &serde_json::to_vec(state)?, durable::READABLE)
    }

    pub fn write(&self, sequence: i64, entry: &Entry, bytes: &[u8]) -> io::Result<()> {
        durable::write(&self.path.join(name(sequence, entry)), bytes, durable::READABLE)
    }

    pub fn read(&self, sequence: i64, entry: &Entry) -> io::Result<Vec<u8>> {
        fs::read(self.path.join(name(sequence, entry)))
    }

    /// Not synced: a batch that comes back after a power cut is only sent twice.
    pub fn remove(&self, sequence: i64, entry: &Entry) -> io::Result<()> {
        fs::remove_file(self.path.join(name(sequence, entry)))
    }

    pub fn set_aside(&self, sequence: i64, entry: &Entry) -> io::Result<()> {
        let (damaged, name) = (self.path.join(DAMAGED_FOLDER), name(sequence, entry));
        fs::create_dir_all(&damaged)?;
        if fs::read_dir(&damaged)?.count() >= MOST_DAMAGED_FILES_KEPT {
            return self.remove(sequence, entry);
        }
        fs::rename(self.path.join(&name), damaged.join(name))
    }
}

/// The number of batches in a spool that is not open, and the bytes that they take.
pub(crate) fn measure(path: &Path) -> (u64, u64) {
    let entries = fs::read_dir(path).into_iter().flatten().flatten().filter_map(|file| parse(&file));
    entries.fold((0, 0), |(batches, bytes), (_, entry)| (batches + 1, bytes + entry.disk_bytes))
}

pub(super) fn disk_bytes(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK_BYTES)
}

fn name(sequence: i64, entry: &Entry) -> String {
    format!("{sequence:010}_{}_{}_{}.batch", entry.epoch, entry.start.timestamp(), entry.end.timestamp())
}

fn parse(file: &fs::DirEntry) -> Option<(i64, Entry)> {
    let file_name = file.file_name().into_string().ok()?;
    let numbers = file_name.strip_suffix(".batch")?.split('_').map(|number| number.parse().ok());
    let [sequence, epoch, start, end] = numbers.collect::<Option<Vec<i64>>>()?.try_into().ok()?;
    let entry = Entry {
        epoch,
        start: DateTime::from_timestamp(start, 0)?,
        end: DateTime::from_timestamp(end, 0)?,
        disk_bytes: disk_bytes(file.metadata().ok()?.len()),
    };
    Some((sequence, entry))
}
