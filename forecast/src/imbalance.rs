//! What it costs to deliver more or less than was sold, and which quantile makes that least.

use chrono::{DateTime, TimeDelta, Utc};

use crate::announced::Revisions;
use crate::market::{Market, Period};

/// A bid goes by the prices of this long before it.
pub const BID_HISTORY: TimeDelta = TimeDelta::days(28);
/// With prices for fewer hours, one spike would decide the bid.
const LEAST_PRICED_HOURS: f64 = 7.0 * 24.0;
/// Beyond these percentiles the forecast is extrapolated.
const BID_PERCENT: (f64, f64) = (5.0, 95.0);
/// Long and short prices that are closer than this on average, per MWh, are one price.
const LEAST_SPREAD: f64 = 0.01;

/// One market's prices, per MWh. A single imbalance price is in both `long` and `short`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prices {
    pub day_ahead: Revisions,
    pub long: Revisions,
    pub short: Revisions,
}

/// The means over one delivery period, per MWh.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PeriodPrices {
    pub day_ahead: f64,
    /// Received for delivering more than was sold.
    pub long: f64,
    /// Paid for delivering less.
    pub short: f64,
}

impl PeriodPrices {
    /// The day-ahead price less the imbalance price, on the side of `surplus_mwh`.
    pub fn discount(&self, surplus_mwh: f64) -> f64 {
        self.day_ahead - if surplus_mwh >= 0.0 { self.long } else { self.short }
    }

    /// What is lost against having sold just what was delivered. `surplus_mwh` is delivered less sold.
    pub fn imbalance_cost(&self, surplus_mwh: f64) -> f64 {
        surplus_mwh * self.discount(surplus_mwh) + 0.0
    }
}

/// The percentile that recent prices make cheapest to sell.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CheapestBid {
    pub percent: u8,
    /// The mean cost of a MWh too many, and of one too few.
    pub long_cost: f64,
    pub short_cost: f64,
}

/// Why prices favour no quantile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoCheapestBid {
    #[error("under 7 of the 28 days before have day-ahead and imbalance prices")]
    TooFewPrices,
    #[error("one imbalance price holds for both sides, so leaning either way would be a bet on that price")]
    SinglePrice,
}

impl Prices {
    /// `None` unless all three were known for the whole period by `known_by`. A missing price is never zero.
    pub fn of(&self, period: &Period, known_by: DateTime<Utc>) -> Option<PeriodPrices> {
        let mean = |prices: &Revisions| prices.mean((period.start, period.end), known_by);
        Some(PeriodPrices {
            day_ahead: mean(&self.day_ahead)?,
            long: mean(&self.long)?,
            short: mean(&self.short)?,
        })
    }

    /// For a bid that is made `at` that time. One more MWh is worth selling while the chance of falling short of it,
    /// times the cost of being short, is below the chance of exceeding it, times the cost of being long.
    pub fn cheapest_bid(&self, market: &Market, at: DateTime<Utc>) -> Result<CheapestBid, NoCheapestBid> {
        let (mut hours, mut long_sum, mut short_sum) = (0.0, 0.0, 0.0);
        for period in market.periods_from(at - BID_HISTORY).take_while(|period| period.end <= at) {
            if let Some(prices) = self.of(&period, at) {
                hours += period.hours();
                long_sum += prices.imbalance_cost(period.hours());
                short_sum += prices.imbalance_cost(-period.hours());
            }
        }
        if hours < LEAST_PRICED_HOURS - 1e-6 {
            return Err(NoCheapestBid::TooFewPrices);
        }
        let (long_cost, short_cost) = (long_sum / hours, short_sum / hours);
        if long_cost + short_cost < LEAST_SPREAD {
            return Err(NoCheapestBid::SinglePrice);
        }
        let percent = (100.0 * long_cost / (long_cost + short_cost)).clamp(BID_PERCENT.0, BID_PERCENT.1);
        Ok(CheapestBid { percent: percent.round() as u8, long_cost, short_cost })
    }
}
