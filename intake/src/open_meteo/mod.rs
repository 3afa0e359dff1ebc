//! A blocking client for Open-Meteo.
//!
//! A forecast reply names no run. The newest run is identified by the model's `meta.json`, read before
//! and after the fetch. Past runs come from the Single Runs API, never from the stitched history,
//! which would leak later runs into a backtest.

mod http;
mod reply;
mod run;
mod variables;

use std::{ops::Range, time::Duration};

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use reply::Meta;
use run::{Findings, RunFetch};

use crate::{
    FeedReport, FurtherWeather, LandedSince, Progress, RunSink, SinkError, SiteLocation, WeatherConfig,
    WeatherStep,
};

/// The service's servers take this long to agree on a new run.
const SETTLING: TimeDelta = TimeDelta::minutes(10);
/// No archive of single runs goes further back.
const FIRST_ARCHIVED_DAY: NaiveDate = NaiveDate::from_ymd_opt(2024, 3, 14).unwrap();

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
}

#[derive(Debug, Clone, Copy)]
struct RunTimes {
    init_at: DateTime<Utc>,
    available_at: DateTime<Utc>,
    ends_at: DateTime<Utc>,
    /// The newest run, which the forecast endpoint serves.
    is_live: bool,
}

pub struct Client<'a> {
    config: &'a WeatherConfig,
    further: FurtherWeather,
    http: http::Http<'a>,
    url: String,
    archive_url: String,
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
        }
    }

    /// Also fetches these extras.
    #[must_use]
    pub fn with_further(self, further: FurtherWeather) -> Self {
        Self { further, ..self }
    }

    /// The servers for new and for past runs.
    pub fn servers(&self) -> (&str, &str) {
        (&self.url, &self.archive_url)
    }

    /// The init time of a model's newest run.
    pub fn newest_run(&self, model: &str) -> Result<DateTime<Utc>, FetchError> {
        Ok(self.meta(model)?.last_run_initialisation_time)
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
        let mut wanted = Vec::new();
        for model in &self.config.models {
            match self.meta(model) {
                Ok(meta) => wanted.extend(
                    self.plan(model, meta, now, past, &mut report).into_iter().map(|run| (model, run)),
                ),
                Err(error) => report.failures.push(format!("{model}: {error}")),
            }
        }
        let Some(oldest) = wanted.iter().map(|(_, run)| run.init_at).min() else { return Ok(report) };
        let landed = landed(oldest)?;
        // Newest first, so that a backfill that meets a rate limit has the runs that matter most.
        wanted.sort_by_key(|(_, run)| (!run.is_live, std::cmp::Reverse(run.init_at)));
        let (total, mut given_up, mut not_archived) = (wanted.len() as u64, Vec::new(), 0);
        let mut findings = Findings::default();
        for (done, (model, run)) in (1..).zip(wanted) {
            sink.progress(Progress { done, total })?;
            let lacking: Vec<&SiteLocation> = sites
                .iter()
                .filter(|site| landed.last_step(&site.id, model, run.init_at).is_none())
                .collect();
            if lacking.is_empty() || given_up.contains(&model) {
                continue;
            }
            let fetch = RunFetch { client: self, model, run };
            match fetch.steps(&lacking, &mut findings, &mut report.notes) {
                Ok(steps) if steps.is_empty() && run.is_live => {
                    if lacking.len() == sites.len() {
                        report
                            .failures
                            .push(format!("{model} run {:?}: it has no values for any site", run.init_at));
                    }
                }
                Ok(steps) => report.deliver(steps, sink)?,
                Err(FetchError::NoSuchRun) => not_archived += 1,
                Err(error @ FetchError::RunChanged) => report.notes.push(format!("{model}: {error}")),
                Err(error) => {
                    report.failures.push(format!("{model} run {:?}: {error}", run.init_at));
                    if matches!(error, FetchError::RateLimited { .. } | FetchError::Denied { .. }) {
                        break;
                    }
                    given_up.push(model);
                }
            }
        }
        report.notes.extend(findings.notes());
        if not_archived > 0 {
            report.notes.push(format!("runs that are not in Open-Meteo's archive: {not_archived}"));
        }
        Ok(report)
    }

    fn meta(&self, model: &str) -> Result<Meta, FetchError> {
        let url = format!("{}/data/{}/static/meta.json", self.url, traits(model).0);
        let meta: Meta = self.http.get(&url, &[], http::Size::default())?;
        let (init_at, available_at) = (meta.last_run_initialisation_time, meta.last_run_availability_time);
        if available_at < init_at || !crate::time::PLAUSIBLE.contains(&available_at.timestamp()) {
            return Err(FetchError::Unexpected(format!(
                "a run of {init_at:?} that was available at {available_at:?}"
            )));
        }
        Ok(meta)
    }

    fn plan(
        &self,
        model: &str,
        meta: Meta,
        now: DateTime<Utc>,
        past: Option<&Range<DateTime<Utc>>>,
        report: &mut FeedReport,
    ) -> Vec<RunTimes> {
        let (newest, published_at) = (meta.last_run_initialisation_time, meta.last_run_availability_time);
        let horizon = TimeDelta::hours(self.config.horizon_hours.into());
        let mut runs = Vec::new();
        if now >= published_at + SETTLING {
            runs.push(RunTimes {
                init_at: newest,
                available_at: published_at,
                ends_at: newest + horizon,
                is_live: true,
            });
        } else {
            report
                .notes
                .push(format!("{model} run {newest:?} can be fetched from {:?}", published_at + SETTLING));
        }
        let interval = TimeDelta::seconds(meta.update_interval_seconds.unwrap_or(0).into());
        if now - published_at > (interval * 3).max(TimeDelta::days(1)) {
            report.notes.push(format!("{model} has had no new run since {published_at:?}"));
        }
        // The archive does not say when a run became available. A generous delay is assumed, so that backtests never
        // use a run too early.
        let delay = TimeDelta::hours(traits(model).1).max(published_at - newest + SETTLING);
        let Some(past) = past else { return runs };
        let from = past.start.date_naive();
        if from < FIRST_ARCHIVED_DAY {
            report.notes.push(format!("{model}: no run from before {FIRST_ARCHIVED_DAY} is archived"));
        }
        let days = from.max(FIRST_ARCHIVED_DAY).iter_days().take_while(|day| *day <= newest.date_naive());
        let hours = || (0..24).filter(|hour| self.config.backfill_hours.contains(hour));
        let inits = days.flat_map(|day| {
            hours().filter_map(move |hour| Some(day.and_hms_opt(hour.into(), 0, 0)?.and_utc()))
        });
        runs.extend(inits.filter(|init_at| *init_at < newest && past.contains(init_at)).map(|init_at| {
            RunTimes {
                init_at,
                available_at: (init_at + delay).min(published_at),
                ends_at: init_at + horizon,
                is_live: false,
            }
        }));
        runs
    }
}

/// A model's folder on the server, and the hours by which its runs are published.
fn traits(model: &str) -> (&str, i64) {
    match model {
        "gfs_global" => ("ncep_gfs013", 7),
        "gfs_hrrr" => ("ncep_hrrr_conus", 3),
        "icon_global" => ("dwd_icon", 5),
        "icon_eu" => ("dwd_icon_eu", 4),
        "icon_d2" => ("dwd_icon_d2", 2),
        other => (other, 8),
    }
}
