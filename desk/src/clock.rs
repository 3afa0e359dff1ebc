//! The time by which forecasts go stale and gates close. Tokens and the audit always use the wall clock.

use std::sync::Arc;

use chrono::TimeDelta;
use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::lake::Time;
use gatecast_jobs::vintages::is_ahead;

/// Replayed runs step through time faster than the clock of a server under `--now`, and may lead it by this much.
const REPLAY_LEAD: TimeDelta = TimeDelta::hours(12);

#[derive(Clone)]
pub(crate) struct MarketClock {
    /// Gives the time under `--now` and in the demo.
    pub(crate) replay: Option<Arc<dyn Fn() -> Time + Send + Sync>>,
}

impl MarketClock {
    pub(crate) fn now(&self) -> Time {
        self.replay.as_ref().map_or_else(wall_time, |now| now())
    }

    pub(crate) fn for_job(&self) -> Clock {
        if self.is_replay() { Clock::replaying(self.now()) } else { Clock::LIVE }
    }

    /// Whether a forecast was produced later than this clock allows, which makes it stale.
    pub(crate) fn is_behind(&self, produced_at: Time, replayed: bool) -> bool {
        let allowed = if self.is_replay() && replayed { REPLAY_LEAD } else { TimeDelta::zero() };
        is_ahead(produced_at - allowed, self.now())
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.replay.is_some()
    }
}
