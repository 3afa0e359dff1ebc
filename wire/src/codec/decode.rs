use std::cell::RefCell;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use zstd::zstd_safe::DCtx;

use super::limits::*;
use super::*;
use crate::topics::validate_id;
use crate::{Batch, BatchId, Gap, Point, Quality};

/// Room for `MAX_GAPS` gaps, so that a long list is refused before it is parsed.
const MAX_GAPS_BYTES: usize = MAX_GAPS * 256;

thread_local! {
    /// Reused, because creating a zstd context costs more than decompressing a small batch.
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Why some bytes are not a batch.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("not a Gatecast batch")]
    NotABatch,
    /// The format is newer than this release reads. The batch may be valid, so do not receipt it.
    #[error("batch format {version} is newer than this release reads ({VERSION}): upgrade Gatecast")]
    TooNew { version: u8 },
    #[error("the checksum does not match: the batch was damaged or cut off")]
    Checksum,
    #[error("the batch has {found} {what}; the limit is {limit}")]
    TooLarge { what: &'static str, found: usize, limit: usize },
    #[error("malformed batch: {0}")]
    Malformed(&'static str),
}

use DecodeError::Malformed;

impl Batch {
    /// Reads a batch. Time and memory are bounded by [`limits`](crate::limits), and every value is finite.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let header = Header::read(bytes)?;
        let mut body = Vec::with_capacity(header.body_bytes());
        let written = ZSTD.with_borrow_mut(|zstd| zstd.decompress(&mut body, header.frame));
        if written != Ok(header.body_bytes()) {
            return Err(Malformed("the body does not decompress to the size that the header gives"));
        }
        let (names, rest) = body.split_at(header.names_bytes);
        let (gaps, columns) = rest.split_at(header.gaps_bytes);
        Ok(Self {
            points: points(columns, &read_names(names, header.points)?)?,
            gaps: read_gaps(gaps)?,
            id: header.id,
            window_start: header.window_start,
            window_end: header.window_end,
            clock_doubtful: header.flags & CLOCK_DOUBTFUL != 0,
        })
    }

    /// Verifies the checksum and header and gives the id, without decompressing anything.
    pub fn decode_id(bytes: &[u8]) -> Result<BatchId, DecodeError> {
        Header::read(bytes).map(|header| header.id)
    }
}

struct Header<'a> {
    id: BatchId,
    window_start: DateTime<Utc>,
    window_end: DateTime<Utc>,
    flags: u8,
    points: usize,
    names_bytes: usize,
    gaps_bytes: usize,
    frame: &'a [u8],
}

impl<'a> Header<'a> {
    fn read(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut rest = bytes.strip_prefix(MAGIC).ok_or(DecodeError::NotABatch)?;
        match take(&mut rest)? {
            [VERSION] => {}
            [0] => return Err(DecodeError::NotABatch),
            [version] => return Err(DecodeError::TooNew { version }),
        }
        within("bytes", bytes.len(), MAX_BATCH_BYTES)?;
        if u32::from_le_bytes(take(&mut rest)?) != crc32fast::hash(rest) {
            return Err(DecodeError::Checksum);
        }

        let mut integer = || take(&mut rest).map(i64::from_le_bytes);
        let (epoch, sequence, start, end) = (integer()?, integer()?, integer()?, integer()?);
        let [flags] = take(&mut rest)?;
        let mut length = || take(&mut rest).map(|bytes| u32::from_le_bytes(bytes) as usize);
        let points = within("points", length()?, MAX_POINTS)?;
        let names_bytes = within("bytes once decompressed", length()?, MAX_BODY_BYTES)?;
        let gaps_bytes = within("bytes of gaps", length()?, MAX_GAPS_BYTES)?;
        let [id_bytes] = take(&mut rest)?;
        let (id, frame) = rest.split_at_checked(id_bytes.into()).ok_or(Malformed("the header is cut off"))?;

        let gateway_id = str::from_utf8(id).ok().filter(|id| validate_id(id).is_ok());
        let gateway_id = gateway_id.ok_or(Malformed("invalid gateway id"))?.to_owned();
        if epoch <= 0 || sequence < 0 {
            return Err(Malformed("invalid epoch or sequence"));
        }
        let (window_start, window_end) = DateTime::from_timestamp_micros(start)
            .zip(DateTime::from_timestamp_micros(end))
            .filter(|_| is_valid_window(start, end))
            .ok_or(Malformed("invalid window"))?;
        let id = BatchId { gateway_id, epoch, sequence };
        let header = Self { id, window_start, window_end, flags, points, names_bytes, gaps_bytes, frame };
        within("bytes once decompressed", header.body_bytes(), MAX_BODY_BYTES)?;
        Ok(header)
    }

    fn body_bytes(&self) -> usize {
        self.names_bytes + self.gaps_bytes + self.points * BYTES_PER_POINT
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    let (head, rest) = bytes.split_first_chunk().ok_or(Malformed("the header is cut off"))?;
    *bytes = rest;
    Ok(*head)
}

fn within(what: &'static str, found: usize, limit: usize) -> Result<usize, DecodeError> {
    if found <= limit { Ok(found) } else { Err(DecodeError::TooLarge { what, found, limit }) }
}

fn read_names(bytes: &[u8], points: usize) -> Result<Vec<Arc<str>>, DecodeError> {
    let text = str::from_utf8(bytes).map_err(|_| Malformed("names are not UTF-8"))?;
    let checked = |(index, name): (usize, &str)| match is_valid_name(name) {
        true if index < 2 * points => Ok(Arc::from(name)),
        true => Err(Malformed("more names than the points can use")),
        false => Err(Malformed("invalid asset or signal name")),
    };
    text.split_terminator('\n').enumerate().map(checked).collect()
}

fn read_gaps(bytes: &[u8]) -> Result<Vec<Gap>, DecodeError> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    let gaps: Vec<Gap> = serde_json::from_slice(bytes).map_err(|_| Malformed("invalid gaps"))?;
    within("gaps", gaps.len(), MAX_GAPS)?;
    Ok(gaps)
}

fn points(columns: &[u8], names: &[Arc<str>]) -> Result<Vec<Point>, DecodeError> {
    let n = columns.len() / BYTES_PER_POINT;
    let (words, rest) = columns.split_at(6 * n);
    let (words, _) = words.as_chunks::<2>();
    let (octets, planes) = rest.split_at(3 * n);
    let mut zigzags = vec![0_u64; 4 * n];
    for (plane, bytes) in planes.chunks_exact((4 * n).max(1)).enumerate() {
        for (zigzag, &byte) in zigzags.iter_mut().zip(bytes) {
            *zigzag |= u64::from(byte) << (8 * plane);
        }
    }

    let mut points = Vec::with_capacity(n);
    for row in 0..n {
        let word = |column: usize| u16::from_le_bytes(words[column * n + row]);
        let name = |column| names.get(usize::from(word(column))).cloned().ok_or(Malformed("unknown name"));
        let [quality, present, decimals] = [0, 1, 2].map(|column| octets[column * n + row]);
        let divisor = POWERS_OF_TEN.get(usize::from(decimals)).ok_or(Malformed("too many decimals"))?;
        let values = [0, 1, 2, 3].map(|column| {
            let zigzag = zigzags[column * n + row];
            let integer = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
            (present & (1 << column) != 0).then(|| integer as f64 / divisor)
        });
        let coverage = f64::from(word(2)) / COVERAGE_STEPS;
        if coverage > 1.0 || values.iter().flatten().any(|value| value.abs() >= MAX_VALUE) {
            return Err(Malformed("a value or coverage is out of range"));
        }
        let [mean, min, max, last] = values;
        let quality = Quality::from_code(quality);
        points.push(Point { asset_id: name(0)?, signal: name(1)?, mean, min, max, last, coverage, quality });
    }
    Ok(points)
}
