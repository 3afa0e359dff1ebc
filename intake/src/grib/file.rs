//! Opens a GRIB2 file, plain or in bzip2, and refuses one that is cut off.

use std::{
    fs::File,
    io::{self, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom},
    panic::AssertUnwindSafe,
    path::Path,
};

use bzip2::read::MultiBzDecoder;

use super::GribProblem;
use crate::error::Cause;

/// A file in bzip2 is unpacked in memory. Those that DWD publishes come to a few MiB.
pub(super) const MAX_UNPACKED_MIB: u64 = 256;
const BZIP2: &[u8] = b"BZh";

pub(super) trait Content: Read + Seek {}

impl<T: Read + Seek> Content for T {}

pub(super) type Reader = grib::SeekableGrib2Reader<Box<dyn Content>>;

pub(super) fn damaged(detail: impl std::fmt::Display) -> GribProblem {
    GribProblem::Damaged(detail.to_string())
}

fn first_bytes(content: impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(count).read_to_end(&mut bytes).map(|_| bytes)
}

/// Whether the decoder failed on what it read, and not the reading itself.
fn is_bad_bzip2(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::UnexpectedEof)
}

pub(super) fn starts_like_grib(path: &Path) -> io::Result<bool> {
    let start = first_bytes(File::open(path)?, 4)?;
    if !start.starts_with(BZIP2) {
        return Ok(start == b"GRIB");
    }
    match first_bytes(MultiBzDecoder::new(File::open(path)?), 4) {
        // It may be weather, so reading it must say what is wrong.
        Err(error) if is_bad_bzip2(&error) => Ok(true),
        start => Ok(start? == b"GRIB"),
    }
}

fn open(path: &Path) -> Result<Box<dyn Content>, Cause> {
    let file = || File::open(path).map_err(Cause::unreadable);
    if !first_bytes(file()?, 3).map_err(Cause::unreadable)?.starts_with(BZIP2) {
        return Ok(Box::new(BufReader::new(file()?)));
    }
    let limit_bytes = MAX_UNPACKED_MIB << 20;
    match first_bytes(MultiBzDecoder::new(file()?), limit_bytes + 1) {
        Ok(bytes) if bytes.len() as u64 > limit_bytes => Err(GribProblem::Compressed.into()),
        Ok(bytes) => Ok(Box::new(Cursor::new(bytes))),
        Err(error) if is_bad_bzip2(&error) => {
            Err(damaged(format!("its bzip2 cannot be unpacked ({error})")).into())
        }
        Err(error) => Err(Cause::unreadable(error)),
    }
}

/// The library asserts and indexes where a damaged file should give an error.
pub(super) fn with_file<T>(
    path: &Path,
    read: impl FnOnce(grib::Grib2<Reader>) -> Result<T, GribProblem>,
) -> Result<T, Cause> {
    let mut content = open(path)?;
    if let [b'G', b'R', b'I', b'B', _, _, _, 1] = first_bytes(&mut content, 8).map_err(Cause::unreadable)?[..]
    {
        return Err(GribProblem::Edition1.into());
    }
    if !ends_with_a_whole_message(&mut *content).map_err(Cause::unreadable)? {
        return Err(damaged("its last message has no end").into());
    }
    content.rewind().map_err(Cause::unreadable)?;
    let outcome =
        std::panic::catch_unwind(AssertUnwindSafe(|| read(grib::from_reader(content).map_err(damaged)?)));
    Ok(outcome.unwrap_or_else(|_| Err(damaged("its data cannot be unpacked")))?)
}

/// The library takes a cut within a message's first bytes for the end of the file. Some writers pad with zeros.
fn ends_with_a_whole_message(content: &mut dyn Content) -> io::Result<bool> {
    let (length, mut tail) = (content.seek(SeekFrom::End(0))?, Vec::new());
    content.seek(SeekFrom::Start(length.saturating_sub(4096)))?;
    content.read_to_end(&mut tail)?;
    let end = tail.iter().rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace());
    Ok(end.is_some_and(|end| tail[..=end].ends_with(b"7777")))
}
