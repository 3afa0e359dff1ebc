//! Whose past forecasts are wanted. They are a record, so that may be a site or portfolio which the config has lost.

use gatecast_forecast::Market;
use gatecast_lake::{Filter, Lake, LakeError, Region, Row, Span, Table, TableDef, Time, if_exists};

use crate::Config;
use crate::config::Subject;
use crate::tables::{Forecast, PortfolioForecast};

#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Whose<'a> {
    Listed(Subject<'a>),
    /// `market` is `None` if that has left the config too, and its gates with it.
    RemovedSite {
        id: &'a str,
        market: Option<&'a Market>,
    },
    RemovedPortfolio {
        id: &'a str,
        market: Option<&'a Market>,
    },
    /// Every site that was forecast at the time, listed today or not.
    AllSites(&'a Config),
    AllPortfolios(&'a Config),
}

impl<'a> Whose<'a> {
    /// The site or portfolio `id`, if the config lists it or the lake holds a forecast of it.
    pub fn find(config: &'a Config, lake: &Lake, id: &'a str) -> Result<Option<Self>, LakeError> {
        if let Some(subject) = config.subject(id) {
            return Ok(Some(Self::Listed(subject)));
        }
        if let Some(row) = last_row(lake, Forecast::TABLE, id)? {
            return Ok(Some(Self::RemovedSite { id, market: stored_market(config, &row) }));
        }
        let total = last_row(lake, PortfolioForecast::TABLE, id)?;
        Ok(total.map(|row| Self::RemovedPortfolio { id, market: stored_market(config, &row) }))
    }

    pub fn is_portfolio(self) -> bool {
        matches!(
            self,
            Self::Listed(Subject::Portfolio(_)) | Self::RemovedPortfolio { .. } | Self::AllPortfolios(_)
        )
    }

    /// `None` stands for all.
    pub(crate) fn id(self) -> Option<&'a str> {
        match self {
            Self::Listed(subject) => Some(subject.id()),
            Self::RemovedSite { id, .. } | Self::RemovedPortfolio { id, .. } => Some(id),
            Self::AllSites(_) | Self::AllPortfolios(_) => None,
        }
    }

    /// The markets whose gates may apply.
    pub fn markets(self) -> Vec<&'a Market> {
        match self {
            Self::Listed(subject) => vec![subject.market()],
            Self::RemovedSite { market, .. } | Self::RemovedPortfolio { market, .. } => {
                Vec::from_iter(market)
            }
            Self::AllSites(config) | Self::AllPortfolios(config) => config.markets().iter().collect(),
        }
    }

    /// The market whose gates apply to `row`; `None` for another's row, or if the market is gone.
    pub(crate) fn market_of(self, row: &Forecast) -> Option<&'a Market> {
        match self {
            _ if self.id().is_some_and(|id| *id != *row.site_id) => None,
            Self::Listed(subject) => Some(subject.market()),
            Self::RemovedSite { market, .. } | Self::RemovedPortfolio { market, .. } => market,
            Self::AllSites(config) | Self::AllPortfolios(config) => {
                config.subject(&row.site_id).map(Subject::market).or_else(|| stored_market(config, row))
            }
        }
    }
}

fn stored_market<'a>(config: &'a Config, row: &Forecast) -> Option<&'a Market> {
    config.markets().iter().find(|market| *market.id == *row.market_id)
}

fn last_row(lake: &Lake, def: &'static TableDef, id: &str) -> Result<Option<Forecast>, LakeError> {
    let Some(table) = if_exists(lake.snapshot(def))?.map(Table::<Forecast>::new) else { return Ok(None) };
    let last: Option<Time> = table.newest([id], Span::ALWAYS)?.into_values().next();
    let region: Region = last.map(|time| (id, Span::instant(time))).into_iter().collect();
    Ok(table.read(&Filter::within(&region))?.pop())
}
