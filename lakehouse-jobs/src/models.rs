//! Which stored model is in use at a time.

use std::collections::HashMap;

use gatecast_forecast::{BaseModel, Correction, Correlation, ModelError};

use crate::Result;
use crate::job::Job;
use crate::lake::{Blob, Filter, Region, Span, Text, Time};
use crate::tables::Model;

/// The `model_id` of a forecast made before any training.
pub(crate) const PHYSICAL: &str = "physical";
pub(crate) const SITE: &str = "site";
pub(crate) const PORTFOLIO: &str = "portfolio";

/// The models in use, by site or portfolio.
pub(crate) struct InUse(HashMap<Text, Model>);

impl InUse {
    pub(crate) fn read<'a>(job: &Job, subjects: impl IntoIterator<Item = &'a str>, at: Time) -> Result<Self> {
        Self::read_without(job, subjects, at, &[])
    }

    /// For the fast clock, which needs no trees.
    pub(crate) fn read_corrections<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
    ) -> Result<Self> {
        Self::read_without(job, subjects, at, &["base_model"])
    }

    fn read_without<'a>(
        job: &Job,
        subjects: impl IntoIterator<Item = &'a str>,
        at: Time,
        skipped: &[&str],
    ) -> Result<Self> {
        let table = job.lake.table::<Model>()?;
        let newest = table.newest(subjects, Span::through(at))?;
        let region: Region =
            newest.into_iter().map(|(subject, time)| (subject, Span::instant(time))).collect();
        let mut rows = table.read_without(&Filter::within(&region), skipped)?;
        rows.sort_by_key(|row| row.created_at);
        Ok(Self(rows.into_iter().map(|row| (row.subject_id.clone(), row)).collect()))
    }

    pub(crate) fn none() -> Self {
        Self(HashMap::new())
    }

    pub(crate) fn id(&self, subject: &str) -> Text {
        self.0.get(subject).map_or_else(|| PHYSICAL.into(), |row| row.model_id.clone())
    }

    pub(crate) fn trained_through(&self, subject: &str) -> Option<Time> {
        self.0.get(subject).map(|row| row.trained_through)
    }

    pub(crate) fn base(&self, site_id: &str) -> Result<Option<BaseModel>, ModelError> {
        self.part(site_id, SITE, |row| &row.base_model).map(BaseModel::from_bytes).transpose()
    }

    pub(crate) fn correction(&self, site_id: &str) -> Result<Option<Correction>, ModelError> {
        self.part(site_id, SITE, |row| &row.correction).map(Correction::from_bytes).transpose()
    }

    pub(crate) fn correlation(&self, portfolio_id: &str) -> serde_json::Result<Correlation> {
        let stored = self
            .part(portfolio_id, PORTFOLIO, |row| &row.correction)
            .map(serde_json::from_slice)
            .transpose()?;
        Ok(stored.map_or_else(Correlation::default, |StoredCorrelation { wind, solar, across }| {
            Correlation { wind, solar, across }
        }))
    }

    fn part(&self, subject: &str, kind: &str, part: fn(&Model) -> &Option<Blob>) -> Option<&[u8]> {
        self.0.get(subject).filter(|row| &*row.kind == kind).and_then(|row| part(row).as_deref())
    }
}

#[derive(serde::Deserialize)]
struct StoredCorrelation {
    wind: [f64; 2],
    solar: [f64; 2],
    across: [f64; 2],
}

pub(crate) fn correlation_bytes(correlation: &Correlation) -> Vec<u8> {
    let Correlation { wind, solar, across } = correlation;
    serde_json::json!({"wind": wind, "solar": solar, "across": across}).to_string().into_bytes()
}
