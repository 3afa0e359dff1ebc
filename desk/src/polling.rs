//! Polls a table for new commits.

use std::time::{Duration, Instant};

use gatecast_jobs::lake::{Lake, LakeError, TableDef, if_exists};

/// A poll asks only for the next commit, and so misses a table that was restored or recreated. Reopening finds that.
const REOPEN_EVERY: Duration = Duration::from_secs(5);
/// A bucket charges for each request, and reopening takes several.
const BUCKET_REOPEN_EVERY: Duration = Duration::from_secs(120);

pub(crate) struct TablePoller {
    def: &'static TableDef,
    lake: Lake,
    /// The least time between two polls, and between two openings.
    interval: Duration,
    reopen_every: Duration,
    polled: Option<Instant>,
    opened: Instant,
    /// The table's id and version when it was last loaded; the inner `None` is no table.
    loaded: Option<Option<(String, u64)>>,
}

impl TablePoller {
    /// A table on disk is polled as often as the caller likes, and one in a bucket once in `bucket_interval`.
    pub(crate) fn new(def: &'static TableDef, lake: &Lake, bucket_interval: Duration) -> Self {
        let (interval, reopen_every) = if lake.is_on_disk() {
            (Duration::ZERO, REOPEN_EVERY)
        } else {
            (bucket_interval, BUCKET_REOPEN_EVERY)
        };
        let lake = lake.view().read_only();
        Self { def, lake, interval, reopen_every, polled: None, opened: Instant::now(), loaded: None }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.polled.is_none_or(|polled| polled.elapsed() >= self.interval)
    }

    /// Makes the next poll load the table, whether it has changed or not.
    pub(crate) fn invalidate(&mut self) {
        self.loaded = None;
    }

    /// Calls `load` with the lake as it is now, if the table has changed since `load` last succeeded.
    pub(crate) fn on_change<E: From<LakeError>>(
        &mut self,
        load: impl FnOnce(&Lake) -> Result<(), E>,
    ) -> Result<(), E> {
        self.polled = Some(Instant::now());
        if self.opened.elapsed() >= self.reopen_every {
            self.lake.refresh();
            self.opened = Instant::now();
        }
        let table = if_exists(self.lake.current(self.def))?;
        let state = Some(table.map(|table| (table.table_id().to_owned(), table.version())));
        if self.loaded != state {
            load(&self.lake.view())?;
            self.loaded = state;
        }
        Ok(())
    }
}
