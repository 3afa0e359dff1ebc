//! Stretches of time, per site or asset.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::{ByText, Text, Time};

const HOUR_MICROS: i64 = 3_600_000_000;

/// `[start, end)`, in microseconds since 1970, as tables store times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub const ALWAYS: Self = Self { start: i64::MIN, end: i64::MAX };

    pub fn new(start: Time, end: Time) -> Self {
        Self { start: start.timestamp_micros(), end: end.timestamp_micros() }
    }

    pub fn instant(at: Time) -> Self {
        Self::of_row(at.timestamp_micros(), at.timestamp_micros())
    }

    pub fn since(start: Time) -> Self {
        Self { start: start.timestamp_micros(), end: i64::MAX }
    }

    /// Everything up to and including `last`.
    pub fn through(last: Time) -> Self {
        Self { start: i64::MIN, end: last.timestamp_micros() + 1 }
    }

    /// A row at an instant lasts one microsecond.
    pub(crate) fn of_row(start: i64, end: i64) -> Self {
        Self { start, end: end.max(start.saturating_add(1)) }
    }

    pub fn start(self) -> Time {
        Time::from_timestamp_micros(self.start).unwrap_or(Time::MIN_UTC)
    }

    pub fn end(self) -> Time {
        Time::from_timestamp_micros(self.end).unwrap_or(Time::MAX_UTC)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    pub fn intersect(self, other: Self) -> Option<Self> {
        self.overlaps(other)
            .then(|| Self { start: self.start.max(other.start), end: self.end.min(other.end) })
    }

    /// The shortest span that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn widen(self, before: TimeDelta, after: TimeDelta) -> Self {
        let micros = |delta: TimeDelta| delta.num_microseconds().unwrap_or(i64::MAX);
        Self { start: self.start.saturating_sub(micros(before)), end: self.end.saturating_add(micros(after)) }
    }

    /// The pieces between whole UTC hours.
    pub fn by_hour(self) -> impl Iterator<Item = Self> {
        self.hours().filter_map(move |hour| self.intersect(Self::hours_from(hour, hour)))
    }

    fn hours(self) -> std::ops::RangeInclusive<i64> {
        self.start.div_euclid(HOUR_MICROS)..=(self.end - 1).div_euclid(HOUR_MICROS)
    }

    fn hours_from(first: i64, last: i64) -> Self {
        Self { start: first * HOUR_MICROS, end: (last + 1) * HOUR_MICROS }
    }
}

/// For each key, spans that are sorted and do not touch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region(ByText<Vec<Span>>);

impl Region {
    pub fn add(&mut self, key: &str, span: Span) {
        match self.0.get_mut(key) {
            Some(spans) => merge_into(spans, span),
            None => drop(self.0.insert(key.into(), vec![span])),
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for (key, spans) in &other.0 {
            spans.iter().for_each(|span| self.add(key, *span));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.0.keys()
    }

    pub fn spans(&self, key: &str) -> &[Span] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn overlaps(&self, key: &str, span: Span) -> bool {
        any_overlaps(self.spans(key), span)
    }

    /// The same keys with each span changed, or dropped on `None`.
    pub fn map(&self, change: impl Fn(&str, Span) -> Option<Span>) -> Self {
        let mut mapped = ByText::with_capacity_and_hasher(self.0.len(), Default::default());
        for (key, spans) in &self.0 {
            let mut changed = Vec::with_capacity(spans.len());
            spans
                .iter()
                .filter_map(|span| change(key, *span))
                .for_each(|span| merge_into(&mut changed, span));
            if !changed.is_empty() {
                mapped.insert(key.clone(), changed);
            }
        }
        Self(mapped)
    }

    /// Cuts the region at whole UTC hours into parts of about `max_rows` rows, oldest first.
    pub fn windows(&self, max_rows: usize, rows_per_hour: impl Fn(&str) -> usize) -> Vec<Span> {
        let mut rows_by_hour = BTreeMap::<i64, usize>::new();
        for (key, spans) in &self.0 {
            let rows = rows_per_hour(key);
            for hour in spans.iter().flat_map(|span| span.hours()) {
                *rows_by_hour.entry(hour).or_default() += rows;
            }
        }
        let mut windows = Vec::<Span>::new();
        let mut rows_in_last = 0;
        for (hour, rows) in rows_by_hour {
            let span = Span::hours_from(hour, hour);
            rows_in_last += rows;
            match windows.last_mut() {
                Some(last) if rows_in_last <= max_rows => last.end = span.end,
                _ => {
                    windows.push(span);
                    rows_in_last = rows;
                }
            }
        }
        windows
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Text, &[Span])> {
        self.0.iter().map(|(key, spans)| (key, spans.as_slice()))
    }
}

fn merge_into(sorted: &mut Vec<Span>, span: Span) {
    let first = sorted.partition_point(|known| known.end < span.start);
    let past = sorted.partition_point(|known| known.start <= span.end);
    let touched = &sorted[first..past];
    let merged = Span {
        start: touched.first().map_or(span.start, |known| known.start.min(span.start)),
        end: touched.last().map_or(span.end, |known| known.end.max(span.end)),
    };
    sorted.splice(first..past, [merged]);
}

pub(crate) fn any_overlaps(sorted: &[Span], span: Span) -> bool {
    let next = sorted.partition_point(|known| known.end <= span.start);
    sorted.get(next).is_some_and(|known| known.start < span.end)
}

impl<K: AsRef<str>> FromIterator<(K, Span)> for Region {
    fn from_iter<I: IntoIterator<Item = (K, Span)>>(spans: I) -> Self {
        let mut region = Self::default();
        for (key, span) in spans {
            region.add(key.as_ref(), span);
        }
        region
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_region_holds_exactly_the_moments_added_in_any_order() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let mut region = Region::default();
            let mut model = [false; 70];
            for _ in 0..8 {
                let start = random.random_range(0..60);
                let end = start + random.random_range(1..8);
                region.add("a", Span { start, end });
                model[start as usize..end as usize].fill(true);
            }
            for (moment, held) in (0..).zip(model) {
                assert_eq!(region.overlaps("a", Span::of_row(moment, moment)), held);
            }
            assert!(region.spans("a").windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }

    #[test]
    fn windows_hold_a_bounded_number_of_rows_and_skip_nothing() {
        let region: Region =
            [("a", Span::hours_from(0, 4)), ("b", Span::hours_from(90, 90))].into_iter().collect();
        let expected = [Span::hours_from(0, 1), Span::hours_from(2, 3), Span::hours_from(4, 90)];
        assert_eq!(region.windows(24, |_| 12), expected);
    }
}
