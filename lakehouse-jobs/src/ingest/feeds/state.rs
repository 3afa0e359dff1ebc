//! A feed's row of `ops/feeds`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lane, PassOver, Region, Row, Span, Table, Text};

use crate::job::Job;
use crate::tables::FeedState;
use crate::{Error, Result};

/// A feed that is polled often, and stays well, is recorded only this often.
const RECORDED_EVERY: TimeDelta = TimeDelta::minutes(1);

/// The feeds of one process commit in turn, so that they do not fail each other.
pub(super) fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn of_feed(id: &Text) -> Region {
    [(id, Span::ALWAYS)].into_iter().collect()
}

pub(crate) fn read(job: &Job, id: &Text) -> Result<FeedState> {
    let table = Table::<FeedState>::new(job.lake.current(FeedState::TABLE)?).passing_over(PassOver::Damaged);
    let row = table.read(&Filter::within(&of_feed(id)))?.pop();
    Ok(row.unwrap_or_else(|| FeedState::new(id.clone(), job.clock.now())))
}

/// Records how a try went, which turned `before` into `state`. A failure is one of the job's problems.
pub(crate) fn conclude(job: &Job, before: &FeedState, mut state: FeedState, outcome: Result<()>) {
    state.checked_at = job.clock.now();
    match outcome {
        Ok(()) => state.succeeded_at = Some(state.checked_at),
        Err(Error::Stopped) => {}
        Err(error) => {
            (state.last_error, state.last_error_at) =
                (Some(error.to_string().into()), Some(state.checked_at));
            job.problem(format!("feed {}: {error}", state.feed_id));
        }
    }
    let facts = |row: &FeedState| {
        (
            row.succeeded_at.is_some(),
            row.is_failing(),
            row.newest_at,
            row.waiting,
            row.last_rejection_at,
            row.last_gap_at,
            row.published_through,
            row.last_error.clone(),
        )
    };
    if facts(&state) == facts(before) && (state.checked_at - before.checked_at).abs() < RECORDED_EVERY {
        return;
    }
    let _turn = take_turn();
    let recorded = job.retrying(|| {
        let mut write = job.lake.current(FeedState::TABLE)?.write(job.lake, Lane::Jobs)?;
        write.replace(&of_feed(&state.feed_id), std::slice::from_ref(&state))?;
        Ok(write.commit()?)
    });
    recorded.unwrap_or_else(|error| job.problem(error));
    job.lake.checkpoint_where_due();
}
