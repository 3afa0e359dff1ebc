//! What traders take out: schedules, and any table's rows.

pub mod schedule;
pub mod show;
