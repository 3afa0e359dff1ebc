use std::path::PathBuf;

use anyhow::Result;
use chrono::{Datelike, NaiveDate};
use gatecast_analysis::report::{self, Request};
use gatecast_jobs::Job;

use crate::args::{Now, SiteOrPortfolio};
use crate::terminal::{check_writable, write_whole};
use crate::{Usage, demo};

#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    subject: SiteOrPortfolio,
    /// On the market's clock
    #[arg(long, value_parser = parse_month, value_name = "YYYY-MM")]
    month: NaiveDate,
    /// Write the page here; or the figures as CSV, if the name ends in .csv
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also write the figures as CSV
    #[arg(long, value_name = "FILE.csv")]
    csv: Option<PathBuf>,
    /// Whose forecast counts as sold where nothing was traded [default: the gate that closes first]
    #[arg(long, value_name = "NAME")]
    at_gate: Option<String>,
    #[command(flatten)]
    pub now: Now,
}

fn parse_month(text: &str) -> Result<NaiveDate, &'static str> {
    let first_day = format!("{}-01", text.trim()).parse::<NaiveDate>().ok();
    first_day
        .filter(|day| (1970..=2200).contains(&day.year()))
        .ok_or("allowed: a year and month, such as 2026-03")
}

pub fn report(job: &Job, args: &Report) -> Result<()> {
    if args.csv.as_ref() == Some(&args.out) {
        return Err(Usage("--out and --csv name one file; give each its own".into()).into());
    }
    check_writable("--out", &args.out)?;
    args.csv.iter().try_for_each(|path| check_writable("--csv", path))?;
    let (subject, now) = (args.subject.find(job.config())?, args.now.clock().now());
    let request = Request { subject, month: args.month, gate: args.at_gate.as_deref(), now };
    let object = format!("{} for {}", subject.id(), args.month.format("%Y-%m"));
    let mut report = super::audited(job, "report", &object, || Ok(report::report(job, &request)?))?;
    demo::caveats(job.config()).for_each(|caveat| report.remark(caveat));
    // Excel reads UTF-8 only after a byte order mark.
    let csv = report.csv().map(|text| if text.is_ascii() { text } else { format!("\u{feff}{text}") })?;
    let is_csv = args.out.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
    write_whole(&args.out, &if is_csv { csv.clone() } else { report.html() })?;
    args.csv.iter().try_for_each(|path| write_whole(path, &csv))
}
