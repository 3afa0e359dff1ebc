//! The 5-minute job.

use std::time::{Duration, Instant};

use gatecast_lake::{Encoded, Lake, Lane, Row, Time, joined};
use tokio_util::sync::CancellationToken;

use crate::background::{Background, Extent};
use crate::ingest::broker::{Message, Queue, land, land_readings, tend_gateways};
use crate::ingest::feeds::Drain;
use crate::job::{Job, Report};
use crate::operations::alerts::Watch;
use crate::pipeline::steps::forecast::{Known, ModelsAndBase};
use crate::pipeline::steps::{self, Pace, Scope, base, check, forecast, gate_score, salvage, sum};
use crate::pipeline::{preload, recovery, vintages};
use crate::tables::{Outage, Override, Reading, Run};
use crate::{Config, Error, Result, Trigger};

/// A backlog is worked on for this long, and then the forecast goes out again.
const BACKLOG_SLICE: Duration = Duration::from_secs(120);
/// How long a gateway with a backlog has to answer a receipt with more.
const LINGER: Duration = Duration::from_millis(1500);

/// The feeds, the topics that forecasts are published to, and the alerts. They work beside the runs.
#[derive(Clone, Copy)]
pub(crate) struct Beside<'a> {
    feeds: &'a Background,
    publishers: &'a Background,
    alerts: &'a Background,
    /// They keep their own pace, and no run waits for them.
    polls: bool,
}

impl Beside<'_> {
    pub(crate) fn with<T>(
        of: (&Config, &Lake, &CancellationToken),
        polls: bool,
        body: impl FnOnce(Beside) -> T,
    ) -> T {
        Background::with(of, of.0.feeds.iter().map(Drain::new).collect(), polls, |feeds| {
            Background::with(of, of.0.publishers.iter().collect(), polls, |publishers| {
                let watch = Vec::from_iter(of.0.has_alerts().then_some(Watch));
                Background::with(of, watch, polls, |alerts| body(Beside { feeds, publishers, alerts, polls }))
            })
        })
    }
}

/// Takes what the queue, the feeds and the tables hold, publishes the forecast, and records the run in `ops/runs`.
/// What fails along the way is in the report's `problems`: the forecast goes out on whatever is there.
pub fn run(job: &Job, queue: Option<&mut dyn Queue>, trigger: Trigger) -> Result<Report> {
    Beside::with((job.config, job.lake, &job.stop), false, |beside| run_beside(job, queue, beside, trigger))
}

pub(crate) fn run_beside(
    job: &Job,
    queue: Option<&mut dyn Queue>,
    beside: Beside,
    trigger: Trigger,
) -> Result<Report> {
    let started = Instant::now();
    job.lake.refresh();
    job.lake.forget_bad_files();
    preload::open_tables(job);
    steps::refuse_shortened_sources(job);
    // While bronze is refused, a feed's rows could get change ids that silver has passed.
    beside.feeds.set_clock(job.lake.snapshot(Reading::TABLE).is_ok().then_some(job.clock));
    if !beside.polls {
        beside.feeds.ask(Extent::OneBatch);
    }
    recovery::mend_latest_forecast(job).unwrap_or_else(|error| job.problem(error));
    preload::fetch_inputs(job);
    // If this cannot be read, the forecast's step says why, and gates are scored without need.
    let last_produced_at = vintages::produced_at(job.lake).ok().flatten();
    let mut run = Running {
        job,
        queue,
        beside,
        started,
        trigger,
        queue_has_more: false,
        linger_until: None,
        unlanded: Vec::new(),
    };

    // A replay has no gate to meet, and publishes once for its time.
    let pace = if job.clock.is_replayed() { Pace::Thorough } else { Pace::Hurried };
    if run.path_to_gate(pace) == Base::PutOff {
        run.path_to_gate(Pace::Thorough);
    }
    run.tend_gateways();
    while !job.stop.is_cancelled() && run.backlog() {
        run.check_alerts();
        run.path_to_gate(Pace::Thorough);
    }
    if gate_score::is_due(job, last_produced_at) && !job.stop.is_cancelled() {
        for step in gate_score::STEPS {
            attempt(job, gate_score::run_after_forecast(job, step));
        }
    }

    run.finish_beside();

    // Tables that no step changes would otherwise wait for `maintain`.
    let copied = job.lake.snapshot(Outage::TABLE).and_then(|table| table.copy_older_files());
    attempt(job, copied.map_err(Error::from));
    record(job, trigger, started.elapsed());
    job.lake.checkpoint_where_due();

    // After the run's row, by which its own limits are judged.
    run.check_alerts();
    if !beside.polls && !matches!(trigger, Trigger::Every(_)) {
        beside.alerts.wait_for_rounds();
    }
    beside.alerts.collect(job);
    Ok(job.outcome())
}

/// What became of the base forecast on the way to the gate.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Current,
    /// There was much of it to make, so the forecast went out on the stored one.
    PutOff,
}

struct Running<'a, 'q> {
    job: &'a Job<'a>,
    queue: Option<&'q mut dyn Queue>,
    beside: Beside<'a>,
    started: Instant,
    trigger: Trigger,
    queue_has_more: bool,
    linger_until: Option<Instant>,
    /// A delivery that bronze did not take. It has no receipts, and may still serve this run's forecast.
    unlanded: Vec<Message>,
}

impl Running<'_, '_> {
    fn path_to_gate(&mut self, pace: Pace) -> Base {
        let job = self.job;
        // The weather's side needs nothing from the telemetry's, so the two run at once.
        let (base, mut read_ahead) = std::thread::scope(|scope| {
            let weather = scope.spawn(|| weather_side(job, pace));
            self.land_delivery();
            self.beside.feeds.wait_briefly(self.started + self.feed_wait());
            self.take_in_feeds();
            attempt(job, check::STEP.run(job, Scope::Urgent));
            attempt(job, sum::STEP.run(job, Scope::Urgent));
            joined(weather)
        });
        let published = forecast::STEP.timed(job, || {
            take_in_entries(job);
            let known = Known::read(job, job.clock.cut_off(), pace, read_ahead.take());
            let known = salvage::improve(job, known, pace, |job| land_readings(job, &self.unlanded));
            let base = if known.has_outdated_base() { Base::PutOff } else { base };
            forecast::publish(job, known).map(|()| base)
        });
        self.beside.publishers.set_clock(Some(job.clock));
        self.beside.publishers.ask(Extent::Until(Instant::now() + BACKLOG_SLICE));
        attempt(job, published).unwrap_or(base)
    }

    /// How long the forecast waits for the feeds. Close to a gate, most of the time that is left is the forecast's.
    fn feed_wait(&self) -> Duration {
        let (config, started_at) = (self.job.config, self.job.started_at);
        if !config.has_feeds() {
            return Duration::ZERO;
        }
        let spare = config.next_gate(started_at).map(|gate| (gate - started_at) / 4);
        spare
            .map_or(config.run.feed_wait, |spare| spare.min(config.run.feed_wait))
            .to_std()
            .unwrap_or_default()
    }

    /// Makes the feeds' commits visible to the steps. True if they hold recent telemetry.
    fn take_in_feeds(&self) -> bool {
        let newest = self.beside.feeds.collect(self.job);
        if self.job.config.has_feeds() {
            // A table that does not open is reported by the step.
            self.job.lake.current(Reading::TABLE).ok();
        }
        newest.is_some_and(|newest| newest > steps::recent(self.job).start())
    }

    /// Lets the feeds go on until `deadline`, or until one has news for the forecast. True if the run should stay for more.
    fn drain_feeds(&self, deadline: Instant) -> bool {
        let (feeds, recent) = (self.beside.feeds, Some(steps::recent(self.job).start()));
        match self.trigger {
            _ if self.beside.polls => false,
            Trigger::Once => {
                feeds.wait_for_rounds();
                false
            }
            // What comes later is the next run's, which must start on time.
            Trigger::Every(period) => {
                feeds.finish(deadline.min(self.started + period / 2), recent);
                feeds.go_on(self.started + period);
                false
            }
            Trigger::AvailableNow | Trigger::Continuous => feeds.finish(deadline, recent),
        }
    }

    fn check_alerts(&self) {
        self.beside.alerts.set_clock(Some(self.job.clock));
        self.beside.alerts.ask(Extent::OneBatch);
    }

    fn finish_beside(&self) {
        if !self.beside.polls && !matches!(self.trigger, Trigger::Every(_)) {
            self.beside.publishers.wait_for_rounds();
        }
        self.beside.feeds.collect(self.job);
        self.beside.publishers.collect(self.job);
    }

    /// Once a run, and after the forecast, so that it cannot delay the gate.
    fn tend_gateways(&mut self) {
        let has_asked = self.queue.as_deref_mut().is_some_and(|queue| tend_gateways(self.job, queue));
        if has_asked && self.trigger != Trigger::Continuous {
            self.linger_until = Some(Instant::now() + LINGER);
        }
    }

    /// Works on everything else. True when the forecast should go out again.
    fn backlog(&mut self) -> bool {
        let once = self.trigger == Trigger::Once;
        let deadline = Instant::now() + if once { Duration::ZERO } else { BACKLOG_SLICE };
        let mut has_news = false;
        while !once && self.expects_batches() && Instant::now() < deadline {
            has_news |= self.land_delivery().is_some_and(|newest| newest > steps::recent(self.job).start());
        }
        let mut unfinished = self.drain_feeds(deadline) || self.queue_has_more || self.linger_until.is_some();
        has_news |= self.take_in_feeds();
        for step in steps::of_every_run(self.job.config).filter(|step| step.follows().is_some()) {
            let worked = attempt(self.job, step.run(self.job, Scope::Until(deadline))).is_some();
            unfinished |= worked && attempt(self.job, step.has_backlog(self.job)) == Some(true);
        }
        !once && (has_news || unfinished) && !self.job.stop.is_cancelled()
    }

    /// Lands one delivery, and returns the end of its newest window.
    fn land_delivery(&mut self) -> Option<Time> {
        let (job, queue, started) = (self.job, self.queue.as_deref_mut()?, Instant::now());
        let limits = &job.config.run;
        let delivery = queue.take(limits.max_batches, limits.max_bytes).map_err(Error::from);
        let landed = delivery.and_then(|delivery| {
            self.queue_has_more = delivery.more;
            let landed = land(job, &delivery.messages, |receipts| Ok(queue.send(receipts)?));
            landed.inspect_err(|_| self.unlanded = delivery.messages)
        });
        job.report(|report| {
            *report.step_seconds.entry("land").or_default() += started.elapsed().as_secs_f64()
        });
        let Some(landed) = attempt(self.job, landed) else {
            // The gateways keep what has no receipt, for a later run.
            (self.queue, self.queue_has_more, self.linger_until) = (None, false, None);
            return None;
        };
        if landed.has_backlog && self.trigger != Trigger::Continuous {
            self.linger_until = Some(Instant::now() + LINGER);
        }
        landed.newest
    }

    fn expects_batches(&mut self) -> bool {
        let Some(queue) = self.queue.as_deref_mut().filter(|_| !self.job.stop.is_cancelled()) else {
            return false;
        };
        if self.queue_has_more {
            return true;
        }
        let Some(until) = self.linger_until.take() else { return false };
        let waited = queue.wait(until.saturating_duration_since(Instant::now()));
        let arrived = attempt(self.job, waited.map_err(Error::from)) == Some(true);
        self.linger_until = Some(until).filter(|until| arrived && Instant::now() < *until);
        arrived
    }
}

/// What was entered since the run opened its tables is known before the cut-off, and so would pass for being in the
/// forecast. A table that does not open is reported by the step.
fn take_in_entries(job: &Job) {
    std::thread::scope(|scope| {
        scope.spawn(|| job.lake.current(Outage::TABLE).ok());
        job.lake.current(Override::TABLE).ok();
    });
}

/// Makes what is missing of the base forecast, and reads it with the models.
fn weather_side(job: &Job, pace: Pace) -> (Base, Option<ModelsAndBase>) {
    // A table that does not open is reported by the step.
    let base = if pace == Pace::Hurried && base::has_much_to_do(job).unwrap_or(false) {
        Base::PutOff
    } else {
        attempt(job, base::STEP.run(job, Scope::Urgent));
        Base::Current
    };
    let read = base::STEP.timed(job, || Ok(ModelsAndBase::read(job, job.clock.cut_off(), pace)));
    (base, attempt(job, read))
}

/// Notes a failure, so that the run can go on without what failed.
fn attempt<T>(job: &Job, outcome: Result<T>) -> Option<T> {
    match outcome {
        Ok(done) => return Some(done),
        Err(Error::Stopped) => {}
        Err(error) => job.problem(error),
    }
    None
}

/// Writes the run's row of `ops/runs`.
fn record(job: &Job, trigger: Trigger, duration: Duration) {
    let report_bad_files = || job.record_bad_files().into_iter().for_each(|line| job.problem(line));
    report_bad_files();
    let rows = [row(job, &job.outcome(), trigger, duration)];
    let recorded = job.retrying(|| {
        let mut write = job.lake.table::<Run>()?.write(job.lake, Lane::Jobs)?;
        write.append(&rows)?;
        Ok(write.commit()?)
    });
    if attempt(job, job.keep_for_repair(Run::TABLE, recorded, || Encoded::of(&rows))).is_none() {
        report_bad_files();
    }
}

fn row(job: &Job, report: &Report, trigger: Trigger, duration: Duration) -> Run {
    let gate_closes_at = job.config.next_gate(job.started_at);
    let outcome = match (report.problems.is_empty(), job.stop.is_cancelled()) {
        (false, _) => "failed",
        (true, true) => "stopped",
        (true, false) => "ok",
    };
    let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
    Run {
        run_id: job.id.clone(),
        trigger: trigger.name().into(),
        outcome: outcome.into(),
        error: (!report.problems.is_empty()).then(|| report.problems.join("\n").into()),
        started_at: job.started_at,
        issued_at: report.issued_at,
        gold_committed_at: report.gold_committed_at,
        gate_closes_at,
        margin_seconds: gate_closes_at
            .zip(report.gold_committed_at)
            .map(|(gate, committed)| (gate - committed).as_seconds_f64()),
        gates_missed: count(report.gates_missed),
        duration_seconds: duration.as_secs_f64(),
        batches_landed: count(report.batches_landed),
        batches_duplicate: count(report.batches_duplicate),
        batches_rejected: count(report.batches_rejected),
        rows_written: serde_json::json!(report.rows_written).to_string().into(),
        rule_failures: serde_json::json!(report.rule_failures).to_string().into(),
        step_seconds: serde_json::json!(report.step_seconds).to_string().into(),
        replayed: job.clock.is_replayed(),
    }
}
