//! How fresh everything is, and which limits that breaks.

mod prometheus;

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_forecast::{HISTORY, Output};
use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{ClockState, DeviceStatus, Heartbeat};
use serde::Serialize;

use crate::config::Site;
use crate::job::Job;
use crate::lake::{Filter, LakeError, Region, Span, Text, Time};
use crate::tables::{Gateway, LatestForecast, Rejected, Run, SiteOutput, Weather};
use crate::vintages::{MissedGate, Publications};
use crate::{Config, Error, Result, inputs};

/// Enough to bridge a weekend's outage.
const MIN_DAYS_OF_ROOM: f64 = 2.0;
/// A rejection outlasts its run, since the next run may come before the next batch.
const REJECTION_SHOWN_FOR: TimeDelta = TimeDelta::minutes(15);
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
    pub gateways: Vec<GatewayStatus>,
}

/// A broken limit. `docs/operations.md` says what to do for each name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Alert {
    pub name: &'static str,
    /// The site or gateway; `run` for the job.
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
    pub weather_age_seconds: Option<i64>,
    pub forecast_age_seconds: Option<i64>,
    /// Of the current period.
    pub basis: Option<Text>,
    /// Batches that its gateways held without a receipt at their last heartbeat.
    pub backlog_batches: Option<i64>,
    pub next_gate_closes_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GatewayStatus {
    pub gateway_id: Text,
    pub heartbeat_age_seconds: i64,
    pub backlog_batches: i64,
    pub days_of_room: Option<f64>,
    /// Why its spool cannot be written.
    pub spool_error: Option<String>,
    pub last_receipt_at: Option<Time>,
    pub clock: Text,
    pub devices: Vec<DeviceStatus>,
}

/// Reads the lake and changes nothing in it.
pub fn status(job: &Job) -> Result<Status> {
    let now = job.clock.cut_off();
    let site_ids = || job.config.sites.iter().map(|site| &*site.id);
    let telemetry = if_exists(last_outputs(job, now))?;
    let weather = if_exists((|| Ok(job.lake.table::<Weather>()?.newest(site_ids(), Span::through(now))?))())?;
    let forecasts = if_exists(current_forecasts(job, now))?;
    let missed = Publications::read(job.lake)?.missed(job.config, now - MISSED_GATES_COUNTED_FOR, now);
    let next_gates: HashMap<_, _> =
        job.config.markets().iter().map(|market| (&market.id, market.next_gate(now))).collect();
    let mut status = Status {
        checked_at: now,
        alerts: Vec::new(),
        last_run: if_exists(last_run(job))?,
        gates_missed: missed.len(),
        last_missed_gate: missed.last().cloned(),
        missed,
        sites: Vec::new(),
        gateways: if_exists(gateways(job, now))?,
    };
    let limits = &job.config.status;
    for site in &job.config.sites {
        let (output, forecast) = (telemetry.get(&site.id), forecasts.get(&site.id));
        // An hourly meter is an hour old just before its next reading.
        let interval = output.map_or(TimeDelta::zero(), |output| output.known_at - output.start);
        let mut age = |name, what, time: Option<Time>, limit: TimeDelta| {
            let age = time.map(|time| (now - time).max(TimeDelta::zero()));
            match age {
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
                "telemetry",
                output.map(|o| o.end),
                limits.max_telemetry_age + interval,
            ),
            weather_age_seconds: age(
                "weather_stale",
                "weather",
                weather.get(&site.id).copied(),
                limits.max_weather_age,
            ),
            forecast_age_seconds: age(
                "forecast_stale",
                "forecast",
                forecast.map(|row| row.produced_at),
                limits.max_forecast_age,
            ),
            basis: forecast.map(|row| row.basis.clone()),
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
    status.check_gateways(job);
    let recently = now - REJECTION_SHOWN_FOR;
    let since = status.last_run.as_ref().map_or(recently, |run| run.started_at.min(recently));
    for (gateway_id, (count, reason)) in if_exists(rejections(job, since))? {
        status.alert("batches_rejected", &gateway_id, format!("{count} rejected lately; the last: {reason}"));
    }
    Ok(status)
}

impl Status {
    /// Leaves only what is about some sites. Gateways and errors go, since they may name the others.
    pub fn keep_sites(&mut self, config: &Config, is_kept: impl Fn(&str) -> bool) {
        self.sites.retain(|site| is_kept(&site.site_id));
        self.alerts.retain(|alert| alert.name.ends_with("_stale") && is_kept(&alert.subject));
        self.gateways.clear();
        self.last_run.iter_mut().for_each(|run| run.error = None);
        let markets: Vec<_> =
            config.sites.iter().filter(|site| is_kept(&site.id)).map(|site| &site.market_id).collect();
        self.missed.retain(|gate| markets.contains(&&gate.market_id));
        (self.gates_missed, self.last_missed_gate) = (self.missed.len(), self.missed.last().cloned());
    }

    fn alert(&mut self, name: &'static str, subject: &str, message: String) {
        self.alerts.push(Alert { name, subject: subject.into(), message });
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

    fn check_gateways(&mut self, job: &Job) {
        let gateways = std::mem::take(&mut self.gateways);
        let limit = job.config.status.max_backlog_batches;
        for gateway in gateways
            .iter()
            .filter(|gateway| job.config.sites.iter().any(|site| site.is_fed_by(&gateway.gateway_id)))
        {
            if gateway.backlog_batches > limit.into() {
                self.alert(
                    "gateway_backlog",
                    &gateway.gateway_id,
                    format!("{} batches wait for a receipt; the limit is {limit}", gateway.backlog_batches),
                );
            }
            let low_room = gateway.days_of_room.filter(|days| *days < MIN_DAYS_OF_ROOM).map(|days| {
                format!("its spool has {days:.2} days of room; the least allowed is {MIN_DAYS_OF_ROOM}")
            });
            let unwritable =
                gateway.spool_error.as_ref().map(|error| format!("its spool cannot be written: {error}"));
            if let Some(message) = unwritable.or(low_room) {
                self.alert("gateway_spool", &gateway.gateway_id, message);
            }
            if *gateway.clock == *ClockState::Doubtful.as_str() {
                self.alert("gateway_clock", &gateway.gateway_id, "it distrusts its clock".into());
            }
        }
        self.gateways = gateways;
    }
}

/// To the second below two minutes, and otherwise to the minute.
pub fn spell(duration: TimeDelta) -> String {
    let seconds = duration.num_seconds().unsigned_abs();
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, 0..=1) => format!("{seconds} s"),
        (0, 0, minutes) => format!("{minutes} min"),
        (0, hours, minutes) => format!("{hours} h {minutes} min"),
        (days, hours, _) => format!("{days} d {hours} h"),
    }
}

fn if_exists<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(Error::Lake(LakeError::NoTable { .. })) => Ok(T::default()),
        read => read,
    }
}

fn last_outputs(job: &Job, now: Time) -> Result<HashMap<Text, Output>> {
    let newest = job
        .lake
        .table::<SiteOutput>()?
        .newest(job.config.sites.iter().map(|site| &*site.id), Span::through(now))?;
    // The newest rows may be unmeasured ones.
    let last_day =
        newest.into_iter().map(|(id, start)| (id, Span::instant(start).widen(HISTORY, TimeDelta::zero())));
    let outputs = inputs::outputs(job, &last_day.collect::<Region>())?.into_iter();
    Ok(outputs
        .filter_map(|(id, outputs)| Some((id, outputs.into_iter().rfind(|output| output.known_at <= now)?)))
        .collect())
}

/// Each site's row for now, or its last if the forecast has run out.
fn current_forecasts(job: &Job, now: Time) -> Result<HashMap<Text, LatestForecast>> {
    let mut current = HashMap::<Text, LatestForecast>::new();
    let distance = |row: &LatestForecast| (row.delivery_start > now, (row.delivery_start - now).abs());
    let table = job.lake.table::<LatestForecast>()?;
    for span in [Span::instant(now), Span::ALWAYS] {
        table.for_each(&Filter::during(span), |row| {
            if current.get(&row.site_id).is_none_or(|known| distance(&row) < distance(known)) {
                current.insert(row.site_id.clone(), row);
            }
        })?;
        if job.config.sites.iter().all(|site| current.contains_key(&site.id)) {
            break;
        }
    }
    Ok(current)
}

fn last_run(job: &Job) -> Result<Option<LastRun>> {
    let table = job.lake.table::<Run>()?;
    let Some(span) = table.span() else { return Ok(None) };
    // A replay's start is read a moment after the time that it was given.
    let by = (job.clock.now() + TimeDelta::minutes(1)).min(span.end());
    let mut runs = table.read(&Filter::during(Span::instant(by).widen(HISTORY, TimeDelta::zero())))?;
    runs.sort_by_key(|run| run.started_at);
    Ok(runs.pop().map(|Run { started_at, outcome, error, duration_seconds, margin_seconds, .. }| LastRun {
        started_at,
        outcome,
        error,
        duration_seconds,
        margin_seconds,
    }))
}

fn gateways(job: &Job, now: Time) -> Result<Vec<GatewayStatus>> {
    let status = |row: Gateway| {
        let heartbeat = Heartbeat::decode(row.heartbeat.as_bytes()).ok();
        GatewayStatus {
            gateway_id: row.gateway_id,
            heartbeat_age_seconds: (now - row.sent_at).num_seconds().max(0),
            backlog_batches: row.backlog_batches,
            days_of_room: row.days_of_room,
            spool_error: heartbeat.as_ref().and_then(|heartbeat| heartbeat.spool.write_error.clone()),
            clock: row.clock,
            last_receipt_at: heartbeat.as_ref().and_then(|heartbeat| heartbeat.last_receipt_at),
            devices: heartbeat.map(|heartbeat| heartbeat.devices).unwrap_or_default(),
        }
    };
    Ok(job.lake.table::<Gateway>()?.read(&Filter::ALL)?.into_iter().map(status).collect())
}

/// How many batches of each gateway were rejected, and why the last was. No site need list the gateway.
fn rejections(job: &Job, since: Time) -> Result<BTreeMap<String, (usize, Text)>> {
    let span = Span::new(since, since.max(job.clock.now()) + TimeDelta::minutes(1));
    let mut rows = job.lake.table::<Rejected>()?.read_without(&Filter::during(span), &["payload"])?;
    rows.sort_by_key(|row| row.landed_at);
    let mut by_gateway = BTreeMap::<String, (usize, Text)>::new();
    for row in rows {
        if let Some((Kind::Batch, gateway_id)) = topics::parse(&row.origin) {
            let count = by_gateway.get(gateway_id).map_or(0, |(count, _)| *count);
            by_gateway.insert(gateway_id.to_owned(), (count + 1, row.reason));
        }
    }
    Ok(by_gateway)
}

fn backlog(site: &Site, gateways: &[GatewayStatus]) -> Option<i64> {
    let own = gateways.iter().filter(|gateway| site.is_fed_by(&gateway.gateway_id));
    own.map(|gateway| gateway.backlog_batches).reduce(i64::saturating_add)
}
