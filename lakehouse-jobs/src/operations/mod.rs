//! Setting a lake up and keeping it well.

pub mod check;
pub mod init;
pub(crate) mod maintain;
pub mod repair;
pub mod status;
