//! The weather fields. Each is defined here once, and the readers of files, Open-Meteo and GRIB2 follow
//! [`WeatherField::ALL`]. `CONTRIBUTING.md` says how to add one.
//!
//! The first five are the main fields, a fault in which rejects a row, run or file. The rest are further fields, a
//! fault in which costs only the value.

use std::ops::{Index, IndexMut, RangeInclusive};

use gatecast_forecast::PlantKind;

use crate::table::Unit;

pub(crate) struct Definition {
    /// The name in native files and in `bronze/nwp`.
    pub name: &'static str,
    pub unit: Unit,
    /// Any other value rejects a table's row or, in a further field, is left out. `None` allows every value.
    pub plausible: Option<RangeInclusive<f64>>,
    pub timing: Timing,
    /// Other column headers that mean this field in an imported file.
    pub aliases: &'static [&'static str],
    /// Open-Meteo's hourly variable, and the unit that its reply must state.
    pub open_meteo: Option<(&'static str, &'static str)>,
    /// Only for main fields. Those of further fields are in `grib/parameter.rs`.
    pub grib: Option<GribParameter>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    /// The value at `valid_at`.
    Instant,
    /// A mean or sum over the step that ends at `valid_at`.
    OverStep,
}

/// A meteorological GRIB2 parameter that gives a field at an instant, by its codes in WMO tables 4.2 and 4.5.
pub(crate) struct GribParameter {
    pub category: u64,
    pub number: u64,
    pub surface: u64,
    /// `None` for a surface that has no height.
    pub height_m: Option<u32>,
    /// From GRIB2's unit to the field's.
    pub convert: fn(f64) -> f64,
}

/// Surfaces in WMO table 4.5.
pub(crate) const GROUND: u64 = 1;
pub(crate) const ABOVE_GROUND: u64 = 103;

/// How far rounding and packing may take a further field out of its range, as in −0.001 mm of rain.
const ROUNDING: f64 = 0.05;

/// Declares the enum, its list of variants and their definitions together, so that they cannot disagree.
macro_rules! weather_fields {
    ($($(#[$doc:meta])* $variant:ident $definition:tt)+) => {
        /// A quantity that has a column in `bronze/nwp`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum WeatherField {
            $($(#[$doc])* $variant),+
        }

        impl WeatherField {
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),+];
        }

        const DEFINITIONS: &[Definition] = &[$(Definition $definition),+];
    };
}

weather_fields! {
    /// At the step's `wind_height_m`. Each reader has its own code for the wind, since it must choose a height, and
    /// may have to combine components.
    WindSpeedMs {
        name: "wind_speed_ms",
        unit: Unit::Speed,
        plausible: Some(0.0..=120.0),
        timing: Timing::Instant,
        aliases: &["wind_speed"],
        open_meteo: None,
        grib: None,
    }
    /// Where the wind comes from, clockwise from north. It is read together with the speed.
    WindDirectionDeg {
        name: "wind_direction_deg",
        unit: Unit::None,
        plausible: None,
        timing: Timing::Instant,
        aliases: &["wind_direction"],
        open_meteo: None,
        grib: None,
    }
    /// Global horizontal irradiance. The GRIB2 reader has its own code for it, since it comes as running sums.
    GhiWm2 {
        name: "ghi_wm2",
        unit: Unit::Irradiance,
        plausible: Some(-50.0..=2000.0),
        timing: Timing::OverStep,
        aliases: &["ghi", "shortwave_radiation"],
        open_meteo: Some(("shortwave_radiation", "W/m²")),
        grib: None,
    }
    /// Air temperature 2 m above the ground.
    TemperatureC {
        name: "temperature_c",
        unit: Unit::Temperature,
        plausible: Some(-100.0..=70.0),
        timing: Timing::Instant,
        aliases: &["temperature", "temperature_2m"],
        open_meteo: Some(("temperature_2m", "°C")),
        grib: Some(GribParameter {
            category: 0,
            number: 0,
            surface: ABOVE_GROUND,
            height_m: Some(2),
            convert: |kelvin| kelvin - 273.15,
        }),
    }
    /// Air pressure at the ground.
    PressureHpa {
        name: "pressure_hpa",
        unit: Unit::Pressure,
        plausible: Some(300.0..=1200.0),
        timing: Timing::Instant,
        aliases: &["surface_pressure"],
        open_meteo: Some(("surface_pressure", "hPa")),
        grib: Some(GribParameter {
            category: 3,
            number: 0,
            surface: GROUND,
            height_m: None,
            convert: |pascals| pascals / 100.0,
        }),
    }
    /// Wind speed 10 m above the ground. This and the fields after it are the further fields.
    WindSpeed10mMs {
        name: "wind_speed_10m_ms",
        unit: Unit::Speed,
        plausible: Some(0.0..=120.0),
        timing: Timing::Instant,
        aliases: &["wind_speed_10m"],
        open_meteo: Some(("wind_speed_10m", "m/s")),
        grib: None,
    }
    /// Where the wind at 10 m comes from, clockwise from north.
    WindDirection10mDeg {
        name: "wind_direction_10m_deg",
        unit: Unit::Bearing,
        plausible: Some(0.0..=360.0),
        timing: Timing::Instant,
        aliases: &["wind_direction_10m"],
        open_meteo: Some(("wind_direction_10m", "°")),
        grib: None,
    }
    /// Gusts at 10 m: at `valid_at` or the strongest shortly before it, as the source has them.
    WindGustMs {
        name: "wind_gust_ms",
        unit: Unit::Speed,
        plausible: Some(0.0..=150.0),
        timing: Timing::Instant,
        aliases: &["wind_gust", "wind_gusts", "wind_gusts_10m", "gust"],
        open_meteo: Some(("wind_gusts_10m", "m/s")),
        grib: None,
    }
    /// Total cloud cover.
    CloudCoverPercent {
        name: "cloud_cover_percent",
        unit: Unit::Percentage,
        plausible: Some(0.0..=100.0),
        timing: Timing::Instant,
        aliases: &["cloud_cover", "total_cloud_cover"],
        open_meteo: Some(("cloud_cover", "%")),
        grib: None,
    }
    /// Relative humidity 2 m above the ground. Models give a little over 100 in fog.
    HumidityPercent {
        name: "humidity_percent",
        unit: Unit::Percentage,
        plausible: Some(0.0..=110.0),
        timing: Timing::Instant,
        aliases: &["humidity", "relative_humidity", "relative_humidity_2m"],
        open_meteo: Some(("relative_humidity_2m", "%")),
        grib: None,
    }
    /// Rain, and snow as water.
    PrecipitationMm {
        name: "precipitation_mm",
        unit: Unit::WaterMm,
        plausible: Some(0.0..=1000.0),
        timing: Timing::OverStep,
        aliases: &["precipitation", "total_precipitation"],
        open_meteo: Some(("precipitation", "mm")),
        grib: None,
    }
    /// The depth of fresh snow.
    SnowfallCm {
        name: "snowfall_cm",
        unit: Unit::FreshSnowCm,
        plausible: Some(0.0..=500.0),
        timing: Timing::OverStep,
        aliases: &["snowfall"],
        open_meteo: Some(("snowfall", "cm")),
        grib: None,
    }
    /// The depth of snow on the ground. Models hold tens of metres on glaciers.
    SnowDepthM {
        name: "snow_depth_m",
        unit: Unit::Metres,
        plausible: Some(0.0..=50.0),
        timing: Timing::Instant,
        aliases: &["snow_depth"],
        open_meteo: Some(("snow_depth", "m")),
        grib: None,
    }
    /// The standard deviation of wind speed between an ensemble's members.
    WindSpeedSpreadMs {
        name: "wind_speed_spread_ms",
        unit: Unit::Speed,
        plausible: Some(0.0..=60.0),
        timing: Timing::Instant,
        aliases: &["wind_speed_spread", "wind_speed_100m_spread"],
        open_meteo: Some(("wind_speed_100m_spread", "m/s")),
        grib: None,
    }
    /// The standard deviation of irradiance between an ensemble's members.
    GhiSpreadWm2 {
        name: "ghi_spread_wm2",
        unit: Unit::Irradiance,
        plausible: Some(0.0..=1000.0),
        timing: Timing::OverStep,
        aliases: &["ghi_spread", "shortwave_radiation_spread"],
        open_meteo: Some(("shortwave_radiation_spread", "W/m²")),
        grib: None,
    }
}

impl WeatherField {
    pub const COUNT: usize = DEFINITIONS.len();

    pub fn name(self) -> &'static str {
        self.definition().name
    }

    /// The values that an imported table may hold. `None` allows every value.
    pub fn plausible(self) -> Option<RangeInclusive<f64>> {
        self.definition().plausible.clone()
    }

    /// Whether a fault in it costs only the value.
    pub fn is_further(self) -> bool {
        self > Self::PressureHpa
    }

    pub(crate) fn further() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|field| field.is_further())
    }

    /// A further field's value within its range, or why it is implausible.
    pub(crate) fn checked(self, value: f64) -> Result<f64, String> {
        let Some((low, high)) = self.plausible().map(RangeInclusive::into_inner) else { return Ok(value) };
        if (low - ROUNDING..=high + ROUNDING).contains(&value) {
            Ok(value.clamp(low, high))
        } else {
            Err(format!("it is {value}; allowed: {low} to {high}"))
        }
    }

    pub(crate) fn definition(self) -> &'static Definition {
        &DEFINITIONS[self as usize]
    }

    pub(crate) fn is_over_step(self) -> bool {
        self.definition().timing == Timing::OverStep
    }

    /// The field without which weather is of no use to a kind of plant, and its name in messages.
    pub(crate) fn needed_by(kind: PlantKind) -> (Self, &'static str) {
        match kind {
            PlantKind::Wind => (Self::WindSpeedMs, "wind"),
            PlantKind::Solar => (Self::GhiWm2, "radiation"),
        }
    }
}

/// The values of one step, indexed by [`WeatherField`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WeatherValues([Option<f64>; WeatherField::COUNT]);

impl WeatherValues {
    pub fn from_fn(value: impl FnMut(WeatherField) -> Option<f64>) -> Self {
        Self(WeatherField::ALL.map(value))
    }
}

impl Index<WeatherField> for WeatherValues {
    type Output = Option<f64>;

    fn index(&self, field: WeatherField) -> &Option<f64> {
        &self.0[field as usize]
    }
}

impl IndexMut<WeatherField> for WeatherValues {
    fn index_mut(&mut self, field: WeatherField) -> &mut Option<f64> {
        &mut self.0[field as usize]
    }
}
