//! The crate as its callers see it.
#![allow(clippy::unwrap_used, clippy::panic)]

mod availability;
mod backtest;
mod correction;
mod market;
mod measure;
mod plant;
mod portfolio;
mod stored;
mod training;
mod weather;
mod world;
