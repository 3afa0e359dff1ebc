//! The steps between tables. Each declares what it reads, writes and checks, and the order follows.

mod actuals;
pub(crate) mod base;
mod batteries;
pub(crate) mod check;
mod derive;
pub(crate) mod forecast;
pub(crate) mod gate_score;
mod portfolio_actuals;
mod rebuild;
pub(crate) mod salvage;
mod score;
pub(crate) mod sum;
mod totals;

use std::time::Instant;

use chrono::TimeDelta;
use gatecast_forecast::{HISTORY, Market, Period};
use gatecast_lake::{Follower, Row, Span, TableDef};

use self::rebuild::Rebuild;
use crate::flow::Flow;
use crate::job::{Job, catching_panic};
use crate::tables::{Actual, Forecast, PortfolioActual};
use crate::{Config, Error, Result};

static STEPS: [&Step; 9] = [
    &forecast::STEP,
    &actuals::STEP,
    &portfolio_actuals::STEP,
    &score::STEP,
    gate_score::STEPS[0],
    gate_score::STEPS[1],
    &base::STEP,
    &sum::STEP,
    &check::STEP,
];

pub struct Step {
    /// The step follows the changes of its first input, if that has a `change_id`, and looks up the rest.
    pub flow: Flow,
    /// A step that a config has no use for opens no table, and holds up no table's upkeep.
    is_used: fn(&Config) -> bool,
    pub rules: &'static [Rule],
    run: fn(&Job, Scope) -> Result<()>,
    /// The part of its output that the next forecast reads.
    needed: fn(&Job) -> Result<Span>,
    /// It takes a backlog in micro-batches, and may stop at its deadline with more to do.
    has_deadline: bool,
    /// `None` where the output is a record of what was said at the time.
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
    /// The whole backlog if it fits in one micro-batch; otherwise only what the next forecast needs.
    Urgent,
    /// One micro-batch, and more until this moment.
    Until(Instant),
    All,
}

/// Whether a forecast waits for a large base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    /// The forecast goes out on the stored base, and again once the new base is made.
    Hurried,
    Thorough,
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
            Self::Urgent => false,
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
        if (self.is_used)(job.config) { self.timed(job, || (self.run)(job, scope)) } else { Ok(()) }
    }

    /// Makes every site's rows that start in a span again.
    pub(crate) fn redo(&self, job: &Job, span: Span) -> Result<()> {
        self.rebuild
            .as_ref()
            .map_or(Ok(()), |rebuild| self.timed(job, || (rebuild.write)(job, &job.config.sites, span)))
    }

    /// Does some of the step's work, and adds its time and any failure to the job's report.
    pub(crate) fn timed<T>(&self, job: &Job, work: impl FnMut() -> Result<T>) -> Result<T> {
        let started = Instant::now();
        let outcome = catching_panic(|| format!("the step {}", self.name), || job.retrying(work)).flatten();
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

    /// Whether it stopped at its deadline with more to do.
    pub(crate) fn has_backlog(&self, job: &Job) -> Result<bool> {
        let Some((source, sink)) = self.follows().filter(|_| self.has_deadline) else {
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

/// Those of [`in_order`] that the config has a use for.
pub(crate) fn used(config: &Config) -> impl Iterator<Item = &'static Step> {
    in_order().into_iter().filter(|step| (step.is_used)(config))
}

/// Those of [`used`] that every run takes. The others open their tables only when they are due.
pub(crate) fn of_every_run(config: &Config) -> impl Iterator<Item = &'static Step> {
    used(config).filter(|step| gate_score::STEPS.iter().all(|hourly| !std::ptr::eq(*step, *hourly)))
}

fn periods_starting_in(market: &Market, spans: &[Span]) -> impl Iterator<Item = Period> {
    spans.iter().flat_map(|span| {
        let periods = market.periods_from(span.start()).skip_while(|period| period.start < span.start());
        periods.take_while(|period| period.start < span.end())
    })
}

/// The day that the correction looks at.
pub(crate) fn recent(job: &Job) -> Span {
    Span::instant(job.clock.cut_off()).widen(HISTORY, TimeDelta::zero())
}

/// The steps that make the forecast's inputs, in order.
pub(crate) fn before_forecast() -> Vec<&'static Step> {
    let mut steps = leading_to(Forecast::TABLE);
    steps.pop();
    steps
}

/// Keeps the job off any table whose last commits have vanished, as its follower's position shows.
pub(crate) fn refuse_shortened_sources(job: &Job) {
    for (source, sink) in of_every_run(job.config).filter_map(Step::follows) {
        // A table that does not open fails its own steps.
        if let Ok(Some(_)) = job.lake.lost_commits(source, sink) {
            job.lake.refuse_for_lost_commits(source).unwrap_or_else(|error| job.problem(error));
        }
    }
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
    if order.iter().all(|known| !std::ptr::eq(*known, step)) {
        step.inputs.iter().filter_map(|input| writer_of(input)).for_each(|earlier| visit(earlier, order));
        order.push(step);
    }
}

/// Brings a table, and all that it is made from, up to date.
pub(crate) fn catch_up(job: &Job, table: &TableDef) -> Result<()> {
    leading_to(table).into_iter().try_for_each(|step| step.run(job, Scope::All))
}

/// Brings the actuals of sites and portfolios up to date with what has been imported, as a run would.
pub fn catch_up_actuals(job: &Job) -> Result<()> {
    catch_up(job, if job.config.portfolios.is_empty() { Actual::TABLE } else { PortfolioActual::TABLE })
}
