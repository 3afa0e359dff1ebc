//! Starts, side by side, the storage calls that a run would otherwise make one after the other.
//!
//! This only saves time. A table that is left out here is opened and read when its step comes.

use chrono::TimeDelta;
use gatecast_lake::{Row, Snapshot, Span, TableDef};

use crate::Config;
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::steps;
use crate::tables::{
    self, BaseForecast, BatteryPlan, Gateway, HourlyError, Model, Outage, Override, Price, Publication,
    ReferenceSites, Run, SiteOutput, SourceForecast, SourceWeight, Telemetry,
};

pub(crate) fn open_tables(job: &Job) {
    let of_steps = steps::of_every_run(job.config).flat_map(|step| step.inputs.iter().chain(step.outputs));
    let used: Vec<_> = of_steps.copied().chain([Run::TABLE, Gateway::TABLE]).collect();
    // Only one run an hour scores.
    let is_used =
        |def: &&TableDef| used.contains(def) && is_read(job.config, def) && *def != HourlyError::TABLE;
    job.lake.preload(&Vec::from_iter(tables::ALL.into_iter().filter(is_used)));
}

/// False for the tables that only some fleets have a use for, unless this is one of them.
pub(crate) fn is_read(config: &Config, def: &TableDef) -> bool {
    let any_site = |needs: fn(&Site) -> bool| config.sites.iter().any(needs);
    match def {
        _ if def == Price::TABLE => any_site(Site::has_price_rule),
        _ if def == BatteryPlan::TABLE => any_site(|site| site.kind().is_none()),
        _ if def == ReferenceSites::TABLE => any_site(|site| !site.telemetry_delay().is_zero()),
        _ if def == SourceForecast::TABLE || def == SourceWeight::TABLE => !config.blended_sources.is_empty(),
        _ => true,
    }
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
        (Override::TABLE, Some(Span::ALWAYS)),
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
