//! Weather runs, put on one time grid so that they can fill each other's gaps.

use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};

use crate::market::Market;
use crate::math::share;
use crate::physics::solar::{Facing, clear_sky_power};
use crate::physics::wind::speed_at_hub_ms;
use crate::plant::Plant;
use crate::site::Site;
use crate::time::{HOUR_S, RUN_LOOKBACK, WEATHER_REACH};

const LONGEST_STEP_S: i64 = 6 * HOUR_S;

#[derive(Clone, Debug, PartialEq)]
pub struct WeatherRun {
    pub model: String,
    pub init_at: DateTime<Utc>,
    pub available_at: DateTime<Utc>,
    /// In any order.
    pub points: Vec<WeatherPoint>,
}

/// A value that no weather has (such as -999) counts as missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WeatherPoint {
    pub valid_at: DateTime<Utc>,
    pub wind_speed_ms: Option<f64>,
    pub wind_direction_deg: Option<f64>,
    /// `None` is the hub height. Of several points at one time, that nearest the hub gives the wind.
    pub wind_height_m: Option<f64>,
    /// The mean over the step that ends at `valid_at`.
    pub ghi_wm2: Option<f64>,
    pub temperature_c: Option<f64>,
    /// At the ground.
    pub pressure_hpa: Option<f64>,
}

/// Indexes into [`Values`]. The drive is hub-height wind speed in m/s, or irradiance in W/m².
pub(super) const DRIVE: usize = 0;
pub(super) const FROM_EAST: usize = 1;
pub(super) const FROM_NORTH: usize = 2;
pub(super) const TEMPERATURE_C: usize = 3;
pub(super) const PRESSURE_HPA: usize = 4;
/// NaN is missing. Irradiance is the mean over a slot; the rest are instants at its start.
pub(super) type Values = [f32; 5];
pub(super) const MISSING: Values = [f32::NAN; 5];

pub(super) struct SkySlot {
    pub facing: Facing,
    pub clear_ghi_wm2: f64,
    pub clear_power: f64,
}

/// Time in slots counted from the Unix epoch, with the sun in each for a solar site.
pub(super) struct Grid {
    pub slot_s: i64,
    first: i64,
    sky: Vec<SkySlot>,
}

impl Grid {
    pub fn new(site: &Site, market: &Market, runs: &[&WeatherRun]) -> Self {
        let slot_s = if market.period_minutes.is_multiple_of(15) { 900 } else { 300 };
        let times = || runs.iter().flat_map(|run| points_in_reach(run)).map(|p| p.valid_at.timestamp());
        let first = (times().min().unwrap_or(0) - LONGEST_STEP_S).div_euclid(slot_s);
        let slots = first..=times().max().unwrap_or(0).div_euclid(slot_s);
        let sky = match &site.plant {
            Plant::Wind(_) => Vec::new(),
            Plant::Solar(plant) => slots
                .map(|slot| Facing::new(&plant.mount, site.sun(slot * slot_s + slot_s / 2)))
                .map(|facing| SkySlot {
                    facing,
                    clear_ghi_wm2: facing.sun.clear_sky_ghi_wm2(),
                    clear_power: clear_sky_power(plant, &facing),
                })
                .collect(),
        };
        Self { slot_s, first, sky }
    }

    pub fn slot(&self, unix_s: i64) -> i64 {
        unix_s.div_euclid(self.slot_s)
    }

    pub fn sky(&self, slot: i64) -> Option<&SkySlot> {
        self.sky.get(usize::try_from(slot - self.first).ok()?)
    }

    fn clear_ghi_wm2(&self, slot: i64) -> f64 {
        self.sky(slot).map_or(0.0, |sky| sky.clear_ghi_wm2)
    }
}

fn points_in_reach(run: &WeatherRun) -> impl Iterator<Item = &WeatherPoint> {
    let reach = run.available_at - RUN_LOOKBACK - TimeDelta::days(1)..=run.available_at + WEATHER_REACH;
    run.points.iter().filter(move |point| reach.contains(&point.valid_at))
}

/// One run on the grid.
pub(super) struct Track<'a> {
    pub run: &'a WeatherRun,
    first: i64,
    values: Vec<Values>,
}

impl<'a> Track<'a> {
    pub fn new(site: &Site, grid: &Grid, run: &'a WeatherRun) -> Self {
        let points = tidy_points(site, run);
        let steps = steps_s(&points);
        let (Some((first_s, _)), Some((last_s, _))) = (points.first(), points.last()) else {
            return Self { run, first: 0, values: Vec::new() };
        };
        let first = grid.slot(first_s - steps[0]);
        let mut track = Self { run, first, values: vec![MISSING; (grid.slot(*last_s) - first + 1) as usize] };
        for (index, (&(time, values), &step_s)) in points.iter().zip(&steps).enumerate() {
            let before = index.checked_sub(1).map(|i| points[i]).filter(|point| point.0 == time - step_s);
            for slot in grid.slot(time - step_s) + 1..=grid.slot(time) {
                let back = (time - slot * grid.slot_s) as f32 / step_s as f32;
                track.values[(slot - first) as usize] = match before {
                    _ if back == 0.0 => values,
                    Some((_, old)) => std::array::from_fn(|i| values[i] + back * (old[i] - values[i])),
                    None => MISSING,
                };
            }
        }
        if site.is_solar() {
            track.spread_irradiance(grid, &points, &steps);
        }
        track
    }

    /// Shares each step's energy among its slots as a clear sky would.
    fn spread_irradiance(&mut self, grid: &Grid, points: &[(i64, Values)], steps: &[i64]) {
        // Per slot: the clear-sky index summed over the seconds that have one, and those seconds.
        let mut known = vec![(0.0, 0); self.values.len()];
        for (&(end, values), step_s) in points.iter().zip(steps).filter(|(p, _)| !p.1[DRIVE].is_nan()) {
            let start = end - step_s;
            let overlaps = (grid.slot(start)..=grid.slot(end - 1))
                .map(|slot| (slot, end.min((slot + 1) * grid.slot_s) - start.max(slot * grid.slot_s)));
            let clear: f64 = overlaps.clone().map(|(slot, s)| grid.clear_ghi_wm2(slot) * s as f64).sum();
            // The cap keeps a step's twilight from being piled into its one sunlit slot.
            let index = share(f64::from(values[DRIVE]) * *step_s as f64, clear).min(5.0);
            for (slot, seconds) in overlaps {
                let total = &mut known[(slot - self.first) as usize];
                *total = (total.0 + index * seconds as f64, total.1 + seconds);
            }
        }
        let has_any = known.iter().any(|(_, seconds)| *seconds > 0);
        let end = points.last().map_or(0, |point| grid.slot(point.0));
        for ((slot, values), (index, seconds)) in (self.first..).zip(&mut self.values).zip(known) {
            values[DRIVE] = match grid.clear_ghi_wm2(slot) {
                clear_wm2 if seconds > 0 => (clear_wm2 * index / seconds as f64) as f32,
                0.0 if has_any && slot < end => 0.0,
                _ => f32::NAN,
            };
        }
    }

    pub fn slots(&self) -> Range<i64> {
        self.first..self.first + self.values.len() as i64
    }

    pub fn at(&self, slot: i64) -> &Values {
        &self.values[(slot - self.first) as usize]
    }
}

/// One set of values per time, in order.
fn tidy_points(site: &Site, run: &WeatherRun) -> Vec<(i64, Values)> {
    let within = |value: Option<f64>, low: f64, high: f64| {
        value.filter(|value| (low..=high).contains(value)).unwrap_or(f64::NAN)
    };
    let mut points: Vec<(i64, f64, Values)> = points_in_reach(run)
        .map(|point| {
            let (drive, from_hub_m) = match &site.plant {
                Plant::Solar(_) => (within(point.ghi_wm2, -20.0, 1500.0).clamp(0.0, 1500.0), 0.0),
                Plant::Wind(plant) => {
                    let height_m = within(point.wind_height_m.or(Some(plant.hub_height_m)), 1.0, 1000.0);
                    let speed_ms = within(point.wind_speed_ms, 0.0, 100.0);
                    (speed_at_hub_ms(speed_ms, height_m, plant.hub_height_m), height_m - plant.hub_height_m)
                }
            };
            let (east, north) = within(point.wind_direction_deg, -360.0, 360.0).to_radians().sin_cos();
            let temperature_c = within(point.temperature_c, -90.0, 65.0);
            let values = [drive, east, north, temperature_c, within(point.pressure_hpa, 400.0, 1100.0)];
            (point.valid_at.timestamp(), from_hub_m.abs(), values.map(|value| value as f32))
        })
        .collect();
    points.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2[DRIVE].total_cmp(&b.2[DRIVE])));
    let first_known = |same: &[(i64, f64, Values)], field: usize| {
        same.iter().map(|point| point.2[field]).find(|value| !value.is_nan()).unwrap_or(f32::NAN)
    };
    let by_time = points.chunk_by(|a, b| a.0 == b.0);
    by_time.map(|same| (same[0].0, std::array::from_fn(|field| first_known(same, field)))).collect()
}

/// The length of the step that ends at each point. A model's steps only grow, so an interval longer
/// than the next one is rows that are missing, and not a step.
fn steps_s(points: &[(i64, Values)]) -> Vec<i64> {
    let gap = |index: usize| Some(points.get(index)?.0 - points.get(index.checked_sub(1)?)?.0);
    let mut steps: Vec<i64> = Vec::with_capacity(points.len());
    for index in 0..points.len() {
        let step_s = match (steps.last().copied(), gap(index), gap(index + 1)) {
            (_, None, next) => next.into_iter().chain(gap(2)).min().unwrap_or(HOUR_S),
            (Some(last), Some(own), Some(next)) if own > next => own.min(last.max(next)),
            (Some(last), Some(own), None) if own > 3 * last => last,
            (_, Some(own), _) => own,
        };
        steps.push(step_s.min(LONGEST_STEP_S));
    }
    steps
}
