//! A message as JSON, and a JSON value as a reading.

use gatecast_wire::Quality;
use serde_json::Value;

use crate::numeric_text;
use crate::window::Reading;

const MAX_DOCUMENT_BYTES: usize = 256 << 10;
/// JSON has no such numbers, but Python and C write them. Longer spellings come first.
const NOT_FINITE: [&str; 7] = ["-Infinity", "Infinity", "NaN", "-nan", "nan", "-inf", "inf"];

/// The error reads on from "a message".
pub(super) fn parse(bytes: &[u8]) -> Result<Value, String> {
    if bytes.len() > MAX_DOCUMENT_BYTES {
        return Err(format!("is over the limit of {} KiB", MAX_DOCUMENT_BYTES >> 10));
    }
    // A unit such as °C in another encoding should not cost the numbers beside it.
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\0');
    serde_json::from_str(text)
        .or_else(|error| serde_json::from_str(&quote_not_finite(text)).map_err(|_| error))
        .map_err(|error| format!("is not JSON ({error})"))
}

fn quote_not_finite(mut rest: &str) -> String {
    let (mut mended, mut in_string, mut is_escaped) = (String::new(), false, false);
    while let Some(next) = rest.chars().next() {
        let word = NOT_FINITE.iter().find(|word| !in_string && rest.starts_with(**word));
        match word {
            Some(_) => mended.push_str("\"NaN\""),
            None => mended.push(next),
        }
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        rest = &rest[word.map_or(next.len_utf8(), |word| word.len())..];
    }
    mended
}

pub(super) fn reading(value: &Value) -> Reading {
    match value {
        Value::Null => Err(Quality::NotAvailable),
        Value::Bool(flag) => Ok(f64::from(*flag)),
        Value::Number(number) => number.as_f64().ok_or(Quality::NotANumber),
        Value::String(text) => numeric_text::reading(text),
        Value::Array(_) | Value::Object(_) => Err(Quality::NotANumber),
    }
}

pub(super) fn describe(value: &Value) -> String {
    numeric_text::shortened(&value.to_string())
}
