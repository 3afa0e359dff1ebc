//! The base forecast: weather runs become power, by physics and then by what was learned. It is made when
//! weather arrives, and not in the 5-minute run.

pub(crate) mod features;
pub(crate) mod model;
pub(crate) mod physical;
pub(crate) mod power;
pub(crate) mod trees;

use std::cmp::Reverse;

use chrono::{DateTime, Utc};

use self::features::CONTEXT_S;
use self::model::BaseModel;
use self::physical::{PeriodForecasts, PhysicalSeries};
use self::power::PowerModel;
use crate::baseline::{Baseline, Series, Step};
use crate::market::Market;
use crate::math::share;
use crate::site::Site;
use crate::time::{HISTORY, RUN_LOOKBACK, WEATHER_REACH};
use crate::weather::fields::WeatherRun;
use crate::weather::grid::{Grid, GriddedRun};
use crate::weather::merged::MergedRuns;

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
    BaseForecaster::new(site, market, runs, as_of, as_of).vintage(as_of, as_of + WEATHER_REACH, model)
}

/// A base vintage in shares of capacity, without any period that is empty or not finite.
pub(crate) fn to_series(site: &Site, base: &[BasePeriod]) -> Series {
    let steps = base.iter().map(|period| {
        let capacity_mw = site.capacity_at(period.start);
        let of_capacity = |mw| share(mw, capacity_mw).clamp(0.0, 1.0);
        let baseline = Baseline {
            base: of_capacity(period.base_mw),
            physical: of_capacity(period.physical_mw),
            clear: of_capacity(period.clear_sky_mw),
            spread: of_capacity(period.spread_mw),
        };
        Step { start: period.start.timestamp(), end: period.end.timestamp(), baseline }
    });
    let mut steps: Vec<_> = steps.collect();
    steps.retain(|Step { start, end, baseline }| {
        start < end && (baseline.base + baseline.physical + baseline.clear + baseline.spread).is_finite()
    });
    Series(steps)
}

/// Grids a site's weather runs once, and then makes any number of base vintages from them.
pub(crate) struct BaseForecaster<'a> {
    site: &'a Site,
    market: &'a Market,
    grid: Grid,
    power_model: PowerModel,
    /// Sorted by `available_at`.
    runs: Vec<GriddedRun<'a>>,
}

impl<'a> BaseForecaster<'a> {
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
        let runs = runs.into_iter().map(|run| GriddedRun::new(site, &grid, run)).collect();
        Self { site, market, grid, power_model: PowerModel::new(&site.plant), runs }
    }

    /// Each time at which a run became available, in order.
    pub fn arrivals(&self) -> Vec<DateTime<Utc>> {
        let mut arrivals: Vec<_> = self.runs.iter().map(|gridded| gridded.run.available_at).collect();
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
        let periods = self.physical(as_of, until).into_iter().map(|PeriodForecasts { period, by_model }| {
            let blend = model.predict(&by_model, self.site.kind());
            let capacity_mw = self.site.capacity_at(period.start);
            let names: Vec<_> = by_model.iter().map(|(name, _)| *name).collect();
            BasePeriod {
                start: period.start,
                end: period.end,
                nwp_init_at: by_model.iter().map(|(_, forecast)| forecast.init_at).max().unwrap_or(as_of),
                nwp_model: names.join("+"),
                base_mw: blend.base * capacity_mw,
                physical_mw: blend.physical * capacity_mw,
                clear_sky_mw: blend.clear * capacity_mw,
                spread_mw: blend.spread * capacity_mw,
            }
        });
        periods.collect()
    }

    /// A vintage before learning: each weather model's physical forecast and features, for each period.
    pub fn physical(&self, as_of: DateTime<Utc>, until: DateTime<Utc>) -> Vec<PeriodForecasts<'a>> {
        let first = self.runs.partition_point(|gridded| gridded.run.available_at < as_of - RUN_LOOKBACK);
        let mut runs: Vec<_> =
            self.runs[first..].iter().take_while(|gridded| gridded.run.available_at <= as_of).collect();
        runs.sort_by_key(|GriddedRun { run, .. }| (&run.model, Reverse((run.init_at, run.available_at))));
        let Some(weather_end) = runs.iter().map(|run| run.slots().end).max() else { return Vec::new() };

        let from = as_of - HISTORY;
        let span = self.grid.slot(from.timestamp() - CONTEXT_S)
            ..self.grid.slot(until.timestamp() + CONTEXT_S).min(weather_end);
        let models = runs.chunk_by(|a, b| a.run.model == b.run.model).map(|same| {
            let weather = MergedRuns::new(&self.grid, same, span.clone());
            (&*same[0].run.model, PhysicalSeries::new(weather, &self.power_model, self.site.longitude))
        });
        let models: Vec<_> = models.collect();
        self.market
            .periods_from(from)
            .take_while(|period| period.start < until && self.grid.slot(period.start.timestamp()) < span.end)
            .map(|period| {
                let (start, end) = (period.start.timestamp(), period.end.timestamp());
                let mut by_model = Vec::with_capacity(models.len());
                by_model.extend(models.iter().filter_map(|(name, s)| Some((*name, s.forecast(start, end)?))));
                PeriodForecasts { period, by_model }
            })
            .filter(|forecasts| !forecasts.by_model.is_empty())
            .collect()
    }
}
