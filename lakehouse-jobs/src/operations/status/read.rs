//! What the status needs of the tables.

use std::collections::HashMap;

use chrono::TimeDelta;
use gatecast_forecast::{HISTORY, Output};
use gatecast_lake::{Filter, LakeError, Region, Span, Text, Time};

use super::LastRun;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::tables::{LatestForecast, Run, SiteOutput};
use crate::{Error, Result};

/// A bad file is not passed over in silence: the lake has noted it, and it becomes an alert.
pub(super) fn or_empty<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(Error::Lake(LakeError::NoTable { .. } | LakeError::BadFile(_))) => Ok(T::default()),
        read => read,
    }
}

pub(super) fn last_outputs<'a>(
    job: &Job,
    site_ids: impl Iterator<Item = &'a str>,
    now: Time,
) -> Result<HashMap<Text, Output>> {
    let newest = job.lake.table::<SiteOutput>()?.newest(site_ids, Span::through(now))?;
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
