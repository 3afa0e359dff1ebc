//! Numbers that a device holds as text.

use gatecast_files::number;
use gatecast_wire::Quality;

use crate::window::Reading;

const MAX_SHOWN_CHARS: usize = 60;

/// A lone point is always the decimal mark. `1,234` could be either of two numbers, so it is neither.
pub(crate) fn reading(text: &str) -> Reading {
    // A PLC pads its strings with spaces or zero bytes.
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    if let Ok(value) = text.parse::<f64>() {
        return if value.is_finite() { Ok(value) } else { Err(Quality::NotANumber) };
    }
    if let Ok(flag) = text.to_ascii_lowercase().parse::<bool>() {
        return Ok(f64::from(flag));
    }
    number::parse(text, None).map_err(|_| Quality::NotANumber)?.ok_or(Quality::NotAvailable)
}

/// The start of a device's text, in quotes, for `probe` and `browse`.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", shortened(text))
}

pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
