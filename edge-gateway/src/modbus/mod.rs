//! Modbus TCP, RTU on a serial port, and RTU over TCP. Units on one link take turns, each when it is due.

mod bus;
mod config;
mod plan;
mod points;
mod sunspec;
mod unit;
mod value;

use std::sync::Arc;
use std::time::Duration;

use self::bus::{Bus, Endpoint};
pub(crate) use self::config::LinkTable;
use self::unit::Unit;
use crate::recorder::Recorder;
use crate::retry::Backoff;

#[derive(Debug)]
pub(crate) struct Link {
    pub endpoint: Endpoint,
    timeout: Duration,
    pause: Duration,
    devices: Vec<Device>,
}

impl Link {
    pub fn is_serial(&self) -> bool {
        matches!(self.endpoint, Endpoint::Serial { .. })
    }
}

#[derive(Debug)]
struct Device {
    /// Its number in the recorder.
    index: usize,
    unit: u8,
    poll: Duration,
    merging: plan::Merging,
    sunspec: Option<sunspec::SunSpec>,
    registers: Vec<value::Register>,
}

pub(crate) async fn run(link: Link, recorder: Arc<Recorder>) {
    let mut bus = Bus::new(link.endpoint, link.timeout, link.pause);
    let unit = |device: Device| {
        let feed = recorder.feed(device.index);
        Unit::new(device, feed)
    };
    let mut units: Vec<Unit> = link.devices.into_iter().map(unit).collect();
    let mut backoff = Backoff::for_reconnecting();
    while let Some(unit) = units.iter_mut().min_by_key(|unit| unit.due) {
        tokio::time::sleep_until(unit.due.into()).await;
        match unit.poll(&mut bus).await {
            Ok(()) => backoff.reset(),
            Err(fault) => {
                units.iter_mut().for_each(|unit| unit.lose(&fault));
                tokio::time::sleep(backoff.next_wait()).await;
            }
        }
    }
}
