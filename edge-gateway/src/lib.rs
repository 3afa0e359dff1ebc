//! The Gatecast gateway. It reads plant, closes clock-aligned windows, spools each as a batch, and publishes it
//! until a receipt comes.
//!
//! ```text
//! modbus, opc_ua, iec_104, sparkplug, mqtt_json ─▶ recorder (window) ─▶ spool ─▶ uplink ─▶ broker
//! ```
//!
//! ```no_run
//! # use gatecast_edge::{Clock, Config, Gateway};
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let gateway = Gateway::start(Config::load("gateway.toml")?, Clock::system())?;
//! println!("{:?}", gateway.status().await);
//! gateway.stop().await;
//! # Ok(())
//! # }
//! ```

// `clippy.toml` lists every call that could write to plant.
#![deny(clippy::disallowed_methods, clippy::disallowed_types)]

#[doc(hidden)]
pub mod cli;
mod clock;
mod config;
mod drivers;
mod durable;
mod gateway;
mod iec_104;
mod listing;
mod modbus;
mod mqtt;
mod mqtt_json;
mod numeric_text;
mod opc_ua;
mod recorder;
mod retry;
mod sparkplug;
mod spool;
mod status;
mod uplink;
mod window;

pub use clock::{Clock, ManualClock};
pub use config::{Config, InvalidConfig};
pub use gateway::{Gateway, StartError};
pub use recorder::Latest;
pub use status::Status;
