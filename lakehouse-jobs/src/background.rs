//! Work that goes on beside a run, and that the run waits for only as long as it chooses.
//!
//! Each task has a thread, its own view of the lake and its own report. It works in rounds, when it is asked to.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gatecast_lake::{Lake, Time};
use tokio_util::sync::CancellationToken;

use crate::Config;
use crate::clock::{Clock, STOP_CHECK_EVERY};
use crate::job::{Job, Report, catching_panic};

/// The length of a round that a task starts by itself.
const OWN_ROUND: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(crate) enum Extent {
    OneBatch,
    Until(Instant),
}

pub(crate) trait Task: Send {
    /// What fails is one of the job's problems.
    fn work(&mut self, job: &Job, round: &mut Round);
    /// How long it rests between rounds, where it starts them itself.
    fn poll_every(&self) -> Duration;
}

pub(crate) struct Round<'a> {
    pub(crate) extent: Extent,
    /// It stopped with work left.
    pub(crate) has_more: bool,
    /// The end of the newest interval that it landed.
    pub(crate) newest: Option<Time>,
    of: &'a Background,
    index: usize,
}

impl Round<'_> {
    /// Says that the forecast should not wait for this round.
    pub(crate) fn expect_delay(&self) {
        self.of.change(self.index, |slot| slot.is_awaited = false);
    }
}

#[derive(Default)]
struct Slot {
    asked: Option<Extent>,
    /// From being asked until its round is over.
    is_busy: bool,
    is_awaited: bool,
    has_more: bool,
    /// Of the rounds that are over and have not been collected.
    newest: Option<Time>,
    reports: Vec<Report>,
}

#[derive(Default)]
struct Shared {
    slots: Vec<Slot>,
    /// `None` while no task may start a round by itself.
    clock: Option<Clock>,
}

pub(crate) struct Background {
    shared: Mutex<Shared>,
    changed: Condvar,
    stop: CancellationToken,
    /// Tasks also start rounds by themselves.
    polls: bool,
}

impl Background {
    /// Keeps the tasks' threads for as long as `body` runs. A round that is then under way ends after its commit.
    pub(crate) fn with<T>(
        (config, lake, stop): (&Config, &Lake, &CancellationToken),
        tasks: Vec<impl Task>,
        polls: bool,
        body: impl FnOnce(&Self) -> T,
    ) -> T {
        let shared = Shared { slots: tasks.iter().map(|_| Slot::default()).collect(), clock: None };
        let background =
            &Self { shared: shared.into(), changed: Condvar::new(), stop: stop.child_token(), polls };
        std::thread::scope(|scope| {
            for (index, task) in tasks.into_iter().enumerate() {
                scope.spawn(move || background.serve(config, &lake.view(), index, task));
            }
            let _stop_on_panic = background.stop.clone().drop_guard();
            let done = body(background);
            background.stop.cancel();
            background.changed.notify_all();
            done
        })
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, index: usize, change: impl FnOnce(&mut Slot)) {
        change(&mut self.shared().slots[index]);
        self.changed.notify_all();
    }

    /// Returns when `is_done`, at `deadline`, or on a stop.
    fn wait_until(
        &self,
        deadline: Option<Instant>,
        is_done: impl Fn(&Shared) -> bool,
    ) -> MutexGuard<'_, Shared> {
        let mut shared = self.shared();
        loop {
            let left = deadline
                .map_or(STOP_CHECK_EVERY, |deadline| deadline.saturating_duration_since(Instant::now()));
            if is_done(&shared) || left.is_zero() || self.stop.is_cancelled() {
                return shared;
            }
            shared = self
                .changed
                .wait_timeout(shared, left.min(STOP_CHECK_EVERY))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
    }

    fn serve(&self, config: &Config, lake: &Lake, index: usize, mut task: impl Task) {
        let mut next_poll = Instant::now();
        loop {
            let is_due = |shared: &Shared| {
                shared.clock.is_some()
                    && (shared.slots[index].asked.is_some() || (self.polls && Instant::now() >= next_poll))
            };
            let mut shared = self.wait_until(None, is_due);
            let Some(clock) = shared.clock.filter(|_| !self.stop.is_cancelled()) else { return };
            let slot = &mut shared.slots[index];
            let extent = slot.asked.take().unwrap_or(Extent::Until(Instant::now() + OWN_ROUND));
            slot.is_busy = true;
            drop(shared);
            let job = Job::new(config, lake, clock).stopped_by(self.stop.clone());
            let mut round = Round { extent, has_more: false, newest: None, of: self, index };
            lake.refresh();
            catching_panic(|| "work beside the run".into(), || task.work(&job, &mut round))
                .unwrap_or_else(|error| job.problem(error));
            next_poll = Instant::now() + if round.has_more { Duration::ZERO } else { task.poll_every() };
            self.change(index, |slot| {
                (slot.is_busy, slot.has_more) = (slot.asked.is_some(), round.has_more);
                slot.newest = slot.newest.max(round.newest);
                slot.reports.push(job.outcome());
            });
        }
    }

    /// Lets the tasks start rounds by this clock, or with `None` keeps them from it.
    pub(crate) fn set_clock(&self, clock: Option<Clock>) {
        self.shared().clock = clock;
        self.changed.notify_all();
    }

    /// Asks each task for a round, after the one that it may be in.
    pub(crate) fn ask(&self, extent: Extent) {
        self.ask_where(extent, |_| true);
    }

    /// Asks those that stopped with work left.
    pub(crate) fn go_on(&self, deadline: Instant) {
        self.ask_where(Extent::Until(deadline), |slot| slot.has_more && !slot.is_busy);
    }

    fn ask_where(&self, extent: Extent, is_wanted: impl Fn(&Slot) -> bool) {
        let mut shared = self.shared();
        if shared.clock.is_some() {
            for slot in shared.slots.iter_mut().filter(|slot| is_wanted(slot)) {
                (slot.asked, slot.is_awaited, slot.is_busy) = (Some(extent), !slot.is_busy, true);
            }
        }
        self.changed.notify_all();
    }

    /// Waits for the tasks that were idle when they were asked, and expect no delay.
    pub(crate) fn wait_briefly(&self, deadline: Instant) {
        drop(self.wait_until(Some(deadline), |shared| {
            shared.slots.iter().all(|slot| !(slot.is_busy && slot.is_awaited))
        }));
    }

    /// Keeps the tasks going until none has work left, or until one has finished with an interval later than `news`.
    /// Returns whether work is left.
    pub(crate) fn finish(&self, deadline: Instant, news: Option<Time>) -> bool {
        loop {
            self.go_on(deadline);
            let is_paused = |slot: &Slot| slot.has_more && !slot.is_busy;
            let has_news = |slot: &Slot| {
                !slot.is_busy && !slot.has_more && news.is_some_and(|news| slot.newest > Some(news))
            };
            let is_over = |shared: &Shared| {
                shared.slots.iter().any(has_news) || shared.slots.iter().all(|slot| !slot.is_busy)
            };
            let shared = self
                .wait_until(Some(deadline), |shared| is_over(shared) || shared.slots.iter().any(is_paused));
            let can_go_on = shared.clock.is_some() && Instant::now() < deadline && !self.stop.is_cancelled();
            if !can_go_on || !shared.slots.iter().any(is_paused) || shared.slots.iter().any(has_news) {
                return shared.clock.is_some()
                    && shared.slots.iter().any(|slot| slot.is_busy || slot.has_more);
            }
        }
    }

    /// Waits for the rounds that are under way, and starts none.
    pub(crate) fn wait_for_rounds(&self) {
        drop(self.wait_until(None, |shared| shared.slots.iter().all(|slot| !slot.is_busy)));
    }

    /// Adds the rounds that are over to the job's report, and returns the end of the newest interval that they landed.
    pub(crate) fn collect(&self, job: &Job) -> Option<Time> {
        let mut newest = None;
        for slot in &mut self.shared().slots {
            newest = newest.max(slot.newest.take());
            slot.reports.drain(..).for_each(|report| job.include(report));
        }
        newest
    }
}
