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
//!
//! `docs/forecasting.md` explains the methods, the terms and how the modules are layered.

mod announced;
mod backtest;
mod base;
mod baseline;
mod cause;
mod correction;
mod detailed_site;
mod error_record;
mod features;
mod fleet;
mod hindsight;
#[doc(hidden)]
pub mod html;
mod imbalance;
mod in_period;
mod issue;
mod market;
mod math;
mod measure;
mod model;
mod nearest;
mod network;
mod outage;
mod overrides;
mod physics;
mod planned;
mod plant;
mod potential;
mod quantile_at;
mod quantiles;
mod references;
mod released;
mod restrictions;
mod scoring;
mod site;
mod sources;
mod standing_rule;
mod time;
mod train;
mod vintage;
mod weather;

/// The same steps with all that Gatecast itself gives them: further weather fields, standing rules and the rest of the
/// fleet. Their results also say what holds a plant back.
pub mod detailed {
    pub use crate::announced::{Announced, Revisions};
    pub use crate::backtest::{BaseReplay, Refits};
    pub use crate::base::base_forecast;
    pub use crate::base::row::BaseRow;
    pub use crate::cause::Cause;
    pub use crate::detailed_site::{DetailedSite, Part};
    pub use crate::error_record::{ErrorRecord, HourError};
    pub use crate::fleet::connection::{SharedConnection, share_connection};
    pub use crate::fleet::dependence::Dependence;
    pub use crate::fleet::portfolio::portfolio;
    pub use crate::hindsight::Hindsight;
    pub use crate::hindsight::losses::{LOSS_CONTEXT, Loss};
    pub use crate::imbalance::{BID_HISTORY, CheapestBid, NoCheapestBid, PeriodPrices, Prices};
    pub use crate::in_period::{
        announced_in_period, least_export_mw, price_rules_in_period, rules_in_period,
    };
    pub use crate::issue::forecast;
    pub use crate::nearest::nearest;
    pub use crate::overrides::{Adjustment, Override, apply_overrides};
    pub use crate::planned::held_outputs;
    pub use crate::planned::rules::{Circumstances, PRICE_HISTORY};
    pub use crate::references::{Guidance, References};
    pub use crate::scoring::fleet::{FleetScores, Outcomes};
    pub use crate::scoring::report::fleet_report_html;
    pub use crate::sources::record::{SOURCE_HISTORY, SourceRecord};
    pub use crate::sources::{SOURCE_AGE, Source, SourceValue, blend};
    pub use crate::standing_rule::StandingRule;
    pub use crate::train::peers::{NEW_SITE_HISTORY, PEER_HISTORY, Peer};
    pub use crate::train::{Surroundings, train};
    pub use crate::vintage::energy::DayEnergy;
    pub use crate::vintage::{Forecast, Inputs, RowDetail};
    pub use crate::weather::further::FurtherRun;
}

pub use backtest::BacktestOptions;
pub use base::model::BaseModel;
pub use base::row::BasePeriod;
pub use correction::Correction;
pub use fleet::mean_correlation::{Correlation, portfolio};
pub use market::{DEFAULT_GATE_NAME, Gate, GateRule, Market, NextGate, Period};
pub use measure::infer::is_curtailed;
pub use measure::reading::{AssetReading, Output};
pub use measure::{Actual, actual, site_outputs};
pub use model::{Model, ModelError};
pub use outage::{Outage, OutageKind, outages_in_force};
pub use plant::kind::{PlantKind, UnknownPlantKind};
pub use plant::{Mount, Plant, SolarPlant, Tracker, WindPlant};
pub use quantile_at::quantile_at;
pub use quantiles::QUANTILES;
pub use released::{Inputs, backtest, base_forecast, forecast, train};
pub use scoring::errors::Errors;
pub use scoring::report::report_html;
pub use scoring::scorecard::{LEAST_SCORED_COVERAGE, Scorecard, Scores, lead_bucket};
pub use site::{Asset, CapacityChange, Site};
pub use time::{CORRECTION_HORIZON, HISTORY, RUN_LOOKBACK, TELEMETRY_GRACE, WEATHER_REACH};
pub use train::Training;
pub use train::data::{History, TRAINING_HISTORY};
pub use train::validate::HeldOut;
pub use vintage::{Basis, ForecastRow, Vintage};
pub use weather::fields::{WeatherPoint, WeatherRun};
