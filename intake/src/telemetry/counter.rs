//! Turns a running energy counter into power, with rows in any order.
//!
//! An interval needs the readings at both of its ends. A reading waits until it has met both its
//! neighbours, so a sorted file keeps only the readings beside its gaps in memory.

use std::collections::{BTreeMap, HashMap};

use crate::{SignalValues, time::HOUR};

/// Waiting readings take about 180 bytes each.
pub(super) const MAX_WAITING: usize = 750_000;
/// At least this many of the latest files' first and last readings are kept, and at most twice as many.
const ENDS_KEPT: usize = 100_000;
const MOST_OF_CAPACITY: f64 = 1.2;

/// An asset and a time.
pub(super) type Key = (usize, i64);

/// What a row says about its interval, besides the counter.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rest {
    pub values: SignalValues,
    pub line: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Reading {
    pub key: Key,
    pub interval: i64,
    pub capacity_kw: f64,
    pub kwh: f64,
    pub rest: Rest,
}

impl Reading {
    /// Where the readings before and after it would be.
    fn neighbours(&self) -> [Key; 2] {
        let (asset, time) = self.key;
        [(asset, time - self.interval), (asset, time + self.interval)]
    }
}

/// What a counter did between two readings.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub asset: usize,
    pub span: (i64, i64),
    pub from_kwh: f64,
    pub to_kwh: f64,
    pub capacity_kw: f64,
}

impl Step {
    /// Rounding takes out the noise of subtracting two large readings.
    fn as_kw(&self, kwh: f64) -> f64 {
        (kwh * HOUR as f64 / (self.span.1 - self.span.0) as f64 * 1e4).round() / 1e4
    }

    pub fn change_kwh(&self) -> f64 {
        self.to_kwh - self.from_kwh
    }

    /// A net meter runs slowly backwards while the plant draws power, which is no fall.
    pub fn is_fall(&self) -> bool {
        let change_kw = self.as_kw(self.change_kwh());
        change_kw < 0.0 && (change_kw <= -0.05 * self.capacity_kw || self.to_kwh <= self.from_kwh / 2.0)
    }

    pub fn is_beyond_capacity(&self) -> bool {
        self.as_kw(self.change_kwh()) > MOST_OF_CAPACITY * self.capacity_kw
    }

    pub fn power_kw(&self) -> Option<f64> {
        if !self.is_fall() {
            return Some(self.as_kw(self.change_kwh())).filter(|power| power.is_finite());
        }
        // A counter that restarted holds the energy since. At zero, or after a swap, the energy is unknown.
        Some(self.as_kw(self.to_kwh))
            .filter(|&power| power > 0.0 && power <= MOST_OF_CAPACITY * self.capacity_kw)
    }
}

/// An interval whose two readings have met.
pub(super) struct Closed {
    pub step: Step,
    pub at_start: Rest,
    pub at_end: Rest,
}

impl Closed {
    fn between(one: Reading, other: Reading) -> Self {
        let (from, to) = if one.key < other.key { (one, other) } else { (other, one) };
        let ((asset, start), (_, end)) = (from.key, to.key);
        let step = Step {
            asset,
            span: (start, end),
            from_kwh: from.kwh,
            to_kwh: to.kwh,
            capacity_kw: one.capacity_kw,
        };
        Self { step, at_start: from.rest, at_end: to.rest }
    }
}

/// Each asset's first and last reading in the files read so far.
#[derive(Default)]
pub(super) struct Ends {
    recent: HashMap<Key, Reading>,
    older: HashMap<Key, Reading>,
}

impl Ends {
    fn get_mut(&mut self, key: Key) -> Option<&mut Reading> {
        self.recent.get_mut(&key).or_else(|| self.older.get_mut(&key))
    }

    fn insert(&mut self, reading: Reading) {
        if self.recent.len() >= ENDS_KEPT {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(reading.key, reading);
    }
}

/// The readings of one file, each given once.
pub(super) struct Counters<'a> {
    /// Readings that still lack a neighbour, each with whether the one before it and the one after it have been seen.
    waiting: HashMap<Key, (Reading, [bool; 2])>,
    ends: &'a mut Ends,
}

impl<'a> Counters<'a> {
    pub fn new(ends: &'a mut Ends) -> Self {
        Self { waiting: HashMap::new(), ends }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn add(&mut self, reading: Reading) -> [Option<Closed>; 2] {
        if let Some(replaced) = self.ends.get_mut(reading.key) {
            *replaced = reading;
        }
        let closed = [0, 1].map(|side| {
            let key = reading.neighbours()[side];
            let (other, met) = self.waiting.get_mut(&key)?;
            met[1 - side] = true;
            let other = *other;
            if *met == [true; 2] {
                self.waiting.remove(&key);
            }
            Some(Closed::between(reading, other))
        });
        let met = [closed[0].is_some(), closed[1].is_some()];
        if met != [true; 2] {
            self.waiting.insert(reading.key, (reading, met));
        }
        closed
    }

    /// Closes the intervals between this file and earlier ones, and leaves its ends for later ones.
    pub fn finish(&mut self) -> Vec<Closed> {
        let (mut closed, mut own_ends) = (Vec::new(), BTreeMap::<usize, [Reading; 2]>::new());
        for (reading, met) in std::mem::take(&mut self.waiting).into_values() {
            for (key, _) in reading.neighbours().into_iter().zip(met).filter(|(_, met)| !met) {
                if let Some(mut other) = self.ends.get_mut(key).copied() {
                    // The record lands as part of this file.
                    other.rest.line = reading.rest.line;
                    closed.push(Closed::between(reading, other));
                }
            }
            let [first, last] = own_ends.entry(reading.key.0).or_insert([reading; 2]);
            if reading.key < first.key {
                *first = reading;
            } else if reading.key > last.key {
                *last = reading;
            }
        }
        own_ends.into_values().flatten().for_each(|reading| self.ends.insert(reading));
        closed.sort_by_key(|closed| (closed.step.asset, closed.step.span));
        closed
    }
}
