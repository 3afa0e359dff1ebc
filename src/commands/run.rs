use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gatecast_jobs::status::spell;
use gatecast_jobs::{Config, Report, Runner, Service};

use super::{print_problems, rows_written};
use crate::signals::stop_on_signal;
use crate::terminal::to_second;
use crate::{FAILED, Usage, args};

pub fn run(config: &Config, options: &args::Run) -> Result<ExitCode> {
    if options.standby && !options.trigger.repeats() {
        return Err(
            Usage("--standby needs a trigger that repeats: continuous, or such as every=5m".into()).into()
        );
    }
    let runner = Runner {
        config,
        lake: &config.open_lake()?,
        clock: options.now.clock(),
        trigger: options.trigger,
        skip_change_commits: options.skip_change_commits,
        stop: stop_on_signal()?,
    };
    let mut code = ExitCode::SUCCESS;
    let service = Service { stands_by: options.standby, give_up: Some(give_up), ..Service::default() };
    runner.follow_as(service, |outcome| code = print_outcome(config, outcome))?;
    Ok(if options.trigger.repeats() { ExitCode::SUCCESS } else { code })
}

/// Ending at any moment loses nothing, and lets systemd or Kubernetes start a sound process.
pub(super) fn give_up(idle_for: Duration) {
    eprintln!("error: the run has made no progress for {} s, so this process ends", idle_for.as_secs());
    std::process::exit(FAILED.into());
}

pub(super) fn print_outcome(config: &Config, outcome: gatecast_jobs::Result<Report>) -> ExitCode {
    match outcome {
        Ok(report) => {
            // A closed stdout must not end a job that runs for months.
            writeln!(std::io::stdout(), "{}", summary(config, &report)).ok();
            print_problems(&report)
        }
        Err(error) => {
            eprintln!("error: {error}");
            FAILED.into()
        }
    }
}

fn summary(config: &Config, report: &Report) -> String {
    let mut lines = Vec::new();
    match report.issued_at.zip(report.gold_committed_at) {
        None => lines.push("no forecast was published".into()),
        Some((issued_at, committed_at)) => {
            let bases: Vec<_> =
                report.sites_by_basis.iter().map(|(basis, sites)| format!("{sites} {basis}")).collect();
            let margin = config.next_gate(issued_at).map_or(String::new(), |gate| {
                let side = if committed_at <= gate { "before" } else { "AFTER" };
                format!(", in gold {} {side} the gate at {}", spell(gate - committed_at), to_second(gate))
            });
            lines.push(format!(
                "forecast issued at {} (sites: {}){margin}",
                to_second(issued_at),
                bases.join(", ")
            ));
        }
    }
    if report.gates_missed > 0 {
        lines.push(format!("  gates missed since the forecast before: {}", report.gates_missed));
    }
    let Report { batches_landed, batches_duplicate, batches_rejected, .. } = report;
    if batches_landed + batches_duplicate + batches_rejected > 0 {
        lines.push(format!(
            "  batches: {batches_landed} landed, {batches_duplicate} duplicate, {batches_rejected} rejected"
        ));
    }
    for (id, counts) in &report.feeds {
        match (counts.readings_landed, counts.rejected, counts.vintages_published) {
            (0, 0, 0) => {}
            (landed, rejected, 0) => {
                lines.push(format!("  feed {id}: {landed} readings landed, {rejected} rejected"))
            }
            (.., vintages) => lines.push(format!("  vintages published to {id}: {vintages}")),
        }
    }
    lines.push(format!("  wrote {}", rows_written(report)));
    let failures: Vec<_> = report.rule_failures.iter().map(|(rule, rows)| format!("{rows} {rule}")).collect();
    if !failures.is_empty() {
        lines.push(format!("  flagged: {}", failures.join(", ")));
    }
    lines.join("\n")
}
