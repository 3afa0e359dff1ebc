//! All that training and backtests read of some sites, and of the sites around them.
//!
//! What a site is given depends on the config and the tables alone, and never on which sites share its unit.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::detailed::{NEW_SITE_HISTORY, PEER_HISTORY, Peer, Surroundings};
use gatecast_forecast::{self as forecast, History, Output, WEATHER_REACH};
use gatecast_lake::{ByText, PassOver, Region, Span, Time};

use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite};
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
const EARTH_RADIUS_KM: f64 = 6371.0;

pub(super) struct Histories<'a> {
    outputs: BySite<Output>,
    weather: ByText<SiteWeather>,
    outages: BySite<forecast::Outage>,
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
        let mut outputs = inputs::outputs(job, region)?;
        let (mut neighbours, mut peers) = (HashMap::new(), HashMap::new());
        let (mut around, mut of_peers) = (Region::default(), Region::default());
        for site in sites {
            let others = by_distance(job.config, site);
            let near = others.iter().take(NEIGHBOURS).filter(|(km, _)| *km <= FURTHEST_NEIGHBOUR_KM);
            let near: Vec<_> = near.map(|(_, other)| *other).collect();
            for other in &near {
                region.spans(&site.id).iter().for_each(|span| around.add(&other.id, with_weather(*span)));
            }
            neighbours.insert(&*site.id, near);

            let (first, first_at) =
                (inputs::of(&outputs, site).first().map(|first| first.start), trained(site).start());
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
            outputs = inputs::outputs(job, &all)?;
        }
        let table = job.lake.table()?;
        Ok(Self {
            outputs,
            of_neighbours: NeighbourWeather::read(job.config, &table, &around, SITES_AT_ONCE)?,
            weather: SiteWeather::read(&table, &all.map(|_, span| Some(with_weather(span))))?,
            outages: inputs::outages(job, PassOver::Nothing)?,
            neighbours,
            peers,
        })
    }

    pub(super) fn of(&self, site: &Site) -> History<'_> {
        History {
            outputs: inputs::of(&self.outputs, site),
            runs: self.weather.get(&site.id).map_or(&[], |weather| &weather.runs),
            outages: inputs::of(&self.outages, site),
        }
    }

    pub(super) fn around(&self, site: &Site) -> Surroundings<'_> {
        let mut around = Surroundings::default();
        let neighbours = self.neighbours.get(&*site.id).into_iter().flatten().map(|other| &*other.id);
        if let Some(weather) = self.weather.get(&site.id) {
            around.weather = weather.further(&self.of_neighbours, neighbours);
        }
        let peers = self.peers.get(&*site.id).into_iter().flatten();
        around.peers = peers.map(|peer| Peer::new(&peer.spec, &peer.market, self.of(peer))).collect();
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

/// The [`NEAREST`] other sites of its kind, in order. Of sites at one place, those nearest in the config come first.
fn by_distance<'a>(config: &'a Config, site: &Site) -> Vec<(f64, &'a Site)> {
    let position = config.sites.iter().position(|other| other.id == site.id).unwrap_or(0);
    let others = config.sites.iter().enumerate();
    let mut others: Vec<_> = others
        .filter(|(index, other)| *index != position && other.kind() == site.kind())
        .map(|(index, other)| (distance_km(&site.spec, &other.spec), (index.abs_diff(position), index)))
        .collect();
    let order = |a: &(f64, (usize, usize)), b: &(f64, _)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    if others.len() > NEAREST {
        others.select_nth_unstable_by(NEAREST, order);
        others.truncate(NEAREST);
    }
    others.sort_by(order);
    others.into_iter().map(|(km, (_, index))| (km, &config.sites[index])).collect()
}

/// By the haversine formula.
fn distance_km(a: &forecast::Site, b: &forecast::Site) -> f64 {
    let haversine = |deg: f64| (deg.to_radians() / 2.0).sin().powi(2);
    let along =
        a.latitude.to_radians().cos() * b.latitude.to_radians().cos() * haversine(a.longitude - b.longitude);
    2.0 * EARTH_RADIUS_KM * (haversine(a.latitude - b.latitude) + along).min(1.0).sqrt().asin()
}
