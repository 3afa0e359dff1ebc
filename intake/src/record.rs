//! What the readers hand out, and where they hand it.

use std::{
    fmt,
    ops::{Index, IndexMut},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use gatecast_forecast::PlantKind;
use gatecast_wire::signals::Signal;

use crate::{Extras, WeatherField, WeatherValues};

/// One asset over `[interval_start, interval_end)`, which is 1 to 60 minutes long.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Measurement {
    pub asset_id: Arc<str>,
    pub interval_start: DateTime<Utc>,
    pub interval_end: DateTime<Utc>,
    pub values: SignalValues,
    /// The share of the interval that the values are of. It is below 1 only for samples.
    pub coverage: f64,
    /// If so, a power of `None` is a gap. Otherwise the record is only about other signals.
    pub states_power: bool,
    /// The line of a text file, or the row of any other, from 1.
    pub line: u64,
}

impl Measurement {
    pub fn new(
        asset_id: Arc<str>,
        [interval_start, interval_end]: [DateTime<Utc>; 2],
        values: SignalValues,
        line: u64,
    ) -> Self {
        Self { asset_id, interval_start, interval_end, values, coverage: 1.0, states_power: true, line }
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} to {:?}", self.asset_id, self.interval_start, self.interval_end)?;
        write_values(f, Signal::ALL.map(|signal| (signal.name(), self.values[signal])))
    }
}

fn write_values<'a>(
    f: &mut fmt::Formatter<'_>,
    values: impl IntoIterator<Item = (&'a str, Option<f64>)>,
) -> fmt::Result {
    let mut present = values.into_iter().filter_map(|(name, value)| Some((name, value?)));
    present.try_for_each(|(name, value)| write!(f, " {name}={}", (value * 1e3).round() / 1e3))
}

/// Each signal's mean over an interval, indexed by [`Signal`]. Values are finite, but not checked for plausibility.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SignalValues([Option<f64>; Signal::COUNT]);

impl SignalValues {
    /// Takes from `other` the signals that are missing here.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        Signal::ALL.into_iter().for_each(|signal| self[signal] = self[signal].or(other[signal]));
    }
}

impl Default for SignalValues {
    fn default() -> Self {
        Self([None; Signal::COUNT])
    }
}

impl Index<Signal> for SignalValues {
    type Output = Option<f64>;

    fn index(&self, signal: Signal) -> &Option<f64> {
        &self.0[signal.index()]
    }
}

impl IndexMut<Signal> for SignalValues {
    fn index_mut(&mut self, signal: Signal) -> &mut Option<f64> {
        &mut self.0[signal.index()]
    }
}

/// One step of one weather run at one site.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct WeatherStep {
    pub site_id: Arc<str>,
    pub model: Arc<str>,
    pub init_at: DateTime<Utc>,
    pub available_at: DateTime<Utc>,
    pub valid_at: DateTime<Utc>,
    /// The height above ground of the wind's speed and direction.
    pub wind_height_m: Option<f64>,
    pub values: WeatherValues,
    pub extras: Extras,
}

impl fmt::Display for WeatherStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?} from {} run {:?}", self.site_id, self.valid_at, self.model, self.init_at)?;
        write_values(f, WeatherField::ALL.map(|field| (field.name(), self.values[field])))?;
        self.extras.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// A planned outage or export limit. Of the rows with one `outage_id`, the latest `known_at` holds.
#[derive(Debug, Clone, PartialEq)]
pub struct Outage {
    pub outage_id: String,
    /// At least one of `site_id` and `asset_id` is set. With both, the row is about the asset.
    pub site_id: Option<Arc<str>>,
    pub asset_id: Option<Arc<str>>,
    pub kind: OutageKind,
    pub start: DateTime<Utc>,
    /// After `start`, except in a cancellation that gave no times, where both are `known_at`.
    /// It is [`OPEN_END`](crate::OPEN_END) if the outage holds until further notice.
    pub end: DateTime<Utc>,
    pub available_mw: f64,
    pub known_at: DateTime<Utc>,
    pub cancelled: bool,
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = self.asset_id.as_deref().or(self.site_id.as_deref()).unwrap_or_default();
        let Self { start, end, available_mw, known_at, .. } = self;
        let until =
            if *end == crate::OPEN_END { "until further notice".into() } else { format!("to {end:?}") };
        write!(f, "{target} {start:?} {until} {}", self.kind.as_str())?;
        write!(f, " available_mw={available_mw} known_at={known_at:?}")?;
        if self.cancelled { f.write_str(" cancelled") } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutageKind {
    /// Plant is out of service.
    Outage,
    /// Plant is fit, but may not export more.
    Limit,
}

impl OutageKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Outage => "outage",
            Self::Limit => "limit",
        }
    }
}

/// A row that could not be read, kept whole.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BadRow {
    pub line: u64,
    pub text: String,
    pub reason: String,
}

/// Bytes of a CSV file, rows of a Parquet file, GRIB2 files or weather requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

pub type SinkError = Box<dyn std::error::Error + Send + Sync>;

/// Takes records as they are read. An error from it ends the read.
pub trait Sink<R> {
    fn record(&mut self, record: R) -> Result<(), SinkError>;
    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError>;
    fn progress(&mut self, _progress: Progress) {}
}

/// A sink that keeps everything in memory.
#[derive(Debug, Clone, PartialEq)]
pub struct Collected<R> {
    pub records: Vec<R>,
    pub bad_rows: Vec<BadRow>,
}

impl<R> Default for Collected<R> {
    fn default() -> Self {
        Self { records: Vec::new(), bad_rows: Vec::new() }
    }
}

impl<R> Sink<R> for Collected<R> {
    fn record(&mut self, record: R) -> Result<(), SinkError> {
        self.records.push(record);
        Ok(())
    }

    fn bad_row(&mut self, row: BadRow) -> Result<(), SinkError> {
        self.bad_rows.push(row);
        Ok(())
    }
}

/// The config's assets: id to capacity in kW.
pub type KnownAssets = std::collections::BTreeMap<String, f64>;

/// A site's capacity and assets.
#[derive(Debug, Clone, PartialEq)]
pub struct Plant {
    pub site_id: String,
    /// The most that it ever has.
    pub capacity_kw: f64,
    pub asset_ids: Vec<String>,
}

/// A site that needs weather.
#[derive(Debug, Clone, PartialEq)]
pub struct SiteLocation {
    pub id: String,
    pub latitude: f64,
    pub longitude: f64,
    pub kind: PlantKind,
    /// Takes weather from the nearest sea cell rather than the nearest land cell.
    pub offshore: bool,
}
