//! The points of one device, and how fresh each is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;
use gatecast_wire::Quality;
use serde_json::Value;

use super::path::{Absent, Path};
use super::{document, time};
use crate::clock::micros;
use crate::config::Conversion;
use crate::mqtt;
use crate::recorder::{Feed, Recorder, Update};

/// How far a publisher's clock may be ahead of the gateway's.
const MAX_AHEAD: TimeDelta = TimeDelta::seconds(60);

#[derive(Debug)]
pub(super) struct DevicePlan {
    /// Its number in the recorder.
    pub number: usize,
    pub stale_after: Duration,
    pub zone: Option<Tz>,
    pub points: Vec<Source>,
}

#[derive(Debug)]
pub(super) struct Source {
    pub topic: Arc<str>,
    pub path: Path,
    pub time_path: Option<Arc<Path>>,
    pub conversion: Conversion,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting {
        has_retained: bool,
    },
    /// `time` is the one that the message gave.
    Held {
        until: Instant,
        time: Option<DateTime<Utc>>,
    },
    /// Messages come, but hold no value for this point. Its quality says why.
    Flagged {
        until: Instant,
    },
    Silent,
}

impl State {
    const START: Self = Self::Waiting { has_retained: false };

    fn is_answered(self) -> bool {
        matches!(self, Self::Held { .. } | Self::Flagged { .. })
    }
}

pub(super) struct Device {
    feed: Feed,
    plan: DevicePlan,
    states: Vec<State>,
    listening_since: Option<Instant>,
    /// Why a message was not used, and when. It stays for `stale_seconds`, so that good ones between do not hide it.
    rejection: Option<(String, Instant)>,
}

impl Device {
    pub fn new(plan: DevicePlan, recorder: &Arc<Recorder>) -> Self {
        let (feed, states) = (recorder.feed(plan.number), vec![State::START; plan.points.len()]);
        Self { feed, plan, states, listening_since: None, rejection: None }
    }

    pub fn take(
        &mut self,
        points: &[usize],
        document: &Result<Value, String>,
        is_retained: bool,
        now: Instant,
    ) {
        let feed = self.feed.clone();
        let mut update = feed.update();
        let mut has_value = false;
        for &point in points {
            let outcome = match document {
                Ok(document) => self.take_point(point, document, is_retained, now, &mut update),
                Err(problem) if is_retained => Err(problem.as_str()),
                Err(problem) => {
                    update.set(point, Err(Quality::NotANumber), || format!("the message {problem}"));
                    self.states[point] = State::Flagged { until: now + self.plan.stale_after };
                    Err(problem.as_str())
                }
            };
            match (outcome, &mut self.states[point]) {
                (Ok(is_taken), _) => has_value |= is_taken,
                (Err(_), State::Waiting { has_retained }) if is_retained => *has_retained = true,
                (Err(_), _) if is_retained => {}
                (Err(problem), _) => self.reject(point, problem, now),
            }
        }
        if has_value {
            update.prove();
        }
        // Points that are still to come are left to the tick, or a start would log a line for each.
        if self.rejection.is_some() || self.states.iter().all(|state| state.is_answered()) {
            self.report(&mut update);
        }
    }

    /// Gives whether the message had a value for the point. The error reads on from "a message".
    fn take_point(
        &mut self,
        point: usize,
        document: &Value,
        is_retained: bool,
        now: Instant,
        update: &mut Update<'_>,
    ) -> Result<bool, &'static str> {
        let (Source { path, time_path, conversion, .. }, state) =
            (&self.plan.points[point], &mut self.states[point]);
        let value = match path.find(document) {
            Ok(value) => value,
            Err(Absent::Missing) if !is_retained && !matches!(state, State::Held { .. }) => {
                let describe = || format!("{path} is not in {}", document::describe(document));
                update.set(point, Err(Quality::BadAddress), describe);
                *state = State::Flagged { until: now + self.plan.stale_after };
                return Ok(false);
            }
            Err(_) => return Ok(false),
        };
        let time = match time_path {
            Some(path) => {
                let value = path.find(document).map_err(|_| "has nothing at time_path")?;
                Some(time::read(value, self.plan.zone, update.now())?)
            }
            None if is_retained => return Err("is retained, and has no time"),
            None => None,
        };
        let age = time.map_or(TimeDelta::zero(), |time| update.now() - time);
        if -age > MAX_AHEAD {
            return Err("has a time over a minute ahead of the gateway's: check timezone and both clocks");
        }
        let age = age.to_std().unwrap_or_default();
        let Some(life) = self.plan.stale_after.checked_sub(age) else {
            return Err("has a time older than stale_seconds: check timezone and both clocks");
        };
        if matches!(*state, State::Held { time: held, .. } if held > time) {
            return Ok(false);
        }
        let reading = document::reading(value).map(|raw| conversion.apply(raw));
        update.set_earlier(point, reading, micros(age), || format!("{path} = {}", document::describe(value)));
        *state = State::Held { until: now + life, time };
        Ok(true)
    }

    fn reject(&mut self, point: usize, problem: &str, now: Instant) {
        let text = format!("a message on {} {problem}", self.plan.points[point].topic);
        if self.rejection.as_ref().is_none_or(|(shown, _)| *shown == text) {
            self.rejection = Some((text, now));
        }
    }

    pub fn tick(&mut self, now: Instant) {
        let stale_after = self.plan.stale_after;
        let first_due = *self.listening_since.get_or_insert(now) + stale_after;
        self.rejection.take_if(|(_, at)| now - *at > stale_after);
        let mut update = self.feed.update();
        for (point, state) in self.states.iter_mut().enumerate() {
            // A value ends at its last message, not now that the silence is noticed.
            let age = match *state {
                State::Held { until, .. } if now > until => now - until + stale_after,
                State::Flagged { until } if now > until => Duration::ZERO,
                State::Waiting { .. } if now > first_due => Duration::ZERO,
                _ => continue,
            };
            update.set_earlier(point, Err(Quality::CommLost), micros(age), String::new);
            *state = State::Silent;
        }
        self.report(&mut update);
    }

    fn report(&self, update: &mut Update<'_>) {
        let unanswered = |(state, Source { topic, path, .. }): (&State, &Source)| match state {
            State::Waiting { has_retained: false } => {
                Some(format!("nothing has come yet for {path} on {topic}"))
            }
            State::Waiting { has_retained: true } => Some(format!(
                "only a retained message has come on {topic}, and no time shows that it is fresh"
            )),
            State::Silent => Some(format!(
                "nothing fresh has come for {path} on {topic} within stale_seconds ({})",
                self.plan.stale_after.as_secs_f64()
            )),
            State::Held { .. } | State::Flagged { .. } => None,
        };
        let rejection = self.rejection.as_ref().map(|(text, _)| text.clone());
        let problem = rejection.or_else(|| self.states.iter().zip(&self.plan.points).find_map(unanswered));
        update.clear_error();
        match problem {
            Some(problem) => update.warn(problem),
            None => update.clear_warning(),
        }
    }

    pub fn disconnected(&mut self, error: &mqtt::Error) {
        self.feed.lost(error);
        self.states.fill(State::START);
        self.listening_since = None;
    }
}
