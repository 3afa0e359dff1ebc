//! `[[market]]` and its gates.

use std::collections::HashSet;

use chrono_tz::Tz;
use gatecast_files::config::Problems;
use gatecast_forecast::{Gate, GateRule, Market};
use gatecast_intake::KnownMarkets;
use serde::Deserialize;

use super::values::{Entry, Written};

const PERIOD_MINUTES: [u32; 4] = [5, 15, 30, 60];
const MAX_DAYS_BEFORE: u32 = 7;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct MarketEntry {
    id: Option<String>,
    timezone: Option<String>,
    period_minutes: Option<u32>,
    currency: Option<String>,
    #[serde(default)]
    gate: Vec<GateEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateEntry {
    name: String,
    minutes_before: Option<u32>,
    local_time: Option<Written>,
    days_before: Option<u32>,
    periods: Option<[u32; 2]>,
    valid_from: Option<Written>,
    valid_to: Option<Written>,
}

/// Also gives each market's currency, which [`Market`] cannot hold.
pub(super) fn check(entries: Vec<MarketEntry>, problems: &mut Problems) -> (Vec<Market>, KnownMarkets) {
    let mut ids = HashSet::new();
    let (mut markets, mut currencies) = (Vec::new(), KnownMarkets::new());
    for (index, written) in entries.into_iter().enumerate() {
        let mut entry = Entry { problems, path: format!("market[{index}]") };
        let id = entry.required("id", written.id).inspect(|id| entry.id(id, &mut ids));
        let timezone = entry.required("timezone", written.timezone);
        let timezone = timezone.and_then(|name| entry.read("timezone", zone(&name))).unwrap_or(Tz::UTC);
        let period_minutes =
            entry.required("period_minutes", written.period_minutes).unwrap_or(PERIOD_MINUTES[0]);
        if !PERIOD_MINUTES.contains(&period_minutes) {
            entry.add("period_minutes", format!("is {period_minutes}; allowed: 5, 15, 30 or 60"));
        }
        let periods_a_day = 24 * 60 / period_minutes.max(1);
        let gates = written.gate.into_iter().enumerate();
        let gates = gates
            .filter_map(|(index, gate)| check_gate(gate, periods_a_day, &mut entry.child("gate", index)))
            .collect();
        let currency = written.currency.and_then(|code| entry.read("currency", currency(&code)));
        currencies.extend(id.clone().map(|id| (id, currency)));
        markets.extend(id.map(|id| Market { id, timezone, period_minutes, gates }));
    }
    (markets, currencies)
}

fn currency(code: &str) -> Result<String, String> {
    let is_code = code.len() == 3 && code.bytes().all(|letter| letter.is_ascii_alphabetic());
    (is_code.then(|| code.to_uppercase()))
        .ok_or_else(|| format!("is {code:?}; allowed: a three-letter code such as \"EUR\" or \"GBP\""))
}

fn zone(name: &str) -> Result<Tz, String> {
    let zone = chrono_tz::TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name.trim()));
    zone.ok_or_else(|| format!("is {name:?}; allowed: an IANA name such as \"Europe/Berlin\" or \"UTC\""))
}

fn check_gate(gate: GateEntry, periods_a_day: u32, entry: &mut Entry) -> Option<Gate> {
    entry.name("name", &gate.name);
    let periods = gate.periods.map(|[first, last]| {
        entry.within("periods", first, 1..=periods_a_day)
            ..=entry.within("periods", last, first..=periods_a_day)
    });
    let valid_from = gate.valid_from.and_then(|date| entry.read("valid_from", date.date()));
    let valid_to = gate.valid_to.and_then(|date| entry.read("valid_to", date.date()));
    if valid_from.zip(valid_to).is_some_and(|(from, to)| to < from) {
        entry.add("valid_to", "is before valid_from");
    }
    let rule = match (gate.minutes_before, gate.local_time, gate.days_before) {
        (Some(minutes), None, None) => GateRule::Rolling {
            minutes_before: entry.within("minutes_before", minutes, 0..=MAX_DAYS_BEFORE * 24 * 60),
        },
        (None, Some(time), Some(days)) => GateRule::Daily {
            days_before: entry.within("days_before", days, 0..=MAX_DAYS_BEFORE),
            local_time: entry.read("local_time", time.time_of_day())?,
        },
        _ => {
            entry.add("name", "a gate needs either minutes_before, or both local_time and days_before");
            return None;
        }
    };
    Some(Gate { name: gate.name, rule, periods, valid_from, valid_to })
}
