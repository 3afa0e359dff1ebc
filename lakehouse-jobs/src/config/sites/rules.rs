//! `[[site.restriction]]`: a site's standing rules.

use std::collections::HashSet;
use std::str::FromStr;

use chrono::{Datelike, Month, NaiveTime, Timelike, Weekday};
use gatecast_forecast::PlantKind;
use gatecast_forecast::detailed::StandingRule;
use serde::Deserialize;

use crate::config::values::{Entry, Written};

const MOST_RULES: usize = 1000;
/// Every date and weekday comes together within this many days.
const CALENDAR_CYCLE_DAYS: usize = 400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleEntry {
    name: Option<String>,
    limit_mw: Option<f64>,
    local_from: Option<Written>,
    local_to: Option<Written>,
    months: Option<Vec<Written>>,
    weekdays: Option<Vec<Written>>,
    valid_from: Option<Written>,
    valid_to: Option<Written>,
    #[serde(default)]
    after_sunset: bool,
    below_wind_ms: Option<f64>,
    above_temperature_c: Option<f64>,
    below_price: Option<f64>,
}

/// `kind` is `None` for a battery.
pub(super) fn check(
    entries: &[RuleEntry],
    kind: Option<PlantKind>,
    capacity_mw: f64,
    site: &mut Entry,
) -> Vec<StandingRule> {
    let Some(kind) = kind else {
        if !entries.is_empty() {
            site.add("restriction", "is not allowed for a battery, which follows its plan");
        }
        return Vec::new();
    };
    if entries.len() > MOST_RULES {
        site.add("restriction", format!("has {} rules; allowed: up to {MOST_RULES}", entries.len()));
        return Vec::new();
    }
    let mut names = HashSet::new();
    let rules = entries.iter().enumerate().map(|(index, written)| {
        let entry = &mut site.child("restriction", index);
        let mut rule = StandingRule::default();
        rule.name = written.name.clone().unwrap_or_else(|| format!("rule {}", index + 1));
        if entry.name("name", &rule.name) && !names.insert(rule.name.clone()) {
            entry.add("name", format!("is {:?}, as is an earlier rule's; each needs its own", rule.name));
        }
        let limit_mw = entry.required("limit_mw", written.limit_mw).unwrap_or_default();
        rule.limit_mw = entry.within("limit_mw", limit_mw, 0.0..=capacity_mw);
        read_calendar(written, &mut rule, entry);
        read_weather_and_price(written, kind, &mut rule, entry);
        rule
    });
    rules.collect()
}

fn read_calendar(written: &RuleEntry, rule: &mut StandingRule, entry: &mut Entry) {
    let mut time = |key, time: &Option<Written>| entry.read(key, time.as_ref()?.time_of_day_or_midnight());
    let hours: Option<(NaiveTime, NaiveTime)> =
        time("local_from", &written.local_from).zip(time("local_to", &written.local_to));
    match (&written.local_from, &written.local_to) {
        (Some(_), None) => entry.add("local_from", "needs a local_to"),
        (None, Some(_)) => entry.add("local_to", "needs a local_from"),
        _ if hours.is_some_and(|(from, to)| from == to) => {
            entry.add("local_to", "is the same time as local_from; for the whole day, leave both out")
        }
        _ if hours.is_some_and(|(from, to)| step_of_day(from) == step_of_day(to)) => entry.add(
            "local_to",
            "is the same as local_from to the nearest 5 minutes, which is how rules are applied",
        ),
        _ => rule.local_hours = hours,
    }
    let month = |number| Month::try_from(number).ok();
    rule.months = listed("months", &written.months, month, "1 to 12, or names such as \"May\"", entry);
    let weekday = |number: u8| Weekday::try_from(number.checked_sub(1)?).ok();
    let allowed = "names such as \"Sat\", or 1 (Monday) to 7";
    rule.weekdays = listed("weekdays", &written.weekdays, weekday, allowed, entry);

    rule.valid_from = written.valid_from.as_ref().and_then(|date| entry.read("valid_from", date.date()));
    rule.valid_to = written.valid_to.as_ref().and_then(|date| entry.read("valid_to", date.date()));
    let Some((first, last)) = rule.valid_from.zip(rule.valid_to) else { return };
    let days = || first.iter_days().take_while(|day| *day <= last).take(CALENDAR_CYCLE_DAYS);
    if last < first {
        entry.add("valid_to", "is before valid_from");
    } else if !days().any(|day| rule.is_in_month(day.month())) {
        entry.add("months", "has no month from valid_from to valid_to, so the rule never holds");
    } else if !days().any(|day| rule.is_on(day)) {
        entry.add("weekdays", "has no day from valid_from to valid_to, so the rule never holds");
    }
}

/// Which 5-minute mark of the day is nearest.
fn step_of_day(time: NaiveTime) -> u32 {
    const STEP_S: u32 = 300;
    (time.num_seconds_from_midnight() + STEP_S / 2) % 86_400 / STEP_S
}

fn read_weather_and_price(written: &RuleEntry, kind: PlantKind, rule: &mut StandingRule, entry: &mut Entry) {
    match kind {
        PlantKind::Wind => {}
        PlantKind::Solar => {
            if written.below_wind_ms.is_some() {
                entry.add("below_wind_ms", "is allowed for wind sites only");
            }
            if written.after_sunset {
                entry.add("after_sunset", "is allowed for wind sites only: solar plant gives nothing then");
            }
        }
    }
    rule.after_sunset = written.after_sunset;
    rule.below_wind_ms = written.below_wind_ms.map(|ms| entry.within("below_wind_ms", ms, 0.5..=50.0));
    rule.above_temperature_c =
        written.above_temperature_c.map(|c| entry.within("above_temperature_c", c, -50.0..=60.0));
    rule.below_price = written.below_price.map(|price| entry.within("below_price", price, -1e9..=1e9));
}

/// Months or weekdays, by name or by number.
fn listed<T: FromStr>(
    key: &str,
    written: &Option<Vec<Written>>,
    by_number: impl Fn(u8) -> Option<T>,
    allowed: &str,
    entry: &mut Entry,
) -> Vec<T> {
    if written.as_ref().is_some_and(Vec::is_empty) {
        entry.add(key, format!("is empty, so the rule never holds; allowed: {allowed}"));
    }
    let read = |one: &Written| {
        let text = one.text();
        let value = text.parse().ok().or_else(|| by_number(text.parse().ok()?));
        entry.read(key, value.ok_or_else(|| format!("has {text:?}; allowed: {allowed}")))
    };
    written.iter().flatten().filter_map(read).collect()
}
