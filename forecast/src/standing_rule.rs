//! A limit that holds whenever its conditions do, as for noise, bats, shadow flicker or negative prices.

use chrono::{Datelike, Month, NaiveDate, NaiveTime, Weekday};

/// It holds when every condition that is given holds. Dates and times are the market's.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StandingRule {
    pub name: String,
    pub limit_mw: f64,
    /// From the first time up to the second, which may be on the next day.
    pub local_hours: Option<(NaiveTime, NaiveTime)>,
    /// Empty is every month, or every day.
    pub months: Vec<Month>,
    pub weekdays: Vec<Weekday>,
    /// The first and the last day.
    pub valid_from: Option<NaiveDate>,
    pub valid_to: Option<NaiveDate>,
    /// From sunset to sunrise.
    pub after_sunset: bool,
    /// At the hub.
    pub below_wind_ms: Option<f64>,
    pub above_temperature_c: Option<f64>,
    /// The day-ahead price.
    pub below_price: Option<f64>,
}

impl StandingRule {
    /// `month` counts from 1.
    pub fn is_in_month(&self, month: u32) -> bool {
        self.months.is_empty() || self.months.iter().any(|one| one.number_from_month() == month)
    }

    /// Whether its months, weekdays and dates allow `day`.
    pub fn is_on(&self, day: NaiveDate) -> bool {
        self.is_in_month(day.month())
            && (self.weekdays.is_empty() || self.weekdays.contains(&day.weekday()))
            && self.valid_from.is_none_or(|first| first <= day)
            && self.valid_to.is_none_or(|last| day <= last)
    }
}
