//! What the status needs of the tables.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_forecast::{HISTORY, Output};
use gatecast_wire::Heartbeat;
use gatecast_wire::topics::{self, Kind};

use super::{GatewayStatus, LastRun};
use crate::job::Job;
use crate::lake::{Filter, LakeError, Region, Span, Text, Time};
use crate::tables::{Gateway, LatestForecast, Rejected, Run, SiteOutput};
use crate::{Error, Result, inputs};

pub(super) fn or_empty<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(Error::Lake(LakeError::NoTable { .. })) => Ok(T::default()),
        read => read,
    }
}

pub(super) fn last_outputs(job: &Job, now: Time) -> Result<HashMap<Text, Output>> {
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
pub(super) fn current_forecasts(job: &Job, now: Time) -> Result<HashMap<Text, LatestForecast>> {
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

pub(super) fn last_run(job: &Job) -> Result<Option<LastRun>> {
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

pub(super) fn gateways(job: &Job, now: Time) -> Result<Vec<GatewayStatus>> {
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
pub(super) fn rejections(job: &Job, since: Time) -> Result<BTreeMap<String, (usize, Text)>> {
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
