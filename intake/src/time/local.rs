//! Wall-clock readings to instants, across clock changes.

use chrono::{MappedLocalTime, Offset, TimeZone};

use super::{HOUR, Opening, utc};
use crate::{Stamp, Zone, error::Fault};

/// The instants at which a clock shows one reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Instants {
    One(i64),
    /// In the hour that repeats when clocks go back.
    Two(i64, i64),
    /// In the hour that is skipped when clocks go forward.
    Skipped,
}

impl Instants {
    pub fn earliest(self) -> Result<i64, Fault> {
        match self {
            Self::One(time) | Self::Two(time, _) => Ok(time),
            Self::Skipped => Err(Fault::Row(
                "the clocks skip this time; if the logger never changes its clock, give --timezone as an offset".into(),
            )),
        }
    }

    pub fn latest(self) -> Result<i64, Fault> {
        match self {
            Self::Two(_, time) => Ok(time),
            other => other.earliest(),
        }
    }
}

pub(crate) fn in_zone(zone: Zone, wall: i64) -> Instants {
    match zone {
        Zone::Fixed(offset) => Instants::One(wall - i64::from(offset.local_minus_utc())),
        Zone::Named(zone) => match zone.from_local_datetime(&utc(wall).naive_utc()) {
            MappedLocalTime::Single(time) => Instants::One(time.timestamp()),
            MappedLocalTime::Ambiguous(first, second) => Instants::Two(first.timestamp(), second.timestamp()),
            MappedLocalTime::None => Instants::Skipped,
        },
    }
}

/// How many seconds a zone's clock is ahead of UTC at an instant.
pub(crate) fn offset_at(zone: Zone, time: i64) -> i32 {
    match zone {
        Zone::Fixed(offset) => offset.local_minus_utc(),
        Zone::Named(zone) => zone.offset_from_utc_datetime(&utc(time).naive_utc()).fix().local_minus_utc(),
    }
}

/// The instants that a stamp may mean. The flag is set if it is ambiguous only because it ends an interval in the
/// repeated hour.
pub(super) fn stamped(zone: Zone, wall: i64, stamp: Stamp) -> (Instants, bool) {
    let instants = in_zone(zone, wall);
    if stamp == Stamp::Start || wall % (HOUR / 2) != 0 {
        return (instants, false);
    }
    // An interval that ends as the clocks change may be stamped by the old clock.
    match (instants, in_zone(zone, wall - 1)) {
        (Instants::Skipped, Instants::One(before)) => (Instants::One(before + 1), false),
        (Instants::One(_), Instants::Two(first, second)) => (Instants::Two(first + 1, second + 1), true),
        _ => (instants, false),
    }
}

const NO_PASS: &str = "this time occurs twice as the clocks go back, and the rows begin inside that hour \
    without showing which pass it is; join the file to the one before it, or give --timezone as an offset";

/// Converts one series of local times to instants. When clocks go back, an hour occurs twice: these are its two
/// passes. The order of the rows, oldest or newest first, tells them apart.
#[derive(Debug, Clone, Default)]
pub(crate) struct WallClock {
    previous: Option<i64>,
    steps_forward: u64,
    steps_back: u64,
    /// Set while rows are in the repeated hour.
    repeat: Option<Repeat>,
    /// The series began in the repeated hour and is still in it, and nothing shows which pass that is.
    is_unplaced: bool,
    unplaced_rows: u64,
}

#[derive(Debug, Clone, Copy)]
struct Repeat {
    /// The clock has jumped back, so every later row is in the second pass.
    wrapped: bool,
    last_in_second_pass: bool,
}

impl WallClock {
    pub fn unplaced_rows(&self) -> u64 {
        self.unplaced_rows
    }

    /// `look_ahead` is called only if the series begins in the repeated hour.
    pub fn resolve(
        &mut self,
        zone: Zone,
        wall: i64,
        stamp: Stamp,
        look_ahead: impl FnOnce(Zone) -> Result<Opening, Fault>,
    ) -> Result<i64, Fault> {
        let previous = self.previous.replace(wall);
        let step = previous.map_or(0, |previous| wall - previous);
        let (instants, on_edge) = stamped(zone, wall, stamp);
        let repeat = self.repeat.take().filter(|_| step.abs() <= HOUR);
        let Instants::Two(earlier, later) = instants else {
            self.is_unplaced = false;
            self.count(step);
            return instants.earliest();
        };
        if previous.is_none() {
            let opening = look_ahead(zone)?;
            match opening.place() {
                Some(placed) => {
                    self.count(if placed.newest_first { -1 } else { 1 });
                    self.repeat =
                        Some(Repeat { wrapped: placed.wrapped, last_in_second_pass: placed.wrapped });
                    return Ok(if placed.wrapped == placed.newest_first { earlier } else { later });
                }
                None if on_edge && opening.rows_inside() == 1 => return Ok(later),
                None => self.is_unplaced = true,
            }
        }
        if self.is_unplaced {
            self.unplaced_rows += 1;
            return Err(Fault::Row(NO_PASS.into()));
        }
        if repeat.is_none() {
            self.count(step);
        }
        let newest_first = self.steps_back > self.steps_forward;
        if 5 * self.steps_back.min(self.steps_forward) > self.steps_back.max(self.steps_forward) {
            let reason =
                "this time occurs twice as the clocks go back, and the rows are in no order that tells which";
            return if on_edge { Ok(later) } else { Err(Fault::Row(reason.into())) };
        }
        let (wrapped, second_pass) = match repeat {
            None => (false, on_edge && !newest_first),
            Some(before) => {
                let turned = if newest_first { step > 0 } else { step < 0 };
                let wrapped = before.wrapped || turned || (on_edge && step == 0);
                (wrapped, wrapped || step == 0 || (on_edge && before.last_in_second_pass))
            }
        };
        self.repeat = Some(Repeat { wrapped, last_in_second_pass: second_pass });
        Ok(if second_pass == newest_first { earlier } else { later })
    }

    fn count(&mut self, step: i64) {
        self.steps_forward += u64::from(step > 0);
        self.steps_back += u64::from(step < 0);
    }
}
