//! JSON on a plant's MQTT broker, with a topic and a path for each point.
//!
//! Nothing says that a publisher is alive except its messages. So a value holds until the next one only if that comes
//! within `stale_seconds`, and a retained message counts only if its own time shows that it is fresh.

mod browse;
mod config;
mod device;
mod document;
mod path;
mod time;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use rumqttc::Publish;

pub(crate) use self::browse::Documents;
pub(crate) use self::config::LinkTable;
use self::device::{Device, DevicePlan};
use crate::mqtt::{self, Driver, Listener, Tick};
use crate::recorder::Recorder;

pub(crate) type Link = mqtt::Link<Plan>;

#[derive(Debug)]
pub(crate) struct Plan(Vec<DevicePlan>);

/// A device's place in the plan, and the points of that device.
type Readers = Vec<(usize, Vec<usize>)>;

struct Devices {
    devices: Vec<Device>,
    topics: HashMap<Arc<str>, Readers>,
}

impl mqtt::Plan for Plan {
    fn into_driver(self, recorder: &Arc<Recorder>) -> impl Driver {
        let mut topics = HashMap::<_, Readers>::new();
        for (device, plan) in self.0.iter().enumerate() {
            for (point, source) in plan.points.iter().enumerate() {
                let readers = topics.entry(source.topic.clone()).or_default();
                match readers.last_mut().filter(|(last, _)| *last == device) {
                    Some((_, points)) => points.push(point),
                    None => readers.push((device, vec![point])),
                }
            }
        }
        Devices { devices: self.0.into_iter().map(|plan| Device::new(plan, recorder)).collect(), topics }
    }
}

impl Listener for Devices {
    fn filters(&self) -> Vec<String> {
        self.topics.keys().map(ToString::to_string).collect()
    }

    fn take(&mut self, message: &Publish, now: Instant) {
        // An empty message only clears the retained one.
        let readers = self.topics.get(message.topic.as_str()).filter(|_| !message.payload.is_empty());
        let Some(readers) = readers else { return };
        let document = document::parse(&message.payload);
        for (device, points) in readers {
            self.devices[*device].take(points, &document, message.retain, now);
        }
    }

    fn tick(&mut self, tick: &Tick<'_>) {
        self.devices.iter_mut().for_each(|device| device.tick(tick.now));
    }
}

impl Driver for Devices {
    fn disconnected(&mut self, error: &mqtt::Error) {
        self.devices.iter_mut().for_each(|device| device.disconnected(error));
    }
}
