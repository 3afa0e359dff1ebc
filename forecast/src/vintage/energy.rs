//! The distribution of a market day's energy. Errors partly cancel over a day, so its band is narrower than the sum
//! of its periods' bands.

use chrono::NaiveDate;

use super::distribution::Distribution;
use super::{Forecast, ForecastRow, RowDetail};
use crate::cause::Cause;
use crate::market::Market;
use crate::math::share;

/// With no weather the error is the weather itself, which lasts at least this long.
const NO_WEATHER_PERSISTENCE_H: f64 = 14.0;
/// A site drifts from its model, which lasts all day and which held-out days do not show. Over a portfolio such drifts
/// cancel, so only the site's own quantiles are widened.
const DRIFT_WIDENING: f64 = 1.06;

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

/// A period of the first day that comes before a forecast's rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each estimated period")]
pub(crate) enum Earlier {
    Measured { hours: f64, power_mw: f64 },
    Estimated(ForecastRow, RowDetail),
}

/// The time constants of the correlation between two periods' errors.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Persistence {
    pub with_weather_h: f64,
    pub without_weather_h: f64,
}

impl Persistence {
    pub fn of_plant(with_weather_h: f64) -> Self {
        Self { with_weather_h, without_weather_h: with_weather_h.max(NO_WEATHER_PERSISTENCE_H) }
    }
}

/// A day's periods so far, in MWh.
#[derive(Default)]
struct DaySum {
    sum: Distribution,
    serial: SerialVariance,
    hours: f64,
    measured_hours: f64,
    /// Parts of `sum.deviation`.
    no_weather: f64,
    widespread: f64,
}

impl DaySum {
    fn add_measured(&mut self, hours: f64, power_mw: f64) {
        self.sum.add(&Distribution::certain(power_mw), hours);
        self.hours += hours;
        self.measured_hours += hours;
    }

    fn add(&mut self, row: &ForecastRow, detail: &RowDetail, persistence: Persistence) {
        let (export, hours, has_weather) =
            (Distribution::of(row, detail), row.period.hours(), row.basis.has_weather());
        let deviation = hours * export.deviation;
        let persistence_h =
            if has_weather { persistence.with_weather_h } else { persistence.without_weather_h };
        // Whether a stop lasts is the same doubt in every period.
        let lasting = export.doubt_from(detail, Cause::is_unplanned);
        self.serial.add(deviation, lasting + (1.0 - lasting) * (-hours / persistence_h).exp());
        self.sum.add(&export, hours);
        self.hours += hours;
        self.no_weather += if has_weather { 0.0 } else { deviation };
        self.widespread += deviation * export.doubt_from(detail, Cause::is_widespread);
    }

    fn finish(self, market_day: NaiveDate) -> DayEnergy {
        let widened = self.sum.with_variance(DRIFT_WIDENING.powi(2) * self.serial.variance);
        let distribution = Distribution { deviation: self.serial.variance.sqrt(), ..widened };
        DayEnergy {
            no_weather: share(self.no_weather, self.sum.deviation),
            widespread: share(self.widespread, self.sum.deviation),
            ..DayEnergy::new(market_day, distribution, share(self.measured_hours, self.hours))
        }
    }
}

impl Forecast {
    /// Sets `days` from `earlier` and the rows.
    pub(crate) fn sum_days(&mut self, market: &Market) {
        self.days.clear();
        let Some(last) = self.vintage.rows.last() else { return };
        let unfinished = market.period_at(last.period.end).market_day;
        let (mut day, mut details) = (DaySum::default(), self.details.iter());
        for period in &self.earlier {
            match period {
                Earlier::Measured { hours, power_mw } => day.add_measured(*hours, *power_mw),
                Earlier::Estimated(row, detail) => day.add(row, detail, self.persistence),
            }
        }
        let by_day = self.vintage.rows.chunk_by(|a, b| a.period.market_day == b.period.market_day);
        for rows in by_day.take_while(|rows| rows[0].period.market_day != unfinished) {
            rows.iter().zip(&mut details).for_each(|(row, detail)| day.add(row, detail, self.persistence));
            self.days.push(std::mem::take(&mut day).finish(rows[0].period.market_day));
        }
    }
}
