//! One window of aggregated readings.

use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

/// Identifies a batch. It holds no time, so it stays unique even when the gateway's clock is wrong.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BatchId {
    pub gateway_id: String,
    /// Random and positive. Drawn each time the spool is opened, so that a reflashed or restored card never
    /// repeats an id.
    pub epoch: i64,
    /// Rises by one for each batch, and carries on across epochs. An epoch need not start at zero.
    pub sequence: i64,
}

impl fmt::Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.gateway_id, self.epoch, self.sequence)
    }
}

/// The points of one window `[window_start, window_end)`. A large window comes as several batches, which share
/// no point, and share no asset unless that asset alone is too large for one.
#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub id: BatchId,
    pub window_start: DateTime<Utc>,
    pub window_end: DateTime<Utc>,
    /// The gateway had reason to distrust its clock, so the readings may belong to another time.
    pub clock_doubtful: bool,
    pub points: Vec<Point>,
    /// Reports earlier data that the gateway lost, and so will never send.
    pub gaps: Vec<Gap>,
}

/// One signal of one asset over a window.
///
/// Values travel as decimals: seven significant digits of the largest of the four, and never fewer than three
/// decimal places below 10¹². So 2050.125 arrives exactly, and 514.23999 as 514.24.
#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    pub asset_id: Arc<str>,
    pub signal: Arc<str>,
    /// Time-weighted over the covered part of the window; a vector mean for directions.
    pub mean: Option<f64>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub last: Option<f64>,
    /// The share of the window with a usable value, from 0 to 1 in steps of 0.0001.
    pub coverage: f64,
    pub quality: Quality,
}

/// `Good`, or the latest reason why part of a window has no value. Whatever the quality, the statistics cover
/// only usable values: `coverage` says how much of the window that is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Quality {
    Good = 0,
    /// Nothing had been read yet, as after a start.
    NoData = 1,
    /// The device could not be reached, or went silent.
    CommLost = 2,
    /// The device marked the value as bad or invalid.
    Bad = 3,
    /// The device marked the value as uncertain, substituted, blocked or not topical.
    Uncertain = 4,
    /// The device sent its "no value" marker, as a sleeping inverter does.
    NotAvailable = 5,
    /// The device has no such register or node.
    BadAddress = 6,
    /// Not a number, or too large to be a reading.
    NotANumber = 7,
    /// A reason from a later release.
    Other = 255,
}

impl Quality {
    /// The name stored in the lake.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::NoData => "no_data",
            Self::CommLost => "comm_lost",
            Self::Bad => "bad",
            Self::Uncertain => "uncertain",
            Self::NotAvailable => "not_available",
            Self::BadAddress => "bad_address",
            Self::NotANumber => "not_a_number",
            Self::Other => "other",
        }
    }

    pub(crate) fn from_code(code: u8) -> Self {
        match code {
            0 => Self::Good,
            1 => Self::NoData,
            2 => Self::CommLost,
            3 => Self::Bad,
            4 => Self::Uncertain,
            5 => Self::NotAvailable,
            6 => Self::BadAddress,
            7 => Self::NotANumber,
            _ => Self::Other,
        }
    }
}

impl fmt::Display for Quality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Data that the gateway lost or never had.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub cause: GapCause,
    /// The first and last lost sequence number, if batches had been made.
    pub sequences: Option<(i64, i64)>,
    /// The start and end of the lost time, if known.
    pub span: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

/// Why there is a [`Gap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// The spool reached its cap, or the disk was full, and the oldest batches went.
    SpoolFull,
    /// A spool file was damaged, and was set aside.
    SpoolDamaged,
    /// The gateway was not running.
    NotRunning,
    /// The clock jumped over this time.
    ClockJump,
    /// A cause from a later release.
    #[serde(other)]
    Other,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.cause {
            GapCause::SpoolFull => "the spool was full",
            GapCause::SpoolDamaged => "a spool file was damaged",
            GapCause::NotRunning => "the gateway was not running",
            GapCause::ClockJump => "the clock jumped",
            GapCause::Other => "data was lost",
        })?;
        if let Some((start, end)) = self.span {
            let [start, end] = [start, end].map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
            write!(f, ": no data from {start} to {end}")?;
        }
        match self.sequences {
            Some((first, last)) if first == last => write!(f, " (batch {first})"),
            Some((first, last)) => write!(f, " (batches {first} to {last})"),
            None => Ok(()),
        }
    }
}
