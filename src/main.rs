//! The `gatecast` command: arguments, printing, and the demo's wiring.

mod args;
mod commands;
mod demo;
mod printer;
mod signals;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::Parser;
use gatecast_jobs::config::ConfigError;
use gatecast_jobs::schedule::ScheduleError;
use tracing_subscriber::EnvFilter;

use crate::args::Args;

/// With the system's allocator, allocation and its page faults are the largest cost of a large run.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const LIMIT_BROKEN: u8 = 3;

/// A usage error: the arguments parse, but conflict with each other or with the config.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

fn main() -> ExitCode {
    let args = Args::parse();
    // Libraries log errors that the jobs expect and handle, such as a lost commit race.
    let default_filter = if args.is_demo() { "gatecast=error" } else { "gatecast=info" };
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("GATECAST_LOG").unwrap_or_else(|_| default_filter.into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    commands::dispatch(args).unwrap_or_else(|error| {
        // A closed pipe, as when the output goes to `head`, is not an error.
        if error
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error}");
        exit_code(&error).into()
    })
}

fn exit_code(error: &anyhow::Error) -> u8 {
    let of_jobs = error.downcast_ref::<gatecast_jobs::Error>();
    if matches!(
        of_jobs,
        Some(gatecast_jobs::Error::Schedule(ScheduleError::Stale(_) | ScheduleError::Ahead(_)))
    ) {
        return LIMIT_BROKEN;
    }
    let is_bad_input = error.is::<Usage>()
        || error.is::<ConfigError>()
        || of_jobs.is_some_and(gatecast_jobs::Error::is_bad_input)
        || error.downcast_ref().is_some_and(gatecast_analysis::Error::is_bad_input)
        || error.downcast_ref().is_some_and(gatecast_desk::ServeError::is_bad_input);
    if is_bad_input { BAD_INPUT } else { FAILED }
}
