//! How fresh everything is, and which limits that breaks.

mod damage;
mod feeds;
mod gateways;
mod portfolios;
mod prometheus;
mod read;
mod resends;

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::Output;
use gatecast_lake::{Filter, LakeError, PassOver, RecordedDamage, Row, Span, TableDef, Text, Time};
use serde::Serialize;

pub use self::feeds::FeedStatus;
pub use self::gateways::GatewayStatus;
use self::gateways::{backlog, gateways};
pub use self::portfolios::PortfolioStatus;
use self::read::{current_forecasts, last_outputs, last_run, or_empty};
pub use self::resends::ResendStatus;
use super::periodic::Periodic;
pub use crate::clock::spell;
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::vintages::{MissedGate, Publications, ahead_of_clock, is_ahead};
use crate::tables::{self, JobState, LatestForecast, SiteOutput, Weather};
use crate::{Config, Result};

/// How far back [`Status::gates_missed`] looks.
pub const MISSED_GATES_COUNTED_FOR: TimeDelta = TimeDelta::hours(24);

/// The answer of `gatecast status --json`. An age is null when there is nothing at all.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    pub checked_at: Time,
    pub alerts: Vec<Alert>,
    pub last_run: Option<LastRun>,
    /// How many gates were missed in the last 24 hours.
    pub gates_missed: usize,
    /// The latest of them.
    pub last_missed_gate: Option<MissedGate>,
    #[serde(skip)]
    missed: Vec<MissedGate>,
    pub sites: Vec<SiteStatus>,
    pub portfolios: Vec<PortfolioStatus>,
    pub gateways: Vec<GatewayStatus>,
    pub resends: Vec<ResendStatus>,
    pub feeds: Vec<FeedStatus>,
}

/// A broken limit. `docs/operations.md` says what to do for each name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alert {
    pub name: &'static str,
    /// The site, gateway, feed, table or job; `run` for the 5-minute job.
    pub subject: Text,
    pub message: String,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LastRun {
    pub started_at: Time,
    pub outcome: Text,
    pub error: Option<Text>,
    pub duration_seconds: f64,
    pub margin_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SiteStatus {
    pub site_id: Text,
    pub telemetry_age_seconds: Option<i64>,
    /// How late its data normally comes; zero for a live site.
    pub telemetry_delay_seconds: i64,
    /// It has telemetry, which is no older than its delay and the limit allow.
    pub telemetry_on_time: bool,
    /// Null for a battery too, which needs no weather.
    pub weather_age_seconds: Option<i64>,
    pub forecast_age_seconds: Option<i64>,
    /// Of the current period.
    pub basis: Option<Text>,
    /// Of the current period: 1 if it lacks weather or its telemetry is overdue, and otherwise 0.
    pub degraded_share: Option<f64>,
    /// Batches that its gateways held without a receipt at their last heartbeat.
    pub backlog_batches: Option<i64>,
    pub next_gate_closes_at: Option<Time>,
}

/// Reads the lake and changes nothing in it.
pub fn status(job: &Job) -> Result<Status> {
    judge(&job.on(&job.lake.apart(PassOver::DamagedAndUnreadable)), &job.lake.recorded_damage()?)
}

/// Like [`status`], after a look at every table's log and at the ends of its files. So it also finds damage that
/// no job has met yet.
pub fn status_after_survey(job: &Job) -> Result<Status> {
    let (lake, recorded) = (job.lake.apart(PassOver::DamagedAndUnreadable), job.lake.recorded_damage()?);
    for def in tables::ALL {
        match lake.survey(def) {
            // The lake has noted a bad file, and `check` is the place for a table that is not ours.
            Ok(())
            | Err(
                LakeError::BadFile(_)
                | LakeError::NotOurs { .. }
                | LakeError::NewerFormat { .. }
                | LakeError::TransactionRetention { .. }
                | LakeError::UnsupportedFeature { .. },
            ) => {}
            Err(error) => return Err(error.into()),
        }
    }
    judge(&job.on(&lake), &recorded)
}

/// How old a site's newest output may get.
fn allowed_age(job: &Job, site: &Site, newest: &Output) -> TimeDelta {
    // An hourly meter is an hour old just before its next reading.
    let interval = newest.known_at - newest.start;
    site.telemetry_delay() + job.config.status.max_telemetry_age + interval
}

/// `recorded` is read before any table, so that storage which does not answer is waited for once, and is the error.
fn judge(job: &Job, recorded: &[RecordedDamage]) -> Result<Status> {
    let now = job.clock.cut_off();
    let site_ids = || job.config.sites.iter().map(|site| &*site.id);
    let telemetry = or_empty(last_outputs(job, site_ids(), now))?;
    let weather = or_empty((|| Ok(job.lake.table::<Weather>()?.newest(site_ids(), Span::through(now))?))())?;
    let forecasts = or_empty(current_forecasts(job, now))?;
    let missed =
        Publications::read(job.lake).map(|all| all.missed(job.config, now - MISSED_GATES_COUNTED_FOR, now));
    let missed = or_empty(missed.map_err(Into::into))?;
    let next_gates: HashMap<_, _> =
        job.config.markets().iter().map(|market| (&market.id, market.next_gate(now))).collect();
    let mut status = Status {
        checked_at: now,
        alerts: Vec::new(),
        last_run: or_empty(last_run(job))?,
        gates_missed: missed.len(),
        last_missed_gate: missed.last().cloned(),
        missed,
        sites: Vec::new(),
        portfolios: portfolios::portfolios(job.config, &forecasts, now),
        resends: Vec::new(),
        feeds: Vec::new(),
        gateways: or_empty(gateways(job, now))?,
    };
    let limits = &job.config.status;
    for site in &job.config.sites {
        let (output, forecast) = (telemetry.get(&site.id), forecasts.get(&site.id));
        let allowed_age = output.map_or(TimeDelta::zero(), |output| allowed_age(job, site, output));
        if let Some(row) = forecast.filter(|row| is_ahead(row.produced_at, now)) {
            let cause = ahead_of_clock(row.produced_at, now);
            status.alert("forecast_stale", &site.id, format!("its forecast is stale: {cause}"));
        }
        let mut age = |name, (what, def): (&str, &TableDef), time: Option<Time>, limit: TimeDelta| {
            let age = time.map(|time| (now - time).max(TimeDelta::zero()));
            match age {
                None if !job.lake.unread_files(def).is_empty() => {
                    status.alert(name, &site.id, format!("its {what} cannot be read"));
                }
                None => status.alert(name, &site.id, format!("there is no {what}")),
                Some(age) if age > limit => status.alert(
                    name,
                    &site.id,
                    format!("its {what} is {} old; the limit is {}", spell(age), spell(limit)),
                ),
                Some(_) => {}
            }
            age.map(|age| age.num_seconds())
        };
        let site_status = SiteStatus {
            site_id: site.id.clone(),
            telemetry_age_seconds: age(
                "telemetry_stale",
                ("telemetry", SiteOutput::TABLE),
                output.map(|o| o.end),
                allowed_age,
            ),
            telemetry_delay_seconds: site.telemetry_delay().num_seconds(),
            telemetry_on_time: output.is_some_and(|output| now - output.end <= allowed_age),
            weather_age_seconds: site.kind().and_then(|_| {
                age(
                    "weather_stale",
                    ("weather", Weather::TABLE),
                    weather.get(&site.id).copied(),
                    limits.max_weather_age,
                )
            }),
            forecast_age_seconds: age(
                "forecast_stale",
                ("forecast", LatestForecast::TABLE),
                forecast.map(|row| row.produced_at),
                limits.max_forecast_age,
            )
            .filter(|_| forecast.is_some_and(|row| !is_ahead(row.produced_at, now))),
            basis: forecast.map(|row| row.basis.clone()),
            degraded_share: forecast.map(|row| tables::degraded_share(row.degraded_share, &row.basis)),
            backlog_batches: backlog(site, &status.gateways),
            next_gate_closes_at: next_gates
                .get(&site.market.id)
                .copied()
                .flatten()
                .map(|gate| gate.closes_at),
        };
        status.sites.push(site_status);
    }
    status.check_run(job);
    status.check_gateways(job)?;
    status.check_feeds(job)?;
    status.check_webhooks(job)?;
    status.check_jobs(job)?;
    status.check_files(job, recorded);
    Ok(status)
}

impl Status {
    /// Leaves only what is about some sites. Gateways, feeds and errors go, since they may name the others.
    pub fn keep_sites(&mut self, config: &Config, is_kept: impl Fn(&str) -> bool) {
        self.sites.retain(|site| is_kept(&site.site_id));
        self.alerts.retain(|alert| alert.name.ends_with("_stale") && is_kept(&alert.subject));
        self.portfolios.retain(|one| {
            config
                .portfolio(&one.portfolio_id)
                .is_some_and(|portfolio| portfolio.sites.iter().all(|id| is_kept(id)))
        });
        self.gateways.clear();
        self.resends.clear();
        self.feeds.clear();
        self.last_run.iter_mut().for_each(|run| run.error = None);
        let markets: Vec<_> =
            config.sites.iter().filter(|site| is_kept(&site.id)).map(|site| &site.market_id).collect();
        self.missed.retain(|gate| markets.contains(&&gate.market_id));
        (self.gates_missed, self.last_missed_gate) = (self.missed.len(), self.missed.last().cloned());
    }

    fn alert(&mut self, name: &'static str, subject: &str, message: String) {
        self.alerts.push(Alert { name, subject: subject.into(), message });
    }

    fn check_webhooks(&mut self, job: &Job) -> Result<()> {
        if job.config.has_alerts() {
            let events = or_empty(super::alerts::unsettled(job.lake).map_err(Into::into))?;
            let errors = events.into_iter().filter_map(|event| Some((event.rule_id, event.send_error?)));
            for (rule_id, error) in std::collections::BTreeMap::from_iter(errors) {
                self.alert("webhook_failed", &rule_id, format!("its alerts are waiting: {error}"));
            }
        }
        Ok(())
    }

    fn check_jobs(&mut self, job: &Job) -> Result<()> {
        let now = self.checked_at;
        for last in or_empty(job.lake.rows::<JobState>(&Filter::ALL).map_err(Into::into))? {
            if let Some(failure) = Periodic::ALL.into_iter().find_map(|kind| kind.failure(&last, now)) {
                self.alert("job_failed", &last.job, failure);
            }
        }
        Ok(())
    }

    fn check_run(&mut self, job: &Job) {
        let Some(run) = self.last_run.take() else { return };
        let limits = &job.config.status;
        if let Some(error) = &run.error {
            self.alert("run_failed", "run", error.replace('\n', "; "));
        }
        if run.duration_seconds > limits.max_run_duration.as_seconds_f64() {
            self.alert(
                "run_slow",
                "run",
                format!(
                    "it took {:.0} s; the limit is {}",
                    run.duration_seconds,
                    spell(limits.max_run_duration)
                ),
            );
        }
        if let Some(margin) =
            run.margin_seconds.filter(|margin| *margin < limits.min_gate_margin.as_seconds_f64())
        {
            self.alert(
                "gate_margin",
                "run",
                format!(
                    "its margin to the gate was {margin:.1} s; the least allowed is {}",
                    spell(limits.min_gate_margin)
                ),
            );
        }
        self.last_run = Some(run);
    }
}
