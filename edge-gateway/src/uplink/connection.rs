//! One MQTT connection. A new one is made for each attempt, so nothing that the library queued outlives it.

use std::time::Duration;

use gatecast_wire::topics;
use rumqttc::v5::mqttbytes::v5::{DisconnectReasonCode, Packet, PubAckReason, SubscribeReasonCode};
use rumqttc::v5::mqttbytes::{self, QoS};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, MqttOptions, StateError};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// Kept small: only one batch is unacknowledged at a time, and the library allocates a slot for each that is allowed.
const MAX_UNACKNOWLEDGED: u16 = 8;
const QUEUE_LENGTH: usize = 16;
/// Pings go every minute, so a longer silence means that a write is stuck on a dead link.
const LONGEST_SILENCE: Duration = Duration::from_secs(180);
const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const PACKET_TOO_LARGE: u8 = 0x95;

#[derive(Debug, thiserror::Error)]
pub(super) enum UplinkError {
    #[error(
        "the broker refused the connection ({0:?}): check the user name, and the password or certificate"
    )]
    Refused(mqttbytes::v5::ConnectReturnCode),
    #[error("the broker refused the subscription to receipts ({0:?}): check its ACL")]
    Subscription(Vec<SubscribeReasonCode>),
    #[error(
        "the broker closed the connection for another with the same client id: is this gateway id used twice?"
    )]
    TakenOver,
    #[error("the broker refused a batch as too large")]
    TooLarge,
    #[error("the broker stopped answering")]
    Silent,
    #[error("{0}")]
    Connection(Box<ConnectionError>),
}

impl From<ConnectionError> for UplinkError {
    fn from(error: ConnectionError) -> Self {
        use DisconnectReasonCode::{PacketTooLarge, SessionTakenOver};
        match error {
            ConnectionError::ConnectionRefused(code) => Self::Refused(code),
            ConnectionError::MqttState(StateError::ServerDisconnect { reason_code: SessionTakenOver, .. }) => {
                Self::TakenOver
            }
            ConnectionError::MqttState(
                StateError::OutgoingPacketTooLarge { .. }
                | StateError::ServerDisconnect { reason_code: PacketTooLarge, .. }
                // Mosquitto's message_size_limit answers with a PUBACK code that the library does not know.
                | StateError::Deserialization(mqttbytes::Error::InvalidConnectReturnCode(PACKET_TOO_LARGE)),
            ) => Self::TooLarge,
            error => Self::Connection(Box::new(error)),
        }
    }
}

#[derive(Debug)]
pub(super) enum Incoming {
    Receipt(Vec<u8>),
    Acknowledged(PubAckReason),
}

pub(super) struct Connection {
    client: AsyncClient,
    packets: mpsc::Receiver<Result<Packet, UplinkError>>,
    /// The largest packet that the broker takes, if it says.
    pub max_packet_bytes: Option<usize>,
    /// Polling is not safe to cancel, so it has a task of its own, which ends with this value.
    _polling: JoinSet<()>,
}

impl Connection {
    /// Connects, and subscribes to receipts before anything is published.
    pub async fn open(mut options: MqttOptions, gateway_id: &str) -> Result<Self, UplinkError> {
        options.set_clean_start(true).set_outgoing_inflight_upper_limit(MAX_UNACKNOWLEDGED);
        let (client, mut events) = AsyncClient::new(options, QUEUE_LENGTH);
        let (sender, packets) = mpsc::channel(QUEUE_LENGTH);
        let mut polling = JoinSet::new();
        polling.spawn(async move {
            loop {
                let item = match tokio::time::timeout(LONGEST_SILENCE, events.poll()).await {
                    Ok(Ok(Event::Incoming(packet))) => Ok(packet),
                    Ok(Ok(Event::Outgoing(_))) => continue,
                    Ok(Err(error)) => Err(error.into()),
                    Err(_) => Err(UplinkError::Silent),
                };
                let failed = item.is_err();
                if sender.send(item).await.is_err() || failed {
                    return;
                }
            }
        });
        let mut connection = Self { client, packets, max_packet_bytes: None, _polling: polling };
        let subscribed = tokio::time::timeout(SETUP_TIMEOUT, connection.subscribe(gateway_id)).await;
        subscribed.unwrap_or(Err(UplinkError::Silent)).map(|()| connection)
    }

    async fn subscribe(&mut self, gateway_id: &str) -> Result<(), UplinkError> {
        loop {
            match self.next_packet().await? {
                Packet::ConnAck(ack) => {
                    self.max_packet_bytes =
                        ack.properties.and_then(|p| p.max_packet_size).map(|size| size as usize);
                    let _ = self.client.try_subscribe(topics::receipt(gateway_id), QoS::AtLeastOnce);
                }
                Packet::SubAck(ack) if matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]) => {
                    return Ok(());
                }
                Packet::SubAck(ack) => return Err(UplinkError::Subscription(ack.return_codes)),
                _ => {}
            }
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Incoming, UplinkError> {
        loop {
            match self.next_packet().await? {
                Packet::Publish(publish) => return Ok(Incoming::Receipt(publish.payload.into())),
                Packet::PubAck(ack) => return Ok(Incoming::Acknowledged(ack.reason)),
                _ => {}
            }
        }
    }

    async fn next_packet(&mut self) -> Result<Packet, UplinkError> {
        self.packets.recv().await.unwrap_or(Err(UplinkError::Silent))
    }

    /// A failure to queue means that polling has stopped or stuck, which `next` reports.
    #[expect(clippy::disallowed_methods, reason = "it goes to the jobs, on the gateway's own topic")]
    pub fn publish_batch(&self, gateway_id: &str, bytes: Vec<u8>) {
        let _ = self.client.try_publish(topics::batch(gateway_id), QoS::AtLeastOnce, false, bytes);
    }

    /// At QoS 0, so that heartbeats take no place in the consumer's queue.
    #[expect(clippy::disallowed_methods, reason = "it goes to the jobs, on the gateway's own topic")]
    pub fn publish_heartbeat(&self, gateway_id: &str, bytes: Vec<u8>) {
        let _ = self.client.try_publish(topics::heartbeat(gateway_id), QoS::AtMostOnce, true, bytes);
    }
}
