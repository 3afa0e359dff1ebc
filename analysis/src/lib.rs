//! Questions that are asked of the lake after the fact: [`sql`], [`compare`] and an owner's [`report`].
//!
//! This is the only crate that uses polars, and the 5-minute run never calls it. It serves the `gatecast` command of its
//! own release, and no other program.

pub mod compare;
mod error;
mod frames;
mod numbers;
mod plots;
pub mod report;
pub mod sql;

pub use error::{Error, Result};
