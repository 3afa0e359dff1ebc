//! When weather, training and maintenance are due under `gatecast start`.
//!
//! Each try is recorded in `ops/jobs` as it starts and as it ends. So a restart or a standby neither repeats a job nor
//! skips one, and a job that takes its process down is not tried again at once.

use std::time::Duration;

use chrono::{DurationRound, TimeDelta};
use gatecast_lake::{Filter, Lane, PassOver, Region, Row, Span, Text, Time};

use crate::Result;
use crate::clock::{sleep_unless_stopped, spell};
use crate::job::{Job, catching_panic};
use crate::leadership::host_name;
use crate::tables::JobState;

/// A wait is worked out again this often, since the clock may be set meanwhile.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const RECORD_AGAIN_AFTER: Duration = Duration::from_secs(5);
/// A job that is no longer scheduled keeps its last row, which must not raise an alert for ever.
const FAILURE_COUNTS_FOR: TimeDelta = TimeDelta::hours(24);
const DIED: &str = "its process died or was replaced while it ran; it may have run out of memory";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Periodic {
    Weather,
    Train,
    Maintain,
}

struct Timetable {
    period: TimeDelta,
    /// After each multiple of the period, in UTC.
    offset: TimeDelta,
    /// After a try that failed.
    retry_after: TimeDelta,
    /// A try that has run for longer is taken to hang.
    longest: TimeDelta,
}

impl Periodic {
    pub const ALL: [Self; 3] = [Self::Weather, Self::Train, Self::Maintain];

    pub fn name(self) -> &'static str {
        match self {
            Self::Weather => "weather",
            Self::Train => "train",
            Self::Maintain => "maintain",
        }
    }

    /// As the systemd timers have it.
    fn timetable(self) -> Timetable {
        let [period, offset, retry_after, longest] = match self {
            Self::Weather => [30, 2, 5, 25],
            Self::Maintain => [24 * 60, 31, 60, 20 * 60],
            Self::Train => [24 * 60, 91, 60, 20 * 60],
        }
        .map(TimeDelta::minutes);
        Timetable { period, offset, retry_after, longest }
    }

    fn due_at(self, last: Option<&JobState>, now: Time) -> Time {
        // A start that is still to come was stamped by a wrong clock.
        let Some(last) = last.filter(|last| last.started_at <= now && &*last.outcome != "stopped") else {
            return now;
        };
        let Timetable { period, offset, retry_after, .. } = self.timetable();
        let next =
            (last.started_at - offset).duration_trunc(period).map_or(now, |slot| slot + offset + period);
        if &*last.outcome == "ok" {
            next
        } else {
            next.min(last.finished_at.unwrap_or(last.started_at) + retry_after)
        }
    }

    /// What is wrong with this job, if its row is this one.
    pub(crate) fn failure(self, last: &JobState, now: Time) -> Option<String> {
        let overdue_at = last.started_at + self.timetable().longest;
        if *last.job != *self.name() || now > last.finished_at.unwrap_or(overdue_at) + FAILURE_COUNTS_FOR {
            return None;
        }
        if last.finished_at.is_none() && now > overdue_at {
            let age = spell(now - last.started_at);
            return Some(format!("it began {age} ago and has not ended: restart `gatecast start`"));
        }
        last.error.as_ref().map(|error| error.replace('\n', "; "))
    }

    /// For a try that is left behind as its term ends, so that the next term does not take it for a crash.
    pub fn record_stop(self, job: &Job) {
        match self.last_try(job) {
            Ok(Some(last)) if last.finished_at.is_none() => {
                self.record(
                    job,
                    &JobState { finished_at: Some(job.clock.now()), outcome: "stopped".into(), ..last },
                );
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("the stop of {} is not in ops/jobs: {error}", self.name()),
        }
    }

    /// Calls `work` whenever this job is due, until `of` is stopped. `work` returns what failed, and
    /// `of` records it.
    pub fn follow(self, of: &Job, mut work: impl FnMut() -> Vec<String>) {
        let new_job = || {
            of.lake.refresh();
            Job::new(of.config, of.lake, of.clock).stopped_by(of.stop.clone())
        };
        let mut last = self.last_try(&new_job()).unwrap_or_else(|error| {
            tracing::warn!("{} starts now, since its last try is not known: {error}", self.name());
            None
        });
        if let Some(last) = last.as_mut().filter(|last| last.finished_at.is_none()) {
            tracing::error!("{}: {DIED}", self.name());
            (last.finished_at, last.outcome, last.error) =
                (Some(of.clock.now()), "failed".into(), Some(DIED.into()));
            self.record_end(of, last);
        }
        while !of.stop.is_cancelled() {
            let now = of.clock.now();
            match (self.due_at(last.as_ref(), now) - now).to_std() {
                Ok(wait) if !wait.is_zero() => sleep_unless_stopped(&of.stop, wait.min(LONGEST_SLEEP)),
                _ => last = Some(self.try_once(&new_job(), last.and_then(|last| last.error), &mut work)),
            }
        }
    }

    fn last_try(self, job: &Job) -> Result<Option<JobState>> {
        let table = job.lake.table::<JobState>()?.passing_over(PassOver::Damaged);
        Ok(table.read(&Filter::within(&self.place()))?.pop())
    }

    fn place(self) -> Region {
        [(&Text::from(self.name()), Span::ALWAYS)].into_iter().collect()
    }

    fn try_once(
        self,
        job: &Job,
        last_error: Option<Text>,
        work: &mut impl FnMut() -> Vec<String>,
    ) -> JobState {
        let mut state = JobState {
            job: self.name().into(),
            host: host_name().into(),
            started_at: job.started_at,
            finished_at: None,
            outcome: "running".into(),
            error: last_error,
        };
        self.record(job, &state);
        let problems =
            catching_panic(|| self.name().into(), work).unwrap_or_else(|crash| vec![crash.to_string()]);
        state.finished_at = Some(job.clock.now());
        if job.stop.is_cancelled() && !problems.is_empty() {
            state.outcome = "stopped".into();
        } else {
            problems.iter().for_each(|problem| {
                tracing::error!("{}: {}", self.name(), gatecast_files::printable(problem))
            });
            state.outcome = if problems.is_empty() { "ok" } else { "failed" }.into();
            state.error = (!problems.is_empty()).then(|| problems.join("\n").into());
        }
        self.record_end(job, &state);
        state
    }

    /// Tries again if need be, since a row that stays `running` would be taken for a hang or a crash.
    fn record_end(self, job: &Job, state: &JobState) {
        let mut stored = self.record(job, state);
        // A job that cannot be recorded must still be tried again when it is due.
        let is_waiting =
            || !job.stop.is_cancelled() && job.clock.now() < self.due_at(Some(state), job.clock.now());
        while !stored && is_waiting() {
            sleep_unless_stopped(&job.stop, RECORD_AGAIN_AFTER);
            job.lake.refresh();
            stored = self.store(job, state).is_ok();
        }
    }

    /// False if it could not be stored.
    fn record(self, job: &Job, state: &JobState) -> bool {
        let warn = |error: &_| tracing::warn!("this try of {} is not in ops/jobs: {error}", self.name());
        self.store(job, state).inspect_err(warn).is_ok()
    }

    fn store(self, job: &Job, state: &JobState) -> Result<()> {
        job.retrying(|| {
            let mut write = job.lake.current(JobState::TABLE)?.write(job.lake, Lane::Jobs)?;
            write.replace(&self.place(), std::slice::from_ref(state))?;
            Ok(write.commit()?)
        })?;
        job.lake.checkpoint_where_due();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Time {
        format!("2026-06-{time}:00Z").parse().unwrap()
    }

    fn state(job: Periodic, started: &str, finished: Option<&str>, outcome: &str) -> JobState {
        let (job, host, outcome) = (job.name().into(), "a".into(), outcome.into());
        JobState { job, host, started_at: at(started), finished_at: finished.map(at), outcome, error: None }
    }

    #[test]
    fn a_job_is_due_at_its_next_slot_and_sooner_after_a_failure() {
        let now = at("02T12:00");
        for (job, started, finished, outcome, due) in [
            (Periodic::Train, "02T01:31", Some("02T03:00"), "ok", "03T01:31"),
            (Periodic::Train, "02T01:30", Some("02T03:00"), "ok", "02T01:31"),
            (Periodic::Train, "02T11:00", Some("02T11:50"), "failed", "02T12:50"),
            (Periodic::Train, "02T11:30", Some("02T11:59"), "stopped", "02T12:00"),
            (Periodic::Maintain, "01T09:00", Some("01T09:01"), "ok", "02T00:31"),
            (Periodic::Maintain, "09T00:31", Some("09T00:32"), "ok", "02T12:00"),
            (Periodic::Weather, "02T11:40", Some("02T11:41"), "ok", "02T12:02"),
            (Periodic::Weather, "02T11:58", Some("02T11:59"), "failed", "02T12:02"),
        ] {
            let last = state(job, started, finished, outcome);
            assert_eq!(job.due_at(Some(&last), now), at(due), "{job:?} {started} {outcome}");
        }
        assert_eq!(Periodic::Weather.due_at(None, now), now);
    }

    #[test]
    fn a_try_that_hangs_is_a_failure_for_a_day() {
        let running = state(Periodic::Weather, "01T12:00", None, "running");
        let fails_at = |now| Periodic::Weather.failure(&running, at(now)).is_some();
        assert_eq!(
            ["01T12:20", "01T12:30", "02T12:20", "02T12:30"].map(fails_at),
            [false, true, true, false]
        );
        assert_eq!(Periodic::Train.failure(&running, at("02T12:00")), None);
    }
}
