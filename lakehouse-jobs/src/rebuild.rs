//! Computes derived tables again from a date on. Published forecasts are never rewritten.

use crate::broker::reread_rejected;
use crate::job::Job;
use crate::lake::{Row, Span, TableDef, Time};
use crate::tables::{self, Actual, Reading, SiteOutput, Telemetry};
use crate::{Error, Result, steps};

/// These hold one set of measurements, and would disagree if only some were rebuilt.
const MEASUREMENTS: [&TableDef; 4] = [Reading::TABLE, Telemetry::TABLE, SiteOutput::TABLE, Actual::TABLE];

/// Rebuilds `table` from `from` on with today's config, however late its data came. For `bronze/telemetry`
/// it first lands the batches rejected since then that are now acceptable.
pub fn rebuild(job: &Job, table: &'static TableDef, from: Time) -> Result<()> {
    let span = Span::since(from);
    if !is_rebuildable(table) {
        let allowed: Vec<_> =
            tables::ALL.into_iter().filter(|def| is_rebuildable(def)).map(|def| def.name).collect();
        return Err(Error::NotRebuildable { table: table.name, allowed: allowed.join(", ") });
    }
    if table == Reading::TABLE {
        reread_rejected(job, span)?;
    }
    let steps = if MEASUREMENTS.contains(&table) {
        steps::leading_to(Actual::TABLE)
    } else {
        Vec::from_iter(steps::writer_of(table))
    };
    steps.iter().filter_map(|step| step.rebuild).try_for_each(|rebuild| rebuild(job, span))?;
    job.lake.checkpoint_where_due();
    Ok(())
}

fn is_rebuildable(table: &TableDef) -> bool {
    table == Reading::TABLE || steps::writer_of(table).is_some_and(|step| step.rebuild.is_some())
}
