//! The envelope of receipts and heartbeats: a JSON object with a `version`. Readers ignore unknown fields, so
//! adding one needs no new version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::topics::InvalidId;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 256 << 10;

/// Why a receipt or heartbeat cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum MessageError {
    #[error("the message has {0} bytes; the limit is {MAX_BYTES}")]
    TooLarge(usize),
    #[error("message format {version} is newer than this release reads ({VERSION}): upgrade Gatecast")]
    TooNew { version: u32 },
    #[error(transparent)]
    GatewayId(#[from] InvalidId),
    #[error("malformed message: {0}")]
    Malformed(#[from] serde_json::Error),
}

pub(crate) fn encode<T: Serialize>(message: &T) -> Result<Vec<u8>, MessageError> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        message: &'a T,
    }
    let bytes = serde_json::to_vec(&Versioned { version: VERSION, message })?;
    if bytes.len() > MAX_BYTES { Err(MessageError::TooLarge(bytes.len())) } else { Ok(bytes) }
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, MessageError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    if bytes.len() > MAX_BYTES {
        return Err(MessageError::TooLarge(bytes.len()));
    }
    match serde_json::from_slice(bytes)? {
        Versioned { version } if version > VERSION => Err(MessageError::TooNew { version }),
        _ => Ok(serde_json::from_slice(bytes)?),
    }
}
