//! A battery follows its plan. Where it has none, it is taken to do as it did at that time on the last days.

use chrono::{DateTime, Days, TimeDelta, Utc};

use super::freshness::Freshness;
use crate::announced::mean_over;
use crate::cause::Cause;
use crate::detailed_site::DetailedSite;
use crate::market::{Market, Period};
use crate::math::share;
use crate::measure::reading::Output;
use crate::measure::{actual, known_outputs};
use crate::network::DEFAULT_QUANTILES;
use crate::planned::RestrictionPlan;
use crate::restrictions::LEAST_NAMED_LOSS;
use crate::time::{CORRECTION_HORIZON, HISTORY, WEATHER_REACH};
use crate::vintage::energy::{Earlier, Persistence};
use crate::vintage::{Basis, Forecast, ForecastRow, Inputs, RowDetail, Vintage};

/// How far back a battery's outputs and plans are read.
pub const BATTERY_HISTORY: TimeDelta = TimeDelta::days(7);
/// Expected absolute errors, in shares of capacity. A pattern's is wide, since prices can change it on any day.
const UNTRIED_PLAN_ERROR: f64 = 0.05;
const LEAST_PLAN_ERROR: f64 = 0.01;
const LEAST_PATTERN_ERROR: f64 = 0.2;
const NO_PATTERN_ERROR: f64 = 0.45;
/// What a battery gives at one time it cannot give at another, so its errors do not add up over a day.
const PERSISTENCE: Persistence = Persistence { with_weather_h: 0.1, without_weather_h: 0.1 };

struct Battery<'a> {
    site: &'a DetailedSite,
    market: &'a Market,
    inputs: &'a Inputs<'a>,
    outputs: Vec<Output>,
    issued_at: DateTime<Utc>,
    notices: RestrictionPlan<'a>,
    plan_error_mw: f64,
}

/// With no `horizon`, it reaches to the end of the plan, and at least [`CORRECTION_HORIZON`].
pub(crate) fn forecast(
    site: &DetailedSite,
    market: &Market,
    issued_at: DateTime<Utc>,
    inputs: &Inputs,
    horizon: Option<TimeDelta>,
) -> Forecast {
    let planned_until = inputs.plan.iter().filter(|one| one.known_at <= issued_at).map(|one| one.end).max();
    let usual = planned_until.map_or(CORRECTION_HORIZON, |end| (end - issued_at).max(CORRECTION_HORIZON));
    let until = issued_at + horizon.unwrap_or(usual).min(WEATHER_REACH);
    let battery = Battery::new(site, market, (issued_at, issued_at), inputs);
    let freshness = Freshness::of(site, inputs.outputs, issued_at);

    let periods = market.periods_from(issued_at).take_while(|period| period.start < until);
    let (rows, details) = periods.map(|period| battery.row(period, freshness)).unzip();
    let earlier = market.earlier_in_day(issued_at).map(|period| {
        match actual(&battery.outputs, period.start, period.end) {
            Some(measured) => Earlier::Measured { hours: period.hours(), power_mw: measured.power_mw },
            None => {
                let (row, detail) = battery.row(period, freshness);
                Earlier::Estimated(row, detail)
            }
        }
    });
    let telemetry_through =
        battery.outputs.last().map(|last| last.end).filter(|end| *end > issued_at - HISTORY);
    let forecast = Forecast::new(Vintage { issued_at, telemetry_through, rows }, details);
    forecast.with_days(site, market, earlier.collect(), PERSISTENCE)
}

/// What it is taken to have done in each of `periods`, which are in order.
pub(crate) fn estimates_mw(
    site: &DetailedSite,
    market: &Market,
    inputs: &Inputs,
    periods: &[Period],
) -> Vec<f64> {
    let Some((first, last)) = periods.first().zip(periods.last()) else { return Vec::new() };
    let battery = Battery::new(site, market, (first.start, last.end), inputs);
    periods.iter().map(|period| battery.row(*period, Freshness::Late).0.mean_mw).collect()
}

impl<'a> Battery<'a> {
    /// For periods from `from` on, with what was known at `issued_at`.
    fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        (from, issued_at): (DateTime<Utc>, DateTime<Utc>),
        inputs: &'a Inputs,
    ) -> Self {
        let since = from - site.output_history();
        let mut battery = Self {
            site,
            market,
            inputs,
            outputs: known_outputs(inputs.outputs, since, issued_at),
            issued_at,
            notices: RestrictionPlan::new(site, inputs.outages, since, issued_at),
            plan_error_mw: 0.0,
        };
        let missed = |output: &Output| {
            Some((mean_over(inputs.plan, output.start, output.end, issued_at, None)? - output.power_mw).abs())
        };
        let misses: Vec<_> = battery.outputs.iter().filter_map(missed).collect();
        let capacity_mw = site.capacity_at(issued_at);
        battery.plan_error_mw = mean(&misses).map_or(UNTRIED_PLAN_ERROR * capacity_mw, |error_mw| {
            error_mw.max(LEAST_PLAN_ERROR * capacity_mw)
        });
        battery
    }

    /// The mean and the expected error, from the same time on the market's clock on each day that was measured.
    fn usual_mw(&self, period: &Period, capacity_mw: f64) -> (f64, f64) {
        let local = period.start.with_timezone(&self.market.timezone);
        let since = period.start.min(self.issued_at) - self.site.output_history();
        let days = (1..=(period.end - since).num_days()).filter_map(|back| {
            let start = local.checked_sub_days(Days::new(back.unsigned_abs()))?.to_utc();
            Some(actual(&self.outputs, start, start + (period.end - period.start))?.power_mw)
        });
        let days: Vec<_> = days.collect();
        let Some(mean_mw) = mean(&days) else { return (0.0, NO_PATTERN_ERROR * capacity_mw) };
        let deviation_mw = share(days.iter().map(|mw| (mw - mean_mw).abs()).sum(), days.len() as f64 - 1.0);
        (mean_mw, deviation_mw.max(LEAST_PATTERN_ERROR * capacity_mw))
    }

    fn row(&self, period: Period, freshness: Freshness) -> (ForecastRow, RowDetail) {
        let capacity_mw = self.site.capacity_at(period.start);
        let usual = self.usual_mw(&period, capacity_mw);
        let planned_mw = mean_over(self.inputs.plan, period.start, period.end, self.issued_at, Some(usual.0));
        let (wanted_mw, error_mw) = planned_mw.map_or(usual, |mw| (mw, self.plan_error_mw));
        let allowance = self.notices.at(period.start + (period.end - period.start) / 2);
        let (least_mw, available_mw) = (0.0 - allowance.running_mw, allowance.export_mw(1.0));
        let bounded = |mw: f64| mw.min(available_mw).max(least_mw);
        let mean_mw = bounded(wanted_mw);
        let cause = if wanted_mw.abs() > allowance.running_mw { Cause::Outage } else { Cause::Limit };
        let is_held_back = (wanted_mw - mean_mw).abs() > LEAST_NAMED_LOSS * capacity_mw;
        let row = ForecastRow {
            period,
            mean_mw,
            quantiles_mw: DEFAULT_QUANTILES.map(|quantile| bounded(wanted_mw + quantile * error_mw)),
            base_mw: wanted_mw,
            bias_mw: 0.0,
            persistence_mw: 0.0,
            available_mw,
            basis: Basis::of(false, freshness.is_usable()),
            nwp_init_at: None,
        };
        let detail = RowDetail {
            potential_mw: wanted_mw,
            restriction: is_held_back.then_some(cause),
            cut_out_chance: 0.0,
            live_share: f64::from(freshness == Freshness::Live),
            degraded_share: f64::from(planned_mw.is_none() && freshness == Freshness::Overdue),
            least_mw,
            ..RowDetail::default()
        };
        (row, detail)
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
