//! The lake's tables, and the jobs that fill them.
//!
//! [`run`] is the 5-minute path. [`tables`] declares every schema, and [`steps`] how each table is made.
//!
//! The source is in layers, and each uses only those before it:
//!
//! | Layer | Holds |
//! |---|---|
//! | `tables`, `config`, `job` and the other single files | What every job needs |
//! | `ingest` | Getting data in: [`broker`], feeds, [`import`], [`weather`] |
//! | `pipeline` | [`steps`], [`vintages`], and what money is worked out from |
//! | `heavy`, `trading` | Training, backtests and rebuilds; the desk's entries, [`schedule`], [`show`] and publishing to Kafka |
//! | `governance` | [`audit`], [`tokens`], [`lineage`] |
//! | `operations` | [`init`], [`check`], [`status`], alerts, [`maintain`], [`repair`] |
//! | `run`, `runner` | One run, and when to start one. `leadership` decides which process does |

mod background;
pub mod clock;
pub mod config;
mod error;
mod flow;
mod governance;
pub mod heavy;
mod ingest;
mod job;
mod leadership;
mod operations;
mod pipeline;
mod run;
mod runner;
pub mod tables;
mod trading;
mod trigger;
mod whole_file;

/// Reading the lake's tables.
pub mod lake {
    #[doc(hidden)]
    pub use gatecast_lake::joined;
    pub use gatecast_lake::{
        BadFile, Blob, Bounds, Column, Filter, Lake, LakeError, Location, Portion, Region, Row, Snapshot,
        Span, StoredFile, Table, TableDef, Text, Time, if_exists,
    };
}

pub use config::Config;
pub use error::{Error, Result};
pub use governance::{audit, lineage, tokens};
#[doc(hidden)]
pub use ingest::feeds::posted;
pub use ingest::{broker, import, weather};
#[doc(hidden)]
pub use job::catching_panic;
pub use job::{FeedCounts, Job, Report};
#[doc(hidden)]
pub use leadership::Leader;
#[doc(hidden)]
pub use operations::alerts;
pub use operations::maintain::{Maintained, maintain};
#[doc(hidden)]
pub use operations::periodic::Periodic;
pub use operations::{check, init, repair, status};
pub use pipeline::inputs::outages_in_force;
pub use pipeline::steps::base::prepare_base;
pub use pipeline::vintages::whose::Whose;
#[doc(hidden)]
pub use pipeline::{
    inputs::outage_changes, overrides::last_overrides, settlement, sources::source_forecasts,
};
pub use pipeline::{steps, vintages};
pub use run::run;
pub use runner::Runner;
#[doc(hidden)]
pub use runner::Service;
#[doc(hidden)]
pub use trading::entries;
pub use trading::{schedule, show};
pub use trigger::{Trigger, UnknownTrigger};
pub use whole_file::stage;
