//! The service's JSON, checked and turned into weather.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, Utc, serde::ts_seconds};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    FetchError, RunTimes,
    variables::{self, Further, Target},
};
use crate::{
    Extras, SiteLocation, WeatherField, WeatherStep, WeatherValues,
    left_out::LeftOut,
    time::{PLAUSIBLE, utc},
};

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
    hourly_units: HashMap<String, serde_json::Value>,
    /// Absent for a place that the model does not cover.
    #[serde(default)]
    hourly: HashMap<String, Series>,
}

/// A further variable that holds something else must not make the whole reply unreadable.
#[derive(Deserialize)]
#[serde(untagged)]
enum Series {
    Numbers(Vec<Option<f64>>),
    Other(IgnoredAny),
}

impl Reply {
    pub fn places(self, expected: usize) -> Result<Vec<Place>, FetchError> {
        let places = match self {
            Self::One(place) => vec![*place],
            Self::Several(places) => places,
        };
        if places.len() != expected {
            return Err(FetchError::Unexpected(format!("{} places for {expected} sites", places.len())));
        }
        Ok(places)
    }
}

impl Place {
    /// A variable's values, one for each time, or none at all. `unit` is what the reply must state.
    fn series(&self, name: &str, unit: Option<&str>) -> Result<&[Option<f64>], FetchError> {
        let unexpected = |detail: String| Err(FetchError::Unexpected(detail));
        let values = match self.hourly.get(name) {
            Some(Series::Numbers(values)) if values.iter().any(Option::is_some) => values,
            Some(Series::Other(_)) => return unexpected(format!("something other than numbers for {name}")),
            _ => return Ok(&[]),
        };
        let stated = self.hourly_units.get(name).and_then(serde_json::Value::as_str).unwrap_or("no unit");
        if let Some(unit) = unit.filter(|&unit| unit != stated) {
            return unexpected(format!("{name} in {stated:?}, not {unit}"));
        }
        let times = match self.hourly.get("time") {
            Some(Series::Numbers(times)) => times.len(),
            _ => 0,
        };
        if values.len() != times {
            return unexpected(format!("{} values of {name} for {times} times", values.len()));
        }
        Ok(values)
    }

    fn times(&self) -> Result<Vec<DateTime<Utc>>, FetchError> {
        if self.utc_offset_seconds != 0 {
            return Err(FetchError::Unexpected("times that are not in UTC".into()));
        }
        let time = |time: &Option<f64>| {
            time.map(|time| time as i64).filter(|time| PLAUSIBLE.contains(time)).map(utc)
        };
        let times: Option<Vec<_>> = match self.hourly.get("time") {
            Some(Series::Numbers(times)) => times.iter().map(time).collect(),
            Some(Series::Other(_)) => None,
            None => Some(Vec::new()),
        };
        times.ok_or_else(|| FetchError::Unexpected("a time that is not Unix seconds".into()))
    }

    /// A main field's values. The wind is at 100 m if `is_high`, and otherwise at 10 m.
    fn main_series(&self, field: WeatherField, is_high: bool) -> Result<&[Option<f64>], FetchError> {
        let [speed_100, direction_100, speed_10, direction_10] = variables::WIND;
        let variable = match field {
            WeatherField::WindSpeedMs => Some(if is_high { speed_100 } else { speed_10 }),
            WeatherField::WindDirectionDeg => Some(if is_high { direction_100 } else { direction_10 }),
            _ => field.definition().open_meteo.filter(|_| !field.is_further()),
        };
        variable.map_or(Ok(&[]), |(name, unit)| self.series(name, Some(unit)))
    }

    /// A site's steps. They are empty if the model has nothing of use to it.
    pub fn weather(
        &self,
        site: &SiteLocation,
        model: Arc<str>,
        run: RunTimes,
        further: &[Further],
        left_out: &mut LeftOut,
    ) -> Result<Vec<WeatherStep>, FetchError> {
        let times = self.times()?;
        variables::main().try_for_each(|(name, unit)| self.series(name, Some(unit)).map(drop))?;
        let is_high = !self.main_series(WeatherField::WindSpeedMs, true)?.is_empty();
        let by_field = WeatherField::ALL.map(|field| self.main_series(field, is_high));
        let by_field: Vec<_> = by_field.into_iter().collect::<Result<_, _>>()?;
        let site_id: Arc<str> = site.id.as_str().into();
        // Each with its position in the reply.
        let mut steps = Vec::new();
        for (index, valid_at) in times.into_iter().enumerate() {
            let value = |field: WeatherField| {
                by_field[field as usize]
                    .get(index)
                    .copied()
                    .flatten()
                    .filter(|_| is_in_run(field, valid_at, run.init_at))
            };
            if (run.init_at..=run.ends_at).contains(&valid_at) {
                let step = WeatherStep {
                    site_id: site_id.clone(),
                    model: model.clone(),
                    init_at: run.init_at,
                    available_at: run.available_at,
                    valid_at,
                    wind_height_m: Some(if is_high { 100.0 } else { 10.0 }),
                    values: WeatherValues::from_fn(value),
                    extras: Extras::default(),
                };
                steps.push((index, step));
            }
        }
        // Past the model's horizon everything is null. Gaps before it stay, so that steps keep their length.
        let (needed, _) = WeatherField::needed_by(site.kind);
        let is_useful = |(_, step): &(usize, WeatherStep)| step.values[needed].is_some();
        steps.truncate(steps.iter().rposition(is_useful).map_or(0, |last| last + 1));
        if !steps.is_empty() {
            for variable in further {
                if let Err(reason) = self.add_further(variable, &mut steps) {
                    left_out.add(variable.name(), || format!("for {}: {reason}", site.id));
                }
            }
        }
        Ok(steps.into_iter().map(|(_, step)| step).collect())
    }

    /// Adds the values that are usable, and says what is wrong with any others.
    fn add_further(&self, further: &Further, steps: &mut [(usize, WeatherStep)]) -> Result<(), String> {
        let unit = match further.target {
            Target::Field(_, unit) => Some(unit),
            Target::Extra(_) => None,
        };
        let values = self.series(&further.variable, unit).map_err(|error| error.to_string())?;
        if values.is_empty() {
            return Err(format!("the reply has no values of {}", further.variable));
        }
        let mut outcome = Ok(());
        for (index, step) in steps {
            match (&further.target, values[*index]) {
                (Target::Extra(name), Some(value)) => step.extras.insert(name, value),
                (&Target::Field(field, _), Some(value)) if is_in_run(field, step.valid_at, step.init_at) => {
                    match field.checked(value) {
                        Ok(value) => step.values[field] = Some(value),
                        Err(reason) => outcome = outcome.and(Err(format!("at {:?} {reason}", step.valid_at))),
                    }
                }
                _ => {}
            }
        }
        outcome
    }

    /// For a point near `site`: adds its values of the site's main field to the site's steps.
    pub fn add_as_extra(
        &self,
        name: &Arc<str>,
        site: &SiteLocation,
        steps: &mut [WeatherStep],
    ) -> Result<(), FetchError> {
        let (field, _) = WeatherField::needed_by(site.kind);
        let is_high = steps.iter().all(|step| step.wind_height_m == Some(100.0));
        let values = self.main_series(field, is_high)?;
        if values.is_empty() {
            return Err(FetchError::NotCovered);
        }
        let by_time: HashMap<_, _> = self.times()?.into_iter().zip(values).collect();
        let mut outcome = Ok(());
        for step in steps.iter_mut().filter(|step| is_in_run(field, step.valid_at, step.init_at)) {
            match by_time.get(&step.valid_at).and_then(|value| value.map(|value| field.checked(value))) {
                Some(Ok(value)) => step.extras.insert(name, value),
                Some(Err(reason)) => {
                    outcome = Err(FetchError::Unexpected(format!("an implausible value: {reason}")))
                }
                None => {}
            }
        }
        outcome
    }
}

/// The hour that ends as the run begins belongs to the run before.
fn is_in_run(field: WeatherField, valid_at: DateTime<Utc>, init_at: DateTime<Utc>) -> bool {
    !field.is_over_step() || valid_at > init_at
}
