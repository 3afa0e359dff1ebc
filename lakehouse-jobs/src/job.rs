//! What every step is handed: the config, the lake, the time, and a report to add to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use gatecast_lake::{Encoded, Follower, Lake, LakeError, Lane, Row, Table, TableDef, Text, Time, Write};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::config::Site;
use crate::{Config, Error, Result};

/// How often a write is tried when other processes keep committing first.
const ATTEMPTS: usize = 5;
const BAD_FILES_NAMED: usize = 10;

/// One command's work on a lake.
pub struct Job<'a> {
    pub(crate) config: &'a Config,
    pub(crate) lake: &'a Lake,
    pub(crate) clock: Clock,
    pub(crate) id: Text,
    pub(crate) started_at: Time,
    pub(crate) stop: CancellationToken,
    pub(crate) skip_change_commits: bool,
    /// Told of each commit.
    pub(crate) progress: Option<&'a Progress>,
    report: Mutex<Report>,
}

/// When some work last showed that it does not hang.
pub(crate) struct Progress(Mutex<Instant>);

impl Progress {
    pub(crate) fn new() -> Self {
        Self(Instant::now().into())
    }

    pub(crate) fn note(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    pub(crate) fn idle_for(&self) -> Duration {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }
}

/// What a job did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    pub batches_landed: usize,
    pub batches_duplicate: usize,
    pub batches_rejected: usize,
    /// By feed.
    pub feeds: BTreeMap<Text, FeedCounts>,
    /// By table.
    pub rows_written: BTreeMap<&'static str, usize>,
    /// By quality rule.
    pub rule_failures: BTreeMap<&'static str, usize>,
    pub step_seconds: BTreeMap<&'static str, f64>,
    pub steps_failed: BTreeSet<&'static str>,
    pub issued_at: Option<Time>,
    pub gold_committed_at: Option<Time>,
    /// Since the vintage before this job's first.
    pub gates_missed: usize,
    /// Sites by the basis of their next period.
    pub sites_by_basis: BTreeMap<Text, usize>,
    /// What failed while the rest went on.
    pub problems: Vec<String>,
    /// The start of the earliest period whose actuals were worked out again, of a site or a portfolio.
    pub(crate) actuals_from: Option<Time>,
}

/// What one feed did in a job.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct FeedCounts {
    /// A reading is one signal of one record.
    pub readings_landed: usize,
    /// Records and files that are new in `bronze/rejected`.
    pub rejected: usize,
    pub vintages_published: usize,
}

impl<'a> Job<'a> {
    pub fn new(config: &'a Config, lake: &'a Lake, clock: Clock) -> Self {
        let id = uuid::Uuid::new_v4().to_string().into();
        Self {
            config,
            lake,
            clock,
            id,
            started_at: clock.now(),
            stop: CancellationToken::new(),
            skip_change_commits: false,
            progress: None,
            report: Mutex::default(),
        }
    }

    /// Once `stop` is cancelled the job ends after the commit in hand, with [`Error::Stopped`].
    #[must_use]
    pub fn stopped_by(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    /// Goes on past commits that someone else made to a source table, without applying them.
    #[must_use]
    pub fn skipping_change_commits(self, skip_change_commits: bool) -> Self {
        Self { skip_change_commits, ..self }
    }

    pub fn config(&self) -> &Config {
        self.config
    }

    pub fn lake(&self) -> &Lake {
        self.lake
    }

    /// The same job on another view of the lake, with a report of its own.
    pub(crate) fn on<'b>(&'b self, lake: &'b Lake) -> Job<'b> {
        let (id, stop) = (self.id.clone(), self.stop.clone());
        Job { lake, id, stop, report: Mutex::default(), ..*self }
    }

    /// A follow-up job on the same lake and clock, with a report of its own.
    pub fn followed_by_another(&self) -> Job<'_> {
        self.on(self.lake)
    }

    /// What to say of the files that could not be read. Damaged ones are also recorded in the lake, for `status`.
    pub fn record_bad_files(&self) -> Vec<String> {
        let files = self.lake.bad_files();
        let mut lines: Vec<_> = files.iter().take(BAD_FILES_NAMED).map(ToString::to_string).collect();
        if files.len() > BAD_FILES_NAMED {
            let others = files.len() - BAD_FILES_NAMED;
            lines.push(format!(
                "{others} more files could not be read: `gatecast repair --dry-run` lists them"
            ));
        }
        lines.extend(self.lake.record_damage().err().map(|error| error.to_string()));
        lines
    }

    /// What the job has done so far.
    pub fn outcome(&self) -> Report {
        self.report(|report| report.clone())
    }

    pub(crate) fn report<T>(&self, add: impl FnOnce(&mut Report) -> T) -> T {
        add(&mut self.report.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Notes a failure that the job goes on after. The command still exits with an error.
    pub(crate) fn problem(&self, problem: impl ToString) {
        let problem = problem.to_string();
        self.report(|report| {
            if !report.problems.contains(&problem) {
                report.problems.push(problem);
            }
        });
    }

    /// Takes in what a feed did beside this job.
    pub(crate) fn include(&self, other: Report) {
        other.problems.into_iter().for_each(|problem| self.problem(problem));
        self.report(|report| {
            other
                .rows_written
                .into_iter()
                .for_each(|(table, rows)| *report.rows_written.entry(table).or_default() += rows);
            for (id, counts) in other.feeds {
                let sum = report.feeds.entry(id).or_default();
                sum.readings_landed += counts.readings_landed;
                sum.rejected += counts.rejected;
                sum.vintages_published += counts.vintages_published;
            }
        });
    }

    /// Runs one site's computation so that a bug which its data sets off cannot stop the other sites.
    pub(crate) fn isolated<T>(&self, site: &Site, compute: impl FnOnce() -> T) -> Option<T> {
        catching_panic(|| format!("site {}: its computation", site.id), compute)
            .map_err(|error| self.problem(error))
            .ok()
    }

    pub(crate) fn note_actuals(&self, starts: impl Iterator<Item = Time>) {
        self.report(|report| report.actuals_from = starts.chain(report.actuals_from).min());
    }

    pub(crate) fn commit(&self, write: Write, rows: usize) -> Result<()> {
        let table = write.table_name();
        write.commit()?;
        self.progress.into_iter().for_each(Progress::note);
        if rows > 0 {
            self.report(|report| *report.rows_written.entry(table).or_default() += rows);
        }
        Ok(())
    }

    /// Appends the rows, if any, unless another job has written to the table since this snapshot.
    pub(crate) fn append<R: Row>(&self, table: &Table<R>, rows: &[R]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut write = table.write(self.lake, Lane::Jobs)?;
        write.append(rows)?;
        self.commit(write, rows.len())
    }

    /// Where a write has failed on its table's damaged log, leaves its rows for the repair to take in.
    pub(crate) fn keep_for_repair(
        &self,
        def: &'static TableDef,
        written: Result<()>,
        files: impl FnOnce() -> Result<Vec<Encoded>, LakeError>,
    ) -> Result<()> {
        if matches!(&written, Err(Error::Lake(LakeError::BadFile(bad))) if bad.table == def.name && bad.is_damaged_log())
        {
            let kept = files().and_then(|files| self.lake.leave_for_repair(def, &files));
            kept.unwrap_or_else(|error| self.problem(error));
        }
        written
    }

    pub(crate) fn check_stop(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::Stopped) } else { Ok(self.lake.check_lease()?) }
    }

    pub(crate) fn check_history(&self, follower: &Follower) -> Result<()> {
        Ok(if self.skip_change_commits { Ok(()) } else { follower.refuse_foreign_commits() }?)
    }

    /// Does `work` again on fresh snapshots when another process committed first. It must read its
    /// progress from the lake, so that it does only what is left.
    pub(crate) fn retrying<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 1..ATTEMPTS {
            match work() {
                Err(Error::Lake(LakeError::Conflict { table })) => {
                    tracing::debug!("another process wrote to {table} first; reading it again");
                    self.lake.refresh();
                }
                done => return done,
            }
        }
        work()
    }
}

/// Freeing a large fleet's rows takes tens of milliseconds, which the path to the gate need not wait for.
pub(crate) fn free_in_background(rows: impl Send + 'static) {
    rayon::spawn(move || drop(rows));
}

/// Turns a panic into an error that says `what` crashed, and why.
pub fn catching_panic<T>(what: impl FnOnce() -> String, work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|panic| {
        let cause =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::Crashed { what: what(), cause: cause.unwrap_or("no cause given").into() }
    })
}
