//! Who may read, who did, and where a number came from.

pub mod audit;
pub mod lineage;
pub mod tokens;
