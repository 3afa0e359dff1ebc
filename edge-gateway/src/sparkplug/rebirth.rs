//! The request for a birth: the only message that the gateway can send to a plant's broker.

use std::time::{Duration, Instant};

use prost::Message;
use rumqttc::{AsyncClient, QoS};

use super::payload::{Metric, Payload, Value};
use super::topic::{NAMESPACE, NodeId};
use super::value::BOOLEAN;
use crate::clock::Clock;

/// The longest wait, in intervals. Every host on the broker has to take in each birth.
const MOST_INTERVALS: u32 = 16;

/// The permission to ask one node. It outlasts connections, so a flapping link cannot raise the rate.
#[derive(Debug)]
pub(super) struct Rebirth {
    node: NodeId,
    interval: Duration,
    /// When the last request was made, and how long the next must wait.
    last: Option<(Instant, Duration)>,
}

impl Rebirth {
    pub fn new(node: &NodeId, interval: Duration) -> Self {
        Self { node: node.clone(), interval, last: None }
    }

    /// Does nothing if the last request is too recent.
    pub fn request(&mut self, client: &AsyncClient, now: Instant) {
        if !self.take_turn(now) {
            return;
        }
        let timestamp_ms = u64::try_from(Clock::system().now().wall / 1000).ok();
        let metric = Metric {
            name: "Node Control/Rebirth".to_owned(),
            timestamp_ms,
            datatype: BOOLEAN,
            value: Some(Value::Boolean(true)),
            ..Metric::default()
        };
        let payload =
            Payload { timestamp_ms, metrics: vec![metric.encode_to_vec().into()], ..Payload::default() };
        let topic = format!("{NAMESPACE}/{}/NCMD/{}", self.node.group, self.node.node);
        #[expect(clippy::disallowed_methods, reason = "the one command, which request_rebirth must allow")]
        let queued = client.try_publish(topic, QoS::AtMostOnce, false, payload.encode_to_vec());
        if queued.is_ok() {
            tracing::info!("{}: asked for a rebirth", self.node);
        }
    }

    /// The wait doubles while requests keep being needed, and starts again after a quiet spell.
    fn take_turn(&mut self, now: Instant) -> bool {
        let wait = match self.last {
            Some((at, wait)) if now - at < wait => return false,
            Some((at, wait)) if now - at < 2 * wait => (2 * wait).min(MOST_INTERVALS * self.interval),
            _ => self.interval,
        };
        self.last = Some((now, wait));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_grow_rarer_while_they_are_needed_and_recover_afterwards() {
        let mut rebirth = Rebirth::new(&"hill/scada".parse().unwrap(), Duration::from_secs(60));
        let start = Instant::now();
        let mut turns = |minutes: std::ops::Range<u64>| -> Vec<u64> {
            minutes.filter(|minute| rebirth.take_turn(start + Duration::from_secs(60 * minute))).collect()
        };
        assert_eq!(turns(0..70), [0, 1, 3, 7, 15, 31, 47, 63]);
        assert_eq!(turns(200..204), [200, 201, 203]);
    }
}
