//! Asking a gateway for batches that already had their receipt, as after the lake was restored from a backup.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::topics::validate_id;
use crate::{MessageError, Receipt, json};

/// Asks for every batch whose window overlaps `[from, to)`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResendRequest {
    /// Random, so that a lake restored from a backup does not reuse an id. A gateway acts on each id once.
    pub id: u64,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}

impl ResendRequest {
    /// The most that one message carries. The answers must fit in a heartbeat.
    pub const MAX_PER_MESSAGE: usize = 8;
    /// Ids up to this stay exact in JSON readers that hold every number as a double.
    pub const MAX_ID: u64 = (1 << 53) - 1;

    pub fn new(id: u64, from: DateTime<Utc>, to: DateTime<Utc>) -> Self {
        Self { id, from, to }
    }
}

/// A gateway's confirmation that the requested batches are back in its backlog.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResendAnswer {
    pub id: u64,
    /// How many batches of the span it holds.
    pub batches: u64,
    /// The part of the requested span that it no longer has, from the first missing moment to the last.
    pub missing: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

impl ResendAnswer {
    pub fn new(id: u64, batches: u64, missing: Option<(DateTime<Utc>, DateTime<Utc>)>) -> Self {
        Self { id, batches, missing }
    }
}

/// A whole message on the receipt topic. A gateway that is too old to resend reads only its [`Receipt`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptMessage {
    #[serde(flatten)]
    pub receipt: Receipt,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resend: Vec<ResendRequest>,
}

impl ReceiptMessage {
    /// A receipt that names no batch, and carries requests.
    pub fn asking(gateway_id: &str, resend: Vec<ResendRequest>) -> Self {
        let receipt = Receipt { gateway_id: gateway_id.to_owned(), batches: Vec::new(), rejection: None };
        Self { receipt, resend }
    }

    pub fn encode(&self) -> Result<Vec<u8>, MessageError> {
        json::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, MessageError> {
        let message: Self = json::decode(bytes)?;
        validate_id(&message.receipt.gateway_id)?;
        Ok(message)
    }
}
