//! The clock that opens and closes windows, which a replay can control. Protocol timeouts and poll rates always use
//! real time.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use chrono::{DateTime, Utc};
use tokio::sync::watch;

/// A time or duration in microseconds.
pub(crate) type Micros = i64;
pub(crate) const SECOND: Micros = 1_000_000;

/// systemd-timesyncd makes the folder when it starts, and the file once a server has answered.
const TIMESYNC_FOLDER: &str = "/run/systemd/timesync";
const TIMESYNC_FILE: &str = "/run/systemd/timesync/synchronized";
/// 2025-01-01. A system clock that reads less was never set.
const EARLIEST_PLAUSIBLE: Micros = 1_735_689_600 * SECOND;
/// How soon a jump of the system clock is noticed when no reading arrives.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// One instant, read from both the wall clock and the steady (monotonic) clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    /// Since 1970. It can jump either way, so it is used only for the start and end times of windows.
    pub wall: Micros,
    /// Since an arbitrary start. It never jumps, so it measures how long each value held.
    pub steady: Micros,
}

/// What the operating system says about the wall clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeSync {
    Confirmed,
    /// A time service runs and has heard from no server, or the clock was plainly never set.
    Awaited,
    Unknown,
}

/// The system's clock, or one that a replay steps.
#[derive(Debug, Clone)]
pub struct Clock(Source);

#[derive(Debug, Clone)]
enum Source {
    System { started: Instant },
    Manual(ManualClock),
}

impl Clock {
    pub fn system() -> Self {
        Self(Source::System { started: Instant::now() })
    }

    pub(crate) fn now(&self) -> Now {
        match &self.0 {
            Source::System { started } => Now {
                wall: SystemTime::UNIX_EPOCH.elapsed().map_or(0, micros),
                steady: micros(started.elapsed()),
            },
            Source::Manual(clock) => *clock.0.borrow(),
        }
    }

    pub(crate) fn sync(&self) -> TimeSync {
        match self.0 {
            Source::System { .. } if Path::new(TIMESYNC_FILE).exists() => TimeSync::Confirmed,
            Source::System { .. } if Path::new(TIMESYNC_FOLDER).exists() => TimeSync::Awaited,
            Source::System { .. } if self.now().wall < EARLIEST_PLAUSIBLE => TimeSync::Awaited,
            _ => TimeSync::Unknown,
        }
    }

    /// False in a replay, where steady time is stepped while the drivers still work in real time.
    pub(crate) fn is_real(&self) -> bool {
        matches!(self.0, Source::System { .. })
    }

    /// Returns when `steady` is reached, or sooner.
    pub(crate) async fn sleep_towards(&self, steady: Micros) {
        match &self.0 {
            Source::System { .. } => {
                let remaining = u64::try_from(steady - self.now().steady).unwrap_or(0);
                tokio::time::sleep(Duration::from_micros(remaining).min(LONGEST_SLEEP)).await;
            }
            Source::Manual(clock) => {
                let mut time = clock.0.subscribe();
                let _ = tokio::time::timeout(LONGEST_SLEEP, time.wait_for(|now| now.steady >= steady)).await;
            }
        }
    }
}

/// A clock that stands still until it is moved. Clones share one time.
#[derive(Debug, Clone)]
pub struct ManualClock(Arc<watch::Sender<Now>>);

impl ManualClock {
    pub fn new(start: DateTime<Utc>) -> Self {
        Self(Arc::new(watch::Sender::new(Now { wall: start.timestamp_micros(), steady: 0 })))
    }

    pub fn now(&self) -> DateTime<Utc> {
        datetime(self.0.borrow().wall)
    }

    /// Lets time pass.
    pub fn advance(&self, duration: Duration) {
        let step = micros(duration);
        self.0.send_modify(|now| *now = Now { wall: now.wall + step, steady: now.steady + step });
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self(Source::Manual(clock))
    }
}

pub(crate) fn micros(duration: Duration) -> Micros {
    duration.as_micros().try_into().unwrap_or(Micros::MAX)
}

pub(crate) fn datetime(wall: Micros) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(wall).unwrap_or_default()
}
