use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use gatecast_desk::{ServeError, Server};
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::Time;
use tokio_util::sync::CancellationToken;

use crate::signals::stop_on_signal;

pub fn serve(config_path: &Path, address: SocketAddr, now: Option<Time>) -> Result<()> {
    let stop = stop_on_signal()?;
    let replay = now.map(Clock::replaying).map(|clock| Arc::new(move || clock.now()) as Arc<_>);
    Ok(announce_and_run(Server::bind(config_path, address, replay)?, &stop)?)
}

pub(super) fn announce_and_run(server: Server, stop: &CancellationToken) -> Result<(), ServeError> {
    writeln!(std::io::stdout(), "serving {}", server.url()).ok();
    server.run(stop)
}
