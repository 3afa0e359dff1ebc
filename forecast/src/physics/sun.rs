//! Where the sun is, and what it gives above the air and under a clear sky.

use std::f64::consts::TAU;

use solar_positioning::{Location, RefractionCorrection, SolarPositions, time::JulianDate};

const UNIX_EPOCH_JULIAN_DAY: f64 = 2_440_587.5;
const TT_MINUS_UT_S: f64 = 69.0;
const SOLAR_CONSTANT_WM2: f64 = 1366.1;

/// The unit vector towards the sun as it appears, with refraction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sun {
    pub east: f64,
    pub north: f64,
    /// The cosine of the zenith angle.
    pub up: f64,
    /// Irradiance above the atmosphere, normal to the beam.
    pub extraterrestrial_wm2: f64,
}

impl Sun {
    /// By Grena (2012), algorithm 3; by the slower NREL SPA outside its years, 2010 to 2110.
    pub fn at(latitude: f64, longitude: f64, unix_s: i64) -> Self {
        let days = unix_s as f64 / 86_400.0;
        let position = JulianDate::new(UNIX_EPOCH_JULIAN_DAY + days, TT_MINUS_UT_S).and_then(|date| {
            let by = |model: SolarPositions| {
                let refraction = Some(RefractionCorrection::standard());
                model.at_from_julian(date, Location { latitude, longitude }, 0.0, refraction)
            };
            by(SolarPositions::grena3()).or_else(|_| by(SolarPositions::new()))
        });
        // A place that is not on Earth has no daylight.
        let (zenith_deg, azimuth_deg) = position.map_or((180.0, 0.0), |p| (p.zenith_angle(), p.azimuth()));
        let (level, up) = zenith_deg.to_radians().sin_cos();
        let (east, north) = azimuth_deg.to_radians().sin_cos();
        // The orbit's eccentricity, with perihelion on 3 January.
        let extraterrestrial_wm2 = SOLAR_CONSTANT_WM2 * (1.0 + 0.0338 * (TAU * (days - 2.5) / 365.25).cos());
        Self { east: level * east, north: level * north, up, extraterrestrial_wm2 }
    }

    pub fn is_up(&self) -> bool {
        self.up > 0.0
    }

    /// Haurwitz (1945).
    pub fn clear_sky_ghi_wm2(&self) -> f64 {
        if self.is_up() { 1098.0 * self.up * (-0.059 / self.up).exp() } else { 0.0 }
    }
}
