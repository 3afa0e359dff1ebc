//! Time-weighted statistics of one point over one window.

use gatecast_wire::signals::Averaging;
use gatecast_wire::{Point, Quality};

use super::{PointName, Reading};
use crate::clock::Micros;

/// Below this resultant length, directions cancel out and their mean is noise.
const SHORTEST_RESULTANT: f64 = 1e-6;

/// A reading holds from when it arrives until the next. It counts only once some time has passed under it, so a
/// value that is replaced on a window's boundary does not leak into that window's extremes.
#[derive(Debug, Clone)]
pub(super) struct Accumulator {
    is_direction: bool,
    reading: Reading,
    since: Micros,
    totals: Totals,
}

#[derive(Debug, Clone, Default)]
struct Totals {
    /// Value × duration; for a direction, its east and north parts.
    weighted: [f64; 2],
    covered: Micros,
    min: f64,
    max: f64,
    last: f64,
    fault: Option<Quality>,
}

impl Accumulator {
    pub fn new(name: &PointName, since: Micros) -> Self {
        let is_direction = Averaging::of(&name.signal) == Averaging::Circular;
        Self { is_direction, reading: Err(Quality::NoData), since, totals: Totals::default() }
    }

    pub fn reading(&self) -> Reading {
        self.reading
    }

    /// Starts a new reading at `at`. If that is before the current reading began, the later time is used, so totals
    /// are never revised.
    pub fn set(&mut self, reading: Reading, at: Micros) {
        self.settle(at);
        self.reading = reading;
    }

    fn settle(&mut self, until: Micros) {
        let duration = until - self.since;
        if duration <= 0 {
            return;
        }
        self.since = until;
        let totals = &mut self.totals;
        let value = match self.reading {
            Ok(value) => value,
            Err(quality) => return totals.fault = Some(quality),
        };
        let parts = if self.is_direction { value.to_radians().sin_cos() } else { (value, 0.0) };
        totals.weighted[0] += parts.0 * duration as f64;
        totals.weighted[1] += parts.1 * duration as f64;
        (totals.min, totals.max) =
            if totals.covered == 0 { (value, value) } else { (totals.min.min(value), totals.max.max(value)) };
        totals.last = value;
        totals.covered += duration;
    }

    /// Ends a window of `length` at `at`. The current reading carries over into the next.
    pub fn close(&mut self, name: &PointName, at: Micros, length: Micros) -> Point {
        self.settle(at);
        let Totals { weighted, covered, min, max, last, fault } = std::mem::take(&mut self.totals);
        let [first, second] = weighted.map(|sum| sum / covered as f64);
        let [mean, min, max, last] = if covered == 0 {
            [None; 4]
        } else if self.is_direction {
            // Directions have no minimum or maximum.
            let mean = (first.hypot(second) > SHORTEST_RESULTANT).then(|| first.atan2(second).to_degrees());
            [mean.map(compass), None, None, Some(compass(last))]
        } else {
            [first.clamp(min, max), min, max, last].map(Some)
        };
        Point {
            asset_id: name.asset_id.clone(),
            signal: name.signal.clone(),
            mean,
            min,
            max,
            last,
            coverage: (covered as f64 / length as f64).min(1.0),
            quality: fault.unwrap_or(if covered < length { Quality::NoData } else { Quality::Good }),
        }
    }
}

/// Normalises to `[0, 360)`. It rounds first, or 359.99999 would be encoded as 360.
fn compass(degrees: f64) -> f64 {
    (degrees * 1e4).round().rem_euclid(360e4) / 1e4 + 0.0
}
