//! `train`, `backtest` and `rebuild`: their arguments as a task, and their outcome in words.

use std::io::Write;

use anyhow::Result;
use chrono::TimeDelta;
use gatecast_forecast::CORRECTION_HORIZON;
use gatecast_forecast::detailed::{FleetScores, fleet_report_html};
use gatecast_jobs::clock::{Clock, spell};
use gatecast_jobs::heavy::{self, Backtest, Outcome, Task};
use gatecast_jobs::{Config, Job};

use crate::args::{self, Heavy};
use crate::terminal::{check_writable, progress_bar, to_second, write_whole};
use crate::{Usage, demo};

const LONGEST: TimeDelta = TimeDelta::days(20 * 366);
const THROUGH_TOMORROW: TimeDelta = TimeDelta::hours(48);

impl Heavy {
    pub(super) fn clock(&self) -> Clock {
        match self {
            Self::Train(now) => now.clock(),
            _ => Clock::LIVE,
        }
    }

    pub(super) fn task(&self, config: &Config) -> Result<Task, Usage> {
        Ok(match self {
            Self::Train(_) => Task::Train,
            Self::Rebuild { table, from } => Task::Rebuild { table: table.name.into(), from: *from },
            Self::Backtest(args) if args.to <= args.from || args.to - args.from > LONGEST => {
                return Err(Usage("--to must be later than --from, by 20 years at most".into()));
            }
            Self::Backtest(args::Backtest { portfolio_out: Some(_), .. })
                if config.portfolios().is_empty() =>
            {
                return Err(Usage("--portfolio-out needs a [[portfolio]] in the config".into()));
            }
            Self::Backtest(args) => Task::Backtest(args.task()?),
        })
    }

    /// The task's entry in the audit log, or `None` if it is not audited.
    pub(super) fn audited_as(&self) -> Option<String> {
        match self {
            Self::Rebuild { table, from } => Some(format!("{} from {}", table.name, to_second(*from))),
            _ => None,
        }
    }

    pub(super) fn print(&self, job: &Job, outcome: &Outcome) -> Result<()> {
        let mut out = std::io::stdout();
        for site in &outcome.trained {
            let verb = if site.is_new { "now uses" } else { "keeps" };
            writeln!(out, "{} {verb} {}: {}", site.subject_id, site.model_id, site.summary)?;
        }
        match self {
            Self::Train(_) => Ok(()),
            Self::Backtest(args) => print_scores(job, args, &outcome.scores),
            Self::Rebuild { from, .. } => Ok(writeln!(
                out,
                "rebuilt from {}: {}",
                to_second(*from),
                super::rows_written(&job.outcome())
            )?),
        }
    }
}

impl args::Backtest {
    fn horizon(&self) -> TimeDelta {
        self.horizon.unwrap_or(match (&self.at_gate, &self.energy_out) {
            (Some(_), _) => TimeDelta::zero(),
            (None, Some(_)) => THROUGH_TOMORROW,
            (None, None) => CORRECTION_HORIZON,
        })
    }

    fn task(&self) -> Result<Backtest, Usage> {
        let files = Vec::from_iter(
            [&self.out, &self.portfolio_out, &self.energy_out, &self.report].into_iter().flatten(),
        );
        if let Some(path) =
            (1..files.len()).find_map(|at| files[..at].iter().find(|path| **path == files[at]))
        {
            return Err(Usage(format!(
                "{} is named for two outputs; give each its own file",
                path.display()
            )));
        }
        self.report.iter().try_for_each(|path| check_writable("--report", path))?;
        let mut task = Backtest::new(self.from, self.to, self.horizon(), self.every, self.out.clone());
        task.at_gate = self.at_gate.clone();
        (task.portfolio_out, task.energy_out) = (self.portfolio_out.clone(), self.energy_out.clone());
        Ok(task)
    }
}

pub fn locally(job: &Job, command: &Heavy) -> Result<()> {
    let task = command.task(job.config())?;
    let bar = match &task {
        Task::Train => progress_bar("training", job.config().sites().len() as u64),
        Task::Backtest(backtest) => progress_bar("replaying", backtest.issue_count(job.config()) as u64),
        _ => indicatif::ProgressBar::hidden(),
    };
    let work = || Ok(heavy::locally(job, task, || bar.inc(1))?);
    let outcome = match command.audited_as() {
        Some(object) => super::audited(job, "rebuild", &object, work),
        None => work(),
    };
    bar.finish_and_clear();
    command.print(job, &outcome?)
}

fn print_scores(job: &Job, args: &args::Backtest, scores: &FleetScores) -> Result<()> {
    let gate = args.at_gate.as_ref().map(|name| format!(", just before the gate {name}")).unwrap_or_default();
    let dates = format!("Forecasts issued from {} to {}{gate}.", to_second(args.from), to_second(args.to));
    let (every, horizon) = (args.every.map_or("period".into(), spell), args.horizon());
    let pace = format!(
        "One was issued every {every} (--every), and each reaches {} ahead (--horizon).",
        spell(horizon)
    );
    let mut notes = vec![dates.as_str()];
    notes.extend(args.at_gate.is_none().then_some(pace.as_str()));
    demo::caveats(job.config()).for_each(|caveat| notes.push(caveat));
    writeln!(std::io::stdout(), "{}\n\n{scores}", notes.join("\n"))?;
    args.report
        .as_deref()
        .map_or(Ok(()), |path| write_whole(path, &fleet_report_html(scores, "Gatecast backtest", &notes)))
}
