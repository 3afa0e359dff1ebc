//! Adapters that read telemetry from where it already is: a folder, Kafka or PostgreSQL.
//!
//! An adapter is given the position that the lake has, and hands out batches from there on. Each batch says what the
//! position is once it has landed. Adapters know nothing of the lake, and only the jobs use them.

pub mod folder;
pub mod kafka;
pub mod postgres;

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
pub use rustls::ClientConfig as Tls;

pub use crate::telemetry::{LiveReader, Part, Quantity, Sample, Sampling};

/// Named numbers, whose meaning is each adapter's own.
pub type Position = BTreeMap<String, i64>;

/// One micro-batch.
#[derive(Debug, Default)]
pub struct Batch {
    /// Each with the name of its file or partition. Later parts prevail.
    pub parts: Vec<(String, Part)>,
    /// Files of which nothing can be used.
    pub bad_files: Vec<BadFile>,
    /// What is gone from the source, and never landed.
    pub gaps: Vec<String>,
    /// What failed, and will be tried again.
    pub failures: Vec<String>,
    /// `None` leaves it as it is.
    pub position: Option<Position>,
    /// The files or records that are left, where the source can tell.
    pub waiting: Option<i64>,
    pub is_last: bool,
    /// It only looks again at what was read before, so the newest records are still to come.
    pub is_look_back: bool,
}

#[derive(Debug)]
pub struct BadFile {
    pub name: String,
    pub reason: String,
    /// Differs once the file does.
    pub version: String,
}

/// Whoever takes the batches has gone.
#[derive(Debug)]
pub struct Closed;

/// Where an adapter's batches go.
pub trait Outlet {
    /// Waits until the batch is taken.
    fn deliver(&mut self, batch: Batch) -> Result<(), Closed>;
    /// Says that a long read is getting on.
    fn keep_alive(&mut self) {}
}

#[derive(Debug, thiserror::Error)]
pub enum FeedError {
    #[error("{0}")]
    Source(String),
    #[error("it was stopped")]
    Closed,
}

impl From<Closed> for FeedError {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

/// What every adapter is given.
#[derive(Debug)]
pub struct Request {
    pub reader: LiveReader,
    pub position: Position,
    /// About how many records make a micro-batch.
    pub max_records: usize,
    /// The longest wait for the source.
    pub timeout: std::time::Duration,
    /// By the true clock.
    pub now: DateTime<Utc>,
}

/// A positive number that stands for the text.
fn digest(text: impl AsRef<[u8]>) -> i64 {
    let bytes = <sha2::Sha256 as sha2::Digest>::digest(text);
    bytes.iter().take(7).fold(1, |sum, byte| sum << 8 | i64::from(*byte))
}

/// An error with its causes, which these libraries leave out of their messages.
fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

fn runtime() -> Result<tokio::runtime::Runtime, FeedError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| FeedError::Source(format!("cannot start a thread: {error}")))
}

/// Waits for one exchange with a server.
fn within<T, E: std::error::Error>(
    runtime: &tokio::runtime::Runtime,
    timeout: std::time::Duration,
    exchange: impl Future<Output = Result<T, E>>,
) -> Result<T, FeedError> {
    match runtime.block_on(async { tokio::time::timeout(timeout, exchange).await }) {
        Ok(done) => done.map_err(|error| FeedError::Source(with_causes(&error))),
        Err(_) => Err(FeedError::Source(format!("no answer within {timeout:?}"))),
    }
}
