//! Replays the lake's history through the function that runs forecast with.
//!
//! It has two stages. Training is split by site, since each site's refits follow one another. Forecasting is split by
//! time, since sites correct each other, share connections and add up.

mod files;
mod issues;
mod past;
mod refits;
mod replay;

use std::path::PathBuf;

use chrono::TimeDelta;
use gatecast_forecast::detailed::FleetScores;
use gatecast_lake::{Row, Span, TableDef, Time};
use serde::{Deserialize, Serialize};

use super::{Done, Plan, damaged};
use crate::job::Job;
use crate::pipeline::steps;
use crate::pipeline::vintages::check_gate;
use crate::tables::{Forecast, LatestEnergy, PortfolioForecast, SiteOutput};
use crate::{Config, Error, Result, stage};

/// A stretch holds its sites' base vintages in memory, so it is shorter for a larger fleet.
const SITE_DAYS_AT_ONCE: usize = 600;
const LONGEST_STRETCH_DAYS: usize = 30;
/// A large fleet's short backtest is cut finer, so that several machines can share it. Each stretch makes its own
/// first vintages, so more would be wasteful.
const LEAST_STRETCHES: i64 = 2;
const SHORTEST_STRETCH: TimeDelta = TimeDelta::hours(12);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backtest {
    pub from: Time,
    pub to: Time,
    /// At a gate, each forecast reaches at least over the periods that it closes. With zero, the files get only those.
    pub horizon: TimeDelta,
    pub every: Option<TimeDelta>,
    /// On the machine that commits: gets each forecast, with the columns of `gold/forecast`.
    pub out: Option<PathBuf>,
    /// In place of `every`: issues just before each closing of this gate, and scores what it closes.
    pub at_gate: Option<String>,
    /// As `out`, with the columns of `gold/portfolio_forecast`.
    pub portfolio_out: Option<PathBuf>,
    /// As `out`, with the columns of `gold/energy_latest`.
    pub energy_out: Option<PathBuf>,
}

/// A unit of the second stage: the issues of one of the config's markets, from one time up to another.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stretch {
    market: usize,
    from: Time,
    to: Time,
}

impl std::fmt::Display for Stretch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the forecasts from {} to {}", self.from, self.to)
    }
}

impl Backtest {
    pub fn new(
        from: Time,
        to: Time,
        horizon: TimeDelta,
        every: Option<TimeDelta>,
        out: Option<PathBuf>,
    ) -> Self {
        Self { from, to, horizon, every, out, at_gate: None, portfolio_out: None, energy_out: None }
    }

    /// How many forecasts of sites it issues.
    pub fn issue_count(&self, config: &Config) -> usize {
        let site_count = |id: &str| config.sites.iter().filter(|site| site.market.id == id).count();
        config.markets().iter().map(|market| site_count(&market.id) * self.issues(market).len()).sum()
    }

    /// Each file that was asked for, its table, and its parts in a unit's result.
    fn files(&self) -> impl Iterator<Item = (&PathBuf, &'static TableDef, Parts)> {
        let all: [(_, _, Parts); 3] = [
            (&self.out, Forecast::TABLE, |done| &done.forecasts),
            (&self.portfolio_out, PortfolioForecast::TABLE, |done| &done.portfolio_forecasts),
            (&self.energy_out, LatestEnergy::TABLE, |done| &done.energies),
        ];
        all.into_iter().filter_map(|(path, table, parts)| Some((path.as_ref()?, table, parts)))
    }

    pub(super) fn prepare(&self, job: &Job) -> Result<()> {
        self.at_gate.iter().try_for_each(|name| check_gate(job.config.markets().iter(), name))?;
        steps::catch_up(job, SiteOutput::TABLE)?;
        let measured = job.lake.table::<SiteOutput>()?.span();
        if !measured.is_some_and(|measured| measured.overlaps(Span::new(self.from, self.to))) {
            return Err(Error::NothingToReplay { from: self.from, to: self.to });
        }
        // A file that cannot be written should not be found out only after the work.
        self.files().try_for_each(|(path, ..)| stage(path).map(drop).map_err(files::cannot_write(path)))
    }

    /// They depend on the config alone, so that the scores are the same however the work is spread.
    pub(super) fn stretches(&self, config: &Config) -> Vec<Stretch> {
        let of_market = |(market, of): (usize, &gatecast_forecast::Market)| {
            let site_count = config.sites.iter().filter(|site| site.market.id == of.id).count();
            let days = (SITE_DAYS_AT_ONCE / site_count.max(1)).clamp(1, LONGEST_STRETCH_DAYS);
            let shared_out =
                TimeDelta::hours((self.to - self.from).num_hours() / LEAST_STRETCHES).max(SHORTEST_STRETCH);
            let is_large = days < LONGEST_STRETCH_DAYS;
            let length = TimeDelta::days(days as i64).min(if is_large { shared_out } else { TimeDelta::MAX });
            let starts = std::iter::successors(Some(self.from), move |from| from.checked_add_signed(length));
            let stretch = move |from: Time| Stretch { market, from, to: from + length.min(self.to - from) };
            starts.take_while(|from| *from < self.to).map(stretch)
        };
        config.markets().iter().enumerate().flat_map(of_market).collect()
    }

    pub(super) fn commit(&self, job: &Job, plan: &Plan, results: &[Done]) -> Result<FleetScores> {
        let mut total = FleetScores::default();
        for name in results.iter().filter_map(|done| done.scores.as_ref()) {
            total.merge(&postcard::from_bytes(&job.lake.get_scratch(&plan.id, name)?).map_err(damaged)?);
        }
        for (path, table, parts) in self.files() {
            let names = results.iter().flat_map(parts);
            files::join(path, table, names.map(|name| Ok(job.lake.get_scratch(&plan.id, name)?)))?;
        }
        Ok(total)
    }
}

type Parts = fn(&Done) -> &Vec<String>;
