//! Each kind of plant's physics, applied to one slot of weather.

use crate::physics::solar::{self, DEFAULT_AIR_C};
use crate::physics::wind::{DEFAULT_PRESSURE_HPA, FarmCurve, density_at_hub_kgm3, standard_speed_ms};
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

pub(super) enum PowerModel {
    Wind { curve: FarmCurve, hub_height_m: f64 },
    Solar(SolarPlant),
}

impl PowerModel {
    pub fn new(plant: &Plant) -> Self {
        match plant {
            Plant::Wind(wind) => Self::Wind { curve: FarmCurve::new(wind), hub_height_m: wind.hub_height_m },
            Plant::Solar(solar) => Self::Solar(*solar),
        }
    }

    /// `None` without the resource. Other fields have defaults.
    pub fn power(&self, weather: &Values, sky: Option<&SkySlot>) -> Option<Power> {
        let resource = weather.get(Field::Resource)?;
        let air_c = weather.get(Field::TemperatureC).unwrap_or(DEFAULT_AIR_C);
        Some(match self {
            Self::Wind { curve, hub_height_m } => {
                let pressure_hpa = weather.get(Field::PressureHpa).unwrap_or(DEFAULT_PRESSURE_HPA);
                let density_kgm3 = density_at_hub_kgm3(air_c, pressure_hpa, *hub_height_m);
                let physical = curve.power(standard_speed_ms(resource, density_kgm3));
                Power { physical, running: curve.running(resource), clear: 1.0 }
            }
            Self::Solar(plant) => {
                let sky = sky?;
                let physical = solar::power(plant, &sky.geometry, resource, air_c);
                Power { physical, running: 1.0, clear: sky.clear_power }
            }
        })
    }
}
