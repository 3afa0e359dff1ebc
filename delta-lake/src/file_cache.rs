//! The ends of the data files that were last read from a bucket, or written to it.
//!
//! A step reads what the step before has just written, and reads a file again to rewrite it. A data file never
//! changes, so each of those round trips can be saved.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::data_file::DataFile;
use crate::source::{Source, TAIL_BYTES};
use crate::{Filter, Lake, Snapshot, Span};

const MAX_BYTES: usize = 32 << 20;
/// Fetching more ahead would push the first of them out before they were read.
const MOST_FETCHED_AHEAD: usize = MAX_BYTES / TAIL_BYTES as usize / 4;

#[derive(Default)]
pub(crate) struct FileCache(Mutex<Held>);

#[derive(Default)]
struct Held {
    tails: HashMap<(&'static str, String), Bytes>,
    bytes: usize,
}

impl FileCache {
    fn held(&self) -> MutexGuard<'_, Held> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self, table: &'static str, path: &str) -> Option<Bytes> {
        self.held().tails.get(&(table, path.into())).cloned()
    }

    /// A file that is restored keeps its name.
    pub(crate) fn forget(&self, table: &'static str, path: &str) {
        self.held().tails.remove(&(table, path.into()));
    }

    /// A full cache starts again: what a run needs is a small part of it.
    pub(crate) fn put(&self, table: &'static str, path: &str, tail: &Bytes) {
        if tail.len() > MAX_BYTES / 4 {
            return;
        }
        let mut held = self.held();
        if held.bytes + tail.len() > MAX_BYTES {
            *held = Held::default();
        }
        held.bytes += tail.len();
        held.tails.insert((table, path.into()), tail.clone());
    }
}

impl Lake {
    /// On a bucket, fetches the ends of the files with rows in each span, so that reading them waits only once.
    pub fn fetch_ahead(&self, wanted: &[(Span, Arc<Snapshot>)]) {
        if self.file_cache.is_some() {
            self.waiter.side_by_side(wanted, |(span, table)| table.fetch_ahead(&Filter::during(*span)));
        }
    }
}

impl Snapshot {
    pub(crate) fn fetch_ahead(&self, filter: &Filter) {
        if self.file_cache.is_some() {
            self.fetch_files_ahead(&self.files_for(filter));
        }
    }

    pub(crate) fn fetch_files_ahead(&self, files: &[&DataFile]) {
        let Some(cache) = &self.file_cache else { return };
        let missing = files.iter().filter(|file| cache.get(self.def.name, &file.path).is_none());
        let missing: Vec<_> = missing.take(MOST_FETCHED_AHEAD).collect();
        // A file that fails is fetched again by its read, which reports it.
        self.waiter.side_by_side(&missing, |file| {
            self.location(file).is_ok_and(|path| Source::open(self, file, &path, TAIL_BYTES).is_ok())
        });
    }
}
