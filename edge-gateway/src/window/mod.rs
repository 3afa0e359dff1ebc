//! Clock-aligned windows. This module reads no clock itself: callers pass in the time.
//!
//! - Values are weighted by steady (monotonic) time. The wall clock only gives windows their start and end, so
//!   setting it cannot distort a mean.
//! - A value holds, across windows too, while its driver keeps confirming ("proving") that the link is alive. When
//!   the link is lost, the value ends at the last confirmation, not at the later moment when the loss was noticed.
//! - A jump of the wall clock ends the open window as doubtful. Windows stay doubtful while the clock reads earlier
//!   than a window already closed, or while a time service is waiting for its server.

mod accumulator;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use gatecast_wire::{ClockState, Gap, GapCause, Point, Quality, limits};

use self::accumulator::Accumulator;
use crate::clock::{Micros, Now, SECOND, TimeSync, datetime};

/// A smaller step of the wall clock only moves the end of the open window.
const JUMP: Micros = 30 * SECOND;
/// The wall and steady clocks are read one after the other, so their offset always varies a little.
const WOBBLE: Micros = SECOND / 2;
/// A process frozen for more windows than this reports a gap, not a run of empty windows.
const MOST_WINDOWS_CAUGHT_UP: Micros = 12;

/// A usable value, or why there is none.
pub(crate) type Reading = Result<f64, Quality>;

/// About seven significant digits, as they will travel.
pub(crate) fn show_reading(reading: Reading) -> String {
    match reading {
        Ok(value) if value != 0.0 && !(1e-4..1e15).contains(&value.abs()) => format!("{value:.3e}"),
        Ok(value) => {
            let decimals = (6.0 - value.abs().log10().floor()).clamp(3.0, 10.0) as usize;
            format!("{:.decimals$}", value + 0.0).trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        Err(quality) => quality.to_string(),
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PointName {
    pub asset_id: Arc<str>,
    pub signal: Arc<str>,
}

/// A window that is ready to spool.
#[derive(Debug, Clone)]
pub(crate) struct Closed {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub clock_doubtful: bool,
    pub points: Vec<Point>,
    pub gaps: Vec<Gap>,
}

#[derive(Debug)]
struct Liveness {
    points: Range<usize>,
    /// The longest that a value holds without its link being confirmed. Drivers report a lost link sooner; this
    /// catches a frozen process.
    lease: Micros,
    proven_at: Option<Micros>,
}

#[derive(Debug)]
pub(crate) struct Windows {
    length: Micros,
    names: Arc<[PointName]>,
    points: Vec<Accumulator>,
    devices: Vec<Liveness>,
    /// Wall time less steady time.
    offset: Micros,
    /// The open window's start, on the wall clock and in steady time.
    start: Now,
    /// The end of the latest window ever closed, by this run or an earlier one.
    closed_through: Option<Micros>,
    gaps: Vec<Gap>,
    closed: Vec<Closed>,
}

impl Windows {
    /// `devices` gives each device's points and lease.
    pub fn new(
        length: Micros,
        names: Arc<[PointName]>,
        devices: impl IntoIterator<Item = (Range<usize>, Micros)>,
        closed_through: Option<Micros>,
        now: Now,
    ) -> Self {
        let mut windows = Self {
            length,
            points: names.iter().map(|name| Accumulator::new(name, now.steady)).collect(),
            names,
            devices: devices
                .into_iter()
                .map(|(points, lease)| Liveness { points, lease, proven_at: None })
                .collect(),
            offset: 0,
            start: now,
            closed_through,
            gaps: Vec::new(),
            closed: Vec::new(),
        };
        windows.reopen(now, closed_through, GapCause::NotRunning);
        windows
    }

    /// Closes every window that has ended. Call it before recording anything at `now`.
    pub fn roll(&mut self, now: Now, sync: impl Fn() -> TimeSync) {
        for device in 0..self.devices.len() {
            let Liveness { lease, proven_at, .. } = self.devices[device];
            if proven_at.is_some_and(|proven_at| now.steady - proven_at > lease) {
                self.lose(device, now.steady);
            }
        }
        let step = now.wall - now.steady - self.offset;
        if (WOBBLE..JUMP).contains(&step.abs()) {
            self.offset += step;
        }
        let jumped = step.abs() >= JUMP;
        let frozen = now.steady - self.ends_at() > MOST_WINDOWS_CAUGHT_UP * self.length.max(60 * SECOND);
        while now.steady >= self.ends_at() {
            let state = if jumped { ClockState::Doubtful } else { self.clock_state(sync()) };
            self.close(self.ends_at().max(self.start.steady), state);
            if frozen {
                break;
            }
        }
        if frozen {
            let skipped_from = self.start.wall;
            for (point, name) in self.points.iter_mut().zip(self.names.iter()) {
                point.close(name, now.steady, self.length);
            }
            self.reopen(now, Some(skipped_from), GapCause::NotRunning);
        } else if jumped {
            tracing::warn!("the clock jumped by {} s; the window that was open is flagged", step / SECOND);
            self.close(now.steady, ClockState::Doubtful);
            self.reopen(now, Some(self.start.wall), GapCause::ClockJump);
        }
    }

    /// When the open window ends, in steady time.
    pub fn ends_at(&self) -> Micros {
        self.start.wall + self.length - self.offset
    }

    pub fn take_closed(&mut self) -> Vec<Closed> {
        std::mem::take(&mut self.closed)
    }

    pub fn set(&mut self, point: usize, reading: Reading, at: Micros) {
        let usable =
            |value: f64| if value.abs() < limits::MAX_VALUE { Ok(value) } else { Err(Quality::NotANumber) };
        self.points[point].set(reading.and_then(usable), at);
    }

    pub fn reading(&self, point: usize) -> Reading {
        self.points[point].reading()
    }

    /// The device's link is alive, so its values have held until now.
    pub fn prove(&mut self, device: usize, at: Micros) {
        self.devices[device].proven_at = Some(at);
    }

    pub fn lose(&mut self, device: usize, at: Micros) {
        let device = &mut self.devices[device];
        let ended_at = device.proven_at.take().unwrap_or(at);
        for point in &mut self.points[device.points.clone()] {
            point.set(Err(Quality::CommLost), ended_at);
        }
    }

    pub fn clock_state(&self, sync: TimeSync) -> ClockState {
        let behind = self.closed_through.is_some_and(|end| self.start.wall + self.length <= end);
        match sync {
            TimeSync::Confirmed => ClockState::Synchronized,
            TimeSync::Unknown if !behind => ClockState::Unverified,
            _ => ClockState::Doubtful,
        }
    }

    fn close(&mut self, at: Micros, state: ClockState) {
        let end = self.start.wall + self.length;
        // A small step of the clock makes a window a little longer or shorter. One that is cut short keeps its
        // full length, so that its coverage shows it.
        let length = (at.max(self.ends_at()) - self.start.steady).max(1);
        let points = self.points.iter_mut().zip(self.names.iter());
        self.closed.push(Closed {
            start: datetime(self.start.wall),
            end: datetime(end),
            clock_doubtful: state == ClockState::Doubtful,
            points: points.map(|(point, name)| point.close(name, at, length)).collect(),
            gaps: std::mem::take(&mut self.gaps),
        });
        // A doubtful window does not advance `closed_through`: its time may be far in the future, which would make
        // every later window doubtful.
        if state != ClockState::Doubtful {
            self.closed_through = Some(end);
        }
        self.start = Now { wall: end, steady: at };
    }

    /// Opens the window that holds `now`, and notes any time that was passed over since `skipped_from`.
    fn reopen(&mut self, now: Now, skipped_from: Option<Micros>, cause: GapCause) {
        let elapsed = now.wall.rem_euclid(self.length);
        self.offset = now.wall - now.steady;
        self.start = Now { wall: now.wall - elapsed, steady: now.steady - elapsed };
        if let Some(from) = skipped_from.filter(|&from| from < self.start.wall) {
            let span = Some((datetime(from), datetime(self.start.wall)));
            self.gaps.push(Gap { cause, sequences: None, span });
        }
    }
}
