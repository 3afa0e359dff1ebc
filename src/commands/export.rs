use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use chrono::NaiveDate;
use clap::ValueEnum;
use gatecast_desk::export::document_of;
use gatecast_files::printable;
use gatecast_jobs::schedule::{self, Quantile, Request, Schedule};
use gatecast_jobs::{Error, Job, stage};

use crate::Usage;
use crate::args::Now;

#[derive(clap::Args)]
pub struct Export {
    #[arg(long, value_name = "ID")]
    portfolio: String,
    /// The market day, such as 2026-03-29, or today or tomorrow
    #[arg(long, value_name = "DATE")]
    day: String,
    /// mean, any level from q01 to q99, or cheapest: the level that recent imbalance prices favour
    #[arg(long, default_value = "q50")]
    quantile: Quantile,
    #[arg(long, value_enum, default_value = "csv", ignore_case = true)]
    format: Format,
    /// Write this file, and not to stdout
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Export a stale forecast too
    #[arg(long)]
    force: bool,
    /// Show the next revision, and do not record it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pub now: Now,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    /// An IEC 62325-451-2 schedule document
    Ess,
}

pub fn export(job: &Job, args: &Export) -> Result<()> {
    let object =
        format!("{} for {}{}", args.portfolio, args.day, if args.dry_run { ", as a dry run" } else { "" });
    super::audited(job, "export", &object, || write(job, args))
}

fn write(job: &Job, args: &Export) -> Result<()> {
    let portfolio = job.config().portfolio(&args.portfolio).ok_or_else(|| {
        Usage(format!("the config has no [[portfolio]] {:?}; one may hold a single site", args.portfolio))
    })?;
    let needs_codes = || {
        Usage("--format ess needs a [portfolio.ess] with the EIC codes of sender, receiver and area".into())
    };
    let codes =
        (args.format == Format::Ess).then(|| portfolio.ess.as_ref().ok_or_else(needs_codes)).transpose()?;
    let today = portfolio.market.period_at(args.now.clock().now()).market_day;
    let request = Request {
        portfolio,
        day: market_day(&args.day, today)?,
        quantile: args.quantile,
        format: if codes.is_some() { "ess" } else { "csv" },
        force: args.force,
        dry_run: args.dry_run,
    };
    // The file is staged first, then the export is recorded, and only then is the file renamed into place. So a
    // failure does not leave an unrecorded schedule.
    let prepare = |schedule: &Schedule| {
        let failed = |cause: std::io::Error| Error::Output {
            path: args.out.clone().unwrap_or_default(),
            cause: cause.into(),
        };
        let document = document_of(job.config(), portfolio, codes, &schedule.rows)?.map_err(failed)?;
        let staged = args
            .out
            .as_deref()
            .map(|path| stage(path).and_then(|mut file| file.write_all(&document).map(|()| file)))
            .transpose()
            .map_err(failed)?;
        Ok((document, staged))
    };
    let (schedule, (document, staged)) = schedule::export(job, &request, prepare)?;
    match staged.zip(args.out.as_ref()) {
        Some((file, path)) => drop(file.persist(path)?),
        None => std::io::stdout().write_all(&document)?,
    }
    report(&schedule, args.dry_run);
    Ok(())
}

fn market_day(text: &str, today: NaiveDate) -> Result<NaiveDate, Usage> {
    let day = match text.trim().to_lowercase().as_str() {
        "today" => Some(today),
        "tomorrow" => today.succ_opt(),
        date => date.parse().ok().filter(|day| (1970..=2200).contains(&chrono::Datelike::year(day))),
    };
    day.ok_or_else(|| {
        Usage(format!("--day is {text:?}; allowed: a date such as 2026-03-29, today or tomorrow"))
    })
}

fn report(schedule: &Schedule, is_dry_run: bool) {
    schedule.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    schedule.quantile_reason.iter().for_each(|reason| eprintln!("{reason}"));
    let Some(first) = schedule.rows.first() else { return };
    let hours = |row: &gatecast_jobs::tables::Scheduled| {
        (row.delivery_end - row.delivery_start).as_seconds_f64() / 3600.0
    };
    let energy_mwh: f64 = schedule.rows.iter().map(|row| row.power_mw * hours(row)).sum();
    let kept = schedule.rows.iter().filter(|row| &*row.source == "kept").count();
    eprintln!(
        "{} {}: revision {} {}; {energy_mwh:.1} MWh in {} periods, of which {kept} are kept from the last export",
        printable(&first.portfolio_id),
        first.market_day,
        first.revision,
        if is_dry_run { "was not recorded" } else { "is recorded" },
        schedule.rows.len()
    );
}
