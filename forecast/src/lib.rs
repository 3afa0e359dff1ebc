//! Gatecast's forecasting core: plain functions with no I/O, async or clock.
//!
//! | When | Call | Gives |
//! |---|---|---|
//! | readings arrive | [`site_outputs`], then [`actual`] | a site's [`Output`]s; a period's [`Actual`] |
//! | a weather run arrives, or the model changes | [`base_forecast`] as of the newest run's `available_at` | a base vintage of [`BasePeriod`]s |
//! | every few minutes | [`forecast`] with the newest base vintage | a [`Vintage`] |
//! | after that | [`portfolio`] with [`Correlation::measure`] | the sum of vintages |
//! | nightly | [`train`] | a [`Model`], whose halves are stored with `to_bytes` |
//! | on demand | [`backtest`], [`report_html`] | vintages and a [`Scorecard`] |
//!
//! [`Market`] is the calendar and [`Errors`] the accumulator for any other scoring. Times are UTC, intervals
//! are `[start, end)`, power is in MW unless a name says otherwise, and every result is finite. A function
//! that is given a time ignores whatever was not known by then. [`Site`] and [`Market`] are taken as valid:
//! check them where they are read.

mod availability;
mod backtest;
mod base;
mod correction;
mod explain;
mod market;
mod math;
mod measure;
mod model;
mod network;
mod outage;
mod physics;
mod plant;
mod portfolio;
mod scoring;
mod site;
mod train;
mod vintage;

use chrono::TimeDelta;

pub use backtest::{BacktestOptions, backtest};
pub use base::learned::BaseModel;
pub use base::weather::{WeatherPoint, WeatherRun};
pub use base::{BasePeriod, base_forecast};
pub use correction::Correction;
pub use explain::is_curtailed;
pub use market::{DEFAULT_GATE_NAME, Gate, GateRule, Market, NextGate, Period};
pub use measure::{Actual, AssetReading, Output, actual, site_outputs};
pub use model::{Model, ModelError};
pub use outage::{Outage, OutageKind, outages_in_force};
pub use plant::kind::{PlantKind, UnknownPlantKind};
pub use plant::{Mount, Plant, SolarPlant, Tracker, WindPlant};
pub use portfolio::{Correlation, portfolio};
pub use scoring::errors::Errors;
pub use scoring::report::report_html;
pub use scoring::{LEAST_SCORED_COVERAGE, Scorecard, Scores, lead_bucket};
pub use site::{Asset, CapacityChange, Site};
pub use train::{HeldOut, History, TRAINING_HISTORY, Training, train};
pub use vintage::{Basis, ForecastRow, Inputs, Vintage, forecast};

/// The levels of [`ForecastRow::quantiles_mw`].
pub const QUANTILES: [f64; 7] = [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95];
/// How far back the fast clock looks at outputs, and a base vintage reaches.
pub const HISTORY: TimeDelta = TimeDelta::hours(24);
/// A forecast covers at least this, with or without weather.
pub const CORRECTION_HORIZON: TimeDelta = TimeDelta::hours(12);
/// [`base_forecast`] needs every run with `available_at` from this long before `as_of`, inclusive.
pub const RUN_LOOKBACK: TimeDelta = TimeDelta::days(4);
/// Weather further than this past its run's `available_at` is ignored.
pub const WEATHER_REACH: TimeDelta = TimeDelta::days(16);
/// Telemetry is stale when its newest interval ended longer ago than this plus that interval's length.
pub const TELEMETRY_GRACE: TimeDelta = TimeDelta::minutes(30);

const HOUR_S: i64 = 3600;
const DAY_S: i64 = 24 * HOUR_S;
