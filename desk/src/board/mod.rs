//! Gold, in memory. One thread follows the forecast, and another the rest, which so cannot delay it.

mod changes;
mod context;
mod curves;
mod rendered;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::TimeDelta;
use gatecast_jobs::config::Subject;
use gatecast_jobs::lake::{Snapshot, Span, Text, Time};
use gatecast_jobs::tables::{Actual, Forecast, ForecastError, Outage, Scheduled};
use gatecast_jobs::vintages::members;
use serde::Serialize;

pub(crate) use self::changes::Changes;
pub(crate) use self::context::Context;
pub(crate) use self::curves::Curves;

/// How far actuals reach on either side of [`Board::present`], by default and in memory.
pub(crate) const RECENT: TimeDelta = TimeDelta::hours(48);

/// The name of `gold/portfolio_forecast` among [`Board::problems`].
pub(crate) const TOTALS: &str = "portfolios' forecast";

/// Rows by site or portfolio, in delivery order.
pub(crate) type BySubject<T> = Arc<HashMap<Text, Vec<T>>>;

/// Sites' rows, and then portfolios'. They are apart because an id can pass from one kind to the other.
#[derive(Clone, Default)]
pub(crate) struct Forecasts([BySubject<Forecast>; 2]);

impl Forecasts {
    fn new(kinds: [Vec<Forecast>; 2]) -> Self {
        Self(kinds.map(|rows| by_subject(rows, |row| (&row.site_id, row.delivery_start))))
    }

    pub(crate) fn of(&self, subject: Subject) -> &[Forecast] {
        of(&self.0[usize::from(matches!(subject, Subject::Portfolio(_)))], subject.id())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Board {
    pub(crate) vintage: Option<Vintage>,
    curves: Forecasts,
    rendered: Arc<rendered::Rendered>,
    /// The vintage before.
    pub(crate) previous: Forecasts,
    /// `gold/portfolio_forecast`, which knows whose totals it holds.
    pub(crate) sums: Option<Arc<Snapshot>>,
    /// The last day's periods, as forecast when their last gate closed.
    pub(crate) closed: Forecasts,
    pub(crate) actuals: BySubject<Actual>,
    pub(crate) actuals_span: Option<Span>,
    pub(crate) scores: BySubject<ForecastError>,
    pub(crate) outages: BySubject<Outage>,
    /// The last export of each period.
    pub(crate) schedules: BySubject<Scheduled>,
    /// In the last day, by market.
    pub(crate) gates_missed: Arc<HashMap<Text, usize>>,
    /// Why a part is not being followed.
    pub(crate) problems: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(crate) struct Vintage {
    pub(crate) issued_at: Time,
    pub(crate) produced_at: Time,
    pub(crate) stale_after: Time,
    pub(crate) replayed: bool,
    #[serde(skip)]
    pub(crate) reaches: Time,
}

impl Board {
    /// The current forecast. A portfolio has none from a change of its members until the next run.
    pub(crate) fn curve(&self, subject: Subject) -> &[Forecast] {
        match (subject, &self.sums) {
            (Subject::Portfolio(portfolio), Some(sums)) if members::since(sums, portfolio).is_none() => &[],
            _ => self.curves.of(subject),
        }
    }

    /// Now, or the last forecast's time once that has run out.
    pub(crate) fn present(&self, now: Time) -> Time {
        self.vintage.filter(|vintage| vintage.reaches <= now).map_or(now, |vintage| vintage.issued_at)
    }

    fn note(&mut self, part: &'static str, outcome: Result<(), impl ToString>) {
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

pub(crate) fn of<'a, T>(rows: &'a BySubject<T>, id: &str) -> &'a [T] {
    rows.get(id).map_or(&[], Vec::as_slice)
}

pub(crate) fn by_subject<T>(
    rows: impl IntoIterator<Item = T>,
    place: fn(&T) -> (&Text, Time),
) -> BySubject<T> {
    let mut grouped = HashMap::<Text, Vec<T>>::new();
    for row in rows {
        match grouped.get_mut(place(&row).0) {
            Some(group) => group.push(row),
            None => drop(grouped.insert(place(&row).0.clone(), vec![row])),
        }
    }
    for group in grouped.values_mut() {
        group.sort_by_key(|row| place(row).1);
        group.shrink_to_fit();
    }
    Arc::new(grouped)
}
