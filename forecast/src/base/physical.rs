//! What physics makes of one weather model, period by period, with the features that learning then sees.

use chrono::{DateTime, Utc};

use super::features::{self, Features, Windows};
use super::power::{Power, PowerModel};
use crate::features::to_f32;
use crate::market::Period;
use crate::time::{DAY_S, HOUR_S};
use crate::weather::merged::MergedRuns;

/// One weather model's forecast of one period, before learning.
#[derive(Clone, Debug)]
pub(crate) struct PhysicalForecast {
    /// Of the newest run that went into it.
    pub init_at: DateTime<Utc>,
    pub power: Power,
    /// All zero in the dark, where nothing is learned or corrected.
    pub features: Features,
}

/// One period, and each weather model's forecast of it.
pub(crate) struct PeriodForecasts<'a> {
    pub period: Period,
    pub by_model: Vec<(&'a str, PhysicalForecast)>,
}

/// One weather model's merged runs, with the power in each slot.
pub(super) struct PhysicalSeries<'a> {
    weather: MergedRuns<'a>,
    power: Vec<Option<Power>>,
    longitude: f64,
}

impl<'a> PhysicalSeries<'a> {
    pub fn new(weather: MergedRuns<'a>, model: &PowerModel, longitude: f64) -> Self {
        let slots = weather.values.iter().zip(weather.first_slot..);
        let power = slots.map(|(values, slot)| model.power(values, weather.grid.sky(slot))).collect();
        Self { weather, power, longitude }
    }

    /// `None` unless the weather covers all of `start` to `end`, which are Unix seconds.
    pub fn forecast(&self, start: i64, end: i64) -> Option<PhysicalForecast> {
        let index = |time| self.weather.grid.slot(time) - self.weather.first_slot;
        let slots = index(start)..index(end - 1) + 1;
        let count = (slots.end - slots.start) as f64;
        let (mut init_at, mut power) = (DateTime::<Utc>::MIN_UTC, Power::default());
        for slot in slots.clone() {
            let slot = usize::try_from(slot).ok()?;
            let part = (*self.power.get(slot)?)?;
            init_at = init_at.max(self.weather.init_at[slot]?);
            power.physical += part.physical / count;
            power.running += part.running / count;
            power.clear += part.clear / count;
        }
        if power.clear <= 0.0 {
            return Some(PhysicalForecast { init_at, power, features: [0.0; features::COUNT] });
        }
        let solar_time_days =
            ((start + end) as f64 / 2.0 / DAY_S as f64 + self.longitude / 360.0).rem_euclid(1.0);
        let run_age_h = (start - init_at.timestamp()) as f64 / HOUR_S as f64;
        let values =
            features::compute(&Windows::new(&self.weather, slots), &power, solar_time_days, run_age_h);
        Some(PhysicalForecast { init_at, power, features: to_f32(values) })
    }
}
