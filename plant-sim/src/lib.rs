//! Simulated plant and a broker on loopback, for the demo and tests.
//!
//! A [`Site`] is a real OPC UA or Modbus TCP server with the real gateway reading it, on a clock that only
//! [`Site::play_window`] moves. Each window waits until the gateway has read the new values, so results are exact
//! however loaded the machine is. A window takes some tens of milliseconds; sites can be played concurrently.
//!
//! ```no_run
//! # use gatecast_plant_sim::{Broker, Plant, Site};
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::start().await?;
//! // Run the consumer once here, so that its session exists and the broker queues for it.
//! let plant = Plant::opcua(&["T1", "T2"], &["power_kw", "wind_speed_ms"]).await?; // or Plant::modbus
//! let start = "2014-06-01T09:00:00Z".parse()?; // on a 5-minute boundary
//! // Writes demo/gateway-hill.toml, and keeps the spool under demo/gateway-state.
//! let mut site = Site::start("hill", plant, &broker.url(), "demo".as_ref(), start)?;
//!
//! site.plant().set("T1", "power_kw", Some(1250.5))?; // holds until it is set again
//! site.plant().set("T2", "power_kw", None)?; // no value, as at the start
//! let end = site.play_window().await?; // the broker now has the batch for 09:00 to 09:05
//! // Run the consumer with its clock at `end`, and so on.
//! site.stop().await;
//! # Ok(())
//! # }
//! ```
//!
//! A batch carries seven significant digits, and at least three decimals. Serve values rounded to 0.001, and each
//! window's mean is exactly what was served. A direction is reported from 0 to 360, with no min or max.
//!
//! The OPC UA and MQTT libraries log freely: keep the targets `opcua*` and `rumqtt*` out of a demo's log.

mod broker;
mod modbus;
mod opc_ua;
mod plant;
mod site;

pub use broker::Broker;
pub use plant::Plant;
pub use site::{Site, WINDOW};

/// Why a simulation cannot go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the simulated {0} did not start: {1}")]
    Server(&'static str, String),
    #[error("the simulated plant has no point {asset} {signal}")]
    UnknownPoint { asset: String, signal: String },
    #[error(transparent)]
    Config(#[from] gatecast_edge::InvalidConfig),
    #[error(transparent)]
    Gateway(#[from] gatecast_edge::StartError),
    #[error("the gateway did not {what} in time: {status:?}")]
    Stalled { what: &'static str, status: Box<gatecast_edge::Status> },
}
