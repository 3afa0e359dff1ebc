use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_analysis::compare::{self, Comparison, Request};
use gatecast_files::printable;
use gatecast_jobs::Job;
use gatecast_jobs::config::parse_time;
use gatecast_jobs::lake::Time;

use crate::args::{Now, SiteOrPortfolio};
use crate::terminal::{check_writable, to_second, write_table, write_whole};
use crate::{Usage, demo};

const LONGEST: TimeDelta = TimeDelta::days(10 * 366);

#[derive(clap::Args)]
pub struct Compare {
    #[command(flatten)]
    subject: SiteOrPortfolio,
    /// Take each forecast as it stood when this gate closed
    #[arg(long, value_name = "NAME")]
    at_gate: String,
    /// Delivery periods that start from this time
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    from: Time,
    /// And before this one
    #[arg(long, value_parser = parse_time, value_name = "TIME")]
    to: Time,
    /// Take Gatecast's forecasts from this file of `backtest`, in place of what was published
    #[arg(long, value_name = "FILE.parquet")]
    backtest: Option<PathBuf>,
    /// Of the imported sources, only this one; repeatable
    #[arg(long, value_name = "NAME")]
    source: Vec<String>,
    #[arg(long, value_enum, default_value = "table", ignore_case = true)]
    format: Format,
    /// Also write one page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    pub now: Now,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub fn compare(job: &Job, args: &Compare) -> Result<()> {
    let Compare { from, to, .. } = *args;
    if to <= from || to - from > LONGEST {
        return Err(Usage("--to must be later than --from, by 10 years at most".into()).into());
    }
    args.report.iter().try_for_each(|path| check_writable("--report", path))?;
    let (subject, backtest) = (args.subject.find(job.config())?, args.backtest.as_deref());
    let request = Request { subject, gate: &args.at_gate, from, to, backtest, sources: &args.source };
    let object =
        format!("{} at {} from {} to {}", subject.id(), args.at_gate, to_second(from), to_second(to));
    let mut comparison = super::audited(job, "compare", &object, || Ok(compare::compare(job, &request)?))?;
    demo::caveats(job.config()).for_each(|caveat| comparison.remark(caveat));
    args.report.iter().try_for_each(|path| write_whole(path, &comparison.html()))?;
    let mut out = std::io::stdout().lock();
    match args.format {
        Format::Table => Ok(print(&mut out, &comparison)?),
        Format::Json => Ok(writeln!(out, "{}", serde_json::to_string_pretty(&comparison)?)?),
    }
}

fn print(out: &mut impl Write, comparison: &Comparison) -> std::io::Result<()> {
    writeln!(out, "{}\n{}\n", printable(&comparison.title()), comparison.scope())?;
    write_table(out, &comparison.score_table())?;
    for lines in [comparison.verdicts(), comparison.remarks()].iter().filter(|lines| !lines.is_empty()) {
        writeln!(out)?;
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(())
}
