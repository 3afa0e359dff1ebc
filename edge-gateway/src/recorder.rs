//! Where drivers leave their readings: the windows and each device's health, behind one lock.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use gatecast_wire::{ClockState, DeviceStatus, Quality};
use parking_lot::{Mutex, MutexGuard};

use crate::Config;
use crate::clock::{Clock, Micros, Now, TimeSync, datetime, micros};
use crate::window::{Closed, PointName, Reading, Windows};

/// Keeps a heartbeat small, whatever a device says.
const MAX_ERROR_CHARS: usize = 400;

/// What a point holds now.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Latest {
    pub asset_id: Arc<str>,
    pub signal: Arc<str>,
    pub reading: Result<f64, Quality>,
}

/// A group of points that share a connection, and so become reachable or unreachable together.
#[derive(Debug, Clone)]
pub(crate) struct Device {
    pub name: String,
    pub points: Range<usize>,
    /// The longest that its driver may go without confirming the link or reporting it lost. After that, its values
    /// expire.
    pub lease: Duration,
}

#[derive(Debug, Default)]
struct Health {
    last_good_read: Option<Micros>,
    error: Option<String>,
    /// A problem that does not stop the readings.
    warning: Option<String>,
}

#[derive(Debug)]
struct State {
    windows: Windows,
    health: Vec<Health>,
    /// Each point as it came off the wire. Kept only for `probe`.
    raw: Option<Vec<String>>,
}

#[derive(Debug)]
pub(crate) struct Recorder {
    clock: Clock,
    trust_clock: bool,
    names: Arc<[PointName]>,
    devices: Vec<Device>,
    state: Mutex<State>,
}

impl Recorder {
    pub fn new(config: &Config, clock: Clock, closed_through: Option<DateTime<Utc>>) -> Arc<Self> {
        // Values never expire in a replay: its clock jumps a whole window, in which no driver could confirm its link.
        let lease = |device: &Device| if clock.is_real() { micros(device.lease) } else { Micros::MAX };
        let windows = Windows::new(
            micros(config.window),
            config.points.clone(),
            config.devices.iter().map(|device| (device.points.clone(), lease(device))),
            closed_through.map(|time| time.timestamp_micros()),
            clock.now(),
        );
        let health = config.devices.iter().map(|_| Health::default()).collect();
        Arc::new(Self {
            clock,
            trust_clock: config.trust_clock,
            names: config.points.clone(),
            devices: config.devices.clone(),
            state: Mutex::new(State { windows, health, raw: None }),
        })
    }

    pub fn feed(self: &Arc<Self>, device: usize) -> Feed {
        Feed { recorder: self.clone(), device }
    }

    /// Waits until at least one window has closed.
    pub async fn next_closed(&self) -> Vec<Closed> {
        loop {
            let (closed, ends_at) = {
                let (mut state, _) = self.rolled();
                (state.windows.take_closed(), state.windows.ends_at())
            };
            if !closed.is_empty() {
                return closed;
            }
            self.clock.sleep_towards(ends_at).await;
        }
    }

    pub fn take_closed(&self) -> Vec<Closed> {
        self.rolled().0.windows.take_closed()
    }

    pub fn now(&self) -> DateTime<Utc> {
        datetime(self.clock.now().wall)
    }

    pub fn clock_state(&self) -> ClockState {
        self.rolled().0.windows.clock_state(self.sync())
    }

    pub fn latest(&self) -> Vec<Latest> {
        let (state, _) = self.rolled();
        let latest = |(point, name): (usize, &PointName)| Latest {
            asset_id: name.asset_id.clone(),
            signal: name.signal.clone(),
            reading: state.windows.reading(point),
        };
        self.names.iter().enumerate().map(latest).collect()
    }

    pub fn device_statuses(&self) -> Vec<DeviceStatus> {
        let (state, _) = self.rolled();
        let status = |(device, health): (&Device, &Health)| {
            let readings = || device.points.clone().map(|point| (point, state.windows.reading(point)));
            let good_points = readings().filter(|(_, reading)| reading.is_ok()).count() as u32;
            let misread = readings().find_map(|(point, reading)| {
                let PointName { asset_id, signal } = &self.names[point];
                match reading {
                    Err(Quality::BadAddress) => {
                        Some(format!("the device has nothing to read at the address of {asset_id} {signal}"))
                    }
                    Err(Quality::NotANumber) => Some(format!("{asset_id} {signal} is not a usable number")),
                    _ => None,
                }
            });
            // No error is shown before the first successful read, since the driver may still be connecting.
            let unusable = readings()
                .find_map(|(_, reading)| reading.err())
                .filter(|_| good_points == 0 && health.last_good_read.is_some())
                .map(|quality| format!("no point has a usable value ({quality})"));
            DeviceStatus {
                name: device.name.clone(),
                last_good_read_at: health.last_good_read.map(datetime),
                error: health.error.clone().or_else(|| health.warning.clone()).or(misread).or(unusable),
                points: device.points.len() as u32,
                good_points,
            }
        };
        self.devices.iter().zip(&state.health).map(status).collect()
    }

    pub fn keep_raw(&self) {
        self.state.lock().raw = Some(vec![String::new(); self.names.len()]);
    }

    pub fn raw(&self) -> Vec<String> {
        self.state.lock().raw.clone().unwrap_or_default()
    }

    fn sync(&self) -> TimeSync {
        match self.clock.sync() {
            TimeSync::Awaited if self.trust_clock => TimeSync::Unknown,
            sync => sync,
        }
    }

    /// Every caller closes any window that has ended before it records, so no reading lands in the wrong window.
    fn rolled(&self) -> (MutexGuard<'_, State>, Now) {
        let mut state = self.state.lock();
        let now = self.clock.now();
        state.windows.roll(now, || self.sync());
        (state, now)
    }
}

/// A driver's handle on one device.
#[derive(Debug, Clone)]
pub(crate) struct Feed {
    recorder: Arc<Recorder>,
    device: usize,
}

impl Feed {
    /// Starts recording what has just arrived. Never hold the result across an `await`.
    pub fn update(&self) -> Update<'_> {
        let (state, now) = self.recorder.rolled();
        Update { state, now, index: self.device, device: &self.recorder.devices[self.device] }
    }

    /// Reports that the device cannot be read. Its values count only up to the last time that the link was confirmed.
    pub fn lost(&self, error: impl Display) {
        let Update { mut state, now, index, device } = self.update();
        state.windows.lose(index, now.steady);
        note(&mut state.health[index].error, &device.name, error);
    }
}

/// Readings of one device at one instant. Points count from the device's first.
pub(crate) struct Update<'a> {
    state: MutexGuard<'a, State>,
    now: Now,
    index: usize,
    device: &'a Device,
}

impl Update<'_> {
    pub fn now(&self) -> DateTime<Utc> {
        datetime(self.now.wall)
    }

    /// `raw` describes what came off the wire, and is called only for `probe`.
    pub fn set(&mut self, point: usize, reading: Reading, raw: impl FnOnce() -> String) {
        self.set_earlier(point, reading, 0, raw);
    }

    /// For a change that the device says happened `age` ago.
    pub fn set_earlier(&mut self, point: usize, reading: Reading, age: Micros, raw: impl FnOnce() -> String) {
        let point = self.device.points.start + point;
        self.state.windows.set(point, reading, self.now.steady - age);
        if let Some(kept) = &mut self.state.raw {
            kept[point] = raw();
        }
    }

    /// Confirms that the link is alive, and so that every unchanged value is still current.
    pub fn prove(&mut self) {
        self.state.windows.prove(self.index, self.now.steady);
        let health = &mut self.state.health[self.index];
        if health.error.take().is_some() || health.last_good_read.is_none() {
            tracing::info!("{}: reading", self.device.name);
        }
        health.last_good_read = Some(self.now.wall);
    }

    /// Says why the device has no values, and leaves its points as they are.
    pub fn explain(&mut self, error: impl Display) {
        note(&mut self.state.health[self.index].error, &self.device.name, error);
    }

    /// The link is back, though the device has not been read yet.
    pub fn clear_error(&mut self) {
        self.state.health[self.index].error = None;
    }

    pub fn warn(&mut self, warning: impl Display) {
        note(&mut self.state.health[self.index].warning, &self.device.name, warning);
    }

    pub fn clear_warning(&mut self) {
        self.state.health[self.index].warning = None;
    }
}

/// Shortens and cleans text from a device or library, for the journal and the heartbeat.
pub(crate) fn one_line(message: impl Display) -> String {
    message.to_string().chars().filter(|c| !c.is_control()).take(MAX_ERROR_CHARS).collect()
}

/// Logs only a change, so that a device that is off all night does not fill the journal.
fn note(slot: &mut Option<String>, device: &str, message: impl Display) {
    let message = one_line(message);
    if slot.as_ref() != Some(&message) {
        tracing::warn!("{device}: {message}");
        *slot = Some(message);
    }
}
