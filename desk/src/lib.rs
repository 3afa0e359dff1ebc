//! The read side of Gatecast: the HTTP API, the page, Delta Sharing, and schedule documents.
//!
//! `board` keeps gold in memory. Each request passes `http::guard`, which limits, authenticates and audits it,
//! and each row leaves through `access::Reader::release`, which filters and masks it.

mod access;
mod board;
pub mod export;
mod formats;
mod http;
mod journal;
mod page;
mod server;
mod sharing;

pub use server::{ServeError, Server};
