//! Publishes the spool and heartbeats, and acts on receipts and on requests to resend.
//!
//! One batch is on the wire at a time. That bounds memory, keeps a live batch from queueing behind the backlog on a
//! slow link, and tells which batch a refusal is about.

mod connection;
mod flight;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gatecast_wire::{HeartbeatMessage, ReceiptMessage};
use parking_lot::Mutex;
use rumqttc::v5::MqttOptions;
use rumqttc::v5::mqttbytes::v5::PubAckReason;

use self::connection::{Connection, Incoming, UplinkError};
use self::flight::Flight;
use crate::Status;
use crate::gateway::Shared;
use crate::recorder::one_line;
use crate::retry::{Backoff, STEADY_CONNECTION};

/// What a PUBLISH packet holds besides the batch.
const PACKET_OVERHEAD_BYTES: usize = 128;
const SMALLEST_BATCH_LIMIT: usize = 512;
/// Some brokers disconnect on a large packet without saying why. After this many disconnections in a row, batches
/// larger than `SMALLEST_SUSPECT_BYTES` are halved.
const HANG_UPS_BEFORE_SHRINKING: u32 = 5;
const SMALLEST_SUSPECT_BYTES: usize = 8 << 10;
const ACK_TIMEOUT: Duration = Duration::from_secs(300);
/// The heartbeat on connecting may come before any device has answered, so another follows.
const SECOND_HEARTBEAT_AFTER: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub(crate) struct UplinkSettings {
    pub max_in_flight: usize,
    pub resend_after: Duration,
}

/// A batch that the broker has not acknowledged yet.
#[derive(Debug, Clone, Copy)]
struct OnWire {
    sequence: i64,
    bytes: usize,
    sent_at: Instant,
}

struct Uplink {
    shared: Arc<Shared>,
    settings: UplinkSettings,
    flight: Arc<Mutex<Flight>>,
    on_wire: Option<OnWire>,
    hang_ups: u32,
}

pub(crate) async fn run(shared: Arc<Shared>, options: MqttOptions, settings: UplinkSettings) {
    let flight = Arc::new(Mutex::new(Flight::new(settings.max_in_flight)));
    let mut uplink = Uplink { shared, settings, flight, on_wire: None, hang_ups: 0 };
    let mut backoff = Backoff::for_reconnecting();
    loop {
        let started = Instant::now();
        let Err(error) = uplink.connect_and_serve(options.clone()).await;
        uplink.shared.note_uplink(false, Some(error.to_string()));
        if uplink.shrink_batches_after(&error).await || started.elapsed() > STEADY_CONNECTION {
            backoff.reset();
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

impl Uplink {
    async fn connect_and_serve(&mut self, options: MqttOptions) -> Result<Infallible, UplinkError> {
        let mut connection = Connection::open(options, &self.shared.gateway_id).await?;
        tracing::info!("connected to the broker");
        self.shared.note_uplink(true, None);
        if let Some(bytes) = connection.max_packet_bytes {
            self.limit_batches_to(bytes.saturating_sub(PACKET_OVERHEAD_BYTES)).await;
        }
        self.probe().await;
        self.send_heartbeat(&connection).await;

        let mut heartbeat_at = Some(Instant::now() + SECOND_HEARTBEAT_AFTER);
        let mut quiet_since = Instant::now();
        loop {
            if self.on_wire.is_none() {
                self.send_next(&connection).await;
            }
            let deadline = self
                .on_wire
                .map_or(quiet_since + self.settings.resend_after, |batch| batch.sent_at + ACK_TIMEOUT);
            tokio::select! {
                // A new live batch is handled before a heartbeat that is due at the same time.
                biased;
                incoming = connection.next() => match incoming? {
                    Incoming::Receipt(bytes) => self.take_receipt(&bytes, &connection).await,
                    Incoming::Acknowledged(reason) => {
                        self.take_acknowledgement(reason);
                        quiet_since = Instant::now();
                    }
                },
                () = self.shared.spooled.notified() => heartbeat_at = Some(Instant::now()),
                () = tokio::time::sleep_until(heartbeat_at.unwrap_or(deadline).into()), if heartbeat_at.is_some() => {
                    heartbeat_at = None;
                    self.send_heartbeat(&connection).await;
                }
                () = tokio::time::sleep_until(deadline.into()) => {
                    if self.on_wire.is_some() {
                        return Err(UplinkError::Silent);
                    }
                    self.probe().await;
                    quiet_since = Instant::now();
                }
            }
        }
    }

    async fn send_next(&mut self, connection: &Connection) {
        let flight = self.flight.clone();
        let (next, published_through) = self
            .shared
            .spool
            .with(move |spool| {
                let mut flight = flight.lock();
                let published_through = spool.live_end().filter(|_| flight.live_is_sent(spool));
                while let Some(sequence) = flight.next(spool) {
                    if let Some(bytes) = spool.load(sequence) {
                        return (Some((sequence, bytes)), published_through);
                    }
                }
                (None, published_through)
            })
            .await;
        if published_through.is_some() {
            self.shared.published_through.send_replace(published_through);
        }
        if let Some((sequence, bytes)) = next {
            tracing::debug!("publishing batch {sequence}, {} bytes", bytes.len());
            self.on_wire = Some(OnWire { sequence, bytes: bytes.len(), sent_at: Instant::now() });
            connection.publish_batch(&self.shared.gateway_id, bytes);
        }
    }

    /// A refused batch counts as sent too, so that it is retried at the pace of probes and not in a tight loop.
    fn take_acknowledgement(&mut self, reason: PubAckReason) {
        let Some(batch) = self.on_wire.take() else { return };
        self.hang_ups = 0;
        let problem = match reason {
            PubAckReason::Success => None,
            PubAckReason::NoMatchingSubscribers => {
                Some("nothing subscribes to batches yet: start `gatecast run`".to_owned())
            }
            PubAckReason::NotAuthorized => Some(format!(
                "the broker's ACL forbids {}",
                gatecast_wire::topics::batch(&self.shared.gateway_id)
            )),
            reason => Some(format!("the broker refused a batch: {reason:?}")),
        };
        match problem {
            None => self.flight.lock().sent(batch.sequence, batch.sent_at),
            Some(_) => self.flight.lock().sent_in_vain(batch.sequence, batch.sent_at),
        }
        self.shared.note_uplink(true, problem);
    }

    async fn take_receipt(&mut self, bytes: &[u8], connection: &Connection) {
        let ReceiptMessage { receipt, resend, .. } = match ReceiptMessage::decode(bytes) {
            Ok(message) => message,
            Err(error) => return tracing::warn!("ignored a receipt: {error}"),
        };
        if receipt.gateway_id != self.shared.gateway_id {
            return tracing::warn!("ignored a receipt for gateway {}", receipt.gateway_id);
        }
        let (flight, rejection) = (self.flight.clone(), receipt.rejection.as_ref().map(one_line));
        let deleted = self.shared.spool.with(move |spool| {
            let named = receipt.batches.into_iter();
            let deleted: Vec<_> =
                named.filter(|&(epoch, n)| spool.receipt(epoch, n)).map(|(_, n)| n).collect();
            flight.lock().receipted(&deleted, Instant::now());
            deleted.len()
        });
        self.shared.note_receipt(deleted.await, rejection);
        if !resend.is_empty() {
            self.shared.spool.with(move |spool| spool.resend(&resend)).await;
            self.send_heartbeat(connection).await;
        }
    }

    async fn probe(&self) {
        let flight = self.flight.clone();
        self.shared.spool.with(move |spool| flight.lock().probe(spool)).await;
    }

    async fn send_heartbeat(&self, connection: &Connection) {
        let room = connection.max_packet_bytes.unwrap_or(usize::MAX).saturating_sub(PACKET_OVERHEAD_BYTES);
        let Status { heartbeat, spool_details, .. } = self.shared.status().await;
        if let Some(bytes) = encode_within(HeartbeatMessage::new(heartbeat, spool_details), room) {
            connection.publish_heartbeat(&self.shared.gateway_id, bytes);
        }
    }

    /// True if the batch on the wire seems to have been too large, and the next attempt will differ.
    async fn shrink_batches_after(&mut self, error: &UplinkError) -> bool {
        let Some(batch) = self.on_wire.take() else { return false };
        self.hang_ups += 1;
        let suspect = self.hang_ups >= HANG_UPS_BEFORE_SHRINKING && batch.bytes > SMALLEST_SUSPECT_BYTES;
        let shrink =
            (suspect || matches!(error, UplinkError::TooLarge)) && batch.bytes > SMALLEST_BATCH_LIMIT;
        if shrink {
            tracing::warn!(
                "a batch of {} bytes did not pass: splitting it; lower uplink.max_batch_kib",
                batch.bytes
            );
            self.hang_ups = 0;
            self.limit_batches_to(batch.bytes * 2 / 3).await;
        }
        shrink
    }

    async fn limit_batches_to(&self, bytes: usize) {
        self.shared.spool.with(move |spool| spool.limit_batches_to(bytes.max(SMALLEST_BATCH_LIMIT))).await;
    }
}

/// Leaves out devices, healthy ones first, and then answers, until the heartbeat fits. The jobs ask again for an
/// answer that they did not get.
fn encode_within(mut message: HeartbeatMessage, max_bytes: usize) -> Option<Vec<u8>> {
    loop {
        if let Some(bytes) = message.encode().ok().filter(|bytes| bytes.len() <= max_bytes) {
            return Some(bytes);
        }
        let devices = &mut message.heartbeat.devices;
        if devices.is_empty() {
            message.spool_details.resends.pop()?;
        }
        devices.sort_by_key(|device| device.error.is_none());
        devices.truncate(devices.len() / 2);
    }
}
