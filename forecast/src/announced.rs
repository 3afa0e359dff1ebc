//! Values that are announced for stretches of time, and may be revised: prices, a battery's plan, others' forecasts.

use chrono::{DateTime, TimeDelta, Utc};

const LONGEST: TimeDelta = TimeDelta::days(1);
/// A mean is of the values at this step.
const STEP: TimeDelta = TimeDelta::minutes(5);

/// Lists of these are sorted by `start`, and none is longer than a day. Where they overlap, the last known prevails,
/// and of those known at once, the last in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Announced<V = f64> {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub value: V,
    pub known_at: DateTime<Utc>,
}

impl<V> Announced<V> {
    pub fn new(start: DateTime<Utc>, end: DateTime<Utc>, value: V, known_at: DateTime<Utc>) -> Self {
        Self { start, end, value, known_at }
    }
}

/// Announced values of any length, which are weighed exactly by the time that each prevails. Money is worked out from
/// these.
#[derive(Clone, Debug)]
pub struct Revisions<V = f64> {
    /// Sorted by start, each with its rank. The highest rank prevails.
    ranked: Vec<(usize, Announced<V>)>,
    longest: TimeDelta,
}

impl<V> Default for Revisions<V> {
    fn default() -> Self {
        Self { ranked: Vec::new(), longest: TimeDelta::zero() }
    }
}

/// Where values overlap, the one that comes later prevails.
impl<V> FromIterator<Announced<V>> for Revisions<V> {
    fn from_iter<I: IntoIterator<Item = Announced<V>>>(values: I) -> Self {
        let mut ranked = Vec::from_iter(values.into_iter().enumerate());
        ranked.sort_by_key(|(_, one)| one.start);
        let longest = ranked.iter().map(|(_, one)| one.end - one.start).max().unwrap_or_default();
        Self { ranked, longest }
    }
}

impl<V> Revisions<V> {
    pub fn is_empty(&self) -> bool {
        self.ranked.is_empty()
    }

    /// Of the values that `count`, those that prevail from `start` to `end`, each with its share of that time. `None`
    /// unless they cover all of it.
    pub fn shares(
        &self,
        (start, end): (DateTime<Utc>, DateTime<Utc>),
        count: impl Fn(&Announced<V>) -> bool,
    ) -> Option<Vec<(f64, &Announced<V>)>> {
        let begun = &self.ranked[..self.ranked.partition_point(|(_, one)| one.start < end)];
        let near = &begun[begun.partition_point(|(_, one)| one.start <= start - self.longest)..];
        let near: Vec<_> = near.iter().filter(|(_, one)| start < one.end && count(one)).collect();
        let (mut shares, mut from) = (Vec::new(), start);
        while from < end {
            let holding = near.iter().filter(|(_, one)| one.start <= from && from < one.end);
            let (rank, one) = holding.max_by_key(|(rank, _)| *rank)?;
            let later = near.iter().filter(|(other, next)| other > rank && next.start > from);
            let to = later.map(|(_, next)| next.start).fold(one.end.min(end), DateTime::min);
            shares.push(((to - from).as_seconds_f64() / (end - start).as_seconds_f64(), one));
            from = to;
        }
        Some(shares)
    }
}

impl Revisions {
    /// The mean from the first of `times` to the second. `None` unless all of it was announced by `known_by`.
    pub fn mean(&self, times: (DateTime<Utc>, DateTime<Utc>), known_by: DateTime<Utc>) -> Option<f64> {
        let shares = self.shares(times, |one| one.known_at <= known_by)?;
        Some(shares.iter().map(|(share, one)| share * one.value).sum())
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
