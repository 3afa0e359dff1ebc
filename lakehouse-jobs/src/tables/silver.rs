//! Measurements, typed and checked.

use chrono::NaiveDate;
use gatecast_lake::{Span, Text, Time, table};
use gatecast_wire::signals::Signal;

use super::Reading;

table! {
    /// One asset over one interval. An asset's intervals never overlap, and late data revises them.
    Telemetry in "silver/telemetry", key asset_id, time interval_start..interval_end, followed true {
        /// The turbine or inverter; or the site, for its grid meter, set point and mast.
        asset_id: Text,
        /// The site that it belongs to.
        site_id: Text,
        /// Start of the interval.
        interval_start: Time,
        /// End of the interval, excluded.
        interval_end: Time,
        /// Mean active power. Null when missing or impossible, as are the other signals.
        power_kw: Option<f64>,
        /// Mean wind speed.
        wind_speed_ms: Option<f64>,
        /// Mean direction that the wind comes from, clockwise from north.
        wind_direction_deg: Option<f64>,
        /// Mean irradiance.
        irradiance_wm2: Option<f64>,
        /// Mean air temperature.
        temperature_c: Option<f64>,
        /// Share of the interval in which the asset said that it could produce, 0 to 1.
        available: Option<f64>,
        /// The power set point.
        power_limit_kw: Option<f64>,
        /// Share of the interval with a usable power reading, 0 to 1.
        coverage: f64,
        /// Power is missing for part or all of the interval. A site that lists assets need have none of its own.
        gap: bool,
        /// No row of this asset ends where this one starts.
        follows_gap: bool,
        /// A value was outside what is physically possible, and is null here.
        impossible: bool,
        /// The signals that were, separated by commas.
        impossible_signals: Option<Text>,
        /// Power has not changed for too long, beyond jitter in its last digit. Idle, rated, limited and final
        /// output are exempt, as are batteries and meters that include one.
        stuck: bool,
        /// How long power has had exactly this value, up to 180.
        held_minutes: f64,
        /// The asset said that it was unavailable, or stood still in good wind or sun.
        unavailable: bool,
        /// Power was held at a set point below capacity.
        curtailed: bool,
        /// The interval may belong to another time, so site totals leave it out.
        clock_doubtful: bool,
        /// When the data that prevails in this row reached bronze.
        landed_at: Time,
        /// How long power has moved by no more than jitter from one row to the next, up to 180.
        steady_minutes: Option<f64>,
        /// True where power_kw is a settlement meter's, which no flag removes. Otherwise null.
        is_final: Option<bool>,
    }
}

table! {
    /// A whole site over an interval in which none of its rows changes, cut at whole hours.
    /// This is what forecasts and training read.
    SiteOutput in "silver/site_output", key site_id, time interval_start..interval_end, followed true {
        /// The site.
        site_id: Text,
        /// Start of the interval.
        interval_start: Time,
        /// End of the interval, excluded.
        interval_end: Time,
        /// When the last of the rows behind it ended.
        known_at: Time,
        /// Mean power: the grid meter's, or the assets', scaled up for those that ran without reporting. Null when nothing reported.
        /// Batteries behind the meter are taken out.
        power_mw: Option<f64>,
        /// Capacity of the assets that could produce.
        available_mw: Option<f64>,
        /// The site's set point, where there was one.
        limit_mw: Option<f64>,
        /// Output was held below what the weather allowed.
        curtailed: bool,
        /// Share of the site's capacity and of the interval that was measured, 0 to 1.
        coverage: f64,
        /// Rows of its assets and rows under the site's own id both went into it.
        has_both_levels: bool,
        /// Where power_mw is null because readings were stuck, the power that they give. Only gold/actuals uses it.
        stuck_power_mw: Option<f64>,
        /// It rests on final values: the grid meter's, or those of every asset. Null when nothing reported.
        is_final: Option<bool>,
        /// Something could have shown a stop: an `available` signal, a wind or irradiance sensor, or assets to compare.
        /// If false, available_mw is simply the capacity, less assets with an outage notice. Null when nothing reported.
        availability_measured: Option<bool>,
    }
}

/// Each signal's column, in the order of [`Signal::ALL`].
const SIGNAL_COLUMNS: [fn(&mut Telemetry) -> &mut Option<f64>; Signal::COUNT] = [
    |row| &mut row.power_kw,
    |row| &mut row.wind_speed_ms,
    |row| &mut row.wind_direction_deg,
    |row| &mut row.irradiance_wm2,
    |row| &mut row.temperature_c,
    |row| &mut row.available,
    |row| &mut row.power_limit_kw,
];

impl Telemetry {
    /// A row for a reading's asset and interval, with no signal set yet.
    pub(crate) fn empty(reading: &Reading, site_id: Text) -> Self {
        Self {
            asset_id: reading.asset_id.clone(),
            site_id,
            interval_start: reading.interval_start,
            interval_end: reading.interval_end,
            power_kw: None,
            wind_speed_ms: None,
            wind_direction_deg: None,
            irradiance_wm2: None,
            temperature_c: None,
            available: None,
            power_limit_kw: None,
            coverage: 0.0,
            gap: true,
            follows_gap: true,
            impossible: false,
            impossible_signals: None,
            stuck: false,
            held_minutes: 0.0,
            unavailable: false,
            curtailed: false,
            clock_doubtful: false,
            landed_at: reading.landed_at,
            steady_minutes: None,
            is_final: None,
        }
    }

    pub(crate) fn has_final_power(&self) -> bool {
        self.is_final == Some(true)
    }

    pub(crate) fn signal_mut(&mut self, signal: Signal) -> &mut Option<f64> {
        SIGNAL_COLUMNS[signal.index()](self)
    }

    /// Rows of the first release have only `held_minutes`, which is never the longer.
    pub(crate) fn steady_minutes_or_held(&self) -> f64 {
        self.steady_minutes.unwrap_or(self.held_minutes)
    }

    pub(crate) fn span(&self) -> Span {
        Span::new(self.interval_start, self.interval_end)
    }
}

table! {
    /// Published forecasts of one site, hour and lead, scored against actuals. gold/forecast_error adds them up by day.
    HourlyError in "silver/hourly_error", key site_id, time hour_start..hour_start, followed false {
        /// The site.
        site_id: Text,
        /// The day of delivery.
        market_day: NaiveDate,
        /// Start of the first period that was scored, of those that start in one UTC hour.
        hour_start: Time,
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
        /// Changes with what the hour was scored from. It is scored again when that no longer matches.
        digest: i64,
    }
}
