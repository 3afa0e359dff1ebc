//! Telemetry with the first release's seven signals.

use std::{fmt, path::Path, sync::Arc};

use chrono::{DateTime, Utc};
use gatecast_wire::signals::{self, Signal};

use super::Converting;
use crate::{
    Error, KnownAssets, Mapping, Measurement, SignalValues, Sink, Summary, TelemetryFiles,
    shift::{Hourly, SolarNoon},
};

/// A [`Measurement`] with only the first release's signals.
#[derive(Debug, Clone, PartialEq)]
pub struct Telemetry {
    pub asset_id: Arc<str>,
    pub interval_start: DateTime<Utc>,
    pub interval_end: DateTime<Utc>,
    pub values: Values,
    /// The line of a CSV file or the row of a Parquet file, from 1.
    pub line: u64,
}

/// Means over an interval. They are finite, but not checked for plausibility.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Values {
    pub power_kw: Option<f64>,
    pub wind_speed_ms: Option<f64>,
    pub wind_direction_deg: Option<f64>,
    pub irradiance_wm2: Option<f64>,
    pub temperature_c: Option<f64>,
    /// From 0 (stopped) to 1 (available).
    pub available: Option<f64>,
    pub power_limit_kw: Option<f64>,
}

impl Values {
    pub const SIGNALS: [&str; 7] = signals::KNOWN;

    /// In the order of [`Self::SIGNALS`].
    pub fn in_order(&self) -> [Option<f64>; 7] {
        [
            self.power_kw,
            self.wind_speed_ms,
            self.wind_direction_deg,
            self.irradiance_wm2,
            self.temperature_c,
            self.available,
            self.power_limit_kw,
        ]
    }
}

impl From<Measurement> for Telemetry {
    fn from(Measurement { asset_id, interval_start, interval_end, values, line, .. }: Measurement) -> Self {
        let values = Values {
            power_kw: values[Signal::PowerKw],
            wind_speed_ms: values[Signal::WindSpeedMs],
            wind_direction_deg: values[Signal::WindDirectionDeg],
            irradiance_wm2: values[Signal::IrradianceWm2],
            temperature_c: values[Signal::TemperatureC],
            available: values[Signal::Available],
            power_limit_kw: values[Signal::PowerLimitKw],
        };
        Self { asset_id, interval_start, interval_end, values, line }
    }
}

impl From<&Telemetry> for Measurement {
    fn from(row: &Telemetry) -> Self {
        let mut values = SignalValues::default();
        // Later signals are appended, so the first seven are the released ones.
        for (signal, value) in Signal::ALL.into_iter().zip(row.values.in_order()) {
            values[signal] = value;
        }
        let Telemetry { interval_start, interval_end, line, .. } = *row;
        Self::new(row.asset_id.clone(), [interval_start, interval_end], values, line)
    }
}

impl fmt::Display for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Measurement::from(self).fmt(f)
    }
}

/// Streams one CSV or Parquet file into `sink`, as [`TelemetryFiles::read`] does.
pub fn read_telemetry(
    path: &Path,
    mapping: &Mapping,
    assets: &KnownAssets,
    sink: &mut dyn Sink<Telemetry>,
) -> Result<Summary, Error> {
    TelemetryFiles::new(mapping, assets, &[]).read(path, sink)
}

impl TelemetryFiles<'_> {
    /// [`Self::read_measurements`], for a sink of [`Telemetry`].
    pub fn read(&mut self, path: &Path, sink: &mut dyn Sink<Telemetry>) -> Result<Summary, Error> {
        self.read_measurements(path, &mut Converting(sink))
    }
}

impl SolarNoon {
    pub fn add(&mut self, row: &Telemetry, capacity_kw: f64) {
        self.add_measurement(&row.into(), capacity_kw);
    }
}

impl Hourly {
    pub fn add_output(&mut self, row: &Telemetry, capacity_kw: f64) {
        self.add_measurement(&row.into(), capacity_kw);
    }
}
