//! One MQTT connection, with a bound on how long the broker can keep its user waiting.
//!
//! Every wait for an answer draws on one allowance, [`PATIENCE`]. When that is spent the session has failed for
//! good, and each later call says why at once. So a broker that hangs costs a run that time once.

use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gatecast_wire::topics;
use rumqttc::Outgoing;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet, PubAckReason, Publish, SubscribeReasonCode};
use rumqttc::v5::{AsyncClient, Event, EventLoop, MqttOptions};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::BrokerError;
use super::diagnosis::{NOT_CONNECTED, diagnose};
use crate::error::PATIENCE;

/// A full queue drops the marker, so it is sent again whenever the broker is quiet for this long.
const QUIET: Duration = Duration::from_millis(250);
/// The request channel's size. It exceeds what a run can send, so sending never blocks. Unused slots take no memory.
const MAX_QUEUED_REQUESTS: usize = 1 << 24;

const NO_SUBACK: &str =
    "it accepted the login, but did not answer the subscription; it hangs or is overloaded";
const NO_PUBACK: &str = "it accepted the login and the subscription, but stopped acknowledging messages; it \
                         hangs, or the network to it is down";
const QUEUE_FULL: &str = "it turns the marker away because its queue is full";

/// What the connection's thread passes on.
enum Notice {
    Packet(Box<Packet>),
    /// Why connecting hangs, if it does.
    Suspect(&'static str),
    Lost(String),
    Disconnected,
}

pub(crate) struct Session {
    client: AsyncClient,
    address: String,
    notices: mpsc::Receiver<Notice>,
    /// Messages that have arrived, and that nobody has taken yet.
    pub(super) waiting: VecDeque<Publish>,
    /// Whether the broker still had this client's session.
    pub(crate) was_kept: bool,
    /// False once the broker has said that it retains no messages.
    pub(crate) can_retain: bool,
    /// The nonces of earlier markers that are due, and have not come.
    awaited: Vec<Vec<u8>>,
    /// Until the subscription is confirmed: the cause to give should that never happen.
    setup_fault: Option<&'static str>,
    unacknowledged: usize,
    queue_is_full: bool,
    is_disconnected: bool,
    patience_left: Duration,
    _stop_polling: DropGuard,
}

/// What came of waiting for a marker.
pub(super) enum Next {
    Message(Box<Publish>),
    Marker,
    OutOfPatience,
}

impl Session {
    /// Starts to connect and subscribe. A failure shows at first use, so the caller can work meanwhile.
    pub(crate) fn open(options: MqttOptions, address: String, filters: Vec<Filter>) -> Self {
        let (client, event_loop) = AsyncClient::new(options, MAX_QUEUED_REQUESTS);
        // The channel is new, so it has room.
        drop(client.try_subscribe_many(filters));
        let ((sender, notices), stop) = (mpsc::channel(), CancellationToken::new());
        let (thread_sender, thread_stop) = (sender.clone(), stop.clone());
        // Never joined, so that a name lookup which hangs cannot keep the process from ending.
        let thread = std::thread::Builder::new().name("broker".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(thread_stop.run_until_cancelled(poll(event_loop, thread_sender)));
                }
                Err(error) => drop(thread_sender.send(Notice::Lost(error.to_string()))),
            }
        });
        if let Err(error) = thread {
            drop(sender.send(Notice::Lost(error.to_string())));
        }
        Self {
            client,
            address,
            notices,
            waiting: VecDeque::new(),
            was_kept: false,
            can_retain: true,
            awaited: Vec::new(),
            setup_fault: Some(NOT_CONNECTED),
            unacknowledged: 0,
            queue_is_full: false,
            is_disconnected: false,
            patience_left: PATIENCE,
            _stop_polling: stop.drop_guard(),
        }
    }

    /// Sends a marker through the broker and back. True if the `earlier` markers all came before it.
    pub(crate) fn round_trip(&mut self, earlier: &[Vec<u8>]) -> Result<bool, BrokerError> {
        self.awaited = earlier.to_vec();
        let nonce = self.send_marker()?;
        while let Next::Message(_) = self.next_before(&nonce)? {}
        self.check_patience().map(|()| self.awaited.is_empty())
    }

    pub(super) fn publish(&mut self, topic: String, payload: Vec<u8>) -> Result<(), BrokerError> {
        self.send(topic, payload, false)
    }

    fn send(&mut self, topic: String, payload: Vec<u8>, is_retained: bool) -> Result<(), BrokerError> {
        self.unacknowledged += 1;
        self.client.try_publish(topic, QoS::AtLeastOnce, is_retained, payload).map_err(|_| self.lost())
    }

    /// MQTT cannot say that a queue is empty, so a marker is sent to its back. Returns the marker's nonce.
    pub(super) fn send_marker(&mut self) -> Result<Vec<u8>, BrokerError> {
        self.leave_marker(false)
    }

    /// Sends a marker for a later connection to find, and returns its nonce.
    pub(crate) fn leave_marker(&mut self, is_retained: bool) -> Result<Vec<u8>, BrokerError> {
        self.check_patience()?;
        let nonce = uuid::Uuid::new_v4().to_string().into_bytes();
        self.send(topics::MARKER.into(), nonce.clone(), is_retained)?;
        Ok(nonce)
    }

    pub(crate) fn clear_retained_marker(&mut self) -> Result<(), BrokerError> {
        self.send(topics::MARKER.into(), Vec::new(), true)
    }

    /// Takes and acknowledges the next message ahead of a marker.
    pub(super) fn next_before(&mut self, nonce: &[u8]) -> Result<Next, BrokerError> {
        loop {
            while let Some(publish) = self.waiting.pop_front() {
                self.client.try_ack(&publish).map_err(|_| self.lost())?;
                if publish.topic != topics::MARKER {
                    return Ok(Next::Message(Box::new(publish)));
                } else if publish.payload == nonce {
                    return Ok(Next::Marker);
                }
                self.awaited.retain(|awaited| publish.payload != *awaited);
            }
            if !self.await_answer()? {
                if self.patience_left.is_zero() {
                    return Ok(Next::OutOfPatience);
                }
                // A marker that the broker has not acknowledged yet has not been dropped either. And one
                // that had no time to be acknowledged would be blamed for the failure.
                if self.unacknowledged == 0 && self.patience_left >= QUIET {
                    self.publish(topics::MARKER.into(), nonce.to_vec())?;
                }
            }
        }
    }

    /// Resets the time allowance, once the broker has shown that it works.
    pub(super) fn renew_patience(&mut self) {
        self.patience_left = PATIENCE;
    }

    /// Fails once the broker has used up its time, with the step at which it stopped.
    pub(super) fn check_patience(&self) -> Result<(), BrokerError> {
        if !self.patience_left.is_zero() {
            return Ok(());
        }
        let address = self.address.clone();
        let cause = match self.setup_fault {
            Some(cause) => cause,
            None if self.unacknowledged > 0 => NO_PUBACK,
            None if self.queue_is_full => QUEUE_FULL,
            None => return Err(BrokerError::Silent { address }),
        };
        Err(BrokerError::Unanswered { address, cause })
    }

    /// Disconnects once the broker has everything that was published.
    pub(crate) fn close(mut self) -> Result<(), BrokerError> {
        self.check_patience()?;
        while self.unacknowledged > 0 {
            self.await_answer()?;
            self.check_patience()?;
        }
        self.client.try_disconnect().map_err(|_| self.lost())?;
        // Everything has been delivered, so an error in disconnecting is ignored.
        while !self.is_disconnected && !self.patience_left.is_zero() && self.await_answer().is_ok() {}
        Ok(())
    }

    /// Like [`Self::receive`], for when a reply is due. The wait counts against the time allowance.
    fn await_answer(&mut self) -> Result<bool, BrokerError> {
        let started = std::time::Instant::now();
        let received = self.receive(QUIET.min(self.patience_left))?;
        // The time between the packets of a flowing backlog is not spent waiting.
        if !received || self.setup_fault.is_some() {
            self.patience_left = self.patience_left.saturating_sub(started.elapsed());
        }
        Ok(received)
    }

    /// Handles one notice. False when none came in time.
    pub(super) fn receive(&mut self, timeout: Duration) -> Result<bool, BrokerError> {
        match self.notices.recv_timeout(timeout) {
            Ok(Notice::Packet(packet)) => self.handle(*packet)?,
            Ok(Notice::Suspect(cause)) => self.setup_fault = Some(cause),
            Ok(Notice::Disconnected) => self.is_disconnected = true,
            Ok(Notice::Lost(cause)) => {
                return Err(BrokerError::Connection { address: self.address.clone(), cause });
            }
            Err(RecvTimeoutError::Disconnected) => return Err(self.lost()),
            Err(RecvTimeoutError::Timeout) => return Ok(false),
        }
        Ok(true)
    }

    fn handle(&mut self, packet: Packet) -> Result<(), BrokerError> {
        let address = &self.address;
        let refused = |what, reason: &dyn std::fmt::Debug| {
            Err(BrokerError::Refused { address: address.clone(), what, reason: format!("{reason:?}") })
        };
        match packet {
            Packet::ConnAck(ack) => {
                (self.was_kept, self.setup_fault) = (ack.session_present, Some(NO_SUBACK));
                self.can_retain = ack.properties.is_none_or(|offered| offered.retain_available != Some(0));
            }
            Packet::SubAck(ack) => {
                match ack.return_codes.iter().find(|code| !matches!(code, SubscribeReasonCode::Success(_))) {
                    Some(code) => return refused("the subscription", code),
                    None => self.setup_fault = None,
                }
            }
            Packet::Publish(publish) => self.waiting.push_back(publish),
            Packet::PubAck(ack) => match ack.reason {
                // A full queue is no refusal: the marker is sent again, and so is a batch without its receipt.
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers | PubAckReason::QuotaExceeded => {
                    self.unacknowledged = self.unacknowledged.saturating_sub(1);
                    self.queue_is_full = ack.reason == PubAckReason::QuotaExceeded;
                }
                reason => return refused("a receipt or the marker", &reason),
            },
            _ => {}
        }
        Ok(())
    }

    /// The error to report once the connection's thread has ended.
    fn lost(&self) -> BrokerError {
        let mut notices = std::iter::from_fn(|| self.notices.recv_timeout(QUIET).ok());
        let cause =
            notices.find_map(|notice| if let Notice::Lost(cause) = notice { Some(cause) } else { None });
        let cause = cause.unwrap_or_else(|| "it was closed".into());
        BrokerError::Connection { address: self.address.clone(), cause }
    }
}

/// Keeps the connection alive while the run commits. It does not reconnect: the next run does.
async fn poll(mut event_loop: EventLoop, notices: mpsc::Sender<Notice>) {
    let suspects = notices.clone();
    let diagnosis = tokio::spawn(diagnose(event_loop.options.clone(), move |cause| {
        drop(suspects.send(Notice::Suspect(cause)));
    }));
    loop {
        let event = event_loop.poll().await;
        // The first event is the broker's answer to the login.
        diagnosis.abort();
        match event {
            Ok(Event::Incoming(packet)) => drop(notices.send(Notice::Packet(Box::new(packet)))),
            Ok(Event::Outgoing(Outgoing::Disconnect)) => return drop(notices.send(Notice::Disconnected)),
            Ok(Event::Outgoing(_)) => {}
            Err(error) => return drop(notices.send(Notice::Lost(error.to_string()))),
        }
    }
}
