//! What sites do together: they share connections, and add up to portfolios as far as their errors correlate.

pub(crate) mod connection;
pub(crate) mod dependence;
pub(crate) mod mean_correlation;
pub(crate) mod portfolio;
