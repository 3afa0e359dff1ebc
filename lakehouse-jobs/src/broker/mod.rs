//! From the broker to bronze.
//!
//! The broker is a pipe: it may drop what it has acknowledged, and deliver the rest twice. Only a receipt
//! lets a gateway forget a batch, and a receipt is sent only once the batch is committed.

mod heartbeats;
mod inbox;
mod land;

pub use inbox::BrokerError;
pub(crate) use inbox::{Inbox, SILENCE_LIMIT};
pub(crate) use land::{land, reread_rejected};

use std::time::Duration;

use bytes::Bytes;
use gatecast_wire::Receipt;

/// A message as the broker delivered it.
#[derive(Clone, Debug)]
pub struct Message {
    pub topic: String,
    pub payload: Bytes,
}

/// Part of the queue.
#[derive(Debug, Default)]
pub struct Delivery {
    pub messages: Vec<Message>,
    /// A limit ended this delivery, and not the end of the queue.
    pub more: bool,
}

/// Where a run gets its batches. Fault tests put their own queue here.
pub trait Queue {
    /// What is queued now, up to the limits.
    fn take(&mut self, max_messages: usize, max_bytes: u64) -> Result<Delivery, BrokerError>;
    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError>;
    /// Whether a batch is queued, or arrives within `patience`.
    fn wait(&mut self, patience: Duration) -> Result<bool, BrokerError>;
}
