//! Times, durations, ids and ranges, as people write them.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use gatecast_files::config::Problems;
use gatecast_intake::parse_time;
use gatecast_lake::Time;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

const MAX_ID_CHARS: usize = 128;
const LONGEST_DURATION: TimeDelta = TimeDelta::days(100 * 366);

/// TOML has dates and times of its own, and people also put them in quotes.
#[derive(Debug)]
pub(super) struct Written(String);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(match toml::Value::deserialize(input)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        }))
    }
}

impl Written {
    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    pub(super) fn text(&self) -> &str {
        self.0.trim()
    }

    pub(super) fn date(&self) -> Result<NaiveDate, String> {
        self.0.trim().parse().map_err(|_| format!("is {:?}; allowed: a date such as 2026-03-29", self.0))
    }

    pub(super) fn time_of_day(&self) -> Result<NaiveTime, String> {
        self.0
            .trim()
            .parse()
            .map_err(|_| format!("is {:?}; allowed: a time of day such as \"12:00\"", self.0))
    }

    /// Also takes `24:00`.
    pub(super) fn time_of_day_or_midnight(&self) -> Result<NaiveTime, String> {
        if matches!(self.text(), "24:00" | "24:00:00") { Ok(NaiveTime::MIN) } else { self.time_of_day() }
    }

    pub(super) fn time(&self) -> Result<Time, String> {
        parse_time(&self.0).map_err(|error| error.to_string())
    }

    pub(super) fn duration(&self) -> Result<TimeDelta, String> {
        let duration =
            humantime::parse_duration(&self.0).ok().and_then(|duration| TimeDelta::from_std(duration).ok());
        duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST_DURATION).ok_or_else(|| {
            format!(
                "is {:?}; allowed: a duration above zero, such as \"90s\", \"15m\", \"12h\" or \"30d\"",
                self.0
            )
        })
    }

    pub(super) fn duration_or_zero(&self) -> Result<TimeDelta, String> {
        let is_zero = humantime::parse_duration(&self.0).is_ok_and(|duration| duration.is_zero());
        if is_zero { Ok(TimeDelta::zero()) } else { self.duration() }
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<TimeDelta, D::Error> {
    Written::deserialize(input)?.duration().map_err(D::Error::custom)
}

pub(super) fn duration_or_zero<'de, D: Deserializer<'de>>(input: D) -> Result<TimeDelta, D::Error> {
    Written::deserialize(input)?.duration_or_zero().map_err(D::Error::custom)
}

/// Adds the problems of one entry, such as `site[2]`.
pub(super) struct Entry<'a> {
    pub(super) problems: &'a mut Problems,
    pub(super) path: String,
}

impl Entry<'_> {
    pub(super) fn add(&mut self, key: &str, message: impl Into<String>) {
        self.problems.add(format!("{}.{key}", self.path), message);
    }

    pub(super) fn child(&mut self, key: &str, index: usize) -> Entry<'_> {
        Entry { path: format!("{}.{key}[{index}]", self.path), problems: self.problems }
    }

    pub(super) fn read<T>(&mut self, key: &str, value: Result<T, String>) -> Option<T> {
        value.map_err(|message| self.add(key, message)).ok()
    }

    /// Required keys are decoded as optional, so that a missing one hides no other problem.
    pub(super) fn required<T>(&mut self, key: &str, value: Option<T>) -> Option<T> {
        if value.is_none() {
            self.problems.add_missing(format!("{}.{key}", self.path));
        }
        value
    }

    pub(super) fn within<T: PartialOrd + Display>(
        &mut self,
        key: &str,
        value: T,
        allowed: RangeInclusive<T>,
    ) -> T {
        if !allowed.contains(&value) {
            self.add(key, format!("is {value}; allowed: {} to {}", allowed.start(), allowed.end()));
        }
        value
    }

    pub(super) fn name(&mut self, key: &str, name: &str) -> bool {
        let is_sound = (1..=MAX_ID_CHARS).contains(&name.chars().count())
            && name.trim() == name
            && !name.contains(char::is_control);
        if !is_sound {
            self.add(key, format!("is {name:?}; allowed: 1 to {MAX_ID_CHARS} printable characters, with no space at either end"));
        }
        is_sound
    }

    /// Checks the entry's `id`, and that no other entry in `taken` has it.
    pub(super) fn id(&mut self, id: &str, taken: &mut HashSet<String>) {
        if self.name("id", id) && !taken.insert(id.into()) {
            self.add("id", format!("is {id:?}, which is already taken; each needs its own"));
        }
    }
}

/// The end of a message about a reference that names nothing.
pub(super) fn one_of<'a>(ids: impl Iterator<Item = &'a str>, section: &str) -> String {
    const LISTED: usize = 12;
    let ids: Vec<_> = ids.take(LISTED + 1).collect();
    match ids.len() {
        0 => format!("there is no [[{section}]]"),
        1..=LISTED => format!("allowed: {}", ids.join(", ")),
        _ => format!("allowed: the id of a [[{section}]]"),
    }
}
