//! `bronze/nwp`, and its conversions from the readers' steps and to the forecast's points.

use gatecast_forecast::WeatherPoint;
use gatecast_intake::{WeatherField, WeatherStep};
use gatecast_lake::{Row, Text, Time, table};

table! {
    /// One step of one weather run at one site.
    Weather in "bronze/nwp", key site_id, time available_at..available_at, followed true {
        /// The site.
        site_id: Text,
        /// The weather model.
        model: Text,
        /// When the run started from.
        init_at: Time,
        /// When the run could first have been used.
        available_at: Time,
        /// The time that the values are for.
        valid_at: Time,
        /// Wind speed at valid_at.
        wind_speed_ms: Option<f64>,
        /// Where the wind comes from, clockwise from north.
        wind_direction_deg: Option<f64>,
        /// Height above ground of the wind values.
        wind_height_m: Option<f64>,
        /// Global horizontal irradiance: the mean over the step that ends at valid_at.
        ghi_wm2: Option<f64>,
        /// Air temperature at valid_at.
        temperature_c: Option<f64>,
        /// Surface pressure at valid_at.
        pressure_hpa: Option<f64>,
        /// The imported file's name, or the weather service.
        origin: Text,
        /// When it was written here.
        landed_at: Time,
    }
}

impl Weather {
    pub(crate) fn new(step: WeatherStep, origin: Text, landed_at: Time) -> Self {
        let WeatherStep { site_id, model, init_at, available_at, valid_at, wind_height_m, values } = step;
        Self {
            site_id,
            model,
            init_at,
            available_at,
            valid_at,
            wind_height_m,
            wind_speed_ms: values[WeatherField::WindSpeedMs],
            wind_direction_deg: values[WeatherField::WindDirectionDeg],
            ghi_wm2: values[WeatherField::GhiWm2],
            temperature_c: values[WeatherField::TemperatureC],
            pressure_hpa: values[WeatherField::PressureHpa],
            origin,
            landed_at,
        }
    }

    /// One point from the rows of a step that landed once or more, oldest first. The newest value of each field wins.
    pub(crate) fn point(copies: &[Self]) -> WeatherPoint {
        let newest = |field: fn(&Self) -> Option<f64>| copies.iter().rev().find_map(field);
        WeatherPoint {
            valid_at: copies[0].valid_at,
            wind_height_m: copies[0].wind_height_m,
            wind_speed_ms: newest(|row| row.wind_speed_ms),
            wind_direction_deg: newest(|row| row.wind_direction_deg),
            ghi_wm2: newest(|row| row.ghi_wm2),
            temperature_c: newest(|row| row.temperature_c),
            pressure_hpa: newest(|row| row.pressure_hpa),
        }
    }

    /// The columns that describe the weather: one for each field, and the wind's height.
    pub(crate) fn value_columns() -> impl Iterator<Item = &'static str> {
        let is_field = |name: &str| WeatherField::ALL.iter().any(|field| field.name() == name);
        Self::TABLE
            .columns()
            .map(|column| column.name)
            .filter(move |name| *name == "wind_height_m" || is_field(name))
    }
}
