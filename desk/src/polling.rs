//! Polls a table for new commits.

use std::time::{Duration, Instant};

use gatecast_jobs::lake::{Lake, LakeError, TableDef, if_exists};

/// A poll asks only for the next commit, and so misses a table that was restored or recreated. Reopening finds that.
const REOPEN_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct TablePoller {
    def: &'static TableDef,
    lake: Lake,
    opened: Instant,
    /// The table's id and version when it was last loaded; the inner `None` is no table.
    loaded: Option<Option<(String, u64)>>,
}

impl TablePoller {
    pub(crate) fn new(def: &'static TableDef, lake: &Lake) -> Self {
        Self { def, lake: lake.view().read_only(), opened: Instant::now(), loaded: None }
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
        if self.opened.elapsed() >= REOPEN_EVERY {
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
