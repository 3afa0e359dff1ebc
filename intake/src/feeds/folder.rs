//! A folder that something else drops files into.
//!
//! The position is a time: every file whose status last changed by then has been read. That is the file system's
//! `ctime`, which a copy or a move cannot set back. So a file that has landed is only looked at in the listing, and a file
//! that changes is read again, whole. Leaving out what has landed is for whoever takes the batches.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use super::{BadFile, Batch, Closed, FeedError, Outlet, Part, Position, Request, digest};
use crate::{BadRow, Cause, Error, Measurement, Progress, Sink, SinkError, archive, files_in};

/// The change time up to which files have been read, in nanoseconds.
const THROUGH: &str = "through";
/// Stands for the files that changed in the [`MARGIN_NANOS`] up to then.
const RECENT: &str = "recent";
/// Stand for the folder with its profile, and for the config's assets.
const PROFILE: &str = "profile";
const ASSETS: &str = "assets";
/// The change time of the first file that had a bad row. Other assets may make that a good one.
const FIRST_BAD: &str = "first-bad";
/// Followed by the digest of the name of a file that is to be read again, even if it does not change.
const AGAIN: &str = "again.";

/// A listing takes time, and a network's file system may show a change late.
const MARGIN_NANOS: i64 = 60 * 1_000_000_000;
const DAY_NANOS: i64 = 86_400 * 1_000_000_000;
const MAX_FILES_AGAIN: usize = 1000;
const MAX_FILES_A_BATCH: usize = 2000;

#[derive(Debug, Clone)]
pub struct Folder {
    pub dir: PathBuf,
    /// What may be half written counts as complete once the file has not changed for this long.
    pub settle: Duration,
}

struct Entry {
    name: std::ffi::OsString,
    changed_nanos: i64,
    modified_seconds: i64,
    bytes: u64,
}

impl Entry {
    fn again_key(&self) -> String {
        format!("{AGAIN}{:x}", digest(self.name.as_encoded_bytes()))
    }

    fn version(&self) -> String {
        format!("{} bytes, modified at {}", self.bytes, self.modified_seconds)
    }
}

fn changed_nanos(file: &Metadata) -> i64 {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}

/// Stands for the files of a sorted listing that changed in the margin up to `through`.
fn recent(listing: &[Entry], through: i64) -> i64 {
    let [from, to] = [through.saturating_sub(MARGIN_NANOS), through]
        .map(|time| listing.partition_point(|file| file.changed_nanos <= time));
    let mix = |sum: u64, file: &Entry| {
        let numbers = [file.changed_nanos.cast_unsigned(), file.bytes];
        numbers
            .into_iter()
            .fold(sum, |sum, number| (sum.rotate_left(5) ^ number).wrapping_mul(0x517c_c1b7_2722_0a95))
    };
    (listing[from..to].iter().fold(1, mix) >> 1).cast_signed()
}

impl Folder {
    /// How many files it holds, and what the newest gives.
    pub fn try_newest(&self, request: &Request) -> Result<(usize, Batch), FeedError> {
        struct Nowhere;
        impl Outlet for Nowhere {
            fn deliver(&mut self, _: Batch) -> Result<(), Closed> {
                Ok(())
            }
        }
        let (listing, mut batch) = (self.list()?, Batch::default());
        if let Some(file) = listing.last() {
            batch.parts = self.read(file, request, &mut Position::new(), &mut batch, &mut Nowhere)?;
        }
        Ok((listing.len(), batch))
    }

    /// In the order of change.
    fn list(&self) -> Result<Vec<Entry>, FeedError> {
        let unreadable =
            |error: io::Error| FeedError::Source(format!("cannot read {}: {error}", self.dir.display()));
        let mut listing = Vec::new();
        for entry in self.dir.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = entry.file_name();
            if archive::is_hidden_or_unfinished(&name.to_string_lossy()) {
                continue;
            }
            // A link is new if either it or its file is.
            let found = entry.metadata().and_then(|own| {
                Ok((changed_nanos(&own), if own.is_symlink() { fs::metadata(entry.path())? } else { own }))
            });
            match found {
                Ok((linked, file)) if file.is_file() => listing.push(Entry {
                    name,
                    changed_nanos: changed_nanos(&file).max(linked),
                    modified_seconds: file.mtime(),
                    bytes: file.len(),
                }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    // It has no time to go by, so it is tried, and reported, in every run.
                    listing.push(Entry { name, changed_nanos: i64::MIN, modified_seconds: 0, bytes: 0 });
                }
                _ => {}
            }
        }
        listing.sort_unstable_by(|a, b| (a.changed_nanos, &a.name).cmp(&(b.changed_nanos, &b.name)));
        Ok(listing)
    }

    pub fn drain(&self, request: &Request, outlet: &mut dyn Outlet) -> Result<(), FeedError> {
        let listing = self.list()?;
        let (mut position, mut through) =
            (request.position.clone(), resume_from(request, &listing, &self.dir));
        let has_retries = position.keys().any(|key| key.starts_with(AGAIN));
        let is_due = |file: &&Entry| {
            file.changed_nanos > through
                || file.changed_nanos == i64::MIN
                || (has_retries && position.contains_key(&file.again_key()))
        };
        let due = Vec::from_iter(listing.iter().filter(is_due));
        if has_retries {
            let keys = std::collections::HashSet::<_>::from_iter(due.iter().map(|file| file.again_key()));
            position.retain(|key, _| !key.starts_with(AGAIN) || keys.contains(key));
        }
        position.extend(settings(request, &self.dir));
        let mut rest = &due[..];
        loop {
            let mut batch = Batch::default();
            let (mut taken, mut records, mut read) = (0, 0, Vec::new());
            // Files that changed in the same moment stay together, since the position cannot part them.
            while let Some(file) = rest.get(taken).filter(|file| {
                // A large file is delivered in pieces, which must not overtake the files before it.
                let is_small = file.bytes < request.max_records as u64;
                taken == 0
                    || (taken < MAX_FILES_A_BATCH && records < request.max_records && is_small)
                    || file.changed_nanos == rest[taken - 1].changed_nanos
            }) {
                outlet.keep_alive();
                let parts = self.read(file, request, &mut position, &mut batch, outlet)?;
                records +=
                    parts.iter().map(|(_, part)| part.good_records() + part.bad_rows.len()).sum::<usize>();
                read.push(((file.modified_seconds, &file.name), parts));
                (taken, through) = (taken + 1, through.max(file.changed_nanos));
            }
            if position.keys().filter(|key| key.starts_with(AGAIN)).count() > MAX_FILES_AGAIN {
                let first = batch.failures.first().map_or("they are still being written", String::as_str);
                return Err(FeedError::Source(format!(
                    "over {MAX_FILES_AGAIN} files cannot be read yet: {first}"
                )));
            }
            read.sort_by_key(|(order, _)| *order);
            rest = &rest[taken..];
            position.extend([(THROUGH.into(), through), (RECENT.into(), recent(&listing, through))]);
            let parts = read.into_iter().flat_map(|(_, parts)| parts).collect();
            let (waiting, is_last) = (Some(rest.len() as i64), rest.is_empty());
            outlet.deliver(Batch { parts, position: Some(position.clone()), waiting, is_last, ..batch })?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Returns the parts of a file, and notes in `position` and `batch` what else came of it.
    fn read(
        &self,
        file: &Entry,
        request: &Request,
        position: &mut Position,
        batch: &mut Batch,
        outlet: &mut dyn Outlet,
    ) -> Result<Vec<(String, Part)>, Closed> {
        let path = self.dir.join(&file.name);
        let is_settled =
            (request.now.timestamp() - file.modified_seconds).unsigned_abs() >= self.settle.as_secs();
        // Whatever is added while it is read has a later change time, and so is read next time.
        let whole_lines = if is_settled { Ok(file.bytes) } else { whole_lines(&path, file.bytes) };
        let members = whole_lines
            .map_err(|error| Cause::unreadable(error).at(&path, None))
            .and_then(|bytes| Ok((bytes, files_in(&path)?)));
        let (mut parts, mut errors, mut is_cut) = (Vec::new(), Vec::new(), false);
        match members {
            Err(error) => errors.push((file.name.to_string_lossy().into_owned(), error)),
            Ok((bytes, members)) => {
                is_cut = bytes < file.bytes;
                for member in members {
                    let name =
                        member.strip_prefix(&self.dir).unwrap_or(&member).to_string_lossy().into_owned();
                    match read_member(&member, &name, bytes, request, outlet) {
                        Ok(part) => parts.push((name, part)),
                        Err(Error::Sink(_)) => return Err(Closed),
                        Err(error) => errors.push((name, error)),
                    }
                }
            }
        }
        let (mut is_due_again, mut has_bad_rows) =
            (is_cut, parts.iter().any(|(_, part)| !part.bad_rows.is_empty()));
        for (name, error) in errors {
            let is_unfinished = is_cut
                || matches!(&error, Error::Input { cause, .. } if matches!(**cause, Cause::Damaged(_)));
            if error.is_unreadable() && path.try_exists().is_ok_and(|exists| !exists) {
                continue;
            } else if error.is_unreadable() {
                batch.failures.push(error.to_string());
                is_due_again = true;
            } else if is_unfinished && !is_settled {
                is_due_again = true;
            } else {
                batch.bad_files.push(BadFile { name, reason: error.to_string(), version: file.version() });
                has_bad_rows = true;
            }
        }
        if has_bad_rows {
            position
                .entry(FIRST_BAD.into())
                .and_modify(|first| *first = file.changed_nanos.min(*first))
                .or_insert(file.changed_nanos);
        }
        match is_due_again && file.changed_nanos != i64::MIN {
            true => position.insert(file.again_key(), 1),
            false => position.remove(&file.again_key()),
        };
        Ok(parts)
    }
}

fn settings(request: &Request, dir: &Path) -> [(String, i64); 2] {
    let reader = &request.reader;
    let profile = format!(
        "{} {} {}{}",
        dir.canonicalize().as_deref().unwrap_or(dir).display(),
        serde_json::json!(reader.profile.mapping),
        reader.profile.is_final,
        reader.profile.logger.as_flags()
    );
    [(PROFILE.into(), digest(profile)), (ASSETS.into(), digest(format!("{:?}", reader.assets)))]
}

/// Files that changed after this time are to be read.
fn resume_from(request: &Request, listing: &[Entry], dir: &Path) -> i64 {
    let known = |key: &str| request.position.get(key).copied();
    let [is_same_profile, is_same_assets] =
        settings(request, dir).map(|(key, value)| known(&key) == Some(value));
    let Some(mut through) = known(THROUGH).filter(|_| is_same_profile) else { return 0 };
    let now = request.now.timestamp_nanos_opt().unwrap_or(i64::MAX);
    if through - MARGIN_NANOS > now {
        // A clock has been set back, so new files have earlier times than those that were read.
        through = now - DAY_NANOS;
    } else if known(RECENT) != Some(recent(listing, through)) {
        through -= MARGIN_NANOS;
    }
    known(FIRST_BAD).filter(|_| !is_same_assets).map_or(through, |first| through.min(first - 1))
}

/// How many of a file's first `bytes` end with a line's end.
fn whole_lines(path: &Path, bytes: u64) -> io::Result<u64> {
    let (file, start) =
        (File::open(path)?, bytes.saturating_sub(gatecast_files::sheet::MAX_ROW_BYTES as u64));
    let mut tail = vec![0; (bytes - start) as usize];
    let read = file.read_at(&mut tail, start)?;
    let Some(last) = tail[..read].iter().rposition(|byte| matches!(byte, b'\n' | b'\r')) else {
        return Ok(start);
    };
    // In UTF-16 a zero follows.
    Ok(start + last as u64 + 1 + u64::from(tail[..read].get(last + 1) == Some(&0)))
}

fn read_member(
    path: &Path,
    name: &str,
    bytes: u64,
    request: &Request,
    outlet: &mut dyn Outlet,
) -> Result<Part, Error> {
    let mut sink = Chunks {
        part: Part::default(),
        max_records: request.max_records,
        has_overflowed: false,
        name: None,
        outlet,
    };
    let mut rest = request.reader.read_file(path, Some(bytes), &mut sink)?;
    if sink.has_overflowed {
        // Only now is it known that the file as a whole is sound.
        (sink.part, sink.name) = (Part::default(), Some(name));
        rest = request.reader.read_file(path, Some(bytes), &mut sink)?;
    }
    Ok(Part { samples: rest.samples, warnings: rest.warnings, ..sink.part })
}

/// Holds at most one micro-batch of a file.
struct Chunks<'a> {
    part: Part,
    max_records: usize,
    has_overflowed: bool,
    /// With the file's name, full parts are delivered, and leave the position as it is. Without it they are dropped.
    name: Option<&'a str>,
    outlet: &'a mut dyn Outlet,
}

impl Chunks<'_> {
    fn make_room(&mut self) -> Result<&mut Part, SinkError> {
        if self.part.measurements.len() + self.part.bad_rows.len() >= self.max_records {
            let part = std::mem::take(&mut self.part);
            self.has_overflowed = true;
            if let Some(name) = self.name {
                let batch = Batch { parts: vec![(name.into(), part)], ..Batch::default() };
                self.outlet.deliver(batch).map_err(FeedError::from)?;
            }
        }
        Ok(&mut self.part)
    }
}

impl Sink<Measurement> for Chunks<'_> {
    fn record(&mut self, record: Measurement) -> Result<(), SinkError> {
        self.make_room().map(|part| part.measurements.push(record))
    }

    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError> {
        self.make_room().map(|part| part.bad_rows.push(row))
    }

    fn progress(&mut self, _: Progress) {
        self.outlet.keep_alive();
    }
}
