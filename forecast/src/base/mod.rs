//! The base forecast: weather runs become power, by physics and then by what was learned. It is made when
//! weather arrives, and not in the 5-minute run.

pub(crate) mod features;
pub(crate) mod further;
pub(crate) mod model;
pub(crate) mod physical;
pub(crate) mod power;
pub(crate) mod row;
mod snow_and_ice;
pub(crate) mod stack;
pub(crate) mod trees;

use std::cmp::Reverse;

use chrono::{DateTime, Utc};

use self::features::CONTEXT_S;
use self::model::BaseModel;
use self::physical::{PeriodForecasts, PhysicalSeries};
use self::power::PowerModel;
use self::row::BaseRow;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::time::{HISTORY, RUN_LOOKBACK, WEATHER_REACH};
use crate::weather::fields::WeatherRun;
use crate::weather::further::{FurtherRun, MergedFurther};
use crate::weather::grid::{Grid, GriddedRun};
use crate::weather::merged::MergedRuns;

/// The base vintage as of `as_of`: each period with weather from [`HISTORY`] before it to the weather's end.
///
/// Only runs that became available in the [`RUN_LOOKBACK`] up to `as_of` count, in any order. Per weather
/// model the newest run with a value wins, for each field and interval; the models are then stacked.
pub fn base_forecast(
    site: &DetailedSite,
    market: &Market,
    runs: &[WeatherRun],
    further: &[&FurtherRun],
    as_of: DateTime<Utc>,
    model: Option<&BaseModel>,
) -> Vec<BaseRow> {
    BaseForecaster::new(site, market, runs, further, as_of, as_of).vintage(
        as_of,
        as_of + WEATHER_REACH,
        model,
    )
}

/// Grids a site's weather runs once, and then makes any number of base vintages from them.
pub(crate) struct BaseForecaster<'a> {
    site: &'a DetailedSite,
    market: &'a Market,
    grid: Grid,
    power_model: PowerModel,
    /// Sorted by `available_at`.
    runs: Vec<GriddedRun<'a>>,
    further: Vec<&'a FurtherRun>,
}

impl<'a> BaseForecaster<'a> {
    /// For vintages as of `from` to `to`.
    pub fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        runs: &'a [WeatherRun],
        further: &[&'a FurtherRun],
        from: DateTime<Utc>,
        to: DateTime<Utc>,
    ) -> Self {
        let reach = from - RUN_LOOKBACK..=to;
        let mut runs: Vec<_> = runs.iter().filter(|run| reach.contains(&run.available_at)).collect();
        runs.sort_by_key(|run| run.available_at);
        let grid = Grid::new(site, market, &runs);
        let runs = runs.into_iter().map(|run| GriddedRun::new(site, &grid, run)).collect();
        let mut further: Vec<_> =
            further.iter().copied().filter(|run| reach.contains(&run.available_at)).collect();
        further.sort_by_key(|run| run.available_at);
        Self { site, market, grid, power_model: PowerModel::new(site), runs, further }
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
    ) -> Vec<BaseRow> {
        let physics_only = BaseModel::default();
        let model = model.filter(|model| model.suits(self.site)).unwrap_or(&physics_only);
        let rows = self.physical(as_of, until).into_iter().map(|forecasts| {
            let capacity_mw = self.site.capacity_at(forecasts.period.start);
            BaseRow::new(&forecasts, &model.predict(&forecasts, self.site.kind()), capacity_mw)
        });
        rows.collect()
    }

    /// A vintage before learning: each weather model's physical forecast and features, for each period.
    pub fn physical(&self, as_of: DateTime<Utc>, until: DateTime<Utc>) -> Vec<PeriodForecasts<'a>> {
        let first = self.runs.partition_point(|gridded| gridded.run.available_at < as_of - RUN_LOOKBACK);
        let mut runs: Vec<_> =
            self.runs[first..].iter().take_while(|gridded| gridded.run.available_at <= as_of).collect();
        runs.sort_by_key(|GriddedRun { run, .. }| (&run.model, Reverse((run.init_at, run.available_at))));
        let Some(weather_end) = runs.iter().map(|run| run.slots().end).max() else { return Vec::new() };

        let first = self.further.partition_point(|run| run.available_at < as_of - RUN_LOOKBACK);
        let mut further: Vec<_> =
            self.further[first..].iter().copied().take_while(|run| run.available_at <= as_of).collect();
        further.sort_by_key(|run| Reverse((run.init_at, run.available_at)));

        let from = as_of - HISTORY;
        let span = self.grid.slot(from.timestamp() - CONTEXT_S)
            ..self.grid.slot(until.timestamp() + CONTEXT_S).min(weather_end);
        let models = runs.chunk_by(|a, b| a.run.model == b.run.model).map(|same| {
            let weather = MergedRuns::new(&self.grid, same, span.clone());
            let name = &*same[0].run.model;
            let further = further.iter().copied().filter(|run| run.model == name);
            let further = MergedFurther::new(&self.grid, further, &span);
            (name, PhysicalSeries::new(weather, further, &self.power_model, self.site.longitude))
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
