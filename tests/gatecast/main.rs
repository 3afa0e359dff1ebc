//! The `gatecast` binary, run as a user runs it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod access;
mod alerts;
mod api;
mod audit;
mod before_gatecast;
mod blending;
mod catalog;
mod compare;
mod demo;
mod entries;
mod exit_codes;
mod exports;
#[allow(dead_code, reason = "the readers' tests use the other faults")]
#[path = "../../intake/tests/intake/fake_open_meteo.rs"]
mod fake_open_meteo;
mod field_files;
mod fleet_desk;
mod fleets;
mod import;
mod init;
mod is_it_better;
mod layout;
mod lineage;
mod master_data;
mod models;
mod open_outages;
mod own_data;
mod owners_report;
mod posted;
mod prices_and_plans;
#[path = "../release-1/support/mod.rs"]
mod release;
mod release_lake;
mod release_paths;
mod release_surface;
mod removed;
mod repair;
mod resend;
mod served;
mod sharing;
mod sql;
mod start;
mod support;
mod traded_fleet;
mod trades_and_bids;
mod vendors_files;
mod weather;
