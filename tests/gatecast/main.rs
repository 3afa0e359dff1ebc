//! The `gatecast` binary, run as a user runs it.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod demo;
mod exit_codes;
mod models;
mod support;
