//! What is announced for delivery intervals, as it arrived: prices, and batteries' plans.

use chrono::{NaiveTime, TimeZone};
use gatecast_forecast::Market;
use gatecast_lake::{Text, Time, table};

/// By this hour on the day before delivery, on the market's clock, the day-ahead auctions have published.
const DAY_AHEAD_HOUR: u32 = 13;

table! {
    /// One market's prices per MWh for one interval. For each kind of price and moment, the last known prevails, then
    /// the last imported. A null replaces nothing.
    Price in "bronze/prices", key market_id, time delivery_start..delivery_end, followed false, copied true {
        /// The market.
        market_id: Text,
        /// Start of the interval, which is at most a day long.
        delivery_start: Time,
        /// End of the interval, excluded.
        delivery_end: Time,
        /// The day-ahead auction's price. Null when the row had none, as are the other prices.
        day_ahead_price: Option<f64>,
        /// The imbalance price, where one holds for both sides.
        imbalance_price: Option<f64>,
        /// The price received for delivering more than was sold.
        imbalance_long_price: Option<f64>,
        /// The price paid for delivering less than was sold.
        imbalance_short_price: Option<f64>,
        /// Such as EUR: the market's, or else what the file stated. Null if neither says.
        currency: Option<Text>,
        /// When the prices became known. If null, a day-ahead price counts from landed_at or from 13:00 on the day
        /// before delivery, whichever is earlier. An imbalance price never counts before delivery_end.
        known_at: Option<Time>,
        /// The imported file's name.
        origin: Text,
        /// The line of the imported file.
        line: i64,
        /// When it was written here.
        landed_at: Time,
    }
}

table! {
    /// What one battery is planned to do in one interval. For each moment, the last known prevails, then the last imported.
    BatteryPlan in "bronze/plans", key site_id, time delivery_start..delivery_end, followed false, copied true {
        /// The battery.
        site_id: Text,
        /// Start of the interval, which is at most a day long.
        delivery_start: Time,
        /// End of the interval, excluded.
        delivery_end: Time,
        /// Mean power. Export is positive, and charging negative.
        power_mw: f64,
        /// When the plan became known. If null, it counts from landed_at or from delivery_start, whichever is earlier.
        known_at: Option<Time>,
        /// The imported file's name.
        origin: Text,
        /// The line of the imported file.
        line: i64,
        /// When it was written here.
        landed_at: Time,
    }
}

impl Price {
    /// From when forecasts and backtests may use the day-ahead price. `market` is the row's.
    pub fn day_ahead_known_at(&self, market: &Market) -> Time {
        let published_at = || {
            let day_before = self.delivery_start.with_timezone(&market.timezone).date_naive().pred_opt()?;
            let local = day_before.and_time(NaiveTime::from_hms_opt(DAY_AHEAD_HOUR, 0, 0)?);
            Some(market.timezone.from_local_datetime(&local).latest()?.to_utc())
        };
        self.known_at.unwrap_or_else(|| published_at().map_or(self.landed_at, |at| at.min(self.landed_at)))
    }

    /// From when the imbalance prices may be used. A row's `known_at` may be that of its day-ahead price.
    pub fn imbalance_known_at(&self) -> Time {
        self.known_at.map_or(self.delivery_end, |known_at| known_at.max(self.delivery_end))
    }
}

impl BatteryPlan {
    /// From when forecasts and backtests may use it.
    pub fn counts_from(&self) -> Time {
        self.known_at.unwrap_or(self.landed_at.min(self.delivery_start))
    }
}
