//! Every error of the jobs.

mod broker;
mod commands;

use std::path::PathBuf;

use gatecast_lake::{LakeError, Time};

pub use self::broker::BrokerError;
pub(crate) use self::broker::PATIENCE;
pub use self::commands::{BadEntry, PlanError, ScheduleError, TokenError, WeatherError};
pub(crate) use self::commands::{LAST_REVISION, MAX_NAME_CHARS, RELEASE};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Lake(#[from] LakeError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Import(#[from] gatecast_intake::Error),
    #[error("cannot read {path}: {source}")]
    Input { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    Weather(#[from] WeatherError),
    #[error("{0}")]
    Feed(String),
    #[error("stopped by a signal; the next run goes on from the last commit")]
    Stopped,
    #[error("{what} crashed: {cause}")]
    Crashed { what: String, cause: String },
    #[error("{table} keeps its old rows of {site_ids}, and the next run tries them again")]
    SitesLeftOut { table: &'static str, site_ids: String },
    #[error("another run is still working on this lake, and will take what this one would have")]
    AnotherRun,
    #[error("cannot write {path}: {cause}")]
    Output { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("{table} keeps nothing from before {kept_from}, so a rebuild must start there or later")]
    Expired { table: &'static str, kept_from: Time },
    #[error("{table} is a record of what arrived or was said, and cannot be rebuilt; allowed: {allowed}")]
    NotRebuildable { table: String, allowed: String },
    #[error("there is no output or weather from {from} to {to}: import some, or choose other dates")]
    NothingToReplay { from: Time, to: Time },
    #[error("there is no gate called {name:?}; allowed: {allowed}")]
    UnknownGate { name: String, allowed: String },
    #[error("the retention of {table} has removed deliveries before {kept_from}: ask from there on")]
    Forgotten { table: &'static str, kept_from: Time },
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error("no forecast of {site_id} for the period at {delivery} had been committed by then")]
    NothingToExplain { site_id: gatecast_lake::Text, delivery: Time },
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    Entry(#[from] BadEntry),
    #[error(
        "{table} has money of market {market_id} in both {first} and {second}. Currencies are not converted: import those \
         times again in one currency"
    )]
    Currencies { table: &'static str, market_id: String, first: String, second: String },
}

impl Error {
    /// Whether the user's arguments or files are at fault, and not the lake or the broker.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Import(cause) if !matches!(cause, gatecast_intake::Error::Sink(_)))
            || matches!(
                self,
                Self::Input { .. }
                    | Self::Weather(_)
                    | Self::Expired { .. }
                    | Self::NotRebuildable { .. }
                    | Self::NothingToReplay { .. }
                    | Self::UnknownGate { .. }
                    | Self::Forgotten { .. }
                    | Self::Schedule(_)
                    | Self::Entry(_)
                    | Self::Currencies { .. }
                    | Self::Token(_)
                    | Self::NothingToExplain { .. }
            )
    }
}
