//! The lake on a real folder, with two tables of its own.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod change_feed;
mod following;
mod leases;
mod other_writers;
mod support;
mod upkeep;
mod writing;
