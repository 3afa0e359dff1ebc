//! Weather, training and maintenance under `start`.
//!
//! Each try has threads and a connection to the lake of its own, at the lowest priority. So a run never queues behind
//! one, and has the processor whenever it wants it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::{Lake, Row};
use gatecast_jobs::tables::{Model, Weather};
use gatecast_jobs::{Config, Job, Leader, Maintained, Periodic};
use tokio_util::sync::CancellationToken;

use crate::args::{Heavy, Now};
use crate::commands::{heavy, perform, weather};

/// A job that is still in a slow request, or fitting a site, is then left behind. It can commit nothing more.
const STOP_WITHIN: Duration = Duration::from_secs(2);

/// The jobs of one term. Dropping it ends them.
pub(super) struct PeriodicJobs<'a> {
    config: &'a Config,
    lake: Lake,
    stop: CancellationToken,
    threads: Vec<(Periodic, JoinHandle<()>)>,
}

impl<'a> PeriodicJobs<'a> {
    /// `run_wanted` is set when a job has landed something that changes the forecast.
    pub(super) fn start(
        jobs: &[Periodic],
        config: &'a Arc<Config>,
        lake: &Lake,
        leader: &Leader,
        run_wanted: &Arc<AtomicBool>,
    ) -> Self {
        let (stop, lake) = (leader.stop.child_token(), lake.under(leader.lease.clone()));
        let spawn = |&kind: &Periodic| {
            let (config, lease, lake) = (config.clone(), leader.lease.clone(), lake.view());
            let (stop, run_wanted) = (stop.clone(), run_wanted.clone());
            let thread = std::thread::spawn(move || {
                lower_priority();
                let of = Job::new(&config, &lake, Clock::LIVE).stopped_by(stop.clone());
                kind.follow(&of, || match config.open_lake() {
                    Ok(own) => {
                        let own = own.under(lease.clone());
                        let job = Job::new(&config, &own, Clock::LIVE).stopped_by(stop.clone());
                        try_once(kind, &job, &run_wanted)
                    }
                    Err(error) => vec![error.to_string()],
                });
            });
            (kind, thread)
        };
        Self { config, threads: jobs.iter().map(spawn).collect(), lake, stop }
    }
}

impl Drop for PeriodicJobs<'_> {
    fn drop(&mut self) {
        self.stop.cancel();
        let deadline = Instant::now() + STOP_WITHIN;
        while !self.threads.is_empty() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
            self.threads.retain(|(_, thread)| !thread.is_finished());
        }
        for (kind, _) in &self.threads {
            tracing::info!("{} is left unfinished, and begins again with the next start", kind.name());
            kind.record_stop(&Job::new(self.config, &self.lake, Clock::LIVE));
        }
    }
}

/// Returns what failed.
fn try_once(kind: Periodic, job: &Job, run_wanted: &AtomicBool) -> Vec<String> {
    let command = |job: &Job| match kind {
        Periodic::Weather => weather::weather(job, &weather::Weather::default()),
        Periodic::Train => heavy::locally(job, &Heavy::Train(Now { now: None })),
        Periodic::Maintain => maintain(job),
    };
    let in_own_pool = || -> Result<()> {
        let pool = rayon::ThreadPoolBuilder::new().thread_name(move |_| kind.name().into()).build()?;
        pool.install(|| perform(job, command))
    };
    let failure = in_own_pool().err().map(|error| error.to_string());
    let report = job.outcome();
    if [Weather::TABLE, Model::TABLE].iter().any(|table| report.rows_written.contains_key(table.name)) {
        run_wanted.store(true, Ordering::Relaxed);
    }
    report.problems.into_iter().chain(failure).collect()
}

/// In one line, where the command prints one for each table.
fn maintain(job: &Job) -> Result<()> {
    let done = gatecast_jobs::maintain(job)?;
    let sum = |count: fn(&Maintained) -> usize| done.iter().map(count).sum::<usize>();
    let (expired, compacted, vacuumed) =
        (sum(|one| one.rows_expired), sum(|one| one.files_compacted), sum(|one| one.files_vacuumed));
    Ok(writeln!(
        std::io::stdout(),
        "maintained the lake: {expired} rows expired, {compacted} files compacted, {vacuumed} vacuumed"
    )?)
}

/// Of this thread, and of those that it starts. Only on Linux does a thread have a priority of its own.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::setpriority_process(None, 19) {
        tracing::warn!("a job keeps the runs' priority, and may slow them: {error}");
    }
}
