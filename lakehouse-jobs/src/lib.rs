//! The Delta lake, its tables, and the jobs that fill them.
//!
//! [`run`] is the 5-minute path. [`tables`] declares every schema, and [`steps`] how each table is made.

pub mod audit;
pub mod broker;
pub mod check;
pub mod clock;
pub mod config;
mod error;
pub mod heavy;
pub mod import;
pub mod init;
mod inputs;
mod job;
pub mod lake;
pub mod lineage;
mod maintain;
mod models;
pub mod repair;
mod run;
pub mod schedule;
pub mod show;
pub mod status;
pub mod steps;
pub mod tables;
pub mod tokens;
mod trigger;
pub mod vintages;
pub mod weather;
mod whole_file;
mod whose;

pub use config::Config;
pub use error::{Error, Result};
pub use inputs::outages_in_force;
pub use job::{Job, Report};
pub use maintain::{Maintained, maintain};
pub use run::run;
pub use trigger::{Runner, Trigger, UnknownTrigger};
pub use whole_file::stage;
pub use whose::Whose;
