//! The forecast of the 5-minute run: a baseline, corrected by telemetry and cut to what is available.

pub(crate) mod battery;
mod corrected;
mod freshness;

use std::cell::LazyCell;
use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};

use self::battery::BATTERY_HISTORY;
use self::corrected::CorrectedSeries;
use self::freshness::Freshness;
use crate::base::row::{BaseRow, to_series};
use crate::baseline::Series;
use crate::correction::Correction;
use crate::correction::corrector::{Estimate, Source};
use crate::correction::target::BASELINE_MARGIN;
use crate::detailed_site::DetailedSite;
use crate::error_record::HourError;
use crate::market::{Market, Period};
use crate::measure::reading::Output;
use crate::measure::{actual, known_outputs};
use crate::planned::RestrictionPlan;
use crate::potential::{Potential, at_limit, potential};
use crate::restrictions::Restrictions;
use crate::restrictions::shortfall::Shortfalls;
use crate::restrictions::unplanned::carry_over_lag;
use crate::time::{CORRECTION_HORIZON, HISTORY, WEATHER_REACH};
use crate::vintage::energy::{Earlier, Persistence};
use crate::vintage::{Basis, Forecast, ForecastRow, Inputs, RowDetail, Vintage};

/// Below this clear-sky power, an inverter that reports itself unavailable may only be asleep.
const WAKING_LIGHT: f64 = 0.05;
/// Output at a limit that is more than this many expected errors below the base tells nothing new.
const DEEPEST_TELLING_LIMIT: f64 = -1.0;

impl DetailedSite {
    /// How far back [`forecast`] reads its outputs.
    pub fn output_history(&self) -> TimeDelta {
        self.telemetry_delay + if self.is_battery { BATTERY_HISTORY } else { HISTORY }
    }

    /// Whether its telemetry is fresh. If not, its forecast gains from [`Inputs::guidance`].
    pub fn is_live(&self, outputs: &[Output], issued_at: DateTime<Utc>) -> bool {
        Freshness::of(self, outputs, issued_at) == Freshness::Live
    }
}

/// Forecasts every period that starts less than `horizon` after `issued_at`. With no `horizon`, that is to
/// the end of the weather, and at least [`CORRECTION_HORIZON`]. The horizon changes no row's values.
pub fn forecast(
    site: &DetailedSite,
    market: &Market,
    issued_at: DateTime<Utc>,
    inputs: &Inputs,
    correction: &Correction,
    horizon: Option<TimeDelta>,
) -> Forecast {
    static UNTRAINED: LazyLock<Correction> = LazyLock::new(Correction::default);
    if site.is_battery {
        return battery::forecast(site, market, issued_at, inputs, horizon);
    }
    let correction = if correction.suits(site) { correction } else { &UNTRAINED };
    let since = issued_at - HISTORY;
    let base: &[BaseRow] =
        if inputs.base.iter().all(|row| row.period.nwp_init_at <= issued_at) { inputs.base } else { &[] };
    let until = match horizon {
        Some(horizon) => issued_at + horizon.min(WEATHER_REACH),
        None => base.last().map_or(issued_at, |last| last.period.end).max(issued_at + CORRECTION_HORIZON),
    };

    let mut outputs = known_outputs(inputs.outputs, since, issued_at);
    carry_over_lag(&mut outputs);
    let freshness = Freshness::of(site, inputs.outputs, issued_at);
    let series = to_series(site, base);
    let plan = RestrictionPlan::new(site, inputs.outages, since, issued_at);
    let times = (since, until + market.period_length());
    let plan = plan.with_limits(market, &inputs.circumstances, &series, &outputs, times);
    let shortfalls = Shortfalls::find(&plan, &outputs, &series);
    let readings =
        if freshness.is_usable() { readings(&plan, &outputs, &series, &shortfalls) } else { Vec::new() };

    let weather =
        CorrectedSeries::new(series, &readings, correction.corrector(Source::Weather), inputs.guidance);
    let climatology = LazyCell::new(|| {
        let series = correction.climatology(site).series(site, market, since, until + BASELINE_MARGIN);
        CorrectedSeries::new(series, &readings, correction.corrector(Source::Climatology), None)
    });
    let meant_to_run = meant_to_run(&plan, &outputs, &weather.series);
    let restrictions = Restrictions::new(&plan, &meant_to_run, &weather.series, &shortfalls);
    let plan_at_high_prices = plan.without_price_rules();
    let at_high_prices = plan_at_high_prices
        .as_ref()
        .map(|plan| Restrictions::new(plan, &meant_to_run, &weather.series, &shortfalls));
    let row = |period: Period, source: Option<&BaseRow>, (base, estimate): (f64, Estimate)| {
        let export = restrictions.export(period.start, period.end, &estimate);
        let capacity_mw = site.capacity_at(period.start);
        let running_mw = capacity_mw * (1.0 - source.map_or(0.0, |source| f64::from(source.cut_out_chance)));
        let row = ForecastRow {
            period,
            mean_mw: export.mean_mw,
            quantiles_mw: export.quantiles_mw,
            base_mw: base * running_mw,
            bias_mw: estimate.bias * running_mw,
            persistence_mw: estimate.persistence * running_mw,
            available_mw: export.available_mw,
            basis: Basis::of(source.is_some(), freshness.is_usable()),
            nwp_init_at: source.map(|source| source.period.nwp_init_at),
        };
        let price_loss_mw = |free: &Restrictions| {
            (free.export(period.start, period.end, &estimate).mean_mw - export.mean_mw).max(0.0)
        };
        let detail = RowDetail {
            potential_mw: estimate.mean * capacity_mw,
            restriction: export.cause,
            unannounced_mw: (export.announced_mw - export.available_mw).max(0.0),
            cut_out_chance: export.cut_out_chance,
            live_share: f64::from(freshness == Freshness::Live),
            degraded_share: f64::from(source.is_none() || freshness == Freshness::Overdue),
            price_loss_mw: at_high_prices.as_ref().map_or(0.0, price_loss_mw),
            ..RowDetail::default()
        };
        (row, detail)
    };

    let period_count = (until - issued_at).num_seconds() / market.period_length().num_seconds() + 2;
    let mut rows =
        (Vec::with_capacity(period_count.max(0) as usize), Vec::with_capacity(period_count.max(0) as usize));
    let mut base_ahead = base;
    rows.extend(market.periods_from(issued_at).take_while(|period| period.start < until).map(|period| {
        base_ahead = &base_ahead[base_ahead.iter().take_while(|b| b.period.end <= period.start).count()..];
        match weather.estimate(&period) {
            Some(estimate) => row(period, base_ahead.first(), estimate),
            None => row(period, None, climatology.estimate(&period).unwrap_or_default()),
        }
    }));

    let earlier = market.earlier_in_day(issued_at).map(|period| {
        if let Some(measured) = actual(&outputs, period.start, period.end) {
            return Earlier::Measured { hours: period.hours(), power_mw: measured.power_mw };
        }
        let (start, end) = (period.start.timestamp(), period.end.timestamp());
        let from_weather = weather.series.over(start, end);
        let baseline = from_weather.or_else(|| climatology.series.over(start, end)).unwrap_or_default();
        let (row, detail) = row(period, None, (baseline.base, Estimate::of(&baseline)));
        Earlier::Estimated(ForecastRow { basis: Basis::of(from_weather.is_some(), false), ..row }, detail)
    });
    let persistence_h = correction.persistence_h.map_or(site.kind().tuning().persistence_h, f64::from);

    let telemetry_through = outputs.last().map(|last| last.end);
    let through = telemetry_through.filter(|_| freshness == Freshness::Live);
    let latest_error =
        through.and_then(|end| HourError::measure(&readings, &weather.series, end.timestamp()));
    let vintage = Vintage { issued_at, telemetry_through, rows: rows.0 };
    let forecast = Forecast { latest_error, ..Forecast::new(vintage, rows.1) };
    forecast.with_days(site, market, earlier.collect(), Persistence::of_plant(persistence_h))
}

/// What `outputs` show of the weather.
fn readings(
    plan: &RestrictionPlan,
    outputs: &[Output],
    series: &Series,
    shortfalls: &Shortfalls,
) -> Vec<Potential> {
    let telling = |(reading, limit): (Potential, f64)| (limit > DEEPEST_TELLING_LIMIT).then_some(reading);
    let reading = |output| potential(plan, output).or_else(|| telling(at_limit(plan, series, output)?));
    outputs.iter().filter(|output| !shortfalls.covers(output.start.timestamp())).filter_map(reading).collect()
}

/// Inverters sleep at night, and plant that a rule has stopped comes back when the rule ends.
fn meant_to_run(plan: &RestrictionPlan, outputs: &[Output], series: &Series) -> Vec<Output> {
    let is_awake = |output: &&Output| {
        let (start, end) = (output.start.timestamp(), output.end.timestamp());
        let clear =
            || series.over(start, end).map_or_else(|| plan.site.clear_power(start, end), |one| one.clear);
        !plan.site.kind().needs_daylight() || clear() >= WAKING_LIGHT
    };
    outputs.iter().filter(is_awake).filter(|output| plan.holding(output).is_none()).copied().collect()
}
