//! The jobs' queue on the broker.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{Receipt, ReceiptMessage};
use rumqttc::v5::MqttOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Publish};

use super::session::{Next, Session};
use super::{BrokerError, Delivery, Message, Queue, Retained};

/// Messages are acknowledged as a run takes them, so this many is all that waits in memory.
const RECEIVE_MAXIMUM: u16 = 256;
/// How long the broker keeps the jobs' queue while they are away.
const SESSION_EXPIRY_SECONDS: u32 = 7 * 24 * 3600;
/// A broker that delivered a batch this recently is treated as slow, not as hung.
const STILL_DELIVERING: Duration = Duration::from_secs(1);

pub(crate) struct Inbox {
    session: Session,
    /// The gateways heard since connecting, until [`Queue::retained`] hands them over.
    heard: Option<HashSet<String>>,
    /// Retained heartbeats arrive before the first marker returns.
    has_seen_marker: bool,
}

impl Inbox {
    /// Starts to connect. A failure shows at first use, so the run can open its tables meanwhile.
    pub(crate) fn connect(mut options: MqttOptions) -> Self {
        options
            .set_clean_start(false)
            .set_session_expiry_interval(Some(SESSION_EXPIRY_SECONDS))
            .set_receive_maximum(Some(RECEIVE_MAXIMUM))
            .set_manual_acks(true);
        let (host, port) = options.broker_address();
        let filters = vec![
            Filter::new(topics::HEARTBEAT_FILTER, QoS::AtMostOnce),
            Filter::new(topics::BATCH_FILTER, QoS::AtLeastOnce),
        ];
        let session = Session::open(options, format!("{host}:{port}"), filters);
        Self { session, heard: Some(HashSet::new()), has_seen_marker: false }
    }

    /// Ends the session once the broker has every receipt. What was not taken stays queued.
    pub(crate) fn close(self) -> Result<(), BrokerError> {
        self.session.close()
    }
}

impl Queue for Inbox {
    fn take(&mut self, max_messages: usize, max_bytes: u64) -> Result<Delivery, BrokerError> {
        let nonce = self.session.send_marker()?;
        let (mut messages, mut bytes, mut last_batch_at) = (Vec::new(), 0, None::<Instant>);
        let more = loop {
            let publish = match self.session.next_before(&nonce)? {
                Next::Message(publish) => *publish,
                Next::Marker => {
                    self.has_seen_marker = true;
                    break false;
                }
                Next::OutOfPatience if last_batch_at.is_some_and(|at| at.elapsed() < STILL_DELIVERING) => {
                    break true;
                }
                Next::OutOfPatience if messages.is_empty() => {
                    return self.session.check_patience().map(|()| Delivery::default());
                }
                // The messages that arrived are usable even if the marker failed. The next call returns that error.
                Next::OutOfPatience => return Ok(Delivery { messages, more: true }),
            };
            if is_batch(&publish) {
                last_batch_at = Some(Instant::now());
            }
            bytes += publish.payload.len() as u64;
            let topic = String::from_utf8_lossy(&publish.topic).into_owned();
            if let Some((heard, (_, gateway_id))) = self.heard.as_mut().zip(topics::parse(&topic)) {
                heard.insert(gateway_id.to_owned());
            }
            messages.push(Message { topic, payload: publish.payload });
            if messages.len() >= max_messages || bytes >= max_bytes {
                break true;
            }
        };
        if last_batch_at.is_some() {
            self.session.renew_patience();
        }
        Ok(Delivery { messages, more })
    }

    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError> {
        receipts.iter().try_for_each(|receipt| {
            self.session.publish(topics::receipt(&receipt.gateway_id), receipt.encode()?)
        })
    }

    fn wait(&mut self, patience: Duration) -> Result<bool, BrokerError> {
        self.session.check_patience()?;
        // A continuous job waits between its runs, and each of them has the whole allowance.
        self.session.renew_patience();
        let deadline = Instant::now() + patience;
        let mut arrived = self.session.waiting.iter().any(is_batch);
        while !arrived && self.session.receive(deadline.saturating_duration_since(Instant::now()))? {
            arrived = self.session.waiting.back().is_some_and(is_batch);
        }
        Ok(arrived)
    }

    fn request_resend(&mut self, message: &ReceiptMessage) -> Result<(), BrokerError> {
        self.session.publish(topics::receipt(&message.receipt.gateway_id), message.encode()?)
    }

    fn retained(&mut self) -> Option<Retained> {
        let gateway_ids = self.heard.take_if(|_| self.has_seen_marker)?;
        Some(Retained::new(gateway_ids, self.session.was_kept))
    }
}

fn is_batch(publish: &Publish) -> bool {
    std::str::from_utf8(&publish.topic)
        .is_ok_and(|topic| matches!(topics::parse(topic), Some((Kind::Batch, _))))
}
