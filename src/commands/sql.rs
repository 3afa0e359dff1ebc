use anyhow::Result;
use gatecast_analysis::sql;
use gatecast_jobs::Job;
use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::wall_time;

use crate::args::Format;
use crate::printer::Printer;

/// The audit keeps this much of a query that is refused for its length.
const AUDITED_CHARS: usize = 64 * 1024;

#[derive(clap::Args)]
#[command(after_help = "A table is named as in gold_actuals, and times are UTC. Example:
  gatecast sql \"SELECT site_id, sum(energy_mwh) FROM gold_actuals WHERE market_day = '2026-06-01' GROUP BY site_id\"")]
pub struct Sql {
    /// One SELECT
    #[arg(allow_hyphen_values = true)]
    query: String,
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// Say on stderr which version of each table was read, and how much of it
    #[arg(long)]
    verbose: bool,
}

pub fn sql(job: &Job, args: &Sql) -> Result<()> {
    let audited: String = args.query.chars().take(AUDITED_CHARS).collect();
    audit::record(job, Event::command("sql", &audited, "started"))?;
    let answer = match sql::query(&job.lake().view().read_only(), &args.query, wall_time()) {
        Ok(answer) => answer,
        Err(error) => return super::concluded(job, "sql", &audited, Err(error.into())),
    };
    let scanned = Vec::from_iter(answer.scanned.iter().map(ToString::to_string));
    // Nothing is shown that the audit has not taken.
    audit::record(job, Event::command("sql", &audited, "ok").because(&scanned.join("; ")))?;
    scanned.iter().filter(|_| args.verbose).for_each(|line| eprintln!("{line}"));
    let header = answer.header();
    let mut printer = Printer::new(header.iter().map(String::as_str).enumerate().collect(), args.format);
    printer.print(&mut answer.rows())?;
    printer.finish()
}
