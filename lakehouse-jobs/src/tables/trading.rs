//! Others' forecasts, trades, and what a forecast's errors cost.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use gatecast_lake::{Text, Time, table};

table! {
    /// What one issue of someone else's forecast says of one site or portfolio and interval. For each moment, the last issued prevails, then the last imported.
    SourceForecast in "bronze/forecasts", key subject_id, time delivery_start..delivery_end, followed false {
        /// The site or portfolio.
        subject_id: Text,
        /// Which of the two it was when it was imported.
        is_portfolio: bool,
        /// Whose forecast it is, as --source named it.
        source: Text,
        /// When it was issued.
        issued_at: Time,
        /// When it could be had: issued_at, unless the import gave a later time. No earlier gate or forecast sees it.
        known_at: Time,
        /// Start of the interval, which is at most a day long.
        delivery_start: Time,
        /// End of the interval, excluded.
        delivery_end: Time,
        /// Expected export.
        mean_mw: f64,
        /// Export falls below this 5% of the time. Null if the source does not say, as are the others.
        q05_mw: Option<f64>,
        /// The same for 10%.
        q10_mw: Option<f64>,
        /// The same for 25%.
        q25_mw: Option<f64>,
        /// The median.
        q50_mw: Option<f64>,
        /// The same for 75%.
        q75_mw: Option<f64>,
        /// The same for 90%.
        q90_mw: Option<f64>,
        /// The same for 95%.
        q95_mw: Option<f64>,
        /// JSON: any other percentages, each with its power in MW.
        other_quantiles: Option<Text>,
        /// The imported file's name.
        origin: Text,
        /// The line of the imported file.
        line: i64,
        /// When it was written here.
        landed_at: Time,
    }
}

table! {
    /// One delivery of one version of a trade. Of a trade's rows, those with the latest traded_at count: none if one of them is cancelled, and otherwise those imported last.
    Trade in "bronze/trades", key portfolio_id, time delivery_start..delivery_end, followed false, copied true {
        /// The portfolio.
        portfolio_id: Text,
        /// Names the trade within its portfolio.
        trade_id: Text,
        /// When it was traded, amended or cancelled.
        traded_at: Time,
        /// Start of delivery. In a cancellation that gave no times, this and delivery_end are traded_at.
        delivery_start: Time,
        /// End of delivery, excluded.
        delivery_end: Time,
        /// A sale is positive, and a purchase negative.
        power_mw: f64,
        /// Per MWh.
        price: Option<f64>,
        /// Such as EUR: the market's, or else what the file stated. Null if neither says.
        currency: Option<Text>,
        /// The trade is called off.
        cancelled: bool,
        /// The imported file's name, or `entered:` and who entered it.
        origin: Text,
        /// The line of the imported file.
        line: i64,
        /// When it was written here.
        landed_at: Time,
    }
}

table! {
    /// What the forecast of one site or portfolio and market day lost against a perfect one, had its mean at one gate been sold at the day-ahead price. Late data and late prices revise it; a day with no priced period has no row.
    ImbalanceCost in "gold/imbalance_cost", key subject_id, time day_start..day_start, followed false {
        /// The site, or the portfolio with the sites that it has today.
        subject_id: Text,
        /// The day of delivery.
        market_day: NaiveDate,
        /// When that day begins.
        day_start: Time,
        /// The gate's name.
        gate: Text,
        /// Some of the forecasts were made by --now.
        replayed: bool,
        /// How many periods were forecast, measured and priced. The figures are of these alone.
        periods: i64,
        /// Periods that were forecast and measured, and lack a day-ahead or an imbalance price.
        periods_unpriced: i64,
        /// Energy delivered beyond the forecast.
        long_mwh: f64,
        /// Energy forecast and not delivered.
        short_mwh: f64,
        /// The sum of (actual - forecast) x hours x (day-ahead price - the imbalance price for that side). It can be negative.
        imbalance_cost: f64,
        /// Such as EUR. Null if neither the market nor its prices say.
        currency: Option<Text>,
        /// A hash of the day's actuals and prices. While it matches, the day is not worked out again.
        digest: i64,
    }
}

table! {
    /// How one source has done beside the weather-only forecast of one site or portfolio, over one range of leads. A subject's newest rows are in use.
    SourceWeight in "ops/source_weights", key subject_id, time trained_through..trained_through, followed false {
        /// The site or portfolio.
        subject_id: Text,
        /// The source in bronze/forecasts.
        source: Text,
        /// Nothing later was used, and no earlier forecast uses this row.
        trained_through: Time,
        /// When it was written here.
        created_at: Time,
        /// The shortest time from the source's issue to delivery. A shorter one takes this row's weight too.
        lead_from_hours: i64,
        /// The longest, excluded.
        lead_to_hours: i64,
        /// How many days were compared. With 0 the row only says that the source has no record any more.
        days: i64,
        /// Its share of a blend with the weather-only forecast, 0 to 1.
        weight: f64,
        /// Root mean square error of the weather-only forecast.
        own_rmse_mw: f64,
        /// That of the source.
        source_rmse_mw: f64,
        /// Of the two errors.
        correlation: f64,
    }
}

impl SourceForecast {
    /// The percentages that have a column of their own.
    pub const PERCENTS: [u8; 7] = [5, 10, 25, 50, 75, 90, 95];

    /// By percentage.
    pub fn quantiles_mw(&self) -> serde_json::Result<BTreeMap<u8, f64>> {
        let mut all = self.other_quantiles.as_deref().map_or(Ok(BTreeMap::new()), serde_json::from_str)?;
        let own = [self.q05_mw, self.q10_mw, self.q25_mw, self.q50_mw, self.q75_mw, self.q90_mw, self.q95_mw];
        all.extend(Self::PERCENTS.into_iter().zip(own).filter_map(|(percent, mw)| Some((percent, mw?))));
        Ok(all)
    }
}
