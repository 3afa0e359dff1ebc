//! The fields of Sparkplug B's Protobuf messages that the gateway uses.
//!
//! Lists of messages stay as bytes and are decoded one at a time, which bounds both memory and nesting.

use prost::Message;
use prost::bytes::Bytes;

const MAX_PAYLOAD_BYTES: usize = 2 << 20;
pub(super) const MAX_TEMPLATE_DEPTH: usize = 8;
pub(super) const MAX_NAME_BYTES: usize = 1000;
/// Eclipse Tahu's mark for a payload whose body is another payload, compressed.
const COMPRESSED_UUID: &str = "SPBV1.0_COMPRESSED";

/// Each reads on from "a message".
#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("is over the limit of {} MiB", MAX_PAYLOAD_BYTES >> 20)]
    TooLarge,
    #[error("is not Sparkplug B")]
    Malformed(#[from] prost::DecodeError),
    #[error("is compressed (turn that off at the node)")]
    Compressed,
    #[error("has templates nested deeper than the limit of {MAX_TEMPLATE_DEPTH}")]
    TooDeep,
    #[error("has a metric name over the limit of {MAX_NAME_BYTES} bytes")]
    LongName,
    #[error("takes the device over the limit of {0} aliases")]
    TooManyAliases(usize),
    #[error("uses alias {0}, which stands for two metrics")]
    AmbiguousAlias(u64),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Payload {
    #[prost(uint64, optional, tag = "1")]
    pub timestamp_ms: Option<u64>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub metrics: Vec<Bytes>,
    #[prost(uint64, optional, tag = "3")]
    pub seq: Option<u64>,
    #[prost(string, optional, tag = "4")]
    pub uuid: Option<String>,
}

impl Payload {
    pub fn read(bytes: &Bytes) -> Result<Self, Unreadable> {
        if bytes.len() > MAX_PAYLOAD_BYTES {
            return Err(Unreadable::TooLarge);
        }
        let payload = Self::decode(bytes.clone())?;
        if payload.uuid.as_deref() == Some(COMPRESSED_UUID) {
            Err(Unreadable::Compressed)
        } else {
            Ok(payload)
        }
    }

    /// The number that pairs a node's death with its birth.
    pub fn bd_seq(&self) -> Option<u64> {
        let mut metrics = self.metrics.iter().filter_map(|bytes| Metric::decode(bytes.clone()).ok());
        match metrics.find(|metric| metric.name == "bdSeq")?.value? {
            Value::Int(number) => Some(number.into()),
            Value::Long(number) => Some(number),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Metric {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, optional, tag = "2")]
    pub alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp_ms: Option<u64>,
    /// 0 if it is left out.
    #[prost(uint32, tag = "4")]
    pub datatype: u32,
    #[prost(bool, tag = "5")]
    pub is_historical: bool,
    #[prost(bool, tag = "7")]
    pub is_null: bool,
    #[prost(message, optional, tag = "9")]
    pub properties: Option<PropertySet>,
    #[prost(oneof = "Value", tags = "10, 11, 12, 13, 14, 15, 16, 17, 18")]
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq, prost::Oneof)]
pub(super) enum Value {
    #[prost(uint32, tag = "10")]
    Int(u32),
    #[prost(uint64, tag = "11")]
    Long(u64),
    #[prost(float, tag = "12")]
    Float(f32),
    #[prost(double, tag = "13")]
    Double(f64),
    #[prost(bool, tag = "14")]
    Boolean(bool),
    /// As bytes, so that one text in another encoding does not cost the whole message.
    #[prost(bytes = "bytes", tag = "15")]
    Text(Bytes),
    #[prost(bytes = "bytes", tag = "16")]
    Packed(Bytes),
    #[prost(bytes = "bytes", tag = "17")]
    DataSet(Bytes),
    #[prost(message, tag = "18")]
    Template(Template),
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Template {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub metrics: Vec<Bytes>,
    #[prost(bool, tag = "5")]
    pub is_definition: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct PropertySet {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub keys: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub values: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct PropertyValue {
    #[prost(bool, tag = "2")]
    pub is_null: bool,
    #[prost(uint32, optional, tag = "3")]
    pub int_value: Option<u32>,
    #[prost(uint64, optional, tag = "4")]
    pub long_value: Option<u64>,
}
