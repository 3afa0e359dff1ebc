//! Which reference sites are in use at a time.

use std::collections::HashMap;

use gatecast_forecast::detailed::References;
use gatecast_lake::{PassOver, Text, Time};

use super::inputs::newest_rows;
use crate::Result;
use crate::job::Job;
use crate::tables::ReferenceSites;

/// The newest row of each of the sites that has one.
pub(crate) fn rows<'a>(
    job: &Job,
    site_ids: impl IntoIterator<Item = &'a str>,
    at: Time,
    files: PassOver,
) -> Result<HashMap<Text, ReferenceSites>> {
    let mut rows: Vec<ReferenceSites> = newest_rows(job.lake, site_ids, at, files)?;
    rows.sort_by_key(|row| row.created_at);
    Ok(rows.into_iter().map(|row| (row.subject_id.clone(), row)).collect())
}

/// A site does without those that cannot be read, which are then among the job's problems or the lake's bad files.
pub(crate) fn readable<'a>(
    job: &Job,
    site_ids: impl IntoIterator<Item = &'a str>,
    at: Time,
) -> HashMap<Text, References> {
    let rows = rows(job, site_ids, at, PassOver::DamagedAndUnreadable).map_err(|error| job.problem(error));
    let read = |(site_id, row): (Text, ReferenceSites)| {
        let references = serde_json::from_str(&row.correlations?).map_err(|error| {
            job.problem(format!(
                "site {site_id}: its reference sites cannot be read, so train again: {error}"
            ));
        });
        Some((site_id, references.ok()?))
    };
    rows.into_iter().flatten().filter_map(read).collect()
}
