//! The time that a job works by, and times and durations in words.

use std::time::{Duration, Instant};

use chrono::{SubsecRound, TimeDelta};
use gatecast_lake::Time;
pub use gatecast_lake::wall_time;
use tokio_util::sync::CancellationToken;

pub(crate) const STOP_CHECK_EVERY: Duration = Duration::from_millis(50);

/// The time that a job works by.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    replay: Option<(Time, Instant)>,
}

impl Clock {
    pub const LIVE: Self = Self { replay: None };

    /// A clock that reads `now` at this moment, and then runs at the usual pace.
    pub fn replaying(now: Time) -> Self {
        Self { replay: Some((now.trunc_subsecs(6), Instant::now())) }
    }

    pub fn is_replayed(&self) -> bool {
        self.replay.is_some()
    }

    pub fn now(&self) -> Time {
        match self.replay {
            Some((start, since)) => {
                (start + TimeDelta::from_std(since.elapsed()).unwrap_or_default()).trunc_subsecs(6)
            }
            None => wall_time(),
        }
    }

    /// The clock of a later run in the same replay.
    pub(crate) fn moved_on(self) -> Self {
        if self.is_replayed() { Self::replaying(self.now()) } else { self }
    }

    /// The cut-off for what a forecast may use: in a replay, exactly the time asked for.
    pub(crate) fn cut_off(&self) -> Time {
        self.replay.map_or_else(wall_time, |(start, _)| start)
    }
}

#[doc(hidden)]
pub fn sleep_unless_stopped(stop: &CancellationToken, wait: Duration) {
    let until = Instant::now() + wait;
    while !stop.is_cancelled() && Instant::now() < until {
        std::thread::sleep(until.saturating_duration_since(Instant::now()).min(STOP_CHECK_EVERY));
    }
}

#[doc(hidden)]
pub fn to_second(time: Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// To the second below two minutes, and otherwise to the minute.
pub fn spell(duration: TimeDelta) -> String {
    let seconds = duration.num_seconds().unsigned_abs();
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, 0..=1) => format!("{seconds} s"),
        (0, 0, minutes) => format!("{minutes} min"),
        (0, hours, minutes) => format!("{hours} h {minutes} min"),
        (days, hours, _) => format!("{days} d {hours} h"),
    }
}
