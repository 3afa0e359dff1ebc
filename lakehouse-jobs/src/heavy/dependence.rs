//! Learns how sites' errors move together, from the records that their models keep.

use std::collections::HashMap;

use gatecast_forecast::detailed::{Dependence, ErrorRecord, References};
use gatecast_forecast::{Correction, Correlation, Market};
use gatecast_lake::{ByText, PassOver, Text, Time};
use rayon::prelude::*;

use super::Plan;
use crate::config::{Portfolio, Site};
use crate::job::Job;
use crate::pipeline::models::InUse;
use crate::pipeline::references;
use crate::tables::ReferenceSites;
use crate::{Config, Result};

const MODELS_AT_ONCE: usize = 200;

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
    let sites = || config.sites_of(&portfolio.sites);
    let trained: Vec<_> = sites().filter_map(|site| Some((&site.spec, correction(&site.id)?))).collect();
    let (mean, members) = (Correlation::measure(&trained), Candidates::among(sites(), records));
    (mean, Dependence::fit(&members.sites, &members.records, mean))
}

/// Of every site whose model can be read.
pub(super) fn records(job: &Job, at: Time) -> Result<Records> {
    let mut records = Records::default();
    for sites in job.config.sites.chunks(MODELS_AT_ONCE) {
        let models = InUse::read(job, sites.iter().map(|site| &*site.id), at)?;
        // A model that cannot be read is reported where it is used.
        let record = |site: &Site| Some((site.id.clone(), models.base(&site.id).ok()??.into_record()));
        records.par_extend(sites.par_iter().filter_map(record));
    }
    Ok(records)
}

/// Stores the references that have changed, and returns the words for each site that has a delay.
pub(super) fn store_references(
    job: &Job,
    in_use: &InUse,
    records: &Records,
    plan: &Plan,
) -> Result<HashMap<Text, String>> {
    let markets = job.config.markets().iter();
    let candidates: HashMap<_, _> =
        markets.map(|one| (&one.id, Candidates::of_market(job.config, one, records))).collect();
    let sites = || job.config.sites.par_iter().filter(|site| records.contains_key(&site.id));
    let fitted: Vec<_> = sites().map(|site| (site, candidates[&site.market.id].references(site))).collect();
    job.retrying(|| {
        let site_ids = fitted.iter().map(|(site, _)| &*site.id);
        let stored = references::rows(job, site_ids, plan.now, PassOver::DamagedAndUnreadable)?;
        let row = |(site, references): &(&Site, Option<References>)| {
            let correlations =
                references.as_ref().and_then(|all| serde_json::to_string(all).ok()).map(Text::from);
            let (before, others) = (stored.get(&site.id), references.iter().flat_map(References::sites));
            let through =
                others.map(|(id, _)| id).chain([&*site.id]).filter_map(|id| in_use.trained_through(id));
            let trained_through = through.chain(before.map(|row| row.trained_through)).max()?;
            let is_new = before.and_then(|row| row.correlations.as_ref()) != correlations.as_ref();
            let (subject_id, created_at) = (site.id.clone(), plan.made_at);
            is_new.then_some(ReferenceSites { subject_id, trained_through, created_at, correlations })
        };
        job.append(&job.lake.table()?, &Vec::from_iter(fitted.iter().filter_map(row)))
    })?;
    let words = |(site, references): &(&Site, Option<References>)| {
        let ids: Vec<_> = references.iter().flat_map(References::sites).map(|(id, _)| id).collect();
        let none = || "; no live site's errors move with its own".to_owned();
        (
            site.id.clone(),
            if ids.is_empty() { none() } else { format!("; its reference sites are {}", ids.join(", ")) },
        )
    };
    Ok(fitted.iter().filter(|(site, _)| !site.telemetry_delay().is_zero()).map(words).collect())
}
