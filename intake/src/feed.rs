//! What the weather feeds share: their config, and the rule that a run lands once.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use gatecast_files::config::Problems;
use serde::Deserialize;

use crate::{Progress, SinkError, Weather, WeatherStep};

/// The feeds' keys in `[weather]`. [`WeatherSection`](crate::WeatherSection) has the whole section.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WeatherConfig {
    /// Open-Meteo's names for the models to fetch. With none, it is never called.
    pub models: Vec<String>,
    /// A self-hosted server.
    pub url: Option<String>,
    /// The server for past runs, if it is not `url`.
    pub archive_url: Option<String>,
    /// The environment variable that holds a key for the paid service.
    pub api_key_env: Option<String>,
    pub horizon_hours: u16,
    /// The runs of each day that a backfill fetches, by UTC hour.
    pub backfill_hours: Vec<u8>,
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    pub retries: u8,
    /// Each site in a request counts as a call. By default only the public service has a limit.
    pub calls_per_minute: Option<u32>,
    /// A folder that something else fills with GRIB2 files.
    pub grib_dir: Option<PathBuf>,
    /// A run is read once none of its files has changed for this long.
    #[serde(with = "humantime_serde")]
    pub grib_settle: Duration,
}

impl Default for WeatherConfig {
    fn default() -> Self {
        Self {
            models: Vec::new(),
            url: None,
            archive_url: None,
            api_key_env: None,
            horizon_hours: 72,
            backfill_hours: vec![0, 12],
            timeout: Duration::from_secs(30),
            retries: 3,
            calls_per_minute: None,
            grib_dir: None,
            grib_settle: Duration::from_secs(120),
        }
    }
}

impl WeatherConfig {
    pub fn validate(&self, problems: &mut Problems) {
        let mut require = |holds: bool, key: &str, message: String| {
            if !holds {
                problems.add(format!("weather.{key}"), message);
            }
        };
        let has_source = !self.models.is_empty() || self.grib_dir.is_some();
        require(has_source, "models", "is empty; list one, such as \"ecmwf_ifs\", or set grib_dir".into());
        for (index, model) in self.models.iter().enumerate() {
            let key = format!("models[{index}]");
            let is_name =
                !model.is_empty() && model.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            require(is_name, &key, format!("is {model:?}; allowed: lower-case letters, digits and _"));
            let is_blend = model == "best_match" || model.ends_with("_seamless");
            require(
                !is_blend,
                &key,
                format!("is {model:?}, a blend with no init time; name one model, such as \"ecmwf_ifs\""),
            );
            require(!self.models[..index].contains(model), &key, format!("is {model:?} a second time"));
        }
        for (key, url) in [("url", &self.url), ("archive_url", &self.archive_url)] {
            let is_base = |url: url::Url| ["http", "https"].contains(&url.scheme()) && url.query().is_none();
            let has_login = url.as_deref().is_some_and(|url| url.contains('@'));
            require(!has_login, key, "holds a login, which would be printed; use api_key_env".into());
            let valid = url.as_deref().is_none_or(|url| url::Url::parse(url).is_ok_and(is_base));
            require(valid, key, "is not a server's address, such as \"http://localhost:8080\"".into());
        }
        let hours = self.horizon_hours;
        require((1..=384).contains(&hours), "horizon_hours", format!("is {hours}; allowed: 1 to 384"));
        let hours = &self.backfill_hours;
        let valid = !hours.is_empty() && hours.iter().all(|&hour| hour < 24);
        require(valid, "backfill_hours", format!("is {hours:?}; allowed: one or more of 0 to 23"));
        let valid = !self.timeout.is_zero() && self.timeout.as_secs() <= 600;
        require(valid, "timeout", format!("is {:?}; allowed: above 0s, up to 10m", self.timeout));
        require(self.retries <= 10, "retries", format!("is {}; allowed: 0 to 10", self.retries));
        require(self.calls_per_minute != Some(0), "calls_per_minute", "is 0; allowed: 1 or more".into());
    }
}

/// The runs that the lake has, each with its last step.
#[derive(Debug, Clone, Default)]
pub struct Landed(HashMap<(String, String), HashMap<DateTime<Utc>, DateTime<Utc>>>);

impl Landed {
    pub fn add(&mut self, site_id: &str, model: &str, init_at: DateTime<Utc>, valid_at: DateTime<Utc>) {
        let runs = self.0.entry((site_id.to_owned(), model.to_owned())).or_default();
        runs.entry(init_at).and_modify(|last| *last = valid_at.max(*last)).or_insert(valid_at);
    }

    pub fn holds_step(&self, step: &WeatherStep) -> bool {
        self.last_step(&step.site_id, &step.model, step.init_at) >= Some(step.valid_at)
    }

    pub(crate) fn last_step(
        &self,
        site_id: &str,
        model: &str,
        init_at: DateTime<Utc>,
    ) -> Option<DateTime<Utc>> {
        self.0.get(&(site_id.to_owned(), model.to_owned()))?.get(&init_at).copied()
    }
}

/// Looks up the runs that began at or after a time.
pub type LandedSince<'a> = &'a dyn Fn(DateTime<Utc>) -> Result<Landed, SinkError>;

/// One attempt to fetch a past run from Open-Meteo.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq)]
pub struct ArchiveRequest {
    pub model: String,
    pub init_at: DateTime<Utc>,
    pub asked_at: DateTime<Utc>,
    pub calls: f64,
    /// The archive said that it has no such run.
    pub is_missing: bool,
    /// The sites for which the run had no values.
    pub empty_site_ids: Vec<String>,
}

impl ArchiveRequest {
    /// What was missing is asked for again after this long, since gaps may be filled.
    pub const BELIEVED_FOR: TimeDelta = TimeDelta::days(30);
}

/// Takes weather a whole run at a time, so that it may commit after any call.
pub trait RunSink<Step = Weather> {
    fn run(&mut self, steps: Vec<Step>) -> Result<(), SinkError>;
    /// An error ends the fetch.
    fn progress(&mut self, _progress: Progress) -> Result<(), SinkError> {
        Ok(())
    }
    /// Says what a backfill will cost, before it spends anything.
    #[doc(hidden)]
    fn announce(&mut self, _estimate: &str) {}
    /// For the next backfill to be given.
    #[doc(hidden)]
    fn archive_request(&mut self, _request: ArchiveRequest) -> Result<(), SinkError> {
        Ok(())
    }
}

impl<Step> RunSink<Step> for Vec<Step> {
    fn run(&mut self, steps: Vec<Step>) -> Result<(), SinkError> {
        self.extend(steps);
        Ok(())
    }
}

/// How a fetch went. One model or file that fails does not stop the others.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FeedReport {
    pub runs: u64,
    pub rows: u64,
    pub notes: Vec<String>,
    pub failures: Vec<String>,
}

impl FeedReport {
    pub(crate) fn deliver(
        &mut self,
        steps: Vec<WeatherStep>,
        sink: &mut dyn RunSink<WeatherStep>,
    ) -> Result<(), SinkError> {
        if steps.is_empty() {
            return Ok(());
        }
        self.runs += 1;
        self.rows += steps.len() as u64;
        sink.run(steps)
    }
}
