//! What traders read.

use chrono::NaiveDate;
use gatecast_forecast::detailed::Cause;
use gatecast_lake::{Text, Time, table};
use serde::{Deserialize, Serialize};

table! {
    /// What one site exported in one delivery period. Late data revises it; a period with no measurement has no row.
    Actual in "gold/actuals", key site_id, time delivery_start..delivery_end, followed true {
        /// The site.
        site_id: Text,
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
        /// Mean power over the measured part, scaled up for assets that ran without reporting.
        power_mw: f64,
        /// power_mw over the whole period: an estimate where coverage is below 1.
        energy_mwh: f64,
        /// Capacity of the assets that could produce.
        available_mw: f64,
        /// Output was held below what the weather allowed.
        curtailed: bool,
        /// Share of the site's capacity and of the period that was measured, 0 to 1.
        coverage: f64,
        /// For some of the period the only readings were stuck. They count in power_mw and energy_mwh, since plant can
        /// really hold one value, but not in coverage. The period is not scored.
        stuck: Option<bool>,
        /// The whole period rests on a settlement meter's final values.
        is_final: Option<bool>,
        /// Something could have shown a stop: an `available` signal, a wind or irradiance sensor, or assets to compare.
        /// If false, available_mw is simply the capacity, less assets with an outage notice.
        availability_measured: Option<bool>,
        /// Mean power with no restriction. A battery has its power_mw. Null where only the weather can tell: until the next hourly revision, or for good if there is no weather.
        potential_mw: Option<f64>,
        /// potential_mw less power_mw, over the period.
        lost_mwh: Option<f64>,
        /// What took most of it, in the words of the forecast's restriction. Null if nothing did.
        lost_cause: Option<Text>,
    }
}

table! {
    /// The weather-only forecast of one site and delivery period, as it stood when one weather run became available.
    BaseForecast in "gold/base_forecast", key site_id, time available_at..available_at, followed false {
        /// The site.
        site_id: Text,
        /// When the run became available. Its rows reach from a day before this to the end of the weather.
        available_at: Time,
        /// Start of the period.
        delivery_start: Time,
        /// End of the period, excluded.
        delivery_end: Time,
        /// Expected power with the whole plant available.
        base_mw: f64,
        /// What the physical model alone gives.
        physical_mw: f64,
        /// For solar, power under a clear sky. For wind, the capacity.
        clear_sky_mw: f64,
        /// Expected absolute error of base_mw.
        spread_mw: f64,
        /// The weather model; those of a blend are joined by +.
        nwp_model: Text,
        /// Start of the newest run with data for this period.
        nwp_init_at: Time,
        /// The model in ops/models, or physical.
        model_id: Text,
        /// Changes with the site's and its market's config.
        config_hash: Text,
        /// base_mw if no turbine cuts out.
        potential_mw: Option<f64>,
        /// The learned 5% quantile of potential_mw, before it is clipped to zero and capacity. Null in the dark and for physics alone.
        q05_mw: Option<f64>,
        /// The same for 10%.
        q10_mw: Option<f64>,
        /// The same for 25%.
        q25_mw: Option<f64>,
        /// The same for 50%.
        q50_mw: Option<f64>,
        /// The same for 75%.
        q75_mw: Option<f64>,
        /// The same for 90%.
        q90_mw: Option<f64>,
        /// The same for 95%.
        q95_mw: Option<f64>,
        /// The share of its squared error that is due to weather fields or neighbours which the model reads and which are missing or implausible. Null if none is.
        lost_gain: Option<f64>,
        /// The chance that a storm stops the turbines, 0 to 1.
        cut_out_chance: Option<f64>,
        /// The chance of snow on modules or ice on blades, by the weather alone. Null if it lacks the fields that tell.
        snow_or_ice_chance: Option<f64>,
        /// The share of output that they would take.
        snow_or_ice_loss: Option<f64>,
        /// The forecast air temperature, by which snow and ice thaw.
        temperature_c: Option<f64>,
    }
}

/// The forecast tables differ only in which rows they hold, and whose.
macro_rules! forecast_table {
    ($(#[doc = $doc:literal])+ $row:ident in $name:literal, $(#[doc = $key_doc:literal])+ $key:ident) => {
        table! {
            $(#[doc = $doc])+
            $row in $name, key $key, time delivery_start..delivery_end, followed false {
                $(#[doc = $key_doc])+
                $key: Text,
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
                /// The cut-off: nothing later was used.
                issued_at: Time,
                /// The clock, read when the numbers were ready and just before they were written and committed.
                produced_at: Time,
                /// The last gate for this period.
                gate_closes_at: Time,
                /// Refuse the row after this: a newer one should have replaced it.
                stale_after: Time,
                /// Expected export, after every restriction.
                mean_mw: f64,
                /// mean_mw over the period.
                energy_mwh: f64,
                /// Export falls below this 5% of the time.
                q05_mw: f64,
                /// Export falls below this 10% of the time.
                q10_mw: f64,
                /// Export falls below this 25% of the time.
                q25_mw: f64,
                /// The median.
                q50_mw: f64,
                /// Export falls below this 75% of the time.
                q75_mw: f64,
                /// Export falls below this 90% of the time.
                q90_mw: f64,
                /// Export falls below this 95% of the time.
                q95_mw: f64,
                /// The weather-only forecast; climatology where there is no weather.
                base_mw: f64,
                /// Correction for the errors of the last day, added to base_mw.
                bias_mw: f64,
                /// Correction for the latest errors, added to base_mw. They are those of reference sites where the site's own are not fresh.
                persistence_mw: f64,
                /// The most that can be exported. During a stop or curtailment that may end, it is at least q95_mw.
                available_mw: f64,
                /// corrected, nwp_only (stale telemetry), persistence_only (no weather) or climatology (neither).
                basis: Text,
                /// End of the newest telemetry of the last day.
                telemetry_through: Option<Time>,
                /// Start of the weather run that was used.
                nwp_init_at: Option<Time>,
                /// The model in ops/models, or physical.
                model_id: Text,
                /// The run in ops/runs.
                run_id: Text,
                /// Made by --now or a backtest, and not at the time that it names.
                replayed: bool,
                /// The tables behind it that had a file which could not be read, separated by commas. Null if none had.
                unreadable_inputs: Option<Text>,
                /// The mean with no restriction.
                potential_mw: Option<f64>,
                /// What is expected to take most of potential_mw: outage, limit, stop, curtailment, cut_out, snow, ice, rule, price or connection. Null if nothing takes 1%.
                restriction: Option<Text>,
                /// The chance that a storm stops the turbines, 0 to 1. For a portfolio, the sites' mean by capacity.
                cut_out_chance: Option<f64>,
                /// Share of the capacity that has fresh telemetry, 0 to 1.
                live_share: Option<f64>,
                /// Share of the capacity that lacks an input which it should have: weather, or telemetry within its telemetry_delay.
                degraded_share: Option<f64>,
                /// What other sources' forecasts added to mean_mw. Null if they added nothing.
                blend_mw: Option<f64>,
                /// What rules that switch off below a price are expected to take from mean_mw. Null if nothing.
                price_loss_mw: Option<f64>,
                /// The mean before any override, and so mean_mw where there is none.
                model_mw: Option<f64>,
            }
        }
    };
}

forecast_table! {
    /// One site, vintage and delivery period of the next 12 hours. Append-only.
    Forecast in "gold/forecast",
    /// The site.
    site_id
}

forecast_table! {
    /// The rest of each vintage in gold/forecast: its periods from 12 hours ahead to the end of the weather. Append-only.
    FarForecast in "gold/forecast_far",
    /// The site.
    site_id
}

forecast_table! {
    /// One site and delivery period, out to the end of the weather. Each run replaces it whole.
    LatestForecast in "gold/forecast_latest",
    /// The site.
    site_id
}

forecast_table! {
    /// One portfolio, vintage and delivery period, as far as all its sites' forecasts reach. Append-only.
    PortfolioForecast in "gold/portfolio_forecast",
    /// The portfolio.
    portfolio_id
}

table! {
    /// One replacement of gold/forecast_latest. Its forecast rows have the same run_id and produced_at.
    Publication in "gold/vintages", key run_id, time produced_at..produced_at, followed false {
        /// The run in ops/runs.
        run_id: Text,
        /// When the work on it began.
        started_at: Time,
        /// The cut-off: nothing later was used.
        issued_at: Time,
        /// When its numbers were ready.
        produced_at: Time,
        /// When its commit had landed: no reader could count on it before.
        committed_at: Time,
        /// When readers should have refused it.
        stale_after: Time,
        /// JSON: the version of each table that it was made from. Null if its run died before recording it.
        table_versions: Option<Text>,
        /// Made by --now, so that the times above are the replay's.
        replayed: bool,
        /// When it was written here, by the true clock.
        recorded_at: Time,
        /// True if a later run's clock read earlier than produced_at, so that one of the two was wrong. It then gives way to any fresh vintage without this mark.
        clock_doubtful: Option<bool>,
    }
}

table! {
    /// One period of one exported schedule. Append-only.
    Scheduled in "gold/schedules", key portfolio_id, time delivery_start..delivery_end, followed false, copied true {
        /// The portfolio.
        portfolio_id: Text,
        /// The date in the market's time zone.
        market_day: NaiveDate,
        /// Counts the exports of this portfolio and day, from 1.
        revision: i32,
        /// Counts from 1 at local midnight.
        period_number: i32,
        /// Start of the period.
        delivery_start: Time,
        /// End of the period, excluded.
        delivery_end: Time,
        /// The scheduled power, to 0.1 MW.
        power_mw: f64,
        /// forecast; or past the gate kept (from the last export), at_gate (the forecast then) or none (zero).
        source: Text,
        /// What power_mw is of the forecast: mean, or q01 to q99.
        quantile: Text,
        /// The vintage behind power_mw.
        produced_at: Option<Time>,
        /// When it was exported.
        exported_at: Time,
        /// csv or ess.
        format: Text,
        /// The forecast was stale, and was exported all the same.
        forced: bool,
        /// The export was given its time by --now.
        replayed: bool,
        /// power_mw less that of the revision before. Null in a day's first.
        change_mw: Option<f64>,
        /// Net sales. Null if no trade covers any of the period.
        traded_mw: Option<f64>,
        /// power_mw less traded_mw, or with no trade, change_mw. Plus is long. Null past the last gate.
        open_mw: Option<f64>,
        /// The part of the forecast's mean that comes at any price. Null unless a site has a rule with a price.
        firm_mw: Option<f64>,
        /// JSON: each price, highest first, with the mean power that comes on top of firm_mw unless the price is below it.
        switch_offs: Option<Text>,
        /// Of those prices.
        currency: Option<Text>,
    }
}

/// An entry of [`Scheduled::switch_offs`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SwitchOff {
    pub below_price: f64,
    pub power_mw: f64,
}

table! {
    /// Published forecasts of one site, market day and lead, scored against actuals. Updated hourly.
    ForecastError in "gold/forecast_error", key site_id, time day_start..day_start, followed false {
        /// The site.
        site_id: Text,
        /// The day of delivery.
        market_day: NaiveDate,
        /// When that day begins.
        day_start: Time,
        /// Delivery start minus issue time, such as 1-4h.
        lead: Text,
        /// The forecasts were made by --now.
        replayed: bool,
        /// How many forecast rows were scored. Poorly measured periods are not, nor is solar at night.
        forecasts: i64,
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
    }
}

impl Forecast {
    /// What overrides added to `mean_mw`, if they did.
    pub fn override_mw(&self) -> Option<f64> {
        self.model_mw.map(|model_mw| self.mean_mw - model_mw).filter(|mw| *mw != 0.0)
    }

    pub(crate) fn mean_before_overrides_mw(&self) -> f64 {
        self.model_mw.unwrap_or(self.mean_mw)
    }

    /// Whether its main restriction is one of `causes`.
    #[doc(hidden)]
    pub fn is_restricted_by(&self, causes: &[Cause]) -> bool {
        causes.iter().any(|cause| self.restriction.as_deref() == Some(cause.as_str()))
    }
}
