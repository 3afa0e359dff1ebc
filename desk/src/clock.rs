//! The time by which forecasts go stale and gates close. Tokens and the audit always use the wall clock.

use std::sync::Arc;

use gatecast_jobs::clock::wall_time;
use gatecast_jobs::lake::Time;

#[derive(Clone)]
pub(crate) struct MarketClock {
    /// Gives the time under `--now` and in the demo.
    pub(crate) replay: Option<Arc<dyn Fn() -> Time + Send + Sync>>,
}

impl MarketClock {
    pub(crate) fn now(&self) -> Time {
        self.replay.as_ref().map_or_else(wall_time, |now| now())
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.replay.is_some()
    }
}
