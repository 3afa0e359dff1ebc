//! The jobs' MQTT session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use gatecast_wire::{Receipt, topics};
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, PubAckReason, Publish, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, ConnectionError, Event, EventLoop, MqttOptions};
use tokio::runtime::Runtime;

use super::{Delivery, Message, Queue};

/// Messages are acknowledged as a run takes them, so this many is all that waits in memory.
const RECEIVE_MAXIMUM: u16 = 256;
/// Longer than any pause after which the broker's queue is still worth having.
const SESSION_EXPIRY_SECONDS: u32 = 7 * 24 * 3600;
/// A full queue drops the marker, so it is sent again whenever the broker falls silent.
const MARKER_RESEND: Duration = Duration::from_millis(250);
pub(crate) const SILENCE_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BrokerError {
    #[error(transparent)]
    Config(#[from] gatecast_wire::BrokerError),
    #[error("no connection to the broker at {address}: {cause}")]
    Connection { address: String, cause: String },
    #[error("the broker at {address} refused {what} ({reason}): check its ACL")]
    Refused { address: String, what: &'static str, reason: String },
    #[error("the broker at {address} did not answer for {} s: check that its ACL lets this client read and write {}",
        SILENCE_LIMIT.as_secs(), topics::MARKER)]
    Silent { address: String },
    #[error(transparent)]
    Receipt(#[from] gatecast_wire::MessageError),
}

pub(crate) struct Inbox {
    runtime: Arc<Runtime>,
    client: AsyncClient,
    address: String,
    events: mpsc::Receiver<Result<Packet, ConnectionError>>,
    poller: tokio::task::JoinHandle<()>,
    waiting: VecDeque<Publish>,
    unconfirmed_publishes: usize,
}

impl Inbox {
    /// Starts to connect. A failure shows at first use, so the run can open its tables meanwhile.
    pub(crate) fn connect(runtime: Arc<Runtime>, mut options: MqttOptions) -> Self {
        options
            .set_clean_start(false)
            .set_session_expiry_interval(Some(SESSION_EXPIRY_SECONDS))
            .set_receive_maximum(Some(RECEIVE_MAXIMUM))
            .set_manual_acks(true);
        let (host, port) = options.broker_address();
        let (client, event_loop) = AsyncClient::new(options, usize::from(RECEIVE_MAXIMUM));
        let filters = [
            Filter::new(topics::HEARTBEAT_FILTER, QoS::AtMostOnce),
            Filter::new(topics::BATCH_FILTER, QoS::AtLeastOnce),
        ];
        // The channel is new, so it has room.
        drop(client.try_subscribe_many(filters));
        let (sender, events) = mpsc::channel();
        let poller = runtime.spawn(poll(event_loop, sender));
        let address = format!("{host}:{port}");
        Self { runtime, client, address, events, poller, waiting: VecDeque::new(), unconfirmed_publishes: 0 }
    }

    fn request<E>(&self, request: impl Future<Output = Result<(), E>>) -> Result<(), BrokerError> {
        self.runtime.block_on(request).map_err(|_| self.lost(self.events.try_iter().find_map(Result::err)))
    }

    fn lost(&self, cause: Option<ConnectionError>) -> BrokerError {
        let cause = cause.map_or_else(|| "it was closed".into(), |cause| cause.to_string());
        BrokerError::Connection { address: self.address.clone(), cause }
    }

    fn publish(&mut self, topic: String, payload: Vec<u8>) -> Result<(), BrokerError> {
        self.unconfirmed_publishes += 1;
        self.request(self.client.publish(topic, QoS::AtLeastOnce, false, payload))
    }

    /// Handles one packet. False when none came in time.
    fn receive(&mut self, patience: Duration) -> Result<bool, BrokerError> {
        let address = &self.address;
        let refused = |what, reason: &dyn std::fmt::Debug| {
            Err(BrokerError::Refused { address: address.clone(), what, reason: format!("{reason:?}") })
        };
        match self.events.recv_timeout(patience) {
            Ok(Ok(Packet::Publish(publish))) => self.waiting.push_back(publish),
            Ok(Ok(Packet::PubAck(ack))) => match ack.reason {
                // A full queue is no refusal: the marker is sent again, and so is a batch without its receipt.
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers | PubAckReason::QuotaExceeded => {
                    self.unconfirmed_publishes = self.unconfirmed_publishes.saturating_sub(1);
                }
                reason => return refused("a receipt or the marker", &reason),
            },
            Ok(Ok(Packet::SubAck(ack))) => {
                if let Some(code) =
                    ack.return_codes.iter().find(|code| !matches!(code, SubscribeReasonCode::Success(_)))
                {
                    return refused("the subscription", code);
                }
            }
            Ok(Ok(_)) => {}
            Ok(Err(cause)) => return Err(self.lost(Some(cause))),
            Err(RecvTimeoutError::Disconnected) => return Err(self.lost(None)),
            Err(RecvTimeoutError::Timeout) => return Ok(false),
        }
        Ok(true)
    }

    fn silent(&self) -> BrokerError {
        BrokerError::Silent { address: self.address.clone() }
    }

    /// Ends the session once the broker has every receipt. What was not taken stays queued.
    pub(crate) fn close(mut self) -> Result<(), BrokerError> {
        while self.unconfirmed_publishes > 0 {
            if !self.receive(SILENCE_LIMIT)? {
                return Err(self.silent());
            }
        }
        self.request(self.client.disconnect())?;
        let flushed = async { tokio::time::timeout(SILENCE_LIMIT, &mut self.poller).await };
        drop(self.runtime.block_on(flushed));
        Ok(())
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.poller.abort();
    }
}

/// Keeps the connection alive while the run commits. It does not reconnect: the next run does.
async fn poll(mut event_loop: EventLoop, events: mpsc::Sender<Result<Packet, ConnectionError>>) {
    loop {
        match event_loop.poll().await {
            Ok(Event::Incoming(packet)) => drop(events.send(Ok(packet))),
            Ok(Event::Outgoing(Outgoing::Disconnect)) => return,
            Ok(Event::Outgoing(_)) => {}
            Err(error) => return drop(events.send(Err(error))),
        }
    }
}

impl Queue for Inbox {
    /// MQTT cannot say that a queue is empty, so this sends a marker to its back and reads up to it.
    fn take(&mut self, max_messages: usize, max_bytes: u64) -> Result<Delivery, BrokerError> {
        let nonce = uuid::Uuid::new_v4().to_string().into_bytes();
        self.publish(topics::MARKER.into(), nonce.clone())?;
        let mut delivery = Delivery::default();
        let mut bytes = 0;
        let mut last_message = Instant::now();
        loop {
            while let Some(publish) = self.waiting.pop_front() {
                self.request(self.client.ack(&publish))?;
                if publish.topic == topics::MARKER {
                    if publish.payload == nonce {
                        return Ok(delivery);
                    }
                    continue;
                }
                last_message = Instant::now();
                bytes += publish.payload.len() as u64;
                let topic = String::from_utf8_lossy(&publish.topic).into_owned();
                delivery.messages.push(Message { topic, payload: publish.payload });
                if delivery.messages.len() >= max_messages || bytes >= max_bytes {
                    return Ok(Delivery { more: true, ..delivery });
                }
            }
            if !self.receive(MARKER_RESEND)? {
                if last_message.elapsed() > SILENCE_LIMIT {
                    // What has arrived is good, whatever became of the marker.
                    return if delivery.messages.is_empty() {
                        Err(self.silent())
                    } else {
                        Ok(Delivery { more: true, ..delivery })
                    };
                }
                self.publish(topics::MARKER.into(), nonce.clone())?;
            }
        }
    }

    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError> {
        receipts
            .iter()
            .try_for_each(|receipt| self.publish(topics::receipt(&receipt.gateway_id), receipt.encode()?))
    }

    fn wait(&mut self, patience: Duration) -> Result<bool, BrokerError> {
        let deadline = Instant::now() + patience;
        let is_batch = |publish: &Publish| {
            std::str::from_utf8(&publish.topic)
                .ok()
                .and_then(topics::parse)
                .is_some_and(|(kind, _)| kind == topics::Kind::Batch)
        };
        let mut arrived = self.waiting.iter().any(is_batch);
        while !arrived && self.receive(deadline.saturating_duration_since(Instant::now()))? {
            arrived = self.waiting.back().is_some_and(is_batch);
        }
        Ok(arrived)
    }
}
