//! What gateways and jobs say to each other over MQTT. `docs/wire.md` gives the byte layouts.
//!
//! A gateway publishes each [`Batch`] at QoS 1 and keeps it until a [`Receipt`] names it. A consumer must:
//!
//! - receipt a batch only once it is committed, and receipt a duplicate again, since the first receipt may be lost;
//! - not receipt a batch that fails with [`DecodeError::TooNew`], so that it is still there after an upgrade;
//! - keep draining for a second or so after sending receipts. A receipt tells the gateway that the consumer is
//!   there: it answers at once with whatever the broker dropped, and with the next part of its backlog.
//!
//! Each gateway also keeps a retained [`Heartbeat`] on the broker, published at QoS 0 so that it is never queued.
//! A consumer that has lost batches asks for them again with a [`ResendRequest`], which a heartbeat answers.

mod batch;
mod broker;
mod codec;
mod heartbeat;
mod json;
mod receipt;
mod resend;
pub mod signals;
pub mod topics;

pub use batch::{Batch, BatchId, Gap, GapCause, Point, Quality};
pub use broker::{BrokerConfig, BrokerError, BrokerUrl, Secret, SecretError, client_tls};
pub use codec::{DecodeError, EncodeError, limits};
pub use heartbeat::{
    ClockState, DeviceStatus, Heartbeat, HeartbeatMessage, ReceiptedBatches, SpoolDetails, SpoolStatus,
    UnreadableFiles,
};
pub use json::MessageError;
pub use receipt::Receipt;
pub use resend::{ReceiptMessage, ResendAnswer, ResendRequest};
