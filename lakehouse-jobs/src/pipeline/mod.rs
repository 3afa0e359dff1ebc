//! From bronze to the published forecast: the steps, what they read, and the record of what they published.

pub(crate) mod announced;
pub(crate) mod inputs;
pub(crate) mod models;
pub(crate) mod observed;
pub(crate) mod overrides;
pub(crate) mod preload;
pub(crate) mod recovery;
pub(crate) mod references;
pub mod settlement;
pub(crate) mod sources;
pub mod steps;
pub mod vintages;
pub(crate) mod weather;
