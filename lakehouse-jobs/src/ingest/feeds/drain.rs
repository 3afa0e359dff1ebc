//! Drains one feed in micro-batches.
//!
//! The source is read by a thread of its own, which nothing waits for: one that hangs, as on a dead network share, costs
//! only this feed. It reads the next batch while this one is committed.

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gatecast_files::printable;
use gatecast_intake::feeds::{Batch, Closed, LiveReader, Outlet, Position};
use gatecast_lake::{Filter, Region, Row, Span, Text};

use super::stage::{Delivery, Stage};
use super::state;
use crate::background::{Extent, Round, Task};
use crate::config::{Feed, Source};
use crate::ingest::rejected;
use crate::job::Job;
use crate::tables::{FeedState, Gap, Reading, Rejected};
use crate::{Error, Result};

const STOP_CHECK_EVERY: Duration = Duration::from_millis(100);
/// The source's own timeout comes first, since its error says more.
const GRACE: Duration = Duration::from_millis(500);
const WARNINGS_A_ROUND: usize = 10;
const WARNINGS_REMEMBERED: usize = 1000;

enum Event {
    Alive,
    Batch(Box<Batch>),
    Failed(String),
}

struct Sender(SyncSender<Event>);

impl Outlet for Sender {
    fn deliver(&mut self, batch: Batch) -> Result<(), Closed> {
        self.0.send(Event::Batch(batch.into())).map_err(|_| Closed)
    }

    fn keep_alive(&mut self) {
        self.0.try_send(Event::Alive).ok();
    }
}

/// A read of the source that is under way.
struct Stream {
    events: Receiver<Event>,
    reader: LiveReader,
    /// What bronze must hold for the next batch to follow on.
    position: Position,
}

pub(crate) struct Drain<'a> {
    feed: &'a Feed,
    stream: Option<Stream>,
    thread: Option<JoinHandle<()>>,
    warned: HashSet<String>,
    warnings_left: usize,
}

impl Task for Drain<'_> {
    fn poll_every(&self) -> Duration {
        self.feed.poll_every
    }

    fn work(&mut self, job: &Job, round: &mut Round) {
        let before = state::read(job, &self.feed.id).unwrap_or_else(|error| {
            job.problem(error);
            FeedState::new(self.feed.id.clone(), job.clock.now())
        });
        if before.is_failing() {
            round.expect_delay();
        }
        let (mut state, mut failures) = (before.clone(), Vec::new());
        self.warnings_left = WARNINGS_A_ROUND;
        let outcome = self.drain(job, round, &mut state, &mut failures).inspect_err(|_| self.stream = None);
        round.has_more = self.stream.is_some();
        let outcome = outcome.and_then(|()| match &failures[..] {
            [] => Ok(()),
            [only] => Err(Error::Feed(only.clone())),
            [first, others @ ..] => Err(Error::Feed(format!("{first} (and {} more)", others.len()))),
        });
        state::conclude(job, &before, state, outcome);
    }
}

impl<'a> Drain<'a> {
    pub(crate) fn new(feed: &'a Feed) -> Self {
        Self { feed, stream: None, thread: None, warned: HashSet::new(), warnings_left: 0 }
    }

    fn drain(
        &mut self,
        job: &Job,
        round: &mut Round,
        state: &mut FeedState,
        failures: &mut Vec<String>,
    ) -> Result<()> {
        loop {
            let mut stream = self.stream.take().map_or_else(|| self.open(job), Ok)?;
            let mut batch = self.receive(job, &stream)?;
            if !self.land(job, &stream, &batch, round, state)? {
                tracing::debug!("another run has read feed {} further", self.feed.id);
                return Ok(());
            }
            failures.append(&mut batch.failures);
            state.waiting = batch.waiting.or(batch.is_last.then_some(0));
            stream.position = batch.position.take().unwrap_or(stream.position);
            self.stream = Some(stream).filter(|_| !batch.is_last);
            let has_time = match round.extent {
                Extent::OneBatch => batch.is_look_back,
                Extent::Until(deadline) => Instant::now() < deadline,
            };
            if batch.is_last || !has_time {
                return Ok(());
            }
        }
    }

    fn open(&mut self, job: &Job) -> Result<Stream> {
        let give_up_at = Instant::now() + self.feed.timeout;
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            job.check_stop()?;
            if Instant::now() > give_up_at {
                return Err(Error::Feed("an earlier read of it still hangs".into()));
            }
            std::thread::sleep(STOP_CHECK_EVERY);
        }
        let position = self.feed.position_in(&*job.lake.current(Reading::TABLE)?);
        let (feed, request) = (self.feed.clone(), self.feed.request(job.config, position.clone()));
        let (reader, (sender, events)) = (request.reader.clone(), sync_channel(0));
        self.thread = Some(std::thread::spawn(move || {
            let mut sender = Sender(sender);
            if let Err(error) = feed.read(&request, &mut sender) {
                sender.0.send(Event::Failed(error.to_string())).ok();
            }
        }));
        Ok(Stream { events, reader, position })
    }

    fn receive(&self, job: &Job, stream: &Stream) -> Result<Batch> {
        let mut heard_at = Instant::now();
        while heard_at.elapsed() < self.feed.timeout + GRACE {
            job.check_stop()?;
            match stream.events.recv_timeout(STOP_CHECK_EVERY) {
                Ok(Event::Batch(batch)) => return Ok(*batch),
                Ok(Event::Alive) => heard_at = Instant::now(),
                Ok(Event::Failed(cause)) => return Err(Error::Feed(cause)),
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Feed("its reader crashed".into())),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Err(Error::Feed(format!("no answer within {:?}", self.feed.timeout)))
    }

    /// False if another run has moved the position meanwhile. What could not be used is committed first, so the
    /// position never passes it unrecorded.
    fn land(
        &mut self,
        job: &Job,
        stream: &Stream,
        batch: &Batch,
        round: &mut Round,
        state: &mut FeedState,
    ) -> Result<bool> {
        let (feed, sender) = (self.feed, self.feed.origin());
        let may_repeat = !matches!(feed.source, Source::Kafka { .. });
        let delivery = Delivery {
            sender: &sender,
            reader: &stream.reader,
            parts: &batch.parts,
            may_repeat,
            has_keys: false,
        };
        let (prefix, position) = (feed.mark_prefix(), batch.position.as_ref().unwrap_or(&stream.position));
        let _turn = state::take_turn();
        if feed.position_in(&*job.lake.current(Reading::TABLE)?) != stream.position {
            return Ok(false);
        }
        self.keep_rejected(job, delivery, batch, state)?;
        job.retrying(|| keep_gaps(job, sender.as_str().into(), &batch.gaps))?;
        for gap in &batch.gaps {
            job.problem(format!("feed {}: {gap}", feed.id));
            (state.last_gap, state.last_gap_at) = (Some(gap.as_str().into()), Some(job.clock.now()));
        }
        let landed = job.retrying(|| {
            let mut stage = Stage::new(job)?;
            if feed.position_in(&stage.bronze) != stream.position {
                return Ok(None);
            }
            let staged = stage.add(delivery)?;
            let newest = stage.commit(*position != stream.position, |write| {
                let gone = stream.position.keys().filter(|key| !position.contains_key(*key));
                gone.for_each(|key| write.drop_mark(format!("{prefix}{key}")));
                let moved = position.iter().filter(|(key, value)| stream.position.get(*key) != Some(value));
                moved.for_each(|(key, value)| write.mark(format!("{prefix}{key}"), *value));
            })?;
            Ok(Some((staged, newest)))
        })?;
        let Some((staged, newest)) = landed else { return Ok(false) };
        job.report(|report| {
            report.feeds.entry(feed.id.clone()).or_default().readings_landed += staged.landed
        });
        round.newest = round.newest.max(newest);
        // A wrong date must not hide the lag for years.
        state.newest_at = state.newest_at.max(newest.map(|newest| newest.min(job.clock.now())));
        for (name, part) in batch.parts.iter().filter(|_| staged.landed > 0 || staged.repeated == 0) {
            let name =
                if matches!(feed.source, Source::Folder(_)) { format!("{name}: ") } else { String::new() };
            part.warnings.iter().for_each(|warning| self.warn(format!("{name}{warning}")));
        }
        Ok(true)
    }

    fn keep_rejected(
        &mut self,
        job: &Job,
        delivery: Delivery,
        batch: &Batch,
        state: &mut FeedState,
    ) -> Result<()> {
        let now = job.clock.now();
        let mut rows = delivery.rejected(!matches!(self.feed.source, Source::Postgres(_)), now);
        rows.extend(batch.bad_files.iter().map(|file| {
            let row = Rejected::new(
                &delivery.origin_of(&file.name),
                None,
                &file.reason,
                file.version.as_bytes(),
                now,
            );
            Rejected { payload: None, ..row }
        }));
        let new = job.retrying(|| rejected::keep_new(job, &rows))?;
        let describe = |row: &Rejected| match (row.origin.split_once('/').zip(row.line), &self.feed.source) {
            (Some(((_, partition), offset)), Source::Kafka { .. }) => {
                format!("partition {partition}, offset {offset}: {}", row.reason)
            }
            (Some(((_, file), line)), _) => format!("{file}, line {line}: {}", row.reason),
            (None, _) => row.reason.to_string(),
        };
        let (last, first) =
            (new.last().map(describe), Vec::from_iter(new.iter().take(WARNINGS_A_ROUND).map(describe)));
        if let Some(last) = last {
            (state.last_rejection, state.last_rejection_at) = (Some(last.into()), Some(now));
            job.report(|report| report.feeds.entry(self.feed.id.clone()).or_default().rejected += new.len());
        }
        first.into_iter().for_each(|rejection| self.warn(format!("rejected {rejection}")));
        Ok(())
    }

    fn warn(&mut self, warning: String) {
        if self.warned.len() >= WARNINGS_REMEMBERED {
            self.warned.clear();
        }
        if self.warnings_left > 0 && !self.warned.contains(&warning) {
            tracing::warn!("feed {}: {}", self.feed.id, printable(&warning));
            self.warned.insert(warning);
            self.warnings_left -= 1;
        }
    }
}

fn keep_gaps(job: &Job, origin: Text, gaps: &[String]) -> Result<()> {
    if gaps.is_empty() {
        return Ok(());
    }
    let table = job.lake.table::<Gap>()?;
    let known = table.read(&Filter::within(&Region::from_iter([(&origin, Span::ALWAYS)])))?;
    let row = |reason: &String| Gap {
        gateway_id: origin.clone(),
        gap_start: None,
        gap_end: None,
        reason: reason.as_str().into(),
        spool_epoch: 0,
        sequence: 0,
        landed_at: job.clock.now(),
    };
    let new = gaps.iter().filter(|gap| known.iter().all(|row| *row.reason != ***gap));
    job.append(&table, &Vec::from_iter(new.map(row)))
}
