//! The only place that asks what time it is.

use std::time::Instant;

use chrono::{SubsecRound, TimeDelta, Utc};

use crate::lake::Time;

/// The true time, to the microsecond that tables keep.
#[allow(clippy::disallowed_methods)]
pub fn wall_time() -> Time {
    Utc::now().trunc_subsecs(6)
}

/// The time that a job works by.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    replay: Option<(Time, Instant)>,
}

impl Clock {
    pub const LIVE: Self = Self { replay: None };

    /// A clock that reads `now` at this moment, and then runs at the usual pace.
    pub fn replaying(now: Time) -> Self {
        Self { replay: Some((now.trunc_subsecs(6), Instant::now())) }
    }

    pub fn is_replayed(&self) -> bool {
        self.replay.is_some()
    }

    pub fn now(&self) -> Time {
        match self.replay {
            Some((start, since)) => {
                (start + TimeDelta::from_std(since.elapsed()).unwrap_or_default()).trunc_subsecs(6)
            }
            None => wall_time(),
        }
    }

    /// The clock of a later run in the same replay.
    pub(crate) fn moved_on(self) -> Self {
        if self.is_replayed() { Self::replaying(self.now()) } else { self }
    }

    /// The cut-off for what a forecast may use: in a replay, exactly the time asked for.
    pub(crate) fn cut_off(&self) -> Time {
        self.replay.map_or_else(wall_time, |(start, _)| start)
    }
}
