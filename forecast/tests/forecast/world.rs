//! Sites, weather and telemetry to test with.

use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};
use gatecast_forecast::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub type Time = DateTime<Utc>;

pub fn at(text: &str) -> Time {
    format!("{text}:00Z").parse().unwrap()
}

/// Hours from midnight UTC on 1 June 2025.
pub fn hour(hours: f64) -> Time {
    at("2025-06-01T00:00") + TimeDelta::seconds((hours * 3600.0).round() as i64)
}

pub fn day(days: i64) -> Time {
    hour(0.0) + TimeDelta::days(days)
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}

pub fn market(period_minutes: u32) -> Market {
    Market { id: "test".into(), timezone: chrono_tz::UTC, period_minutes, gates: Vec::new() }
}

/// Four turbines of 2 MW.
pub fn wind_farm() -> Site {
    Site {
        id: "hill".into(),
        latitude: 50.0,
        longitude: 0.0,
        capacity_mw: 8.0,
        capacity_changes: Vec::new(),
        assets: (1..=4).map(|n| Asset { id: format!("t{n}"), capacity_mw: 2.0 }).collect(),
        plant: Plant::Wind(WindPlant::default()),
    }
}

pub fn solar_farm(mount: Mount) -> Site {
    Site {
        id: "field".into(),
        assets: Vec::new(),
        plant: Plant::Solar(SolarPlant::new(mount)),
        ..wind_farm()
    }
}

pub const LEVEL: Mount = Mount::Fixed { tilt_deg: 0.0, azimuth_deg: 180.0 };

/// A run of 48 hourly points, available as it starts.
pub fn run(init_h: f64, point: impl Fn(f64) -> WeatherPoint) -> WeatherRun {
    let points =
        (0..=48).map(|h| init_h + f64::from(h)).map(|h| WeatherPoint { valid_at: hour(h), ..point(h) });
    WeatherRun {
        model: "a".into(),
        init_at: hour(init_h),
        available_at: hour(init_h),
        points: points.collect(),
    }
}

pub fn wind(speed_ms: f64) -> WeatherPoint {
    WeatherPoint { wind_speed_ms: Some(speed_ms), ..WeatherPoint::default() }
}

pub fn light(ghi_wm2: f64) -> WeatherPoint {
    WeatherPoint { ghi_wm2: Some(ghi_wm2), ..WeatherPoint::default() }
}

pub fn output(start: Time, minutes: i64, power_mw: f64) -> Output {
    let end = start + TimeDelta::minutes(minutes);
    Output {
        start,
        end,
        known_at: end,
        power_mw,
        available_mw: 8.0,
        limit_mw: None,
        curtailed: false,
        coverage: 1.0,
        has_both_levels: false,
    }
}

/// Ten-minute outputs.
pub fn steady(from_h: i32, to_h: i32, power_mw: f64) -> Vec<Output> {
    (from_h * 6..to_h * 6).map(|step| output(hour(f64::from(step) / 6.0), 10, power_mw)).collect()
}

pub fn notice(kind: OutageKind, from_h: f64, to_h: f64, available_mw: f64) -> Outage {
    let (start, end, known_at) = (hour(from_h), hour(to_h), hour(0.0));
    Outage {
        outage_id: "job".into(),
        asset_id: None,
        kind,
        start,
        end,
        available_mw,
        known_at,
        cancelled: false,
    }
}

/// An untrained forecast in quarter-hours.
pub fn issue(site: &Site, at_h: f64, outputs: &[Output], base: &[BasePeriod], outages: &[Outage]) -> Vintage {
    forecast(site, &market(15), hour(at_h), &Inputs { outputs, base, outages }, &Correction::default(), None)
}

/// The base vintage of a steady 8 m/s from hour 0 to 48, and its power.
pub fn breeze(site: &Site) -> (Vec<BasePeriod>, f64) {
    let base = base_forecast(site, &market(15), &[run(0.0, |_| wind(8.0))], hour(0.0), None);
    let power_mw = base[0].base_mw;
    (base, power_mw)
}

pub fn row_at(vintage: &Vintage, start_h: f64) -> &ForecastRow {
    vintage.rows.iter().find(|row| row.period.start == hour(start_h)).unwrap()
}

pub fn at_hour(forecast: &detailed::Forecast, start_h: f64) -> (ForecastRow, detailed::RowDetail) {
    let index = forecast.vintage.rows.iter().position(|row| row.period.start == hour(start_h)).unwrap();
    (forecast.vintage.rows[index], forecast.details[index])
}

/// The base of one run from hour 0 to 48, in quarter-hours.
pub fn base_of(site: &detailed::DetailedSite, point: impl Fn(f64) -> WeatherPoint) -> Vec<detailed::BaseRow> {
    detailed::base_forecast(site, &market(15), &[run(0.0, point)], &[], hour(0.0), None)
}

/// An untrained forecast in quarter-hours.
pub fn issue_in_detail(
    site: &detailed::DetailedSite,
    at_h: f64,
    inputs: &detailed::Inputs,
) -> detailed::Forecast {
    detailed::forecast(site, &market(15), hour(at_h), inputs, &Correction::default(), None)
}

/// A clear day, every day.
pub fn sunshine(hours: f64) -> WeatherPoint {
    light((850.0 * ((hours.rem_euclid(24.0) - 4.5) / 16.0 * std::f64::consts::PI).sin()).max(0.0))
}

#[track_caller]
pub fn assert_sound(vintage: &Vintage) {
    assert!(vintage.rows.windows(2).all(|pair| pair[0].period.end == pair[1].period.start));
    for row in &vintage.rows {
        let within = |mw: &f64| (0.0..=row.available_mw + 1e-9).contains(mw);
        assert!(
            row.quantiles_mw.is_sorted() && row.quantiles_mw.iter().all(within) && within(&row.mean_mw),
            "{row:?}"
        );
        assert!((row.base_mw + row.bias_mw + row.persistence_mw + row.available_mw).is_finite(), "{row:?}");
    }
}

/// A wind farm that gets a fifth less wind than is forecast, with errors that last a few hours.
#[derive(Clone)]
pub struct World {
    pub outputs: Vec<Output>,
    pub runs: Vec<WeatherRun>,
}

/// A series of unit variance that forgets in about `memory` steps.
pub fn wander(seed: u64, steps: usize, memory: f64) -> Vec<f64> {
    let (mut random, kept, mut value) = (StdRng::seed_from_u64(seed), 1.0 - 1.0 / memory, 0.0);
    let mut step = || {
        value = kept * value + (3.0 * (1.0 - kept * kept)).sqrt() * random.random_range(-1.0..1.0);
        value
    };
    (0..steps).map(|_| step()).collect()
}

impl World {
    pub fn new(days: usize, seed: u64) -> Self {
        Self::with_errors(days, seed, wander(seed + 1000, days * 48, 8.0).into_iter())
    }

    /// `errors` are of the wind, one for each half hour.
    pub fn with_errors(days: usize, seed: u64, errors: impl Iterator<Item = f64>) -> Self {
        let forecast_ms: Vec<_> =
            wander(seed, days * 24 + 50, 20.0).iter().map(|z| (9.0 + 3.0 * z).abs()).collect();
        let outputs = errors.enumerate().map(|(step, error)| {
            let along = 0.25 + 0.5 * (step % 2) as f64;
            let speed_ms = forecast_ms[step / 2] * (1.0 - along) + forecast_ms[step / 2 + 1] * along;
            output(
                hour(step as f64 / 2.0),
                30,
                8.0 / (1.0 + (0.7 * (8.5 - 0.8 * speed_ms - 0.7 * error)).exp()),
            )
        });
        let runs = (0..days * 2).map(|n| run(n as f64 * 12.0, |h| wind(forecast_ms[h as usize])));
        Self { outputs: outputs.collect(), runs: runs.collect() }
    }

    pub fn history(&self) -> History<'_> {
        History { outputs: &self.outputs, runs: &self.runs, outages: &[] }
    }

    pub fn fit(&self, site: &Site, now: Time) -> Model {
        match train(site, &market(30), &self.history(), now, None) {
            Training::Fitted { model, .. } => *model,
            other => panic!("not fitted: {other:?}"),
        }
    }

    /// The wind farm's scores with one model throughout.
    pub fn score(&self, model: Option<&Model>, from: Time, to: Time) -> Scorecard {
        let options = BacktestOptions { refit_every: None, model, ..BacktestOptions::new(from, to) };
        backtest::<()>(&wind_farm(), &market(30), &self.history(), &options, |_, _| Ok(())).unwrap()
    }
}

pub static WORLD: LazyLock<World> = LazyLock::new(|| World::new(80, 1));
/// Fitted on the first 40 days of [`WORLD`].
pub static MODEL: LazyLock<Model> = LazyLock::new(|| WORLD.fit(&wind_farm(), day(40)));
