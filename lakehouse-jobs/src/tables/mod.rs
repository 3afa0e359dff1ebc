//! Every table's schema. `docs/tables.md` is generated from these declarations.

mod announced;
mod archive;
mod bronze;
mod degraded;
mod desk;
mod feeds;
mod fleet;
mod gold;
mod jobs;
mod ops;
pub(crate) mod revised;
mod silver;
mod trading;
mod weather;

pub use announced::{BatteryPlan, Price};
pub use archive::PastRunRequest;
pub use bronze::{Gap, Outage, Reading, Rejected};
pub use degraded::WARNED_DEGRADED_SHARE;
pub(crate) use degraded::{degraded_share, is_warned};
pub use desk::{AlertEvent, Override};
pub use feeds::FeedState;
pub use fleet::{GateError, LatestEnergy, PortfolioActual, ReferenceSites};
use gatecast_lake::{Row, TableDef};
pub use gold::{
    Actual, BaseForecast, FarForecast, Forecast, ForecastError, LatestForecast, PortfolioForecast,
    Publication, Scheduled, SwitchOff,
};
pub use jobs::JobState;
pub use ops::{Audit, Gateway, ImportedFile, Model, Resend, Run, Token};
pub use silver::{HourlyError, SiteOutput, Telemetry};
pub use trading::{ImbalanceCost, SourceForecast, SourceWeight, Trade};
pub use weather::Weather;

pub const ALL: [&TableDef; 39] = [
    Reading::TABLE,
    Weather::TABLE,
    Outage::TABLE,
    Rejected::TABLE,
    Gap::TABLE,
    Telemetry::TABLE,
    SiteOutput::TABLE,
    Actual::TABLE,
    BaseForecast::TABLE,
    Forecast::TABLE,
    FarForecast::TABLE,
    LatestForecast::TABLE,
    PortfolioForecast::TABLE,
    Publication::TABLE,
    Scheduled::TABLE,
    ForecastError::TABLE,
    Run::TABLE,
    Model::TABLE,
    Gateway::TABLE,
    Resend::TABLE,
    Audit::TABLE,
    Token::TABLE,
    ImportedFile::TABLE,
    HourlyError::TABLE,
    Price::TABLE,
    BatteryPlan::TABLE,
    PortfolioActual::TABLE,
    LatestEnergy::TABLE,
    ReferenceSites::TABLE,
    GateError::TABLE,
    SourceForecast::TABLE,
    Trade::TABLE,
    ImbalanceCost::TABLE,
    SourceWeight::TABLE,
    FeedState::TABLE,
    PastRunRequest::TABLE,
    Override::TABLE,
    AlertEvent::TABLE,
    JobState::TABLE,
];

/// Finds a table by its name, or by the part after the slash where only one table has it.
/// The error lists what is allowed.
pub fn named(name: &str) -> Result<&'static TableDef, UnknownTable> {
    let wanted = name.trim().trim_end_matches('/').to_lowercase();
    let mut found =
        ALL.into_iter().filter(|def| def.name == wanted || def.name.ends_with(&format!("/{wanted}")));
    match (found.next(), found.next()) {
        (Some(def), None) => Ok(def),
        _ => Err(UnknownTable(name.into())),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{:?} does not name one table; allowed: {}", self.0, ALL.map(|def| def.name).join(", "))]
pub struct UnknownTable(String);
