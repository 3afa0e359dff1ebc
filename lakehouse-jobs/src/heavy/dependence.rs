//! Learns how sites' errors move together, from the records that their models keep.

use gatecast_forecast::detailed::{Dependence, ErrorRecord, References};
use gatecast_forecast::{Correction, Correlation, Market};
use gatecast_lake::{ByText, Text};

use crate::Config;
use crate::config::{Portfolio, Site};

/// Of the sites that have been trained.
pub(super) type Records = ByText<ErrorRecord>;

/// A market's trained sites, among which each finds its references.
pub(super) struct Candidates<'a> {
    sites: Vec<&'a gatecast_forecast::detailed::DetailedSite>,
    records: Vec<&'a ErrorRecord>,
}

impl<'a> Candidates<'a> {
    pub(super) fn of_market(config: &'a Config, market: &Market, records: &'a Records) -> Self {
        Self::among(config.sites.iter().filter(|site| site.market.id == market.id), records)
    }

    fn among(sites: impl Iterator<Item = &'a Site>, records: &'a Records) -> Self {
        let plant = sites.filter(|site| site.kind().is_some());
        let (sites, records) =
            plant.filter_map(|site| Some((&site.detailed, records.get(&site.id)?))).unzip();
        Self { sites, records }
    }

    pub(super) fn references(&self, site: &Site) -> Option<References> {
        let index = self.sites.iter().position(|one| std::ptr::eq(*one, &site.detailed))?;
        References::fit(&self.sites, &self.records, index)
    }
}

/// The mean correlation of the portfolio's trained sites, and the dependence that starts from it.
pub(super) fn of_portfolio<'a>(
    config: &Config,
    portfolio: &Portfolio,
    records: &Records,
    correction: impl Fn(&Text) -> Option<&'a Correction>,
) -> (Correlation, Dependence) {
    let sites = || portfolio.sites.iter().filter_map(|id| config.site(id));
    let trained: Vec<_> = sites().filter_map(|site| Some((&site.spec, correction(&site.id)?))).collect();
    let (mean, members) = (Correlation::measure(&trained), Candidates::among(sites(), records));
    (mean, Dependence::fit(&members.sites, &members.records, mean))
}
