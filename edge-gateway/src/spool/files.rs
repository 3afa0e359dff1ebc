//! The spool's folder.
//!
//! ```text
//! SEQUENCE_EPOCH_START_END.batch   one batch, as published; START and END are Unix seconds
//! state.json                       the next sequence, the end of the last window, and gaps not yet sent
//! receipted/                       batches that have their receipt
//! damaged/                         files that failed their checksum
//! lock                             held while a gateway runs
//! ```

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::SpoolError;
use crate::durable;

const DAMAGED_FOLDER: &str = "damaged";
/// Limits the damaged files that are kept, so that they cannot fill a failing card.
pub(super) const MOST_DAMAGED_FILES_KEPT: usize = 100;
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

/// The files that are found when the spool is opened.
#[derive(Debug, Default)]
pub(super) struct Listing {
    pub batches: Vec<(i64, Entry)>,
    /// Files that end in `.batch`, under a name that the gateway does not give.
    pub misnamed: Vec<PathBuf>,
}

#[derive(Debug)]
pub(super) struct Folder {
    pub path: PathBuf,
    _locks: Vec<File>,
}

impl Folder {
    /// Locks the folder itself, which works even if the lock file belongs to another user. The lock file is also
    /// locked where possible, because the first release checks only that.
    pub fn lock(path: &Path) -> Result<Self, SpoolError> {
        let io_error = |error| SpoolError::Io { path: path.to_owned(), error };
        fs::create_dir_all(path).map_err(io_error)?;
        // A card that has turned read-only can still be locked, and the gateway then works from memory.
        let mut locks = vec![File::open(path).map_err(io_error)?];
        locks.extend(File::open(path.join("lock")).or_else(|_| File::create(path.join("lock"))));
        match locks.iter().try_for_each(File::try_lock) {
            Ok(()) => Ok(Self { path: path.to_owned(), _locks: locks }),
            Err(TryLockError::WouldBlock) => Err(SpoolError::InUse(path.to_owned())),
            Err(TryLockError::Error(error)) => Err(io_error(error)),
        }
    }

    /// Lists the batches, and removes what an interrupted write left.
    pub fn recover(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for file in fs::read_dir(&self.path)? {
            let file = file?;
            match (parse(&file), file.path()) {
                (Some(batch), _) => listing.batches.push(batch),
                (None, path) if has_extension(&path, "batch") => listing.misnamed.push(path),
                (None, path) if has_extension(&path, durable::PARTIAL) => remove(&path),
                (None, _) => {}
            }
        }
        Ok(listing)
    }

    /// The disk space that is available to the gateway, if the file system reports it.
    pub fn free_bytes(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub fn path_of(&self, sequence: i64, entry: &Entry) -> PathBuf {
        self.path.join(name(sequence, entry))
    }

    pub fn write(&self, sequence: i64, entry: &Entry, bytes: &[u8]) -> io::Result<()> {
        durable::write(&self.path_of(sequence, entry), bytes, durable::READABLE)
    }

    /// True only if the spool is there, and `path` is certainly not.
    pub fn lacks(&self, path: &Path) -> bool {
        self.path.is_dir() && path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    /// For a file that is known to be damaged. If it cannot be moved, it stays where it is.
    pub fn set_aside(&self, path: &Path) {
        let damaged = self.path.join(DAMAGED_FOLDER);
        let moved = fs::create_dir_all(&damaged).and_then(|()| {
            if list(&damaged)?.len() >= MOST_DAMAGED_FILES_KEPT {
                tracing::warn!("{} is full, so the damaged {} is deleted", damaged.display(), path.display());
                return fs::remove_file(path);
            }
            fs::rename(path, damaged.join(path.file_name().unwrap_or_default()))
        });
        if let Err(error) = moved {
            tracing::warn!("cannot set {} aside: {error}", path.display());
        }
    }

    /// Moves intact files from `damaged/` back into the spool. The first release also put files there that it had
    /// merely failed to read.
    pub fn take_back(&self, is_damaged: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        for file in list(&self.path.join(DAMAGED_FOLDER))? {
            let home = self.path.join(file.file_name());
            let is_known_damaged = || fs::read(file.path()).is_ok_and(|bytes| is_damaged(&bytes));
            if parse(&file).is_some() && self.lacks(&home) && !is_known_damaged() {
                fs::rename(file.path(), home)?;
            }
        }
        Ok(())
    }
}

/// The number of batches in a spool that is not open, and the bytes that they take.
pub(crate) fn measure(path: &Path) -> io::Result<(u64, u64)> {
    let entries = list(path)?.into_iter().filter_map(|file| parse(&file));
    Ok(entries.fold((0, 0), |(batches, bytes), (_, entry)| (batches + 1, bytes + entry.disk_bytes)))
}

/// A folder that was never made has no files. Any other failure is an error.
pub(super) fn read_dir(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<fs::DirEntry>> + use<>> {
    let files = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        files => Some(files?),
    };
    Ok(files.into_iter().flatten())
}

fn list(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    read_dir(folder)?.collect()
}

/// The deletion is not synced. If it fails or a power cut undoes it, the batch is just sent again.
pub(super) fn remove(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && error.kind() != ErrorKind::NotFound
    {
        tracing::warn!("cannot delete {}: {error}", path.display());
    }
}

pub(super) fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

pub(super) fn disk_bytes(length: u64) -> u64 {
    length.max(1).next_multiple_of(BLOCK_BYTES)
}

pub(super) fn name(sequence: i64, entry: &Entry) -> String {
    format!("{sequence:010}_{}_{}_{}.batch", entry.epoch, entry.start.timestamp(), entry.end.timestamp())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

fn parse(file: &fs::DirEntry) -> Option<(i64, Entry)> {
    parse_as(file.file_name().to_str()?, file)
}

/// `None` only if `text` is not what [`name`] gives.
pub(super) fn parse_as(text: &str, file: &fs::DirEntry) -> Option<(i64, Entry)> {
    let numbers = text.strip_suffix(".batch")?.split('_').map(|number| number.parse().ok());
    let [sequence, epoch, start, end] = numbers.collect::<Option<Vec<i64>>>()?.try_into().ok()?;
    let entry = Entry {
        epoch,
        start: DateTime::from_timestamp(start, 0)?,
        end: DateTime::from_timestamp(end, 0)?,
        // A file whose size cannot be read is still listed. The error is reported when the file is read.
        disk_bytes: file.metadata().map_or(BLOCK_BYTES, |metadata| disk_bytes(metadata.len())),
    };
    (name(sequence, &entry) == text).then_some((sequence, entry))
}
