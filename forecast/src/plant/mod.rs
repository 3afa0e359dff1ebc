//! A plant's equipment, as its config describes it.

pub(crate) mod kind;
pub(crate) mod tuning;

use serde::Serialize;

use self::kind::PlantKind;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Plant {
    Wind(WindPlant),
    Solar(SolarPlant),
}

impl Plant {
    pub fn kind(&self) -> PlantKind {
        match self {
            Self::Wind(_) => PlantKind::Wind,
            Self::Solar(_) => PlantKind::Solar,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WindPlant {
    pub hub_height_m: f64,
    /// One turbine's `(wind speed m/s, power)` at standard air density, by rising speed. Power is in any
    /// unit: its peak stands for the site's capacity. `None` is a generic modern turbine.
    pub power_curve: Option<Vec<(f64, f64)>>,
    pub cut_out_ms: f64,
}

impl Default for WindPlant {
    fn default() -> Self {
        Self { hub_height_m: 100.0, power_curve: None, cut_out_ms: 25.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SolarPlant {
    pub mount: Mount,
    /// DC capacity ÷ AC capacity. A ratio, so that it follows capacity changes.
    pub dc_ac_ratio: f64,
    /// Change in DC power per °C of cell temperature above 25.
    pub temperature_coefficient_per_c: f64,
    /// Share lost to soiling, mismatch, wiring and the inverter.
    pub losses: f64,
    pub albedo: f64,
}

impl SolarPlant {
    /// A typical utility-scale plant on `mount`.
    pub fn new(mount: Mount) -> Self {
        Self { mount, dc_ac_ratio: 1.2, temperature_coefficient_per_c: -0.0037, losses: 0.14, albedo: 0.2 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Mount {
    /// Azimuth is clockwise from north: 180 faces south.
    Fixed {
        tilt_deg: f64,
        azimuth_deg: f64,
    },
    Tracker(Tracker),
}

/// A single-axis tracker with a level axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tracker {
    pub axis_azimuth_deg: f64,
    pub max_angle_deg: f64,
    pub backtracking: bool,
    /// Module width ÷ row spacing.
    pub ground_coverage_ratio: f64,
}

impl Default for Tracker {
    fn default() -> Self {
        Self { axis_azimuth_deg: 180.0, max_angle_deg: 60.0, backtracking: true, ground_coverage_ratio: 0.35 }
    }
}
