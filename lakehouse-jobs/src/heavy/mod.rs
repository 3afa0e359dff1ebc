//! Training, backtests and rebuilds, each in three steps that may run on different machines.
//!
//! - [`plan`] pins the tables' versions and cuts the sites into units.
//! - [`work`] is a function of the plan and a unit. It writes files that no table names, and says which.
//! - [`commit`] takes one result of each unit, and makes one commit a table.
//!
//! So a unit can be repeated, doubled or lost without changing the outcome. [`locally`] is the three in a row.

mod backtest;
mod handover;
mod histories;
mod rebuild;
mod train;

use std::ops::Range;

use gatecast_forecast::Scorecard;
use gatecast_lake::{Lake, Pins, StagedFile, Text, Time};
use serde::{Deserialize, Serialize};

pub use self::backtest::Backtest;
pub(crate) use self::train::FLOW as TRAIN;
pub use self::train::Trained;
use crate::clock::{Clock, wall_time};
use crate::config::Site;
pub use crate::error::PlanError;
use crate::error::RELEASE;
use crate::job::Job;
use crate::{Error, Result, tables};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Task {
    /// Fits each site's models, and each portfolio's correlation, on what was known at the job's time.
    Train,
    /// Replays history through the forecast function. It writes nothing to gold.
    Backtest(Backtest),
    /// Makes a derived table again with today's config, however late its data came.
    Rebuild { table: String, from: Time },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    id: Text,
    task: Task,
    /// The job's cut-off.
    now: Time,
    made_at: Time,
    pins: Pins,
    /// Of the config's sites.
    units: Vec<Range<usize>>,
}

/// What one attempt at a unit wrote.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Done {
    plan_id: Text,
    unit: usize,
    staged: Vec<StagedFile>,
    trained: Vec<Trained>,
    /// Names in the plan's scratch folder.
    scores: Option<String>,
    forecasts: Vec<String>,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    pub trained: Vec<Trained>,
    pub scorecard: Scorecard,
}

fn damaged(cause: impl ToString) -> Error {
    PlanError::Damaged(cause.to_string()).into()
}

impl Plan {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn unit_count(&self) -> usize {
        self.units.len()
    }

    fn sites<'a>(&self, job: &'a Job, unit: usize) -> Result<&'a [Site]> {
        let sites = self.units.get(unit).and_then(|range| job.config.sites.get(range.clone()));
        Ok(sites.ok_or(PlanError::NoSuchUnit(unit))?)
    }

    /// A job that sees only what the plan pinned. `lake` is the pinned one.
    fn job<'a>(&self, of: &Job<'a>, lake: &'a Lake) -> Job<'a> {
        let mut job = Job::new(of.config, lake, Clock::replaying(self.now)).stopped_by(of.stop.clone());
        job.id = self.id.clone();
        job
    }

    /// Deletes what the units handed over. Files that were staged in tables are left to vacuum.
    pub fn discard(lake: &Lake, id: &str) {
        if let Err(error) = lake.clear_scratch(Some(id), Time::MAX_UTC) {
            tracing::warn!("the job's scratch files are left to `gatecast maintain`: {error}");
        }
    }
}

fn named(sites: &[Site]) -> String {
    match sites {
        [one] => format!("site {}", one.id),
        _ => format!(
            "sites {}",
            Vec::from_iter(sites.iter().map(|site| &*site.id).take(16)).join(", ")
                + if sites.len() > 16 { " and others" } else { "" }
        ),
    }
}

/// Without `sites_per_unit`, units are as large as suits one machine.
pub fn plan(job: &Job, task: Task, sites_per_unit: Option<usize>) -> Result<Plan> {
    match &task {
        Task::Train => train::prepare(job)?,
        Task::Backtest(backtest) => backtest.prepare(job)?,
        Task::Rebuild { table, from } => rebuild::prepare(job, table, *from)?,
    }
    let flows = match &task {
        Task::Rebuild { table, .. } => rebuild::steps(table)?.into_iter().map(|step| &step.flow).collect(),
        _ => vec![&TRAIN],
    };
    let is_used = |def: &_| flows.iter().any(|flow| flow.inputs.contains(def) || flow.outputs.contains(def));
    // Sinks come first, so that none has read further than its source is pinned.
    let mut pins = Pins::take(job.lake, tables::ALL.into_iter().rev().filter(is_used))?;
    if let Task::Rebuild { table, from } = &task {
        rebuild::mark_remade(job.config, &job.lake.pinned(&pins), &mut pins, table, *from)?;
    }
    let count = job.config.sites.len();
    let usual = if matches!(task, Task::Rebuild { .. }) { count } else { histories::SITES_AT_ONCE };
    let size = sites_per_unit.unwrap_or(usual).max(1);
    let units = (0..count).step_by(size).map(|first| first..count.min(first.saturating_add(size))).collect();
    Ok(Plan { id: job.id.clone(), task, now: job.clock.cut_off(), made_at: wall_time(), pins, units })
}

/// `progress` is called for each site that is trained, and each forecast that is replayed.
pub fn work(job: &Job, plan: &Plan, unit: usize, progress: &(impl Fn() + Sync)) -> Result<Done> {
    let (sites, lake) = (plan.sites(job, unit)?, job.lake.pinned(&plan.pins));
    let job = plan.job(job, &lake);
    let mut done = Done { plan_id: plan.id.clone(), unit, ..Done::default() };
    let worked = match &plan.task {
        Task::Train => train::work(&job, plan, sites, progress).map(|trained| done.trained = trained),
        Task::Backtest(backtest) => backtest.work(&job, sites, &mut done, progress),
        Task::Rebuild { .. } => rebuild::work(&job, plan, sites),
    };
    match (worked, job.outcome().problems) {
        (Err(Error::Stopped), _) => Err(Error::Stopped),
        (Err(cause), _) => Err(PlanError::Unit { sites: named(sites), cause: cause.to_string() }.into()),
        (Ok(()), problems) if !problems.is_empty() => Err(PlanError::Sites(problems.join("; ")).into()),
        (Ok(()), _) => Ok(Done { staged: lake.staged_files(), ..done }),
    }
}

/// `results` may come in any order, and more than one for a unit.
pub fn commit(job: &Job, plan: &Plan, mut results: Vec<Done>) -> Result<Outcome> {
    results.retain(|done| done.plan_id == plan.id && done.unit < plan.units.len());
    results.sort_by_key(|done| done.unit);
    results.dedup_by_key(|done| done.unit);
    if let Some(unit) =
        (0..plan.units.len()).find(|unit| results.get(*unit).is_none_or(|done| done.unit != *unit))
    {
        return Err(PlanError::Unfinished(named(plan.sites(job, unit)?)).into());
    }
    if wall_time() - plan.made_at > job.lake.kept_history() && !matches!(plan.task, Task::Backtest(_)) {
        return Err(PlanError::TookTooLong.into());
    }
    job.lake.refresh();
    let mut outcome = Outcome::default();
    match &plan.task {
        Task::Train => outcome.trained = train::commit(job, plan, results)?,
        Task::Backtest(backtest) => outcome.scorecard = backtest.commit(job, plan, &results)?,
        Task::Rebuild { .. } => rebuild::commit(job, plan, &results)?,
    }
    job.lake.checkpoint_where_due();
    Ok(outcome)
}

/// All three steps here. Each unit spreads its sites over the machine's threads.
pub fn locally(job: &Job, task: Task, progress: impl Fn() + Sync) -> Result<Outcome> {
    let plan = plan(job, task, None)?;
    let results = (0..plan.units.len()).map(|unit| work(job, &plan, unit, &progress)).collect::<Result<_>>();
    let outcome = results.and_then(|results| commit(job, &plan, results));
    Plan::discard(job.lake, &plan.id);
    outcome
}
