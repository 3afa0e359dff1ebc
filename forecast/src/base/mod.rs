//! The slow clock: weather runs become a base vintage, by physics and then by what was learned.

pub(crate) mod learned;
pub(crate) mod view;
pub(crate) mod weather;

use std::cmp::Reverse;

use chrono::{DateTime, Utc};

use self::learned::BaseModel;
use self::view::{CONTEXT_S, Physics, Prospect, View};
use self::weather::{Grid, Track, WeatherRun};
use crate::market::{Market, Period};
use crate::site::Site;
use crate::time::{HISTORY, RUN_LOOKBACK, WEATHER_REACH};

/// The weather-only forecast of one period, with the whole plant available.
#[derive(Clone, Debug, PartialEq)]
pub struct BasePeriod {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// Of the newest run that went into it.
    pub nwp_init_at: DateTime<Utc>,
    /// The weather model; those of a blend are joined by `+`.
    pub nwp_model: String,
    pub base_mw: f64,
    /// What physics alone gives.
    pub physical_mw: f64,
    /// Solar: output under a clear sky, zero at night. Wind: the capacity.
    pub clear_sky_mw: f64,
    /// The expected absolute error of `base_mw`.
    pub spread_mw: f64,
}

/// The base vintage as of `as_of`: each period with weather from [`HISTORY`] before it to the weather's end.
///
/// Only runs that became available in the [`RUN_LOOKBACK`] up to `as_of` count, in any order. Per weather
/// model the newest run with a value wins, for each field and interval; the models are then blended.
pub fn base_forecast(
    site: &Site,
    market: &Market,
    runs: &[WeatherRun],
    as_of: DateTime<Utc>,
    model: Option<&BaseModel>,
) -> Vec<BasePeriod> {
    Weather::new(site, market, runs, as_of, as_of).vintage(as_of, as_of + WEATHER_REACH, model)
}

/// Runs made ready once, for any number of vintages.
pub(crate) struct Weather<'a> {
    site: &'a Site,
    market: &'a Market,
    grid: Grid,
    physics: Physics,
    /// By `available_at`.
    tracks: Vec<Track<'a>>,
}

/// One period, and what each weather model says of it.
pub(crate) struct Prospects<'a> {
    pub period: Period,
    pub by_model: Vec<(&'a str, Prospect)>,
}

impl<'a> Weather<'a> {
    /// For vintages as of `from` to `to`.
    pub fn new(
        site: &'a Site,
        market: &'a Market,
        runs: &'a [WeatherRun],
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Self {
        let reach = from - RUN_LOOKBACK..=to;
        let mut runs: Vec<_> = runs.iter().filter(|run| reach.contains(&run.available_at)).collect();
        runs.sort_by_key(|run| run.available_at);
        let grid = Grid::new(site, market, &runs);
        let tracks = runs.into_iter().map(|run| Track::new(site, &grid, run)).collect();
        Self { site, market, grid, physics: Physics::new(site), tracks }
    }

    /// Each time at which a run became available, in order.
    pub fn arrivals(&self) -> Vec<DateTime<Utc>> {
        let mut arrivals: Vec<_> = self.tracks.iter().map(|track| track.run.available_at).collect();
        arrivals.dedup();
        arrivals
    }

    /// The periods of a vintage that start before `until`. Cutting it short changes none of them.
    pub fn vintage(
        &self,
        as_of: DateTime<Utc>,
        until: DateTime<Utc>,
        model: Option<&BaseModel>,
    ) -> Vec<BasePeriod> {
        let physics_only = BaseModel::default();
        let model = model.filter(|model| model.suits(self.site)).unwrap_or(&physics_only);
        let periods = self.prospects(as_of, until).into_iter().map(|prospects| {
            let (blend, period) = (model.blend(&prospects.by_model, self.site.is_solar()), prospects.period);
            let capacity_mw = self.site.capacity_at(period.start);
            let names: Vec<_> = prospects.by_model.iter().map(|(name, _)| *name).collect();
            BasePeriod {
                start: period.start,
                end: period.end,
                nwp_init_at: prospects.by_model.iter().map(|(_, p)| p.init_at).max().unwrap_or(as_of),
                nwp_model: names.join("+"),
                base_mw: blend.base * capacity_mw,
                physical_mw: blend.physical * capacity_mw,
                clear_sky_mw: blend.clear * capacity_mw,
                spread_mw: blend.spread * capacity_mw,
            }
        });
        periods.collect()
    }

    pub fn prospects(&self, as_of: DateTime<Utc>, until: DateTime<Utc>) -> Vec<Prospects<'a>> {
        let first = self.tracks.partition_point(|track| track.run.available_at < as_of - RUN_LOOKBACK);
        let known = self.tracks[first..].iter().take_while(|track| track.run.available_at <= as_of);
        let mut tracks: Vec<_> = known.collect();
        tracks.sort_by_key(|track| (&track.run.model, Reverse((track.run.init_at, track.run.available_at))));
        let Some(weather_end) = tracks.iter().map(|track| track.slots().end).max() else { return Vec::new() };

        let from = as_of - HISTORY;
        let span = self.grid.slot(from.timestamp() - CONTEXT_S)
            ..self.grid.slot(until.timestamp() + CONTEXT_S).min(weather_end);
        let views: Vec<_> = tracks
            .chunk_by(|a, b| a.run.model == b.run.model)
            .map(|same| (&*same[0].run.model, View::new(&self.grid, &self.physics, same, span.clone())))
            .collect();
        self.market
            .periods_from(from)
            .take_while(|period| period.start < until && self.grid.slot(period.start.timestamp()) < span.end)
            .map(|period| {
                let (start, end) = (period.start.timestamp(), period.end.timestamp());
                let by_model = views.iter().filter_map(|(name, view)| {
                    Some((*name, view.prospect(self.site.longitude, start, end)?))
                });
                Prospects { period, by_model: by_model.collect() }
            })
            .filter(|prospects| !prospects.by_model.is_empty())
            .collect()
    }
}
