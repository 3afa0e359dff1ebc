//! Sends a marker through the broker, as a run does, under a client id of its own.

use std::path::Path;

use gatecast_wire::{BrokerConfig, topics};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Filter;

use crate::ingest::broker::{BrokerError, Session};

pub(super) fn probe(broker: &BrokerConfig, folder: &Path, client_id: &str) -> Result<(), BrokerError> {
    let options = broker.mqtt_options(folder, &format!("{client_id}-check"))?;
    let filters = vec![Filter::new(topics::MARKER, QoS::AtMostOnce)];
    Session::open(options, broker.url.to_string(), filters).round_trip()
}
