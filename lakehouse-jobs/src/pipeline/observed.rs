//! All that a forecast reads beside its weather and models: output, notices, prices and batteries' plans.

use chrono::TimeDelta;
use gatecast_forecast::detailed::{Announced, BaseRow, Circumstances, Inputs, PRICE_HISTORY};
use gatecast_forecast::{self as forecast, Output, WEATHER_REACH};
use gatecast_lake::{Filter, PassOver, Region, Span};

use super::announced;
use super::inputs::{self, BySite};
use crate::config::Site;
use crate::job::Job;
use crate::{Config, Result};

#[derive(Default)]
pub(crate) struct Observed {
    pub(crate) outputs: BySite<Output>,
    pub(crate) outages: BySite<forecast::Outage>,
    /// By market.
    pub(crate) prices: BySite<Announced>,
    pub(crate) plans: BySite<Announced>,
}

impl Observed {
    /// For the region's sites and times, and for forecasts that are issued then.
    pub(crate) fn read(job: &Job, region: &Region, files: PassOver) -> Result<Self> {
        let with_connections = with_sites_ahead(job.config, region);
        Ok(Self {
            outputs: inputs::outputs_passing_over(job, &Filter::within(&with_connections), files)?,
            outages: inputs::outages(job, files)?,
            prices: prices(job, region, files)?,
            plans: plans(job, region, files)?,
        })
    }

    /// In a replay, all data is there at once. This makes each site's known only as late as it normally comes.
    pub(crate) fn delayed(mut self, config: &Config) -> Self {
        for site in config.sites.iter().filter(|site| !site.telemetry_delay().is_zero()) {
            let outputs = self.outputs.get_mut(&site.id).into_iter().flatten();
            outputs.for_each(|output| output.known_at += site.telemetry_delay());
        }
        self
    }

    pub(crate) fn circumstances(&self, site: &Site) -> Circumstances<'_> {
        let mut circumstances = Circumstances::default();
        circumstances.prices = self.prices.get(&site.market_id).map_or(&[], Vec::as_slice);
        let ahead = site.ahead_on_connection.iter().filter_map(|id| self.outputs.get(id));
        circumstances.ahead_on_connection = ahead.map(Vec::as_slice).collect();
        circumstances
    }

    pub(crate) fn inputs<'a>(&'a self, site: &Site, base: &'a [BaseRow]) -> Inputs<'a> {
        let mut inputs = Inputs::new(inputs::of(&self.outputs, site), base, inputs::of(&self.outages, site));
        inputs.circumstances = self.circumstances(site);
        inputs.plan = inputs::of(&self.plans, site);
        inputs
    }
}

/// The region, and the same times of the sites that come before its sites on a connection.
pub(crate) fn with_sites_ahead(config: &Config, region: &Region) -> Region {
    let mut wider = region.clone();
    for site in region.keys().filter_map(|id| config.site(id)) {
        for id in &site.ahead_on_connection {
            region.spans(&site.id).iter().for_each(|span| wider.add(id, *span));
        }
    }
    wider
}

/// The table is not opened unless one of the region's sites has a rule that needs it.
pub(crate) fn prices(job: &Job, region: &Region, files: PassOver) -> Result<BySite<Announced>> {
    let span =
        hull(job.config, region, Site::has_price_rule).map(|span| span.widen(PRICE_HISTORY, WEATHER_REACH));
    span.map_or_else(|| Ok(BySite::default()), |span| announced::day_ahead_prices(job, span, files))
}

pub(crate) fn plans(job: &Job, region: &Region, files: PassOver) -> Result<BySite<Announced>> {
    let span = hull(job.config, region, |site| site.kind().is_none());
    let span = span.map(|span| span.widen(TimeDelta::zero(), WEATHER_REACH));
    span.map_or_else(|| Ok(BySite::default()), |span| announced::plans(job, span, files))
}

/// From the first to the last time of the region's sites that `count`.
pub(crate) fn hull(config: &Config, region: &Region, count: impl Fn(&Site) -> bool) -> Option<Span> {
    let ids = region.keys().filter(|id| config.site(id).is_some_and(&count));
    ids.flat_map(|id| region.spans(id)).copied().reduce(Span::hull)
}
