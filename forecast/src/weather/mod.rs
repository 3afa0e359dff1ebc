//! From weather runs as they arrive to one gap-free series for each weather model.
//!
//! [`fields`] reads and checks each point, [`grid`] interpolates each run onto a common time grid, and
//! [`merged`] combines the runs of one weather model. Throughout, NaN is a missing value.

pub(crate) mod fields;
pub(crate) mod further;
pub(crate) mod grid;
pub(crate) mod merged;
