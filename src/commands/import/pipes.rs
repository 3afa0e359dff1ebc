//! Standard input and pipes as files, since an import reads its input more than once.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::Usage;

const MAX_PIPED_BYTES: u64 = 8 << 30;

pub(super) struct Inputs {
    pub(super) paths: Vec<PathBuf>,
    /// Each holds the copy of one pipe.
    copies: Vec<TempDir>,
}

impl Inputs {
    pub(super) fn new(given: &[PathBuf]) -> Result<Self> {
        let mut inputs = Self { paths: Vec::new(), copies: Vec::new() };
        for path in given {
            let path = if path == Path::new("-") {
                inputs.copy("standard input", io::stdin().lock())?
            } else if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
                let pipe = File::open(path)
                    .map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))?;
                inputs.copy(&format!("pipe {}", path.file_name().unwrap_or_default().display()), pipe)?
            } else {
                path.clone()
            };
            inputs.paths.push(path);
        }
        Ok(inputs)
    }

    fn copy(&mut self, name: &str, pipe: impl Read) -> Result<PathBuf> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let path = folder.path().join(name);
        let copied =
            File::create(&path).and_then(|mut file| io::copy(&mut pipe.take(MAX_PIPED_BYTES + 1), &mut file));
        let bytes =
            copied.map_err(|error| anyhow::anyhow!("cannot copy {name} to {}: {error}", path.display()))?;
        if bytes > MAX_PIPED_BYTES {
            return Err(
                Usage(format!("{name} has over {} GiB; save it as a file", MAX_PIPED_BYTES >> 30)).into()
            );
        }
        self.copies.push(folder);
        Ok(path)
    }

    /// The text, without the temporary folders.
    pub(super) fn named(&self, text: impl Display) -> String {
        self.copies
            .iter()
            .fold(text.to_string(), |text, folder| text.replace(&format!("{}/", folder.path().display()), ""))
    }
}
