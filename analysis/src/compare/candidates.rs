//! What each source said of each measured period when its gate closed.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_forecast::detailed::{NoCheapestBid, Prices, Revisions};
use gatecast_forecast::{Market, quantile_at};
use gatecast_jobs::config::{OWN_SOURCES, Subject};
use gatecast_jobs::lake::{Span, Text, Time};
use gatecast_jobs::settlement::{self, MeasuredPeriods};
use gatecast_jobs::tables::{Forecast, SourceForecast};
use gatecast_jobs::vintages::Publications;
use gatecast_jobs::{Job, source_forecasts};

use super::{Request, Slot, backtest_file};
use crate::numbers::counted;
use crate::{Error, Result};

/// Persistence looks no further back than this for a measurement.
const PERSISTENCE_REACH: TimeDelta = TimeDelta::days(7);
/// Beyond this lead, holding the last output of solar plant or a battery would be no fair test.
const LONGEST_HOLD: TimeDelta = TimeDelta::hours(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Gatecast,
    /// Gatecast's forecast without what other sources added to it.
    Alone,
    Imported,
    WeatherOnly,
    Persistence,
}

pub(super) struct Candidate {
    pub(super) name: Text,
    pub(super) kind: Kind,
    /// One for each slot.
    pub(super) values: Vec<Option<Value>>,
}

#[derive(Clone)]
pub(super) struct Value {
    pub(super) mean_mw: f64,
    pub(super) issued_at: Option<Time>,
    pub(super) quantiles: Quantiles,
}

#[derive(Clone)]
pub(super) enum Quantiles {
    /// By percentage. Most benchmarks have none.
    Stated(BTreeMap<u8, f64>),
    /// Gatecast's seven and the most that it can export, which give any level.
    Own([f64; 7], f64),
}

impl Value {
    fn of_mean(mean_mw: f64, issued_at: Option<Time>) -> Self {
        Self { mean_mw, issued_at, quantiles: Quantiles::Stated(BTreeMap::new()) }
    }

    /// It is as old as the older of the two.
    fn plus(&self, other: &Self) -> Self {
        Self::of_mean(self.mean_mw + other.mean_mw, self.issued_at.into_iter().chain(other.issued_at).min())
    }

    pub(super) fn quantile_mw(&self, percent: u8) -> Option<f64> {
        match &self.quantiles {
            Quantiles::Stated(levels) => levels.get(&percent).copied(),
            Quantiles::Own(levels, most_mw) => {
                Some(quantile_at(levels, most_mw.max(levels[6]), f64::from(percent) / 100.0))
            }
        }
    }
}

impl Candidate {
    /// How many of `slots` it has no value for, and their stretches of time.
    pub(super) fn missed(&self, slots: &[Slot]) -> (usize, Vec<[Time; 2]>) {
        let pairs = Vec::from_iter(slots.iter().zip(&self.values));
        let runs = pairs.chunk_by(|a, b| a.1.is_some() == b.1.is_some()).filter(|run| run[0].1.is_none());
        let stretches = runs.map(|run| [run[0].0.period.start, run[run.len() - 1].0.period.end]);
        (self.values.iter().filter(|value| value.is_none()).count(), stretches.collect())
    }
}

/// One of Gatecast's own rows, from the lake or from a backtest.
#[derive(Clone, Copy)]
pub(super) struct OwnRow {
    pub(super) issued_at: Time,
    pub(super) mean_mw: f64,
    pub(super) quantiles_mw: [f64; 7],
    pub(super) base_mw: f64,
    pub(super) available_mw: f64,
    pub(super) blend_mw: f64,
}

/// The subject's measured periods in `span`, and as far before `first_gate` as persistence looks.
pub(super) fn measured_since(
    job: &Job,
    subject: Subject,
    first_gate: Time,
    span: Span,
) -> Result<MeasuredPeriods> {
    let span = span.hull(Span::instant(first_gate - telemetry_delay(job, subject) - PERSISTENCE_REACH));
    Ok(settlement::measured(job, &[subject], span)?.remove(subject.id()).unwrap_or_default())
}

fn telemetry_delay(job: &Job, subject: Subject) -> TimeDelta {
    job.config().sites_of(subject.site_ids()).map(|site| site.telemetry_delay()).max().unwrap_or_default()
}

/// Gatecast first, if it has any forecast. A source that has none is left out with a note.
pub(super) fn all(
    job: &Job,
    request: &Request,
    (slots, span): (&[Slot], Span),
    measured: &MeasuredPeriods,
    notes: &mut Vec<String>,
) -> Result<Vec<Candidate>> {
    let rows = match request.backtest {
        Some(path) => backtest_file::at_gate(path, request.subject, slots, span)?,
        None => published(job, request, (slots, span), notes)?,
    };
    let [gatecast, alone, weather_only, persistence] = OWN_SOURCES.map(Text::from);
    let of_own = |name, kind, value: fn(&OwnRow) -> Value| Candidate {
        name,
        kind,
        values: rows.iter().map(|row| row.as_ref().map(value)).collect(),
    };
    let mut all = vec![of_own(gatecast, Kind::Gatecast, |row| Value {
        mean_mw: row.mean_mw,
        issued_at: Some(row.issued_at),
        quantiles: Quantiles::Own(row.quantiles_mw, row.available_mw),
    })];
    if rows.iter().flatten().any(|row| row.blend_mw != 0.0) {
        all.push(of_own(alone, Kind::Alone, |row| {
            Value::of_mean(row.mean_mw - row.blend_mw, Some(row.issued_at))
        }));
        notes.push(
            "gatecast blends in other sources here. gatecast-alone is what it would be without them.".into(),
        );
    }
    all.extend(imported(job, request, (slots, span), notes)?);
    all.push(of_own(weather_only, Kind::WeatherOnly, |row| {
        Value::of_mean(row.base_mw.min(row.available_mw), Some(row.issued_at))
    }));
    all.push(Candidate {
        name: persistence,
        kind: Kind::Persistence,
        values: held(job, request.subject, slots, measured),
    });

    let (all, absent): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|one| one.values.iter().any(Option::is_some));
    let is_forecast = |one: &Candidate| matches!(one.kind, Kind::Gatecast | Kind::Imported);
    let absence = |one: &Candidate| {
        match one.kind {
        Kind::Gatecast => Some("Gatecast had published no forecast of these periods by the gate. For a time before it ran, give --backtest FILE.".into()),
        Kind::Imported => Some(format!("{} is left out: none of its forecasts of these periods was known by the gate.", one.name)),
        Kind::Persistence => Some("persistence is left out: nothing was measured in the week before the gate.".into()),
        Kind::Alone | Kind::WeatherOnly => None,
    }
    };
    let absences = Vec::from_iter(absent.iter().filter_map(absence));
    if !all.iter().any(is_forecast) {
        return Err(Error::NothingToShow(format!("there is no forecast to compare. {}", absences.join(" "))));
    }
    notes.extend(absences);
    if all.iter().chain(&absent).all(|one| one.kind != Kind::Imported) {
        notes.push(format!(
            "No other source has forecasts of {} for this time: see `gatecast import forecasts`.",
            request.subject.id()
        ));
    }
    Ok(all)
}

fn published(
    job: &Job,
    request: &Request,
    (slots, span): (&[Slot], Span),
    notes: &mut Vec<String>,
) -> Result<Vec<Option<OwnRow>>> {
    let (publications, mut by_times) = (Publications::read(job.lake())?, HashMap::new());
    settlement::published_at_gate(job, &publications, &[request.subject], (request.gate, span), |rows| {
        by_times.extend(rows.into_iter().map(|row| ((row.delivery_start, row.delivery_end), row)));
    })?;
    let row = |slot: &Slot| by_times.get(&(slot.period.start, slot.period.end));
    let count = |is_counted: fn(&Slot, &Forecast) -> bool| {
        slots.iter().filter(|slot| row(slot).is_some_and(|row| is_counted(slot, row))).count()
    };
    for (count, what) in [
        (count(|slot, row| row.stale_after < slot.gate_closed_at), "was stale when the gate closed"),
        (count(|_, row| row.replayed), "was made by --now, and not live,"),
    ] {
        notes.extend(
            (count > 0).then(|| format!("Gatecast's forecast {what} for {}.", counted(count, "period"))),
        );
    }
    let own = |row: &Forecast| OwnRow {
        issued_at: row.issued_at,
        mean_mw: row.mean_mw,
        quantiles_mw: [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw],
        base_mw: row.base_mw,
        available_mw: row.available_mw,
        blend_mw: row.blend_mw.unwrap_or(0.0),
    };
    Ok(slots.iter().map(|slot| row(slot).map(own)).collect())
}

fn imported(
    job: &Job,
    request: &Request,
    (slots, span): (&[Slot], Span),
    notes: &mut Vec<String>,
) -> Result<Vec<Candidate>> {
    let of_subject = |subject| -> Result<BTreeMap<Text, Vec<Option<Value>>>> {
        let stated = |row: &SourceForecast| Some((row.issued_at, row.mean_mw, row.quantiles_mw().ok()));
        let sources = source_forecasts(job.lake(), subject, span, stated)?.into_iter();
        Ok(sources
            .map(|(name, issues)| (name, slots.iter().map(|slot| at_gate(&issues, slot)).collect()))
            .collect())
    };
    let mut sources = of_subject(request.subject)?;
    // Many vendors forecast a portfolio only site by site.
    let sites = Vec::from_iter(job.config().sites_of(request.subject.site_ids()));
    let mut summed = BTreeMap::<Text, (usize, Vec<Option<Value>>)>::new();
    for site in sites.iter().filter(|_| request.subject.is_portfolio()) {
        for (name, values) in of_subject(Subject::Site(site))? {
            let nothing = || (0, vec![Some(Value::of_mean(0.0, None)); slots.len()]);
            let (count, sums) = summed.entry(name).or_insert_with(nothing);
            *count += 1;
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum = sum.take().zip(value).map(|(sum, value)| sum.plus(&value));
            }
        }
    }
    summed.retain(|name, _| !sources.contains_key(name));
    for (name, (count, sums)) in summed {
        if count < sites.len() {
            notes
                .push(format!("{name} is left out: it forecasts only {count} of the {} sites.", sites.len()));
        } else {
            notes.push(format!(
                "{name} is the sum of its forecasts of the sites. Quantiles do not add up, so it has none."
            ));
            sources.insert(name, sums);
        }
    }
    let is_called = |name: &str, wanted: &String| name == wanted.trim();
    if let Some(unknown) =
        request.sources.iter().find(|wanted| !sources.keys().any(|name| is_called(name, wanted)))
    {
        let allowed = Vec::from_iter(sources.keys().map(|name| &**name)).join(", ");
        return Err(Error::NothingToShow(format!(
            "--source {unknown:?} has no forecast of {} for this time; those that have: {}",
            request.subject.id(),
            if allowed.is_empty() { "none" } else { &allowed }
        )));
    }
    sources.retain(|name, _| {
        request.sources.is_empty() || request.sources.iter().any(|wanted| is_called(name, wanted))
    });
    let candidate = |(name, values)| Candidate { name, kind: Kind::Imported, values };
    Ok(sources.into_iter().map(candidate).collect())
}

/// When it was issued, its mean and its quantiles.
type Stated = (Time, f64, Option<BTreeMap<u8, f64>>);

/// The mean over the period of whatever intervals the source uses. They must cover all of it.
fn at_gate(issues: &Revisions<Stated>, slot: &Slot) -> Option<Value> {
    let shares =
        issues.shares((slot.period.start, slot.period.end), |one| one.known_at <= slot.gate_closed_at)?;
    let level = |percent: &u8| {
        let parts = shares.iter().map(|(share, one)| Some(share * one.value.2.as_ref()?.get(percent)?));
        Some((*percent, parts.sum::<Option<f64>>()?))
    };
    let percents = shares[0].1.value.2.iter().flat_map(BTreeMap::keys);
    Some(Value {
        mean_mw: shares.iter().map(|(share, one)| share * one.value.1).sum(),
        issued_at: shares.iter().map(|(_, one)| one.value.0).min(),
        quantiles: Quantiles::Stated(percents.filter_map(level).collect()),
    })
}

/// The last period that had been measured by the gate. Far ahead of plant that follows the clock, it is the last
/// measured at the same time of day.
fn held(job: &Job, subject: Subject, slots: &[Slot], measured: &MeasuredPeriods) -> Vec<Option<Value>> {
    let delay = telemetry_delay(job, subject);
    let follows_clock = job
        .config()
        .sites_of(subject.site_ids())
        .any(|site| site.kind().is_none_or(|kind| kind.needs_daylight()));
    let value = |slot: &Slot| {
        let (start, known_through) = (slot.period.start, slot.gate_closed_at - delay);
        let earlier = measured
            .range((known_through - PERSISTENCE_REACH, Time::MIN_UTC)..(known_through, Time::MIN_UTC));
        let mut known = earlier.rev().filter(|((_, end), _)| *end <= known_through);
        let is_by_clock = follows_clock && start - known_through > LONGEST_HOLD;
        let (_, last) =
            known.find(|((from, _), _)| !is_by_clock || (start - *from).num_seconds() % 86_400 == 0)?;
        Some(Value::of_mean(last.power_mw, None))
    };
    slots.iter().map(value).collect()
}

pub(super) struct Bids {
    /// Its means are what would have been sold.
    pub(super) sold: Candidate,
    /// Of each day on which prices favoured a quantile.
    pub(super) percents: Vec<u8>,
}

/// Each day's quantile is chosen from the prices that were known when its first gate closed.
pub(super) fn cheapest_bids(
    gatecast: &Candidate,
    slots: &[Slot],
    prices: &Prices,
    market: &Market,
) -> Result<Bids, NoCheapestBid> {
    let (mut values, mut sold, mut percents) = (gatecast.values.iter(), Vec::new(), Vec::new());
    let mut obstacle = NoCheapestBid::TooFewPrices;
    for day in slots.chunk_by(|a, b| a.period.market_day == b.period.market_day) {
        let bid =
            prices.cheapest_bid(market, day[0].gate_closed_at).inspect_err(|cause| obstacle = *cause).ok();
        percents.extend(bid.map(|bid| bid.percent));
        let at_level = |value: &Value| value.quantile_mw(bid.map_or(50, |bid| bid.percent));
        sold.extend(
            values
                .by_ref()
                .take(day.len())
                .map(|value| Some(Value::of_mean(at_level(value.as_ref()?)?, None))),
        );
    }
    if percents.is_empty() {
        return Err(obstacle);
    }
    Ok(Bids {
        sold: Candidate {
            name: "gatecast at the cheapest quantile".into(),
            kind: Kind::Gatecast,
            values: sold,
        },
        percents,
    })
}
