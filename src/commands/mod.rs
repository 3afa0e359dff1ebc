//! One function a command: it calls a job and prints what came of it.

mod alerts;
pub mod catalog;
mod check;
pub mod cluster;
pub mod compare;
pub mod enter;
pub mod explain;
pub mod export;
mod heavy;
pub mod import;
pub mod init;
mod repair;
pub mod report;
pub mod resend;
mod run;
pub mod serve;
mod show;
pub mod sql;
pub mod start;
mod status;
pub mod token;
pub mod weather;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use gatecast_files::printable;
use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lineage::{self, Emitter};
use gatecast_jobs::{Config, Job, Report};

use crate::args::{Args, Command, Now};
use crate::signals::stop_on_signal;
use crate::terminal::write_columns;
use crate::{FAILED, Usage, demo};

pub fn dispatch(args: Args) -> Result<ExitCode> {
    let config = || Config::load(&args.config);
    match args.command {
        Command::Demo { dir, serve, listen } => {
            demo::demo(&dir, serve.then_some(listen)).map(|()| ExitCode::SUCCESS)
        }
        Command::Init(options) => init::init(&args.config, *options).map(|()| ExitCode::SUCCESS),
        Command::Check => check::check(&args.config),
        Command::Start(options) => start::start(&args.config, &options).map(|()| ExitCode::SUCCESS),
        Command::Import(what) => with_job(&config()?, Clock::LIVE, |job| import::import(job, *what)),
        Command::Weather(options) => with_job(&config()?, Clock::LIVE, |job| weather::weather(job, &options)),
        Command::Completions { shell } => completions(shell).map(|()| ExitCode::SUCCESS),
        Command::Run(options) => run::run(&config()?, &options),
        Command::Heavy(command) => with_job(&config()?, command.clock(), |job| heavy::locally(job, &command)),
        Command::Cluster(step) => cluster::cluster(&args.config, step),
        Command::Show(options) => show::show(&config()?, &options).map(|()| ExitCode::SUCCESS),
        Command::Status(options) => status::status(&config()?, &options),
        Command::Resend(options) => with_job(&config()?, Clock::LIVE, |job| resend::resend(job, &options)),
        Command::Serve { listen, now } => serve::serve(&args.config, listen, now).map(|()| ExitCode::SUCCESS),
        Command::Export(options) => {
            with_job(&config()?, options.now.clock(), |job| export::export(job, &options))
        }
        Command::Enter(entry) => with_job(&config()?, entry.clock(), |job| enter::enter(job, entry)),
        Command::Alerts(now) => with_job(&config()?, now.clock(), alerts::alerts),
        Command::Compare(options) => {
            with_job(&config()?, options.now.clock(), |job| compare::compare(job, &options))
        }
        Command::Report(options) => {
            with_job(&config()?, options.now.clock(), |job| report::report(job, &options))
        }
        Command::Sql(options) => with_job(&config()?, Clock::LIVE, |job| sql::sql(job, &options)),
        Command::Catalog(options) => catalog::catalog(&config()?, &options).map(|()| ExitCode::SUCCESS),
        Command::Token(action @ token::Token::Revoke { .. }) => {
            with_job(&Config::load_for_lake(&args.config)?, Clock::LIVE, |job| token::token(job, action))
        }
        Command::Token(action) => with_job(&config()?, Clock::LIVE, |job| token::token(job, action)),
        Command::Lineage { column } => lineage(column.as_deref()).map(|()| ExitCode::SUCCESS),
        Command::Explain(options) => explain::explain(&config()?, &options).map(|()| ExitCode::SUCCESS),
        Command::Maintain => with_job(&config()?, Clock::LIVE, maintain),
        Command::Repair { dry_run } => repair::repair(&config()?, dry_run),
    }
}

impl Now {
    pub fn clock(&self) -> Clock {
        self.now.map_or(Clock::LIVE, Clock::replaying)
    }
}

/// The command fails if the job met a problem, even one that it went on after.
fn with_job(config: &Config, clock: Clock, work: impl FnOnce(&Job) -> Result<()>) -> Result<ExitCode> {
    let lake = config.open_lake()?;
    let job = Job::new(config, &lake, clock).stopped_by(stop_on_signal()?);
    perform(&job, work).map(|()| print_problems(&job.outcome()))
}

/// Does the work, and then reports the files that it could not read, and its lineage.
fn perform(job: &Job, work: impl FnOnce(&Job) -> Result<()>) -> Result<()> {
    let worked = work(job);
    let said = worked.as_ref().err().map(ToString::to_string).into_iter().chain(job.outcome().problems);
    warn_of(job.record_bad_files(), &Vec::from_iter(said));
    Emitter::new(job.config()).emit(job);
    worked
}

/// The weather has landed whatever becomes of this, and the next run does what is left.
fn prepare_base(after: &Job) {
    let job = after.followed_by_another();
    let failure = gatecast_jobs::prepare_base(&job).err().map(|error| error.to_string());
    for problem in job.outcome().problems.into_iter().chain(failure) {
        eprintln!("warning: in making the base forecast: {}", printable(&problem));
    }
    Emitter::new(job.config()).emit(&job);
}

/// Prints each line as a warning, unless one of the errors that will be printed already contains it.
fn warn_of(lines: Vec<String>, errors: &[String]) {
    for line in lines.iter().filter(|line| errors.iter().all(|error| !error.contains(*line))) {
        eprintln!("warning: {}", printable(line));
    }
}

/// Records that `work` began, so that even one which is killed leaves a trace, and then how it ended.
fn audited<T>(job: &Job, action: &str, object: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    audit::record(job, Event::command(action, object, "started"))?;
    concluded(job, action, object, work())
}

fn concluded<T>(job: &Job, action: &str, object: &str, worked: Result<T>) -> Result<T> {
    let event = match &worked {
        Ok(_) => Event::command(action, object, "ok"),
        Err(error) => {
            let outcome = if crate::exit_code(error) == FAILED { "failed" } else { "refused" };
            Event::command(action, object, outcome).because(&error.to_string())
        }
    };
    let recorded = audit::record(job, event);
    let done = worked?;
    Ok(recorded.map(|()| done)?)
}

fn lineage(column: Option<&str>) -> Result<()> {
    let text = column
        .map_or_else(|| Ok(lineage::mermaid()), lineage::tree)
        .map_err(|error| Usage(error.to_string()))?;
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

fn print_problems(report: &Report) -> ExitCode {
    report.problems.iter().for_each(|problem| eprintln!("error: {}", printable(problem)));
    if report.problems.is_empty() { ExitCode::SUCCESS } else { FAILED.into() }
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // clap_complete panics on a closed pipe, so it writes to a buffer first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut <Args as clap::CommandFactory>::command(), "gatecast", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}

fn maintain(job: &Job) -> Result<()> {
    let row = |done: gatecast_jobs::Maintained| {
        let counts = [done.rows_expired, done.files_compacted, done.files_vacuumed, done.log_files_removed];
        std::iter::once(done.table.into()).chain(counts.map(|count| count.to_string())).collect()
    };
    let rows: Vec<_> = gatecast_jobs::maintain(job)?.into_iter().map(row).collect();
    let header = ["table", "rows expired", "files compacted", "files vacuumed", "log files removed"];
    Ok(write_columns(&mut std::io::stdout(), &header, &rows)?)
}

fn rows_written(report: &Report) -> String {
    let tables: Vec<_> =
        report.rows_written.iter().map(|(table, rows)| format!("{rows} rows to {table}")).collect();
    if tables.is_empty() { "no rows".into() } else { tables.join(", ") }
}
