//! Delta tables: opening, reading, writing, and following one table from another.
//!
//! Invariants:
//! - A write lands whole or not at all, and only on top of the writes that its author saw.
//! - A step's position in its source is part of the commit that holds the step's rows.
//! - Data files are never deleted once their commit has been tried, since an error does not prove that it failed.
//! - A file that cannot be read fails the read, unless the reader asked to pass over it. Either way it is noted.
//!
//! It knows nothing of forecasts. A table is declared with [`table!`]. Of this crate, programs outside the
//! workspace can rely only on what `gatecast_jobs::lake` exports.
//!
//! The interface blocks. Call it from plain threads, never from an async task.

mod bad_files;
mod cell;
mod change_data;
mod change_feed;
mod checkpoint;
mod compact;
mod copies;
mod data_file;
mod encode;
mod error;
mod file_cache;
mod files;
mod filter;
mod follow;
mod lease;
mod listing;
mod log;
mod mend;
mod metadata;
mod pinned;
mod probe;
mod region;
mod row_groups;
mod salvage;
mod scan;
mod schema;
mod scratch;
mod snapshot;
mod source;
mod state;
mod store;
mod synced_disk;
mod upkeep;
mod write;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use object_store::ObjectStore;
use object_store::path::Path;
use tokio::runtime::Runtime;
use url::Url;

use bad_files::BadFiles;
pub use bad_files::{BadFile, PassOver, RecordedDamage};
pub use cell::{Blob, ByText, Cell, Text, Time};
pub use data_file::Encoded;
pub use deltalake::arrow;
use error::InTable;
pub use error::LakeError;
use file_cache::FileCache;
pub use files::{Bounds, Portion, StoredFile};
pub use filter::Filter;
pub use follow::{Follower, Position};
pub use lease::{Holder, Lease, Term};
pub use mend::{Contents, Finding, Recovery, Remedy, Rows};
pub use pinned::{Pins, StagedFile};
pub use region::{Region, Span};
pub use scan::Table;
pub use schema::{Column, Row, TableDef};
pub use snapshot::Snapshot;
use store::Waiter;
pub use store::{Location, joined};
pub use write::{Lane, Write, digest_mark};

pub(crate) type Result<T, E = LakeError> = std::result::Result<T, E>;

/// The true time, to the microsecond that tables keep.
#[allow(clippy::disallowed_methods, reason = "this is the one place that asks")]
pub fn wall_time() -> Time {
    chrono::SubsecRound::trunc_subsecs(chrono::Utc::now(), 6)
}

/// A folder or bucket of tables. It remembers the snapshot it last saw of each.
pub struct Lake {
    root: Url,
    store: Arc<dyn ObjectStore>,
    waiter: Waiter,
    keep_history: Duration,
    /// `None` leaves each table's change data feed as it is.
    change_feeds: Option<change_feed::ChangeFeeds>,
    creates_tables: bool,
    /// With these, tables are read as they were, and commits stay in memory.
    pins: Option<Pins>,
    /// Tables are read as far as they can be, and both files and commits stay in memory.
    is_salvaging: bool,
    pass_over: PassOver,
    bad_files: Arc<BadFiles>,
    /// Only for a bucket.
    file_cache: Option<Arc<FileCache>>,
    /// Commits are made only while this is held.
    lease: Option<Arc<Lease>>,
    /// Tables that open, and yet are known to have lost commits.
    refused: Mutex<HashMap<&'static str, BadFile>>,
    snapshots: Mutex<HashMap<&'static str, Arc<Snapshot>>>,
}

impl Lake {
    /// Opens the lake for jobs, which create tables as they need them.
    pub fn open(location: &Location, keep_history: Duration) -> Result<Self> {
        let (root, store) = location.connect()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .map_err(|source| LakeError::Io { what: "start threads".into(), source })?;
        let waiter =
            Waiter { runtime: Arc::new(runtime), is_on_disk: matches!(location, Location::Folder(_)) };
        Ok(Self {
            file_cache: (!waiter.is_on_disk).then(Arc::default),
            root,
            store,
            waiter,
            keep_history,
            change_feeds: None,
            creates_tables: true,
            pins: None,
            is_salvaging: false,
            pass_over: PassOver::Nothing,
            bad_files: Arc::default(),
            lease: None,
            refused: Mutex::default(),
            snapshots: Mutex::default(),
        })
    }

    /// The same lake for a reader: a missing table is [`LakeError::NoTable`].
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { creates_tables: false, ..self }
    }

    /// The same lake with no snapshot remembered, for work beside this one's.
    #[must_use]
    pub fn view(&self) -> Self {
        let (root, store, waiter) = (self.root.clone(), self.store.clone(), self.waiter.clone());
        let (pins, bad_files, file_cache) =
            (self.pins.clone(), self.bad_files.clone(), self.file_cache.clone());
        let (lease, change_feeds) = (self.lease.clone(), self.change_feeds.clone());
        let (refused, snapshots) = Default::default();
        Self {
            root,
            store,
            waiter,
            change_feeds,
            pins,
            bad_files,
            file_cache,
            lease,
            refused,
            snapshots,
            ..*self
        }
    }

    /// A view whose reads leave such files out.
    pub fn passing_over(&self, files: PassOver) -> Self {
        Self { pass_over: files, ..self.view() }
    }

    /// A read-only view that notes bad files apart from this lake, and leaves out those that `pass_over` covers.
    pub fn apart(&self, pass_over: PassOver) -> Self {
        Self { pass_over, bad_files: Arc::default(), file_cache: None, ..self.view().read_only() }
    }

    /// A `lake.uri` that means this lake from any folder.
    pub fn url(&self) -> &str {
        self.root.as_str()
    }

    /// False for a bucket.
    pub fn is_on_disk(&self) -> bool {
        self.waiter.is_on_disk
    }

    /// Where a table is.
    pub fn url_of(&self, def: &TableDef) -> Url {
        self.root.join(def.name).unwrap_or_else(|_| self.root.clone())
    }

    /// A path below the lake, as its store names it.
    fn path<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Result<Path> {
        let root =
            Path::from_url_path(self.root.path()).map_err(object_store::Error::from).in_table("lake")?;
        Ok(parts.into_iter().fold(root, Path::join))
    }

    fn commits_in_memory(&self) -> bool {
        self.pins.is_some() || self.is_salvaging
    }

    /// Routes every storage call through a wrapper, as fault tests do.
    #[doc(hidden)]
    #[must_use]
    pub fn wrap_store(self, wrap: impl FnOnce(Arc<dyn ObjectStore>) -> Arc<dyn ObjectStore>) -> Self {
        Self { store: wrap(self.store), ..self }
    }

    /// The table whose rows are `R`.
    pub fn table<R: Row>(&self) -> Result<Table<R>> {
        self.snapshot(R::TABLE).map(Table::new)
    }

    /// The wanted rows of a table, or none if nothing has created it yet.
    pub fn rows<R: Row>(&self, filter: &Filter) -> Result<Vec<R>> {
        if_exists(self.table::<R>())?.map_or(Ok(Vec::new()), |table| table.read(filter))
    }

    /// A table as last seen, with untyped rows.
    pub fn snapshot(&self, def: &'static TableDef) -> Result<Arc<Snapshot>> {
        if let Some(lost) = self.refused().get(def.name) {
            return Err(lost.clone().into());
        }
        if let Some(known) = self.remembered().get(def.name) {
            return Ok(known.clone());
        }
        let snapshot = Arc::new(Snapshot::open(self, def)?);
        self.remembered().insert(def.name, snapshot.clone());
        Ok(snapshot)
    }

    /// Makes the next use of each table see other processes' commits.
    pub fn refresh(&self) {
        if !self.commits_in_memory() {
            self.remembered().clear();
        }
    }

    /// The table with other processes' commits. It costs one request when there are none.
    pub fn current(&self, def: &'static TableDef) -> Result<Arc<Snapshot>> {
        let known = self.snapshot(def)?;
        if known.commit_actions(known.version() + 1)?.is_none() {
            return Ok(known);
        }
        self.remembered().remove(def.name);
        self.snapshot(def)
    }

    /// Opens tables side by side. One that fails reports its error when it is used.
    pub fn preload(&self, defs: &[&'static TableDef]) {
        self.waiter.side_by_side(defs, |def| drop(self.snapshot(def)));
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.waiter.runtime
    }

    fn refused(&self) -> MutexGuard<'_, HashMap<&'static str, BadFile>> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remembered(&self) -> MutexGuard<'_, HashMap<&'static str, Arc<Snapshot>>> {
        self.snapshots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` where the read failed only because nothing has created the table yet.
pub fn if_exists<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(LakeError::NoTable { .. }) => Ok(None),
        read => read.map(Some),
    }
}
