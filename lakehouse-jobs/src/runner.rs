//! Starts runs, as often as the trigger says.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gatecast_lake::{Lake, Lane, Row};
use tokio_util::sync::CancellationToken;

use crate::clock::{Clock, STOP_CHECK_EVERY, sleep_unless_stopped};
use crate::governance::lineage::Emitter;
use crate::ingest::broker::{Inbox, Queue};
use crate::job::{Job, Progress, Report, catching_panic};
use crate::leadership::{Candidate, Leader, Reports, RunLock};
use crate::run::{Beside, run_beside};
use crate::tables::{Outage, Override, Reading, Trade};
use crate::{Config, Error, Result, Trigger};

/// With no batch arriving, a continuous job still publishes this often, so that staleness shows.
const CONTINUOUS_AT_LEAST_EVERY: Duration = Duration::from_secs(300);
const RECONNECT_AFTER: Duration = Duration::from_secs(5);
/// How often a continuous job looks for what feeds, the server or commands have landed: on disk, and in a bucket.
const BRONZE_CHECK_EVERY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(5)];

/// Runs against the configured broker, if there is one, as often as the trigger says.
pub struct Runner<'a> {
    pub config: &'a Config,
    pub lake: &'a Lake,
    pub clock: Clock,
    pub trigger: Trigger,
    pub skip_change_commits: bool,
    pub stop: CancellationToken,
}

/// How a trigger that repeats behaves in a process that is left running.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Service<'a> {
    /// It waits while another process has the runs, and takes over when that one dies or hangs.
    pub stands_by: bool,
    /// The least time between two runs that telemetry starts.
    pub telemetry_spacing: Duration,
    /// Set from outside, for a run at once.
    pub run_wanted: Option<&'a AtomicBool>,
    /// Called when a run has hung for so long that the process should end.
    pub give_up: Option<fn(Duration)>,
    pub around_term: Option<&'a AroundTerm<'a>>,
}

/// Given each term, and the term's runs to call. It is for work that only the leader may do.
type AroundTerm<'a> = dyn Fn(&Leader, &mut dyn FnMut() -> Result<()>) -> Result<()> + 'a;

/// Each rises when there is news. A table that does not open is reported by the run.
#[derive(Clone, Copy, Default)]
struct Landed {
    fed_telemetry: Option<i64>,
    /// Outages, overrides, and trades that an alert may judge.
    entries: [Option<u64>; 3],
}

impl Runner<'_> {
    /// Hands each run's outcome to `done`. A trigger that repeats goes on after a failed run, until stopped.
    pub fn follow(&self, done: impl FnMut(Result<Report>)) -> Result<()> {
        self.follow_as(Service::default(), done)
    }

    #[doc(hidden)]
    pub fn follow_as(&self, service: Service, mut done: impl FnMut(Result<Report>)) -> Result<()> {
        // Declared first, so that the lock is free while the last events leave.
        let emitter = &Emitter::new(self.config);
        if !self.trigger.repeats() {
            // Commits keep racing runs correct. The lock only saves two on one machine from taking the broker's
            // session from each other.
            return match RunLock::try_take(self.config)? {
                RunLock::Taken => Err(Error::AnotherRun),
                _lock => Runs { of: self, service, emitter, progress: &Progress::new() }.all(done),
            };
        }
        let mut candidate = Candidate::new(self.config, self.lake, &self.stop, service.stands_by);
        candidate.give_up = service.give_up;
        candidate.lead(|leader| {
            // A replay's first run is at exactly the time asked for, except in a standby, which may have waited.
            let clock = if service.stands_by { self.clock.moved_on() } else { self.clock };
            let (lake, stop) = (&self.lake.under(leader.lease.clone()), leader.stop.clone());
            let of = &Runner { lake, stop, clock, ..*self };
            let mut runs = || Runs { of, service, emitter, progress: leader.progress }.all(&mut done);
            match service.around_term {
                Some(around) => around(&leader, &mut runs),
                None => runs(),
            }
        })
    }
}

/// The runs of a process that has the right to make them.
struct Runs<'a> {
    of: &'a Runner<'a>,
    service: Service<'a>,
    emitter: &'a Emitter,
    progress: &'a Progress,
}

impl Runs<'_> {
    fn all(&self, done: impl FnMut(Result<Report>)) -> Result<()> {
        let Runner { config, lake, trigger, stop, .. } = self.of;
        Beside::with((config, lake, stop), *trigger == Trigger::Continuous, |beside| {
            self.repeat(beside, done)
        })
    }

    fn repeat(&self, beside: Beside, mut done: impl FnMut(Result<Report>)) -> Result<()> {
        let Runner { config, lake, mut clock, trigger, skip_change_commits, ref stop } = *self.of;
        let (mut inbox, mut telemetry_due_at) = (None, Instant::now());
        while self.await_lease(&mut done) {
            let mut job = Job::new(config, lake, clock)
                .stopped_by(stop.clone())
                .skipping_change_commits(skip_change_commits);
            job.progress = Some(self.progress);
            inbox = inbox.or_else(|| connect(&job));
            let landed = if trigger == Trigger::Continuous { self.landed() } else { Landed::default() };
            let queue = inbox.as_mut().map(|inbox| inbox as &mut dyn Queue);
            let mut outcome =
                catching_panic(|| "the run".into(), || run_beside(&job, queue, beside, trigger)).flatten();
            if let Some(inbox) = inbox.take_if(|_| trigger != Trigger::Continuous || stop.is_cancelled())
                && let (Err(error), Ok(report)) = (inbox.close(), &mut outcome)
                && report.problems.is_empty()
            {
                report.problems.push(error.to_string());
            }
            done(outcome);
            self.emitter.emit(&job);
            match trigger {
                Trigger::AvailableNow | Trigger::Once => break,
                Trigger::Every(period) => self.await_multiple_of(period),
                Trigger::Continuous => self.await_news(&mut inbox, landed, &mut telemetry_due_at),
            }
            clock = clock.moved_on();
        }
        Ok(inbox.map_or(Ok(()), Inbox::close)?)
    }

    /// False if it is stopped first. A process that has been replaced must not take the broker's session from its
    /// successor, so no run starts while the lease cannot be checked.
    fn await_lease(&self, done: &mut impl FnMut(Result<Report>)) -> bool {
        let mut reports = Reports::default();
        while !self.of.stop.is_cancelled() {
            let Err(error) = self.of.lake.check_lease() else { return true };
            if reports.is_due() {
                done(Err(error.into()));
            }
            self.sleep(RECONNECT_AFTER);
        }
        false
    }

    fn next_multiple_of(&self, period: Duration) -> Instant {
        let period_micros = period.as_secs().cast_signed() * 1_000_000;
        let into_day = self.of.clock.now().timestamp_micros().rem_euclid(86_400_000_000);
        let left = (period_micros - into_day % period_micros).min(86_400_000_000 - into_day);
        Instant::now() + Duration::from_micros(left.unsigned_abs())
    }

    /// False once the wait for the next run is over.
    fn is_waiting(&self, deadline: Instant) -> bool {
        self.progress.note();
        let is_wanted = self.service.run_wanted.is_some_and(|wanted| wanted.swap(false, Ordering::Relaxed));
        !self.of.stop.is_cancelled() && Instant::now() < deadline && !is_wanted
    }

    fn await_multiple_of(&self, period: Duration) {
        let deadline = self.next_multiple_of(period);
        while self.is_waiting(deadline) {
            self.sleep(deadline.saturating_duration_since(Instant::now()).min(STOP_CHECK_EVERY));
        }
    }

    fn landed(&self) -> Landed {
        let Runner { config, lake, .. } = self.of;
        let version = |def| lake.current(def).ok().map(|table| table.version());
        let trades = config.has_alerts().then(|| version(Trade::TABLE)).flatten();
        Landed {
            fed_telemetry: lake.current(Reading::TABLE).ok().map(|bronze| Lane::Feeds.last_id(&bronze)),
            entries: [version(Outage::TABLE), version(Override::TABLE), trades],
        }
    }

    /// Returns when a batch arrives, or bronze has more than it had `before`. Telemetry waits until it is due.
    fn await_news(&self, inbox: &mut Option<Inbox>, before: Landed, telemetry_due_at: &mut Instant) {
        let mut deadline = self.next_multiple_of(CONTINUOUS_AT_LEAST_EVERY);
        let check_every = BRONZE_CHECK_EVERY[usize::from(!self.of.lake.is_on_disk())];
        let (mut checked_at, mut has_telemetry) = (Instant::now(), false);
        while self.is_waiting(deadline) {
            match inbox.as_mut().filter(|_| !has_telemetry).map(|queue| queue.wait(STOP_CHECK_EVERY)) {
                None => self.sleep(STOP_CHECK_EVERY),
                Some(Ok(has_batch)) => has_telemetry = has_batch,
                Some(Err(error)) => {
                    tracing::warn!("{error}");
                    *inbox = None;
                    // Each try to connect is a run, so it is spaced like one for telemetry.
                    let retry_at = (Instant::now() + RECONNECT_AFTER).max(*telemetry_due_at);
                    (deadline, *telemetry_due_at) =
                        (deadline.min(retry_at), retry_at + self.service.telemetry_spacing);
                }
            }
            if checked_at.elapsed() >= check_every {
                let now = self.landed();
                if now.entries.into_iter().zip(before.entries).any(|(now, then)| now > then) {
                    return;
                }
                has_telemetry |= now.fed_telemetry > before.fed_telemetry;
                checked_at = Instant::now();
            }
            if has_telemetry && Instant::now() >= *telemetry_due_at {
                *telemetry_due_at = Instant::now() + self.service.telemetry_spacing;
                return;
            }
        }
    }

    fn sleep(&self, duration: Duration) {
        sleep_unless_stopped(&self.of.stop, duration);
    }
}

/// A password or certificate that cannot be read is like a broker that is down: the forecast still goes out.
fn connect(job: &Job) -> Option<Inbox> {
    let options = job.config.mqtt_options().map_err(|error| job.problem(error)).ok()??;
    Some(Inbox::connect(options))
}
