//! The tables that can have a change data feed, each with the columns that identify a row.

use gatecast_lake::{Row, TableDef};

use super::{
    Actual, BaseForecast, ForecastError, GateError, HourlyError, ImbalanceCost, LatestEnergy, LatestForecast,
    PortfolioActual, Publication, SiteOutput, Telemetry,
};

/// A table and its primary key. The key holds the table's first time column, by which a large commit is compared
/// in parts.
pub(crate) type Keyed = (&'static TableDef, &'static [&'static str]);

/// Their rows are corrected in place.
pub(crate) const REVISED: [Keyed; 10] = [
    (Telemetry::TABLE, &["asset_id", "interval_start"]),
    (SiteOutput::TABLE, &["site_id", "interval_start"]),
    (HourlyError::TABLE, &["site_id", "hour_start", "lead", "replayed"]),
    (Actual::TABLE, &["site_id", "delivery_start"]),
    (PortfolioActual::TABLE, &["portfolio_id", "delivery_start"]),
    (BaseForecast::TABLE, &["site_id", "available_at", "delivery_start"]),
    (Publication::TABLE, &["run_id", "produced_at"]),
    (ForecastError::TABLE, &["site_id", "day_start", "lead", "replayed"]),
    (GateError::TABLE, &["subject_id", "day_start", "gate", "replayed"]),
    (ImbalanceCost::TABLE, &["subject_id", "day_start", "gate", "replayed"]),
];

/// Each run changes every row, so these get a feed only when the config names them.
pub(crate) const REPLACED: [Keyed; 2] = [
    (LatestForecast::TABLE, &["site_id", "delivery_start"]),
    (LatestEnergy::TABLE, &["subject_id", "day_start"]),
];
