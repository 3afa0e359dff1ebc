//! What a site is: where it stands, how big it is and what kind of plant it has.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::physics::sun::Sun;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Site {
    pub id: String,
    pub latitude: f64,
    pub longitude: f64,
    /// AC capacity before the first of `capacity_changes`. Above zero.
    pub capacity_mw: f64,
    /// In any order.
    pub capacity_changes: Vec<CapacityChange>,
    /// Every asset that the site has at its largest. If empty, the site is its own asset.
    pub assets: Vec<Asset>,
    pub plant: Plant,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CapacityChange {
    pub from: DateTime<Utc>,
    pub capacity_mw: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Asset {
    pub id: String,
    pub capacity_mw: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Plant {
    Wind(WindPlant),
    Solar(SolarPlant),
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

impl Site {
    pub fn capacity_at(&self, time: DateTime<Utc>) -> f64 {
        let changes = self.capacity_changes.iter().filter(|change| change.from <= time);
        changes.max_by_key(|change| change.from).map_or(self.capacity_mw, |change| change.capacity_mw)
    }

    pub fn is_solar(&self) -> bool {
        matches!(self.plant, Plant::Solar(_))
    }

    /// Whether the sun is above the horizon at any time from `start` to `end`.
    pub fn sun_is_up(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> bool {
        let (start, end) = (start.timestamp(), end.timestamp());
        (start..end).step_by(900).chain([end]).any(|time| self.sun(time).is_up())
    }

    pub(crate) fn sun(&self, unix_s: i64) -> Sun {
        Sun::at(self.latitude, self.longitude, unix_s)
    }

    /// The nameplate total of the assets that stand at `time`. It differs from the site's capacity where
    /// the grid connection is smaller, and from the listed total while part of the site is not built.
    pub(crate) fn installed_mw(&self, time: DateTime<Utc>) -> f64 {
        let listed_mw: f64 = self.assets.iter().map(|asset| asset.capacity_mw).sum();
        if listed_mw <= 0.0 {
            return self.capacity_at(time);
        }
        let largest_mw = self.capacity_changes.iter().map(|c| c.capacity_mw).fold(self.capacity_mw, f64::max);
        listed_mw * share(self.capacity_at(time), largest_mw)
    }
}

/// `part ÷ whole`, and zero of nothing.
pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
