//! `repair`: what was found in the lake, and what was done about it.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::Clock;
use gatecast_jobs::repair::Repair;
use gatecast_jobs::{Config, Job};

use super::{print_problems, rows_written};
use crate::FAILED;
use crate::signals::stop_on_signal;

pub fn repair(config: &Config, dry_run: bool) -> Result<ExitCode> {
    let lake = config.open_lake()?;
    let job = Job::new(config, &lake, Clock::LIVE).stopped_by(stop_on_signal()?);
    let done = gatecast_jobs::repair::repair(&job, dry_run)?;
    let mut lines = describe(&done, dry_run);
    let report = job.outcome();
    if !report.rows_written.is_empty() {
        lines.push(format!("Wrote {}.", rows_written(&report)));
    }
    lines.push(summary(&done, dry_run, report.problems.is_empty()));
    lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(line)))?;
    let code = print_problems(&report);
    // Recorded afterwards, since the audit's own table may have been the damaged one.
    if !dry_run && done.files.iter().any(|file| file.is_mended) {
        let outcome = if report.problems.is_empty() { "ok" } else { "failed" };
        audit::record(&job, Event::command("repair", "lake", outcome).because(&lines.join("\n")))?;
    }
    Ok(if done.files.iter().all(|file| file.is_mended) { code } else { FAILED.into() })
}

fn describe(done: &Repair, dry_run: bool) -> Vec<String> {
    let (plan, loses) = if dry_run { ("would be ", "would be lost") } else { ("", "lost") };
    let mut lines = Vec::new();
    for file in &done.files {
        lines.extend([file.problem.clone(), format!("  {plan}{}", file.action)]);
        if let Some(loss) = &file.loss {
            lines.push(format!("  {loses}: {}", loss.description));
            lines.push(format!("  to bring them back: {}", loss.remedy));
        }
    }
    lines.extend(done.notes.iter().cloned());
    lines
}

fn summary(done: &Repair, dry_run: bool, is_complete: bool) -> String {
    let mended = done.files.iter().filter(|file| file.is_mended).count();
    let lost: usize = done.files.iter().flat_map(|file| &file.loss).map(|loss| loss.rows).sum();
    let counts = format!("Damaged files: {mended}. Files left alone: {}.", done.files.len() - mended);
    match (done.files.is_empty(), dry_run) {
        (true, _) if is_complete => "Every file of every table is sound.".into(),
        (true, _) => "No bad file was found, but the check is not complete.".into(),
        (false, _) if mended == 0 => counts,
        (false, true) if lost > 0 => format!(
            "{counts} Rows that would be lost: {lost}. Nothing was changed. If a backup has these files, copy them back first."
        ),
        (false, true) => format!("{counts} No row would be lost. Nothing was changed."),
        (false, false) => {
            format!("{counts} Rows lost: {lost}. Damaged files are kept in the lake's _set_aside folder.")
        }
    }
}
