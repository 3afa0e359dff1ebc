//! The HTTP side. `routes` lists the handlers; [`Desk`] is the state that they share, and [`Call`] one request.

mod download;
mod entries;
mod events;
mod guard;
mod listen;
mod monitoring;
mod openapi;
mod page;
mod query;
mod routes;
mod rows;
mod sharing;
mod sign_in;
mod telemetry;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use gatecast_jobs::Config;
use gatecast_jobs::config::ServeSettings;
use gatecast_jobs::lake::Lake;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

pub(crate) use self::listen::{listen, tls};
use self::query::Query;
use crate::access::{Access, Provider, Reader};
use crate::cache::Cache;
use crate::clock::MarketClock;
use crate::inbox::Inbox;
use crate::journal::Journal;
use crate::refusal::Refusal;
use crate::sharing::SharedFiles;

/// Requests that read the lake: how many work at once, and how many may be working or waiting.
const LAKE_READS_AT_ONCE: usize = 2;
const LAKE_READS_QUEUED: usize = 64;
/// Requests that are being read, or wait for their commit.
const POSTS_AT_ONCE: usize = 32;

type Answer = Result<Response, Refusal>;

pub(crate) struct Desk {
    lake: Lake,
    /// As they were at the start: a change needs a restart.
    settings: ServeSettings,
    scheme: &'static str,
    pub(crate) journal: Journal,
    pub(crate) inbox: Inbox,
    posts: Arc<Semaphore>,
    writer: Mutex<entries::Writer>,
    pub(crate) provider: Option<Arc<Provider>>,
    provider_calls: Arc<Semaphore>,
    pub(crate) cache: Cache,
    pub(crate) clock: MarketClock,
    shared_files: SharedFiles,
    access: watch::Receiver<Access>,
    rates: guard::Rates,
    monitor: monitoring::Monitor,
    streams: Arc<Semaphore>,
    lake_readers: Arc<Semaphore>,
    lake_queue: Semaphore,
}

/// A request that has passed `guard`.
struct Call {
    desk: Arc<Desk>,
    reader: Reader,
    /// The values of the route's `{placeholders}`.
    path: HashMap<String, String>,
    query: Query,
    headers: HeaderMap,
    body: Bytes,
}

impl Call {
    /// The body's `Content-Type` in lower case, without its parameters. It is empty if none was given.
    fn media_type(&self) -> String {
        let given = self.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        given.and_then(|text| text.split(';').next()).unwrap_or_default().trim().to_lowercase()
    }
}

/// In a response's extensions: what the audit should say was read or written.
#[derive(Clone)]
struct Detail(String);

impl Desk {
    pub(crate) fn new(
        lake: &Lake,
        provider: Option<Provider>,
        access: watch::Receiver<Access>,
        journal: Journal,
        scheme: &'static str,
        clock: MarketClock,
    ) -> Self {
        let settings = access.borrow().config.serve().clone();
        Self {
            lake: lake.view().read_only(),
            writer: Mutex::new(entries::Writer::new(lake.view())),
            provider: provider.map(Arc::new),
            provider_calls: Arc::new(Semaphore::new(sign_in::PROVIDER_CALLS_AT_ONCE)),
            scheme,
            journal,
            inbox: Inbox::default(),
            posts: Arc::new(Semaphore::new(POSTS_AT_ONCE)),
            shared_files: SharedFiles::new(&settings.state_dir),
            access,
            cache: Cache::default(),
            clock,
            rates: guard::Rates::new(settings.max_requests_per_second),
            monitor: monitoring::Monitor::default(),
            streams: Arc::new(Semaphore::new(settings.max_connections.div_ceil(2) as usize)),
            lake_readers: Arc::new(Semaphore::new(LAKE_READS_AT_ONCE)),
            lake_queue: Semaphore::new(LAKE_READS_QUEUED),
            settings,
        }
    }

    fn access(&self) -> Access {
        self.access.borrow().clone()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.access.borrow().config.clone()
    }

    /// Moves the journal to `ops/audit`, and forgets idle clients and expired files. `lake` can be written.
    pub(crate) fn housekeeping(&self, lake: &Lake) {
        if self.journal.is_due() {
            self.journal.land(&self.config(), lake);
            self.rates.forget_idle();
            self.shared_files.forget_expired();
        }
    }

    fn queue_for_commit(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        let busy =
            |_| Refusal::too_many(format!("{POSTS_AT_ONCE} requests are waiting to be committed already"));
        self.posts.clone().try_acquire_owned().map_err(busy)
    }

    /// Runs work that reads the lake on a blocking thread, so that it cannot delay answers from the cache.
    async fn read_lake<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Lake) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let busy = || {
            Refusal::too_many(format!("{LAKE_READS_QUEUED} requests are waiting to read the lake already"))
        };
        let _queued = self.lake_queue.try_acquire().map_err(|_| busy())?;
        let permit = self.lake_readers.clone().acquire_owned().await.map_err(|_| busy())?;
        let lake = self.lake.view();
        // The work holds the permit, since it goes on even if the client hangs up.
        let work = move || (work(&lake), permit).0;
        tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)?
    }
}

fn with_type(media_type: &'static str, body: impl Into<Bytes>) -> Response {
    ([(header::CONTENT_TYPE, media_type)], body.into()).into_response()
}
