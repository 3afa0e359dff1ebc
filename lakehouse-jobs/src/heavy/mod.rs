//! Training, backtests and rebuilds, each in three steps that may run on different machines.
//!
//! - [`plan`] pins the tables' versions and cuts the sites into units.
//! - [`work`] is a function of the plan and a unit. It writes files that no table names, and says which.
//! - [`commit`] takes one result of each unit, and makes one commit a table.
//!
//! So a unit can be repeated, doubled or lost without changing the outcome. [`locally`] is the three in a row.

mod backtest;
mod dependence;
mod handover;
mod histories;
mod rebuild;
mod source_weights;
mod train;

use std::collections::HashMap;
use std::ops::Range;

use gatecast_forecast::Scorecard;
use gatecast_forecast::detailed::FleetScores;
use gatecast_lake::{Lake, Pins, Row, StagedFile, Text, Time};
use serde::{Deserialize, Serialize};

pub use self::backtest::Backtest;
use self::backtest::Stretch;
pub(crate) use self::train::FLOW as TRAIN;
pub use self::train::Trained;
use crate::clock::{Clock, wall_time};
use crate::config::Site;
pub use crate::error::PlanError;
use crate::error::RELEASE;
use crate::job::Job;
use crate::tables::BatteryPlan;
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
    /// The cut-off was given, so late meters' last data was not yet there.
    is_replayed: bool,
    made_at: Time,
    pins: Pins,
    /// Of the config's sites.
    units: Vec<Range<usize>>,
    /// The units of a backtest's second stage, which are numbered after those.
    stretches: Vec<Stretch>,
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
    portfolio_forecasts: Vec<String>,
    energies: Vec<String>,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    pub trained: Vec<Trained>,
    /// That of the sites in `scores`.
    pub scorecard: Scorecard,
    pub scores: FleetScores,
}

fn damaged(cause: impl ToString) -> Error {
    PlanError::Damaged(cause.to_string()).into()
}

impl Plan {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn unit_count(&self) -> usize {
        self.units.len() + self.stretches.len()
    }

    /// How many units each stage has. A unit is quickest once those of the stages before it are done.
    pub fn stages(&self) -> Vec<usize> {
        [self.units.len(), self.stretches.len()].into_iter().filter(|count| *count > 0).collect()
    }

    fn unit<'a>(&'a self, job: &'a Job, unit: usize) -> Result<Unit<'a>> {
        let found = match unit.checked_sub(self.units.len()) {
            None => job.config.sites.get(self.units[unit].clone()).map(Unit::Sites),
            Some(index) => self.stretches.get(index).map(Unit::Stretch),
        };
        Ok(found.ok_or(PlanError::NoSuchUnit(unit))?)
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

#[derive(Clone, Copy)]
enum Unit<'a> {
    Sites(&'a [Site]),
    Stretch(&'a Stretch),
}

impl Unit<'_> {
    fn named(self) -> String {
        const MOST_NAMED: usize = 16;
        match self {
            Self::Stretch(stretch) => stretch.to_string(),
            Self::Sites([one]) => format!("site {}", one.id),
            Self::Sites(sites) => {
                let ids = Vec::from_iter(sites.iter().map(|site| &*site.id).take(MOST_NAMED)).join(", ");
                format!("sites {ids}{}", if sites.len() > MOST_NAMED { " and others" } else { "" })
            }
        }
    }
}

/// Ranges of `size` sites. If `keeps_linked`, a range grows until it holds all that share a meter or a connection with
/// its sites, since a rebuild makes their rows from one another's.
fn site_ranges(sites: &[Site], size: usize, keeps_linked: bool) -> Vec<Range<usize>> {
    let places: HashMap<_, _> = sites.iter().enumerate().map(|(place, site)| (&site.id, place)).collect();
    let mut last_linked: Vec<_> = (0..sites.len()).collect();
    for (place, site) in sites.iter().enumerate().filter(|_| keeps_linked) {
        for other in site.batteries.iter().chain(&site.ahead_on_connection).filter_map(|id| places.get(id)) {
            let (first, last) = (place.min(*other), place.max(*other));
            last_linked[first] = last_linked[first].max(last);
        }
    }
    let (mut ranges, mut first, mut reach) = (Vec::new(), 0, 0);
    for (place, last) in last_linked.into_iter().enumerate() {
        reach = reach.max(last);
        if reach == place && (place + 1 - first >= size || place + 1 == sites.len()) {
            ranges.push(std::mem::replace(&mut first, place + 1)..place + 1);
        }
    }
    ranges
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
    // Histories hold batteries' plans, which only a backtest has a use for.
    let is_used = |def: &_| is_used(def) || *def == BatteryPlan::TABLE;
    // Sinks come first, so that none has read further than its source is pinned.
    let mut pins = Pins::take(job.lake, tables::ALL.into_iter().rev().filter(is_used))?;
    if let Task::Rebuild { table, from } = &task {
        rebuild::mark_remade(job.config, &job.lake.pinned(&pins), &mut pins, table, *from)?;
    }
    let is_rebuild = matches!(task, Task::Rebuild { .. });
    let usual = if is_rebuild { usize::MAX } else { histories::SITES_AT_ONCE };
    let units = site_ranges(&job.config.sites, sites_per_unit.unwrap_or(usual), is_rebuild);
    let stretches =
        if let Task::Backtest(backtest) = &task { backtest.stretches(job.config) } else { Vec::new() };
    Ok(Plan {
        id: job.id.clone(),
        task,
        now: job.clock.cut_off(),
        is_replayed: job.clock.is_replayed(),
        made_at: wall_time(),
        pins,
        units,
        stretches,
    })
}

/// `progress` is called for each site that is trained, and each forecast that is replayed.
pub fn work(job: &Job, plan: &Plan, unit: usize, progress: &(impl Fn() + Sync)) -> Result<Done> {
    let (part, lake) = (plan.unit(job, unit)?, job.lake.pinned(&plan.pins));
    let job = plan.job(job, &lake);
    let mut done = Done { plan_id: plan.id.clone(), unit, ..Done::default() };
    let worked = match (&plan.task, part) {
        (Task::Train, Unit::Sites(sites)) => {
            train::work(&job, plan, sites, progress).map(|all| done.trained = all)
        }
        (Task::Rebuild { .. }, Unit::Sites(sites)) => rebuild::work(&job, plan, sites),
        (Task::Backtest(backtest), Unit::Sites(sites)) => backtest.refit(&job, sites, progress),
        (Task::Backtest(backtest), Unit::Stretch(stretch)) => {
            backtest.replay(&job, stretch, &mut done, progress)
        }
        (Task::Train | Task::Rebuild { .. }, Unit::Stretch(_)) => Err(PlanError::NoSuchUnit(unit).into()),
    };
    match (worked, job.outcome().problems) {
        (Err(Error::Stopped), _) => Err(Error::Stopped),
        (Err(cause), _) => Err(PlanError::Unit { sites: part.named(), cause: cause.to_string() }.into()),
        (Ok(()), problems) if !problems.is_empty() => Err(PlanError::Sites(problems.join("; ")).into()),
        (Ok(()), _) => Ok(Done { staged: lake.staged_files(), ..done }),
    }
}

/// `results` may come in any order, and more than one for a unit.
pub fn commit(job: &Job, plan: &Plan, mut results: Vec<Done>) -> Result<Outcome> {
    results.retain(|done| done.plan_id == plan.id && done.unit < plan.unit_count());
    results.sort_by_key(|done| done.unit);
    results.dedup_by_key(|done| done.unit);
    if let Some(unit) =
        (0..plan.unit_count()).find(|unit| results.get(*unit).is_none_or(|done| done.unit != *unit))
    {
        return Err(PlanError::Unfinished(plan.unit(job, unit)?.named()).into());
    }
    if wall_time() - plan.made_at > job.lake.kept_history() && !matches!(plan.task, Task::Backtest(_)) {
        return Err(PlanError::TookTooLong.into());
    }
    job.lake.refresh();
    let mut outcome = Outcome::default();
    match &plan.task {
        Task::Train => outcome.trained = train::commit(job, plan, results)?,
        Task::Backtest(backtest) => {
            outcome.scores = backtest.commit(job, plan, &results)?;
            outcome.scorecard = outcome.scores.sites().clone();
        }
        Task::Rebuild { .. } => rebuild::commit(job, plan, &results)?,
    }
    job.lake.checkpoint_where_due();
    Ok(outcome)
}

/// All three steps here. Each unit spreads its sites over the machine's threads.
pub fn locally(job: &Job, task: Task, progress: impl Fn() + Sync) -> Result<Outcome> {
    let plan = plan(job, task, None)?;
    let results = (0..plan.unit_count()).map(|unit| work(job, &plan, unit, &progress)).collect::<Result<_>>();
    let outcome = results.and_then(|results| commit(job, &plan, results));
    Plan::discard(job.lake, &plan.id);
    outcome
}
