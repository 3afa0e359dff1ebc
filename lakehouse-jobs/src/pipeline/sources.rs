//! Others' forecasts, and the weights with which they are blended in.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_forecast::detailed::{self, Announced, Revisions, SOURCE_AGE, SourceRecord, SourceValue};
use gatecast_lake::{Filter, Lake, LakeError, PassOver, Region, Span, Text, Time, if_exists};

use super::inputs::{by_site, newest_rows};
use crate::Result;
use crate::config::Subject;
use crate::job::Job;
use crate::tables::{SourceForecast, SourceWeight};

/// By subject, and then by source.
pub(crate) type BySource<T> = HashMap<Text, BTreeMap<Text, T>>;
pub(crate) type Values = BySource<Revisions<SourceValue>>;
pub(crate) type Records = BySource<Vec<SourceRecord>>;
/// When a row was issued, when it landed, and its line.
type Order = (Time, Time, i64);

/// What `value` makes of the rows that `filter` admits, whose keys are those of `subjects`.
fn read<V: Send>(
    lake: &Lake,
    subjects: &[Subject],
    (filter, files): (&Filter, PassOver),
    value: impl Fn(&SourceForecast) -> Option<V> + Sync,
) -> Result<BySource<Revisions<V>>> {
    let Some(table) = if_exists(lake.table::<SourceForecast>())? else { return Ok(HashMap::new()) };
    let kinds: HashMap<_, _> =
        subjects.iter().map(|subject| (subject.id(), subject.is_portfolio())).collect();
    let landed = by_site(&table.passing_over(files), filter, |row| {
        // A site can be given a former portfolio's id.
        let value = value(&row).filter(|_| kinds.get(&row.subject_id) == Some(&row.is_portfolio))?;
        let announced = Announced::new(row.delivery_start, row.delivery_end, value, row.known_at);
        Some((row.subject_id, (row.source, (row.issued_at, row.landed_at, row.line), announced)))
    })?;
    let by_source = |mut rows: Vec<(Text, Order, Announced<V>)>| {
        rows.sort_by_key(|(_, order, _)| *order);
        let mut lists = BTreeMap::<Text, Vec<_>>::new();
        rows.into_iter().for_each(|(source, _, announced)| lists.entry(source).or_default().push(announced));
        lists.into_iter().map(|(source, list)| (source, Revisions::from_iter(list))).collect()
    };
    Ok(landed.into_iter().map(|(id, rows)| (id, by_source(rows))).collect())
}

/// Each source's forecasts of `subject` for deliveries in `span`. A row of which `value` makes nothing is left out.
pub fn source_forecasts<V: Send>(
    lake: &Lake,
    subject: Subject,
    span: Span,
    value: impl Fn(&SourceForecast) -> Option<V> + Sync,
) -> Result<BTreeMap<Text, Revisions<V>>> {
    let region: Region = [(subject.id(), span)].into_iter().collect();
    let mut all = read(lake, &[subject], (&Filter::within(&region), PassOver::Nothing), value)?;
    Ok(all.remove(subject.id()).unwrap_or_default())
}

/// The issues in `span` of the sources that the config blends. With none, the table is not opened.
pub(crate) fn issued_in(job: &Job, subjects: &[Subject], span: Span, files: PassOver) -> Result<Values> {
    let sources = &job.config.blended_sources;
    if sources.is_empty() || subjects.is_empty() {
        return Ok(Values::new());
    }
    let region: Region = subjects.iter().map(|subject| (subject.id(), span)).collect();
    read(job.lake, subjects, (&Filter::within(&region).timed_by("issued_at"), files), |row| {
        sources.contains(&row.source).then(|| SourceValue::new(row.issued_at, row.mean_mw))
    })
}

/// Each subject's rows of its last training by `at`, in order of source and lead.
pub(crate) fn weights(
    job: &Job,
    at: Time,
    files: PassOver,
) -> Result<HashMap<Text, Vec<SourceWeight>>, LakeError> {
    let ids = job.config.subjects().map(|subject| &**subject.id());
    let mut rows: Vec<SourceWeight> = newest_rows(job.lake, ids, at, files)?;
    rows.sort_by_key(|row| (row.created_at, row.source.clone(), row.lead_from_hours));
    let mut by_subject = HashMap::<Text, Vec<SourceWeight>>::new();
    for row in rows {
        let own = by_subject.entry(row.subject_id.clone()).or_default();
        own.retain(|earlier| earlier.created_at == row.created_at);
        own.push(row);
    }
    Ok(by_subject)
}

pub(crate) fn record(row: &SourceWeight) -> SourceRecord {
    SourceRecord {
        leads: TimeDelta::hours(row.lead_from_hours)..TimeDelta::hours(row.lead_to_hours),
        days: row.days.try_into().unwrap_or_default(),
        weight: row.weight,
        own_rmse_mw: row.own_rmse_mw,
        source_rmse_mw: row.source_rmse_mw,
        correlation: row.correlation,
    }
}

/// What a forecast at one time blends.
#[derive(Default)]
pub(crate) struct Blended {
    pub(crate) values: Values,
    pub(crate) records: Records,
}

impl Blended {
    pub(crate) fn read(job: &Job, at: Time, files: PassOver) -> Result<Self> {
        if job.config.blended_sources.is_empty() {
            return Ok(Self::default());
        }
        let mut records = Records::new();
        for (id, rows) in
            weights(job, at, files)?.into_iter().filter(|(_, rows)| rows.iter().any(|row| row.weight > 0.0))
        {
            let own = records.entry(id).or_default();
            rows.iter().for_each(|row| own.entry(row.source.clone()).or_default().push(record(row)));
        }
        let subjects =
            Vec::from_iter(job.config.subjects().filter(|subject| records.contains_key(subject.id())));
        let values =
            issued_in(job, &subjects, Span::instant(at).widen(SOURCE_AGE, TimeDelta::zero()), files)?;
        Ok(Self { values, records })
    }
}

/// The subject's sources that have both forecasts and a record.
pub(crate) fn of<'a>(values: &'a Values, records: &'a Records, id: &str) -> Vec<detailed::Source<'a>> {
    let paired = |(source, values): (&Text, &'a Revisions<SourceValue>)| {
        Some((values, &**records.get(id)?.get(source)?))
    };
    values.get(id).into_iter().flatten().filter_map(paired).collect()
}
