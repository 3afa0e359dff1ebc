//! OPC UA. The library's own recovery is off: on any failure the session is thrown away, and a new one resolves
//! namespaces and subscribes from scratch.

mod browse;
mod config;
mod guard;
mod nodes;
mod pki;
mod session;
mod subscribe;
mod transport;
mod value;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use opcua::client::{IdentityToken, Session};
use opcua::types::{MessageSecurityMode, StatusCode};
use tokio_util::sync::CancellationToken;

pub(crate) use self::browse::{BrowseLimits, browse};
pub(crate) use self::config::LinkTable;
use self::nodes::Node;
pub(crate) use self::nodes::NodeName;
pub(crate) use self::pki::{Fingerprint, Pki};
use crate::recorder::{Feed, Recorder};
use crate::retry::{Backoff, STEADY_CONNECTION};

/// How often nodes that the server lacked are tried again. A PLC can accept sessions before its program is loaded.
const RETRY_MISSING_AFTER: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub(crate) struct Link {
    pub server: Server,
    /// Its number in the recorder.
    device: usize,
    subscribe: bool,
    interval: Duration,
    max_nodes_per_request: usize,
    nodes: Vec<Node>,
}

#[derive(Debug)]
pub(crate) struct Server {
    pub name: String,
    pub pki: Pki,
    url: String,
    security: MessageSecurityMode,
    identity: IdentityToken,
    /// From the config. Otherwise the pin is the one that `trust` stored.
    pub pinned: Option<Fingerprint>,
    /// Only for the command in the message about an untrusted server.
    config_path: PathBuf,
    timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "the server's certificate is {}. If its SHA-256 fingerprint is the one on the server, run: gatecast-edge --config {} trust {name} {fingerprint}",
        if *.changed { "not the trusted one" } else { "not trusted yet" },
        shell_word(.config_path)
    )]
    Untrusted { name: String, fingerprint: Fingerprint, changed: bool, config_path: PathBuf },
    #[error(
        "the server's certificate has the SHA-256 fingerprint {0}, which is not server_certificate_sha256"
    )]
    NotPinned(Fingerprint),
    #[error("the server does not offer the configured security; it offers: {0}")]
    NoEndpoint(String),
    #[error(
        "the server refused the gateway ({status}); it may have to trust the client certificate {certificate}"
    )]
    ClientRefused { status: StatusCode, certificate: PathBuf },
    #[error("the server refused the login ({0}): check username and its password, or certificate_file")]
    LoginRefused(StatusCode),
    #[error("cannot connect to {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the connection closed ({0})")]
    Closed(StatusCode),
    #[error("the server sent a reply that {0}")]
    BadReply(guard::BadReply),
    #[error("the session is up, but its subscription went silent")]
    Silent,
    #[error("the server ended the subscription ({0})")]
    SubscriptionEnded(StatusCode),
    #[error("the server has no namespace {0:?}")]
    NoNamespace(String),
    #[error("cannot keep the client certificate in {path}: {cause}")]
    Pki { path: PathBuf, cause: String },
    #[error(
        "cannot read the trusted fingerprint in {path}: {cause}; mend the file, or delete it and trust the server again"
    )]
    Pin { path: PathBuf, cause: String },
    #[error("the server answered {}", .0.status())]
    Service(#[from] opcua::types::Error),
}

fn shell_word(path: &std::path::Path) -> String {
    let text = path.display().to_string();
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

pub(crate) async fn run(link: Link, recorder: Arc<Recorder>, stop: CancellationToken) {
    if link.nodes.is_empty() {
        return stop.cancelled().await;
    }
    let feed = recorder.feed(link.device);
    let mut backoff = Backoff::for_reconnecting();
    while let Some(connected) = stop.run_until_cancelled(session::connect(&link.server)).await {
        let started = Instant::now();
        match connected {
            Ok(mut connection) => {
                let session = connection.session.clone();
                if let Some(Err(error)) =
                    stop.run_until_cancelled(connection.drive(read(&link, &session, &feed))).await
                {
                    feed.lost(error);
                }
                connection.close().await;
            }
            Err(error) => feed.lost(error),
        }
        if started.elapsed() > STEADY_CONNECTION {
            backoff.reset();
        }
        stop.run_until_cancelled(tokio::time::sleep(backoff.next_wait())).await;
    }
}

async fn read(link: &Link, session: &Session, feed: &Feed) -> Result<Infallible, Error> {
    if link.subscribe { subscribe::run(link, session, feed).await } else { poll(link, session, feed).await }
}

async fn poll(link: &Link, session: &Session, feed: &Feed) -> Result<Infallible, Error> {
    let mut ticks = tokio::time::interval(link.interval);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let resolved_at = Instant::now();
        let namespaces = nodes::namespaces(session).await?;
        let found = nodes::resolve(&link.nodes, 0..link.nodes.len(), &namespaces, feed);
        while resolved_at.elapsed() < RETRY_MISSING_AFTER {
            ticks.tick().await;
            for chunk in found.chunks(link.max_nodes_per_request) {
                let values = nodes::read(session, chunk.iter().map(|(_, id)| id.clone()), 0.0).await?;
                let mut update = feed.update();
                for ((point, _), value) in chunk.iter().zip(&values) {
                    let _ = link.nodes[*point].record(*point, value, &mut update);
                }
            }
            feed.update().prove();
        }
    }
}
