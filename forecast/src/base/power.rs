//! Each kind of plant's physics, applied to one slot of weather.

use crate::detailed_site::DetailedSite;
use crate::physics::solar::{self, DEFAULT_AIR_C, SunGeometry};
use crate::physics::wind::{
    DEFAULT_PRESSURE_HPA, FarmCurve, density_at_hub_kgm3, speed_at_hub_ms, standard_speed_ms,
};
use crate::plant::{Plant, SolarPlant};
use crate::weather::fields::{Field, Values};
use crate::weather::grid::SkySlot;

/// In shares of capacity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Power {
    /// Physical power if no turbine cuts out.
    pub physical: f64,
    /// Share of the plant that has not cut out in a storm.
    pub running: f64,
    /// Power under a clear sky; 1 for wind.
    pub clear: f64,
}

pub(super) struct PowerModel {
    /// The site's own, for which the weather is read.
    pub plant: Plant,
    /// Each with its share of the capacity.
    parts: Vec<(f64, PartModel)>,
}

enum PartModel {
    Wind { curve: FarmCurve, hub_height_m: f64, speed_ratio: f64 },
    Solar(SolarPlant),
}

impl PowerModel {
    pub fn new(site: &DetailedSite) -> Self {
        let part = |plant: &Plant| match (plant, &site.plant) {
            (Plant::Wind(wind), Plant::Wind(whole)) => Some(PartModel::Wind {
                curve: FarmCurve::new(wind),
                hub_height_m: wind.hub_height_m,
                speed_ratio: speed_at_hub_ms(1.0, whole.hub_height_m, wind.hub_height_m),
            }),
            (Plant::Solar(solar), Plant::Solar(_)) => Some(PartModel::Solar(*solar)),
            (Plant::Wind(_), Plant::Solar(_)) | (Plant::Solar(_), Plant::Wind(_)) => None,
        };
        let parts = site.plants().filter_map(|(share, plant)| Some((share, part(plant)?)));
        Self { plant: site.plant.clone(), parts: parts.collect() }
    }

    /// `None` without the resource. Other fields have defaults.
    pub fn power(&self, weather: &Values, sky: Option<&SkySlot>) -> Option<Power> {
        let resource = weather.get(Field::Resource)?;
        let air_c = weather.get(Field::TemperatureC).unwrap_or(DEFAULT_AIR_C);
        let mut total = Power { physical: 0.0, running: 1.0, clear: sky.map_or(1.0, |sky| sky.clear_power) };
        for (share, part) in &self.parts {
            match part {
                PartModel::Wind { curve, hub_height_m, speed_ratio } => {
                    let pressure_hpa = weather.get(Field::PressureHpa).unwrap_or(DEFAULT_PRESSURE_HPA);
                    let density_kgm3 = density_at_hub_kgm3(air_c, pressure_hpa, *hub_height_m);
                    total.physical +=
                        share * curve.power(standard_speed_ms(speed_ratio * resource, density_kgm3));
                    total.running -= share * (1.0 - curve.running(speed_ratio * resource));
                }
                PartModel::Solar(plant) => {
                    let own = sky?.geometry;
                    let is_own = matches!(&self.plant, Plant::Solar(whole) if whole.mount == plant.mount);
                    let geometry = if is_own { own } else { SunGeometry::new(&plant.mount, own.sun) };
                    total.physical += share * solar::power(plant, &geometry, resource, air_c);
                }
            }
        }
        Some(total)
    }
}
