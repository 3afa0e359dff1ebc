//! Weather as callers give it, and the fields that the models read from it.

use std::ops::{Index, IndexMut, RangeInclusive};

use chrono::{DateTime, Utc};

use crate::physics::wind::speed_at_hub_ms;
use crate::plant::Plant;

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

/// Defines [`Field`], and how each field is read from a point.
macro_rules! fields {
    (|$point:ident, $plant:ident| $($(#[$doc:meta])* $name:ident = $value:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($(#[$doc])* $name),+
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }

        impl Values {
            pub fn read($point: &WeatherPoint, $plant: &Plant) -> Self {
                Self([$($value as f32),+])
            }
        }
    };
}

// A field listed here is interpolated, merged across runs and offered to the base model's features.
fields! { |point, plant|
    /// What the plant turns into power: wind speed at the hub in m/s, or global horizontal irradiance in W/m².
    Resource = resource(point, plant);
    /// Direction is split into the components of a unit vector, which can be averaged.
    WindFromEast = wind_direction_rad(point).sin();
    WindFromNorth = wind_direction_rad(point).cos();
    TemperatureC = plausible(point.temperature_c, -90.0..=65.0);
    PressureHpa = plausible(point.pressure_hpa, 400.0..=1100.0);
}

fn plausible(value: Option<f64>, range: RangeInclusive<f64>) -> f64 {
    value.filter(|value| range.contains(value)).unwrap_or(f64::NAN)
}

fn wind_direction_rad(point: &WeatherPoint) -> f64 {
    plausible(point.wind_direction_deg, -360.0..=360.0).to_radians()
}

fn wind_height_m(point: &WeatherPoint, hub_height_m: f64) -> f64 {
    plausible(point.wind_height_m.or(Some(hub_height_m)), 1.0..=1000.0)
}

fn resource(point: &WeatherPoint, plant: &Plant) -> f64 {
    match plant {
        Plant::Wind(wind) => {
            let speed_ms = plausible(point.wind_speed_ms, 0.0..=100.0);
            speed_at_hub_ms(speed_ms, wind_height_m(point, wind.hub_height_m), wind.hub_height_m)
        }
        // A slightly negative irradiance is rounding, and means darkness.
        Plant::Solar(_) => plausible(point.ghi_wm2, -20.0..=1500.0).clamp(0.0, f64::INFINITY),
    }
}

/// Of several points for one time, that with the least distance is preferred.
pub(super) fn distance_from_hub_m(point: &WeatherPoint, plant: &Plant) -> f64 {
    match plant {
        Plant::Wind(wind) => (wind_height_m(point, wind.hub_height_m) - wind.hub_height_m).abs(),
        Plant::Solar(_) => 0.0,
    }
}

/// One value for each field.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values(pub [f32; Field::ALL.len()]);

impl Values {
    pub const MISSING: Self = Self([f32::NAN; Field::ALL.len()]);

    pub fn get(&self, field: Field) -> Option<f64> {
        Some(f64::from(self[field])).filter(|value| !value.is_nan())
    }

    /// Takes from `other` the fields that are missing here.
    pub fn fill_from(&mut self, other: &Self) {
        for (value, other) in self.0.iter_mut().zip(other.0) {
            *value = if value.is_nan() { other } else { *value };
        }
    }

    /// The values a share `along` of the way from these to `other`.
    pub fn towards(&self, other: &Self, along: f32) -> Self {
        Self(std::array::from_fn(|i| self.0[i] + along * (other.0[i] - self.0[i])))
    }
}

impl Index<Field> for Values {
    type Output = f32;

    fn index(&self, field: Field) -> &f32 {
        &self.0[field as usize]
    }
}

impl IndexMut<Field> for Values {
    fn index_mut(&mut self, field: Field) -> &mut f32 {
        &mut self.0[field as usize]
    }
}
