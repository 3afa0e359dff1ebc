//! Listening to a plant's own MQTT broker, for the Sparkplug and JSON drivers.
//!
//! The connection is MQTT 3.1.1, which every broker speaks. Its session is clean and has no will, so the broker keeps
//! nothing for the gateway and says nothing in its name.

mod config;
mod connection;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::{AsyncClient, Publish};

pub(crate) use self::config::{Broker, BrokerKeys, link_table, topic_text};
use self::connection::Connection;
pub(crate) use self::connection::Error;
use crate::listing::Listing;
use crate::recorder::Recorder;
use crate::retry::{Backoff, STEADY_CONNECTION};

/// Well over the time that it takes to notice a lost broker.
pub(crate) const LEASE: Duration = Duration::from_secs(60);

/// A section of the config that reads from a plant's broker.
#[derive(Debug)]
pub(crate) struct Link<P> {
    pub broker: Broker,
    pub plan: P,
}

/// What a section's devices need from the broker.
pub(crate) trait Plan {
    fn into_driver(self, recorder: &Arc<Recorder>) -> impl Driver;
}

pub(crate) trait Listener: Send {
    fn filters(&self) -> Vec<String>;

    fn take(&mut self, message: &Publish, now: Instant);

    /// Called each second once every subscription stands.
    fn tick(&mut self, _tick: &Tick<'_>) {}
}

/// A listener that feeds the recorder.
pub(crate) trait Driver: Listener {
    /// The connection has ended, so anything may be missed from now on.
    fn disconnected(&mut self, error: &Error);
}

/// A listener that `browse` uses.
pub(crate) trait Survey: Listener {
    fn into_listing(self) -> Listing;
}

pub(crate) struct Tick<'a> {
    pub now: Instant,
    /// The broker has sent something since the last tick.
    pub is_proven: bool,
    pub client: &'a AsyncClient,
}

pub(crate) async fn run(link: Link<impl Plan>, recorder: Arc<Recorder>) {
    let mut driver = link.plan.into_driver(&recorder);
    if driver.filters().is_empty() {
        return std::future::pending().await;
    }
    let mut backoff = Backoff::for_reconnecting();
    loop {
        let connecting_at = Instant::now();
        let Err(error) = listen(&link.broker, &mut driver).await;
        driver.disconnected(&error);
        if connecting_at.elapsed() > STEADY_CONNECTION {
            backoff.reset();
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

/// Listens for `wait`, which starts once the broker has accepted the subscription.
pub(crate) async fn survey(
    broker: &Broker,
    mut survey: impl Survey,
    wait: Duration,
) -> Result<Listing, Error> {
    let mut connection = Connection::new(broker, survey.filters())?;
    while !connection.is_subscribed() {
        connection.step(&mut survey).await?;
    }
    match tokio::time::timeout(wait, connection.serve(&mut survey)).await {
        Ok(Err(error)) => Err(error),
        Err(_) => Ok(survey.into_listing()),
    }
}

async fn listen(broker: &Broker, listener: &mut dyn Listener) -> Result<Infallible, Error> {
    Connection::new(broker, listener.filters())?.serve(listener).await
}
