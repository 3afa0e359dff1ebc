//! The best inputs that a damaged lake still allows.
//!
//! A step never records progress past a file that it could not read, so damage can hold it up until a repair.
//! The forecast does not wait for that. The steps before it are done again in memory, on what can be read and
//! only as far back as the forecast looks.

use std::sync::mpsc;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_lake::Row;

use super::check::LONGEST_INTERVAL;
use super::forecast::Known;
use super::{Pace, Scope, before_forecast, leading_to};
use crate::job::Job;
use crate::tables::Forecast;
use crate::{Error, Result};

/// A pass may find more bad files, and must then be repeated without them.
const MOST_PASSES: usize = 4;
/// After this, the forecast goes out with what has been made so far.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Returns `known` itself unless a file could not be read. `land` writes to bronze what the run could not.
pub(crate) fn improve(job: &Job, known: Known, pace: Pace, land: impl Fn(&Job) -> Result<()>) -> Known {
    if unread_files(job) == 0 {
        return known;
    }
    let (stop, (_working, ended)) = (job.stop.child_token(), mpsc::channel::<()>());
    let limit = stop.clone();
    std::thread::spawn(move || {
        ended.recv_timeout(TIME_LIMIT).ok();
        limit.cancel();
    });
    let mut best = known;
    for _ in 0..MOST_PASSES {
        let (lake, unread) = (job.lake.salvaging(), unread_files(job));
        let salvage = job.on(&lake).stopped_by(stop.clone()).skipping_change_commits(true);
        let outcomes: Vec<_> = std::iter::once(land(&salvage)).chain(catch_up(&salvage)).collect();
        best = Known::read(&salvage, best.issued_at, pace, None);
        if unread_files(job) == unread || stop.is_cancelled() {
            for error in outcomes.into_iter().filter_map(Result::err) {
                match error {
                    Error::Stopped => job.problem("working around the bad files was cut short"),
                    error => job.problem(error),
                }
            }
            break;
        }
    }
    best
}

/// How many files on the way to the forecast could not be read.
fn unread_files(job: &Job) -> usize {
    let inputs = leading_to(Forecast::TABLE).into_iter().flat_map(|step| step.inputs);
    inputs.map(|def| job.lake.unread_files(def).len()).sum()
}

fn catch_up(job: &Job) -> Vec<Result<()>> {
    let catch_up = |step: &super::Step| {
        // A row that lies across the start would be cut there, and its remainder taken for a whole one.
        let needed = (step.needed)(job)?.widen(LONGEST_INTERVAL, TimeDelta::zero());
        let sink = step.outputs[0];
        let lost = job.lake.unread_files(sink).into_iter().filter_map(|file| file.span);
        for span in
            lost.chain(job.lake.snapshot(sink)?.spans_to_redo()).filter_map(|lost| lost.intersect(needed))
        {
            step.redo(job, span)?;
        }
        step.run(job, Scope::Urgent)
    };
    before_forecast().into_iter().map(catch_up).collect()
}
