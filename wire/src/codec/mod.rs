//! The bytes of a batch, version 1. All integers are little-endian.
//!
//! ```text
//! header   "GCB", version u8, CRC-32 of everything after it u32,
//!          epoch i64, sequence i64, window start and end i64 (µs since 1970), flags u8,
//!          points u32, names bytes u32, gaps bytes u32, id bytes u8, gateway id
//! body     one zstd frame: names joined by '\n', gaps as JSON (or nothing), then columns:
//!          asset u16, signal u16 (indexes into names), coverage u16, quality u8, present u8, decimals u8,
//!          and 8 byte planes of zigzag i64: every mean, then every min, max and last
//! ```
//!
//! A value is `integer / 10^decimals`, so NaN and infinity cannot be written. Byte planes put the integers' many
//! zero bytes side by side, where they compress to nothing. The header fixes the body's size, so every limit is
//! checked before anything is decompressed.

mod decode;
mod encode;

pub use decode::DecodeError;
pub use encode::EncodeError;

/// What one batch may hold. Both `encode` and `decode` refuse more.
pub mod limits {
    /// Encoded size.
    pub const MAX_BATCH_BYTES: usize = 1 << 20;
    /// Size of the body once decompressed.
    pub const MAX_BODY_BYTES: usize = 4 << 20;
    pub const MAX_POINTS: usize = 20_000;
    pub const MAX_GAPS: usize = 256;
    /// Length of an asset id or signal name, which may not be empty or hold control characters.
    pub const MAX_NAME_BYTES: usize = 128;
    /// Values are smaller than this in magnitude.
    pub const MAX_VALUE: f64 = 1e15;
    /// Length of a window.
    pub const MAX_WINDOW_SECONDS: i64 = 3600;

    /// Whether `name` can be an asset id or signal name.
    pub fn is_valid_name(name: &str) -> bool {
        (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
    }
}

const MAGIC: &[u8; 3] = b"GCB";
const VERSION: u8 = 1;
const CHECKSUM: std::ops::Range<usize> = 4..8;
const CLOCK_DOUBTFUL: u8 = 1;
const BYTES_PER_POINT: usize = 3 * 2 + 3 + 4 * 8;
const COVERAGE_STEPS: f64 = 10_000.0;
const POWERS_OF_TEN: [f64; 13] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12];
/// 1970 to 9999, which every reader of the lake can show.
const TIME_RANGE_MICROS: std::ops::Range<i64> = 0..253_402_300_800_000_000;

fn is_valid_window(start_micros: i64, end_micros: i64) -> bool {
    TIME_RANGE_MICROS.contains(&start_micros)
        && TIME_RANGE_MICROS.contains(&end_micros)
        && (1..=limits::MAX_WINDOW_SECONDS * 1_000_000).contains(&(end_micros - start_micros))
}
