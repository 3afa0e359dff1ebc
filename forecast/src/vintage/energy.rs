//! The distribution of a market day's energy. Errors partly cancel over a day, so its band is narrower than the sum
//! of its periods' bands.

use chrono::NaiveDate;

use super::distribution::Distribution;
use super::{ForecastRow, RowDetail};
use crate::cause::Cause;
use crate::market::{Market, Period};
use crate::math::share;

/// With no weather the error is the weather itself, which lasts at least this long.
const NO_WEATHER_PERSISTENCE_H: f64 = 14.0;

/// One whole market day: what was measured of it, and what is estimated or forecast for the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DayEnergy {
    pub market_day: NaiveDate,
    pub mean_mwh: f64,
    /// At [`crate::QUANTILES`].
    pub quantiles_mwh: [f64; 7],
    /// The share of the day's time that was measured. For a portfolio, the sites' mean by capacity.
    pub measured_share: f64,
    pub(crate) distribution: Distribution,
    /// The shares of its error that are for want of weather, and that strike many sites at once.
    pub(crate) no_weather: f64,
    pub(crate) widespread: f64,
}

impl DayEnergy {
    pub(crate) fn new(market_day: NaiveDate, distribution: Distribution, measured_share: f64) -> Self {
        let (mean_mwh, quantiles_mwh) = (distribution.mean, distribution.quantiles);
        Self {
            market_day,
            mean_mwh,
            quantiles_mwh,
            measured_share,
            distribution,
            no_weather: 0.0,
            widespread: 0.0,
        }
    }
}

/// The variance of a sum of errors whose correlation falls exponentially with the time between them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct SerialVariance {
    pub variance: f64,
    /// The earlier deviations, each times its correlation with the latest.
    carried: f64,
}

impl SerialVariance {
    /// `correlation` is with the error before.
    pub fn add(&mut self, deviation: f64, correlation: f64) {
        self.carried *= correlation;
        self.variance += deviation * (deviation + 2.0 * self.carried);
        self.carried += deviation;
    }
}

/// A day's periods so far, in MWh.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DaySum {
    /// The time constant of the correlation between two periods' errors.
    persistence_h: f64,
    sum: Distribution,
    serial: SerialVariance,
    hours: f64,
    measured_hours: f64,
    /// Parts of `sum.deviation`.
    no_weather: f64,
    widespread: f64,
}

impl DaySum {
    pub fn new(persistence_h: f64) -> Self {
        Self { persistence_h, ..Self::default() }
    }

    pub fn add_measured(&mut self, period: &Period, power_mw: f64) {
        self.add(period, &Distribution::certain(power_mw), true, &RowDetail::default());
        self.measured_hours += period.hours();
    }

    /// `export` is in MW.
    pub fn add(&mut self, period: &Period, export: &Distribution, has_weather: bool, detail: &RowDetail) {
        let (hours, deviation) = (period.hours(), period.hours() * export.deviation);
        let persistence_h = self.persistence_h.max(if has_weather { 0.0 } else { NO_WEATHER_PERSISTENCE_H });
        // Whether a stop lasts is the same doubt in every period.
        let lasting = export.doubt_from(detail, Cause::is_unplanned);
        self.serial.add(deviation, lasting + (1.0 - lasting) * (-hours / persistence_h).exp());
        self.sum.add(export, hours);
        self.hours += hours;
        self.no_weather += if has_weather { 0.0 } else { deviation };
        self.widespread += deviation * export.doubt_from(detail, Cause::is_widespread);
    }

    /// Each day that `rows` reach the end of. `self` holds the periods of the first day that are before them.
    pub fn days(self, market: &Market, rows: &[ForecastRow], details: &[RowDetail]) -> Vec<DayEnergy> {
        let Some(last) = rows.last() else { return Vec::new() };
        let unfinished = market.period_at(last.period.end).market_day;
        let (mut days, mut day, mut details) = (Vec::new(), self, details.iter());
        for rows in rows.chunk_by(|a, b| a.period.market_day == b.period.market_day) {
            let market_day = rows[0].period.market_day;
            if market_day == unfinished {
                break;
            }
            for (row, detail) in rows.iter().zip(&mut details) {
                day.add(&row.period, &Distribution::of(row, detail), row.basis.has_weather(), detail);
            }
            let distribution = day.sum.with_variance(day.serial.variance);
            days.push(DayEnergy {
                no_weather: share(day.no_weather, day.sum.deviation),
                widespread: share(day.widespread, day.sum.deviation),
                ..DayEnergy::new(market_day, distribution, share(day.measured_hours, day.hours))
            });
            day = Self::new(self.persistence_h);
        }
        days
    }
}
