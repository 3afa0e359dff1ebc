//! Why a command refused its work, with the limits that the messages quote.

use chrono::NaiveDate;
use gatecast_lake::{Text, Time};

pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");
pub(crate) const MAX_NAME_CHARS: usize = 128;
/// An ESS document's revision number has three digits.
pub(crate) const LAST_REVISION: i32 = 999;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WeatherError {
    #[error("the config has no [weather]: add one with models = [\"ecmwf_ifs\"], or with a grib_dir")]
    NoSource,
    #[error(
        "past runs come from Open-Meteo, and weather.models is empty; for old GRIB2 files, use `gatecast import nwp`"
    )]
    NoArchive,
    // The name is left out, in case the key itself was typed in its place.
    #[error("weather.api_key_env must name an environment variable that is set")]
    NoKey,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    #[error("{sites}: {cause}")]
    Unit { sites: String, cause: String },
    #[error("{0}")]
    Sites(String),
    #[error("the plan has no unit {0}")]
    NoSuchUnit(usize),
    #[error("there is no result for {0}, so nothing was committed")]
    Unfinished(String),
    #[error("the job was planned by gatecast {0}, and this is {RELEASE}: use one version on every machine")]
    OtherRelease(String),
    #[error("the config has changed since the job was planned, so nothing was committed")]
    ConfigChanged,
    #[error("another training has committed its models since this one began, so nothing was committed")]
    TrainedMeanwhile,
    #[error(
        "the job took longer than lake.keep_history, so vacuum may have taken its files; nothing was committed"
    )]
    TookTooLong,
    #[error("a file that the job's steps hand each other is damaged: {0}")]
    Damaged(String),
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TokenError {
    #[error("the config has no [[role]] with the id {0:?}")]
    UnknownRole(String),
    #[error("a token's name is 1 to {MAX_NAME_CHARS} printable characters")]
    BadName,
    #[error("the token would have expired already, at {0}")]
    Expired(Time),
    #[error("no token has that id or name: `gatecast token list` shows them")]
    Unknown,
    #[error("several tokens have that name: give one of their ids, which are {0}")]
    Ambiguous(String),
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScheduleError {
    #[error(
        "the forecast has been stale since {0}: run `gatecast run`, or export it all the same with --force"
    )]
    Stale(Time),
    #[error("the forecast is stale: {0}. Set the clock right, and run `gatecast run`")]
    Ahead(String),
    #[error("{0} has no forecast as the config has it now: `gatecast run` makes one")]
    NoForecast(Text),
    #[error(
        "the forecast does not reach period {number} of {day}, which starts at {start}: each site needs weather that far; `gatecast status` gives its age"
    )]
    OutOfReach { day: NaiveDate, number: u32, start: Time },
    #[error("every gate of {0} has closed, and it has neither a forecast nor an earlier export")]
    NothingKnown(NaiveDate),
    #[error("{0} has had {LAST_REVISION} revisions, which is all that a schedule can number")]
    OutOfRevisions(NaiveDate),
    #[error(
        "period {number} is {power_mw:.1} MW, and an ESS quantity cannot be negative. With ess.out_party, Gatecast cannot name the party that consumption goes to: use --format csv, or schedule the batteries apart"
    )]
    Negative { number: i32, power_mw: f64 },
}

/// Why none of the entered rows has landed.
#[derive(Debug, thiserror::Error)]
#[error("{}{field} {problem}", .row.map(|row| format!("row {row}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct BadEntry {
    /// From 1. `None` if the request has only one.
    pub row: Option<usize>,
    pub field: String,
    /// Continues a sentence that begins with the field.
    pub problem: String,
    /// It names what is not the author's, or what does not exist: to an author with a site filter the two are alike.
    pub is_forbidden: bool,
}
