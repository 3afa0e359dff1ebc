//! Reading a config again in a process that is running.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::Config;

/// A read error can clear without a change to the file's time or size.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// The time and size of each file, where it is there.
type Stamps = Vec<Option<(SystemTime, u64)>>;

/// Notices changes to a config file and its sheets.
#[doc(hidden)]
pub struct ConfigWatcher {
    path: PathBuf,
    sheet_paths: Vec<PathBuf>,
    /// When the files were last read, and at the last poll.
    read: Stamps,
    seen: Stamps,
    /// When and why reading last failed, unless it has succeeded since.
    failure: Option<(Instant, String)>,
}

impl ConfigWatcher {
    /// `config` is what has just been loaded from `path`.
    pub fn new(path: &Path, config: &Config) -> Self {
        let seen = stamps(path, &config.sheet_paths);
        Self {
            path: path.into(),
            sheet_paths: config.sheet_paths.clone(),
            read: seen.clone(),
            seen,
            failure: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// After a change: the new config, or (once) why it cannot take the place of the one in use.
    pub fn poll(&mut self, in_use: &Config) -> Option<Result<Config, String>> {
        let now = stamps(&self.path, &self.sheet_paths);
        // Half a file can be a valid config, even a policy that grants more. So two polls must find it the same.
        let is_settled = std::mem::replace(&mut self.seen, now.clone()) == now;
        let has_changed = self.read != now;
        let is_retry_due = self.failure.as_ref().is_some_and(|(at, _)| at.elapsed() >= RETRY_AFTER);
        if !is_settled || !(has_changed || is_retry_due) {
            return None;
        }
        let loaded = match Config::load(&self.path) {
            Ok(config) if config.lake != in_use.lake => Err("a change of lake.uri needs a restart".into()),
            loaded => loaded.map_err(|error| error.to_string()),
        };
        let reported = self.failure.take().filter(|_| !has_changed).map(|(_, reason)| reason);
        self.failure = loaded.as_ref().err().map(|reason| (Instant::now(), reason.clone()));
        self.read = now;
        match loaded {
            // A sheet that is named for the first time must settle too.
            Ok(config) if config.sheet_paths != self.sheet_paths => {
                self.sheet_paths = config.sheet_paths;
                self.read_again();
                None
            }
            Err(reason) if reported.as_ref() == Some(&reason) => None,
            loaded => Some(loaded),
        }
    }

    /// Has a later poll take the files for changed.
    pub fn read_again(&mut self) {
        self.read.clear();
    }
}

fn stamps(path: &Path, sheet_paths: &[PathBuf]) -> Stamps {
    let stamp = |path: &Path| {
        let metadata = std::fs::metadata(path).ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    };
    std::iter::once(path).chain(sheet_paths.iter().map(PathBuf::as_path)).map(stamp).collect()
}
