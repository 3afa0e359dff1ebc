//! One weather model as it stood at a time: its runs merged, newest first, and read out per period.

use std::f64::consts::TAU;
use std::ops::Range;

use chrono::{DateTime, Utc};

use super::weather::{
    DRIVE, FROM_EAST, FROM_NORTH, Grid, MISSING, PRESSURE_HPA, TEMPERATURE_C, Track, Values,
};
use crate::physics::solar::{self, USUAL_AIR_C};
use crate::physics::wind::{FarmCurve, density_at_hub_kgm3, standard_speed_ms};
use crate::plant::{Plant, SolarPlant};
use crate::site::Site;
use crate::time::HOUR_S;

/// A hole in the instants up to this long, such as that between two runs, is bridged by a line.
const LONGEST_BRIDGE_S: i64 = 3 * HOUR_S;
/// How far from a period its features look.
pub(super) const CONTEXT_S: i64 = 12 * HOUR_S + 2 * LONGEST_BRIDGE_S;
pub(crate) const FEATURES: usize = 26;

pub(super) enum Physics {
    Wind { curve: FarmCurve, hub_height_m: f64 },
    Solar(SolarPlant),
}

impl Physics {
    pub fn new(site: &Site) -> Self {
        match &site.plant {
            Plant::Wind(plant) => {
                Self::Wind { curve: FarmCurve::new(plant), hub_height_m: plant.hub_height_m }
            }
            Plant::Solar(plant) => Self::Solar(*plant),
        }
    }
}

/// What one weather model says of one period. Powers are shares of capacity.
#[derive(Clone, Debug)]
pub(crate) struct Prospect {
    pub init_at: DateTime<Utc>,
    /// Physical power if no turbine cuts out.
    pub physical: f64,
    /// Share of turbines that have not cut out.
    pub running: f64,
    /// Power under a clear sky; 1 for wind.
    pub clear: f64,
    pub features: [f32; FEATURES],
}

/// Running totals, for a weighted mean over any slots in constant time.
struct Totals(Vec<(f64, f64)>);

impl Totals {
    fn new(values_and_weights: impl Iterator<Item = (f64, f64)>) -> Self {
        let totals = values_and_weights.scan((0.0, 0.0), |total, (value, weight)| {
            if !value.is_nan() {
                *total = (total.0 + value, total.1 + weight);
            }
            Some(*total)
        });
        Self([(0.0, 0.0)].into_iter().chain(totals).collect())
    }

    /// The mean, drawn towards `prior` as if that had been seen with `prior_weight`.
    fn mean(&self, slots: Range<i64>, prior: f64, prior_weight: f64) -> f64 {
        let at = |slot: i64| self.0[slot.clamp(0, self.0.len() as i64 - 1) as usize];
        let (from, to) = (at(slots.start), at(slots.end));
        (to.0 - from.0 + prior * prior_weight) / (to.1 - from.1 + prior_weight)
    }
}

pub(super) struct View<'a> {
    grid: &'a Grid,
    first: i64,
    is_solar: bool,
    /// Per slot with weather: its run's start, physical power, share running and clear-sky power.
    slots: Vec<Option<(DateTime<Utc>, [f64; 3])>>,
    /// Wind speed, or the clear-sky index.
    drive: Totals,
    squared_drive: Totals,
    /// The same from the runs that the newest replaced.
    older_drive: Totals,
    from_east: Totals,
    from_north: Totals,
    temperature_c: Totals,
}

impl<'a> View<'a> {
    /// `tracks` are newest first.
    pub fn new(grid: &'a Grid, physics: &Physics, tracks: &[&Track], span: Range<i64>) -> Self {
        let is_solar = matches!(physics, Physics::Solar(_));
        let length = (span.end - span.start).max(0) as usize;
        let mut values = vec![MISSING; length];
        let mut init_at = vec![None; length];
        let mut older = vec![(0.0, 0.0); length];
        for track in tracks {
            for slot in track.slots().start.max(span.start)..track.slots().end.min(span.end) {
                let (index, offered) = ((slot - span.start) as usize, track.at(slot));
                if !offered[DRIVE].is_nan() {
                    if init_at[index].is_some() {
                        older[index] = (older[index].0 + f64::from(offered[DRIVE]), older[index].1 + 1.0);
                    }
                    init_at[index].get_or_insert(track.run.init_at);
                }
                for (value, offered) in values[index].iter_mut().zip(offered).filter(|(v, _)| v.is_nan()) {
                    *value = *offered;
                }
            }
        }
        for field in (0..MISSING.len()).filter(|field| !is_solar || *field != DRIVE) {
            bridge(&mut values, field, (LONGEST_BRIDGE_S / grid.slot_s) as usize);
        }
        if !is_solar {
            // From instants to means over slots.
            for index in 0..length {
                let next = values.get(index + 1).map_or(f32::NAN, |next| next[DRIVE]);
                values[index][DRIVE] = (values[index][DRIVE] + next) / 2.0;
            }
        }

        let mut last_init_at = None;
        let slots = span.clone().zip(&values).zip(init_at).map(|((slot, values), init_at)| {
            last_init_at = init_at.or(last_init_at);
            Some((last_init_at?, power(grid, physics, slot, values)?))
        });
        let weights = || span.clone().map(|slot| grid.sky(slot).map_or(1.0, |sky| sky.clear_ghi_wm2));
        let field = |field: usize| values.iter().map(move |values| f64::from(values[field]));
        let older =
            older.iter().zip(field(DRIVE)).map(|(old, new)| if old.1 > 0.0 { old.0 / old.1 } else { new });
        Self {
            grid,
            first: span.start,
            is_solar,
            slots: slots.collect(),
            drive: Totals::new(field(DRIVE).zip(weights())),
            squared_drive: Totals::new(field(DRIVE).zip(weights()).map(|(v, w)| (v * v / w.max(1.0), w))),
            older_drive: Totals::new(older.zip(weights())),
            from_east: Totals::new(field(FROM_EAST).map(|value| (value, 1.0))),
            from_north: Totals::new(field(FROM_NORTH).map(|value| (value, 1.0))),
            temperature_c: Totals::new(field(TEMPERATURE_C).map(|value| (value, 1.0))),
        }
    }

    /// `None` unless the weather covers all of `start` to `end`.
    pub fn prospect(&self, longitude: f64, start: i64, end: i64) -> Option<Prospect> {
        let own = self.grid.slot(start) - self.first..self.grid.slot(end - 1) + 1 - self.first;
        let slots = self.slots.get(usize::try_from(own.start).ok()?..usize::try_from(own.end).ok()?)?;
        let (mut init_at, mut powers) = (DateTime::<Utc>::MIN_UTC, [0.0; 3]);
        for slot in slots {
            let (slot_init_at, slot_powers) = (*slot)?;
            init_at = init_at.max(slot_init_at);
            powers = std::array::from_fn(|i| powers[i] + slot_powers[i] / slots.len() as f64);
        }
        let [physical, running, clear] = powers;

        let per_hour = HOUR_S / self.grid.slot_s;
        let middle = (own.start + own.end) / 2;
        let hours = |from: f64, to: f64| {
            middle + (from * per_hour as f64) as i64..middle + (to * per_hour as f64) as i64
        };
        // Where there is little light or no weather, a window takes after the period itself.
        let prior_weight = if self.is_solar { 10.0 * per_hour as f64 } else { 1e-3 };
        let day = self.drive.mean(hours(-12.0, 12.0), 0.0, 1e-3);
        let drive = self.drive.mean(own.clone(), day, prior_weight * slots.len() as f64 / per_hour as f64);
        let around = |from: f64, to: f64| self.drive.mean(hours(from, to), drive, prior_weight);
        let older = |slots: Range<i64>| self.older_drive.mean(slots, drive, prior_weight);
        let plain = |totals: &Totals, slots: Range<i64>| totals.mean(slots, 0.0, 1e-6);
        let squared = self.squared_drive.mean(hours(-3.0, 3.0), drive * drive, prior_weight);
        let temperature_c = self.temperature_c.mean(own.clone(), USUAL_AIR_C, 1e-6);
        let warmer_than =
            |from, to| temperature_c - self.temperature_c.mean(hours(from, to), temperature_c, 1e-6);
        let solar_day = ((start + end) as f64 / 2.0 / 86_400.0 + longitude / 360.0).rem_euclid(1.0);
        let (east, north) = (plain(&self.from_east, own.clone()), plain(&self.from_north, own.clone()));
        let features = [
            drive,
            around(-1.5, 1.5),
            around(-3.0, 3.0),
            around(-6.0, 6.0),
            day,
            around(-1.5, -0.5),
            around(0.5, 1.5),
            around(-3.5, -1.5),
            around(1.5, 3.5),
            around(-8.0, -3.5),
            around(3.5, 8.0),
            around(0.0, 3.0) - around(-3.0, 0.0),
            (squared - around(-3.0, 3.0).powi(2)).max(0.0).sqrt(),
            older(hours(-1.5, 1.5)),
            (older(hours(-2.0, 2.0)) + around(-2.0, 2.0)) / 2.0,
            physical,
            clear,
            east,
            north,
            plain(&self.from_east, hours(-4.0, 4.0)),
            plain(&self.from_north, hours(-4.0, 4.0)),
            temperature_c,
            warmer_than(-12.0, 12.0),
            (TAU * solar_day).sin(),
            (TAU * solar_day).cos(),
            (start - init_at.timestamp()) as f64 / HOUR_S as f64,
        ];
        Some(Prospect { init_at, physical, running, clear, features: features.map(|value| value as f32) })
    }
}

/// Physical power, share running and clear-sky power in one slot.
fn power(grid: &Grid, physics: &Physics, slot: i64, values: &Values) -> Option<[f64; 3]> {
    let known = |field: usize| Some(f64::from(values[field])).filter(|value| !value.is_nan());
    let (drive, air_c) = (known(DRIVE)?, known(TEMPERATURE_C).unwrap_or(USUAL_AIR_C));
    Some(match physics {
        Physics::Wind { curve, hub_height_m } => {
            let density = density_at_hub_kgm3(air_c, known(PRESSURE_HPA).unwrap_or(1013.25), *hub_height_m);
            [curve.power(standard_speed_ms(drive, density)), curve.running(drive), 1.0]
        }
        Physics::Solar(plant) => {
            let sky = grid.sky(slot)?;
            [solar::power(plant, &sky.facing, drive, air_c), 1.0, sky.clear_power]
        }
    })
}

fn bridge(values: &mut [Values], field: usize, longest_slots: usize) {
    let mut last_known = None;
    for index in 0..values.len() {
        let to = values[index][field];
        if to.is_nan() {
            continue;
        }
        if let Some(last) = last_known.replace(index).filter(|last| index - last <= longest_slots) {
            let from = values[last][field];
            for (step, missing) in values[last..index].iter_mut().enumerate().skip(1) {
                missing[field] = from + (to - from) * step as f32 / (index - last) as f32;
            }
        }
    }
}
