//! The crate as its callers see it.
#![allow(clippy::unwrap_used, clippy::panic)]

mod availability;
mod backtest;
mod correction;
mod market;
mod measure;
mod plant;
mod portfolio;
mod stoppages;
mod stored;
mod surroundings;
mod training;
mod weather;
mod world;
