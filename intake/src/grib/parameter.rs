//! The GRIB2 parameters that further fields are made from, by their codes in WMO tables 4.2 and 4.5 and in ECMWF's
//! and NCEP's local tables.

use super::model::{ECMWF, NCEP};
use crate::{
    WeatherField,
    table::SNOW_CM_PER_WATER_MM,
    weather_field::{ABOVE_GROUND, GROUND},
};

/// The second is NCEP's own code.
const WHOLE_ATMOSPHERE: [u64; 2] = [10, 200];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Parameter {
    GustMs,
    CloudPercent,
    HumidityPercent,
    DewPointK,
    PrecipitationMm,
    SnowfallCm,
    /// ICON gives snowfall as these two parts.
    LargeScaleSnowfallCm,
    ConvectiveSnowfallCm,
    SnowDepthM,
    /// ECMWF gives lying snow as its mass and density.
    SnowKgm2,
    SnowDensityKgm3,
    SpeedSpread {
        height_m: u32,
    },
    USpread {
        height_m: u32,
    },
    VSpread {
        height_m: u32,
    },
    /// Of the energy over the message's window.
    RadiationSpreadJm2,
}

/// How a message's values stand for its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Statistic {
    Instant,
    Mean,
    Sum,
    Maximum,
}

/// What a message's header says that it holds.
pub(super) struct Codes {
    pub centre: u16,
    pub category: u64,
    pub number: u64,
    pub surface: u64,
    pub height_m: u32,
    pub statistic: Statistic,
    /// The standard deviation between an ensemble's members.
    pub is_spread: bool,
}

impl Parameter {
    /// The parameter, and the scale from the message's unit to its own.
    pub fn of(codes: &Codes) -> Option<(Self, f64)> {
        use Statistic::{Instant, Maximum, Mean, Sum};
        let &Codes { centre, category, number, surface, height_m, statistic, is_spread } = codes;
        if is_spread {
            let parameter = match (category, number, surface, statistic) {
                (2, 1, ABOVE_GROUND, Instant) => Self::SpeedSpread { height_m },
                (2, 2, ABOVE_GROUND, Instant) => Self::USpread { height_m },
                (2, 3, ABOVE_GROUND, Instant) => Self::VSpread { height_m },
                (4, 7, GROUND, Mean | Sum) => Self::RadiationSpreadJm2,
                (4, 192, GROUND, Mean | Sum) if centre == NCEP => Self::RadiationSpreadJm2,
                _ => return None,
            };
            return Some((parameter, 1.0));
        }
        Some(match (category, number, surface, statistic) {
            (2, 22, GROUND, Instant | Maximum) => (Self::GustMs, 1.0),
            (2, 22, ABOVE_GROUND, Instant | Maximum) if height_m == 10 => (Self::GustMs, 1.0),
            (6, 1, _, Instant) if surface == GROUND || WHOLE_ATMOSPHERE.contains(&surface) => {
                (Self::CloudPercent, 1.0)
            }
            (6, 192, GROUND, Instant) if centre == ECMWF => (Self::CloudPercent, 100.0),
            (1, 1, ABOVE_GROUND, Instant) if height_m == 2 => (Self::HumidityPercent, 1.0),
            (0, 6, ABOVE_GROUND, Instant) if height_m == 2 => (Self::DewPointK, 1.0),
            // Water is in kg/m², which is mm, except under ECMWF's own codes, where it is in metres.
            (1, 8 | 52, GROUND, Sum) => (Self::PrecipitationMm, 1.0),
            (1, 193, GROUND, Sum) if centre == ECMWF => (Self::PrecipitationMm, 1000.0),
            (1, 53, GROUND, Sum) => (Self::SnowfallCm, SNOW_CM_PER_WATER_MM),
            (1, 198, GROUND, Sum) if centre == ECMWF => (Self::SnowfallCm, 1000.0 * SNOW_CM_PER_WATER_MM),
            (1, 56, GROUND, Sum) => (Self::LargeScaleSnowfallCm, SNOW_CM_PER_WATER_MM),
            (1, 55, GROUND, Sum) => (Self::ConvectiveSnowfallCm, SNOW_CM_PER_WATER_MM),
            // Metres of snow, not of water.
            (1, 29, GROUND, Sum) => (Self::SnowfallCm, 100.0),
            (1, 11, GROUND, Instant) => (Self::SnowDepthM, 1.0),
            (1, 60, GROUND, Instant) => (Self::SnowKgm2, 1.0),
            (1, 254, GROUND, Instant) if centre == ECMWF => (Self::SnowKgm2, 1000.0),
            (1, 61, GROUND, Instant) => (Self::SnowDensityKgm3, 1.0),
            _ => return None,
        })
    }

    /// The field that it goes into.
    pub fn field(self) -> WeatherField {
        match self {
            Self::GustMs => WeatherField::WindGustMs,
            Self::CloudPercent => WeatherField::CloudCoverPercent,
            Self::HumidityPercent | Self::DewPointK => WeatherField::HumidityPercent,
            Self::PrecipitationMm => WeatherField::PrecipitationMm,
            Self::SnowfallCm | Self::LargeScaleSnowfallCm | Self::ConvectiveSnowfallCm => {
                WeatherField::SnowfallCm
            }
            Self::SnowDepthM | Self::SnowKgm2 | Self::SnowDensityKgm3 => WeatherField::SnowDepthM,
            Self::SpeedSpread { .. } | Self::USpread { .. } | Self::VSpread { .. } => {
                WeatherField::WindSpeedSpreadMs
            }
            Self::RadiationSpreadJm2 => WeatherField::GhiSpreadWm2,
        }
    }

    /// For the spread of wind.
    pub fn height_m(self) -> Option<u32> {
        match self {
            Self::SpeedSpread { height_m } | Self::USpread { height_m } | Self::VSpread { height_m } => {
                Some(height_m)
            }
            _ => None,
        }
    }
}
