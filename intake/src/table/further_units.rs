//! The units that a header may state for a further weather field. These fields come in many units and meanings, so
//! one that is not listed is refused. For other signals it is taken as a remark.

use gatecast_files::sheet::fold;

use super::Unit;

/// The depth of fresh snow for its water equivalent. It is Open-Meteo's ratio, so that all sources agree.
pub(crate) const SNOW_CM_PER_WATER_MM: f64 = 0.7;

impl Unit {
    /// The scale to our unit from the stated one. `None` if that is unknown, or does not fit.
    pub(super) fn known_scale(self, stated: &str) -> Option<f64> {
        let unit = if stated == "%" { "percent".to_owned() } else { fold(stated) };
        match (self, unit.as_str()) {
            // A height in brackets is part of the name.
            (_, "") | (Self::Speed | Self::Bearing, "10m") | (Self::Percentage, "2m") => Some(1.0),
            (Self::Speed, "ms" | "ms1" | "mps" | "msec") => Some(1.0),
            (Self::Speed, "kmh" | "kph" | "mph" | "kn" | "kt" | "kts" | "knots")
            | (Self::Irradiance, "wm2" | "kwm2") => self.conversion(stated).map(|(scale, _)| scale),
            (Self::Bearing, "deg" | "degree" | "degrees" | "grad") => Some(1.0),
            (Self::Percentage, "percent" | "pct") => Some(1.0),
            (Self::Percentage, "01" | "fraction") => Some(100.0),
            (Self::Percentage, "okta" | "oktas") => Some(12.5),
            (Self::WaterMm, "kgm2" | "lm2") => Some(1.0),
            (Self::WaterMm, length) => millimetres(length),
            (Self::FreshSnowCm, "kgm2") => Some(SNOW_CM_PER_WATER_MM),
            (Self::FreshSnowCm, length) => millimetres(length).map(|mm| mm / 10.0),
            (Self::Metres, length) => millimetres(length).map(|mm| mm / 1000.0),
            _ => None,
        }
    }
}

fn millimetres(unit: &str) -> Option<f64> {
    match unit {
        "mm" => Some(1.0),
        "cm" => Some(10.0),
        "m" => Some(1000.0),
        "in" | "inch" | "inches" => Some(25.4),
        "ft" => Some(304.8),
        _ => None,
    }
}
