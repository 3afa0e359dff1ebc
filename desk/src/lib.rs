//! Gatecast's server: the HTTP API, the page, Delta Sharing, and schedule documents.
//!
//! Each request passes `http::guard`, which limits, authenticates and audits it. Each row leaves through
//! `access::Reader::release`, which filters and masks it.
//!
//! The modules form layers. Each uses only those in the rows below its own.
//!
//! | Modules | Job |
//! |---|---|
//! | `server` | Starts the listener, and the threads that poll the lake |
//! | `http` | Routes and their handlers |
//! | `cache`, `sharing` | The gold tables in memory, and the files that Delta Sharing hands out |
//! | `access`, `alerts`, `export`, `inbox` | Tokens, roles, filters and masks; alerts while no run is; schedule documents; posted telemetry |
//! | `clock`, `error`, `formats`, `journal`, `polling`, `refusal` | Parts that use no other module |

mod access;
mod alerts;
mod cache;
mod clock;
mod error;
pub mod export;
mod formats;
mod http;
mod inbox;
mod journal;
mod polling;
mod refusal;
mod server;
mod sharing;

pub use error::ServeError;
pub use server::Server;
