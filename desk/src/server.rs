//! Starts the threads that load the lake into the cache, and the listener that answers from it.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gatecast_jobs::lake::{Lake, Time};
use gatecast_jobs::{Config, Error};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::access::{AccessLoader, Provider};
use crate::alerts::AlertWatch;
use crate::cache::{ContextLoader, ForecastLoader};
use crate::clock::MarketClock;
use crate::error::ServeError;
use crate::http::{self, Desk};
use crate::journal::Journal;

/// How long each background thread sleeps between its rounds.
const TICK: Duration = Duration::from_millis(200);

/// `gatecast serve`, with its port open and gold in memory.
pub struct Server {
    listener: TcpListener,
    url: String,
    tls: Option<TlsAcceptor>,
    desk: Arc<Desk>,
    access: AccessLoader,
    forecast: ForecastLoader,
    context: ContextLoader,
    /// Keeps the lake's runtime alive: Tokio panics if the last owner of a runtime drops it inside a request.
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
        let access = AccessLoader::start(config_path, config.clone(), lake.view())?;
        let clock = MarketClock { replay };
        let provider = settings.oidc.clone().map(Provider::new).transpose()?;
        let desk = Arc::new(Desk::new(&lake, provider, access.subscribe(), journal, scheme, clock));
        let mut forecast = ForecastLoader::new(&lake);
        let mut context = ContextLoader::new(&lake, desk.clock.clone());
        forecast.poll(&desk.cache);
        context.poll(&desk.cache, &desk.config());
        Ok(Self { listener, url, tls, desk, access, forecast, context, lake })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Answers until `stop` is cancelled.
    pub fn run(self, stop: &CancellationToken) -> Result<(), ServeError> {
        let Self { listener, tls, desk, mut access, mut forecast, mut context, lake, .. } = self;
        let runtime = tokio::runtime::Runtime::new().map_err(ServeError::Threads)?;
        let mut alerts = AlertWatch::new();
        let repeat = |round: &mut dyn FnMut()| {
            // A thread that died would leave its part of the cache out of date, so its end stops the server.
            let _stop_on_exit = stop.clone().drop_guard();
            while !stop.is_cancelled() {
                round();
                std::thread::park_timeout(TICK);
            }
        };
        let served = std::thread::scope(|scope| {
            let renderer =
                scope.spawn(|| repeat(&mut || desk.cache.contents().render_ahead())).thread().clone();
            let mut poll_forecast = {
                let cache = &desk.cache;
                move || {
                    forecast.poll(cache);
                    renderer.unpark();
                }
            };
            scope.spawn(move || repeat(&mut poll_forecast));
            scope.spawn(|| repeat(&mut || context.poll(&desk.cache, &desk.config())));
            scope.spawn(|| repeat(&mut || access.poll()));
            scope.spawn(|| repeat(&mut || desk.inbox.commit(&desk.config(), &lake, desk.clock.for_job())));
            scope.spawn(|| repeat(&mut || desk.housekeeping(&lake)));
            scope.spawn(|| repeat(&mut || desk.provider.iter().for_each(|provider| provider.poll())));
            scope.spawn(|| repeat(&mut || alerts.poll(&desk.config(), &lake, &desk.clock)));
            let _stop_on_exit = stop.clone().drop_guard();
            runtime.block_on(http::listen(listener, tls, desk.clone(), stop))
        });
        runtime.shutdown_timeout(Duration::from_secs(2));
        desk.journal.land(&desk.config(), &lake);
        served.map_err(ServeError::Threads)
    }
}
