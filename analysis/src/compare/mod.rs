//! Forecasts side by side, each as it stood at one gate, on the periods that all of them cover.

mod backtest_file;
mod bootstrap;
mod candidates;
mod page;
mod scores;
mod words;

use std::path::Path;

use chrono::NaiveDate;
use gatecast_forecast::Period;
use gatecast_forecast::detailed::{BID_HISTORY, PeriodPrices};
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Span, Text, Time};
use gatecast_jobs::settlement::{MarketPrices, Measured};
use gatecast_jobs::{Job, steps, vintages};
use serde::Serialize;

pub use self::bootstrap::{Difference, Measure};
use self::candidates::{Candidate, Kind};
use self::scores::Sums;
use crate::numbers::{NO_CURRENCY, counted};
use crate::{Error, Result};

pub struct Request<'a> {
    pub subject: Subject<'a>,
    pub gate: &'a str,
    /// The periods that start from the first time up to the second.
    pub from: Time,
    pub to: Time,
    /// Takes the place of what Gatecast published.
    pub backtest: Option<&'a Path>,
    /// The imported sources to compare. Empty is all.
    pub sources: &'a [String],
}

/// It serialises as what `compare --format json` prints.
#[derive(Serialize)]
pub struct Comparison {
    subject_id: Text,
    gate: String,
    from: Time,
    to: Time,
    currency: Option<Text>,
    /// Periods in the range to which the gate applies, and those of them that were measured.
    periods_asked: usize,
    periods_measured: usize,
    days: usize,
    /// The percentages that the pinball loss is the mean over.
    pinball_percents: Vec<u8>,
    pub rows: Vec<Score>,
    differences: Vec<Difference>,
    bidding: Option<Bidding>,
    /// What was left out, and what else a reader should know.
    notes: Vec<String>,
    #[serde(skip)]
    detail: Detail,
}

/// Of one source, over the periods that all cover.
#[derive(Serialize)]
pub struct Score {
    source: Text,
    periods: usize,
    /// The cost is of these alone.
    periods_priced: usize,
    /// Measured periods for which it had no forecast at the gate.
    periods_missed: usize,
    /// Of the mean, as the bias and the imbalance are.
    mae_mw: f64,
    bias_mw: f64,
    pinball_mw: Option<f64>,
    imbalance_mwh: f64,
    imbalance_cost: Option<f64>,
    /// How long before the gate its forecasts were issued, on average.
    age_minutes: Option<f64>,
    /// The stretches that it missed, each with its start and end.
    missed: Vec<[Time; 2]>,
}

/// Gatecast's forecast, sold at the quantile that `export --quantile cheapest` would have chosen.
#[derive(Serialize)]
struct Bidding {
    lowest_percent: u8,
    highest_percent: u8,
    /// On the others, prices favoured no quantile, and the median was sold.
    days_with_a_quantile: usize,
    imbalance_cost: f64,
    /// The cost of selling the mean, less this one.
    gain: Difference,
}

/// What the page draws.
struct Detail {
    timezone: chrono_tz::Tz,
    slots: Vec<Slot>,
    /// In the order of the rows, with a value for each of `slots`.
    candidates: Vec<Candidate>,
    by_day: Vec<Vec<(NaiveDate, Sums)>>,
    by_month: Vec<Vec<(NaiveDate, Sums)>>,
}

/// A measured period.
#[derive(Clone, Copy)]
struct Slot {
    period: Period,
    gate_closed_at: Time,
    actual: Measured,
    prices: Option<PeriodPrices>,
}

/// First brings the actuals up to date with what has been imported.
pub fn compare(job: &Job, request: &Request) -> Result<Comparison> {
    let Request { subject, gate, from, to, .. } = *request;
    let market = subject.market();
    vintages::check_gate([market].into_iter(), gate)?;
    steps::catch_up_actuals(job)?;
    let periods = market
        .periods_from(from)
        .skip_while(|period| period.start < from)
        .take_while(|period| period.start < to);
    let asked =
        Vec::from_iter(periods.filter_map(|period| Some((period, market.gate_close(gate, &period)?))));
    let (Some(first_gate), Some((last, _))) =
        (asked.iter().map(|(_, closed_at)| *closed_at).min(), asked.last())
    else {
        return Err(Error::NothingToShow(format!(
            "the gate {gate} closes no period that starts from {from} to {to}"
        )));
    };
    let span = Span::new(from, last.end);
    let history = span.hull(Span::instant(first_gate - BID_HISTORY - market.period_length()));
    let prices = MarketPrices::read(job, market, history)?;
    let measured = candidates::measured_since(job, subject, first_gate, span)?;
    let slot = |&(period, gate_closed_at): &(Period, Time)| {
        let actual = *measured.get(&(period.start, period.end))?;
        Some(Slot { period, gate_closed_at, actual, prices: prices.prices.of(&period, Time::MAX_UTC) })
    };
    let mut slots = Vec::from_iter(asked.iter().filter_map(slot));
    if slots.is_empty() {
        let problem =
            format!("{} has no measured period from {from} to {to}: import its output", subject.id());
        return Err(Error::NothingToShow(problem));
    }

    let (mut notes, periods_measured) = (Vec::new(), slots.len());
    let mut candidates = candidates::all(job, request, (&slots, span), &measured, &mut notes)?;
    let missed = Vec::from_iter(candidates.iter().map(|candidate| candidate.missed(&slots)));
    keep_common(&mut slots, &mut candidates)?;
    let is_priced = slots.iter().any(|slot| slot.prices.is_some());
    let bids = candidates.iter().find(|one| one.kind == Kind::Gatecast && is_priced).and_then(|gatecast| {
        candidates::cheapest_bids(gatecast, &slots, &prices.prices, market)
            .inspect_err(|cause| {
                notes.push(format!("No quantile was cheaper to sell than another: {cause}."))
            })
            .ok()
    });
    let pinball_percents = scores::pinball_percents(&candidates);
    notes.extend(scores::notes_on_pinball(&candidates, &pinball_percents));
    let frame = scores::frame(
        &slots,
        candidates.iter().chain(bids.as_ref().map(|bids| &bids.sold)),
        &pinball_percents,
    )?;
    let [totals, by_month, by_day] = scores::grouped(&frame)?;

    let score = |((candidate, total), missed): ((&Candidate, &Vec<(_, Sums)>), (usize, _))| {
        total[0].1.score(candidate, missed)
    };
    let rows = Vec::from_iter(candidates.iter().zip(&totals).zip(missed).map(score));
    let bidding = bids.and_then(|bids| {
        let (mean, bid) = ((&candidates[0].name, &*by_day[0]), (&bids.sold.name, &**by_day.last()?));
        Some(Bidding {
            lowest_percent: *bids.percents.iter().min()?,
            highest_percent: *bids.percents.iter().max()?,
            days_with_a_quantile: bids.percents.len(),
            imbalance_cost: totals.last()?[0].1.cost?,
            gain: Difference::of(Measure::ImbalanceCost, mean, bid)?,
        })
    });
    notes.extend(notes_on_periods(asked.len() - periods_measured, &slots, &prices));
    Ok(Comparison {
        subject_id: subject.id().clone(),
        gate: gate.into(),
        from,
        to,
        currency: prices.currency,
        periods_asked: asked.len(),
        periods_measured,
        days: by_day[0].len(),
        pinball_percents,
        rows,
        differences: bootstrap::differences(&candidates, &by_day),
        bidding,
        notes,
        detail: Detail { timezone: market.timezone, slots, candidates, by_day, by_month },
    })
}

fn keep_common(slots: &mut Vec<Slot>, candidates: &mut [Candidate]) -> Result<()> {
    let is_common =
        Vec::from_iter((0..slots.len()).map(|at| candidates.iter().all(|one| one.values[at].is_some())));
    if !is_common.contains(&true) {
        let covered = |one: &Candidate| format!("{} has {}", one.name, one.values.iter().flatten().count());
        return Err(Error::NothingToShow(format!(
            "no period is covered by every source: of {}, {}. Choose among them with --source",
            counted(slots.len(), "measured period"),
            Vec::from_iter(candidates.iter().map(covered)).join(", ")
        )));
    }
    fn keep<T>(items: &mut Vec<T>, is_kept: &[bool]) {
        let mut is_kept = is_kept.iter();
        items.retain(|_| is_kept.next() == Some(&true));
    }
    keep(slots, &is_common);
    candidates.iter_mut().for_each(|one| keep(&mut one.values, &is_common));
    Ok(())
}

fn notes_on_periods(unmeasured: usize, slots: &[Slot], prices: &MarketPrices) -> Vec<String> {
    let count = |is_counted: fn(&Slot) -> bool| slots.iter().filter(|slot| is_counted(slot)).count();
    let unpriced = count(|slot| slot.prices.is_none());
    let counts = [
        (unmeasured, "Left out, as not measured well enough"),
        (
            count(|slot| !slot.actual.is_whole && !slot.actual.is_stuck),
            "Measured in part, and estimated for the rest",
        ),
        (count(|slot| slot.actual.is_stuck), "Counted as metered, though the meter held one value"),
        (
            if unpriced < slots.len() { unpriced } else { 0 },
            "Left out of the costs, for want of a day-ahead or an imbalance price",
        ),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let mut notes =
        Vec::from_iter(counts.map(|(count, what)| format!("{what}: {}.", counted(count, "period"))));
    if unpriced < slots.len() {
        notes.push(prices.whence());
        notes.extend(prices.currency.is_none().then(|| NO_CURRENCY.to_owned()));
    } else {
        notes.push("There are no costs, since no period has both a day-ahead and an imbalance price: see `gatecast import prices`.".into());
    }
    notes
}
