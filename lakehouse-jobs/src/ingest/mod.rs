//! Getting data into bronze: gateways' batches, files, and weather.

pub mod broker;
pub mod import;
pub mod weather;
