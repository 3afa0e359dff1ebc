//! A gateway's account of its own health.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::topics::validate_id;
use crate::{MessageError, ResendAnswer, json};

/// Published retained, on connecting and then once a window. Times are by the gateway's clock.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub gateway_id: String,
    pub sent_at: DateTime<Utc>,
    pub started_at: DateTime<Utc>,
    /// The release of `gatecast-edge`.
    pub release: String,
    pub clock: ClockState,
    pub spool: SpoolStatus,
    pub last_receipt_at: Option<DateTime<Utc>>,
    pub devices: Vec<DeviceStatus>,
}

/// How far the gateway trusts its clock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClockState {
    /// The operating system says that a time source disciplines it.
    Synchronized,
    /// No time source confirms the clock, but nothing suggests that it is wrong.
    Unverified,
    /// It may be wrong, and batches are flagged.
    #[serde(other)]
    Doubtful,
}

impl ClockState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Synchronized => "synchronized",
            Self::Unverified => "unverified",
            Self::Doubtful => "doubtful",
        }
    }
}

impl fmt::Display for ClockState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The spool's backlog: the batches that have no receipt yet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SpoolStatus {
    pub batches: u64,
    pub bytes: u64,
    pub max_bytes: u64,
    /// How long an outage could last from now before the oldest batches go. Unknown until a window has closed.
    pub days_of_room: Option<f64>,
    /// Why the last batch could not be written, if it could not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_error: Option<String>,
}

/// One Modbus unit, OPC UA server or IEC 104 station.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceStatus {
    pub name: String,
    pub last_good_read_at: Option<DateTime<Utc>>,
    /// What is wrong now, if anything.
    pub error: Option<String>,
    pub points: u32,
    /// Points that have a usable value now.
    pub good_points: u32,
}

impl Heartbeat {
    pub fn encode(&self) -> Result<Vec<u8>, MessageError> {
        json::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, MessageError> {
        let heartbeat: Self = json::decode(bytes)?;
        validate_id(&heartbeat.gateway_id)?;
        Ok(heartbeat)
    }
}

/// A whole message on the heartbeat topic. Jobs of the first release read only its [`Heartbeat`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeartbeatMessage {
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
    #[serde(flatten)]
    pub spool_details: SpoolDetails,
}

/// What a spool holds besides its backlog.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SpoolDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<UnreadableFiles>,
    /// `None` from a gateway that is too old to resend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipted: Option<ReceiptedBatches>,
    /// The answers to the last requests that came.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resends: Vec<ResendAnswer>,
}

/// Files that the gateway cannot read or use. It keeps them, and tries them again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnreadableFiles {
    pub files: u64,
    /// The path of one of them, and what is wrong with it.
    pub error: String,
}

/// Batches that have their receipt, and are kept in case the jobs ask for them again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptedBatches {
    pub batches: u64,
    pub bytes: u64,
    pub keep_days: f64,
    /// The start of the earliest window among them.
    pub from: Option<DateTime<Utc>>,
}

impl HeartbeatMessage {
    pub fn new(heartbeat: Heartbeat, spool_details: SpoolDetails) -> Self {
        Self { heartbeat, spool_details }
    }

    pub fn encode(&self) -> Result<Vec<u8>, MessageError> {
        json::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, MessageError> {
        let message: Self = json::decode(bytes)?;
        validate_id(&message.heartbeat.gateway_id)?;
        Ok(message)
    }
}

impl SpoolDetails {
    pub fn new(
        unreadable: Option<UnreadableFiles>,
        receipted: ReceiptedBatches,
        resends: Vec<ResendAnswer>,
    ) -> Self {
        Self { unreadable, receipted: Some(receipted), resends }
    }
}

impl UnreadableFiles {
    pub fn new(files: u64, error: String) -> Self {
        Self { files, error }
    }
}

impl fmt::Display for UnreadableFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.files {
            1 => write!(f, "1 spool file cannot be used, and is kept: {}", self.error),
            files => write!(f, "{files} spool files cannot be used, and are kept; one is {}", self.error),
        }
    }
}

impl ReceiptedBatches {
    pub fn new(batches: u64, bytes: u64, keep_days: f64, from: Option<DateTime<Utc>>) -> Self {
        Self { batches, bytes, keep_days, from }
    }
}
