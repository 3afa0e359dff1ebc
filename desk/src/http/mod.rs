//! What handlers share, and what each is handed.

mod events;
mod guard;
mod listen;
mod monitoring;
mod openapi;
mod query;
mod refusal;
mod routes;
mod rows;

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use gatecast_jobs::Config;
use gatecast_jobs::clock::wall_time;
use gatecast_jobs::config::ServeSettings;
use gatecast_jobs::lake::{Lake, Time};
use tokio::sync::{Semaphore, watch};

pub(crate) use self::listen::{listen, tls};
pub(crate) use self::query::Query;
pub(crate) use self::refusal::Refusal;
pub(crate) use self::rows::{actuals_of, forecast_table};
use crate::access::{Access, Reader};
use crate::board::Board;
use crate::journal::Journal;
use crate::server::Now;
use crate::sharing::Shelf;

/// Requests that read the lake: how many work at once, and how many may wait.
const SLOW_AT_ONCE: usize = 2;
const SLOW_WAITING: usize = 64;

pub(crate) type Answer = Result<Response, Refusal>;

pub(crate) struct Desk {
    pub(crate) lake: Lake,
    /// As they were at the start.
    pub(crate) settings: ServeSettings,
    pub(crate) scheme: &'static str,
    pub(crate) journal: Journal,
    pub(crate) shelf: Shelf,
    access: watch::Receiver<Access>,
    board: watch::Sender<Arc<Board>>,
    replay: Option<Now>,
    rates: guard::Rates,
    monitor: monitoring::Monitor,
    streams: Arc<Semaphore>,
    slow_working: Arc<Semaphore>,
    slow_waiting: Semaphore,
}

/// A request that has been let in.
pub(crate) struct Call {
    pub(crate) desk: Arc<Desk>,
    pub(crate) reader: Reader,
    /// The values of the route's `{placeholders}`.
    pub(crate) path: HashMap<String, String>,
    pub(crate) query: Query,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// In a response's extensions: what the audit should say was read.
#[derive(Clone)]
pub(crate) struct Detail(pub(crate) String);

impl Desk {
    pub(crate) fn new(
        lake: Lake,
        access: watch::Receiver<Access>,
        journal: Journal,
        scheme: &'static str,
        replay: Option<Now>,
    ) -> Self {
        let settings = access.borrow().config.serve().clone();
        Self {
            lake,
            scheme,
            journal,
            shelf: Shelf::new(&settings.state_dir),
            access,
            board: watch::Sender::default(),
            replay,
            rates: guard::Rates::new(settings.max_requests_per_second),
            monitor: monitoring::Monitor::default(),
            streams: Arc::new(Semaphore::new(settings.max_connections.div_ceil(2) as usize)),
            slow_working: Arc::new(Semaphore::new(SLOW_AT_ONCE)),
            slow_waiting: Semaphore::new(SLOW_WAITING),
            settings,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.replay.as_ref().map_or_else(wall_time, |now| now())
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.replay.is_some()
    }

    pub(crate) fn access(&self) -> Access {
        self.access.borrow().clone()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.access.borrow().config.clone()
    }

    pub(crate) fn board(&self) -> Arc<Board> {
        self.board.borrow().clone()
    }

    /// Only a new vintage wakes the event streams.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Board)) {
        self.board.send_if_modified(|board| {
            let before = board.vintage;
            change(Arc::make_mut(board));
            board.vintage != before
        });
    }

    /// Lands the audit, and forgets idle clients and expired files. `lake` can be written.
    pub(crate) fn tidy(&self, lake: &Lake) {
        if self.journal.is_due() {
            self.journal.land(&self.config(), lake);
            self.rates.forget_idle();
            self.shelf.forget_expired();
        }
    }

    /// Does work that reads the lake, on a thread that answers from memory do not need.
    pub(crate) async fn slowly<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Lake) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let busy =
            || Refusal::too_many(format!("{SLOW_WAITING} requests are waiting to read the lake already"));
        let _place = self.slow_waiting.try_acquire().map_err(|_| busy())?;
        let turn = self.slow_working.clone().acquire_owned().await.map_err(|_| busy())?;
        let lake = self.lake.view();
        // The turn goes with the work, which a client that hangs up does not stop.
        let work = move || (work(&lake), turn).0;
        tokio::task::spawn_blocking(work).await.map_err(Refusal::failed)?
    }
}

pub(crate) fn with_type(media_type: &'static str, body: impl Into<Bytes>) -> Response {
    ([(header::CONTENT_TYPE, media_type)], body.into()).into_response()
}
