//! The `[weather]` section. [`WeatherConfig`] is a released struct that cannot gain fields, so newer keys are in
//! [`FurtherWeather`].

use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

use chrono::NaiveDate;
use gatecast_files::config::{Problems, deserialize_quoted_or_bare};
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{Extras, WeatherConfig, around};

const AROUND_KM: RangeInclusive<f64> = 1.0..=500.0;
const MAX_EXTRA_VARIABLES: usize = Extras::MAX_COUNT - around::POINTS_PER_SITE;
const MAX_VARIABLE_CHARS: usize = Extras::MAX_NAME_CHARS - Extras::PREFIX.len();

/// Every key of `[weather]`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "Keys")]
#[non_exhaustive]
pub struct WeatherSection {
    pub feeds: WeatherConfig,
    pub further: FurtherWeather,
}

/// What the feeds are to fetch beyond the defaults.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct FurtherWeather {
    /// How far north, east, south and west of each site to sample its wind or irradiance.
    pub around_km: Option<f64>,
    /// Open-Meteo's names for hourly variables.
    pub extra_variables: Vec<String>,
    /// The first day in the archive of past runs, where it is not that of the public service.
    pub archive_from: Option<NaiveDate>,
}

impl WeatherSection {
    pub fn validate(&self, problems: &mut Problems) {
        self.feeds.validate(problems);
        let FurtherWeather { around_km, extra_variables: variables, .. } = &self.further;
        if let Some(km) = around_km.filter(|km| !AROUND_KM.contains(km)) {
            let (low, high) = AROUND_KM.into_inner();
            problems.add("weather.around_km", format!("is {km}; allowed: {low} to {high}"));
        }
        let key = "weather.extra_variables";
        if variables.len() > MAX_EXTRA_VARIABLES {
            problems.add(key, format!("has {} names; allowed: up to {MAX_EXTRA_VARIABLES}", variables.len()));
        }
        if !variables.is_empty() && self.feeds.models.is_empty() {
            problems.add(key, "is for Open-Meteo, and weather.models is empty");
        }
        for (index, name) in variables.iter().enumerate() {
            let is_name = (1..=MAX_VARIABLE_CHARS).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_name {
                let allowed = format!("up to {MAX_VARIABLE_CHARS} letters, digits and _");
                problems.add(format!("{key}[{index}]"), format!("is {name:?}; allowed: {allowed}"));
            } else if variables[..index].iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
                problems.add(format!("{key}[{index}]"), format!("is {name:?} a second time"));
            }
        }
    }
}

/// The keys side by side. With `serde(flatten)`, an error would not name its key and line.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    models: Option<Vec<String>>,
    url: Option<String>,
    archive_url: Option<String>,
    api_key_env: Option<String>,
    horizon_hours: Option<u16>,
    backfill_hours: Option<Vec<u8>>,
    #[serde(with = "humantime_serde")]
    timeout: Option<Duration>,
    retries: Option<u8>,
    calls_per_minute: Option<u32>,
    grib_dir: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    grib_settle: Option<Duration>,
    around_km: Option<f64>,
    extra_variables: Vec<String>,
    #[serde(deserialize_with = "date")]
    archive_from: Option<NaiveDate>,
}

fn date<'de, D: Deserializer<'de>>(input: D) -> Result<Option<NaiveDate>, D::Error> {
    let text = deserialize_quoted_or_bare(input)?;
    text.parse()
        .map(Some)
        .map_err(|_| D::Error::custom(format!("is {text:?}; allowed: a date, such as 2025-09-01")))
}

impl From<Keys> for WeatherSection {
    fn from(keys: Keys) -> Self {
        let default = WeatherConfig::default();
        Self {
            feeds: WeatherConfig {
                models: keys.models.unwrap_or(default.models),
                url: keys.url,
                archive_url: keys.archive_url,
                api_key_env: keys.api_key_env,
                horizon_hours: keys.horizon_hours.unwrap_or(default.horizon_hours),
                backfill_hours: keys.backfill_hours.unwrap_or(default.backfill_hours),
                timeout: keys.timeout.unwrap_or(default.timeout),
                retries: keys.retries.unwrap_or(default.retries),
                calls_per_minute: keys.calls_per_minute,
                grib_dir: keys.grib_dir,
                grib_settle: keys.grib_settle.unwrap_or(default.grib_settle),
            },
            further: FurtherWeather {
                around_km: keys.around_km,
                extra_variables: keys.extra_variables,
                archive_from: keys.archive_from,
            },
        }
    }
}
