//! Files that a power cut leaves whole or absent.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The extension of a file that is still being written.
pub(crate) const PARTIAL: &str = "partial";
pub(crate) const READABLE: u32 = 0o644;
pub(crate) const PRIVATE: u32 = 0o600;

/// Writes under another name, syncs, renames, and syncs the folder.
pub(crate) fn write(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let partial = path.with_added_extension(PARTIAL);
    let staged = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&partial);
    let written = staged.and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
