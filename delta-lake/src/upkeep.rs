//! Retention, log cleanup and vacuum of one table.

use std::sync::Arc;

use chrono::TimeDelta;
use deltalake::DeltaTable;
use deltalake::checkpoints::cleanup_expired_logs_for;
use deltalake::operations::vacuum::{Clock, VacuumMode};
use futures::{StreamExt, TryStreamExt, future, stream};
use object_store::path::Path;

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::{
    Filter, Follower, Lake, LakeError, Lane, Result, Snapshot, Span, TableDef, Time, Write, metadata,
};

const EXPIRED_BEFORE: &str = "gatecast.expired-before";

#[derive(Debug)]
struct At(Time);

impl Clock for At {
    fn current_timestamp_millis(&self) -> i64 {
        self.0.timestamp_millis()
    }
}

impl Snapshot {
    fn reload(&self) -> Result<DeltaTable> {
        let mut table = DeltaTable::new(self.log.clone());
        self.waiter.runtime.block_on(table.load()).in_table(self.def.name)?;
        // The library reads no copies. If it saw fewer commits, it would take their files for orphans.
        if table.version() < Some(self.version()) {
            return Err(LakeError::Conflict { table: self.def.name });
        }
        Ok(table)
    }

    fn delete_files(&self, paths: &[String]) -> Result<()> {
        let paths =
            Vec::from_iter(paths.iter().map(|path| Path::parse(path).map_err(object_store::Error::from)));
        let deleting = self.store.delete_stream(stream::iter(paths).boxed());
        // The log goes on naming a removed file after an earlier vacuum has taken it.
        let deleting = deleting
            .filter(|deleted| future::ready(!matches!(deleted, Err(object_store::Error::NotFound { .. }))));
        self.waiter.runtime.block_on(deleting.try_collect::<Vec<_>>()).map(drop).in_table(self.def.name)
    }

    /// Rows from before this time have been deleted by retention.
    pub fn expired_before(&self) -> Option<Time> {
        self.mark(EXPIRED_BEFORE).and_then(Time::from_timestamp_micros)
    }
}

impl Lake {
    /// Deletes the rows that start before `cutoff`, and returns how many there were.
    pub fn expire(&self, def: &'static TableDef, cutoff: Time) -> Result<usize> {
        let table = self.snapshot(def)?;
        let mut write = Write::new(self, table.clone(), Some(Lane::Jobs))?;
        let old = Span::through(cutoff - TimeDelta::microseconds(1));
        let carried = write.delete(&Filter::during(old).by_start())?;
        if write.removed.is_empty() {
            return Ok(0);
        }
        write.added.extend(write.store(&carried)?);
        write.mark(EXPIRED_BEFORE, cutoff.max(table.expired_before().unwrap_or(cutoff)).timestamp_micros());
        let rows = |files: &[DataFile]| files.iter().map(DataFile::rows).sum::<usize>();
        let expired = rows(&write.removed).saturating_sub(rows(&write.added));
        write.commit()?;
        Ok(expired)
    }

    /// Deletes data files that no version in the kept history names, orphans included, and change files as old.
    pub fn vacuum(&self, def: &'static TableDef, now: Time) -> Result<usize> {
        let table = self.snapshot(def)?;
        metadata::check_writable(self, &table)?;
        // The library only lists them. It would commit before deleting, which it cannot under a change data feed.
        let vacuum = (table.reload()?.vacuum())
            .with_dry_run(true)
            .with_mode(VacuumMode::Full)
            .with_clock(Arc::new(At(now)))
            .with_retention_period(self.kept_history())
            .with_enforce_retention_duration(false);
        let vacuumed = self.runtime().block_on(vacuum.into_future());
        let deleted = vacuumed.in_table(def.name)?.1.files_deleted;
        table.delete_files(&deleted)?;
        if def.copied {
            table.prune_data_copies(&deleted)?;
        }
        Ok(deleted.len())
    }

    /// Deletes commits older than the kept history, except those that a follower has yet to check.
    pub fn clean_log(&self, def: &'static TableDef, followers: &[Follower], now: Time) -> Result<usize> {
        let table = self.snapshot(def)?;
        self.checkpoint(&table)?;
        let keep_from =
            followers.iter().map(|follower| follower.read.version).fold(table.version(), u64::min);
        let cutoff = (now - self.kept_history()).timestamp_millis();
        self.runtime()
            .block_on(cleanup_expired_logs_for(keep_from, table.log.as_ref(), cutoff, None))
            .in_table(def.name)
    }

    pub fn kept_history(&self) -> TimeDelta {
        TimeDelta::seconds(self.keep_history.as_secs().cast_signed())
    }
}
