//! A blocking client for Open-Meteo.
//!
//! A forecast reply names no run. The newest run is identified by the model's `meta.json`, read before
//! and after the fetch; a variable that this file does not describe needs other proof. Past runs come from the
//! Single Runs API, here called the archive, never from the stitched history, which would leak later runs into a
//! backtest.

mod allowance;
mod backfill;
mod http;
mod models;
mod newest;
mod plan;
mod reply;
mod run;
mod variables;

use std::{ops::Range, time::Duration};

use allowance::{Allowance, LiveCost};
use backfill::Backfill;
use chrono::{DateTime, TimeDelta, Utc};
use models::Model;
use run::Findings;

use crate::{
    ArchiveRequest, FeedReport, FurtherWeather, LandedSince, Progress, RunSink, SinkError, SiteLocation,
    WeatherConfig, WeatherStep,
};

const FREE_ARCHIVE: &str = "https://single-runs-api.open-meteo.com";

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FetchError {
    #[error("no usable answer: {0}")]
    Unavailable(String),
    #[error("the rate limit is reached ({reason}); what was fetched is kept, so run it again later")]
    RateLimited { reason: String, wait: Option<Duration> },
    #[error("access is denied (HTTP {status}: {reason}); check weather.api_key_env and the plan")]
    Denied { status: u16, reason: String },
    #[error("the request is refused (HTTP {status}: {reason}); check weather.models and weather.url")]
    Refused { status: u16, reason: String },
    #[error("the reply has {0}")]
    Unexpected(String),
    #[error("the run is not in the archive")]
    NoSuchRun,
    #[error("the model does not cover the site")]
    NotCovered,
    #[error("a new run arrived during the fetch; the next fetch takes it")]
    RunChanged,
    #[error(
        "{path} is not found (HTTP 404). A self-hosted server gives it only if API_SYNC_APIKEYS is set in its \
         environment, to any value. If it is, check weather.models, and that the server holds this model"
    )]
    NoRunTimes { path: String },
}

impl FetchError {
    /// Whether any further request would fail in the same way.
    fn ends_the_fetch(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Denied { .. })
    }
}

pub struct Client<'a> {
    config: &'a WeatherConfig,
    further: FurtherWeather,
    http: http::Http<'a>,
    url: String,
    archive_url: String,
    earlier_requests: Vec<ArchiveRequest>,
}

impl<'a> Client<'a> {
    /// With a key and no `url`, the paid hosts are used. `sleep` does the waiting between requests.
    pub fn new(config: &'a WeatherConfig, api_key: Option<String>, sleep: &'a dyn Fn(Duration)) -> Self {
        let tier = if api_key.is_some() { "customer-" } else { "" };
        let base = |given: Option<&String>, host: &str| match given {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None => format!("https://{tier}{host}.open-meteo.com"),
        };
        Self {
            url: base(config.url.as_ref(), "api"),
            archive_url: base(config.archive_url.as_ref().or(config.url.as_ref()), "single-runs-api"),
            http: http::Http::new(config, api_key, sleep),
            config,
            further: FurtherWeather::default(),
            earlier_requests: Vec::new(),
        }
    }

    /// Also fetches these extras.
    #[must_use]
    pub fn with_further(self, further: FurtherWeather) -> Self {
        Self { further, ..self }
    }

    /// What earlier backfills asked of the same archive.
    #[doc(hidden)]
    #[must_use]
    pub fn with_earlier_requests(self, earlier_requests: Vec<ArchiveRequest>) -> Self {
        Self { earlier_requests, ..self }
    }

    /// The servers for new and for past runs.
    pub fn servers(&self) -> (&str, &str) {
        (&self.url, &self.archive_url)
    }

    /// The init time of a model's newest run.
    pub fn newest_run(&self, model: &str) -> Result<DateTime<Utc>, FetchError> {
        Ok(self.published(Model::named(model))?.meta.init_at)
    }

    /// Fetches each model's newest run for the sites that lack it, then the runs that began in `past`.
    pub fn fetch_steps(
        &self,
        sites: &[SiteLocation],
        landed: LandedSince<'_>,
        now: DateTime<Utc>,
        past: Option<&Range<DateTime<Utc>>>,
        sink: &mut dyn RunSink<WeatherStep>,
    ) -> Result<FeedReport, SinkError> {
        let mut report = FeedReport::default();
        let (mut newest_runs, mut past_runs, mut live_costs) = (Vec::new(), Vec::new(), Vec::new());
        for model in self.config.models.iter().map(|name| Model::named(name)) {
            let published = match self.published(model) {
                Ok(published) => published,
                Err(error) => {
                    report.failures.push(format!("{}: {error}", model.name));
                    continue;
                }
            };
            newest_runs.extend(self.plan_newest(model, &published, now, &mut report.notes));
            let Some(past) = past else { continue };
            past_runs.extend(self.plan_past(model, published.meta, past, &mut report.notes));
            live_costs.push(LiveCost {
                calls_per_run: self.calls(model, sites.len(), self.config.horizon_hours.into()),
                // No model's hourly runs come more often than this.
                update_interval: published
                    .meta
                    .update_interval()
                    .unwrap_or_default()
                    .max(TimeDelta::hours(1)),
            });
        }
        let Some(oldest) = newest_runs.iter().chain(&past_runs).map(|run| run.init_at).min() else {
            return Ok(report);
        };
        let landed = landed(oldest)?;
        let allowance =
            Allowance::new(self.archive_url == FREE_ARCHIVE, &live_costs, &self.earlier_requests, now);
        let backfill = Backfill::new(self, past_runs, sites, &landed, allowance, now);
        if past.is_some() {
            sink.announce(&backfill.estimate());
        }

        let mut progress = Progress { done: 0, total: (newest_runs.len() + backfill.runs()) as u64 };
        let mut advance = |sink: &mut dyn RunSink<WeatherStep>| {
            progress.done += 1;
            sink.progress(progress)
        };
        let (mut findings, mut has_ended) = (Findings::default(), false);
        for run in newest_runs {
            advance(sink)?;
            let lacking = run.sites_lacking(sites, &landed);
            if lacking.is_empty() {
                continue;
            }
            let failure = |reason: &dyn std::fmt::Display| {
                format!("{} run {:?}: {reason}", run.model.name, run.init_at)
            };
            match self.newest_steps(run, &lacking, &mut findings, &mut report.notes) {
                Ok(Some(steps)) => report.deliver(steps, sink)?,
                Ok(None) if lacking.len() < sites.len() => {}
                Ok(None) => report.failures.push(failure(&"it has no values for any site")),
                Err(error @ FetchError::RunChanged) => {
                    report.notes.push(format!("{}: {error}", run.model.name))
                }
                Err(error) => {
                    report.failures.push(failure(&error));
                    has_ended = error.ends_the_fetch();
                }
            }
            if has_ended {
                break;
            }
        }
        if !has_ended {
            backfill.fetch(&mut findings, &mut report, sink, advance)?;
        }
        report.notes.extend(findings.notes());
        Ok(report)
    }

    /// What so many hours of a run cost for so many sites.
    fn calls(&self, model: Model<'_>, sites: usize, hours: u32) -> f64 {
        let size = |places: usize, further: &[variables::Further]| http::Size {
            places: places as u32,
            variables: variables::names(model, further).len() as u32,
            hours,
        };
        let points = self.further.around_km.map_or(0, |_| sites * crate::around::POINTS_PER_SITE);
        size(sites, &variables::Further::all(model.name, &self.further)).calls() + size(points, &[]).calls()
    }
}
