//! A portfolio's market day as a schedule, and the record of those that were exported.

mod bids;
mod position;
mod quantile;
mod warnings;

use std::collections::HashMap;

use chrono::NaiveDate;
use gatecast_forecast::Period;
use gatecast_lake::{Filter, PassOver, Region, Row, Span, Text, Time};

#[doc(hidden)]
pub use self::position::open_mw;
pub use self::quantile::Quantile;
use crate::config::{Portfolio, Subject};
use crate::error::LAST_REVISION;
pub use crate::error::ScheduleError;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::vintages::{self, Moment, Publications, ahead_of_clock, is_ahead, members};
use crate::tables::{FarForecast, Forecast, PortfolioForecast, Price, Publication, Scheduled, Trade};
use crate::{Error, Result};

pub(crate) const FLOW: Flow = Flow {
    name: "export",
    inputs: &[
        PortfolioForecast::TABLE,
        Forecast::TABLE,
        FarForecast::TABLE,
        Publication::TABLE,
        Scheduled::TABLE,
        Price::TABLE,
        Trade::TABLE,
    ],
    outputs: &[Scheduled::TABLE],
    columns: &[
        ("portfolio_id market_day period_number delivery_start delivery_end", &["config"]),
        (
            "power_mw change_mw open_mw",
            &[
                "gold/portfolio_forecast: mean_mw q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw available_mw",
                "gold/vintages: committed_at",
                "gold/schedules: power_mw",
                "config",
            ],
        ),
        (
            "produced_at source",
            &["gold/portfolio_forecast: produced_at", "gold/schedules: produced_at", "config"],
        ),
        ("revision quantile", &["gold/schedules: revision quantile", "run"]),
        (
            "quantile power_mw",
            &["bronze/prices: day_ahead_price imbalance_price imbalance_long_price imbalance_short_price"],
        ),
        (
            "traded_mw open_mw",
            &["bronze/trades: trade_id traded_at delivery_start delivery_end power_mw cancelled"],
        ),
        (
            "firm_mw switch_offs",
            &[
                "gold/portfolio_forecast: mean_mw",
                "gold/forecast: mean_mw price_loss_mw",
                "gold/forecast_far: mean_mw price_loss_mw",
                "config",
            ],
        ),
        ("currency", &["config"]),
        ("forced", &["gold/vintages: stale_after"]),
        ("exported_at format replayed", &["run"]),
    ],
};

pub struct Request<'a> {
    pub portfolio: &'a Portfolio,
    pub day: NaiveDate,
    pub quantile: Quantile,
    /// Recorded with the schedule.
    pub format: &'static str,
    /// Accept a stale forecast.
    pub force: bool,
    /// Leave no record.
    pub dry_run: bool,
}

/// The next revision of a day.
#[non_exhaustive]
pub struct Schedule {
    /// One for each period, in order.
    pub rows: Vec<Scheduled>,
    /// What the trader should know before submitting it.
    pub warnings: Vec<String>,
    /// Why the cheapest quantile is the one that it is.
    pub quantile_reason: Option<String>,
}

/// Makes the next revision, and records it once `prepare` has succeeded. That is called again if another
/// export takes the revision first.
pub fn export<T>(
    job: &Job,
    request: &Request,
    mut prepare: impl FnMut(&Schedule) -> Result<T>,
) -> Result<(Schedule, T)> {
    job.retrying(|| {
        let table = job.lake.table::<Scheduled>()?;
        let periods = request.portfolio.market.periods_of_day(request.day);
        let span = periods.first().zip(periods.last()).map(|(first, last)| Span::new(first.start, last.end));
        let span = span.ok_or(ScheduleError::NothingKnown(request.day))?;
        let region: Region = [(&request.portfolio.id, span)].into_iter().collect();
        let schedule = revise(job, request, &periods, span, table.read(&Filter::within(&region))?)?;
        let prepared = prepare(&schedule)?;
        if !request.dry_run {
            job.append(&table, &schedule.rows)?;
            job.lake.checkpoint_where_due();
        }
        Ok((schedule, prepared))
    })
}

/// Each period's row in the last export. A live desk takes no notice of replayed ones.
pub fn in_force(mut rows: Vec<Scheduled>, is_replay: bool) -> HashMap<(Text, Time), Scheduled> {
    rows.retain(|row| is_replay || !row.replayed);
    rows.sort_by_key(|row| row.revision);
    rows.into_iter().map(|row| ((row.portfolio_id.clone(), row.delivery_start), row)).collect()
}

fn revise(
    job: &Job,
    request: &Request,
    periods: &[Period],
    span: Span,
    earlier: Vec<Scheduled>,
) -> Result<Schedule> {
    let Request { portfolio, day, quantile, .. } = *request;
    let now = job.clock.cut_off();
    let cheapest = quantile.is_cheapest().then(|| bids::cheapest(job, portfolio, now));
    let quantile = cheapest
        .as_ref()
        .map_or(quantile, |found| found.as_ref().map_or(Quantile::MEDIAN, |(level, _)| *level));
    let revision = earlier.iter().map(|row| row.revision).max().unwrap_or(0) + 1;
    if revision > LAST_REVISION {
        return Err(ScheduleError::OutOfRevisions(day).into());
    }
    let last = in_force(earlier, job.clock.is_replayed());
    // A bad file of past vintages must not cost a gate. The command warns of it.
    let publications = Publications::read(&job.lake.passing_over(PassOver::DamagedAndUnreadable))?;
    let forecast = |moment| -> Result<HashMap<Time, Forecast>> {
        let mut by_start = HashMap::new();
        publications.known(job.lake, &[Subject::Portfolio(portfolio)], moment, span, |rows| {
            by_start.extend(rows.into_iter().map(|row| (row.delivery_start, row)));
            Ok::<_, Error>(())
        })?;
        Ok(by_start)
    };
    let standing = publications.issued_by(now, job.clock.is_replayed());
    let ahead = vintages::produced_at(job.lake)?.filter(|at| !job.clock.is_replayed() && is_ahead(*at, now));
    if let Some(produced_at) =
        ahead.filter(|_| standing.is_none_or(|one| one.stale_after < now) && !request.force)
    {
        return Err(ScheduleError::Ahead(ahead_of_clock(produced_at, now)).into());
    }
    let sums = job.lake.snapshot(PortfolioForecast::TABLE)?;
    let standing = standing.filter(|_| members::since(&sums, portfolio).is_some());
    let standing = standing.ok_or_else(|| ScheduleError::NoForecast(portfolio.id.clone()))?;
    let present = Moment::At(standing.committed_at.max(now));
    let current = forecast(present)?;
    if periods
        .iter()
        .any(|period| current.get(&period.start).is_some_and(|row| row.delivery_end != period.end))
    {
        return Err(ScheduleError::NoForecast(portfolio.id.clone()).into());
    }
    let is_open = |period: &Period| now < portfolio.market.last_gate(period);
    let is_stale =
        (standing.stale_after < now || standing.clock_doubtful == Some(true)) && periods.iter().any(is_open);
    if is_stale && !request.force {
        return Err(ScheduleError::Stale(standing.stale_after.min(now)).into());
    }
    let at_gate = if last.is_empty() && !periods.iter().all(is_open) {
        forecast(Moment::LastGate)?
    } else {
        HashMap::new()
    };

    let row = |period: &Period| {
        let kept = last.get(&(portfolio.id.clone(), period.start)).filter(|_| !is_open(period));
        let from = |source, rows: &HashMap<Time, Forecast>| {
            let row = rows.get(&period.start)?;
            Some((source, quantile.scheduled_mw(row), quantile.name.into(), Some(row.produced_at)))
        };
        let value = match kept {
            Some(kept) => Some(("kept", kept.power_mw, kept.quantile.clone(), kept.produced_at)),
            None if is_open(period) => from("forecast", &current),
            None => (from("at_gate", &at_gate).or_else(|| from("forecast", &current)))
                .or_else(|| Some(("none", 0.0, quantile.name.into(), None))),
        };
        let (source, power_mw, quantile, produced_at) =
            value.ok_or(ScheduleError::OutOfReach { day, number: period.number, start: period.start })?;
        Ok(Scheduled {
            portfolio_id: portfolio.id.clone(),
            market_day: day,
            revision,
            period_number: period.number.cast_signed(),
            delivery_start: period.start,
            delivery_end: period.end,
            power_mw,
            source: source.into(),
            quantile,
            produced_at,
            exported_at: now,
            format: request.format.into(),
            forced: is_stale,
            replayed: job.clock.is_replayed(),
            change_mw: None,
            traded_mw: None,
            open_mw: None,
            firm_mw: kept.and_then(|kept| kept.firm_mw),
            switch_offs: kept.and_then(|kept| kept.switch_offs.clone()),
            currency: job.config.currency(&portfolio.market).map(Text::from),
        })
    };
    let mut rows: Vec<_> = periods.iter().map(row).collect::<Result<_, ScheduleError>>()?;
    if rows.iter().all(|row| row.produced_at.is_none()) {
        return Err(ScheduleError::NothingKnown(day).into());
    }
    let open: Vec<_> = periods
        .iter()
        .filter(|period| is_open(period))
        .filter_map(|period| current.get(&period.start))
        .collect();
    let exported = open.first().and_then(|row| last.get(&(portfolio.id.clone(), row.delivery_start)));
    let mut warnings = Vec::from_iter(
        is_stale.then(|| format!("the forecast has been stale since {}", standing.stale_after)),
    );
    for (source, moment, totals) in [("forecast", present, &current), ("at_gate", Moment::LastGate, &at_gate)]
    {
        let own = rows.iter_mut().filter(|row| *row.source == *source);
        let listed = bids::list_switch_offs(job, &publications, portfolio, (moment, span), totals, own);
        warnings.extend(
            listed.err().map(|error| format!("the volume that switches off is not listed, since {error}")),
        );
    }
    warnings.extend(position::fill(job, portfolio, (periods, span), &last, &mut rows));
    let cheapest =
        cheapest.transpose().inspect_err(|cause| warnings.push(format!("this is q50, since {cause}")));
    warnings.extend(warnings::of_open_periods(job, portfolio, &open)?);
    warnings.extend(warnings::of_closed_periods(&rows, at_gate.values(), now));
    warnings.extend(exported.and_then(|exported| warnings::of_another_quantile(quantile, exported)));
    Ok(Schedule { rows, warnings, quantile_reason: cheapest.ok().flatten().map(|(_, reason)| reason) })
}
