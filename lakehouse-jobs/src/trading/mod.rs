//! What traders take out: schedules, and any table's rows.

mod publish;
pub mod schedule;
pub mod show;
