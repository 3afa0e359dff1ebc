//! Statistics of the last day of telemetry, compared with the baseline.

use crate::baseline::{Baseline, LEAST_INFORMATIVE_LIGHT, Series, error_scale};
use crate::math::share;
use crate::potential::Potential;
use crate::time::{HOUR_S, hour_of_day};

/// Windows back from the newest reading. The first, "last", is one reading, or five minutes of shorter ones.
const WINDOWS_S: [i64; 6] = [300, 1200, HOUR_S, 3 * HOUR_S, 8 * HOUR_S, 24 * HOUR_S];

/// Errors are measured minus base. All but `output` and `last` are in units of [`error_scale`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Recent {
    /// The end of the newest usable reading, in Unix seconds.
    pub through: i64,
    /// Measured potential and the baseline over the last window, in shares of capacity. `physical` is not kept.
    pub output: f64,
    pub last: Baseline,
    pub last_error: f64,
    /// The error of the reading before the last window, and the change in output since that reading.
    pub previous_error: f64,
    pub output_trend: f64,
    // Mean errors.
    pub error_20min: f64,
    pub error_1h: f64,
    pub error_3h: f64,
    pub error_8h: f64,
    pub error_24h: f64,
    pub absolute_error_24h: f64,
    // Mean absolute changes in output from one reading to the next.
    pub volatility_1h: f64,
    pub volatility_3h: f64,
    pub volatility_24h: f64,
    // The highest and lowest output.
    pub peak_3h: f64,
    pub peak_24h: f64,
    pub trough_3h: f64,
    /// By hour of the UTC day.
    pub by_hour: [Option<HourMeans>; 24],
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HourMeans {
    pub error: f32,
    pub output: f32,
}

impl Recent {
    /// `None` if no reading in daylight is covered by the series.
    pub fn new(readings: &[Potential], series: &Series) -> Option<Self> {
        let mut newest_first = readings
            .iter()
            .rev()
            .filter_map(|reading| Some((reading, series.near(reading.start, reading.end)?)))
            .filter(|(_, baseline)| baseline.clear >= LEAST_INFORMATIVE_LIGHT)
            .peekable();
        let through = newest_first.peek()?.0.end;
        // A reading is added only to the shortest window that holds it. Longer ones take in shorter ones below.
        let mut windows = [WindowSums::EMPTY; WINDOWS_S.len()];
        let mut hours = [HourSums::default(); 24];
        let (mut output, mut last, mut last_s) = (0.0, Baseline::default(), 0.0);
        let (mut newer, mut previous, mut window) = (None, None, 0);
        for (reading, baseline) in newest_first {
            while window + 1 < WINDOWS_S.len() && through - reading.end >= WINDOWS_S[window] {
                window += 1;
            }
            let (seconds, scale) = ((reading.end - reading.start) as f64, error_scale(baseline.clear));
            let (error, scaled_output) = (reading.value - baseline.base, reading.value / scale);
            let sums = &mut windows[window];
            sums.scale += seconds * scale;
            sums.error += seconds * error;
            sums.absolute_error += seconds * error.abs();
            sums.peak = sums.peak.max(scaled_output);
            sums.trough = sums.trough.min(scaled_output);
            let hour = &mut hours[hour_of_day(reading.start)];
            hour.scale += seconds * scale;
            hour.error += seconds * error;
            hour.output += seconds * reading.value;
            if window == 0 {
                last_s += seconds;
                output += seconds * reading.value;
                last.base += seconds * baseline.base;
                last.clear += seconds * baseline.clear;
                last.spread += seconds * baseline.spread;
            } else if previous.is_none() {
                previous = Some((error / scale, scaled_output));
            }
            if let Some((newer_window, newer_output)) = newer.replace((window, scaled_output)) {
                windows[newer_window].change += scale * (scaled_output - newer_output).abs();
                windows[newer_window].change_scale += scale;
            }
        }
        for window in 1..windows.len() {
            windows[window] = windows[window].plus(&windows[window - 1]);
        }
        for sum in [&mut output, &mut last.base, &mut last.clear, &mut last.spread] {
            *sum = share(*sum, last_s);
        }
        let [in_last, in_20min, in_1h, in_3h, in_8h, in_24h] = windows;
        Some(Self {
            through,
            output,
            last,
            last_error: in_last.mean_error(),
            previous_error: previous.map_or(in_last.mean_error(), |(error, _)| error),
            output_trend: previous.map_or(0.0, |(_, before)| output / error_scale(last.clear) - before),
            error_20min: in_20min.mean_error(),
            error_1h: in_1h.mean_error(),
            error_3h: in_3h.mean_error(),
            error_8h: in_8h.mean_error(),
            error_24h: in_24h.mean_error(),
            absolute_error_24h: share(in_24h.absolute_error, in_24h.scale),
            volatility_1h: in_1h.volatility(),
            volatility_3h: in_3h.volatility(),
            volatility_24h: in_24h.volatility(),
            peak_3h: in_3h.peak,
            peak_24h: in_24h.peak,
            trough_3h: in_3h.trough,
            by_hour: hours.map(HourSums::means),
        })
    }
}

#[derive(Clone, Copy)]
struct WindowSums {
    scale: f64,
    error: f64,
    absolute_error: f64,
    change: f64,
    change_scale: f64,
    peak: f64,
    trough: f64,
}

impl WindowSums {
    const EMPTY: Self = Self {
        scale: 0.0,
        error: 0.0,
        absolute_error: 0.0,
        change: 0.0,
        change_scale: 0.0,
        peak: 0.0,
        trough: 1.0,
    };

    fn plus(&self, other: &Self) -> Self {
        Self {
            scale: self.scale + other.scale,
            error: self.error + other.error,
            absolute_error: self.absolute_error + other.absolute_error,
            change: self.change + other.change,
            change_scale: self.change_scale + other.change_scale,
            peak: self.peak.max(other.peak),
            trough: self.trough.min(other.trough),
        }
    }

    fn mean_error(&self) -> f64 {
        share(self.error, self.scale)
    }

    fn volatility(&self) -> f64 {
        share(self.change, self.change_scale)
    }
}

#[derive(Clone, Copy, Default)]
struct HourSums {
    scale: f64,
    error: f64,
    output: f64,
}

impl HourSums {
    fn means(self) -> Option<HourMeans> {
        let Self { scale, error, output } = self;
        (scale > 0.0).then(|| HourMeans { error: (error / scale) as f32, output: (output / scale) as f32 })
    }
}
