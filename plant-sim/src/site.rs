//! A plant and its gateway, stepped one window at a time.

use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, Utc};
use gatecast_edge::{Config, Gateway, Latest, ManualClock};
use gatecast_wire::Quality;

use crate::{Error, Plant};

/// The length of a window.
pub const WINDOW: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(20);
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A timeout. A working gateway is far quicker, even on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(120);

/// A [`Plant`] with the real gateway reading it.
pub struct Site {
    plant: Plant,
    gateway: Gateway,
    clock: ManualClock,
}

impl Site {
    /// Writes `gateway-ID.toml` in `folder`, and starts a gateway from it with its clock at `start`, which should
    /// lie on a window's boundary. Must be called within a Tokio runtime.
    ///
    /// The spool is kept in `folder/gateway-state/ID`. Remove that before replaying the same time again, or the
    /// gateway will see that its clock went back, and flag its batches.
    pub fn start(
        gateway_id: &str,
        plant: Plant,
        broker_url: &str,
        folder: &Path,
        start: DateTime<Utc>,
    ) -> Result<Self, Error> {
        let path = folder.join(format!("gateway-{gateway_id}.toml"));
        let head = format!(
            "[gateway]\nid = {gateway_id:?}\nstate_dir = \"gateway-state\"\n\n[broker]\nurl = {broker_url:?}\n\n"
        );
        std::fs::create_dir_all(folder)?;
        std::fs::write(&path, head + &plant.gateway_section(POLL))?;
        let clock = ManualClock::new(start);
        Ok(Self { gateway: Gateway::start(Config::load(&path)?, clock.clone())?, plant, clock })
    }

    pub fn plant(&self) -> &Plant {
        &self.plant
    }

    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    /// The start of the next window to be played.
    pub fn now(&self) -> DateTime<Utc> {
        self.clock.now()
    }

    /// Holds the plant's values for one window, and gives that window's end once the broker has its batch.
    pub async fn play_window(&mut self) -> Result<DateTime<Utc>, Error> {
        let served = self.plant.served();
        let is_read = |(latest, served): (&Latest, &Option<f64>)| match served {
            Some(value) => latest.reading == Ok(*value),
            None => matches!(latest.reading, Err(Quality::Bad | Quality::NotAvailable)),
        };
        let read = async {
            while !self.gateway.latest().iter().zip(&served).all(is_read) {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        self.await_gateway("read the plant", read).await?;
        self.clock.advance(WINDOW);
        self.await_gateway("publish", self.gateway.published_through(self.now())).await?;
        Ok(self.now())
    }

    /// Stops the gateway, and then the plant.
    pub async fn stop(self) {
        self.gateway.stop().await;
    }

    async fn await_gateway(&self, what: &'static str, done: impl Future<Output = ()>) -> Result<(), Error> {
        match tokio::time::timeout(PATIENCE, done).await {
            Ok(()) => Ok(()),
            Err(_) => Err(Error::Stalled { what, status: self.gateway.status().await.into() }),
        }
    }
}
