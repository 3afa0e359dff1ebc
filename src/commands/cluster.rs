//! Plan, work and commit as separate commands. Only the Spark package of the same release calls them.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use gatecast_jobs::audit::{self, Event};
use gatecast_jobs::clock::Clock;
use gatecast_jobs::heavy::{self, Done, Plan, Task};
use gatecast_jobs::lake::{Lake, Location};
use gatecast_jobs::{Config, Job};
use serde_json::json;

use super::{concluded, with_job};
use crate::Usage;
use crate::args::Heavy;

/// Enough units for a small cluster to share evenly. More would be wasteful, since each unit of a rebuild reads all
/// of bronze.
const USUAL_UNITS: usize = 32;
const MOST_SITES_IN_A_FIT: usize = 16;

#[derive(clap::Subcommand)]
pub enum Cluster {
    /// Print the plan's id, the lake and each stage's number of units, as JSON
    Plan {
        #[arg(long)]
        sites_per_unit: Option<std::num::NonZeroUsize>,
        #[command(subcommand)]
        command: Heavy,
    },
    /// Do one unit, and print its result on one line. It needs no config
    Work {
        #[arg(long)]
        lake: String,
        #[arg(long)]
        plan: String,
        #[arg(long)]
        unit: usize,
    },
    /// Commit the results on stdin, and end the plan
    Commit {
        #[arg(long)]
        plan: String,
        /// End it with nothing committed, for this reason
        #[arg(long, allow_hyphen_values = true)]
        failed: Option<String>,
        #[command(subcommand)]
        command: Heavy,
    },
}

pub fn cluster(config_path: &Path, step: Cluster) -> Result<ExitCode> {
    match step {
        Cluster::Plan { sites_per_unit, command } => {
            with_job(&Config::load(config_path)?, command.clock(), |job| {
                plan(job, config_path, &command, sites_per_unit.map(usize::from))
            })
        }
        Cluster::Work { lake, plan, unit } => work(&lake, &plan, unit).map(|()| ExitCode::SUCCESS),
        Cluster::Commit { plan, failed, command } => {
            with_job(&Config::load(config_path)?, command.clock(), |job| {
                let committed = match failed {
                    Some(reason) => Err(anyhow!(reason)),
                    None => commit(job, config_path, &plan),
                };
                Plan::discard(job.lake(), &plan);
                let outcome = match command.audited_as() {
                    Some(object) => concluded(job, "rebuild", &object, committed),
                    None => committed,
                };
                command.print(job, &outcome?)
            })
        }
    }
}

fn plan(job: &Job, config_path: &Path, command: &Heavy, sites_per_unit: Option<usize>) -> Result<()> {
    let task = command.task(job.config())?;
    let most = if matches!(task, Task::Rebuild { .. }) { usize::MAX } else { MOST_SITES_IN_A_FIT };
    let usual = job.config().sites().len().div_ceil(USUAL_UNITS).min(most);
    let plan = heavy::plan(job, task, sites_per_unit.or(Some(usual)))?;
    if let Some(object) = command.audited_as() {
        audit::record(job, Event::command("rebuild", &object, "started"))?;
    }
    plan.hand_over(job.lake(), config_path)?;
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        json!({"plan": plan.id(), "lake": job.lake().url(), "stages": plan.stages()})
    )?)
}

fn work(lake: &str, plan_id: &str, unit: usize) -> Result<()> {
    let location =
        Location::parse(lake, Path::new("")).map_err(|problem| Usage(format!("--lake {problem}")))?;
    // A worker commits nothing, so the lake's retention setting does not matter here.
    let lake = Lake::open(&location, Duration::ZERO)?.read_only();
    let (plan, config) = Plan::take_over(&lake, plan_id)?;
    let done = heavy::work(&Job::new(&config, &lake, Clock::LIVE), &plan, unit, &|| {})?;
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&done)?)?)
}

fn commit(job: &Job, config_path: &Path, plan_id: &str) -> Result<heavy::Outcome> {
    let results = serde_json::Deserializer::from_reader(std::io::stdin().lock()).into_iter::<Done>();
    let results = results.collect::<Result<_, _>>()?;
    Ok(heavy::commit(job, &Plan::take_back(job.lake(), plan_id, config_path)?, results)?)
}
