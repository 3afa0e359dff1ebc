//! A site's recent forecast errors, kept with its model so that portfolios can measure how sites correlate.

use serde::{Deserialize, Serialize};

use crate::time::HOUR_S;

/// Errors are kept at multiples of this from the Unix epoch, so that those of all sites line up.
pub(crate) const TRACE_STEP_S: i64 = 3 * HOUR_S;
/// 60 days.
pub(crate) const TRACE_STEPS: i64 = 480;
/// The leads at which errors are kept. Between them the correlation is interpolated.
pub(crate) const TRACE_LEADS_H: [i64; 2] = [0, 6];
/// Errors are stored in this fraction of their expected size, so one byte holds up to five times that size.
const UNIT: f64 = 1.0 / 24.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ErrorTrace {
    /// In [`TRACE_STEP_S`] from the Unix epoch.
    pub first_step: i64,
    /// By step and lead.
    pub errors: Vec<[i8; TRACE_LEADS_H.len()]>,
}

impl ErrorTrace {
    pub const UNKNOWN: i8 = 0;

    /// Rounds away from zero, so that no error becomes [`Self::UNKNOWN`].
    pub fn quantise(error: f64, expected_error: f64) -> i8 {
        let units = error / expected_error / UNIT;
        units.abs().ceil().max(1.0).copysign(units) as i8
    }

    pub fn end_step(&self) -> i64 {
        self.first_step.saturating_add(self.errors.len() as i64)
    }

    /// Each step that has an error at `TRACE_LEADS_H[lead]`, with that error.
    pub fn known(&self, lead: usize) -> impl Iterator<Item = (i64, f64)> {
        let errors = (self.first_step..).zip(&self.errors).map(move |(step, errors)| (step, errors[lead]));
        errors.filter(|(_, error)| *error != Self::UNKNOWN).map(|(step, error)| (step, f64::from(error)))
    }
}
