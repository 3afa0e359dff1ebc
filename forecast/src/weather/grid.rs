//! Puts weather runs on one time grid, so that they can fill each other's gaps.

use std::ops::{Range, RangeInclusive};

use chrono::{DateTime, TimeDelta, Utc};

use super::fields::{Field, Values, WeatherPoint, WeatherRun, distance_from_hub_m};
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::math::share;
use crate::physics::solar::SunGeometry;
use crate::plant::Plant;
use crate::site::Site;
use crate::time::{HOUR_S, RUN_LOOKBACK, WEATHER_REACH};

/// Points further apart than this have a gap between them.
pub(super) const LONGEST_STEP_S: i64 = 6 * HOUR_S;
/// Keeps the twilight of a whole step from being piled into its one sunlit slot.
const MOST_CLEAR_SKY_INDEX: f64 = 5.0;

/// How [`Field::Resource`] is put on the grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resampling {
    /// Points are instants, joined by straight lines, like every other field.
    Linear,
    /// Points are means over their step, whose energy is shared out as a clear sky would share it.
    ClearSky,
}

/// The sun in the middle of one slot.
pub(crate) struct SkySlot {
    /// Of the site's own mount. Assets that differ have theirs.
    pub geometry: SunGeometry,
    pub clear_ghi_wm2: f64,
    pub clear_power: f64,
}

/// Time in equal slots, counted from the Unix epoch.
pub(crate) struct Grid {
    pub slot_s: i64,
    pub resampling: Resampling,
    first_slot: i64,
    /// Computed once for all runs. Empty for plant that does not use the sun.
    sky: Vec<SkySlot>,
}

impl Grid {
    pub fn new(site: &DetailedSite, market: &Market, runs: &[&WeatherRun]) -> Self {
        let slot_s = if market.period_minutes.is_multiple_of(15) { 900 } else { 300 };
        match &site.plant {
            Plant::Wind(_) => Self { slot_s, resampling: Resampling::Linear, first_slot: 0, sky: Vec::new() },
            Plant::Solar(plant) => {
                let times = || runs.iter().flat_map(|run| points_in_reach(run)).map(|p| p.valid_at);
                let first_slot =
                    (times().min().unwrap_or_default().timestamp() - LONGEST_STEP_S).div_euclid(slot_s);
                let last_slot = times().max().unwrap_or_default().timestamp().div_euclid(slot_s);
                let sky = (first_slot..=last_slot).map(|slot| {
                    let geometry = SunGeometry::new(&plant.mount, site.sun(slot * slot_s + slot_s / 2));
                    let clear_ghi_wm2 = geometry.sun.clear_sky_ghi_wm2();
                    SkySlot { geometry, clear_ghi_wm2, clear_power: site.clear_power_under(geometry.sun) }
                });
                Self { slot_s, resampling: Resampling::ClearSky, first_slot, sky: sky.collect() }
            }
        }
    }

    pub fn slot(&self, unix_s: i64) -> i64 {
        unix_s.div_euclid(self.slot_s)
    }

    pub fn slots_per_hour(&self) -> f64 {
        (HOUR_S / self.slot_s) as f64
    }

    pub fn sky(&self, slot: i64) -> Option<&SkySlot> {
        self.sky.get(usize::try_from(slot - self.first_slot).ok()?)
    }

    pub fn has_sky(&self) -> bool {
        self.resampling == Resampling::ClearSky
    }

    pub fn clear_ghi_wm2(&self, slot: i64) -> f64 {
        self.sky(slot).map_or(0.0, |sky| sky.clear_ghi_wm2)
    }
}

/// The times that a run is read for. Stray ones would make the grid huge.
pub(super) fn reach(available_at: DateTime<Utc>) -> RangeInclusive<DateTime<Utc>> {
    available_at - RUN_LOOKBACK - TimeDelta::days(1)..=available_at + WEATHER_REACH
}

fn points_in_reach(run: &WeatherRun) -> impl Iterator<Item = &WeatherPoint> {
    let reach = reach(run.available_at);
    run.points.iter().filter(move |point| reach.contains(&point.valid_at))
}

/// One run on the grid. Values are instants at a slot's start, except that a resource with
/// [`Resampling::ClearSky`] is the mean over the slot.
pub(crate) struct GriddedRun<'a> {
    pub run: &'a WeatherRun,
    first_slot: i64,
    values: Vec<Values>,
}

impl<'a> GriddedRun<'a> {
    pub fn new(site: &Site, grid: &Grid, run: &'a WeatherRun) -> Self {
        let points = values_by_time(site, run);
        let steps = steps_s(&points);
        let (Some((first_s, _)), Some((last_s, _))) = (points.first(), points.last()) else {
            return Self { run, first_slot: 0, values: Vec::new() };
        };
        let first_slot = grid.slot(first_s - steps[0]);
        let length = (grid.slot(*last_s) - first_slot + 1) as usize;
        let mut gridded = Self { run, first_slot, values: vec![Values::MISSING; length] };
        for (index, (&(time, values), &step_s)) in points.iter().zip(&steps).enumerate() {
            let previous = index.checked_sub(1).map(|i| points[i]).filter(|point| point.0 == time - step_s);
            for slot in grid.slot(time - step_s) + 1..=grid.slot(time) {
                let back = (time - slot * grid.slot_s) as f32 / step_s as f32;
                gridded.values[(slot - first_slot) as usize] = match previous {
                    _ if back == 0.0 => values,
                    Some((_, previous)) => values.towards(&previous, back),
                    None => Values::MISSING,
                };
            }
        }
        match grid.resampling {
            Resampling::Linear => {}
            Resampling::ClearSky => gridded.share_out_irradiance(grid, &points, &steps),
        }
        gridded
    }

    fn share_out_irradiance(&mut self, grid: &Grid, points: &[(i64, Values)], steps: &[i64]) {
        // Per slot: the clear-sky index summed over the seconds that have one, and those seconds.
        let mut known = vec![(0.0, 0); self.values.len()];
        for (&(end, values), step_s) in points.iter().zip(steps) {
            let Some(ghi_wm2) = values.get(Field::Resource) else { continue };
            let start = end - step_s;
            let overlaps = (grid.slot(start)..=grid.slot(end - 1))
                .map(|slot| (slot, end.min((slot + 1) * grid.slot_s) - start.max(slot * grid.slot_s)));
            let clear: f64 = overlaps.clone().map(|(slot, s)| grid.clear_ghi_wm2(slot) * s as f64).sum();
            let index = share(ghi_wm2 * *step_s as f64, clear).min(MOST_CLEAR_SKY_INDEX);
            for (slot, seconds) in overlaps {
                let total = &mut known[(slot - self.first_slot) as usize];
                *total = (total.0 + index * seconds as f64, total.1 + seconds);
            }
        }
        let has_any = known.iter().any(|(_, seconds)| *seconds > 0);
        let end = points.last().map_or(0, |point| grid.slot(point.0));
        for ((slot, values), (index, seconds)) in (self.first_slot..).zip(&mut self.values).zip(known) {
            values[Field::Resource] = match grid.clear_ghi_wm2(slot) {
                clear_wm2 if seconds > 0 => (clear_wm2 * index / seconds as f64) as f32,
                // Some sources leave out the night.
                0.0 if has_any && slot < end => 0.0,
                _ => f32::NAN,
            };
        }
    }

    pub fn slots(&self) -> Range<i64> {
        self.first_slot..self.first_slot + self.values.len() as i64
    }

    pub fn at(&self, slot: i64) -> &Values {
        &self.values[(slot - self.first_slot) as usize]
    }
}

/// One set of values for each time, in order. Each field comes from the point nearest the hub that has it.
pub(super) fn values_by_time(site: &Site, run: &WeatherRun) -> Vec<(i64, Values)> {
    struct Point {
        unix_s: i64,
        from_hub_m: f64,
        values: Values,
    }
    let mut points = Vec::with_capacity(run.points.len());
    points.extend(points_in_reach(run).map(|point| Point {
        unix_s: point.valid_at.timestamp(),
        from_hub_m: distance_from_hub_m(point, &site.plant),
        values: Values::read(point, &site.plant),
    }));
    // The last key makes the result independent of the points' order.
    points.sort_by(|a, b| {
        (a.unix_s.cmp(&b.unix_s))
            .then(a.from_hub_m.total_cmp(&b.from_hub_m))
            .then(a.values[Field::Resource].total_cmp(&b.values[Field::Resource]))
    });
    points.dedup_by(|later, kept| {
        let is_same_time = later.unix_s == kept.unix_s;
        if is_same_time {
            kept.values.fill_from(&later.values);
        }
        is_same_time
    });
    points.iter().map(|point| (point.unix_s, point.values)).collect()
}

/// The length of the step that ends at each point. A weather model's steps only grow with lead time, so
/// an interval that is longer than the next one means that rows are missing.
pub(super) fn steps_s<T>(points: &[(i64, T)]) -> Vec<i64> {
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
