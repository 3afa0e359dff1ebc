//! The desk under `start`. If it fails it is opened again, and the jobs go on meanwhile.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use gatecast_desk::{ServeError, Server};
use gatecast_jobs::catching_panic;
use gatecast_jobs::clock::sleep_unless_stopped;
use tokio_util::sync::CancellationToken;

use crate::commands::serve::announce_and_run;

const REOPEN_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Desk<'a> {
    config_path: &'a Path,
    address: SocketAddr,
    server: Result<Server, ServeError>,
}

impl<'a> Desk<'a> {
    /// Fails only where the arguments or the config are at fault. A port that is taken may come free.
    pub(super) fn open(config_path: &'a Path, address: SocketAddr) -> Result<Self, ServeError> {
        match Server::bind(config_path, address, None) {
            Err(error) if error.is_bad_input() => Err(error),
            server => Ok(Self { config_path, address, server }),
        }
    }

    pub(super) fn serve(self, stop: &CancellationToken) {
        let (mut opened, mut reported) = (Some(self.server), None);
        while !stop.is_cancelled() {
            let serve = || {
                let server =
                    opened.take().unwrap_or_else(|| Server::bind(self.config_path, self.address, None))?;
                reported = None;
                // The server cancels its token when one of its threads dies.
                announce_and_run(server, &stop.child_token())
            };
            let failure = match catching_panic(|| "the desk".into(), serve) {
                Ok(served) => served.err().map(|error| error.to_string()),
                Err(crash) => Some(crash.to_string()),
            };
            if let Some(failure) = failure.as_ref().filter(|_| failure != reported) {
                tracing::error!("there is no page for now, and it is tried every few seconds: {failure}");
            }
            reported = failure;
            sleep_unless_stopped(stop, REOPEN_AFTER);
        }
    }
}
