//! The forecast of the 5-minute run: a baseline, corrected by telemetry and cut to what is available.

use std::cell::LazyCell;
use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};

use crate::base::row::{BaseRow, to_series};
use crate::baseline::Series;
use crate::correction::Correction;
use crate::correction::corrector::{Corrector, Estimate, Source};
use crate::correction::recent::Recent;
use crate::correction::target::{BASELINE_MARGIN, Target};
use crate::market::{Market, Period};
use crate::measure::overlapping;
use crate::measure::reading::Output;
use crate::outage::{Outage, OutagePlan};
use crate::potential::{Potential, potential};
use crate::restrictions::Restrictions;
use crate::restrictions::cause::Cause;
use crate::restrictions::shortfall::Shortfalls;
use crate::restrictions::unplanned::carry_over_lag;
use crate::site::Site;
use crate::time::{CORRECTION_HORIZON, HISTORY, TELEMETRY_GRACE, WEATHER_REACH};

/// Below this clear-sky power, an inverter that reports itself unavailable may only be asleep.
const WAKING_LIGHT: f64 = 0.05;

/// What a forecast was made from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Corrected,
    NwpOnly,
    PersistenceOnly,
    Climatology,
}

impl Basis {
    pub const ALL: [Self; 4] = [Self::Corrected, Self::NwpOnly, Self::PersistenceOnly, Self::Climatology];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Corrected => "corrected",
            Self::NwpOnly => "nwp_only",
            Self::PersistenceOnly => "persistence_only",
            Self::Climatology => "climatology",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Inputs<'a> {
    /// At least the last [`HISTORY`]. Older ones, and those not yet known, are ignored.
    pub outputs: &'a [Output],
    /// The newest base vintage as of the issue time, sorted; empty if there is none.
    pub base: &'a [BaseRow],
    /// Every notice, in any order.
    pub outages: &'a [Outage],
}

impl<'a> Inputs<'a> {
    pub fn new(outputs: &'a [Output], base: &'a [BaseRow], outages: &'a [Outage]) -> Self {
        Self { outputs, base, outages }
    }
}

/// A [`Vintage`], and what holds the plant back in each of its rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    pub vintage: Vintage,
    /// One for each row.
    pub details: Vec<RowDetail>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RowDetail {
    /// The mean with no restriction.
    pub potential_mw: f64,
    /// The restriction that is expected to take most of it.
    pub restriction: Option<Cause>,
    pub cut_out_chance: f64,
}

/// One site's forecast as issued at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Vintage {
    pub issued_at: DateTime<Utc>,
    /// The end of the newest output of the last [`HISTORY`], however stale.
    pub telemetry_through: Option<DateTime<Utc>>,
    /// Consecutive periods, from the one that contains `issued_at`.
    pub rows: Vec<ForecastRow>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForecastRow {
    pub period: Period,
    /// Expected export, after outages and limits.
    pub mean_mw: f64,
    /// At [`crate::QUANTILES`], in order, from zero to `available_mw`.
    pub quantiles_mw: [f64; 7],
    /// The weather-only potential of the whole plant; climatology where there is no weather.
    pub base_mw: f64,
    /// The two corrections to `base_mw`. Availability and clipping come after them.
    pub bias_mw: f64,
    pub persistence_mw: f64,
    /// The most that can be exported.
    pub available_mw: f64,
    pub basis: Basis,
    pub nwp_init_at: Option<DateTime<Utc>>,
}

impl ForecastRow {
    pub fn energy_mwh(&self) -> f64 {
        self.mean_mw * self.period.hours()
    }
}

/// Forecasts every period that starts less than `horizon` after `issued_at`. With no `horizon`, that is to
/// the end of the weather, and at least [`CORRECTION_HORIZON`]. The horizon changes no row's values.
pub fn forecast(
    site: &Site,
    market: &Market,
    issued_at: DateTime<Utc>,
    inputs: &Inputs,
    correction: &Correction,
    horizon: Option<TimeDelta>,
) -> Forecast {
    static UNTRAINED: LazyLock<Correction> = LazyLock::new(Correction::default);
    let correction = if correction.suits(site) { correction } else { &UNTRAINED };
    let since = issued_at - HISTORY;
    let base: &[BaseRow] =
        if inputs.base.iter().all(|row| row.period.nwp_init_at <= issued_at) { inputs.base } else { &[] };
    let until = match horizon {
        Some(horizon) => issued_at + horizon.min(WEATHER_REACH),
        None => base.last().map_or(issued_at, |last| last.period.end).max(issued_at + CORRECTION_HORIZON),
    };

    let is_known = |output: &&Output| output.start >= since && output.known_at.max(output.end) <= issued_at;
    let mut outputs: Vec<_> =
        overlapping(inputs.outputs, since, issued_at).iter().filter(is_known).copied().collect();
    carry_over_lag(&mut outputs);
    let telemetry_through = outputs.last().map(|last| last.end);
    let is_fresh = is_fresh(&outputs, issued_at);
    let plan = OutagePlan::new(site, inputs.outages, since, issued_at);
    let series = to_series(site, base);
    let shortfalls = Shortfalls::find(&plan, &outputs, &series);
    let shows_weather = |output: &&Output| is_fresh && !shortfalls.covers(output.start.timestamp());
    let readings: Vec<_> = outputs.iter().filter(shows_weather).filter_map(|o| potential(&plan, o)).collect();

    let weather = CorrectedSeries::new(series, &readings, correction.corrector(Source::Weather));
    let climatology = LazyCell::new(|| {
        let series = correction.climatology(site).series(site, market, since, until + BASELINE_MARGIN);
        CorrectedSeries::new(series, &readings, correction.corrector(Source::Climatology))
    });
    if site.kind().needs_daylight() {
        outputs.retain(|output| {
            let (start, end) = (output.start.timestamp(), output.end.timestamp());
            let baseline = weather.series.over(start, end);
            baseline.map_or_else(|| site.clear_power(start, end), |baseline| baseline.clear) >= WAKING_LIGHT
        });
    }
    let restrictions = Restrictions::new(&plan, &outputs, &weather.series, &shortfalls);

    let periods = market.periods_from(issued_at).take_while(|period| period.start < until);
    let period_count = (until - issued_at).num_seconds() / market.period_length().num_seconds() + 2;
    let mut rows = Vec::with_capacity(period_count.max(0) as usize);
    let mut details = Vec::with_capacity(rows.capacity());
    let mut base_ahead = base;
    rows.extend(periods.map(|period| {
        let from_weather = weather.estimate(&period);
        let basis = match (from_weather.is_some(), is_fresh) {
            (true, true) => Basis::Corrected,
            (true, false) => Basis::NwpOnly,
            (false, true) => Basis::PersistenceOnly,
            (false, false) => Basis::Climatology,
        };
        base_ahead = &base_ahead[base_ahead.iter().take_while(|b| b.period.end <= period.start).count()..];
        let source = from_weather.and(base_ahead.first());
        let (base, estimate) = from_weather.or_else(|| climatology.estimate(&period)).unwrap_or_default();
        let export = restrictions.export(period.start, period.end, &estimate);
        let capacity_mw = site.capacity_at(period.start);
        let (restriction, cut_out_chance) = (export.cause, export.cut_out_chance);
        details.push(RowDetail { potential_mw: estimate.mean * capacity_mw, restriction, cut_out_chance });
        let running_mw = capacity_mw * (1.0 - source.map_or(0.0, |source| f64::from(source.cut_out_chance)));
        ForecastRow {
            period,
            mean_mw: export.mean_mw,
            quantiles_mw: export.quantiles_mw,
            base_mw: base * running_mw,
            bias_mw: estimate.bias * running_mw,
            persistence_mw: estimate.persistence * running_mw,
            available_mw: export.available_mw,
            basis,
            nwp_init_at: source.map(|source| source.period.nwp_init_at),
        }
    }));
    Forecast { vintage: Vintage { issued_at, telemetry_through, rows }, details }
}

/// Telemetry is stale once the next reading is more than [`TELEMETRY_GRACE`] overdue.
fn is_fresh(outputs: &[Output], issued_at: DateTime<Utc>) -> bool {
    outputs.last().is_some_and(|last| issued_at - last.end <= (last.end - last.start) + TELEMETRY_GRACE)
}

/// A baseline, with the telemetry and the model that correct it.
struct CorrectedSeries<'a> {
    series: Series,
    readings: &'a [Potential],
    recent: Option<Recent>,
    corrector: &'a Corrector,
}

impl<'a> CorrectedSeries<'a> {
    fn new(series: Series, readings: &'a [Potential], corrector: &'a Corrector) -> Self {
        Self { recent: Recent::new(readings, &series), series, readings, corrector }
    }

    /// The base and its correction; `None` if the series does not cover `period`.
    fn estimate(&self, period: &Period) -> Option<(f64, Estimate)> {
        let (start, end) = (period.start.timestamp(), period.end.timestamp());
        let whole = Target::new(&self.series, self.recent.as_ref(), start, end)?;
        let Some(through) = self.recent.map(|recent| recent.through).filter(|t| (start + 1..end).contains(t))
        else {
            return Some((whole.baseline.base, self.corrector.estimate(&whole)));
        };
        // Part of this period is already measured, so only the rest is uncertain.
        let measured = self.readings.iter().rev().take_while(|reading| reading.end > start);
        let (sum, seconds) = measured.fold((0.0, 0.0), |(sum, seconds), reading| {
            let overlap_s = (reading.end - reading.start.max(start)) as f64;
            (sum + overlap_s * reading.value.min(1.0), seconds + overlap_s)
        });
        let rest = self.corrector.estimate(&Target::new(&self.series, self.recent.as_ref(), through, end)?);
        let rest_share = (end - through) as f64 / (end - start) as f64;
        let mix = |value: f64| rest_share * value + (1.0 - rest_share) * sum / seconds;
        let (mean, bias) = (mix(rest.mean), rest_share * rest.bias);
        let persistence = mean - whole.baseline.base - bias;
        Some((whole.baseline.base, Estimate { mean, quantiles: rest.quantiles.map(mix), bias, persistence }))
    }
}
