//! From the broker to bronze.
//!
//! The broker is a pipe: it may drop what it has acknowledged, and deliver the rest twice. Only a receipt
//! lets a gateway stop sending a batch, and a receipt is sent only once the batch is committed.

mod diagnosis;
mod heartbeats;
mod inbox;
mod land;
pub mod resend;
mod session;

pub(crate) use inbox::Inbox;
pub(crate) use land::{land, land_readings, reread_rejected};
pub(crate) use session::Session;

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use gatecast_wire::{Receipt, ReceiptMessage};

pub use crate::error::BrokerError;
use crate::job::Job;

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

/// What a broker held when the jobs connected to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Retained {
    /// The gateways of which it had a heartbeat or a batch.
    pub gateway_ids: HashSet<String>,
    /// It still had the jobs' session, and so has not lost its state.
    pub session_was_kept: bool,
}

impl Retained {
    pub fn new(gateway_ids: HashSet<String>, session_was_kept: bool) -> Self {
        Self { gateway_ids, session_was_kept }
    }
}

/// Where a run gets its batches. Fault tests put their own queue here.
pub trait Queue {
    /// What is queued now, up to the limits.
    fn take(&mut self, max_messages: usize, max_bytes: u64) -> Result<Delivery, BrokerError>;
    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError>;
    /// Whether a batch is queued, or arrives within `patience`.
    fn wait(&mut self, patience: Duration) -> Result<bool, BrokerError>;
    /// Sends requests to a gateway. By default they go nowhere, and stay pending.
    fn request_resend(&mut self, _message: &ReceiptMessage) -> Result<(), BrokerError> {
        Ok(())
    }
    /// What the broker held on connecting. It is returned once, after the queue has been drained.
    fn retained(&mut self) -> Option<Retained> {
        None
    }
}

/// Retires gateways and sends the pending requests to resend. True if batches are likely to come in answer.
/// A failure is one of the job's problems, and stops nothing else.
pub(crate) fn tend_gateways(job: &Job, queue: &mut dyn Queue) -> bool {
    let retained = queue.retained();
    if let Err(error) = job.retrying(|| heartbeats::retire(job, retained.as_ref())) {
        job.problem(error);
    }
    resend::deliver(job, queue).unwrap_or_else(|error| {
        job.problem(error);
        false
    })
}
