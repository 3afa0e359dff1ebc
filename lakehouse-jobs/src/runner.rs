//! Starts runs, as often as the trigger says.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use gatecast_lake::{Lake, Lane, Location, Row};
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::governance::lineage::Emitter;
use crate::ingest::broker::{Inbox, Queue};
use crate::job::{Job, Report};
use crate::run::{Beside, run_beside};
use crate::tables::{Outage, Override, Reading, Trade};
use crate::{Config, Error, Result, Trigger};

/// With no batch arriving, a continuous job still publishes this often, so that staleness shows.
const CONTINUOUS_AT_LEAST_EVERY: Duration = Duration::from_secs(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(5);
/// How often a continuous job looks for what feeds, the server or commands have landed: on disk, and in a bucket.
const BRONZE_CHECK_EVERY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(5)];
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
    pub fn follow(&self, done: impl FnMut(Result<Report>)) -> Result<()> {
        // Declared first, so that the lock is free while the last events leave.
        let emitter = Emitter::new(self.config);
        let _lock = self.lock()?;
        let polls = self.trigger == Trigger::Continuous;
        Beside::with((self.config, self.lake, &self.stop), polls, |beside| {
            self.repeat(beside, &emitter, done)
        })
    }

    fn repeat(&self, beside: Beside, emitter: &Emitter, mut done: impl FnMut(Result<Report>)) -> Result<()> {
        let mut inbox = None;
        let mut clock = self.clock;
        while !self.stop.is_cancelled() {
            let job = Job::new(self.config, self.lake, clock)
                .stopped_by(self.stop.clone())
                .skipping_change_commits(self.skip_change_commits);
            inbox = inbox.or_else(|| self.connect(&job));
            let fed_through =
                if self.trigger == Trigger::Continuous { self.fed_through() } else { [None; 4] };
            let mut outcome =
                run_beside(&job, inbox.as_mut().map(|inbox| inbox as &mut dyn Queue), beside, self.trigger);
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
                Trigger::Continuous => self.await_telemetry(&mut inbox, fed_through),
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

    /// Each rises when there is news: fed telemetry, an outage, an override, or a trade that an alert may judge.
    /// A table that does not open is reported by the run.
    fn fed_through(&self) -> [Option<i64>; 4] {
        let version = |def| self.lake.current(def).ok().map(|table| table.version().cast_signed());
        [
            self.lake.current(Reading::TABLE).ok().map(|bronze| Lane::Feeds.last_id(&bronze)),
            version(Outage::TABLE),
            version(Override::TABLE),
            self.config.has_alerts().then(|| version(Trade::TABLE)).flatten(),
        ]
    }

    /// Returns when a batch arrives, or bronze is fed beyond `fed_through`.
    fn await_telemetry(&self, inbox: &mut Option<Inbox>, fed_through: [Option<i64>; 4]) {
        let deadline = Instant::now() + self.until_multiple_of(CONTINUOUS_AT_LEAST_EVERY);
        let check_every = BRONZE_CHECK_EVERY[usize::from(!self.lake.is_on_disk())];
        let mut checked_at = Instant::now();
        while !self.stop.is_cancelled() && Instant::now() < deadline {
            match inbox.as_mut().map(|queue| queue.wait(STOP_CHECK_EVERY)) {
                None => self.sleep(STOP_CHECK_EVERY),
                Some(Ok(false)) => {}
                Some(Ok(true)) => return,
                Some(Err(error)) => {
                    tracing::warn!("{error}");
                    *inbox = None;
                    return self.sleep(RECONNECT_AFTER);
                }
            }
            if checked_at.elapsed() >= check_every {
                if self.fed_through().into_iter().zip(fed_through).any(|(now, then)| now > then) {
                    return;
                }
                checked_at = Instant::now();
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
