//! All that training and backtests read of some sites, and of the sites around them.
//!
//! What a site is given depends on the config and the tables alone, and never on which sites share its unit.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{NEW_SITE_HISTORY, PEER_HISTORY, Peer, Surroundings, nearest};
use gatecast_forecast::{History, WEATHER_REACH};
use gatecast_lake::{ByText, PassOver, Region, Span, Time};

use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::pipeline::observed::Observed;
use crate::pipeline::weather::{NeighbourWeather, SiteWeather};
use crate::tables::SiteOutput;
use crate::{Config, Result};

/// How many sites' histories are held in memory at once.
pub(super) const SITES_AT_ONCE: usize = 16;
/// Training chooses among the weather of this many neighbours, no further away than this.
const NEIGHBOURS: usize = 10;
const FURTHEST_NEIGHBOUR_KM: f64 = 500.0;
/// A new site learns from this many others, however far away, if their output began this long before its own.
const PEERS: usize = 4;
const LEAST_PEER_AGE: TimeDelta = TimeDelta::days(30);
/// Both are looked for among this many sites.
const NEAREST: usize = 50;

pub(super) struct Histories<'a> {
    observed: Observed,
    weather: ByText<SiteWeather>,
    of_neighbours: NeighbourWeather,
    neighbours: HashMap<&'a str, Vec<&'a Site>>,
    peers: HashMap<&'a str, Vec<&'a Site>>,
}

impl<'a> Histories<'a> {
    /// `trained` gives the times from a site's first training to its last.
    pub(super) fn read(
        job: &Job<'a>,
        sites: &'a [Site],
        region: &Region,
        trained: impl Fn(&Site) -> Span,
    ) -> Result<Self> {
        let mut observed = Observed::read(job, region, PassOver::Nothing)?;
        let fleet: Vec<_> = job.config.sites.iter().map(|site| &site.detailed).collect();
        let (mut neighbours, mut peers) = (HashMap::new(), HashMap::new());
        let (mut around, mut of_peers) = (Region::default(), Region::default());
        for site in sites.iter().filter(|site| site.kind().is_some()) {
            let Some(index) = fleet.iter().position(|other| std::ptr::eq(*other, &site.detailed)) else {
                continue;
            };
            let others = nearest(&fleet, index, NEAREST).into_iter();
            let others: Vec<_> = others.map(|(km, other)| (km, &job.config.sites[other])).collect();
            let near = others.iter().take(NEIGHBOURS).filter(|(km, _)| *km <= FURTHEST_NEIGHBOUR_KM);
            let near: Vec<_> = near.map(|(_, other)| *other).collect();
            for other in &near {
                region.spans(&site.id).iter().for_each(|span| around.add(&other.id, with_weather(*span)));
            }
            neighbours.insert(&*site.id, near);

            let (first, first_at) =
                (inputs::of(&observed.outputs, site).first().map(|first| first.start), trained(site).start());
            if first.is_some_and(|first| first <= first_at - NEW_SITE_HISTORY) {
                continue;
            }
            let chosen = older(
                job,
                others.iter().map(|(_, other)| *other),
                first.map_or(first_at, |first| first.min(first_at)),
            )?;
            chosen.iter().for_each(|peer| {
                of_peers.add(&peer.id, trained(site).widen(PEER_HISTORY, TimeDelta::zero()))
            });
            peers.insert(&*site.id, chosen);
        }
        let mut all = region.clone();
        if !of_peers.is_empty() {
            all.extend(&of_peers);
            observed = Observed::read(job, &all, PassOver::Nothing)?;
        }
        let table = job.lake.table()?;
        Ok(Self {
            observed,
            of_neighbours: NeighbourWeather::read(job.config, &table, &around, SITES_AT_ONCE)?,
            weather: SiteWeather::read(&table, &all.map(|_, span| Some(with_weather(span))))?,
            neighbours,
            peers,
        })
    }

    /// See [`Observed::delayed`].
    pub(super) fn delayed(self, config: &Config) -> Self {
        Self { observed: self.observed.delayed(config), ..self }
    }

    pub(super) fn of(&self, site: &Site) -> History<'_> {
        History {
            outputs: inputs::of(&self.observed.outputs, site),
            runs: self.weather.get(&site.id).map_or(&[], |weather| &weather.runs),
            outages: inputs::of(&self.observed.outages, site),
        }
    }

    pub(super) fn around(&self, site: &Site) -> Surroundings<'_> {
        let mut around = Surroundings::default();
        around.circumstances = self.observed.circumstances(site);
        let neighbours = self.neighbours.get(&*site.id).into_iter().flatten().map(|other| &*other.id);
        if let Some(weather) = self.weather.get(&site.id) {
            around.weather = weather.further(&self.of_neighbours, neighbours);
        }
        let peers = self.peers.get(&*site.id).into_iter().flatten();
        around.peers = peers
            .map(|peer| {
                Peer::new(&peer.detailed, &peer.market, self.of(peer), self.observed.circumstances(peer))
            })
            .collect();
        around
    }
}

/// The span of the weather runs that reach into `span`.
fn with_weather(span: Span) -> Span {
    span.widen(WEATHER_REACH, TimeDelta::zero())
}

/// The first [`PEERS`] of `sites` whose output began well before `time`.
fn older<'a>(job: &Job, sites: impl Iterator<Item = &'a Site> + Clone, time: Time) -> Result<Vec<&'a Site>> {
    let before = Span::new(time - PEER_HISTORY, time - LEAST_PEER_AGE);
    let measured = job.lake.table::<SiteOutput>()?.newest(sites.clone().map(|site| &*site.id), before)?;
    Ok(sites.filter(|site| measured.contains_key(&site.id)).take(PEERS).collect())
}
