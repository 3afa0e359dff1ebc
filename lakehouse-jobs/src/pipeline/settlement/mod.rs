//! What money is worked out from: measured periods, the forecast that stood at a gate, prices and trades.

mod prices;
mod trades;

use std::collections::{BTreeMap, HashMap};

use gatecast_forecast::LEAST_SCORED_COVERAGE;
use gatecast_lake::{Filter, Region, Row, Span, Text, Time};

pub use self::prices::MarketPrices;
pub(crate) use self::prices::landed_after as prices_landed_after;
pub(crate) use self::trades::last_version as last_trade_version;
pub use self::trades::{Traded, TradedPeriod, trades_in_force};
use super::vintages::{Moment, Publications, members};
use crate::Result;
use crate::config::Subject;
use crate::job::Job;
use crate::tables::{Actual, Forecast, PortfolioActual, PortfolioForecast};

/// Of a portfolio's capacity. Its estimates come from the same weather as its forecast, and would flatter it.
const LEAST_MEASURED_SHARE: f64 = 0.95;
/// A share above this is whole, but for rounding.
const WHOLE: f64 = 1.0 - 1e-6;

/// A period that was measured well enough to judge a forecast by.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measured {
    pub power_mw: f64,
    /// None of it is an estimate.
    pub is_whole: bool,
    /// A site's meter held one value. That is what gets settled, and may not be what the plant gave.
    pub is_stuck: bool,
}

/// By start and end.
pub type MeasuredPeriods = BTreeMap<(Time, Time), Measured>;

/// Of those subjects that have any in `span`.
pub fn measured(job: &Job, subjects: &[Subject], span: Span) -> Result<HashMap<Text, MeasuredPeriods>> {
    let region = |is_portfolio| -> Region {
        subjects.iter().filter(|one| one.is_portfolio() == is_portfolio).map(|one| (one.id(), span)).collect()
    };
    let (sites, portfolios) = (region(false), region(true));
    let mut all = HashMap::<Text, MeasuredPeriods>::new();
    let mut add = |id, period, power_mw, share, is_stuck| {
        all.entry(id).or_default().insert(period, Measured { power_mw, is_whole: share > WHOLE, is_stuck });
    };
    job.lake.table::<Actual>()?.for_each(&Filter::within(&sites), |row| {
        let is_stuck = row.stuck == Some(true);
        if row.coverage >= LEAST_SCORED_COVERAGE || is_stuck {
            add(row.site_id, (row.delivery_start, row.delivery_end), row.power_mw, row.coverage, is_stuck);
        }
    })?;
    if !portfolios.is_empty() {
        job.lake.table::<PortfolioActual>()?.for_each(&Filter::within(&portfolios), |row| {
            if row.measured_share >= LEAST_MEASURED_SHARE {
                let period = (row.delivery_start, row.delivery_end);
                add(row.portfolio_id, period, row.power_mw, row.measured_share, false);
            }
        })?;
    }
    Ok(all)
}

/// Hands `take` what was published when `gate` closed for each period in `span`, a market day at a time and in order of
/// subject. A portfolio has only the forecasts of the sites that it has today.
pub fn published_at_gate(
    job: &Job,
    publications: &Publications,
    subjects: &[Subject],
    (gate, span): (&str, Span),
    mut take: impl FnMut(Vec<Forecast>),
) -> Result<()> {
    let sums = job.lake.snapshot(PortfolioForecast::TABLE)?;
    let since = |subject: &Subject| match subject {
        Subject::Site(_) => None,
        Subject::Portfolio(portfolio) => Some((portfolio.id.clone(), members::since(&sums, portfolio))),
    };
    let since: HashMap<_, _> = subjects.iter().filter_map(since).collect();
    publications.known(job.lake, subjects, Moment::Gate(gate), span, |mut rows| {
        rows.retain(|row| {
            since.get(&row.site_id).is_none_or(|since| since.is_some_and(|since| since <= row.produced_at))
        });
        take(rows);
        Ok(())
    })
}
