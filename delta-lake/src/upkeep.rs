//! Retention, log cleanup and vacuum of one table.

use std::sync::Arc;

use chrono::TimeDelta;
use deltalake::DeltaTable;
use deltalake::checkpoints::cleanup_expired_logs_for;
use deltalake::operations::vacuum::{Clock, VacuumMode};

use crate::data_file::DataFile;
use crate::error::InTable;
use crate::{Filter, Follower, Lake, LakeError, Lane, Result, Snapshot, Span, TableDef, Time, Write};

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

    /// Deletes data files that no version in the kept history names, orphans included.
    pub fn vacuum(&self, def: &'static TableDef, now: Time) -> Result<usize> {
        let table = self.snapshot(def)?;
        let vacuum = (table.reload()?.vacuum())
            .with_mode(VacuumMode::Full)
            .with_clock(Arc::new(At(now)))
            .with_retention_period(self.kept_history())
            .with_enforce_retention_duration(false);
        let vacuumed = self.runtime().block_on(vacuum.into_future());
        self.remembered().remove(def.name);
        let deleted = vacuumed.in_table(def.name)?.1.files_deleted;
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
