//! What both programs' tests need to hold today's build to the first release.

#![allow(dead_code, reason = "each program's tests use a part")]

pub mod mqtt;
pub mod surface;

use std::fs;
use std::path::{Path, PathBuf};

/// A file or folder in `tests/release-1`.
pub fn fixture(name: &str) -> PathBuf {
    let mut above = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    above
        .find_map(|folder| Some(folder.join("tests/release-1")).filter(|path| path.is_dir()))
        .unwrap()
        .join(name)
}

pub fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        copy(&entry.path(), &to.join(entry.file_name()));
    }
}

/// The bytes of each batch that waits in the spool.
pub fn spooled_batches() -> Vec<Vec<u8>> {
    let paths = fs::read_dir(fixture("spool")).unwrap().map(|entry| entry.unwrap().path());
    let batches = paths.filter(|path| path.extension().is_some_and(|extension| extension == "batch"));
    batches.map(|path| fs::read(path).unwrap()).collect()
}

/// The program that was just `built`, unless `GATECAST_TEST_PROGRAMS` names a folder with another release's.
pub fn program(built: &str) -> PathBuf {
    match std::env::var_os("GATECAST_TEST_PROGRAMS") {
        Some(folder) => Path::new(&folder).join(Path::new(built).file_name().unwrap()),
        None => built.into(),
    }
}
