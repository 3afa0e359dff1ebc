//! A metric's value as a reading. Integers travel unsigned, so only the datatype tells −1 from 255.

use gatecast_wire::Quality;

use super::metrics::Sample;
use super::payload::Value;
use crate::config::Index;
use crate::numeric_text;
use crate::window::{Reading, show_reading};

pub(super) const UNSTATED: u32 = 0;
const INT8: u32 = 1;
const INT16: u32 = 2;
const INT32: u32 = 3;
const INT64: u32 = 4;
const UINT8: u32 = 5;
const UINT16: u32 = 6;
const UINT32: u32 = 7;
const UINT64: u32 = 8;
const FLOAT: u32 = 9;
const DOUBLE: u32 = 10;
pub(super) const BOOLEAN: u32 = 11;
const TEMPLATE: u32 = 19;
/// Arrays of the types from `INT8` to `DOUBLE`, in the same order.
const NUMBER_ARRAYS: std::ops::RangeInclusive<u32> = 22..=31;
const BOOLEAN_ARRAY: u32 = 32;
const STRING_ARRAY: u32 = 33;

/// Whether the value means nothing without its datatype.
pub(super) fn needs_datatype(value: &Value) -> bool {
    matches!(value, Value::Int(_) | Value::Long(_) | Value::Packed(_))
}

pub(super) fn reading(datatype: u32, value: &Value, index: &Index) -> Reading {
    match (value, &*index.0) {
        (Value::Packed(bytes), &[position]) => element(datatype, bytes, position),
        (_, [_, ..]) => Err(Quality::BadAddress),
        (Value::Int(bits), _) if datatype == INT64 => integer(INT32, (*bits).into()),
        (Value::Int(bits), _) => integer(datatype, (*bits).into()),
        (Value::Long(bits), _) => integer(datatype, *bits),
        (Value::Float(number), _) => Ok((*number).into()),
        (Value::Double(number), _) => Ok(*number),
        (Value::Boolean(flag), _) => Ok(f64::from(*flag)),
        (Value::Text(text), _) => numeric_text::reading(&String::from_utf8_lossy(text)),
        (Value::Packed(_) | Value::DataSet(_) | Value::Template(_), _) => Err(Quality::NotANumber),
    }
}

/// Nodes differ on whether a short negative number fills the upper bits, so those are dropped.
fn integer(datatype: u32, bits: u64) -> Reading {
    match datatype {
        INT8 => Ok((bits as i8).into()),
        INT16 => Ok((bits as i16).into()),
        INT32 => Ok((bits as i32).into()),
        INT64 => Ok(bits as i64 as f64),
        UINT8..=UINT64 => Ok(bits as f64),
        _ => Err(Quality::NotANumber),
    }
}

/// Arrays are little-endian.
fn element(datatype: u32, bytes: &[u8], position: usize) -> Reading {
    if datatype == BOOLEAN_ARRAY {
        // A count comes first, and then the bits, with the most significant first.
        let (count, bits) = bytes.split_first_chunk().ok_or(Quality::NotANumber)?;
        let byte = bits.get(position / 8).filter(|_| position < u32::from_le_bytes(*count) as usize);
        return Ok(f64::from((byte.ok_or(Quality::BadAddress)? >> (7 - position % 8)) & 1));
    }
    if datatype == STRING_ARRAY {
        let text = bytes.split_inclusive(|byte| *byte == 0).nth(position).ok_or(Quality::BadAddress)?;
        return numeric_text::reading(&String::from_utf8_lossy(text));
    }
    if !NUMBER_ARRAYS.contains(&datatype) {
        return Err(Quality::NotANumber);
    }
    let datatype = datatype - NUMBER_ARRAYS.start() + INT8;
    let width = match datatype {
        INT8 | UINT8 => 1,
        INT16 | UINT16 => 2,
        INT32 | UINT32 | FLOAT => 4,
        _ => 8,
    };
    let element = bytes.chunks_exact(width).nth(position).ok_or(Quality::BadAddress)?;
    let bits = element.iter().rev().fold(0, |bits, byte| (bits << 8) | u64::from(*byte));
    match datatype {
        FLOAT => Ok(f32::from_bits(bits as u32).into()),
        DOUBLE => Ok(f64::from_bits(bits)),
        _ => integer(datatype, bits),
    }
}

pub(super) fn may_be_template(sample: Sample<'_>) -> bool {
    matches!((sample.datatype, sample.value), (UNSTATED | TEMPLATE, None | Some(Value::Template(_))))
}

pub(super) fn is_array(datatype: u32) -> bool {
    (*NUMBER_ARRAYS.start()..=STRING_ARRAY).contains(&datatype)
}

/// Whether a metric of this type could hold a number, for one that has no value to judge by.
pub(super) fn is_number(datatype: u32) -> bool {
    (INT8..=BOOLEAN).contains(&datatype)
}

pub(super) fn describe(datatype: u32, value: &Value, index: &Index) -> String {
    match (value, reading(datatype, value, index)) {
        (_, Err(Quality::BadAddress)) => format!("no element at index {index}"),
        (Value::Text(text), _) => numeric_text::quoted(&String::from_utf8_lossy(text)),
        (_, Ok(number)) => show_reading(Ok(number)),
        _ if is_array(datatype) && index.is_scalar() => "an array: set index".to_owned(),
        (Value::Template(_), _) => "a template: name a member, as INSTANCE/MEMBER".to_owned(),
        _ => format!("a value of datatype {datatype}"),
    }
}
