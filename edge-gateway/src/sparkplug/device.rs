//! The metrics of one device, or of the node itself, and which of their values are known.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatecast_wire::Quality;

use super::history::DroppedHistory;
use super::metrics::{Aliases, Sample};
use super::payload::{Payload, Unreadable};
use super::sequence::REORDER_TIME;
use super::value::{self, UNSTATED};
use crate::clock::micros;
use crate::config::{Conversion, Index};
use crate::mqtt;
use crate::recorder::{Feed, Recorder, Update};

const NO_BIRTH: &str = "no birth has come since the gateway connected";

#[derive(Debug)]
pub(super) struct DevicePlan {
    /// Its number in the recorder.
    pub number: usize,
    pub stale_after: Option<Duration>,
    pub metrics: HashMap<String, Tracked>,
}

/// A metric that the config names.
#[derive(Debug, Default)]
pub(super) struct Tracked {
    pub points: Vec<(usize, Index, Conversion)>,
    datatype: u32,
    is_declared: bool,
    is_known: bool,
}

impl Tracked {
    fn flag(&self, quality: Quality, age: Duration, describe: &dyn Fn() -> String, update: &mut Update<'_>) {
        for (point, ..) in &self.points {
            update.set_earlier(*point, Err(quality), micros(age), describe);
        }
    }

    fn record(&mut self, sample: Sample<'_>, update: &mut Update<'_>) {
        let name = sample.name;
        match (sample.fault, sample.value) {
            (Some(fault), _) => {
                self.flag(fault, Duration::ZERO, &|| format!("{name}: flagged by the node"), update)
            }
            (None, Some(value)) if self.datatype != UNSTATED || !value::needs_datatype(value) => {
                for (point, index, conversion) in &self.points {
                    let reading =
                        value::reading(self.datatype, value, index).map(|raw| conversion.apply(raw));
                    update.set(*point, reading, || {
                        format!("{name} = {}", value::describe(self.datatype, value, index))
                    });
                }
            }
            // Only its properties changed, or its datatype is in a birth that was missed.
            (None, _) => return,
        }
        self.is_known = true;
    }
}

pub(super) struct Device {
    feed: Feed,
    may_request_birth: bool,
    stale_after: Option<Duration>,
    metrics: HashMap<String, Tracked>,
    aliases: Aliases,
    has_birth: bool,
    /// Its own death has come, so only a birth revives it.
    is_dead: bool,
    /// When the node was born again, until this device is too. Its values hold meanwhile.
    birth_awaited_since: Option<Instant>,
    heard_at: Option<Instant>,
    /// Why some values are unknown.
    cause: String,
    /// No value is known, and `cause` says all that there is to say.
    is_offline: bool,
    has_reported_unknown: bool,
    history: DroppedHistory,
}

impl Device {
    pub fn new(plan: DevicePlan, recorder: &Arc<Recorder>, may_request_birth: bool) -> Self {
        Self {
            feed: recorder.feed(plan.number),
            may_request_birth,
            stale_after: plan.stale_after,
            metrics: plan.metrics,
            aliases: Aliases::default(),
            has_birth: false,
            is_dead: false,
            birth_awaited_since: None,
            heard_at: None,
            cause: NO_BIRTH.to_owned(),
            is_offline: false,
            has_reported_unknown: true,
            history: DroppedHistory::default(),
        }
    }

    /// Gives whether the birth was understood.
    pub fn take_birth(&mut self, payload: Result<Payload, Unreadable>, now: Instant) -> bool {
        self.forget_birth();
        (self.is_dead, self.birth_awaited_since) = (false, None);
        self.metrics.values_mut().for_each(|metric| metric.is_known = false);
        if self.record(payload, now).is_none() {
            self.forget_birth();
            return false;
        }
        let mut update = self.feed.update();
        for (name, metric) in self.metrics.iter_mut().filter(|(_, metric)| !metric.is_known) {
            let (quality, detail) = match metric.is_declared {
                true => (Quality::NoData, "no current value in the birth"),
                false => (Quality::BadAddress, "not in the birth"),
            };
            metric.flag(quality, Duration::ZERO, &|| format!("{name}: {detail}"), &mut update);
            metric.is_known = !metric.is_declared;
        }
        (self.has_birth, self.cause) = (true, "its birth lacks a current value".to_owned());
        true
    }

    /// Gives false if a birth would help to understand it.
    pub fn take_data(&mut self, payload: Result<Payload, Unreadable>, now: Instant) -> bool {
        if self.is_dead {
            return false;
        }
        if let Some(since) = self.birth_awaited_since.take() {
            self.lose_values("it sends data with no birth", since, now);
        }
        self.record(payload, now) == Some(0) && self.has_birth
    }

    /// Gives the number of metrics that could not be named, or `None` if the message could not be read.
    fn record(&mut self, payload: Result<Payload, Unreadable>, now: Instant) -> Option<usize> {
        (self.heard_at, self.is_offline) = (Some(now), false);
        let Self { feed, metrics, aliases, history, .. } = self;
        let mut update = feed.update();
        let mut visit = |sample: Sample<'_>| match metrics.get_mut(sample.name) {
            Some(metric) => {
                metric.is_declared = true;
                if sample.datatype != UNSTATED {
                    metric.datatype = sample.datatype;
                }
                match sample.is_historical {
                    true => history.add(sample.timestamp_ms, now),
                    false => metric.record(sample, &mut update),
                }
            }
            // A flagged template need not list its members.
            None if sample.fault.is_some() && !sample.is_historical && value::may_be_template(sample) => {
                let is_member =
                    |name: &str| name.strip_prefix(sample.name).is_some_and(|rest| rest.starts_with('/'));
                for (_, metric) in metrics.iter_mut().filter(|(name, _)| is_member(name)) {
                    metric.record(sample, &mut update);
                }
            }
            None => {}
        };
        let unnamed = payload.and_then(|payload| aliases.walk(&payload, &mut visit));
        drop(update);
        unnamed.map_err(|problem| self.lose_values(&format!("a message {problem}"), now, now)).ok()
    }

    /// Ends every value at `since`. Each returns when it is next sent.
    pub fn lose_values(&mut self, cause: &str, since: Instant, now: Instant) {
        let mut update = self.feed.update();
        for metric in self.metrics.values_mut() {
            metric.flag(Quality::CommLost, now - since, &String::new, &mut update);
            metric.is_known = false;
        }
        // The device's birth may be among what was missed.
        (self.cause, self.is_offline, self.is_dead) = (cause.to_owned(), false, false);
    }

    pub fn forget_birth(&mut self) {
        (self.aliases, self.has_birth) = (Aliases::default(), false);
        for metric in self.metrics.values_mut() {
            (metric.datatype, metric.is_declared) = (UNSTATED, false);
        }
    }

    pub fn await_birth(&mut self, now: Instant) {
        self.forget_birth();
        self.birth_awaited_since.get_or_insert(now);
    }

    pub fn go_offline(&mut self, cause: &str) {
        self.feed.lost(cause);
        self.metrics.values_mut().for_each(|metric| metric.is_known = false);
        (self.cause, self.is_offline) = (cause.to_owned(), true);
        (self.birth_awaited_since, self.heard_at) = (None, None);
    }

    pub fn die(&mut self) {
        self.go_offline("the device is offline (DDEATH)");
        self.forget_birth();
        self.is_dead = true;
    }

    pub fn disconnected(&mut self, error: &mqtt::Error) {
        self.go_offline(&error.to_string());
        self.forget_birth();
        (self.cause, self.is_offline, self.is_dead) = (NO_BIRTH.to_owned(), false, false);
    }

    /// Ends values that have waited too long for a birth or a message. Gives whether a birth would bring them back.
    pub fn expire(&mut self, now: Instant) -> bool {
        if let Some(since) = self.birth_awaited_since.take_if(|since| now - *since > REORDER_TIME) {
            self.lose_values(
                "the node was born without this device: it is off, or has another id",
                since,
                now,
            );
            self.is_offline = true;
        }
        let limit = self.stale_after.unwrap_or(Duration::MAX);
        let Some(since) = self.heard_at.take_if(|at| now - *at > limit) else { return false };
        self.lose_values("it was silent for longer than stale_seconds", since, now);
        true
    }

    /// Tells the recorder what is known. `is_proven` says that the broker has just been heard.
    pub fn report(&mut self, is_proven: bool, now: Instant) {
        let has_any = self.metrics.values().any(|metric| metric.is_known);
        let unknown = self.metrics.values().any(|metric| !metric.is_known).then(|| self.explain_unknown());
        self.has_reported_unknown = unknown.is_some();
        let mut update = self.feed.update();
        match &unknown {
            Some(unknown) if !has_any => update.explain(unknown),
            _ if is_proven => update.prove(),
            _ => {}
        }
        match (self.history.notice(now), unknown.filter(|_| has_any)) {
            (Some(history), Some(unknown)) => update.warn(format_args!("{history}; {unknown}")),
            (Some(history), None) => update.warn(history),
            (None, Some(unknown)) => update.warn(unknown),
            (None, None) => update.clear_warning(),
        }
    }

    pub fn has_reported_unknown(&self) -> bool {
        self.has_reported_unknown
    }

    fn explain_unknown(&self) -> String {
        let effect = match (self.has_birth, self.may_request_birth) {
            _ if self.is_offline => "",
            (true, _) => ", so a metric is unknown until it is next sent",
            (false, true) => {
                ". The node is being asked for a birth: if none comes, check its ids and the broker's ACL"
            }
            (false, false) => {
                ". Until a birth, only metrics that are sent with their name and type are known: restart the node, or \
                 set request_rebirth"
            }
        };
        format!("{}{effect}", self.cause)
    }
}
