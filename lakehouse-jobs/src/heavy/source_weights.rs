//! Learns how much each blended source is worth, from the records that the sites' models keep.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_forecast::WEATHER_REACH;
use gatecast_forecast::detailed::{SOURCE_HISTORY, SourceRecord};
use gatecast_lake::{PassOver, Span, Text, Time};
use rayon::prelude::*;

use super::Plan;
use super::dependence::Records;
use crate::config::Subject;
use crate::job::Job;
use crate::pipeline::models::InUse;
use crate::pipeline::sources::{self, Values};
use crate::tables::SourceWeight;
use crate::{Config, Result};

/// Bounds the sources' rows that are in memory.
const SUBJECTS_AT_ONCE: usize = 20;

/// The issues that a record which ends in `ends` is measured on.
pub(super) fn issues_for(ends: Span) -> Span {
    ends.widen(SOURCE_HISTORY + WEATHER_REACH, TimeDelta::zero())
}

/// Of each subject that has `values`.
pub(super) fn measure(config: &Config, errors: &Records, values: &Values) -> sources::Records {
    let of_subject = |(id, by_source): (&Text, &BTreeMap<_, _>)| {
        let sites = config.sites_of(config.subject(id)?.site_ids());
        let members: Vec<_> = sites.map(|site| (&site.detailed, errors.get(&site.id))).collect();
        let measured = by_source
            .iter()
            .map(|(source, values)| (Text::clone(source), SourceRecord::measure(&members, values)));
        Some((id.clone(), measured.collect()))
    };
    values.par_iter().filter_map(of_subject).collect()
}

/// A source that a site already blends must not count again in the site's portfolios.
pub(super) fn count_once(config: &Config, records: &mut sources::Records) {
    for portfolio in &config.portfolios {
        let Some(mut own) = records.remove(&portfolio.id) else { continue };
        for (source, of_source) in &mut own {
            let mut of_sites = portfolio.sites.iter().filter_map(|id| records.get(id)?.get(source)).flatten();
            if of_sites.any(|record| record.weight > 0.0) {
                of_source.clear();
            }
        }
        records.insert(portfolio.id.clone(), own);
    }
}

/// Stores the weights that have changed, and returns the words for each subject that has any.
pub(super) fn store(
    job: &Job,
    in_use: &InUse,
    errors: &Records,
    plan: &Plan,
) -> Result<HashMap<Text, String>> {
    let config = job.config;
    if config.blended_sources.is_empty() {
        return Ok(HashMap::new());
    }
    let trained_through =
        |subject: Subject| subject.site_ids().iter().filter_map(|id| in_use.trained_through(id)).max();
    let trained =
        Vec::from_iter(config.subjects().filter_map(|subject| Some((subject, trained_through(subject)?))));
    let mut records = sources::Records::new();
    for some in trained.chunks(SUBJECTS_AT_ONCE) {
        let (subjects, times): (Vec<_>, Vec<_>) = some.iter().copied().unzip();
        let Some(ends) = times.into_iter().map(Span::instant).reduce(Span::hull) else { continue };
        let values = sources::issued_in(job, &subjects, issues_for(ends), PassOver::Nothing)?;
        records.extend(measure(config, errors, &values));
    }
    count_once(config, &mut records);
    for source in
        config.blended_sources.iter().filter(|source| records.values().all(|own| !own.contains_key(*source)))
    {
        tracing::warn!(
            "blend.sources has {source:?}, and bronze/forecasts has nothing under that name for the 90 days that a trained site was last measured"
        );
    }
    job.retrying(|| {
        let (stored, mut new) =
            (sources::weights(job, plan.now, PassOver::DamagedAndUnreadable)?, Vec::new());
        for (subject, through) in &trained {
            let before = stored.get(subject.id()).map_or(&[][..], Vec::as_slice);
            let through = before.iter().map(|row| row.trained_through).fold(*through, Time::max);
            let rows = rows(subject.id(), records.get(subject.id()), before, (through, plan.made_at));
            let said = |row: &SourceWeight| (row.source.clone(), sources::record(row));
            if !rows.iter().map(said).eq(before.iter().map(said)) {
                new.extend(rows);
            }
        }
        job.append(&job.lake.table()?, &new)
    })?;
    Ok(records
        .into_iter()
        .map(|(id, own)| (id, own.iter().map(|(source, all)| words(source, all)).collect()))
        .collect())
}

fn rows(
    subject_id: &Text,
    records: Option<&BTreeMap<Text, Vec<SourceRecord>>>,
    before: &[SourceWeight],
    (trained_through, created_at): (Time, Time),
) -> Vec<SourceWeight> {
    let row = |source: &Text, record: &SourceRecord| SourceWeight {
        subject_id: subject_id.clone(),
        source: source.clone(),
        trained_through,
        created_at,
        lead_from_hours: record.leads.start.num_hours(),
        lead_to_hours: record.leads.end.num_hours(),
        days: record.days.try_into().unwrap_or(i64::MAX),
        weight: record.weight,
        own_rmse_mw: record.own_rmse_mw,
        source_rmse_mw: record.source_rmse_mw,
        correlation: record.correlation,
    };
    let measured = records
        .into_iter()
        .flatten()
        .flat_map(|(source, all)| all.iter().map(move |record| (source, record)));
    let mut rows: Vec<_> = measured.map(|(source, record)| row(source, record)).collect();
    // With no new row, the old ones would stay in use.
    if rows.is_empty() {
        rows.extend(before.first().map(|old| row(&old.source, &SourceRecord::default())));
    }
    rows
}

fn words(source: &str, records: &[SourceRecord]) -> String {
    let weight = |record: &SourceRecord| {
        format!("{:.0}% up to {} h ahead", 100.0 * record.weight, record.leads.end.num_hours())
    };
    if records.is_empty() {
        return format!(
            "; {source} is not blended here, for want of 14 days beside the model's own, or since its sites blend it"
        );
    }
    format!("; {source} weighs {}", Vec::from_iter(records.iter().map(weight)).join(", "))
}
