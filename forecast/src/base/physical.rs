//! What physics makes of one weather model, period by period, with the features that learning then sees.

use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::features::{self, Features, Windows};
use super::power::{Power, PowerModel};
use super::snow_and_ice::{self, Cover};
use crate::baseline::Hazards;
use crate::features::to_f32;
use crate::market::Period;
use crate::time::{DAY_S, HOUR_S, YEAR_S};
use crate::weather::fields::Field;
use crate::weather::further::MergedFurther;
use crate::weather::merged::MergedRuns;

/// One weather model's forecast of one period, before learning.
#[derive(Clone, Debug)]
pub(crate) struct PhysicalForecast {
    /// Of the newest run that went into it.
    pub init_at: DateTime<Utc>,
    pub power: Power,
    /// All zero in the dark, where nothing is learned or corrected.
    pub features: Features,
    pub hazards: Hazards,
    /// The period's middle in Unix seconds, and the further weather around it.
    pub middle: i64,
    pub further: Arc<MergedFurther>,
}

/// One period, and each weather model's forecast of it.
pub(crate) struct PeriodForecasts<'a> {
    pub period: Period,
    pub by_model: Vec<(&'a str, PhysicalForecast)>,
}

/// One weather model's merged runs, with the power in each slot.
pub(super) struct PhysicalSeries<'a> {
    weather: MergedRuns<'a>,
    further: Arc<MergedFurther>,
    power: Vec<Option<Power>>,
    /// Empty if the weather tells nothing of snow or ice.
    cover: Vec<Option<Cover>>,
    longitude: f64,
}

impl<'a> PhysicalSeries<'a> {
    pub fn new(weather: MergedRuns<'a>, further: MergedFurther, model: &PowerModel, longitude: f64) -> Self {
        let slots = weather.values.iter().zip(weather.first_slot..);
        let power = slots.map(|(values, slot)| model.power(values, weather.grid.sky(slot))).collect();
        let cover = snow_and_ice::by_slot(model, &weather, &further);
        Self { weather, further: Arc::new(further), power, cover, longitude }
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
        let middle = (start + end) / 2;
        let cover = self.cover.get(index(middle) as usize).copied().flatten();
        let hazards = Hazards {
            cut_out_chance: (1.0 - power.running).max(0.0) as f32,
            snow_or_ice_chance: cover.map(|cover| cover.chance as f32),
            snow_or_ice_loss: cover.map_or(0.0, |cover| cover.loss as f32),
            air_c: self.weather.values[index(middle) as usize].get(Field::TemperatureC).map(|c| c as f32),
        };
        let further = self.further.clone();
        let in_the_dark =
            PhysicalForecast { init_at, power, features: [0.0; features::COUNT], hazards, middle, further };
        if power.clear <= 0.0 {
            return Some(in_the_dark);
        }
        let solar_time_days =
            ((start + end) as f64 / 2.0 / DAY_S as f64 + self.longitude / 360.0).rem_euclid(1.0);
        let run_age_h = (start - init_at.timestamp()) as f64 / HOUR_S as f64;
        let values = features::compute(
            &Windows::new(&self.weather, slots),
            &power,
            solar_time_days,
            run_age_h,
            middle as f64 / YEAR_S,
        );
        Some(PhysicalForecast { features: to_f32(values), ..in_the_dark })
    }
}
