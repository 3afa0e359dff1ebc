//! The steps between tables. Each declares what it reads, writes and checks, and the order follows.

mod actuals;
pub(crate) mod base;
mod derive;
mod forecast_error;
pub(crate) mod publish;
mod site_output;
mod telemetry;

use std::time::Instant;

use crate::config::Site;
use crate::job::Job;
use crate::lake::{Follower, Span, TableDef};
use crate::lineage::Flow;
use crate::{Error, Result};

const STEPS: [&Step; 6] = [
    &publish::STEP,
    &actuals::STEP,
    &forecast_error::STEP,
    &base::STEP,
    &site_output::STEP,
    &telemetry::STEP,
];

type Rebuild = fn(&Job, &[Site], Span) -> Result<()>;

pub struct Step {
    /// The step follows the changes of its first input, if that has a `change_id`, and looks up the rest.
    pub flow: Flow,
    pub rules: &'static [Rule],
    run: fn(&Job, Scope) -> Result<()>,
    /// Writes some sites' rows that start in a span, where there are none. `None` where the output is a record
    /// of what was said at the time.
    pub(crate) rebuild: Option<Rebuild>,
}

/// A quality rule. Rows that fail it are counted in `ops/runs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub name: &'static str,
    pub meaning: &'static str,
}

/// How much of its backlog a step takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope {
    /// All of it if that is one micro-batch; otherwise what the next forecast needs, which is this span.
    Urgent(Span),
    /// One micro-batch, and more until this moment.
    Until(Instant),
    All,
}

impl std::ops::Deref for Step {
    type Target = Flow;

    fn deref(&self) -> &Flow {
        &self.flow
    }
}

impl Scope {
    fn has_time_left(self) -> bool {
        match self {
            Self::Urgent(_) => false,
            Self::Until(deadline) => Instant::now() < deadline,
            Self::All => true,
        }
    }
}

impl Rule {
    fn count(self, job: &Job, failures: usize) {
        if failures > 0 {
            job.report(|report| *report.rule_failures.entry(self.name).or_default() += failures);
        }
    }
}

impl Step {
    pub(crate) fn run(&self, job: &Job, scope: Scope) -> Result<()> {
        let started = Instant::now();
        let outcome = job.retrying(|| (self.run)(job, scope));
        job.report(|report| {
            *report.step_seconds.entry(self.name).or_default() += started.elapsed().as_secs_f64();
            if outcome.as_ref().is_err_and(|error| !matches!(error, Error::Stopped)) {
                report.steps_failed.insert(self.name);
            }
        });
        outcome
    }

    /// The table whose changes it follows, and the one that records how far.
    pub(crate) fn follows(&self) -> Option<(&'static TableDef, &'static TableDef)> {
        self.inputs.first().copied().filter(|source| source.followed).zip(self.outputs.first().copied())
    }

    /// Whether it stopped at its deadline with more to do. Only the first step takes its input in pieces.
    pub(crate) fn has_backlog(&self, job: &Job) -> Result<bool> {
        let Some((source, sink)) = self.follows().filter(|_| self.name == telemetry::STEP.name) else {
            return Ok(false);
        };
        Ok(!Follower::new(&*job.lake.snapshot(source)?, &*job.lake.snapshot(sink)?)?.is_caught_up())
    }
}

/// Every step, each after those that write its inputs. What the forecast needs comes first.
pub fn in_order() -> Vec<&'static Step> {
    let mut order = Vec::new();
    STEPS.iter().for_each(|step| visit(step, &mut order));
    order
}

/// The steps that lead to a table, in order.
pub(crate) fn leading_to(table: &TableDef) -> Vec<&'static Step> {
    let mut order = Vec::new();
    writer_of(table).into_iter().for_each(|step| visit(step, &mut order));
    order
}

pub(crate) fn writer_of(table: &TableDef) -> Option<&'static Step> {
    STEPS.into_iter().find(|step| step.outputs.contains(&table))
}

fn visit(step: &'static Step, order: &mut Vec<&'static Step>) {
    if order.iter().all(|known| known.name != step.name) {
        step.inputs.iter().filter_map(|input| writer_of(input)).for_each(|earlier| visit(earlier, order));
        order.push(step);
    }
}

/// Brings a table, and all that it is made from, up to date.
pub(crate) fn catch_up(job: &Job, table: &TableDef) -> Result<()> {
    leading_to(table).into_iter().try_for_each(|step| step.run(job, Scope::All))
}
