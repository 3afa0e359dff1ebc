//! The tables that requests are answered from, in memory.
//!
//! Two threads fill the cache: [`ForecastLoader`] loads the current forecast, and [`ContextLoader`] everything
//! else, so that a slow table cannot delay a new forecast. A request takes one immutable [`Contents`].

mod baselines;
mod context;
mod forecast;
mod groups;
mod json;
mod marked;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::TimeDelta;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Row, Snapshot, Span, TableDef, Text, Time};
use gatecast_jobs::tables::{
    Actual, AlertEvent, Forecast, ForecastError, LatestEnergy, LatestForecast, Outage, Override,
    PortfolioActual, PortfolioForecast, Scheduled, Trade,
};
use gatecast_jobs::vintages::members;
use serde::Serialize;
use tokio::sync::watch;

pub(crate) use self::baselines::Baseline;
pub(crate) use self::context::ContextLoader;
pub(crate) use self::forecast::ForecastLoader;
use self::groups::{BySubject, Place};
pub(crate) use self::marked::Marked;

/// How far actuals reach on either side of [`Contents::present`], by default and in memory.
pub(crate) const RECENT: TimeDelta = TimeDelta::hours(48);

/// Bounds the rows that are held twice while they are read.
const SUBJECTS_AT_ONCE: usize = 200;

/// The name of `gold/portfolio_forecast` among [`Contents::problems`].
pub(crate) const TOTALS: &str = "portfolios' forecast";

/// The names of `gold/energy_latest`, `gold/portfolio_actuals` and `bronze/trades` there.
pub(crate) const ENERGY: &str = "daily energy";
pub(crate) const PORTFOLIO_ACTUALS: &str = "portfolios' actuals";
pub(crate) const TRADES: &str = "trades";

/// Sites' rows, and then portfolios'. They are kept apart because a site can be given a former portfolio's id.
#[derive(Clone, Default)]
pub(crate) struct Forecasts([BySubject<Forecast>; 2]);

impl Forecasts {
    const PLACE: Place<Forecast> = |row| (&row.site_id, row.delivery_start);

    pub(crate) fn of(&self, subject: Subject) -> &[Forecast] {
        of(&self.0[usize::from(matches!(subject, Subject::Portfolio(_)))], subject.id())
    }
}

#[derive(Default)]
pub(crate) struct Cache {
    contents: watch::Sender<Arc<Contents>>,
    has_entry: AtomicBool,
}

impl Cache {
    /// Says that a request has written, so that even a bucket is looked at straight away.
    pub(crate) fn note_entry(&self) {
        self.has_entry.store(true, Ordering::Relaxed);
    }

    pub(crate) fn contents(&self) -> Arc<Contents> {
        self.contents.borrow().clone()
    }

    /// The receiver wakes for each new vintage, and for no other change.
    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Contents>> {
        self.contents.subscribe()
    }

    fn update(&self, change: impl FnOnce(&mut Contents)) {
        self.contents.send_if_modified(|cached| {
            let before = cached.vintage;
            change(Arc::make_mut(cached));
            cached.vintage != before
        });
    }
}

#[derive(Clone, Default)]
pub(crate) struct Contents {
    pub(crate) vintage: Option<Vintage>,
    curves: Forecasts,
    json: Arc<json::JsonCache>,
    /// The vintage before.
    pub(crate) previous: Forecasts,
    /// `gold/portfolio_forecast`, whose commits record since when each portfolio has had its members.
    pub(crate) totals_table: Option<Arc<Snapshot>>,
    /// The last day's periods, as forecast when their last gate closed.
    pub(crate) closed: Forecasts,
    pub(crate) actuals: BySubject<Actual>,
    pub(crate) actuals_span: Option<Span>,
    pub(crate) scores: BySubject<ForecastError>,
    pub(crate) outages: BySubject<Outage>,
    /// The last notice of each outage, cancellations too.
    pub(crate) outage_changes: BySubject<Outage>,
    /// The last version of each, cancellations too.
    pub(crate) overrides: BySubject<Override>,
    /// Those that hold.
    pub(crate) alerts: Arc<Vec<AlertEvent>>,
    pub(crate) baselines: Arc<baselines::Baselines>,
    /// The last export of each period.
    pub(crate) schedules: BySubject<Scheduled>,
    /// Those that stand, after amendments and cancellations.
    pub(crate) trades: BySubject<Trade>,
    /// How many gates were missed in the last day, by market.
    pub(crate) gates_missed: Arc<HashMap<Text, usize>>,
    pub(crate) energy: Marked<LatestEnergy>,
    pub(crate) portfolio_actuals: Marked<PortfolioActual>,
    pub(crate) portfolio_actuals_span: Option<Span>,
    /// For each part that could not be loaded, the error.
    pub(crate) problems: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Vintage {
    pub(crate) issued_at: Time,
    pub(crate) produced_at: Time,
    pub(crate) stale_after: Time,
    pub(crate) replayed: bool,
    /// The end of its last period.
    #[serde(skip)]
    pub(crate) reaches: Time,
}

impl Contents {
    /// The current forecast. A portfolio has none from a change of its members until the next run.
    pub(crate) fn curve(&self, subject: Subject) -> &[Forecast] {
        match (subject, &self.totals_table) {
            (Subject::Portfolio(portfolio), Some(totals_table))
                if members::since(totals_table, portfolio).is_none() =>
            {
                &[]
            }
            _ => self.curves.of(subject),
        }
    }

    /// Like [`Self::curve`], for the energy of whole days.
    pub(crate) fn days(&self, subject: Subject) -> &[LatestEnergy] {
        if self.energy.is_current(subject) { self.energy.of(subject) } else { &[] }
    }

    /// The time that the cache is centred on: `now`, or the forecast's issue time once all its periods are past.
    pub(crate) fn present(&self, now: Time) -> Time {
        self.vintage.filter(|vintage| vintage.reaches <= now).map_or(now, |vintage| vintage.issued_at)
    }

    fn record_outcome(&mut self, part: &'static str, outcome: Result<(), impl ToString>) {
        match outcome.map_err(|error| error.to_string()) {
            Ok(()) => drop(self.problems.remove(part)),
            Err(problem) => {
                if self.problems.insert(part, problem.clone()).is_none() {
                    tracing::warn!("the {part} cannot be followed: {problem}");
                }
            }
        }
    }
}

/// The table that holds the subject's current forecast.
pub(crate) fn forecast_table(subject: Subject) -> &'static TableDef {
    match subject {
        Subject::Site(_) => LatestForecast::TABLE,
        Subject::Portfolio(_) => PortfolioForecast::TABLE,
    }
}

pub(crate) fn of<'a, T>(rows: &'a BySubject<T>, id: &str) -> &'a [T] {
    rows.get(id).map_or(&[], Vec::as_slice)
}
