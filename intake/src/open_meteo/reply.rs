//! The service's JSON, checked and turned into weather.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc, serde::ts_seconds};
use serde::Deserialize;

use super::{FetchError, RunTimes};
use crate::{SiteLocation, WeatherField, WeatherStep, WeatherValues, time::PLAUSIBLE, time::utc};

/// The wind is asked for at two heights, since not every model has it at 100 m.
const WIND_VARIABLES: [(&str, &str); 4] = [
    ("wind_speed_100m", "m/s"),
    ("wind_direction_100m", "°"),
    ("wind_speed_10m", "m/s"),
    ("wind_direction_10m", "°"),
];

/// The hourly variables to ask for, each with the unit that the reply must state.
pub(super) fn variables() -> impl Iterator<Item = (&'static str, &'static str)> {
    let others = WeatherField::ALL.into_iter().filter_map(|field| field.definition().open_meteo);
    WIND_VARIABLES.into_iter().chain(others)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) struct Meta {
    #[serde(with = "ts_seconds")]
    pub last_run_initialisation_time: DateTime<Utc>,
    #[serde(with = "ts_seconds")]
    pub last_run_availability_time: DateTime<Utc>,
    pub update_interval_seconds: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a forecast or a list of them")]
pub(super) enum Reply {
    One(Box<Place>),
    Several(Vec<Place>),
}

#[derive(Deserialize)]
pub(super) struct Place {
    utc_offset_seconds: i64,
    #[serde(default)]
    hourly_units: HashMap<String, String>,
    /// Absent for a place that the model does not cover.
    #[serde(default)]
    hourly: HashMap<String, Vec<Option<f64>>>,
}

impl Reply {
    /// Each site's steps. They are empty if the model has nothing of use to it.
    pub fn weather(
        self,
        sites: &[&SiteLocation],
        model: &str,
        run: RunTimes,
    ) -> Result<Vec<Vec<WeatherStep>>, FetchError> {
        let places = match self {
            Self::One(place) => vec![*place],
            Self::Several(places) => places,
        };
        if places.len() != sites.len() {
            return Err(FetchError::Unexpected(format!("{} places for {} sites", places.len(), sites.len())));
        }
        places.iter().zip(sites).map(|(place, site)| place.weather(site, model.into(), run)).collect()
    }
}

impl Place {
    fn weather(
        &self,
        site: &SiteLocation,
        model: Arc<str>,
        run: RunTimes,
    ) -> Result<Vec<WeatherStep>, FetchError> {
        let unexpected = |detail: String| Err(FetchError::Unexpected(detail));
        if self.utc_offset_seconds != 0 {
            return unexpected("times that are not in UTC".into());
        }
        let series = |name: &str| self.hourly.get(name).map_or(&[][..], Vec::as_slice);
        let has_values = |values: &[Option<f64>]| values.iter().any(Option::is_some);
        let times = series("time");
        for (name, unit) in variables().filter(|(name, _)| has_values(series(name))) {
            let stated = self.hourly_units.get(name).map_or("no unit", String::as_str);
            if stated != unit {
                return unexpected(format!("{name} in {stated:?}, not {unit}"));
            }
            if series(name).len() != times.len() {
                return unexpected(format!(
                    "{} values of {name} for {} times",
                    series(name).len(),
                    times.len()
                ));
            }
        }
        let [speed_100, direction_100, speed_10, direction_10] = WIND_VARIABLES.map(|(name, _)| series(name));
        let (height_m, speed, direction) = if has_values(speed_100) {
            (100.0, speed_100, direction_100)
        } else {
            (10.0, speed_10, direction_10)
        };
        let by_field = WeatherField::ALL.map(|field| match field {
            WeatherField::WindSpeedMs => speed,
            WeatherField::WindDirectionDeg => direction,
            _ => field.definition().open_meteo.map_or(&[][..], |(name, _)| series(name)),
        });
        let site_id: Arc<str> = site.id.as_str().into();
        let mut steps = Vec::new();
        for (index, time) in times.iter().enumerate() {
            let Some(valid_at) =
                time.map(|time| time as i64).filter(|time| PLAUSIBLE.contains(time)).map(utc)
            else {
                return unexpected("a time that is not Unix seconds".into());
            };
            let value = |field: WeatherField| {
                // The hour that ends as the run begins belongs to the run before.
                let is_in_run = !field.is_over_step() || valid_at > run.init_at;
                by_field[field as usize].get(index).copied().flatten().filter(|_| is_in_run)
            };
            if (run.init_at..=run.ends_at).contains(&valid_at) {
                steps.push(WeatherStep {
                    site_id: site_id.clone(),
                    model: model.clone(),
                    init_at: run.init_at,
                    available_at: run.available_at,
                    valid_at,
                    wind_height_m: Some(height_m),
                    values: WeatherValues::from_fn(value),
                });
            }
        }
        // Past the model's horizon everything is null. Gaps before it stay, so that steps keep their length.
        let (needed, _) = WeatherField::needed_by(site.kind);
        let is_useful = |step: &WeatherStep| step.values[needed].is_some();
        steps.truncate(steps.iter().rposition(is_useful).map_or(0, |last| last + 1));
        Ok(steps)
    }
}
