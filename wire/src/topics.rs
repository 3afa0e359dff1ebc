//! MQTT topics. Each ends in the gateway's id, so a Mosquitto ACL confines a gateway to its own:
//!
//! ```text
//! pattern write gatecast/v1/batch/%u
//! pattern write gatecast/v1/heartbeat/%u
//! pattern read  gatecast/v1/receipt/%u
//! ```

const PREFIX: &str = "gatecast/v1/";
const MAX_ID_BYTES: usize = 64;

/// Matches every gateway's batches, and [`MARKER`].
pub const BATCH_FILTER: &str = "gatecast/v1/batch/+";
/// Matches every gateway's heartbeat.
pub const HEARTBEAT_FILTER: &str = "gatecast/v1/heartbeat/+";
/// Where a consumer publishes a nonce to find the end of its queue. No gateway id starts with `_`.
pub const MARKER: &str = "gatecast/v1/batch/_marker";

/// What a topic carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Batch,
    Receipt,
    Heartbeat,
}

/// A gateway id that cannot be one level of a topic.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a gateway id: use 1 to {MAX_ID_BYTES} letters, digits, '-', '_' or '.', starting with a letter or digit"
)]
pub struct InvalidId(pub String);

/// Checks that `id` is safe as a topic level, a client id and a user name.
pub fn validate_id(id: &str) -> Result<(), InvalidId> {
    let valid = id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
    if valid { Ok(()) } else { Err(InvalidId(id.to_owned())) }
}

/// Where a gateway publishes its batches.
pub fn batch(gateway_id: &str) -> String {
    format!("{PREFIX}batch/{gateway_id}")
}

/// Where a gateway listens for receipts.
pub fn receipt(gateway_id: &str) -> String {
    format!("{PREFIX}receipt/{gateway_id}")
}

/// Where a gateway keeps its retained heartbeat.
pub fn heartbeat(gateway_id: &str) -> String {
    format!("{PREFIX}heartbeat/{gateway_id}")
}

/// The kind and gateway id of a topic. `None` for anything else, [`MARKER`] included.
pub fn parse(topic: &str) -> Option<(Kind, &str)> {
    let (kind, id) = topic.strip_prefix(PREFIX)?.split_once('/')?;
    let kind = match kind {
        "batch" => Kind::Batch,
        "receipt" => Kind::Receipt,
        "heartbeat" => Kind::Heartbeat,
        _ => return None,
    };
    validate_id(id).ok().map(|()| (kind, id))
}
