//! From weather to a share of capacity, with no history.

pub(crate) mod snow;
pub(crate) mod solar;
pub(crate) mod sun;
#[cfg(test)]
mod tests;
pub(crate) mod wind;
