//! Makes derived tables again from a time on. Published forecasts are never rewritten.
//!
//! Runs may go on meanwhile. The commit replaces what they wrote too, and so sets each table's position in its
//! source back to where it was when the plan was made. The steps then take again what has arrived since.

use gatecast_lake::{Filter, Follower, Lake, Lane, Pins, Row, Span, TableDef, Time};

use super::{Done, Plan};
use crate::config::Site;
use crate::ingest::broker::reread_rejected;
use crate::job::Job;
use crate::pipeline::steps::{self, Step};
use crate::tables::{self, Actual, Reading};
use crate::{Config, Error, Result};

/// The steps that a rebuild of the table does again, in order.
pub(super) fn steps(table: &str) -> Result<Vec<&'static Step>> {
    let found = tables::ALL.into_iter().find(|def| def.name == table).map(steps_for);
    found.filter(|steps| !steps.is_empty()).ok_or_else(|| {
        let allowed = tables::ALL.into_iter().filter(|def| !steps_for(def).is_empty()).map(|def| def.name);
        Error::NotRebuildable { table: table.into(), allowed: Vec::from_iter(allowed).join(", ") }
    })
}

/// The table's own step, those that restate the same rows, and every step that follows any of them.
fn steps_for(mut table: &'static TableDef) -> Vec<&'static Step> {
    let restates = |step: &&Step| step.rebuild.as_ref().is_some_and(|rebuild| rebuild.with_source);
    while let Some(step) = steps::writer_of(table).filter(restates) {
        table = step.inputs[0];
    }
    let mut chain = Vec::<&Step>::new();
    for step in steps::in_order().into_iter().filter(|step| step.rebuild.is_some()) {
        let source = step.inputs[0];
        let follows_chain = chain.iter().any(|earlier| earlier.outputs.contains(&source));
        if follows_chain || step.outputs.contains(&table) || source == table && restates(&step) {
            chain.push(step);
        }
    }
    chain
}

/// For `bronze/telemetry`, lands the batches rejected since `from` that are now acceptable.
pub(super) fn prepare(job: &Job, table: &str, from: Time) -> Result<()> {
    if table == Reading::TABLE.name {
        reread_rejected(job, Span::since(from))?;
    }
    Ok(())
}

/// Notes from when each table is made again. A coarser one starts earlier, with the row that holds the first change.
pub(super) fn mark_remade(
    config: &Config,
    lake: &Lake,
    pins: &mut Pins,
    table: &str,
    mut from: Time,
) -> Result<()> {
    for (index, step) in steps(table)?.into_iter().enumerate() {
        let (source, sink) = (step.inputs[0], step.outputs[0]);
        let kept_from = lake.snapshot(source)?.expired_before().unwrap_or(Time::MIN_UTC);
        // A rebuild from rows that retention has deleted would wipe what was made from them.
        if index == 0 && from < kept_from {
            return Err(Error::Expired { table: source.name, kept_from });
        }
        let Some(rebuild) = &step.rebuild else { continue };
        let earlier = (rebuild.start)(config, lake, if index == 0 { from } else { from - rebuild.lead })?;
        from = earlier.max(kept_from.min(from));
        for other in rebuild.needs {
            from = from.max(lake.snapshot(other)?.expired_before().unwrap_or(from));
        }
        if sink == Actual::TABLE {
            let held = lake.snapshot(sink)?.region(&Filter::during(Span::since(from)))?;
            for site_id in held.keys().filter(|id| config.site(id).is_none()) {
                tracing::warn!(
                    "site {site_id:?} is not in the config, so its rows from {from} on are removed"
                );
            }
        }
        pins.remake(sink, from);
    }
    Ok(())
}

fn remade(plan: &Plan) -> impl Iterator<Item = (&'static Step, Time)> {
    steps::in_order().into_iter().filter_map(|step| Some((step, plan.pins.remade_from(step.outputs[0])?)))
}

pub(super) fn work(job: &Job, plan: &Plan, sites: &[Site]) -> Result<()> {
    remade(plan).try_for_each(|(step, from)| {
        let rebuild = step.rebuild.as_ref().filter(|rebuild| !rebuild.needs_all_sites);
        rebuild.map_or(Ok(()), |rebuild| (rebuild.write)(job, sites, Span::since(from)))
    })
}

pub(super) fn commit(job: &Job, plan: &Plan, results: &[Done]) -> Result<()> {
    let pinned = job.lake.pinned(&plan.pins);
    let needs_all_sites =
        |(step, _): &(&Step, _)| step.rebuild.as_ref().is_some_and(|one| one.needs_all_sites);
    for (step, from) in remade(plan).filter(|one| !needs_all_sites(one)) {
        let (source, sink) = (pinned.snapshot(step.inputs[0])?, step.outputs[0]);
        let follower = Follower::new(&source, &*pinned.snapshot(sink)?)?;
        job.retrying(|| {
            let mut write = job.lake.snapshot(sink)?.write(job.lake, Lane::Jobs)?;
            write.clear_from(from)?;
            let rows = write.adopt(results.iter().flat_map(|done| &done.staged));
            // The rebuild covers the source's commits up to the plan, including those that other programs made.
            follower.advance(&mut write, follower.accepting_history());
            job.commit(write, rows)
        })?;
    }
    job.lake.refresh();
    remade(plan).filter(needs_all_sites).try_for_each(|(step, from)| step.redo(job, Span::since(from)))?;
    remade(plan).try_for_each(|(step, _)| step.run(job, steps::Scope::All))
}
