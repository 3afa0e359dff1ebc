//! How much of a forecast row lacks an input, and from what share readers are warned.

use gatecast_forecast::Basis;

/// Of a portfolio's capacity. `desk/page/words.js` has the same.
pub const WARNED_DEGRADED_SHARE: f64 = 0.05;

/// Rows of the first release have no share, and count in full if their basis lacks anything.
pub(crate) fn degraded_share(stored: Option<f64>, basis: &str) -> f64 {
    stored.unwrap_or_else(|| f64::from(basis != Basis::Corrected.as_str()))
}

pub(crate) fn is_warned(degraded_share: f64) -> bool {
    degraded_share >= WARNED_DEGRADED_SHARE
}
