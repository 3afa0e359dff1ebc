//! `gatecast-edge` as a site engineer uses it. `tests/interop` has the tests that need plant.
#![cfg(test)]

mod check;
mod completions;
mod interrogations;
mod modbus_quirks;
mod mqtt_config;
mod point_lists;
#[path = "../../../tests/release-1/support/mod.rs"]
mod release;
mod release_spool;
mod release_surface;
mod site;
mod status;
