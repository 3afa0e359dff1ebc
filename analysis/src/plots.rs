//! What the pages' plots share.

use std::ops::Range;

use gatecast_forecast::html::{Colour, Points};

pub(crate) const MEASURED: Colour = (24, 26, 30);

/// Of the vertical axis. It includes zero, and is never empty.
pub(crate) fn range_of(series: &[(Colour, Points)]) -> Range<f64> {
    let values = || series.iter().flat_map(|(_, points)| points).map(|(_, value)| 1.05 * value);
    values().fold(0.0, f64::min)..values().fold(0.01, f64::max)
}
