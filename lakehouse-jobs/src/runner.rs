//! Starts runs, as often as the trigger says.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use gatecast_lake::{Lake, Location};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::governance::lineage::Emitter;
use crate::ingest::broker::{Inbox, Queue};
use crate::job::{Job, Report};
use crate::{Config, Error, Result, Trigger, run};

/// With no batch arriving, a continuous job still publishes this often, so that staleness shows.
const CONTINUOUS_AT_LEAST_EVERY: Duration = Duration::from_secs(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(5);
const STOP_CHECK_EVERY: Duration = Duration::from_millis(100);

/// Runs against the configured broker, if there is one, as often as the trigger says.
pub struct Runner<'a> {
    pub config: &'a Config,
    pub lake: &'a Lake,
    pub clock: Clock,
    pub trigger: Trigger,
    pub skip_change_commits: bool,
    pub stop: CancellationToken,
}

impl Runner<'_> {
    /// Hands each run's outcome to `done`. A trigger that repeats goes on after a failed run, until stopped.
    pub fn follow(&self, mut done: impl FnMut(Result<Report>)) -> Result<()> {
        // Declared first, so that the lock is free while the last events leave.
        let emitter = Emitter::new(self.config);
        let _lock = self.lock()?;
        let mut inbox = None;
        let mut clock = self.clock;
        while !self.stop.is_cancelled() {
            let job = Job::new(self.config, self.lake, clock)
                .stopped_by(self.stop.clone())
                .skipping_change_commits(self.skip_change_commits);
            inbox = inbox.or_else(|| self.connect(&job));
            let mut outcome = run(&job, inbox.as_mut().map(|inbox| inbox as &mut dyn Queue), self.trigger);
            if let Some(inbox) =
                inbox.take_if(|_| self.trigger != Trigger::Continuous || self.stop.is_cancelled())
                && let (Err(error), Ok(report)) = (inbox.close(), &mut outcome)
                && report.problems.is_empty()
            {
                report.problems.push(error.to_string());
            }
            done(outcome);
            emitter.emit(&job);
            match self.trigger {
                Trigger::AvailableNow | Trigger::Once => break,
                Trigger::Every(period) => self.sleep(self.until_multiple_of(period)),
                Trigger::Continuous => self.await_batch(&mut inbox),
            }
            clock = clock.moved_on();
        }
        Ok(inbox.map_or(Ok(()), Inbox::close)?)
    }

    /// A password or certificate that cannot be read is like a broker that is down: the forecast still goes out.
    fn connect(&self, job: &Job) -> Option<Inbox> {
        let options = self.config.mqtt_options().map_err(|error| job.problem(error)).ok()??;
        Some(Inbox::connect(options))
    }

    fn until_multiple_of(&self, period: Duration) -> Duration {
        let period_micros = period.as_secs().cast_signed() * 1_000_000;
        let into_day = self.clock.now().timestamp_micros().rem_euclid(86_400_000_000);
        Duration::from_micros(
            (period_micros - into_day % period_micros).min(86_400_000_000 - into_day).unsigned_abs(),
        )
    }

    fn await_batch(&self, inbox: &mut Option<Inbox>) {
        let wait = self.until_multiple_of(CONTINUOUS_AT_LEAST_EVERY);
        let Some(queue) = inbox else { return self.sleep(wait) };
        let deadline = Instant::now() + wait;
        while !self.stop.is_cancelled() && Instant::now() < deadline {
            match queue.wait(STOP_CHECK_EVERY) {
                Ok(false) => {}
                Ok(true) => return,
                Err(error) => {
                    tracing::warn!("{error}");
                    *inbox = None;
                    return self.sleep(RECONNECT_AFTER);
                }
            }
        }
    }

    fn sleep(&self, duration: Duration) {
        drop(
            self.lake
                .runtime()
                .block_on(async { tokio::time::timeout(duration, self.stop.cancelled()).await }),
        );
    }

    /// Commits keep racing runs correct. The lock only saves two on one machine from taking the broker's
    /// session from each other, and goes with the process.
    fn lock(&self) -> Result<Option<File>> {
        let Location::Folder(folder) = &self.config.lake else { return Ok(None) };
        let path = folder.join(".run.lock");
        let failed = |cause: std::io::Error| Error::Output { path: path.clone(), cause: cause.into() };
        let file = std::fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Err(Error::AnotherRun),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}
