//! Loads what the page shows beside the forecast: actuals, daily energy, scores, entries, alerts, exports and past vintages.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_forecast::WEATHER_REACH;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Filter, Lake, Row, Span, Text, Time};
use gatecast_jobs::settlement::trades_in_force;
use gatecast_jobs::status::MISSED_GATES_COUNTED_FOR;
use gatecast_jobs::tables::{
    Actual, AlertEvent, Forecast, ForecastError, LatestEnergy, Outage, Override, PortfolioActual,
    Publication, Scheduled, Trade,
};
use gatecast_jobs::vintages::{Moment, Publications};
use gatecast_jobs::{
    Config, Error, Result, alerts, last_overrides, outage_changes, outages_in_force, schedule,
};

use super::groups::{Groups, by_subject, read_by_subject};
use super::{
    Cache, ENERGY, Forecasts, Marked, PORTFOLIO_ACTUALS, RECENT, SUBJECTS_AT_ONCE, TRADES, baselines,
};
use crate::clock::MarketClock;
use crate::polling::TablePoller;

/// Time ranges are loaded with a margin, so that they need loading again only when the present has moved this far.
const SLACK: TimeDelta = TimeDelta::hours(1);
const BUCKET_INTERVAL: Duration = Duration::from_secs(10);
/// Each request to a bucket is paid for, and a day's sums change little from one run to the next.
const SUMS_BUCKET_INTERVAL: Duration = Duration::from_secs(30);
/// The longest market day.
const CLOSED_KEPT_FOR: TimeDelta = TimeDelta::hours(25);
const SCORED_FOR: TimeDelta = TimeDelta::days(7);

pub(crate) struct ContextLoader {
    clock: MarketClock,
    actuals: TablePoller,
    portfolio_actuals: TablePoller,
    energy: TablePoller,
    scores: TablePoller,
    outages: TablePoller,
    overrides: TablePoller,
    alerts: TablePoller,
    schedules: TablePoller,
    trades: TablePoller,
    vintages: TablePoller,
    /// The config and the present for which it all was read.
    read_for: Option<(Arc<Config>, Time)>,
    minute: i64,
    /// The trades and exports for which the baselines were read.
    last_acts: Vec<Option<(Time, bool)>>,
    /// By market: the first period that is not yet among the closed ones.
    closed_until: HashMap<String, Time>,
}

impl ContextLoader {
    pub(crate) fn new(lake: &Lake, clock: MarketClock) -> Self {
        let [actuals, scores, outages, schedules, vintages] =
            [Actual::TABLE, ForecastError::TABLE, Outage::TABLE, Scheduled::TABLE, Publication::TABLE]
                .map(|def| TablePoller::new(def, lake, BUCKET_INTERVAL));
        Self {
            clock,
            actuals,
            portfolio_actuals: TablePoller::new(PortfolioActual::TABLE, lake, SUMS_BUCKET_INTERVAL),
            energy: TablePoller::new(LatestEnergy::TABLE, lake, SUMS_BUCKET_INTERVAL),
            scores,
            outages,
            overrides: TablePoller::new(Override::TABLE, lake, SUMS_BUCKET_INTERVAL),
            alerts: TablePoller::new(AlertEvent::TABLE, lake, BUCKET_INTERVAL),
            schedules,
            trades: TablePoller::new(Trade::TABLE, lake, SUMS_BUCKET_INTERVAL),
            vintages,
            read_for: None,
            minute: 0,
            last_acts: Vec::new(),
            closed_until: HashMap::new(),
        }
    }

    pub(crate) fn poll(&mut self, cache: &Cache, config: &Arc<Config>) {
        let now = self.clock.now();
        let present = cache.contents().present(now);
        let is_current =
            |(old, then): &(Arc<Config>, Time)| Arc::ptr_eq(old, config) && (present - *then).abs() < SLACK;
        if !self.read_for.as_ref().is_some_and(is_current) {
            if self.read_for.as_ref().is_none_or(|(old, then)| !Arc::ptr_eq(old, config) || present < *then) {
                self.closed_until.clear();
            }
            self.read_for = Some((config.clone(), present));
            [
                &mut self.actuals,
                &mut self.portfolio_actuals,
                &mut self.scores,
                &mut self.schedules,
                &mut self.trades,
            ]
            .into_iter()
            .for_each(TablePoller::invalidate);
        }
        // Gates close, and notices come into force, with no commit.
        if std::mem::replace(&mut self.minute, now.timestamp() / 60) != self.minute {
            [&mut self.outages, &mut self.overrides, &mut self.vintages]
                .into_iter()
                .for_each(TablePoller::invalidate);
            if self.clock.is_replay() {
                self.trades.invalidate();
            }
        }
        let has_entry = cache.has_entry.swap(false, Ordering::Relaxed);
        if !self.actuals.is_due() && !has_entry {
            return;
        }
        let recent = Span::new(present - RECENT - SLACK * 2, present + RECENT + SLACK * 2);

        let actuals = self.actuals.on_change(|lake| {
            let rows = read_by_subject(lake, Actual::TABLE, &Filter::during(recent), |row: &Actual| {
                (&row.site_id, row.delivery_start)
            })?;
            // Held so that the old rows are freed here, and not under the cache's lock.
            let _old = cache.contents();
            cache.update(|cached| (cached.actuals, cached.actuals_span) = (rows, Some(recent)));
            Ok::<_, Error>(())
        });
        let portfolio_actuals = self.portfolio_actuals.is_due().then(|| {
            self.portfolio_actuals.on_change(|lake| {
                let rows = Marked::read(lake, &Filter::during(recent), |row: &PortfolioActual| {
                    (&row.portfolio_id, row.delivery_start)
                })?;
                cache.update(|cached| {
                    (cached.portfolio_actuals, cached.portfolio_actuals_span) = (rows, Some(recent))
                });
                Ok(())
            })
        });
        let energy = self.energy.is_due().then(|| {
            self.energy.on_change(|lake| {
                let rows =
                    Marked::read(lake, &Filter::ALL, |row: &LatestEnergy| (&row.subject_id, row.day_start))?;
                cache.update(|cached| cached.energy = rows);
                Ok(())
            })
        });
        let schedules = self.schedules.on_change(|lake| {
            let last = schedule::in_force(
                lake.rows(&Filter::during(Span::since(recent.start())))?,
                self.clock.is_replay(),
            );
            let rows = by_subject(last.into_values(), |row| (&row.portfolio_id, row.delivery_start));
            cache.update(|cached| cached.schedules = rows);
            Ok(())
        });
        let trades = (!config.portfolios().is_empty() && (self.trades.is_due() || has_entry)).then(|| {
            self.trades.on_change(|lake| {
                // Live, a trade counts once it has landed, even if its exchange's clock is a little ahead.
                let traded_by = if self.clock.is_replay() { self.clock.now() } else { now + SLACK };
                let rows = trades_in_force(
                    lake,
                    config.portfolios(),
                    recent.widen(TimeDelta::zero(), WEATHER_REACH),
                    traded_by,
                )?;
                let rows = by_subject(rows, |row| (&row.portfolio_id, row.delivery_start));
                cache.update(|cached| cached.trades = rows);
                Ok(())
            })
        });
        let outages = self.outages.on_change(|lake| {
            // An entry may have been made since this poll began.
            let now = self.clock.now();
            let [rows, changes] =
                [outages_in_force(lake, now)?, outage_changes(lake, now)?].map(|mut rows| {
                    rows.retain(|row| row.end_at > recent.start());
                    by_subject(rows, |row| (&row.site_id, row.start_at))
                });
            cache.update(|cached| (cached.outages, cached.outage_changes) = (rows, changes));
            Ok(())
        });
        let overrides = (self.overrides.is_due() || has_entry).then(|| {
            self.overrides.on_change(|lake| {
                let mut rows = last_overrides(config, lake, self.clock.now() + TimeDelta::seconds(1))?;
                rows.retain(|row| row.end_at.max(row.known_at) > recent.start());
                let rows = by_subject(rows, |row| (&row.subject_id, row.start_at));
                cache.update(|cached| cached.overrides = rows);
                Ok(())
            })
        });
        let alerts = config.has_alerts().then(|| {
            self.alerts.on_change(|lake| {
                let rows =
                    alerts::unsettled(lake)?.into_iter().filter(|row| row.cleared_at.is_none()).collect();
                cache.update(|cached| cached.alerts = Arc::new(rows));
                Ok(())
            })
        });
        let last_acts = baselines::last_acts(config, &cache.contents());
        if std::mem::replace(&mut self.last_acts, last_acts) != self.last_acts {
            self.vintages.invalidate();
        }
        let scores = self.scores.on_change(|lake| {
            let scored = Span::new(present - SCORED_FOR, present + SLACK);
            let rows = lake.rows::<ForecastError>(&Filter::during(scored))?;
            let rows = by_subject(rows, |row| (&row.site_id, row.day_start));
            cache.update(|cached| cached.scores = rows);
            Ok(())
        });
        let closed_until = &mut self.closed_until;
        let history =
            self.vintages.on_change(|lake| history(cache, config, lake, now, present, closed_until));
        cache.update(|cached| {
            let parts = ["actuals", "exports", "outages", "scores", "forecast's history"];
            let sums = [
                (PORTFOLIO_ACTUALS, portfolio_actuals),
                (ENERGY, energy),
                (TRADES, trades),
                ("overrides", overrides),
                ("alerts", alerts),
            ]
            .into_iter();
            let sums = sums.filter_map(|(part, outcome)| Some((part, outcome?)));
            for (part, outcome) in
                parts.into_iter().zip([actuals, schedules, outages, scores, history]).chain(sums)
            {
                cached.record_outcome(part, outcome);
            }
        });
    }
}

fn history(
    cache: &Cache,
    config: &Config,
    lake: &Lake,
    now: Time,
    present: Time,
    closed_until: &mut HashMap<String, Time>,
) -> Result<()> {
    let cached = cache.contents();
    let publications = Publications::read(lake)?;
    let mut gates_missed = HashMap::<Text, usize>::new();
    for gate in publications.missed(config, now - MISSED_GATES_COUNTED_FOR, now) {
        *gates_missed.entry(gate.market_id).or_default() += 1;
    }
    cache.update(|cached| cached.gates_missed = Arc::new(gates_missed));

    let baselines = baselines::read(config, lake, &publications, &cached)?;
    cache.update(|cached| cached.baselines = Arc::new(baselines));

    let subjects: Vec<_> = config.subjects().collect();
    if let Some(vintage) = cached.vintage.filter(|_| cached.previous.0[0].is_empty()) {
        let mut rows = no_rows();
        add_as_it_stood(
            &mut rows,
            lake,
            &publications,
            &subjects,
            Moment::At(vintage.produced_at),
            Span::ALWAYS,
        )?;
        let rows = Forecasts(rows.map(Groups::finish));
        cache.update(|cached| {
            if cached.vintage == Some(vintage) {
                cached.previous = rows;
            }
        });
    }

    let kept_from = present - CLOSED_KEPT_FOR;
    let (mut rows, mut reached) = (no_rows(), HashMap::new());
    for market in config.markets() {
        let from = closed_until.get(&market.id).map_or(kept_from, |until| kept_from.max(*until));
        let open = market.periods_from(from).find(|period| market.last_gate(period) > present);
        let until = open.map_or(from, |period| period.start);
        if from < until {
            let members: Vec<_> =
                subjects.iter().copied().filter(|one| one.market().id == market.id).collect();
            add_as_it_stood(
                &mut rows,
                lake,
                &publications,
                &members,
                Moment::LastGate,
                Span::new(from, until),
            )?;
        }
        reached.insert(market.id.clone(), until);
    }
    if reached != *closed_until {
        for (rows, kept) in rows.iter_mut().zip(&cached.closed.0).filter(|_| !closed_until.is_empty()) {
            rows.extend(kept.values().flatten().filter(|row| row.delivery_end > kept_from).cloned());
        }
        let closed = Forecasts(rows.map(Groups::finish));
        cache.update(|cached| cached.closed = closed);
        *closed_until = reached;
    }
    Ok(())
}

/// For the sites' rows, and the portfolios'.
fn no_rows() -> [Groups<Forecast>; 2] {
    [Forecasts::PLACE; 2].map(Groups::new)
}

fn add_as_it_stood(
    kinds: &mut [Groups<Forecast>; 2],
    lake: &Lake,
    publications: &Publications,
    subjects: &[Subject],
    moment: Moment,
    span: Span,
) -> Result<()> {
    let (sites, portfolios): (Vec<_>, _) =
        subjects.iter().partition(|subject| matches!(subject, Subject::Site(_)));
    for (all, subjects) in kinds.iter_mut().zip([sites, portfolios]) {
        for subjects in subjects.chunks(SUBJECTS_AT_ONCE) {
            let read = publications.known(lake, subjects, moment, span, |rows| {
                all.extend(rows);
                Ok(())
            });
            if !matches!(read, Err(Error::Forgotten { .. })) {
                read?;
            }
        }
    }
    Ok(())
}
