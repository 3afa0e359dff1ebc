//! Keeps tables quick to open and bounded in size. Safe beside a run, a reader and a lagging step.

use chrono::TimeDelta;
use gatecast_lake::{Follower, Row, Snapshot, Span, TableDef};

use crate::Result;
use crate::ingest::import::ledger;
use crate::job::Job;
use crate::pipeline::steps;
use crate::tables::{self, FarForecast, Forecast, Gateway, LatestEnergy, LatestForecast, PortfolioForecast};

/// The scratch files of a heavy job that was killed are deleted after this.
const ABANDONED_AFTER: TimeDelta = TimeDelta::days(7);

/// What was done to one table.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Maintained {
    pub table: &'static str,
    pub rows_expired: usize,
    pub files_compacted: usize,
    pub files_vacuumed: usize,
    pub log_files_removed: usize,
}

/// Maintains every table. One that fails is in the job's problems, and the others go on.
pub fn maintain(job: &Job) -> Result<Vec<Maintained>> {
    let mut done = Vec::new();
    job.lake.forget_bad_files();
    for def in tables::ALL {
        job.check_stop()?;
        job.lake.refresh();
        match job.retrying(|| maintain_table(job, def)) {
            Ok(maintained) => done.push(maintained),
            Err(error) => job.problem(error),
        }
    }
    if let Err(error) = job.lake.clear_scratch(None, job.clock.now() - ABANDONED_AFTER) {
        job.problem(error);
    }
    job.record_bad_files().into_iter().for_each(|line| job.problem(line));
    Ok(done)
}

fn maintain_table(job: &Job, def: &'static TableDef) -> Result<Maintained> {
    let (lake, now) = (job.lake, job.clock.now());
    lake.apply_change_feed(def)?;
    ledger::move_marks(job, def)?;
    // Sinks are opened before their source, so that their recorded progress cannot be ahead of it.
    let sinks = steps::used(job.config).filter_map(steps::Step::follows).filter(|(source, _)| *source == def);
    let sinks = sinks.map(|(_, sink)| lake.snapshot(sink)).collect::<Result<Vec<_>, _>>()?;
    let table = lake.snapshot(def)?;
    let followers =
        sinks.iter().map(|sink| Follower::new(&table as &Snapshot, sink)).collect::<Result<Vec<_>, _>>()?;

    let mut done = Maintained { table: def.name, ..Maintained::default() };
    if let Some(cutoff) = job.config.retention(def).map(|keep| now - keep) {
        let unread = followers.iter().map(|follower| follower.has_unread_in(Span::through(cutoff)));
        if unread.collect::<Result<Vec<_>, _>>()?.contains(&true) {
            tracing::warn!("{} keeps its old rows until the next step has read them", def.name);
        } else {
            done.rows_expired = lake.expire(def, cutoff)?;
        }
    }
    if [Forecast::TABLE, FarForecast::TABLE, PortfolioForecast::TABLE].contains(&def) {
        done.files_compacted = lake.compact_sorted(def, "produced_at")?;
    } else if ![LatestForecast::TABLE, LatestEnergy::TABLE, Gateway::TABLE].contains(&def) {
        // Runs replace those whole.
        done.files_compacted = lake.compact(def, &followers)?;
    }
    lake.snapshot(def)?.renew_copies()?;
    // Files that a repair could still use are among those that vacuum and log cleanup delete.
    lake.survey(def)?;
    if !lake.unread_files(def).is_empty() {
        return Ok(done);
    }
    done.files_vacuumed = lake.vacuum(def, now)?;
    done.log_files_removed = lake.clean_log(def, &followers, now)?;
    Ok(done)
}
