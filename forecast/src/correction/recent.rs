//! What the last day of telemetry says about the standing forecast.

use super::series::{Series, scale};
use crate::math::share;
use crate::potential::Potential;
use crate::time::{HOUR_S, hour_of_day};

/// Below this clear-sky power, output says nothing about the sky.
pub(crate) const LEAST_LIGHT: f64 = 0.01;
/// Windows back from the newest reading. The first is one reading, or five minutes of shorter ones.
const WINDOWS_S: [i64; 6] = [300, 1200, HOUR_S, 3 * HOUR_S, 8 * HOUR_S, 24 * HOUR_S];

/// Errors are measured minus forecast. All but `output` and `base` are in units of [`scale`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Recent {
    /// The end of the newest reading that shows the weather.
    pub through: i64,
    /// Mean errors over [`WINDOWS_S`].
    pub errors: [f64; 6],
    /// The error of the reading before the first window.
    pub previous_error: f64,
    /// Measured, forecast and clear-sky power over the first window.
    pub output: f64,
    pub base: f64,
    pub clear: f64,
    /// Mean absolute change between readings over 1, 3 and 24 hours.
    pub volatility: [f64; 3],
    /// Mean absolute error over 24 hours.
    pub error_size: f64,
    /// The highest output of the last 3 and 24 hours.
    pub peaks: [f64; 2],
    /// The lowest of the last 3 hours.
    pub trough: f64,
    /// The change in output from the reading before the first window.
    pub trend: f64,
    /// The base's expected error over the first window, as a share of capacity.
    pub spread: f64,
    /// Mean error and output by hour of the UTC day.
    pub by_hour: [Option<(f32, f32)>; 24],
}

impl Recent {
    /// `None` if no reading can be set against the series.
    pub fn new(readings: &[Potential], series: &Series) -> Option<Self> {
        let mut pairs = readings
            .iter()
            .rev()
            .filter_map(|reading| Some((reading, series.near(reading.start, reading.end)?)))
            .filter(|(_, level)| level.clear >= LEAST_LIGHT)
            .peekable();
        let mut recent = Self { through: pairs.peek()?.0.end, trough: 1.0, ..Self::default() };
        // Sums are kept per ring between two windows, and added up outwards.
        let mut rings = [Sums::default(); 6];
        let (mut newer, mut previous, mut ring) = (None, None, 0);
        let mut hours = [[0.0; 3]; 24];
        for (reading, level) in pairs {
            while ring < 5 && recent.through - reading.end >= WINDOWS_S[ring] {
                ring += 1;
            }
            let (seconds, scale) = ((reading.end - reading.start) as f64, scale(level.clear));
            let (error, index) = (reading.value - level.base, reading.value / scale);
            let sums = &mut rings[ring];
            sums.scale += seconds * scale;
            sums.error += seconds * error;
            sums.error_size += seconds * error.abs();
            sums.peak = sums.peak.max(index);
            let hour = &mut hours[hour_of_day(reading.start)];
            *hour = [hour[0] + seconds * scale, hour[1] + seconds * error, hour[2] + seconds * reading.value];
            if ring <= 3 {
                recent.trough = recent.trough.min(index);
            }
            if ring == 0 {
                recent.spread += seconds * level.spread;
                sums.seconds += seconds;
                recent.output += seconds * reading.value;
                recent.base += seconds * level.base;
                recent.clear += seconds * level.clear;
            } else {
                previous.get_or_insert((error / scale, index));
            }
            if let Some((newer_ring, newer_index)) = newer.replace((ring, index)) {
                rings[newer_ring].change += scale * (index - newer_index).abs();
                rings[newer_ring].changes += scale;
            }
        }
        for ring in 1..rings.len() {
            rings[ring] = rings[ring].plus(&rings[ring - 1]);
        }
        for mean in [&mut recent.output, &mut recent.base, &mut recent.clear, &mut recent.spread] {
            *mean = share(*mean, rings[0].seconds);
        }
        recent.errors = rings.map(|sums| share(sums.error, sums.scale));
        recent.previous_error = previous.map_or(recent.errors[0], |(error, _)| error);
        recent.trend = previous.map_or(0.0, |(_, index)| recent.output / scale(recent.clear) - index);
        recent.by_hour = hours.map(|[scale, error, output]| {
            (scale > 0.0).then(|| ((error / scale) as f32, (output / scale) as f32))
        });
        recent.volatility = [2, 3, 5].map(|ring| share(rings[ring].change, rings[ring].changes));
        recent.error_size = share(rings[5].error_size, rings[5].scale);
        recent.peaks = [rings[3].peak, rings[5].peak];
        Some(recent)
    }
}

#[derive(Clone, Copy, Default)]
struct Sums {
    seconds: f64,
    scale: f64,
    error: f64,
    error_size: f64,
    change: f64,
    changes: f64,
    peak: f64,
}

impl Sums {
    fn plus(&self, other: &Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            scale: self.scale + other.scale,
            error: self.error + other.error,
            error_size: self.error_size + other.error_size,
            change: self.change + other.change,
            changes: self.changes + other.changes,
            peak: self.peak.max(other.peak),
        }
    }
}
