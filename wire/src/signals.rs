//! Signal names that the lake understands. Other names are allowed, and stay in bronze.

/// Active power, export positive.
pub const POWER_KW: &str = "power_kw";
/// Wind speed at the nacelle or mast.
pub const WIND_SPEED_MS: &str = "wind_speed_ms";
/// Where the wind comes from, clockwise from north.
pub const WIND_DIRECTION_DEG: &str = "wind_direction_deg";
/// Irradiance.
pub const IRRADIANCE_WM2: &str = "irradiance_wm2";
/// Ambient temperature.
pub const TEMPERATURE_C: &str = "temperature_c";
/// The share of the asset that is able to produce, from 0 to 1.
pub const AVAILABLE: &str = "available";
/// The export limit in force.
pub const POWER_LIMIT_KW: &str = "power_limit_kw";

/// Every name above.
pub const KNOWN: [&str; 7] =
    [POWER_KW, WIND_SPEED_MS, WIND_DIRECTION_DEG, IRRADIANCE_WM2, TEMPERATURE_C, AVAILABLE, POWER_LIMIT_KW];
