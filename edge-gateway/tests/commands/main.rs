//! `gatecast-edge` as a site engineer uses it. `tests/interop` has the tests that need plant.
#![cfg(test)]

mod check;
mod interrogations;
mod point_lists;
mod site;
mod status;
