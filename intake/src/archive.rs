//! Archives, and paths that lead into them.
//!
//! `june.zip/T1.csv` is a file in an archive, and `book.xlsx/June` a sheet of a workbook. A `.gz` file stands for what it
//! holds.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;
use zip::{ZipArchive, result::ZipError};

use crate::{Error, error::Cause};

/// What one archive may unpack to, on disk.
const MAX_UNPACKED_BYTES: u64 = 8 << 30;
const MAX_MEMBERS: usize = 10_000;
/// Packed text is seldom a fiftieth of its size. Beyond this ratio and the allowance, an archive is refused early.
const MAX_RATIO: u64 = 500;
const ALLOWED_AT_ANY_RATIO_BYTES: u64 = 64 << 20;

pub(crate) const GZIP: &[u8] = b"\x1f\x8b";
pub(crate) const ZIP: &[u8] = b"PK\x03\x04";

pub(crate) type Zip = ZipArchive<BufReader<File>>;

/// The file on disk that a path leads into, and the rest of the path. For a plain file the rest is empty.
pub fn container_of(path: &Path) -> (&Path, &Path) {
    let container = path.ancestors().find(|ancestor| ancestor.is_file()).unwrap_or(path);
    (container, path.strip_prefix(container).unwrap_or(Path::new("")))
}

/// Hidden files, the lock files of spreadsheets and what macOS adds to an archive are nobody's data.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '~']) || name == "__MACOSX"
}

/// The paths of the files in a zip archive, by name. Any other path stands for itself.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let members = || -> Result<Option<Vec<PathBuf>>, Cause> {
        if !path.is_file() || !first_bytes(path)?.starts_with(ZIP) {
            return Ok(None);
        }
        let mut zip = open_zip(path)?;
        if is_workbook(&zip) {
            return Ok(None);
        }
        let (mut names, mut bytes) = (Vec::new(), 0_u64);
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(damaged)?;
            let name =
                member.enclosed_name().ok_or_else(|| damaged("a name in it leads outside the archive"))?;
            if member.is_file() && !name.iter().any(|part| is_hidden(&part.to_string_lossy())) {
                bytes = bytes.saturating_add(member.size());
                names.push(path.join(name));
            }
        }
        check_size(bytes, allowed_bytes(path)?)?;
        names.sort();
        if names.is_empty() { Err(damaged("the archive holds no files")) } else { Ok(Some(names)) }
    };
    Ok(members().map_err(|cause| cause.at(path, None))?.unwrap_or_else(|| vec![path.to_owned()]))
}

/// Writes what a path stands for: its unpacked bytes, and then the name of its sheet if it has one.
pub fn copy_content(path: &Path, to: &mut dyn io::Write) -> Result<(), Error> {
    let Unpacked { file, sheet, temporary: _kept } = unpack(path).map_err(|cause| cause.at(path, None))?;
    let copied = File::open(file).and_then(|mut file| io::copy(&mut file, to));
    copied
        .and_then(|_| to.write_all(sheet.unwrap_or_default().as_bytes()))
        .map_err(|error| Cause::unreadable(error).at(path, None))
}

/// Where a path's bytes can be read.
pub(crate) struct Unpacked {
    pub file: PathBuf,
    /// The part of the path that names a sheet.
    pub sheet: Option<String>,
    /// Holds `file`, if that was unpacked.
    pub temporary: Option<NamedTempFile>,
}

pub(crate) fn unpack(path: &Path) -> Result<Unpacked, Cause> {
    let (container, inner) = container_of(path);
    if !container.metadata().map_err(Cause::unreadable)?.is_file() {
        return Err(Cause::unreadable("it is a folder or a pipe, not a file"));
    }
    let (start, limit) = (first_bytes(container)?, allowed_bytes(container)?);
    let (mut temporary, mut rest) = (None, inner);
    if start.starts_with(GZIP) {
        let packed = BufReader::new(File::open(container).map_err(Cause::unreadable)?);
        temporary = Some(to_disk(flate2::bufread::MultiGzDecoder::new(packed), limit)?);
    } else if start.starts_with(ZIP) {
        let mut zip = open_zip(container)?;
        if !is_workbook(&zip) {
            let found = inner.ancestors().find_map(|name| Some((index_of(&mut zip, name)?, name)));
            let (index, name) = found.ok_or(Cause::Archive)?;
            temporary = Some(to_disk(zip.by_index(index).map_err(damaged)?, limit)?);
            rest = inner.strip_prefix(name).unwrap_or(inner);
        }
    }
    Ok(Unpacked {
        file: temporary.as_ref().map_or(container, NamedTempFile::path).to_owned(),
        sheet: Some(rest.to_string_lossy().into_owned()).filter(|name| !name.is_empty()),
        temporary,
    })
}

fn index_of(zip: &mut Zip, name: &Path) -> Option<usize> {
    let is_named = |zip: &mut Zip, index| {
        zip.by_index_raw(index)
            .is_ok_and(|member| member.is_file() && member.enclosed_name().as_deref() == Some(name))
    };
    // Some programs write names with backslashes, or with a leading `./`.
    zip.index_for_path(name).or_else(|| (0..zip.len()).find(|&index| is_named(zip, index)))
}

pub(crate) fn first_bytes(path: &Path) -> Result<Vec<u8>, Cause> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(1024).read_to_end(&mut bytes)).map_err(Cause::unreadable)?;
    Ok(bytes)
}

pub(crate) fn open_zip(path: &Path) -> Result<Zip, Cause> {
    let zip = ZipArchive::new(BufReader::new(File::open(path).map_err(Cause::unreadable)?));
    match zip {
        Ok(zip) if zip.len() > MAX_MEMBERS => {
            Err(Cause::TooLarge(format!("it holds over {MAX_MEMBERS} files")))
        }
        Err(ZipError::Io(error)) => Err(from_reading(&error)),
        zip => zip.map_err(damaged),
    }
}

pub(crate) fn is_workbook<R: Read + Seek>(zip: &ZipArchive<R>) -> bool {
    let has = |name| zip.index_for_name(name).is_some();
    has("[Content_Types].xml") || (has("mimetype") && has("content.xml"))
}

fn allowed_bytes(archive: &Path) -> Result<u64, Cause> {
    let packed = archive.metadata().map_err(Cause::unreadable)?.len();
    Ok(packed.saturating_mul(MAX_RATIO).clamp(ALLOWED_AT_ANY_RATIO_BYTES, MAX_UNPACKED_BYTES))
}

fn check_size(bytes: u64, limit: u64) -> Result<(), Cause> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Cause::TooLarge(format!(
        "it unpacks to over {} MiB, and the limit is {MAX_RATIO} times an archive's size, up to {} GiB",
        limit >> 20,
        MAX_UNPACKED_BYTES >> 30
    )))
}

/// The sizes that an archive states are not trusted.
fn to_disk(unpacked: impl Read, limit: u64) -> Result<NamedTempFile, Cause> {
    let mut file = NamedTempFile::new().map_err(Cause::unreadable)?;
    let bytes = io::copy(&mut unpacked.take(limit + 1), &mut file).map_err(|error| from_reading(&error))?;
    check_size(bytes, limit).map(|()| file)
}

/// Only an error of the operating system may go away by itself. Any other is of the file's contents.
pub(crate) fn from_reading(error: &io::Error) -> Cause {
    if error.raw_os_error().is_some() { Cause::unreadable(error) } else { damaged(error) }
}

pub(crate) fn damaged(error: impl std::fmt::Display) -> Cause {
    Cause::Damaged(error.to_string())
}

/// Whether a watched folder's file is to be left alone.
pub(crate) fn is_hidden_or_unfinished(name: &str) -> bool {
    /// What upload and download programs call a file until it is complete.
    const UNFINISHED: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", ".uploading"];
    let lower = name.to_lowercase();
    is_hidden(&lower) || UNFINISHED.iter().any(|ending| lower.ends_with(ending))
}
