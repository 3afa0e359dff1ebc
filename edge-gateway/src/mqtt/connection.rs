//! One connection to a plant's broker, with its limits.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, Event, Packet, QoS, StateError, SubAck, SubscribeFilter,
    SubscribeReasonCode,
};
use tokio::time::MissedTickBehavior;

use super::{Broker, Listener, Tick};

/// A broker that leaves one ping unanswered until the next is due counts as lost.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT_SECONDS: u64 = 20;
const SUBSCRIBE_TIMEOUT: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_secs(1);
const MAX_PACKET_BYTES: usize = 4 << 20;
const MAX_MESSAGES_PER_SECOND: u32 = 20_000;
/// Some hosted brokers take no more in one request.
const FILTERS_PER_REQUEST: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Settings(String),
    #[error("the broker refused the login ({0:?}): check username, and the password or certificate")]
    Login(ConnectReturnCode),
    #[error("the broker refused the connection ({0:?})")]
    Refused(ConnectReturnCode),
    #[error("the broker refused the subscription to {0}: check its ACL")]
    Subscription(String),
    #[error("the broker stopped answering")]
    Silent,
    #[error("the broker sent a message of {0} bytes, over the limit of {limit} MiB", limit = MAX_PACKET_BYTES >> 20)]
    TooLarge(usize),
    #[error("the broker sends more than the limit of {MAX_MESSAGES_PER_SECOND} messages a second")]
    TooFast,
    #[error("no connection to {url}: {cause}")]
    Connection { url: String, cause: String },
}

impl Error {
    fn new(broker: &Broker, error: ConnectionError) -> Self {
        use ConnectReturnCode::{BadUserNamePassword, NotAuthorized};
        match error {
            ConnectionError::ConnectionRefused(code @ (BadUserNamePassword | NotAuthorized)) => {
                Self::Login(code)
            }
            ConnectionError::ConnectionRefused(code) => Self::Refused(code),
            ConnectionError::MqttState(StateError::AwaitPingResp) => Self::Silent,
            ConnectionError::MqttState(StateError::Deserialization(
                rumqttc::Error::PayloadSizeLimitExceeded(bytes),
            )) => Self::TooLarge(bytes),
            error => Self::Connection { url: broker.url(), cause: error.to_string() },
        }
    }
}

/// A new one is made for each attempt, so nothing that the library queued outlives it.
pub(super) struct Connection<'a> {
    broker: &'a Broker,
    client: AsyncClient,
    events: rumqttc::EventLoop,
    ticks: tokio::time::Interval,
    started_at: Instant,
    filters: Vec<String>,
    /// How many of `filters` the broker has accepted.
    granted: usize,
    /// Since the last tick.
    messages: u32,
    is_proven: bool,
}

impl<'a> Connection<'a> {
    pub fn new(broker: &'a Broker, filters: Vec<String>) -> Result<Self, Error> {
        let mut options = broker.options().map_err(Error::Settings)?;
        options.set_keep_alive(KEEP_ALIVE).set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        // Room for every subscription, and for one rebirth request to each node.
        let (client, mut events) = AsyncClient::new(options, 2 * filters.len() + 1);
        events.network_options.set_connection_timeout(CONNECT_TIMEOUT_SECONDS);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let started_at = Instant::now();
        Ok(Self {
            broker,
            client,
            events,
            ticks,
            started_at,
            filters,
            granted: 0,
            messages: 0,
            is_proven: false,
        })
    }

    pub fn is_subscribed(&self) -> bool {
        self.granted >= self.filters.len()
    }

    pub async fn serve(&mut self, listener: &mut dyn Listener) -> Result<Infallible, Error> {
        loop {
            self.step(listener).await?;
        }
    }

    /// Waits for one event of the library, and ticks meanwhile.
    pub async fn step(&mut self, listener: &mut dyn Listener) -> Result<(), Error> {
        let is_subscribed = self.is_subscribed();
        // Polling is not safe to cancel, so one future lasts across the ticks.
        let mut polling = Box::pin(self.events.poll());
        let event = loop {
            tokio::select! {
                biased;
                _ = self.ticks.tick() => self.messages = 0,
                event = &mut polling => break event,
            }
            if is_subscribed {
                let is_proven = std::mem::take(&mut self.is_proven);
                listener.tick(&Tick { now: Instant::now(), is_proven, client: &self.client });
            } else if self.started_at.elapsed() > SUBSCRIBE_TIMEOUT {
                return Err(Error::Silent);
            }
        };
        drop(polling);
        let Event::Incoming(packet) = event.map_err(|error| Error::new(self.broker, error))? else {
            return Ok(());
        };
        self.is_proven = true;
        match packet {
            Packet::ConnAck(_) => self.subscribe(),
            Packet::SubAck(ack) => self.count_granted(&ack)?,
            Packet::Publish(message) => {
                // Retained messages come in one burst, whatever the plant's rate.
                self.messages += u32::from(!message.retain);
                if self.messages > MAX_MESSAGES_PER_SECOND {
                    return Err(Error::TooFast);
                }
                listener.take(&message, Instant::now());
            }
            _ => {}
        }
        Ok(())
    }

    /// A request that cannot be queued is never granted, which the timeout reports.
    fn subscribe(&self) {
        for chunk in self.filters.chunks(FILTERS_PER_REQUEST) {
            let filter = |topic: &String| SubscribeFilter::new(topic.clone(), QoS::AtLeastOnce);
            let _ = self.client.try_subscribe_many(chunk.iter().map(filter));
        }
    }

    fn count_granted(&mut self, ack: &SubAck) -> Result<(), Error> {
        for (code, filter) in ack.return_codes.iter().zip(self.filters.iter().skip(self.granted)) {
            if *code == SubscribeReasonCode::Failure {
                return Err(Error::Subscription(filter.clone()));
            }
        }
        self.granted += ack.return_codes.len();
        Ok(())
    }
}
