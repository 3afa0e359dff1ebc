//! Turns a running energy counter into power, with rows in any order.
//!
//! An interval needs the readings at both of its ends. A reading waits until it has met both its
//! neighbours, so a sorted file keeps only the readings beside its gaps in memory.

use std::collections::HashMap;

use crate::{Values, time::HOUR};

/// Waiting readings take about 150 bytes each.
pub(super) const MAX_WAITING: usize = 750_000;

/// What a row says about its interval, besides the counter.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rest {
    pub values: Values,
    pub line: u64,
}

struct Reading {
    kwh: f64,
    rest: Rest,
    neighbours_met: u8,
}

/// An interval whose two readings have met.
pub(super) struct Closed {
    pub start: i64,
    pub power_kw: Option<f64>,
    pub at_start: Rest,
    pub at_end: Rest,
}

#[derive(Default)]
pub(super) struct Counters {
    waiting: HashMap<(usize, i64), Reading>,
    pub resets: u64,
}

impl Counters {
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn add(
        &mut self,
        key: (usize, i64),
        interval: i64,
        capacity_kw: f64,
        kwh: f64,
        rest: Rest,
    ) -> [Option<Closed>; 2] {
        let (asset, time) = key;
        let closed = [time - interval, time + interval].map(|other_time| {
            let other = self.waiting.get_mut(&(asset, other_time))?;
            other.neighbours_met += 1;
            let mut ends = [(kwh, rest), (other.kwh, other.rest)];
            if other.neighbours_met == 2 {
                self.waiting.remove(&(asset, other_time));
            }
            if other_time < time {
                ends.reverse();
            }
            let [(from_kwh, at_start), (to_kwh, at_end)] = ends;
            let power_kw = self.power_kw(from_kwh, to_kwh, interval, capacity_kw);
            Some(Closed { start: time.min(other_time), power_kw, at_start, at_end })
        });
        let neighbours_met = closed.iter().flatten().count() as u8;
        if neighbours_met < 2 {
            self.waiting.insert(key, Reading { kwh, rest, neighbours_met });
        }
        closed
    }

    fn power_kw(&mut self, from_kwh: f64, to_kwh: f64, interval: i64, capacity_kw: f64) -> Option<f64> {
        // Rounding takes out the noise of subtracting two large readings.
        let as_kw = |kwh: f64| (kwh * HOUR as f64 / interval as f64 * 1e4).round() / 1e4;
        let change_kw = as_kw(to_kwh - from_kwh);
        // A net meter runs slowly backwards while the plant draws power.
        if change_kw >= 0.0 || (change_kw > -0.05 * capacity_kw && to_kwh > from_kwh / 2.0) {
            return Some(change_kw).filter(|power| power.is_finite());
        }
        self.resets += 1;
        // A counter that restarted holds the energy since. At zero, or after a swap, the energy is unknown.
        Some(as_kw(to_kwh)).filter(|&power| power > 0.0 && power <= 1.2 * capacity_kw)
    }
}
