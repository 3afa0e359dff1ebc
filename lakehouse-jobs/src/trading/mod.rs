//! What traders take out and put in: schedules, any table's rows, and entries.

pub mod entries;
mod publish;
pub mod schedule;
pub mod show;
