//! The values of one entered row. Each problem names its field.

use std::collections::HashMap;

use chrono::{MappedLocalTime, NaiveDateTime, NaiveTime, TimeDelta, TimeZone};
use gatecast_files::config::word;
use gatecast_files::number;
use gatecast_files::sheet::fold;
use gatecast_forecast::Market;
use gatecast_intake::parse_time;
use gatecast_lake::{Text, Time};
use serde_json::Value;

use super::{BadEntry, EnteredRow};
use crate::Result;
use crate::pipeline::vintages::is_ahead;

const MAX_TEXT_CHARS: usize = 500;

/// A field's name, and then its other names.
pub(super) type Column = &'static [&'static str];

pub(super) struct Fields<'a> {
    /// Those that are not empty.
    values: HashMap<&'static str, &'a Value>,
    number: Option<usize>,
}

impl<'a> Fields<'a> {
    /// An unknown field is refused, since a misspelt one would be left out in silence.
    pub(super) fn new(row: &'a EnteredRow, columns: &[Column], number: Option<usize>) -> Result<Self> {
        let mut fields = Self { values: HashMap::new(), number };
        for (key, value) in row {
            let Some(column) = columns.iter().find(|names| names.iter().any(|name| fold(name) == fold(key)))
            else {
                let allowed = Vec::from_iter(columns.iter().map(|names| names[0])).join(", ");
                let key: String = key.chars().take(MAX_TEXT_CHARS).collect();
                return fields.refuse(&key, format!("is not a field; allowed: {allowed}"));
            };
            let is_empty = value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
            if !is_empty && fields.values.insert(column[0], value).is_some() {
                return fields.refuse(column[0], "is given twice");
            }
        }
        Ok(fields)
    }

    pub(super) fn problem(&self, field: &str, problem: impl Into<String>) -> BadEntry {
        BadEntry { row: self.number, field: field.into(), problem: problem.into(), is_forbidden: false }
    }

    pub(super) fn refuse<T>(&self, field: &str, problem: impl Into<String>) -> Result<T> {
        Err(self.problem(field, problem).into())
    }

    pub(super) fn required<T>(
        &self,
        field: &str,
        read: impl FnOnce(&Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        read(self, field)?.map_or_else(|| self.refuse(field, "is needed"), Ok)
    }

    pub(super) fn text(&self, field: &str) -> Result<Option<Text>> {
        let text = match self.values.get(field) {
            None => return Ok(None),
            Some(Value::String(text)) => text.trim().to_owned(),
            Some(Value::Array(_) | Value::Object(_)) => return self.refuse(field, "must be a single value"),
            Some(other) => other.to_string(),
        };
        if text.chars().count() > MAX_TEXT_CHARS || text.contains(char::is_control) {
            return self.refuse(field, format!("must be one line of at most {MAX_TEXT_CHARS} characters"));
        }
        Ok(Some(text.into()))
    }

    pub(super) fn word<T: Clone>(&self, field: &str, words: &[(&'static str, T)]) -> Result<Option<T>> {
        let read = |text: Text| word(&text, words).or_else(|error| self.refuse(field, error.to_string()));
        self.text(field)?.map(read).transpose()
    }

    pub(super) fn is_set(&self, field: &str) -> Result<bool> {
        let words =
            [("true", true), ("false", false), ("yes", true), ("no", false), ("1", true), ("0", false)];
        Ok(self.word(field, &words)?.unwrap_or(false))
    }

    pub(super) fn number(&self, field: &str) -> Result<Option<f64>> {
        if let Some(number) = self.values.get(field).and_then(|value| value.as_f64()) {
            return Ok(Some(number));
        }
        let Some(text) = self.text(field)? else { return Ok(None) };
        // With a point it is read as JSON is. A comma may be either mark, so 1,500 is refused.
        let with_comma = || number::parse(&text, number::DecimalMark::shown_by(&text)).ok().flatten();
        match text.parse().ok().or_else(with_comma).filter(|number: &f64| number.is_finite()) {
            None => self.refuse(field, format!("is {text:?}; allowed: a number, such as 12.5")),
            number => Ok(number),
        }
    }

    /// A time with no offset is on the market's clock.
    pub(super) fn time(&self, field: &str, market: &Market) -> Result<Option<Time>> {
        let Some(text) = self.text(field)? else { return Ok(None) };
        let spelt = text.to_uppercase().replacen(' ', "T", 1);
        let local = ["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S%.f"]
            .iter()
            .find_map(|format| NaiveDateTime::parse_from_str(&spelt, format).ok())
            .or_else(|| Some(spelt.parse::<chrono::NaiveDate>().ok()?.and_time(NaiveTime::MIN)));
        let with_offset = match local.map(|local| market.timezone.from_local_datetime(&local)) {
            None => text.to_string(),
            Some(MappedLocalTime::Single(time)) => time.to_utc().to_rfc3339(),
            Some(MappedLocalTime::Ambiguous(first, second)) => {
                let [first, second] = [first, second].map(|time| time.format("%:z"));
                return self
                    .refuse(field, format!("occurs twice as the clocks go back; add {first} or {second}"));
            }
            Some(MappedLocalTime::None) => return self.refuse(field, "is skipped as the clocks go forward"),
        };
        let allowed = "a time such as 2026-03-29 14:00 on the market's clock, or 2026-03-29T12:00Z";
        let time = parse_time(&with_offset)
            .or_else(|_| self.refuse(field, format!("is {text:?}; allowed: {allowed}")));
        time.map(|time| Some(chrono::SubsecRound::trunc_subsecs(time, 6)))
    }

    /// When a version was made. It counts only from then, so a sender's fast clock must not hide it.
    pub(super) fn past_time(&self, field: &str, market: &Market, now: Time) -> Result<Option<Time>> {
        match self.time(field, market)? {
            Some(time) if is_ahead(time, now) => self.refuse(field, "is in the future"),
            time => Ok(time.map(|time| time.min(now))),
        }
    }

    /// The time of a new version: the one that was `given`, or else now. Either must follow the `last` version's.
    pub(super) fn version_time(
        &self,
        field: &str,
        given: Option<Time>,
        last: Option<Time>,
        now: Time,
    ) -> Result<Time> {
        match (given, last) {
            (Some(given), Some(last)) if given < last => self.refuse(
                field,
                format!("is before that of the version in force, {last:?}, which would prevail"),
            ),
            (Some(given), _) => Ok(given),
            (None, last) => Ok(last.map_or(now, |last| now.max(last + TimeDelta::microseconds(1)))),
        }
    }
}
