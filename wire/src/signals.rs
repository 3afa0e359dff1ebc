//! The signals that the lake understands. Points with other names are allowed, and stay in bronze.
//!
//! Each signal is defined here once. The gateway, the file readers, the quality checks and lineage all follow
//! [`Signal::ALL`]. `CONTRIBUTING.md` says how to add one.

use std::ops::RangeInclusive;

struct Definition {
    /// The name in batches, native files and tables.
    name: &'static str,
    unit: Unit,
    plausible: Plausible,
    averaging: Averaging,
    /// Other column headers that mean this signal in an imported file.
    aliases: &'static [&'static str],
}

/// Declares the enum, its list of variants and their definitions together, so that they cannot disagree.
macro_rules! signals {
    ($($(#[$doc:meta])* $variant:ident $definition:tt)+) => {
        /// A measurement that has a column in `silver/telemetry`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Signal {
            $($(#[$doc])* $variant),+
        }

        impl Signal {
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant),+];
        }

        const DEFINITIONS: &[Definition] = &[$(Definition $definition),+];
    };
}

signals! {
    /// Active power. Export is positive.
    PowerKw {
        name: "power_kw",
        unit: Unit::Kilowatts,
        plausible: Plausible::ShareOfCapacity(-0.1, 1.25),
        averaging: Averaging::Arithmetic,
        aliases: &["active_power_kw", "ac_power_kw"],
    }
    /// Wind speed at the nacelle or mast.
    WindSpeedMs {
        name: "wind_speed_ms",
        unit: Unit::MetresPerSecond,
        plausible: Plausible::Between(0.0, 75.0),
        averaging: Averaging::Arithmetic,
        aliases: &["wind_speed"],
    }
    /// Where the wind comes from, clockwise from north.
    WindDirectionDeg {
        name: "wind_direction_deg",
        unit: Unit::Degrees,
        plausible: Plausible::Between(0.0, 360.0),
        averaging: Averaging::Circular,
        aliases: &["wind_direction"],
    }
    /// Irradiance. Sensors read slightly below zero at night.
    IrradianceWm2 {
        name: "irradiance_wm2",
        unit: Unit::WattsPerSquareMetre,
        plausible: Plausible::Between(-50.0, 2000.0),
        averaging: Averaging::Arithmetic,
        aliases: &["irradiance"],
    }
    /// Ambient temperature.
    TemperatureC {
        name: "temperature_c",
        unit: Unit::Celsius,
        plausible: Plausible::Between(-70.0, 100.0),
        averaging: Averaging::Arithmetic,
        aliases: &["ambient_temperature", "air_temperature", "nacelle_ambient_temperature"],
    }
    /// The share of the asset that is able to produce.
    Available {
        name: "available",
        unit: Unit::Fraction,
        plausible: Plausible::Between(0.0, 1.0),
        averaging: Averaging::Arithmetic,
        aliases: &[],
    }
    /// The export limit in force.
    PowerLimitKw {
        name: "power_limit_kw",
        unit: Unit::Kilowatts,
        plausible: Plausible::Between(0.0, f64::MAX),
        averaging: Averaging::Arithmetic,
        aliases: &[],
    }
}

impl Signal {
    pub const COUNT: usize = DEFINITIONS.len();

    /// The signal with exactly this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|signal| signal.name() == name)
    }

    /// Its position in [`Self::ALL`].
    pub const fn index(self) -> usize {
        self as usize
    }

    pub const fn name(self) -> &'static str {
        DEFINITIONS[self.index()].name
    }

    pub fn unit(self) -> Unit {
        DEFINITIONS[self.index()].unit
    }

    /// Other column headers that mean this signal in an imported file.
    pub fn aliases(self) -> &'static [&'static str] {
        DEFINITIONS[self.index()].aliases
    }

    /// The values that an asset of this capacity can report. Any other is flagged as impossible.
    pub fn plausible(self, capacity_kw: f64) -> RangeInclusive<f64> {
        match DEFINITIONS[self.index()].plausible {
            Plausible::Between(low, high) => low..=high,
            Plausible::ShareOfCapacity(low, high) => low * capacity_kw..=high * capacity_kw,
        }
    }
}

/// The unit in which a signal is sent and stored. Imports convert to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    Kilowatts,
    MetresPerSecond,
    Degrees,
    WattsPerSquareMetre,
    Celsius,
    /// From 0 to 1.
    Fraction,
}

/// The lowest and highest possible value.
#[derive(Clone, Copy)]
enum Plausible {
    Between(f64, f64),
    ShareOfCapacity(f64, f64),
}

/// How a gateway averages a point over a window. Both ways weight values by how long they held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Averaging {
    Arithmetic,
    /// As unit vectors, so that the mean of 350° and 10° is 0°.
    Circular,
}

impl Averaging {
    /// For a point of any name. One that is no [`Signal`] is a direction if its name ends in `direction_deg`.
    pub fn of(name: &str) -> Self {
        match Signal::named(name) {
            Some(signal) => DEFINITIONS[signal.index()].averaging,
            None if name.ends_with("direction_deg") => Self::Circular,
            None => Self::Arithmetic,
        }
    }
}

// The names that the first release exported. A new signal needs no constant.
pub const POWER_KW: &str = Signal::PowerKw.name();
pub const WIND_SPEED_MS: &str = Signal::WindSpeedMs.name();
pub const WIND_DIRECTION_DEG: &str = Signal::WindDirectionDeg.name();
pub const IRRADIANCE_WM2: &str = Signal::IrradianceWm2.name();
pub const TEMPERATURE_C: &str = Signal::TemperatureC.name();
pub const AVAILABLE: &str = Signal::Available.name();
pub const POWER_LIMIT_KW: &str = Signal::PowerLimitKw.name();

/// The first release's signals. Its type fixes its length, so use [`Signal::ALL`] for all of today's.
pub const KNOWN: [&str; 7] =
    [POWER_KW, WIND_SPEED_MS, WIND_DIRECTION_DEG, IRRADIANCE_WM2, TEMPERATURE_C, AVAILABLE, POWER_LIMIT_KW];
