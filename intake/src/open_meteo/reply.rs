//! The service's JSON, checked and turned into weather.

use std::{collections::HashMap, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc, serde::ts_seconds};
use gatecast_forecast::PlantKind;
use serde::{Deserialize, de::IgnoredAny};

use super::{
    FetchError,
    plan::{Run, Source, UpperAir},
    variables::{self, AT_10M, Further, Target, WindLevel},
};
use crate::{
    Extras, SiteLocation, WeatherField, WeatherStep, WeatherValues,
    left_out::LeftOut,
    time::{PLAUSIBLE, utc},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub(super) struct Meta {
    #[serde(with = "ts_seconds", rename = "last_run_initialisation_time")]
    pub init_at: DateTime<Utc>,
    #[serde(with = "ts_seconds", rename = "last_run_availability_time")]
    pub available_at: DateTime<Utc>,
    pub update_interval_seconds: Option<u32>,
    /// One step after the run's last, in Unix seconds.
    pub data_end_time: Option<i64>,
    pub temporal_resolution_seconds: Option<u32>,
}

impl Meta {
    pub fn update_interval(&self) -> Option<TimeDelta> {
        Some(TimeDelta::seconds(self.update_interval_seconds?.into()))
    }

    /// The run's last step. Later hours of a forecast reply are an earlier run's.
    pub fn run_end(&self) -> Option<DateTime<Utc>> {
        let step_seconds = self.temporal_resolution_seconds.map_or(1, i64::from);
        let end = self.data_end_time.filter(|end| PLAUSIBLE.contains(end))?;
        Some(utc(end) - TimeDelta::seconds(step_seconds)).filter(|last| *last > self.init_at)
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a forecast or a list of them")]
pub(super) enum Reply {
    One(Box<Place>),
    Several(Vec<Place>),
}

#[derive(Deserialize)]
pub(super) struct Place {
    /// Null for a place that the model does not cover.
    latitude: Option<f64>,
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

    pub fn is_covered(&self) -> bool {
        self.latitude.is_some()
    }

    fn main_series(&self, field: WeatherField, wind: WindLevel) -> Result<&[Option<f64>], FetchError> {
        let variable = match field {
            WeatherField::WindSpeedMs => Some(wind.speed()),
            WeatherField::WindDirectionDeg => Some(wind.direction()),
            _ => field.definition().open_meteo.filter(|_| !field.is_further()),
        };
        variable.map_or(Ok(&[]), |(name, unit)| self.series(name, Some(unit)))
    }

    /// Whether a variable's values above 10 m are known to be of `run`.
    fn is_of_run(&self, values: &[Option<f64>], run: Run<'_>) -> Result<bool, FetchError> {
        Ok(match run.source {
            Source::Archive | Source::Forecast(UpperAir::ByMeta) => true,
            Source::Forecast(UpperAir::ByLastHours { earlier_runs_end, .. }) => self
                .times()?
                .into_iter()
                .zip(values)
                .any(|(time, value)| time > earlier_runs_end && value.is_some()),
            Source::Forecast(UpperAir::NotKnown) => false,
        })
    }

    /// The best level that has values. `None` if a wind site must wait, since they may be an earlier run's.
    fn wind_level(&self, site: &SiteLocation, run: Run<'_>) -> Result<Option<WindLevel>, FetchError> {
        for &level in run.model.wind_levels {
            let speeds = self.main_series(WeatherField::WindSpeedMs, level)?;
            if !speeds.is_empty() {
                return Ok(match (self.is_of_run(speeds, run)?, site.kind) {
                    (true, _) => Some(level),
                    (false, PlantKind::Wind) => None,
                    (false, PlantKind::Solar) => Some(AT_10M),
                });
            }
        }
        // The archive gets a new run's upper air later than its other variables.
        let may_still_come = run.is_newest && run.source == Source::Archive && self.is_covered();
        Ok((!may_still_come).then_some(AT_10M))
    }

    /// A site's steps. They are empty if the model has nothing of use to it, and `None` if it must wait for its wind.
    pub fn weather(
        &self,
        site: &SiteLocation,
        run: Run<'_>,
        further: &[Further],
        left_out: &mut LeftOut,
    ) -> Result<Option<Vec<WeatherStep>>, FetchError> {
        let times = self.times()?;
        // A server from before the archive ignores the run's name, and starts at the present hour.
        if run.source == Source::Archive && times.first().is_some_and(|first| *first > run.init_at) {
            return Err(FetchError::Unexpected("hours of another run than the one asked for".into()));
        }
        variables::main(run.model).try_for_each(|(name, unit)| self.series(name, Some(unit)).map(drop))?;
        let Some(wind) = self.wind_level(site, run)? else { return Ok(None) };
        let by_field = WeatherField::ALL.map(|field| self.main_series(field, wind));
        let by_field: Vec<_> = by_field.into_iter().collect::<Result<_, _>>()?;
        let model: Arc<str> = run.model.name.into();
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
                    wind_height_m: Some(wind.height_m.into()),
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
                if let Err(reason) = self.add_further(variable, run, &mut steps) {
                    left_out.add(variable.name(), || format!("for {}: {reason}", site.id));
                }
            }
        }
        Ok(Some(steps.into_iter().map(|(_, step)| step).collect()))
    }

    /// Adds the values that are usable, and says what is wrong with any others.
    fn add_further(
        &self,
        further: &Further,
        run: Run<'_>,
        steps: &mut [(usize, WeatherStep)],
    ) -> Result<(), String> {
        let unit = match further.target {
            Target::Field(_, unit) => Some(unit),
            Target::Extra(_) => None,
        };
        let values = self.series(&further.variable, unit).map_err(|error| error.to_string())?;
        if values.is_empty() {
            return Err(format!("the reply has no values of {}", further.variable));
        }
        if variables::is_upper_air(&further.variable)
            && !self.is_of_run(values, run).map_err(|error| error.to_string())?
        {
            return Err(format!("{} may still be an earlier run's", further.variable));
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
        run: Run<'_>,
        steps: &mut [WeatherStep],
    ) -> Result<(), FetchError> {
        let (field, _) = WeatherField::needed_by(site.kind);
        let is_the_sites =
            |level: &&WindLevel| steps.iter().all(|step| step.wind_height_m == Some(level.height_m.into()));
        let values =
            self.main_series(field, *run.model.wind_levels.iter().find(is_the_sites).unwrap_or(&AT_10M))?;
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
