//! Requests with timeouts, back-off and a rate limit. The API key never appears in an error.

use std::{cell::Cell, time::Duration};

use chrono::TimeDelta;
use serde::de::DeserializeOwned;

use super::FetchError;
use crate::WeatherConfig;

const MAX_REPLY_BYTES: u64 = 32 << 20;
const MINUTE: Duration = Duration::from_secs(60);
/// The free service allows 600.
const PUBLIC_CALLS_PER_MINUTE: u32 = 500;
/// A server that asks for a longer wait is left until the next scheduled fetch.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// The public service counts a place as one call for up to this many variables and hours, and in proportion beyond.
const VARIABLES_PER_CALL: f64 = 10.0;
const HOURS_PER_CALL: f64 = 14.0 * 24.0;

/// What a request asks for, by which it counts against the rate limit.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub places: u32,
    pub variables: u32,
    pub hours: u32,
}

impl Size {
    pub fn calls(self) -> f64 {
        let length = (f64::from(self.hours) / HOURS_PER_CALL).max(1.0);
        f64::from(self.places) * (f64::from(self.variables) / VARIABLES_PER_CALL * length).max(1.0)
    }
}

/// The free service's tightest limit, as a reply states it.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub window: TimeDelta,
    pub left_calls: f64,
}

pub(super) struct Http<'a> {
    config: &'a WeatherConfig,
    api_key: Option<String>,
    agent: ureq::Agent,
    sleep: &'a dyn Fn(Duration),
    spent_calls: Cell<f64>,
    quota: Cell<Option<Quota>>,
}

impl<'a> Http<'a> {
    pub fn new(config: &'a WeatherConfig, api_key: Option<String>, sleep: &'a dyn Fn(Duration)) -> Self {
        let host =
            config.url.as_deref().and_then(|url| Some(url::Url::parse(url).ok()?.host_str()?.to_owned()));
        let is_local = matches!(host.as_deref(), Some("localhost" | "127.0.0.1" | "[::1]"));
        let agent = ureq::Agent::config_builder()
            .timeout_global(Some(config.timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
            .user_agent(concat!("gatecast/", env!("CARGO_PKG_VERSION")))
            .build()
            .new_agent();
        Self { config, api_key, agent, sleep, spent_calls: Cell::default(), quota: Cell::default() }
    }

    /// Errs high: a request that fails counts in full, unless it met a limit.
    pub fn spent_calls(&self) -> f64 {
        self.spent_calls.get()
    }

    /// From the last reply.
    pub fn quota(&self) -> Option<Quota> {
        self.quota.get()
    }

    pub fn get<T: DeserializeOwned>(
        &self,
        url: &str,
        query: &[(&str, String)],
        size: Size,
    ) -> Result<T, FetchError> {
        let mut attempt = 0;
        loop {
            let outcome = self.get_once(url, query);
            if !matches!(outcome, Err(FetchError::RateLimited { .. })) {
                self.spent_calls.set(self.spent_calls.get() + size.calls());
            }
            match self.config.calls_per_minute {
                Some(limit) => (self.sleep)(MINUTE * size.places / limit.max(1)),
                None if url.contains(".open-meteo.com/") => {
                    (self.sleep)(MINUTE.mul_f64(size.calls()) / PUBLIC_CALLS_PER_MINUTE);
                }
                None => {}
            }
            let wait = match &outcome {
                Err(FetchError::Unavailable(_)) => Some(Duration::from_secs(1 << attempt.min(6))),
                Err(FetchError::RateLimited { wait, .. }) => wait.filter(|&wait| wait <= MAX_WAIT),
                _ => None,
            };
            match (wait, &outcome) {
                (Some(wait), Err(error)) if attempt < self.config.retries => {
                    tracing::warn!("Open-Meteo: {error}; trying again in {wait:?}");
                    (self.sleep)(wait);
                    attempt += 1;
                }
                _ => return outcome,
            }
        }
    }

    fn get_once<T: DeserializeOwned>(&self, url: &str, query: &[(&str, String)]) -> Result<T, FetchError> {
        let unavailable = |error: ureq::Error| FetchError::Unavailable(self.printable(&error.to_string()));
        let pairs = query
            .iter()
            .map(|(name, value)| (*name, value))
            .chain(self.api_key.iter().map(|key| ("apikey", key)));
        self.quota.set(None);
        let mut response = self.agent.get(url).query_pairs(pairs).call().map_err(unavailable)?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let seconds = |name: &str| header(name)?.parse::<u32>().ok();
        let retry_after = seconds("retry-after").map(u64::from);
        let left_calls = header("x-ratelimit-remaining").and_then(|calls| calls.parse().ok());
        let window = seconds("x-ratelimit-window").map(|seconds| TimeDelta::seconds(seconds.into()));
        self.quota.set(window.zip(left_calls).map(|(window, left_calls)| Quota { window, left_calls }));
        let body =
            response.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string().map_err(unavailable)?;
        let status = response.status().as_u16();
        // A site outside a regional model gets `nan` for its coordinates, which is not JSON.
        let parse_error = match (status, serde_json::from_str(&body.replace(":nan", ":null"))) {
            (200, Ok(reply)) => return Ok(reply),
            (_, outcome) => outcome.err(),
        };
        let reason = self.printable(&reason_in(&body));
        // The service tells these cases apart only in words.
        Err(match status {
            200 | 400
                if reason.contains("run is not available") || reason.contains("modelRunUnavailable") =>
            {
                FetchError::NoSuchRun
            }
            200 | 400 if reason.contains("for this location") || reason.contains("ForThisLocation") => {
                FetchError::NotCovered
            }
            200 => FetchError::Unavailable(format!(
                "the reply is not the expected JSON ({}): {reason}",
                self.printable(&parse_error.map(|e| e.to_string()).unwrap_or_default())
            )),
            401 | 403 => FetchError::Denied { status, reason },
            400 if reason.contains("API key") => FetchError::Denied { status, reason },
            429 => {
                let lasts_long = ["Hourly", "Daily", "Monthly"].iter().any(|limit| reason.contains(limit));
                FetchError::RateLimited {
                    wait: retry_after.map(Duration::from_secs).or((!lasts_long).then_some(MINUTE)),
                    reason,
                }
            }
            408 | 500.. => FetchError::Unavailable(format!("HTTP {status}: {reason}")),
            _ => FetchError::Refused { status, reason },
        })
    }

    fn printable(&self, text: &str) -> String {
        let text = self
            .api_key
            .as_deref()
            .filter(|key| !key.is_empty())
            .map_or(text.to_owned(), |key| text.replace(key, "[key]"));
        text.chars().filter(|c| !c.is_control()).take(200).collect()
    }
}

/// An error is JSON with a `reason`, or plain text that may follow half a reply.
fn reason_in(body: &str) -> String {
    let json: Option<serde_json::Value> = serde_json::from_str(body).ok();
    let plain = &body[body.find("Unexpected error").unwrap_or(0)..];
    json.as_ref().and_then(|json| json["reason"].as_str()).unwrap_or(plain).to_owned()
}
