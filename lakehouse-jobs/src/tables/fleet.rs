//! What is said of portfolios and whole days, and what sites learn from one another.

use chrono::NaiveDate;
use gatecast_lake::{Text, Time, table};

table! {
    /// What one portfolio exported in one delivery period, up to the last that has ended. Sites that were not measured are estimated, and late data revises the row.
    PortfolioActual in "gold/portfolio_actuals", key portfolio_id, time delivery_start..delivery_end, followed true {
        /// The portfolio, with the sites that it has today.
        portfolio_id: Text,
        /// Its market.
        market_id: Text,
        /// Start of the period.
        delivery_start: Time,
        /// End of the period, excluded.
        delivery_end: Time,
        /// The date in the market's time zone.
        market_day: NaiveDate,
        /// Counts from 1 at local midnight.
        period_number: i32,
        /// Mean power, measured and estimated.
        power_mw: f64,
        /// power_mw over the period.
        energy_mwh: f64,
        /// Share of the capacity and of the period that was measured, 0 to 1. Below 1, power_mw is in part an estimate.
        measured_share: f64,
        /// The part of power_mw that is from sites with no measurement at all.
        estimated_mw: f64,
    }
}

table! {
    /// The energy of one site or portfolio on one market day: today, and each later day that the forecast covers in full. Each run replaces it whole.
    LatestEnergy in "gold/energy_latest", key subject_id, time day_start..day_end, followed false {
        /// The site or portfolio.
        subject_id: Text,
        /// Its market.
        market_id: Text,
        /// The date in the market's time zone.
        market_day: NaiveDate,
        /// When that day begins.
        day_start: Time,
        /// When it ends, excluded.
        day_end: Time,
        /// The cut-off: nothing later was used.
        issued_at: Time,
        /// That of the forecast rows that it sums.
        produced_at: Time,
        /// Refuse the row after this: a newer one should have replaced it.
        stale_after: Time,
        /// Expected export over the whole day. For today, that includes what has been measured.
        mean_mwh: f64,
        /// The day's export falls below this 5% of the time.
        q05_mwh: f64,
        /// The same for 10%.
        q10_mwh: f64,
        /// The same for 25%.
        q25_mwh: f64,
        /// The median.
        q50_mwh: f64,
        /// The same for 75%.
        q75_mwh: f64,
        /// The same for 90%.
        q90_mwh: f64,
        /// The same for 95%.
        q95_mwh: f64,
        /// Share of the day that has been measured, 0 to 1. For a portfolio, the sites' mean by capacity.
        measured_share: f64,
        /// The worst basis of the day's forecast rows.
        basis: Text,
        /// The greatest degraded_share of those rows.
        degraded_share: f64,
        /// The run in ops/runs.
        run_id: Text,
        /// Made by --now or a backtest, and not at the time that it names.
        replayed: bool,
        /// The tables behind it that had a file which could not be read, separated by commas. Null if none had.
        unreadable_inputs: Option<Text>,
    }
}

table! {
    /// The live sites from which one site is corrected while it has no fresh telemetry. The newest row is in use.
    ReferenceSites in "ops/reference_sites", key subject_id, time trained_through..trained_through, followed false {
        /// The site that is corrected.
        subject_id: Text,
        /// Nothing later was used, and no earlier forecast uses this row.
        trained_through: Time,
        /// When it was written here.
        created_at: Time,
        /// JSON: each reference site, and how its errors correlate with this site's and the other references'. Null if there are none.
        correlations: Option<Text>,
    }
}

table! {
    /// The forecast of one site or portfolio and market day as it stood at one gate, scored once the day has ended. Late data revises it; a day with no period to score has no row.
    GateError in "gold/gate_error", key subject_id, time day_start..day_start, followed false {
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
        /// How many periods were scored. Solar at night is not.
        forecasts: i64,
        /// How many of them were not measured in full, so that their actual is in part an estimate.
        periods_estimated: i64,
        /// Periods that had a forecast, and were too poorly measured to score: under 80% for a site, or 95% for a portfolio.
        periods_left_out: i64,
        /// Mean absolute error of q50_mw.
        mae_mw: f64,
        /// Root mean square error of mean_mw.
        rmse_mw: f64,
        /// Mean of mean_mw minus the actual.
        bias_mw: f64,
        /// Pinball loss, averaged over the seven quantiles.
        pinball_mw: f64,
        /// Share of actuals from q10_mw to q90_mw, 0 to 1.
        band_coverage: f64,
        /// Mean absolute error of base_mw, the weather-only forecast.
        base_mae_mw: f64,
        /// mean_mw over the scored periods.
        forecast_mwh: f64,
        /// The actuals over the same periods.
        measured_mwh: f64,
        /// A hash of the day's actuals. While it matches, the day is not scored again.
        digest: i64,
        /// How many of the scored periods an override had moved.
        periods_overridden: Option<i64>,
        /// Mean absolute error of mean_mw in those periods. Null if there are none.
        override_mae_mw: Option<f64>,
        /// The same for model_mw. The overrides helped if it is the greater.
        model_mae_mw: Option<f64>,
    }
}
