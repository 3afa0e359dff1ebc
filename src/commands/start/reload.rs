//! Watches the config and its sheets, which timers would read again for each job.

use std::path::Path;
use std::time::Duration;

use gatecast_jobs::Config;
use gatecast_jobs::clock::sleep_unless_stopped;
use gatecast_jobs::config::FileStamps;
use tokio_util::sync::CancellationToken;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// The next valid config, or `None` if it is stopped first. `loaded` are the stamps of the config in use.
pub(super) fn await_change(
    path: &Path,
    in_use: &Config,
    loaded: &mut FileStamps,
    stop: &CancellationToken,
) -> Option<Config> {
    let (mut seen, mut reported) = (loaded.clone(), None);
    loop {
        sleep_unless_stopped(stop, CHECK_EVERY);
        if stop.is_cancelled() {
            return None;
        }
        // Half a file can be a valid config, so it must look the same twice.
        let stamps = FileStamps::of(path, in_use);
        if std::mem::replace(&mut seen, stamps.clone()) != stamps || stamps == *loaded {
            continue;
        }
        match in_use.reload(path) {
            Ok(config) => {
                *loaded = if config.sheet_paths() == in_use.sheet_paths() {
                    stamps
                } else {
                    FileStamps::of(path, &config)
                };
                return Some(config);
            }
            Err(reason) if reported.as_ref() != Some(&reason) => {
                tracing::error!("the config has changed, and the jobs keep the old one: {reason}");
                reported = Some(reason);
            }
            Err(_) => {}
        }
    }
}
