//! Sparkplug B. A birth gives every metric of a node or device, and data messages then carry only changes.
//!
//! - A value holds for as long as the broker is reachable, no death has come, and the node's sequence is unbroken.
//! - Once a message may have been missed, every value of the node is unknown until it is sent again.
//! - A historical metric is never a reading. Its window has closed, so it is counted and reported as lost.
//! - The gateway is not a host application: it publishes no STATE. `rebirth.rs` holds all that it can send.

mod browse;
mod config;
mod device;
mod history;
mod metrics;
mod node;
mod payload;
mod rebirth;
mod sequence;
mod topic;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::Publish;

pub(crate) use self::browse::Births;
pub(crate) use self::config::LinkTable;
use self::device::{Device, DevicePlan};
use self::node::Node;
use self::rebirth::Rebirth;
pub(crate) use self::topic::NodeId;
use self::topic::Topic;
use crate::mqtt::{self, Driver, Listener, Tick};
use crate::recorder::Recorder;

pub(crate) type Link = mqtt::Link<Plan>;

#[derive(Debug)]
pub(crate) struct Plan {
    /// The least time between two rebirth requests to a node. `None` forbids them.
    rebirth_interval: Option<Duration>,
    /// Each node's devices by id. The node's own metrics are under the empty id.
    nodes: BTreeMap<NodeId, BTreeMap<String, DevicePlan>>,
}

impl Plan {
    pub fn may_request_rebirth(&self) -> bool {
        self.rebirth_interval.is_some()
    }
}

impl mqtt::Plan for Plan {
    fn into_driver(self, recorder: &Arc<Recorder>) -> impl Driver {
        let may_request = self.may_request_rebirth();
        let node = |(id, devices): (NodeId, BTreeMap<String, DevicePlan>)| {
            let devices =
                devices.into_iter().map(|(id, plan)| (id, Device::new(plan, recorder, may_request)));
            let rebirth = self.rebirth_interval.map(|interval| Rebirth::new(&id, interval));
            (id, Node::new(devices.collect(), rebirth))
        };
        Nodes(self.nodes.into_iter().map(node).collect())
    }
}

struct Nodes(BTreeMap<NodeId, Node>);

impl Listener for Nodes {
    fn filters(&self) -> Vec<String> {
        self.0.keys().map(NodeId::filter).collect()
    }

    fn take(&mut self, message: &Publish, now: Instant) {
        // Sparkplug forbids retaining these messages, and one that was retained could be of any age.
        if let Some(topic) = Topic::parse(&message.topic).filter(|_| !message.retain)
            && let Some(node) = self.0.get_mut(&topic.node)
        {
            node.take(&topic, &message.payload, now);
        }
    }

    fn tick(&mut self, tick: &Tick<'_>) {
        self.0.values_mut().for_each(|node| node.tick(tick));
    }
}

impl Driver for Nodes {
    fn disconnected(&mut self, error: &mqtt::Error) {
        self.0.values_mut().for_each(|node| node.disconnected(error));
    }
}
