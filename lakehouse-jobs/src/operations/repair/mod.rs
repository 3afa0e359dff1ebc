//! Finds damaged tables and mends them.
//!
//! The lake layer makes each table readable again. This decides what that means for the table: derived rows
//! are made again, and for the others it says what is lost and how to bring it back.

mod gateways;
mod words;

use gatecast_lake::{
    Contents, Finding, Follower, LakeError, Lane, PassOver, RecordedDamage, Remedy, Row, Span, TableDef,
    Time, if_exists,
};

use crate::Result;
use crate::clock::wall_time;
use crate::governance::tokens;
use crate::ingest::import::ledger;
use crate::job::Job;
use crate::pipeline::recovery::mend;
use crate::pipeline::steps::{self, Scope, Step};
use crate::tables::{self, Model, Reading, Token};

/// What a repair found, and did or would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Repair {
    pub files: Vec<RepairedFile>,
    /// What else was done, such as asking a gateway for a span again.
    pub notes: Vec<String>,
}

/// One bad file.
#[derive(Debug)]
#[non_exhaustive]
pub struct RepairedFile {
    /// Names the file, and what is wrong with it.
    pub problem: String,
    pub action: String,
    pub loss: Option<Loss>,
    /// False for a file that was left alone, since it could not be read or the repair failed.
    pub is_mended: bool,
}

/// Rows that no other file holds, and that cannot be derived.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loss {
    pub rows: usize,
    /// Whose they were, and from when to when.
    pub description: String,
    /// How to bring them back.
    pub remedy: String,
}

/// Checks every file of every table. A table that cannot be mended is in the job's problems, and the others go on.
pub fn repair(job: &Job, dry_run: bool) -> Result<Repair> {
    // Opening a table as jobs do would create it, or restore its log.
    let reading = job.lake.apart(PassOver::Nothing);
    let reader = job.on(&reading);
    let (recorded, started_at) = (reading.recorded_damage()?, wall_time());
    let mut mended = Vec::new();
    for def in tables::ALL {
        job.check_stop()?;
        let (mut findings, outcome) = mend(&reader, def, dry_run, started_at);
        if outcome.is_err() && !dry_run {
            // What a dry run still finds is what the failure left undone.
            findings.retain(|finding| !matches!(finding.remedy, Remedy::None));
            let (undone, _) = mend(&reader, def, true, started_at);
            findings.extend(undone.into_iter().map(|finding| Finding { remedy: Remedy::None, ..finding }));
        }
        mended.push((def, findings, outcome.map_err(|error| job.problem(error)).is_ok()));
    }
    job.lake.refresh();
    job.lake.forget_bad_files();
    reading.refresh();

    let (mut done, mut awaits_training) = (Repair::default(), false);
    for (def, findings, is_mended) in &mut mended {
        let follow_up = if dry_run { Ok(Vec::new()) } else { follow_up(job, def, findings) };
        *is_mended &=
            follow_up.map(|notes| done.notes.extend(notes)).map_err(|error| job.problem(error)).is_ok();
        *is_mended &= findings.iter().all(|finding| !matches!(finding.remedy, Remedy::None));
        done.files.extend(
            findings
                .iter()
                .map(|finding| words::describe(&reader, def, finding, &lost_rows(findings.iter()))),
        );
        if *def == Model::TABLE && recorded.iter().any(|damage| is_lost_model(&reader, damage)) {
            awaits_training = true;
            done.notes.extend(findings.is_empty().then(|| "models were lost: run `gatecast train`".into()));
            continue;
        }
        for damage in
            recorded.iter().filter(|damage| damage.table == def.name && findings.is_empty() && *is_mended)
        {
            done.notes.push(format!("{}: {} was damaged, and is sound again", def.name, damage.file_name));
        }
    }
    if !dry_run {
        let touched = mended.iter().filter(|(_, findings, _)| !findings.is_empty()).map(|(def, ..)| *def);
        let mut unfinished = make_all_again(job, touched.collect());
        unfinished.extend(awaits_training.then_some(Model::TABLE));
        for (def, ..) in mended.iter().filter(|(def, _, is_mended)| *is_mended && !unfinished.contains(def)) {
            job.lake.clear_damage(def)?;
        }
        alert_until_trained(job, mended.iter().flat_map(|(_, findings, _)| findings))?;
    }
    let lost_readings =
        mended.iter().filter(|(def, ..)| *def == Reading::TABLE).flat_map(|(_, findings, _)| findings);
    match gateways::ask_again(job, &lost_rows(lost_readings), dry_run) {
        Ok(notes) => done.notes.extend(notes),
        Err(error) => job.problem(error),
    }
    job.lake.checkpoint_where_due();
    Ok(done)
}

fn lost_rows<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<&'a Contents> {
    let lost = |finding: &'a Finding| match &finding.remedy {
        Remedy::TakenOut(rows) => Some(rows),
        _ => None,
    };
    findings.into_iter().filter_map(lost).collect()
}

fn is_lost_model(job: &Job, damage: &RecordedDamage) -> bool {
    damage.table == Model::TABLE.name
        && job.lake.snapshot(Model::TABLE).is_ok_and(|models| models.has_lost(&damage.file_name))
}

/// Forecasts are worse for a lost model until `train` has replaced it, so its damage stays on record.
fn alert_until_trained<'a>(job: &Job, findings: impl Iterator<Item = &'a Finding>) -> Result<()> {
    let lake = job.lake.apart(PassOver::Nothing);
    for finding in findings.filter(|finding| finding.file.table == Model::TABLE.name) {
        if matches!(finding.remedy, Remedy::TakenOut(_)) {
            lake.note_bad_file(finding.file.clone());
        }
    }
    Ok(lake.record_damage()?)
}

/// Puts right what other tables say of the rows that were lost.
fn follow_up(job: &Job, def: &'static TableDef, findings: &[Finding]) -> Result<Vec<String>> {
    let (mut notes, lost) = (Vec::new(), lost_rows(findings));
    if !lost.is_empty() {
        ledger::forget_files_behind(job, def, &lost)?;
    }
    for finding in findings {
        match &finding.remedy {
            Remedy::HistoryCut { .. } => accept_history(job, def)?,
            Remedy::Reset { .. } if def == Token::TABLE => {
                notes.extend(
                    tokens::revoke_again(job)?.iter().map(|id| format!("token {id} is revoked again")),
                );
            }
            _ => {}
        }
    }
    Ok(notes)
}

/// Followers check each commit of their source, and must not wait for those that were set aside.
fn accept_history(job: &Job, def: &'static TableDef) -> Result<()> {
    for (source, sink) in
        steps::in_order().into_iter().filter_map(Step::follows).filter(|(source, _)| *source == def)
    {
        job.retrying(|| {
            let (sink, source) = (job.lake.snapshot(sink)?, job.lake.current(source)?);
            let follower = Follower::new(&source, &sink)?;
            if !matches!(follower.refuse_foreign_commits(), Err(LakeError::HistoryGone { .. })) {
                return Ok(());
            }
            let mut write = sink.write(job.lake, Lane::Jobs)?;
            follower.advance(&mut write, follower.accepting_history());
            job.commit(write, 0)
        })?;
    }
    Ok(())
}

/// Returns the derived tables that could not be made again.
fn make_all_again(job: &Job, mut touched: Vec<&'static TableDef>) -> Vec<&'static TableDef> {
    let mut unfinished = Vec::new();
    for step in steps::in_order().into_iter().filter(|step| step.rebuild.is_some()) {
        if step.inputs.iter().any(|def| unfinished.contains(def)) {
            unfinished.extend(step.outputs);
            continue;
        }
        match make_again(job, step, step.inputs.iter().chain(step.outputs).any(|def| touched.contains(def))) {
            Ok(true) => touched.extend(step.outputs),
            Ok(false) => {}
            Err(error) => {
                job.problem(error);
                unfinished.extend(step.outputs);
            }
        }
    }
    unfinished
}

/// Makes the spans that were taken out of a derived table, by this repair or by one that was cut short.
/// False if there was nothing to do.
fn make_again(job: &Job, step: &Step, is_touched: bool) -> Result<bool> {
    let sink = step.outputs[0];
    let table = if_exists(job.lake.view().read_only().snapshot(sink))?;
    let spans = table.map(|table| table.spans_to_redo()).unwrap_or_default();
    if spans.is_empty() && !is_touched {
        return Ok(false);
    }
    for span in &spans {
        let kept_from = job.lake.snapshot(sink)?.expired_before().unwrap_or(Time::MIN_UTC);
        span.intersect(Span::since(kept_from)).map_or(Ok(()), |span| step.redo(job, span))?;
        job.retrying(|| {
            let mut write = job.lake.snapshot(sink)?.write(job.lake, Lane::Jobs)?;
            write.mark_redone(*span);
            job.commit(write, 0)
        })?;
    }
    // What the damage held up is caught up on now, and not on the way to the next gate.
    step.run(job, Scope::All).map(|()| true)
}
