//! Setting up, checking, maintaining and repairing a lake.

pub mod alerts;
pub mod check;
pub mod init;
pub(crate) mod maintain;
pub(crate) mod periodic;
pub mod repair;
pub mod status;
