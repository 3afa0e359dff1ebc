//! What sites do together: their errors correlate, they share connections, and they add up to portfolios.
//!
//! All of it is learned from the [`record`] of errors that training keeps with each site's model.

pub(crate) mod connection;
pub(crate) mod dependence;
pub(crate) mod distribution;
pub(crate) mod energy;
pub(crate) mod mean_correlation;
pub(crate) mod nearest;
pub(crate) mod portfolio;
pub(crate) mod record;
pub(crate) mod references;
