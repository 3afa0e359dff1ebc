//! Sends a marker through the broker, as a run does, under a client id of its own.

use std::path::Path;

use gatecast_wire::{BrokerConfig, topics};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event, MqttOptions};

use crate::broker::{BrokerError, SILENCE_LIMIT};

pub(super) fn probe(broker: &BrokerConfig, folder: &Path, client_id: &str) -> Result<(), BrokerError> {
    let options = broker.mqtt_options(folder, &format!("{client_id}-check"))?;
    let address = broker.url.to_string();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| lost(&address, error))?.block_on(round_trip(options, &address))
}

fn lost(address: &str, cause: impl ToString) -> BrokerError {
    BrokerError::Connection { address: address.to_owned(), cause: cause.to_string() }
}

async fn round_trip(options: MqttOptions, address: &str) -> Result<(), BrokerError> {
    let (client, mut events) = AsyncClient::new(options, 8);
    let nonce = uuid::Uuid::new_v4().to_string();
    let refused = |what, reason| Err(BrokerError::Refused { address: address.to_owned(), what, reason });
    let (deadline, mut is_connected) = (tokio::time::Instant::now() + SILENCE_LIMIT, false);
    loop {
        let event = match tokio::time::timeout_at(deadline, events.poll()).await {
            Ok(event) => event.map_err(|error| lost(address, error))?,
            Err(_) if is_connected => return Err(BrokerError::Silent { address: address.to_owned() }),
            Err(_) => return Err(lost(address, "it did not answer")),
        };
        let requested = match event {
            Event::Incoming(Packet::ConnAck(_)) => {
                is_connected = true;
                client.try_subscribe(topics::MARKER, QoS::AtMostOnce)
            }
            Event::Incoming(Packet::SubAck(ack)) => match ack.return_codes.first() {
                Some(SubscribeReasonCode::Success(_)) => {
                    client.try_publish(topics::MARKER, QoS::AtLeastOnce, false, nonce.clone())
                }
                code => return refused("the subscription", format!("{code:?}")),
            },
            Event::Incoming(Packet::PubAck(ack)) if ack.reason == PubAckReason::NotAuthorized => {
                return refused("the marker", format!("{:?}", ack.reason));
            }
            Event::Incoming(Packet::Publish(message)) if message.payload == nonce => client.try_disconnect(),
            Event::Outgoing(Outgoing::Disconnect) => return Ok(()),
            _ => Ok(()),
        };
        requested.map_err(|error| lost(address, error))?;
    }
}
