//! `_lease/`: which process leads the work on a lake.
//!
//! A lease is held for a term, and each term is a file named by its number. A term is claimed by creating its file,
//! which only one process can do. The holder then writes that file again and again, to show that it is alive. The
//! highest number leads.
//!
//! No two machines' clocks are compared: a process that waits takes over once it has seen no change for long enough.
//! Commits keep racing jobs correct without a lease. What a lease adds is that a holder which was frozen, and has been
//! replaced, commits nothing when it wakes.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};

use crate::error::InTable;
use crate::{Lake, LakeError, Result};

const FOLDER: &str = "_lease";

/// The contents of a term's file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub host: String,
    pub process_id: u32,
    /// It has the lock that goes with its process, so finding that lock free shows that it has died.
    pub has_lock: bool,
    renewals: u64,
    /// It has stopped, and another may take over at once.
    pub released: bool,
}

impl Holder {
    pub fn this_process(host: String, has_lock: bool) -> Self {
        Self { host, process_id: std::process::id(), has_lock, renewals: 0, released: false }
    }
}

/// The newest term, as it was read. Two are equal if nothing was renewed or claimed between them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Term {
    /// Zero if there has been none.
    pub number: u64,
    contents: Bytes,
}

impl Term {
    /// `None` if there has been no term, or its file is damaged.
    pub fn holder(&self) -> Option<Holder> {
        serde_json::from_slice(&self.contents).ok()
    }
}

/// One process's hold on a term.
pub struct Lease {
    lake: Lake,
    number: u64,
    /// No one takes over within this of a renewal.
    trusted_for: Duration,
    holder: Mutex<Holder>,
    /// When it was last known to lead, by both clocks, since `Instant` stands still while a machine is suspended.
    /// `None` once it is over.
    confirmed_at: Mutex<Option<(Instant, SystemTime)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn both_clocks() -> (Instant, SystemTime) {
    (Instant::now(), SystemTime::now())
}

impl Lake {
    fn term_path(&self, number: u64) -> Result<Path> {
        self.path([FOLDER, &format!("{number}.json")])
    }

    fn term_numbers(&self) -> Result<Vec<u64>> {
        let files = self.waiter.wait(self.store.list(Some(&self.path([FOLDER])?)).try_collect::<Vec<_>>());
        let number = |path: &Path| path.filename()?.strip_suffix(".json")?.parse().ok();
        Ok(files.in_table(FOLDER)?.iter().filter_map(|file| number(&file.location)).collect())
    }

    fn put_term(&self, number: u64, holder: &Holder, mode: PutMode) -> Result<bool> {
        let (path, contents) = (self.term_path(number)?, serde_json::to_vec(holder).in_table(FOLDER)?);
        match self.waiter.wait(self.store.put_opts(&path, contents.into(), mode.into())) {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            put => put.map(|_| true).in_table(FOLDER),
        }
    }

    pub fn newest_term(&self) -> Result<Term> {
        let Some(number) = self.term_numbers()?.into_iter().max() else { return Ok(Term::default()) };
        let path = self.term_path(number)?;
        match self.waiter.wait(async { self.store.get(&path).await?.bytes().await }) {
            // A successor has just cleared it, and the next look finds that one.
            Err(object_store::Error::NotFound { .. }) => Ok(Term { number, contents: Bytes::new() }),
            read => Ok(Term { number, contents: read.in_table(FOLDER)? }),
        }
    }

    /// Claims the term after this one. `None` if another process was quicker.
    pub fn claim_after(&self, term: &Term, holder: Holder, trusted_for: Duration) -> Result<Option<Lease>> {
        let (number, claimed_at) = (term.number.saturating_add(1), both_clocks());
        if !self.put_term(number, &holder, PutMode::Create)? {
            return Ok(None);
        }
        // The number may have been used and cleared long ago, if this process was frozen since it looked.
        let numbers = self.term_numbers()?;
        if numbers.iter().any(|other| *other > number) {
            return Ok(None);
        }
        for past in numbers.into_iter().filter(|other| *other < number) {
            if let Err(error) = self.waiter.wait(self.store.delete(&self.term_path(past)?)) {
                tracing::debug!("term {past} is left for the next holder to clear: {error}");
            }
        }
        let (holder, confirmed_at) = (holder.into(), Some(claimed_at).into());
        Ok(Some(Lease { lake: self.view(), number, trusted_for, holder, confirmed_at }))
    }

    /// A view whose commits fail with [`LakeError::LeaseLost`] once that lease is over.
    #[must_use]
    pub fn under(&self, lease: Arc<Lease>) -> Self {
        Self { lease: Some(lease), ..self.view() }
    }

    /// Fails if this view is under a lease that is over.
    pub fn check_lease(&self) -> Result<()> {
        self.lease.as_ref().map_or(Ok(()), |lease| lease.check())
    }
}

impl Lease {
    /// Costs no request while the lease is being renewed.
    fn check(&self) -> Result<()> {
        let (steady, wall) = lock(&self.confirmed_at).ok_or(LakeError::LeaseLost)?;
        let is_recent = |age: Duration| age < self.trusted_for;
        if is_recent(steady.elapsed()) && wall.elapsed().is_ok_and(is_recent) {
            return Ok(());
        }
        self.confirm()
    }

    /// Looks for a successor.
    pub fn confirm(&self) -> Result<()> {
        let has_successor = self.lake.term_numbers()?.into_iter().any(|number| number > self.number);
        let mut confirmed_at = lock(&self.confirmed_at);
        confirmed_at.take_if(|_| has_successor);
        confirmed_at.map(drop).ok_or(LakeError::LeaseLost)
    }

    /// Shows that the holder is alive, unless it has been replaced.
    pub fn renew(&self, has_lock: bool) -> Result<()> {
        let started_at = both_clocks();
        self.confirm()?;
        self.write(|holder| (holder.renewals, holder.has_lock) = (holder.renewals + 1, has_lock))?;
        // After a gap, a successor may have come between the look and the write.
        if self.check().is_ok() {
            lock(&self.confirmed_at).iter_mut().for_each(|at| *at = started_at);
        }
        Ok(())
    }

    /// Ends the term, so that a standby need not wait.
    pub fn release(&self) -> Result<()> {
        let was_held = lock(&self.confirmed_at).take().is_some();
        if was_held { self.write(|holder| holder.released = true) } else { Ok(()) }
    }

    pub fn is_over(&self) -> bool {
        lock(&self.confirmed_at).is_none()
    }

    fn write(&self, change: impl FnOnce(&mut Holder)) -> Result<()> {
        let mut holder = lock(&self.holder);
        change(&mut holder);
        self.lake.put_term(self.number, &holder, PutMode::Overwrite).map(drop)
    }
}
