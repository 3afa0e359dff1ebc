//! `start`: every scheduled job and the desk, in one process.
//!
//! The desk always serves. The jobs work only while this process leads, and otherwise it stands by.

mod desk;
mod periodic;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use gatecast_jobs::clock::{Clock, sleep_unless_stopped};
use gatecast_jobs::config::ConfigWatcher;
use gatecast_jobs::lake::joined;
use gatecast_jobs::{Config, Error, Leader, Periodic, Runner, Service, Trigger};
use tokio_util::sync::CancellationToken;

use self::desk::Desk;
use self::periodic::PeriodicJobs;
use super::run::{give_up, print_outcome};
use crate::Usage;
use crate::args::{DEFAULT_ADDRESS, parse_address};
use crate::signals::stop_on_signal;

/// Each run stores a forecast of every site, so telemetry that trickles in must not start one after another.
const TELEMETRY_SPACING: Duration = Duration::from_secs(60);
const CONFIG_CHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Start {
    /// The page's address and port. Any but loopback needs an access policy
    #[arg(long, default_value = DEFAULT_ADDRESS, value_parser = parse_address, value_name = "ADDR")]
    listen: SocketAddr,
    /// continuous, or such as every=5m [default: continuous, but telemetry starts at most one run a minute]
    #[arg(long)]
    trigger: Option<Trigger>,
    /// Leave these out, such as training that runs on Spark
    #[arg(long, value_enum, value_delimiter = ',', ignore_case = true, value_name = "A,B")]
    without: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Weather,
    Train,
    Maintain,
    Desk,
}

pub fn start(config_path: &Path, options: &Start) -> Result<()> {
    if options.trigger.is_some_and(|trigger| !trigger.repeats()) {
        return Err(
            Usage("start needs a trigger that repeats: continuous, or such as every=5m".into()).into()
        );
    }
    let (mut config, stop) = (Arc::new(Config::load(config_path)?), stop_on_signal()?);
    let mut files = ConfigWatcher::new(config_path, &config);
    // Threads inherit their priority, so the runs' pool must not be started from a job that has lowered its own.
    rayon::current_num_threads();
    let desk = (!options.without.contains(&Part::Desk)).then(|| Desk::open(config_path, options.listen));
    let desk = desk.transpose()?;
    std::thread::scope(|scope| {
        let _stop_on_exit = stop.clone().drop_guard();
        if let Some(desk) = desk {
            scope.spawn(|| desk.serve(&stop));
        }
        while let Some(changed) = work_until_changed(&config, &mut files, options, &stop)? {
            tracing::info!("the jobs start again, with the changed config");
            config = Arc::new(changed);
        }
        Ok(())
    })
}

/// Returns the new config, or `None` once the process is stopped.
fn work_until_changed(
    config: &Arc<Config>,
    files: &mut ConfigWatcher,
    options: &Start,
    stop: &CancellationToken,
) -> Result<Option<Config>> {
    let until = stop.child_token();
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let _end_work = until.clone().drop_guard();
            await_change(config, files, &until)
        });
        let end_watch = until.clone().drop_guard();
        work(config, options, &until)?;
        drop(end_watch);
        Ok(joined(watcher).filter(|_| !stop.is_cancelled()))
    })
}

/// The next valid config, or `None` if it is stopped first.
fn await_change(in_use: &Config, files: &mut ConfigWatcher, stop: &CancellationToken) -> Option<Config> {
    while !stop.is_cancelled() {
        match files.poll(in_use) {
            Some(Ok(config)) => return Some(config),
            Some(Err(reason)) => {
                tracing::error!("the config has changed, and the jobs keep the old one: {reason}");
            }
            None => {}
        }
        sleep_unless_stopped(stop, CONFIG_CHECK_EVERY);
    }
    None
}

fn work(config: &Arc<Config>, options: &Start, stop: &CancellationToken) -> Result<()> {
    let jobs = [
        (Part::Weather, Periodic::Weather),
        (Part::Train, Periodic::Train),
        (Part::Maintain, Periodic::Maintain),
    ];
    let is_wanted =
        |part| !options.without.contains(&part) && (part != Part::Weather || config.has_weather_source());
    let jobs = Vec::from_iter(jobs.into_iter().filter_map(|(part, job)| is_wanted(part).then_some(job)));
    let (lake, run_wanted) = (&config.open_lake()?, Arc::new(AtomicBool::new(false)));
    let around_term = |leader: &Leader, runs: &mut dyn FnMut() -> gatecast_jobs::Result<()>| {
        let _jobs = PeriodicJobs::start(&jobs, config, lake, leader, &run_wanted);
        runs()
    };
    let service = Service {
        stands_by: true,
        telemetry_spacing: if options.trigger.is_none() { TELEMETRY_SPACING } else { Duration::ZERO },
        run_wanted: Some(&run_wanted),
        give_up: Some(give_up),
        around_term: Some(&around_term),
    };
    let runner = Runner {
        config,
        lake,
        clock: Clock::LIVE,
        trigger: options.trigger.unwrap_or(Trigger::Continuous),
        skip_change_commits: false,
        stop: stop.clone(),
    };
    match runner.follow_as(service, |outcome| _ = print_outcome(config, outcome)) {
        // Only the farewell to the broker failed. Gateways send again what has no receipt.
        Err(Error::Broker(error)) => tracing::warn!("{error}"),
        ended => ended?,
    }
    Ok(())
}
