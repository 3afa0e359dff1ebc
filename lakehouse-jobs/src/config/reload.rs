//! Reading a config again in a process that is running.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Config;

/// The time and size of a config file and of each of its sheets, where they are there.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileStamps(Vec<Option<(SystemTime, u64)>>);

impl FileStamps {
    /// `config` is what was last loaded from `path`.
    pub fn of(path: &Path, config: &Config) -> Self {
        let stamp = |path: &Path| {
            let metadata = std::fs::metadata(path).ok()?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        Self(
            std::iter::once(path)
                .chain(config.sheet_paths().iter().map(PathBuf::as_path))
                .map(stamp)
                .collect(),
        )
    }
}

impl Config {
    /// The config as it is now, or why it cannot take this one's place.
    #[doc(hidden)]
    pub fn reload(&self, path: &Path) -> Result<Self, String> {
        let new = Self::load(path).map_err(|error| error.to_string())?;
        if new.lake == self.lake { Ok(new) } else { Err("a change of lake.uri needs a restart".into()) }
    }
}
