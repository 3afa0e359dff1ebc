//! Scores forecasts against what was measured, and presents the scores.

pub(crate) mod errors;
pub(crate) mod fleet;
pub(crate) mod report;
pub(crate) mod scorecard;
