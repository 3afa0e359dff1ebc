//! Keeps what arrived live and could not be used.

use std::collections::HashSet;

use gatecast_lake::{Filter, Region, Span};

use crate::Result;
use crate::job::Job;
use crate::tables::Rejected;

/// Commits the rows that the table lacks, and returns them. What is sent again is kept once.
pub(super) fn keep_new(job: &Job, rejected: &[Rejected]) -> Result<Vec<Rejected>> {
    if rejected.is_empty() {
        return Ok(Vec::new());
    }
    let table = job.lake.table::<Rejected>()?;
    let origins: Region = rejected.iter().map(|row| (&row.origin, Span::ALWAYS)).collect();
    let known = table.read_without(&Filter::within(&origins), &["payload"])?;
    let mut known: HashSet<_> = known.into_iter().map(|row| (row.origin, row.line, row.sha256)).collect();
    let mut rows = rejected.to_vec();
    rows.retain(|row| known.insert((row.origin.clone(), row.line, row.sha256.clone())));
    job.append(&table, &rows)?;
    Ok(rows)
}
