//! The server's part in the alerts. A job that is down cannot say so, so the server checks the limits of `status` too.

use std::time::{Duration, Instant};

use gatecast_jobs::alerts::{Rules, check_and_send};
use gatecast_jobs::lake::Lake;
use gatecast_jobs::{Config, Job};

use crate::clock::MarketClock;

const CHECK_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct AlertWatch {
    checked_at: Option<Instant>,
}

impl AlertWatch {
    pub(crate) fn new() -> Self {
        Self { checked_at: None }
    }

    pub(crate) fn poll(&mut self, config: &Config, lake: &Lake, clock: &MarketClock) {
        if !config.has_alerts() || self.checked_at.is_some_and(|at| at.elapsed() < CHECK_EVERY) {
            return;
        }
        // Replayed runs keep other time than this clock.
        let rules = if clock.is_replay() { Rules::None } else { Rules::OfStatus };
        let lake = lake.view();
        let job = Job::new(config, &lake, clock.for_job());
        let failure = check_and_send(&job, rules).err().map(|error| error.to_string());
        job.outcome().problems.into_iter().chain(failure).for_each(|problem| tracing::warn!("{problem}"));
        self.checked_at = Some(Instant::now());
    }
}
