//! The chance of snow on modules or ice on blades, from the weather alone.

use super::power::PowerModel;
use crate::physics::snow::{COVERING_CM_PER_H, SnowStep, coverage, thaw_per_h};
use crate::physics::solar::plane_of_array_wm2;
use crate::plant::{Plant, SolarPlant};
use crate::weather::fields::Field;
use crate::weather::further::{HUMIDITY_PERCENT, MergedFurther, PRECIPITATION_MM, SNOW_DEPTH_M, SNOWFALL_CM};
use crate::weather::merged::MergedRuns;

/// How often the modules are as covered as the snow model says. Forecasts smooth snowfall out, so a rate far
/// below the model's threshold counts too, for less.
const HEAVY_SNOW_CHANCE: f64 = 0.7;
const LIGHT_SNOW_CHANCE: f64 = 0.3;
const LIGHT_SNOW_CM_PER_H: f64 = 0.1;
/// Where a source gives no snowfall, precipitation at or below this temperature is snow, at 1 cm for each mm.
const SNOWING_C: f64 = 0.5;

/// Freezing fog: air this humid, and cold enough to freeze while it still holds liquid water.
const FOG_PERCENT: f64 = 95.0;
const ICING_C: std::ops::RangeInclusive<f64> = -20.0..=0.0;
/// Freezing fog makes ice this likely at most, with this time constant.
const MOST_ICE_CHANCE: f64 = 0.35;
const ICING_H: f64 = 3.0;
const ICE_LOSS: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub(super) struct Cover {
    pub chance: f64,
    /// The share of output that it would take.
    pub loss: f64,
}

/// `None` where the weather has never had the fields that tell. The plant is clean where the weather starts.
pub(super) fn by_slot(
    model: &PowerModel,
    weather: &MergedRuns,
    further: &MergedFurther,
) -> Vec<Option<Cover>> {
    let has = |name: &str| further.fields.contains_key(name);
    match &model.plant {
        Plant::Solar(plant) if has(SNOWFALL_CM) || has(PRECIPITATION_MM) => snow(plant, weather, further),
        Plant::Wind(_) if has(HUMIDITY_PERCENT) => ice(weather, further),
        Plant::Solar(_) | Plant::Wind(_) => Vec::new(),
    }
}

fn snow(plant: &SolarPlant, weather: &MergedRuns, further: &MergedFurther) -> Vec<Option<Cover>> {
    let (mut heavy, mut light) = (0.0, 0.0);
    let covers = weather.values.iter().zip(weather.first_slot..).map(|(values, slot)| {
        let field = |name| further.during(name, slot * weather.grid.slot_s);
        let (air_c, sky) = (values.get(Field::TemperatureC)?, weather.grid.sky(slot)?);
        let of_precipitation = || field(PRECIPITATION_MM).filter(|_| air_c <= SNOWING_C);
        let ghi_wm2 = values.get(Field::Resource).unwrap_or(0.0);
        let (beam_wm2, diffuse_wm2) = plane_of_array_wm2(ghi_wm2, &sky.geometry, plant.albedo);
        let step = SnowStep {
            hours: 1.0 / weather.grid.slots_per_hour(),
            snowfall_cm_per_h: field(SNOWFALL_CM).or_else(of_precipitation).unwrap_or(0.0),
            snow_depth_m: field(SNOW_DEPTH_M),
            air_c,
            plane_wm2: beam_wm2 + diffuse_wm2,
            sin_tilt: (1.0 - sky.geometry.cos_tilt.powi(2)).max(0.0).sqrt(),
        };
        // Nothing slides off level modules, but it does melt.
        let unmelted = 1.0 - (thaw_per_h(air_c) - thaw_per_h(0.0)) * step.hours;
        heavy = coverage(heavy * unmelted.max(0.0), &step, COVERING_CM_PER_H);
        light = coverage(light * unmelted.max(0.0), &step, LIGHT_SNOW_CM_PER_H);
        Some(match (heavy > 0.0, light > 0.0) {
            (true, _) => Cover {
                chance: LIGHT_SNOW_CHANCE + (HEAVY_SNOW_CHANCE - LIGHT_SNOW_CHANCE) * heavy / light,
                loss: light,
            },
            (false, true) => Cover { chance: LIGHT_SNOW_CHANCE, loss: light },
            (false, false) => Cover { chance: 0.0, loss: 0.0 },
        })
    });
    covers.collect()
}

fn ice(weather: &MergedRuns, further: &MergedFurther) -> Vec<Option<Cover>> {
    let (mut chance, hours) = (0.0, 1.0 / weather.grid.slots_per_hour());
    let covers = weather.values.iter().zip(weather.first_slot..).map(|(values, slot)| {
        let air_c = values.get(Field::TemperatureC)?;
        let humidity_percent = further.during(HUMIDITY_PERCENT, slot * weather.grid.slot_s);
        if humidity_percent.is_some_and(|percent| percent >= FOG_PERCENT) && ICING_C.contains(&air_c) {
            chance += (MOST_ICE_CHANCE - chance) * hours / ICING_H;
        } else {
            chance *= (-thaw_per_h(air_c) * hours).exp();
        }
        Some(Cover { chance, loss: ICE_LOSS })
    });
    covers.collect()
}
