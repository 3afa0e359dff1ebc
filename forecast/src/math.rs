//! Arithmetic that every module needs.

/// `part ÷ whole`, or zero if `whole` is not above zero.
pub(crate) fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
