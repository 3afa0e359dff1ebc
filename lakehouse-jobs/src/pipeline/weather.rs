//! Reads `bronze/nwp` into the forecasting crate's runs: each site's own, and what its neighbours may use of them.

use std::collections::BTreeMap;

use gatecast_forecast::WeatherRun;
use gatecast_forecast::detailed::FurtherRun;
use gatecast_lake::{ByText, Filter, Region, Table, Text, Time};
use rayon::prelude::*;

use super::inputs::{BySite, by_site};
use crate::config::Site;
use crate::tables::Weather;
use crate::{Config, Result};

/// One site's runs, by when they became available.
#[derive(Default)]
pub(crate) struct SiteWeather {
    pub(crate) runs: Vec<WeatherRun>,
    /// Of those that have further fields.
    further: Vec<FurtherRun>,
}

impl SiteWeather {
    pub(crate) fn read(table: &Table<Weather>, region: &Region) -> Result<ByText<Self>> {
        let of_site = |(site_id, mut rows): (Text, Vec<Weather>)| {
            let mut weather = Self::default();
            for rows in by_run(&mut rows) {
                let run = run(rows);
                weather.further.extend(Some(further(&run, rows)).filter(|further| !further.is_empty()));
                weather.runs.push(run);
            }
            (site_id, weather)
        };
        Ok(rows(table, region)?.into_par_iter().map(of_site).collect())
    }

    /// Its own further fields, and the weather of these neighbours.
    pub(crate) fn further<'a>(
        &'a self,
        neighbours: &'a NeighbourWeather,
        ids: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Vec<&'a FurtherRun> {
        self.further
            .iter()
            .chain(ids.into_iter().filter_map(|id| neighbours.0.get(id.as_ref())).flatten())
            .collect()
    }
}

/// What other sites may use of each site's weather. It is a small part, so that of many sites fits in memory.
pub(crate) struct NeighbourWeather(BySite<FurtherRun>);

impl NeighbourWeather {
    /// Holds the rows of at most `sites_at_once` sites in memory.
    pub(crate) fn read(
        config: &Config,
        table: &Table<Weather>,
        region: &Region,
        sites_at_once: usize,
    ) -> Result<Self> {
        let mut sites: Vec<_> = region.keys().filter_map(|id| config.site(id)).collect();
        sites.sort_unstable_by_key(|site| &site.id);
        let mut all = BySite::default();
        for sites in sites.chunks(sites_at_once) {
            let spans =
                sites.iter().flat_map(|site| region.spans(&site.id).iter().map(|span| (&site.id, *span)));
            let of_site = |(site_id, mut rows): (Text, Vec<Weather>)| {
                let site: &Site = config.site(&site_id)?;
                let runs = by_run(&mut rows).map(|rows| FurtherRun::for_neighbours(&site.spec, &run(rows)));
                Some((site_id, runs.collect()))
            };
            all.par_extend(rows(table, &spans.collect())?.into_par_iter().filter_map(of_site));
        }
        Ok(Self(all))
    }
}

fn rows(table: &Table<Weather>, region: &Region) -> Result<BySite<Weather>> {
    by_site(table, &Filter::within(region), |row| Some((row.site_id.clone(), row)))
}

fn step(row: &Weather) -> (Time, Option<u64>) {
    (row.valid_at, row.wind_height_m.map(f64::to_bits))
}

/// The rows of each run, in order of their steps. Of a step that landed twice, the later row comes last.
fn by_run(rows: &mut [Weather]) -> impl Iterator<Item = &[Weather]> {
    fn key(row: &Weather) -> (Time, &str, Time) {
        (row.available_at, &row.model, row.init_at)
    }
    rows.sort_by(|a, b| (key(a), step(a), a.landed_at).cmp(&(key(b), step(b), b.landed_at)));
    rows.chunk_by(|a, b| key(a) == key(b))
}

fn run(rows: &[Weather]) -> WeatherRun {
    WeatherRun {
        model: rows[0].model.to_string(),
        init_at: rows[0].init_at,
        available_at: rows[0].available_at,
        points: rows.chunk_by(|a, b| step(a) == step(b)).map(Weather::point).collect(),
    }
}

/// Of several values for one time, the last prevails.
fn further(run: &WeatherRun, rows: &[Weather]) -> FurtherRun {
    let mut fields = BTreeMap::<String, Vec<(Time, f64)>>::new();
    for row in rows {
        row.further_values(|name, value| match fields.get_mut(name) {
            Some(values) => {
                values.pop_if(|(valid_at, _)| *valid_at == row.valid_at);
                values.push((row.valid_at, value));
            }
            None => drop(fields.insert(name.to_owned(), vec![(row.valid_at, value)])),
        });
    }
    let mut further = FurtherRun::of(run);
    fields.iter().for_each(|(name, values)| further.add(name, values));
    further
}
