//! Values that are announced for stretches of time, and may be revised: prices, and a battery's plan.

use chrono::{DateTime, Utc};

/// Lists of these are sorted by `start`, and none is longer than a day. Where they overlap, the last known prevails,
/// and of those known at once, the last in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Announced {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub value: f64,
    pub known_at: DateTime<Utc>,
}

impl Announced {
    pub fn new(start: DateTime<Utc>, end: DateTime<Utc>, value: f64, known_at: DateTime<Utc>) -> Self {
        Self { start, end, value, known_at }
    }
}
