//! The jobs on real Delta tables, fed by a queue that the tests control.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod backlog;
mod base;
mod batteries;
mod broker_check;
mod config;
mod config_reload;
mod damage;
mod definitions;
mod faults;
mod file_faults;
mod final_meters;
mod fleet_backtests;
mod fleet_config;
mod fleet_sheets;
mod fleets;
mod folder_feeds;
mod forecasts;
mod gate_scores;
mod gateways;
mod heavy;
mod imports;
mod landing;
mod lineage;
mod maintenance;
mod manual;
mod measurements;
mod other_writers;
mod periodic;
mod repair;
mod resend;
mod schedules;
mod scores;
mod shared_clock;
mod silent_broker;
mod status;
mod stuck_meters;
mod support;
mod surroundings;
mod vintages;
mod wrong_clock;
