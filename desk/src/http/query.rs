//! A request's parameters.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::{Span, Time};

use super::routes::Parameter;
use crate::refusal::Refusal;

const LONGEST_RANGE: TimeDelta = TimeDelta::days(93);

pub(super) struct Query(HashMap<&'static str, String>);

impl Query {
    /// Refuses unknown parameters, since a misspelt one would give a wrong answer that looks right.
    pub(super) fn parse(text: &str, known: &[Parameter]) -> Result<Self, Refusal> {
        let mut values = HashMap::new();
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            let Some(parameter) = known.iter().find(|parameter| parameter.name == name) else {
                let names: Vec<_> = known.iter().map(|parameter| parameter.name).collect();
                let allowed = if names.is_empty() { "none".into() } else { names.join(", ") };
                return Err(Refusal::bad_request(format!(
                    "there is no parameter {name:?}; allowed: {allowed}"
                )));
            };
            if values.insert(parameter.name, value.into_owned()).is_some() {
                return Err(Refusal::bad_request(format!("{name} is given twice")));
            }
        }
        Ok(Self(values))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn flag(&self, name: &str) -> Result<bool, Refusal> {
        match self.text(name).map(str::to_lowercase).as_deref() {
            None | Some("false" | "0") => Ok(false),
            Some("true" | "1") => Ok(true),
            Some(other) => Err(Refusal::bad_request(format!("{name} is {other:?}; allowed: true or false"))),
        }
    }

    pub(super) fn time(&self, name: &str) -> Result<Option<Time>, Refusal> {
        let parse = |text: &str| {
            // The plus of an offset arrives as a space unless it was escaped.
            let with_plus =
                text.rsplit_once(' ').and_then(|(time, offset)| parse_time(&format!("{time}+{offset}")).ok());
            with_plus.map_or_else(|| parse_time(text), Ok)
        };
        self.text(name)
            .map(parse)
            .transpose()
            .map_err(|error| Refusal::bad_request(format!("{name}: {error}")))
    }
}

pub(super) fn range(from: Time, to: Time) -> Result<Span, Refusal> {
    if to <= from {
        return Err(Refusal::bad_request("to must be later than from"));
    }
    if to - from > LONGEST_RANGE {
        let days = LONGEST_RANGE.num_days();
        return Err(Refusal::bad_request(format!(
            "from and to are further apart than the limit of {days} days"
        )));
    }
    Ok(Span::new(from, to))
}
