//! Which stored model is in use at a time.

use std::collections::HashMap;

use gatecast_forecast::detailed::Dependence;
use gatecast_forecast::{BaseModel, Correction, Correlation, ModelError};
use gatecast_lake::{BadFile, Blob, Filter, PassOver, Region, Row, Span, Text, Time};

use crate::Result;
use crate::job::Job;
use crate::tables::Model;

/// The `model_id` of a forecast made before any training.
pub(crate) const PHYSICAL: &str = "physical";
pub(crate) const SITE: &str = "site";
pub(crate) const PORTFOLIO: &str = "portfolio";
const TREES: &str = "base_model";

/// The models in use, by site or portfolio.
pub(crate) struct InUse {
    rows: HashMap<Text, Model>,
    /// Files that were passed over, and `None` if the whole table was.
    unread: Option<Vec<BadFile>>,
}

impl InUse {
    pub(crate) fn read<'a>(job: &Job, subjects: impl IntoIterator<Item = &'a str>, at: Time) -> Result<Self> {
        Self::read_without(job, subjects, at, &[], PassOver::Nothing)
    }

    /// For the 5-minute run, which needs no trees.
    pub(crate) fn read_corrections<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
    ) -> Result<Self> {
        Self::read_without(job, subjects, at, &[TREES], PassOver::Nothing)
    }

    /// The newest models that can be read. What cannot be is among the job's problems or the lake's bad files.
    pub(crate) fn readable<'a>(job: &Job, subjects: impl IntoIterator<Item = &'a str>, at: Time) -> Self {
        Self::readable_without(job, subjects, at, &[])
    }

    pub(crate) fn readable_corrections<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
    ) -> Self {
        Self::readable_without(job, subjects, at, &[TREES])
    }

    /// Only what [`Self::neighbours`] needs.
    pub(crate) fn readable_neighbours<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
    ) -> Self {
        Self::readable_without(job, subjects, at, &[TREES, "correction"])
    }

    fn readable_without<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
        skipped: &[&str],
    ) -> Self {
        Self::read_without(job, subjects, at, skipped, PassOver::DamagedAndUnreadable).unwrap_or_else(
            |error| {
                job.problem(error);
                Self { rows: HashMap::new(), unread: None }
            },
        )
    }

    fn read_without<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
        skipped: &[&str],
        files: PassOver,
    ) -> Result<Self> {
        let table = job.lake.table::<Model>()?.passing_over(files);
        let newest = table.newest(subjects, Span::through(at))?;
        let region: Region =
            newest.into_iter().map(|(subject, time)| (subject, Span::instant(time))).collect();
        let mut rows = table.read_without(&Filter::within(&region), skipped)?;
        rows.sort_by_key(|row| row.created_at);
        let rows = rows.into_iter().map(|row| (row.subject_id.clone(), row)).collect();
        Ok(Self { rows, unread: Some(job.lake.unread_files(Model::TABLE)) })
    }

    /// Whether the subject may have a model that could not be read.
    pub(crate) fn may_lack(&self, subject: &str) -> bool {
        self.unread.as_ref().is_none_or(|files| files.iter().any(|file| file.may_hold(subject)))
    }

    pub(crate) fn id(&self, subject: &str) -> Text {
        self.rows.get(subject).map_or_else(|| PHYSICAL.into(), |row| row.model_id.clone())
    }

    /// The other sites whose weather the site's model reads.
    pub(crate) fn neighbours(&self, site_id: &str) -> Vec<String> {
        let Some(json) = self.rows.get(site_id).and_then(|row| row.neighbours.as_deref()) else {
            return Vec::new();
        };
        serde_json::from_str(json).unwrap_or_else(|error| {
            tracing::warn!(
                "site {site_id}: ops/models has neighbours that cannot be read, so train again: {error}"
            );
            Vec::new()
        })
    }

    pub(crate) fn trained_through(&self, subject: &str) -> Option<Time> {
        self.rows.get(subject).map(|row| row.trained_through)
    }

    pub(crate) fn model(&self, site_id: &str) -> Result<Option<gatecast_forecast::Model>, ModelError> {
        let parts = self.base(site_id)?.zip(self.correction(site_id)?);
        Ok(parts.map(|(base, correction)| gatecast_forecast::Model { base, correction }))
    }

    pub(crate) fn base(&self, site_id: &str) -> Result<Option<BaseModel>, ModelError> {
        self.part(site_id, SITE, |row| &row.base_model).map(BaseModel::from_bytes).transpose()
    }

    pub(crate) fn correction(&self, site_id: &str) -> Result<Option<Correction>, ModelError> {
        self.part(site_id, SITE, |row| &row.correction).map(Correction::from_bytes).transpose()
    }

    pub(crate) fn dependence(&self, portfolio_id: &str) -> serde_json::Result<Dependence> {
        let Some(json) = self.part(portfolio_id, PORTFOLIO, |row| &row.correction) else {
            return Ok(Dependence::default());
        };
        let StoredCorrelation { wind, solar, across, dependence } = serde_json::from_slice(json)?;
        Ok(dependence.unwrap_or_else(|| Correlation { wind, solar, across }.into()))
    }

    fn part(&self, subject: &str, kind: &str, part: fn(&Model) -> &Option<Blob>) -> Option<&[u8]> {
        self.rows.get(subject).filter(|row| &*row.kind == kind).and_then(|row| part(row).as_deref())
    }
}

#[derive(serde::Deserialize)]
struct StoredCorrelation {
    wind: [f64; 2],
    solar: [f64; 2],
    across: [f64; 2],
    /// The first release stored none.
    dependence: Option<Dependence>,
}

pub(crate) fn correlation_bytes(correlation: &Correlation, dependence: &Dependence) -> Vec<u8> {
    let Correlation { wind, solar, across } = correlation;
    serde_json::json!({"wind": wind, "solar": solar, "across": across, "dependence": dependence})
        .to_string()
        .into_bytes()
}
