//! Getting data into bronze: gateways' batches, feeds, files, and weather.

pub mod broker;
pub(crate) mod feeds;
pub mod import;
mod rejected;
pub mod weather;
