//! A site's last months, hour by hour: how far its weather-only forecast was off, and what it gave.

use serde::{Deserialize, Serialize};

use crate::baseline::{LEAST_INFORMATIVE_LIGHT, Series, floored};
use crate::math::share;
use crate::potential::Potential;
use crate::time::{DAY_S, HOUR_S, YEAR_S};

/// 180 days.
pub(crate) const RECORD_HOURS: i64 = 180 * 24;
/// Errors are stored in this fraction of their expected size, so one byte holds up to five times that size.
const ERROR_UNIT: f64 = 1.0 / 24.0;
const MOST_ERROR: f64 = i8::MAX as f64 * ERROR_UNIT;
/// Shares of capacity are stored in these steps.
const SHARE_UNIT: f64 = 1.0 / 200.0;
/// The share of an hour that readings must cover.
const LEAST_MEASURED: f64 = 0.4;
/// The share of an hour's error that typically lasts into the next.
const LASTING: f32 = 0.75;

/// How a site did against its weather-only forecast over one hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HourError {
    /// The hour's end, in Unix seconds.
    pub(crate) through: i64,
    /// Potential less the base, in units of `expected`.
    pub(crate) error: f64,
    /// In shares of capacity.
    expected: f64,
    potential: f64,
}

impl HourError {
    /// `None` if too little of the hour before `through` was measured, lit and forecast.
    pub(crate) fn measure(readings: &[Potential], series: &Series, through: i64) -> Option<Self> {
        let from = through - HOUR_S;
        let later = &readings[readings.partition_point(|reading| reading.end <= from)..];
        let (mut seconds, mut potential, mut base, mut expected) = (0.0, 0.0, 0.0, 0.0);
        for reading in later.iter().take_while(|reading| reading.start < through) {
            let baseline = series.over(reading.start, reading.end);
            let Some(baseline) = baseline.filter(|one| one.clear >= LEAST_INFORMATIVE_LIGHT) else {
                continue;
            };
            let overlap_s = (reading.end.min(through) - reading.start.max(from)) as f64;
            seconds += overlap_s;
            potential += overlap_s * reading.value;
            base += overlap_s * baseline.base;
            expected += overlap_s * floored(baseline.spread);
        }
        (seconds >= LEAST_MEASURED * HOUR_S as f64).then(|| Self {
            through,
            error: ((potential - base) / expected).clamp(-MOST_ERROR, MOST_ERROR),
            expected: expected / seconds,
            potential: potential / seconds,
        })
    }
}

/// All zero if the hour is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct StoredHour {
    error: i8,
    expected: u8,
    potential: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ErrorRecord {
    /// In hours from the Unix epoch.
    first_hour: i32,
    hours: Vec<StoredHour>,
    /// All that the model learned from, which may be far more.
    history_days: u16,
}

impl ErrorRecord {
    /// `hours` follow one another from `first_hour`.
    pub(crate) fn new(
        first_hour: i64,
        hours: impl Iterator<Item = Option<HourError>>,
        history_s: i64,
    ) -> Self {
        let stored = |hour: HourError| StoredHour {
            error: (hour.error / ERROR_UNIT).round() as i8,
            expected: (hour.expected / SHARE_UNIT).round().max(1.0) as u8,
            potential: (hour.potential / SHARE_UNIT).round() as u8,
        };
        let hours = hours.map(|hour| hour.map(stored).unwrap_or_default());
        Self {
            first_hour: first_hour as i32,
            hours: hours.collect(),
            history_days: (history_s / DAY_S) as u16,
        }
    }

    /// The share of the year whose weather the model has never seen.
    pub(crate) fn unseen_seasons(&self) -> f64 {
        (1.0 - f64::from(self.history_days) * DAY_S as f64 / YEAR_S).max(0.0)
    }

    /// In hours from the Unix epoch.
    pub(crate) fn end_hour(&self) -> i64 {
        i64::from(self.first_hour) + self.hours.len() as i64
    }

    /// In shares of capacity, for an hour from the Unix epoch.
    pub(crate) fn potential_and_base(&self, hour: i64) -> Option<(f64, f64)> {
        let hour = self.hours.get(usize::try_from(hour - i64::from(self.first_hour)).ok()?)?;
        let potential = f64::from(hour.potential) * SHARE_UNIT;
        let error = f64::from(hour.error) * ERROR_UNIT * f64::from(hour.expected) * SHARE_UNIT;
        (hour.expected > 0).then_some((potential, potential - error))
    }

    fn by_hour(&self, value: impl Fn(&StoredHour) -> f64) -> Signal {
        let values =
            self.hours.iter().map(|hour| if hour.expected > 0 { value(hour) as f32 } else { f32::NAN });
        Signal { first: self.first_hour.into(), values: values.collect() }
    }

    /// By hour, in units of the expected error.
    pub(crate) fn errors(&self) -> Signal {
        self.by_hour(|hour| f64::from(hour.error) * ERROR_UNIT)
    }

    /// What of each hour's error the hour before did not foretell. That is what a corrected forecast misses.
    pub(crate) fn new_errors(&self) -> Signal {
        let Signal { first, values } = self.errors();
        Signal {
            first: first + 1,
            values: values.windows(2).map(|pair| pair[1] - LASTING * pair[0]).collect(),
        }
    }

    /// Potential less its mean at that hour of the day: the error of a forecast with no weather.
    pub(crate) fn anomalies(&self) -> Signal {
        let mut signal = self.by_hour(|hour| f64::from(hour.potential));
        for hour in 0..24 {
            let known = || signal.values.iter().skip(hour).step_by(24).filter(|value| !value.is_nan());
            let mean = known().sum::<f32>() / known().count() as f32;
            signal.values.iter_mut().skip(hour).step_by(24).for_each(|value| *value -= mean);
        }
        signal
    }

    /// By day, the summed error in units of the summed expected one. Days begin `offset_h` after midnight UTC.
    pub(crate) fn daily_errors(&self, offset_h: i64) -> Signal {
        let first_hour = i64::from(self.first_hour) - offset_h;
        let skipped = (-first_hour).rem_euclid(24);
        let days = self.hours.get(skipped as usize..).unwrap_or_default().chunks_exact(24).map(|day| {
            let sum =
                |of: fn(&StoredHour) -> f32| day.iter().map(|h| f32::from(h.expected) * of(h)).sum::<f32>();
            sum(|hour| hour.error.into()) / sum(|_| 1.0)
        });
        Signal { first: (first_hour + skipped) / 24, values: days.collect() }
    }
}

/// Values at consecutive hours or days, and NaN where unknown.
#[derive(Clone, Default)]
pub(crate) struct Signal {
    pub first: i64,
    pub values: Vec<f32>,
}

impl Signal {
    pub fn end(&self) -> i64 {
        self.first + self.values.len() as i64
    }

    pub fn known(&self) -> impl Iterator<Item = (i64, f64)> {
        (self.first..)
            .zip(&self.values)
            .filter(|(_, v)| !v.is_nan())
            .map(|(at, value)| (at, f64::from(*value)))
    }

    pub fn root_mean_square(&self) -> f64 {
        share(self.known().map(|(_, value)| value * value).sum(), self.known().count() as f64).sqrt()
    }

    /// With `other` as it was `lag` steps earlier, and how many steps the two share. A bias counts as error, so
    /// no mean is taken off.
    pub fn correlation(&self, other: &Self, lag: i64) -> (f64, f64) {
        let first = self.first.max(other.first + lag);
        let own = self.values.iter().skip((first - self.first) as usize);
        let others = other.values.iter().skip((first - other.first - lag) as usize);
        let (mut product, mut squares, mut count) = (0.0_f32, [0.0_f32; 2], 0.0);
        for (a, b) in own.zip(others).filter(|(a, b)| !(*a * *b).is_nan()) {
            product += a * b;
            squares = [squares[0] + a * a, squares[1] + b * b];
            count += 1.0;
        }
        (share(product.into(), (f64::from(squares[0]) * f64::from(squares[1])).sqrt()), count)
    }
}
