//! Values that are announced for stretches of time, and may be revised: prices, and a battery's plan.

use chrono::{DateTime, TimeDelta, Utc};

const LONGEST: TimeDelta = TimeDelta::days(1);
/// A mean is of the values at this step.
const STEP: TimeDelta = TimeDelta::minutes(5);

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

/// The value at `time`, as it was known at `known_by`.
pub(crate) fn value_at(list: &[Announced], time: DateTime<Utc>, known_by: DateTime<Utc>) -> Option<f64> {
    let begun = &list[..list.partition_point(|one| one.start <= time)];
    let near = &begun[begun.partition_point(|one| one.start <= time - LONGEST)..];
    let known = near.iter().filter(|one| time < one.end && one.known_at <= known_by);
    known.max_by_key(|one| one.known_at).map(|one| one.value)
}

/// `None` if none of the time was announced by `known_by`. `otherwise` stands for any part that was not.
pub(crate) fn mean_over(
    list: &[Announced],
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    known_by: DateTime<Utc>,
    otherwise: Option<f64>,
) -> Option<f64> {
    let times = std::iter::successors(Some(start), |time| Some(*time + STEP)).take_while(|time| *time < end);
    let values: Vec<_> = times.map(|time| value_at(list, time, known_by)).collect();
    let sum = values.iter().map(|value| value.or(otherwise)).sum::<Option<f64>>()?;
    values.iter().any(Option::is_some).then(|| sum / values.len() as f64)
}
