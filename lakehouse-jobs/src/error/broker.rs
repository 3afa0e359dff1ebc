use std::time::Duration;

use gatecast_wire::topics;

pub(crate) const PATIENCE: Duration = Duration::from_secs(4);

/// Why the broker could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BrokerError {
    #[error(transparent)]
    Config(#[from] gatecast_wire::BrokerError),
    #[error("no connection to the broker at {address}: {cause}")]
    Connection { address: String, cause: String },
    #[error("the broker at {address} refused {what} ({reason}): check its ACL")]
    Refused { address: String, what: &'static str, reason: String },
    #[error("the broker at {address} acknowledged the marker, but did not deliver it within {} s: it is \
        overloaded, or its ACL does not let this client read {}", PATIENCE.as_secs(), topics::MARKER)]
    Silent { address: String },
    #[error("the broker at {address} did not answer within {} s: {cause}", PATIENCE.as_secs())]
    Unanswered { address: String, cause: &'static str },
    #[error(transparent)]
    Receipt(#[from] gatecast_wire::MessageError),
}
