//! `bronze/nwp`, and its conversions from the readers' steps and to the forecast's points.

use std::sync::Once;

use gatecast_forecast::WeatherPoint;
use gatecast_intake::{Extras, WeatherField, WeatherStep};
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
        /// Wind speed 10 m above ground at valid_at.
        wind_speed_10m_ms: Option<f64>,
        /// Where the wind at 10 m comes from, clockwise from north.
        wind_direction_10m_deg: Option<f64>,
        /// Gusts at 10 m: at valid_at or the strongest shortly before it, as the source has them.
        wind_gust_ms: Option<f64>,
        /// Total cloud cover at valid_at.
        cloud_cover_percent: Option<f64>,
        /// Relative humidity at valid_at.
        humidity_percent: Option<f64>,
        /// Rain, and snow as water: the sum over the step that ends at valid_at.
        precipitation_mm: Option<f64>,
        /// Fresh snow: the sum over the step that ends at valid_at.
        snowfall_cm: Option<f64>,
        /// Snow on the ground at valid_at.
        snow_depth_m: Option<f64>,
        /// The standard deviation of wind speed between an ensemble's members.
        wind_speed_spread_ms: Option<f64>,
        /// The standard deviation of ghi_wm2 between an ensemble's members.
        ghi_spread_wm2: Option<f64>,
        /// Other numbers, as a JSON object with sorted keys that start with extra_. Null if there are none.
        extras: Option<Text>,
    }
}

impl Weather {
    pub(crate) fn new(step: WeatherStep, origin: Text, landed_at: Time) -> Self {
        let WeatherStep {
            site_id,
            model,
            init_at,
            available_at,
            valid_at,
            wind_height_m,
            values,
            extras,
            ..
        } = step;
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
            wind_speed_10m_ms: values[WeatherField::WindSpeed10mMs],
            wind_direction_10m_deg: values[WeatherField::WindDirection10mDeg],
            wind_gust_ms: values[WeatherField::WindGustMs],
            cloud_cover_percent: values[WeatherField::CloudCoverPercent],
            humidity_percent: values[WeatherField::HumidityPercent],
            precipitation_mm: values[WeatherField::PrecipitationMm],
            snowfall_cm: values[WeatherField::SnowfallCm],
            snow_depth_m: values[WeatherField::SnowDepthM],
            wind_speed_spread_ms: values[WeatherField::WindSpeedSpreadMs],
            ghi_spread_wm2: values[WeatherField::GhiSpreadWm2],
            extras: extras.to_json().map(Text::from),
        }
    }

    /// Calls `each` with the name and value of every further field that is not null, and then of every extra.
    pub(crate) fn further_values(&self, mut each: impl FnMut(&str, f64)) {
        let fields = [
            ("wind_speed_10m_ms", self.wind_speed_10m_ms),
            ("wind_direction_10m_deg", self.wind_direction_10m_deg),
            ("wind_gust_ms", self.wind_gust_ms),
            ("cloud_cover_percent", self.cloud_cover_percent),
            ("humidity_percent", self.humidity_percent),
            ("precipitation_mm", self.precipitation_mm),
            ("snowfall_cm", self.snowfall_cm),
            ("snow_depth_m", self.snow_depth_m),
            ("wind_speed_spread_ms", self.wind_speed_spread_ms),
            ("ghi_spread_wm2", self.ghi_spread_wm2),
        ];
        for (name, value) in fields {
            if let Some(value) = value {
                each(name, value);
            }
        }
        if let Some(Err(error)) = self.extras.as_deref().map(|json| Extras::each_in_json(json, each)) {
            // Only another writer can have put it there, and then probably in every row.
            static WARNED: Once = Once::new();
            WARNED.call_once(|| {
                tracing::warn!("bronze/nwp has extras for {} that cannot be read: {error}", self.site_id)
            });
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

    /// The columns that describe the weather: one for each field, the wind's height and the extras.
    pub(crate) fn value_columns() -> impl Iterator<Item = &'static str> {
        let is_field = |name: &str| WeatherField::ALL.iter().any(|field| field.name() == name);
        Self::TABLE
            .columns()
            .map(|column| column.name)
            .filter(move |name| matches!(*name, "wind_height_m" | "extras") || is_field(name))
    }
}

#[cfg(test)]
mod tests {
    use gatecast_intake::{Collected, Mapping, SiteKind, SiteLocation, read_weather};

    use super::*;

    #[test]
    fn further_values_are_every_further_field_and_then_the_extras() {
        let fields = WeatherField::ALL.into_iter().filter(|field| field.is_further()).map(WeatherField::name);
        let expected: Vec<_> = fields
            .chain(["extra_a", "extra_b"])
            .zip(2..)
            .map(|(name, n)| (name.to_owned(), f64::from(n)))
            .collect();
        let mut header = "site_id,model,init_at,available_at,valid_at,wind_speed_ms".to_owned();
        let mut cells = format!("hill,acme,{0},{0},{0},9", "2025-06-01T00:00Z");
        for (name, value) in &expected {
            header += &format!(",{name}");
            cells += &format!(",{value}");
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{header}\n{cells}\n")).unwrap();
        let site = SiteLocation {
            id: "hill".into(),
            latitude: 52.0,
            longitude: 13.0,
            kind: SiteKind::Wind,
            offshore: false,
        };
        let mut steps = Collected::default();
        read_weather(file.path(), &Mapping::default(), &[site], &mut steps).unwrap();
        let mut found = Vec::new();
        Weather::new(steps.records.remove(0), "test".into(), Time::UNIX_EPOCH)
            .further_values(|name, value| found.push((name.to_owned(), value)));
        assert_eq!(found, expected);
    }
}
