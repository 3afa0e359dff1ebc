//! Starts, side by side, the storage calls that a run would otherwise make one after the other.
//!
//! This only saves time. A table that is left out here is opened and read when its step comes.

use chrono::TimeDelta;
use gatecast_lake::{Row, Snapshot, Span, TableDef};

use crate::job::Job;
use crate::pipeline::steps;
use crate::tables::{
    self, BaseForecast, Gateway, HourlyError, Model, Outage, Publication, Run, SiteOutput, Telemetry,
};

pub(crate) fn open_tables(job: &Job) {
    let of_steps = steps::in_order().into_iter().flat_map(|step| step.inputs.iter().chain(step.outputs));
    let used: Vec<_> = of_steps.copied().chain([Run::TABLE, Gateway::TABLE]).collect();
    // Only one run an hour scores.
    let is_used = |def: &&TableDef| used.contains(def) && *def != HourlyError::TABLE;
    job.lake.preload(&Vec::from_iter(tables::ALL.into_iter().filter(is_used)));
}

/// On a bucket, fetches the data files that are read on the way to the gate.
pub(crate) fn fetch_inputs(job: &Job) {
    // `None` stands for the table's newest rows.
    let wanted = [
        (Telemetry::TABLE, None),
        (SiteOutput::TABLE, Some(steps::recent(job))),
        (BaseForecast::TABLE, None),
        (Model::TABLE, None),
        (Outage::TABLE, Some(Span::ALWAYS)),
        (Publication::TABLE, None),
    ];
    // A table that does not open is reported by its step.
    let tables = wanted.into_iter().filter_map(|(def, span)| {
        let table = job.lake.snapshot(def).ok()?;
        Some((span.or_else(|| newest_rows(&table))?, table))
    });
    job.lake.fetch_ahead(&Vec::from_iter(tables));
}

/// The log rounds a file's last time up to the millisecond, so this is just before the table's end.
fn newest_rows(table: &Snapshot) -> Option<Span> {
    table.span().map(|all| Span::instant(all.end() - TimeDelta::milliseconds(2)))
}
