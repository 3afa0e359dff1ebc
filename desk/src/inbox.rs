//! Posted telemetry on its way to bronze. One thread commits it, and requests that wait together share a commit.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::Lake;
use gatecast_jobs::posted::{self, Posted, Receipt};
use gatecast_jobs::{Config, Job};
use tokio::sync::oneshot;

use crate::refusal::Refusal;

/// The feeds' commits and these take turns, and a feed's is the longer.
const PAUSE_FOR_FEEDS: Duration = Duration::from_secs(1);

type Waiting = Vec<(Arc<Posted>, oneshot::Sender<Receipt>)>;

#[derive(Default)]
pub(crate) struct Inbox {
    waiting: Mutex<Waiting>,
    committed_at: Mutex<Option<Instant>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Inbox {
    /// Returns once the request is committed.
    pub(crate) async fn land(&self, request: Arc<Posted>) -> Result<Receipt, Refusal> {
        let (sender, receipt) = oneshot::channel();
        locked(&self.waiting).push((request, sender));
        receipt.await.map_err(|_| {
            Refusal::unavailable("the rows may not have been committed; send them again, and they land once")
        })
    }

    /// Commits what is waiting. `lake` can be written.
    pub(crate) fn commit(&self, config: &Config, lake: &Lake, clock: Clock) {
        if config.has_feeds() && locked(&self.committed_at).is_some_and(|at| at.elapsed() < PAUSE_FOR_FEEDS) {
            return;
        }
        let waiting = std::mem::take(&mut *locked(&self.waiting));
        if waiting.is_empty() {
            return;
        }
        let requests = Vec::from_iter(waiting.iter().map(|(request, _)| &**request));
        match posted::land(&Job::new(config, &lake.view(), clock), &requests) {
            Ok(receipts) => waiting
                .into_iter()
                .zip(receipts)
                .for_each(|((_, sender), receipt)| sender.send(receipt).unwrap_or_default()),
            Err(error) => tracing::error!("posted telemetry was not committed: {error}"),
        }
        *locked(&self.committed_at) = Some(Instant::now());
    }
}
