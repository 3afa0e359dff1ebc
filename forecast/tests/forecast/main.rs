//! The crate as its callers see it.
#![allow(clippy::unwrap_used, clippy::panic)]

mod availability;
mod backtest;
mod batteries;
mod connections;
mod correction;
mod fleet;
mod losses;
mod market;
mod measure;
mod plant;
mod portfolio;
mod rules;
mod stoppages;
mod stored;
mod surroundings;
mod training;
mod weather;
mod world;
