//! Waiting between attempts.

use std::time::Duration;

/// A connection that lasted this long resets the back-off.
pub(crate) const STEADY_CONNECTION: Duration = Duration::from_secs(30);

/// Doubles from `first` to `longest`.
#[derive(Debug, Clone)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest: longest.max(first), next: first }
    }

    /// For a connection: soon enough that a restarted peer costs little data.
    pub fn for_reconnecting() -> Self {
        Self::new(Duration::from_millis(500), Duration::from_secs(15))
    }

    /// Up to a fifth is taken off at random, so that peers which failed together do not return together.
    pub fn next_wait(&mut self) -> Duration {
        let wait = self.next.mul_f64(rand::random_range(0.8..=1.0));
        self.next = (self.next * 2).min(self.longest);
        wait
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
