//! Receipts, by which the consumer tells a gateway that its batches are committed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::topics::validate_id;
use crate::{BatchId, MessageError, json};

/// Keeps a receipt under 10 KiB, which any broker passes.
const BATCHES_PER_RECEIPT: usize = 200;

/// Lets one gateway stop sending the batches that it names. Publish it at QoS 1, not retained.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    pub gateway_id: String,
    /// The epoch and sequence of each batch.
    pub batches: Vec<(i64, i64)>,
    /// Why some of this gateway's batches were set aside instead of landing. They may be deleted all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
}

impl Receipt {
    /// Groups batch ids by gateway, into receipts that are each small enough to publish.
    pub fn for_batches<'a>(ids: impl IntoIterator<Item = &'a BatchId>) -> Vec<Self> {
        let mut by_gateway = BTreeMap::<&str, Vec<_>>::new();
        for id in ids {
            by_gateway.entry(&id.gateway_id).or_default().push((id.epoch, id.sequence));
        }
        let mut receipts = Vec::new();
        for (gateway_id, batches) in by_gateway {
            let receipt = |chunk: &[_]| Self {
                gateway_id: gateway_id.to_owned(),
                batches: chunk.to_vec(),
                rejection: None,
            };
            receipts.extend(batches.chunks(BATCHES_PER_RECEIPT).map(receipt));
        }
        receipts
    }

    pub fn encode(&self) -> Result<Vec<u8>, MessageError> {
        json::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, MessageError> {
        let receipt: Self = json::decode(bytes)?;
        validate_id(&receipt.gateway_id)?;
        Ok(receipt)
    }
}
