//! Starts the threads that follow the lake, and the listener that answers from what they hold.

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gatecast_jobs::config::ConfigError;
use gatecast_jobs::lake::{Lake, Time};
use gatecast_jobs::{Config, Error};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::access::Watcher;
use crate::board::{Context, Curves};
use crate::http::{self, Desk};
use crate::journal::Journal;

/// How often the lake and the config are looked at.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// The time by which forecasts are stale and gates close. Tokens and the audit go by the true one.
pub(crate) type Now = Arc<dyn Fn() -> Time + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Lake(#[from] Error),
    #[error(
        "{0} is not a loopback address, and the config has no access policy: add a [[role]], or listen on 127.0.0.1"
    )]
    NoPolicy(SocketAddr),
    #[error("cannot listen on {address}: {source}")]
    Listen { address: SocketAddr, source: std::io::Error },
    #[error("cannot use {path} for TLS: {cause}")]
    Tls { path: PathBuf, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot write in {path}: {source}; set serve.state_dir to a folder of this user's")]
    State { path: PathBuf, source: std::io::Error },
    #[error("cannot start threads: {0}")]
    Threads(std::io::Error),
}

impl ServeError {
    /// Whether the user's arguments or config are at fault.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Config(_) | Self::NoPolicy(_) | Self::Tls { .. })
    }
}

/// `gatecast serve`, with its port open and gold in memory.
pub struct Server {
    listener: TcpListener,
    url: String,
    tls: Option<TlsAcceptor>,
    desk: Arc<Desk>,
    watcher: Watcher,
    curves: Curves,
    context: Context,
    /// Holds a runtime, which must not be dropped by a request.
    lake: Lake,
}

impl Server {
    /// `replay` gives the time, in place of the true one.
    pub fn bind(
        config_path: &Path,
        address: SocketAddr,
        replay: Option<Arc<dyn Fn() -> Time + Send + Sync>>,
    ) -> Result<Self, ServeError> {
        let config = Arc::new(Config::load(config_path)?);
        let is_loopback = address.ip().to_canonical().is_loopback();
        if config.roles().is_empty() && !is_loopback {
            return Err(ServeError::NoPolicy(address));
        }
        let settings = config.serve();
        let pair = settings.certificate_file.as_deref().zip(settings.key_file.as_deref());
        let tls = pair.map(|(certificate, key)| http::tls(certificate, key)).transpose()?;
        if tls.is_none() && !is_loopback {
            tracing::warn!("tokens and forecasts cross the network in the clear: set serve.certificate_file");
        }
        let failed = |source| ServeError::Listen { address, source };
        let listener = TcpListener::bind(address).map_err(failed)?;
        listener.set_nonblocking(true).map_err(failed)?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().map_err(failed)?);

        let lake = config.open_lake().map_err(Error::from)?;
        let unwritable = |source| ServeError::State { path: settings.state_dir.clone(), source };
        let journal = Journal::open(&settings.state_dir).map_err(unwritable)?;
        let watcher = Watcher::start(config_path, config.clone(), lake.view())?;
        let desk = Arc::new(Desk::new(lake.view().read_only(), watcher.subscribe(), journal, scheme, replay));
        let (mut curves, mut context) = (Curves::new(&desk), Context::new(&desk));
        curves.look(&desk);
        context.look(&desk);
        Ok(Self { listener, url, tls, desk, watcher, curves, context, lake })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Answers until `stop` is cancelled.
    pub fn run(self, stop: &CancellationToken) -> Result<(), ServeError> {
        let Self { listener, tls, desk, mut watcher, mut curves, mut context, lake, .. } = self;
        let runtime = tokio::runtime::Runtime::new().map_err(ServeError::Threads)?;
        let repeat = |look: &mut dyn FnMut()| {
            // A thread that died would leave its part of the answers frozen, so it ends the server.
            let _ending = stop.clone().drop_guard();
            while !stop.is_cancelled() {
                look();
                std::thread::park_timeout(LOOK_EVERY);
            }
        };
        let served = std::thread::scope(|scope| {
            let renderer = scope.spawn(|| repeat(&mut || desk.board().render_ahead())).thread().clone();
            let mut follow_curves = {
                let desk = &desk;
                move || {
                    curves.look(desk);
                    renderer.unpark();
                }
            };
            scope.spawn(move || repeat(&mut follow_curves));
            scope.spawn(|| repeat(&mut || context.look(&desk)));
            scope.spawn(|| repeat(&mut || watcher.look()));
            scope.spawn(|| repeat(&mut || desk.tidy(&lake)));
            let _ending = stop.clone().drop_guard();
            runtime.block_on(http::listen(listener, tls, desk.clone(), stop))
        });
        runtime.shutdown_timeout(Duration::from_secs(2));
        desk.journal.land(&desk.config(), &lake);
        served.map_err(ServeError::Threads)
    }
}
