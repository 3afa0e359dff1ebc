use std::collections::HashMap;

use super::limits::*;
use super::*;
use crate::topics::{InvalidId, validate_id};
use crate::{Batch, Point};

const ZSTD_LEVEL: i32 = 3;

/// A batch that no decoder would accept.
#[derive(Debug, thiserror::Error)]
pub enum EncodeError {
    #[error("the batch has {found} {what}; the limit is {limit}")]
    TooLarge { what: &'static str, found: usize, limit: usize },
    #[error(transparent)]
    GatewayId(#[from] InvalidId),
    #[error("the epoch must be positive and the sequence not negative")]
    Numbering,
    #[error("the window must last up to {MAX_WINDOW_SECONDS} s, between 1970 and 9999")]
    Window,
    #[error("{0:?} is not a name: use 1 to {MAX_NAME_BYTES} bytes with no control characters")]
    Name(String),
    #[error("{asset_id} {signal}: values must be finite and below {MAX_VALUE:e}, and coverage from 0 to 1")]
    Value { asset_id: String, signal: String },
    #[error("cannot write the gaps: {0}")]
    Gaps(#[from] serde_json::Error),
    #[error("cannot compress: {0}")]
    Compress(#[from] std::io::Error),
}

impl Batch {
    /// The bytes to spool and publish.
    pub fn encode(&self) -> Result<Vec<u8>, EncodeError> {
        validate_id(&self.id.gateway_id)?;
        if self.id.epoch <= 0 || self.id.sequence < 0 {
            return Err(EncodeError::Numbering);
        }
        let (start, end) = (self.window_start.timestamp_micros(), self.window_end.timestamp_micros());
        if !is_valid_window(start, end) {
            return Err(EncodeError::Window);
        }
        within("points", self.points.len(), MAX_POINTS)?;
        within("gaps", self.gaps.len(), MAX_GAPS)?;

        let mut names = Names::default();
        let columns = columns(&self.points, &mut names)?;
        let gaps = if self.gaps.is_empty() { Vec::new() } else { serde_json::to_vec(&self.gaps)? };
        let body = [names.joined.as_bytes(), &gaps, &columns].concat();
        within("bytes once decompressed", body.len(), MAX_BODY_BYTES)?;

        let mut bytes = [MAGIC.as_slice(), &[VERSION, 0, 0, 0, 0]].concat();
        for field in [self.id.epoch, self.id.sequence, start, end] {
            bytes.extend(field.to_le_bytes());
        }
        bytes.push(if self.clock_doubtful { CLOCK_DOUBTFUL } else { 0 });
        for length in [self.points.len(), names.joined.len(), gaps.len()] {
            bytes.extend((length as u32).to_le_bytes());
        }
        bytes.push(self.id.gateway_id.len() as u8);
        bytes.extend(self.id.gateway_id.as_bytes());
        bytes.extend(zstd::bulk::compress(&body, ZSTD_LEVEL)?);
        within("bytes", bytes.len(), MAX_BATCH_BYTES)?;

        let checksum = crc32fast::hash(&bytes[CHECKSUM.end..]);
        bytes[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        Ok(bytes)
    }
}

fn within(what: &'static str, found: usize, limit: usize) -> Result<(), EncodeError> {
    if found <= limit { Ok(()) } else { Err(EncodeError::TooLarge { what, found, limit }) }
}

/// The batch's distinct names. There are at most two a point, so a `u16` can index them.
#[derive(Default)]
struct Names<'a> {
    indexes: HashMap<&'a str, u16>,
    joined: String,
}

impl<'a> Names<'a> {
    fn index(&mut self, name: &'a str) -> Result<u16, EncodeError> {
        if let Some(&index) = self.indexes.get(name) {
            return Ok(index);
        }
        if !is_valid_name(name) {
            return Err(EncodeError::Name(name.to_owned()));
        }
        let index = self.indexes.len() as u16;
        if index > 0 {
            self.joined.push('\n');
        }
        self.joined.push_str(name);
        self.indexes.insert(name, index);
        Ok(index)
    }
}

fn columns<'a>(points: &'a [Point], names: &mut Names<'a>) -> Result<Vec<u8>, EncodeError> {
    let n = points.len();
    let mut bytes = vec![0; n * BYTES_PER_POINT];
    let (words, rest) = bytes.split_at_mut(6 * n);
    let (octets, planes) = rest.split_at_mut(3 * n);
    for (row, point) in points.iter().enumerate() {
        let values = [point.mean, point.min, point.max, point.last];
        if !values.iter().flatten().all(|value| value.abs() < MAX_VALUE)
            || !(0.0..=1.0).contains(&point.coverage)
        {
            let (asset_id, signal) = (point.asset_id.to_string(), point.signal.to_string());
            return Err(EncodeError::Value { asset_id, signal });
        }
        // Coverage above zero is never rounded down to zero.
        let coverage =
            ((point.coverage * COVERAGE_STEPS).round() as u16).max(u16::from(point.coverage > 0.0));
        let row_words = [names.index(&point.asset_id)?, names.index(&point.signal)?, coverage];
        for (column, word) in row_words.into_iter().enumerate() {
            words[2 * (column * n + row)..][..2].copy_from_slice(&word.to_le_bytes());
        }

        let decimals = decimals(values.iter().flatten().fold(0.0, |largest, value| value.abs().max(largest)));
        let mut present = 0;
        for (column, value) in values.into_iter().enumerate() {
            let Some(value) = value else { continue };
            present |= 1 << column;
            let integer =
                (value * POWERS_OF_TEN[decimals]).round().clamp(1.0 - MAX_VALUE, MAX_VALUE - 1.0) as i64;
            let zigzag = (integer << 1) ^ (integer >> 63);
            for (plane, byte) in zigzag.to_le_bytes().into_iter().enumerate() {
                planes[(plane * 4 + column) * n + row] = byte;
            }
        }
        for (column, octet) in [point.quality as u8, present, decimals as u8].into_iter().enumerate() {
            octets[column * n + row] = octet;
        }
    }
    Ok(bytes)
}

/// Seven significant digits suit any sensor. Three decimal places keep large counters exact, as far as the
/// fifteen digits that an `f64` holds.
fn decimals(magnitude: f64) -> usize {
    let most_below =
        |limit: f64| POWERS_OF_TEN.iter().rposition(|power| magnitude * power < limit).unwrap_or(0);
    most_below(1e7).max(3).min(most_below(MAX_VALUE))
}
