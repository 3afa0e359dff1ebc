//! From global horizontal irradiance to AC power.

use super::sun::Sun;
use crate::plant::{Mount, SolarPlant, Tracker};

/// Taken where the weather gives no temperature.
pub(crate) const DEFAULT_AIR_C: f64 = 15.0;
/// Taken for cooling, as forecast wind is seldom given at the height of the modules.
const DEFAULT_WIND_MS: f64 = 2.0;

// Near the horizon, dividing by the cosine of the zenith angle would blow up. These bound it.
const COS_87_DEG: f64 = 0.052_336;
const COS_89_DEG: f64 = 0.01745;
const LEAST_COS_ZENITH: f64 = 0.065;

/// How modules face the sun at one instant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SunGeometry {
    pub sun: Sun,
    pub cos_tilt: f64,
    pub cos_incidence: f64,
}

impl SunGeometry {
    pub fn new(mount: &Mount, sun: Sun) -> Self {
        let (tilt_deg, azimuth_deg) = match mount {
            Mount::Fixed { tilt_deg, azimuth_deg } => (*tilt_deg, *azimuth_deg),
            Mount::Tracker(tracker) => (tracker_angle_deg(tracker, &sun), tracker.axis_azimuth_deg + 90.0),
        };
        let (sin_tilt, cos_tilt) = tilt_deg.to_radians().sin_cos();
        Self { sun, cos_tilt, cos_incidence: sin_tilt * towards(&sun, azimuth_deg) + cos_tilt * sun.up }
    }
}

fn towards(sun: &Sun, azimuth_deg: f64) -> f64 {
    let (east, north) = azimuth_deg.to_radians().sin_cos();
    sun.east * east + sun.north * north
}

/// Rotation from level, positive to the west for an axis that points south; stowed level at night.
/// Anderson and Mikofski (2020), NREL/TP-5K00-76626.
pub(crate) fn tracker_angle_deg(tracker: &Tracker, sun: &Sun) -> f64 {
    if !sun.is_up() {
        return 0.0;
    }
    let mut angle = towards(sun, tracker.axis_azimuth_deg + 90.0).atan2(sun.up);
    let unshaded = angle.cos() / tracker.ground_coverage_ratio;
    if tracker.backtracking && unshaded.abs() < 1.0 {
        angle -= angle.signum() * unshaded.acos();
    }
    angle.to_degrees().min(tracker.max_angle_deg).max(-tracker.max_angle_deg)
}

/// Direct normal and diffuse horizontal irradiance. Erbs, Klein and Duffie (1982).
pub(crate) fn split_wm2(ghi_wm2: f64, sun: &Sun) -> (f64, f64) {
    if sun.up < COS_87_DEG {
        return (0.0, ghi_wm2);
    }
    // The clearness index.
    let k = (ghi_wm2 / (sun.extraterrestrial_wm2 * sun.up.max(LEAST_COS_ZENITH))).clamp(0.0, 1.0);
    let diffuse_share = match k {
        ..=0.22 => 1.0 - 0.09 * k,
        ..=0.8 => 0.9511 + k * (-0.1604 + k * (4.388 + k * (-16.638 + k * 12.336))),
        _ => 0.165,
    };
    ((ghi_wm2 * (1.0 - diffuse_share) / sun.up).min(sun.extraterrestrial_wm2), ghi_wm2 * diffuse_share)
}

/// Beam and diffuse irradiance on the modules. Hay and Davies (1980).
pub(crate) fn plane_of_array_wm2(ghi_wm2: f64, geometry: &SunGeometry, albedo: f64) -> (f64, f64) {
    let (dni_wm2, dhi_wm2) = split_wm2(ghi_wm2, &geometry.sun);
    let projection = geometry.cos_incidence.max(0.0);
    let circumsolar = dni_wm2 / geometry.sun.extraterrestrial_wm2;
    let sky = circumsolar * projection / geometry.sun.up.max(COS_89_DEG)
        + (1.0 - circumsolar) * (1.0 + geometry.cos_tilt) / 2.0;
    (dni_wm2 * projection, dhi_wm2 * sky + ghi_wm2 * albedo * (1.0 - geometry.cos_tilt) / 2.0)
}

/// Share of the beam that passes the glass. Souka and Safwat (1966), the ASHRAE model.
fn transmitted(cos_incidence: f64) -> f64 {
    if cos_incidence > 0.0 { (1.0 - 0.05 * (1.0 / cos_incidence - 1.0)).max(0.0) } else { 0.0 }
}

/// Faiman (2008).
pub(crate) fn cell_temperature_c(plane_wm2: f64, air_c: f64) -> f64 {
    air_c + plane_wm2 / (25.0 + 6.84 * DEFAULT_WIND_MS)
}

/// AC power as a share of AC capacity: PVWatts DC (Dobos, 2014), less losses, clipped by the inverter.
pub(crate) fn power(plant: &SolarPlant, geometry: &SunGeometry, ghi_wm2: f64, air_c: f64) -> f64 {
    if !geometry.sun.is_up() {
        return 0.0;
    }
    let (beam_wm2, diffuse_wm2) = plane_of_array_wm2(ghi_wm2, geometry, plant.albedo);
    let cell_c = cell_temperature_c(beam_wm2 + diffuse_wm2, air_c);
    let suns = (beam_wm2 * transmitted(geometry.cos_incidence) + diffuse_wm2) / 1000.0;
    let dc = plant.dc_ac_ratio * suns * (1.0 + plant.temperature_coefficient_per_c * (cell_c - 25.0));
    (dc * (1.0 - plant.losses)).clamp(0.0, 1.0)
}

pub(crate) fn clear_sky_power(plant: &SolarPlant, geometry: &SunGeometry) -> f64 {
    power(plant, geometry, geometry.sun.clear_sky_ghi_wm2(), DEFAULT_AIR_C)
}
