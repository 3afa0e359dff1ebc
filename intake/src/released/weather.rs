//! Weather with the first release's five fields.

use std::{
    fmt,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};

use super::Converting;
use crate::{
    Error, Extras, FeedReport, Landed, LandedSince, Mapping, Progress, RunSink, Sink, SinkError,
    SiteLocation, Summary, WeatherField, WeatherStep, WeatherValues, grib, open_meteo::Client, read_weather,
};

/// A [`WeatherStep`] with only the first release's fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Weather {
    pub site_id: Arc<str>,
    pub model: Arc<str>,
    pub init_at: DateTime<Utc>,
    pub available_at: DateTime<Utc>,
    pub valid_at: DateTime<Utc>,
    pub wind_speed_ms: Option<f64>,
    /// Where the wind comes from, clockwise from north.
    pub wind_direction_deg: Option<f64>,
    pub wind_height_m: Option<f64>,
    /// The mean over the step that ends at `valid_at`. The other fields are instants.
    pub ghi_wm2: Option<f64>,
    pub temperature_c: Option<f64>,
    /// At the surface.
    pub pressure_hpa: Option<f64>,
}

impl From<WeatherStep> for Weather {
    fn from(step: WeatherStep) -> Self {
        let WeatherStep { site_id, model, init_at, available_at, valid_at, wind_height_m, values, .. } = step;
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
        }
    }
}

impl fmt::Display for Weather {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut values = WeatherValues::from_fn(|_| None);
        values[WeatherField::WindSpeedMs] = self.wind_speed_ms;
        values[WeatherField::WindDirectionDeg] = self.wind_direction_deg;
        values[WeatherField::GhiWm2] = self.ghi_wm2;
        values[WeatherField::TemperatureC] = self.temperature_c;
        values[WeatherField::PressureHpa] = self.pressure_hpa;
        let Self { site_id, model, init_at, available_at, valid_at, wind_height_m, .. } = self.clone();
        let extras = Extras::default();
        WeatherStep { site_id, model, init_at, available_at, valid_at, wind_height_m, values, extras }.fmt(f)
    }
}

/// Passes each run on to a sink that takes [`Weather`].
struct ConvertingRuns<'a>(&'a mut dyn RunSink);

impl RunSink<WeatherStep> for ConvertingRuns<'_> {
    fn run(&mut self, steps: Vec<WeatherStep>) -> Result<(), SinkError> {
        self.0.run(steps.into_iter().map(Weather::from).collect())
    }

    fn progress(&mut self, progress: Progress) -> Result<(), SinkError> {
        self.0.progress(progress)
    }
}

/// [`read_weather`], for a sink of [`Weather`].
pub fn read_nwp(
    path: &Path,
    mapping: &Mapping,
    sites: &[SiteLocation],
    sink: &mut dyn Sink<Weather>,
) -> Result<Summary, Error> {
    read_weather(path, mapping, sites, &mut Converting(sink))
}

/// [`grib::read_steps`], for a sink of [`Weather`].
pub fn read_grib(
    paths: &[PathBuf],
    mapping: &Mapping,
    sites: &[SiteLocation],
    sink: &mut dyn Sink<Weather>,
) -> Result<Summary, Error> {
    grib::read_steps(paths, mapping, sites, None, &mut Converting(sink))
}

/// [`grib::watch_steps`], for a sink of [`Weather`].
pub fn watch_grib(
    folder: &Path,
    settle: Duration,
    sites: &[SiteLocation],
    landed: LandedSince<'_>,
    now: DateTime<Utc>,
    sink: &mut dyn RunSink,
) -> Result<FeedReport, SinkError> {
    grib::watch_steps(folder, settle, sites, None, landed, now, &mut ConvertingRuns(sink))
}

impl Client<'_> {
    /// [`Self::fetch_steps`], for a sink of [`Weather`].
    pub fn fetch(
        &self,
        sites: &[SiteLocation],
        landed: LandedSince<'_>,
        now: DateTime<Utc>,
        past: Option<&Range<DateTime<Utc>>>,
        sink: &mut dyn RunSink,
    ) -> Result<FeedReport, SinkError> {
        self.fetch_steps(sites, landed, now, past, &mut ConvertingRuns(sink))
    }
}

impl Landed {
    pub fn holds(&self, step: &Weather) -> bool {
        self.last_step(&step.site_id, &step.model, step.init_at) >= Some(step.valid_at)
    }
}
