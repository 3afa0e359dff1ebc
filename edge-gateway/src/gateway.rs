//! The running gateway: its tasks, and what they share.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use gatecast_wire::{BrokerError, Heartbeat};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::recorder::{Latest, Recorder};
use crate::spool::{SharedSpool, Spool, SpoolError};
use crate::window::Closed;
use crate::{Clock, Config, Status, status, uplink};

/// How often spool files that could not be read or written are tried again.
const RETRY_FILES_EVERY: Duration = Duration::from_secs(10);

/// Why a gateway cannot start. Unreachable plant or an unreachable broker does not stop it: those are retried.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error(transparent)]
    Spool(#[from] SpoolError),
    #[error(transparent)]
    Broker(#[from] BrokerError),
}

/// A running gateway. Dropping it ends its tasks abruptly, as a crash would.
#[derive(Debug)]
pub struct Gateway {
    shared: Arc<Shared>,
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl Gateway {
    /// Opens the spool and spawns the gateway's tasks on the current Tokio runtime.
    pub fn start(config: Config, clock: impl Into<Clock>) -> Result<Self, StartError> {
        let options =
            config.broker.mqtt_options(&config.folder, &format!("gatecast-edge-{}", config.gateway_id))?;
        let spool = Spool::open(&config.spool_dir(), &config.gateway_id, config.spool)?;
        let recorder = Recorder::new(&config, clock.into(), spool.closed_through());
        let shared = Arc::new(Shared {
            gateway_id: config.gateway_id.clone(),
            started_at: recorder.now(),
            recorder,
            spool: SharedSpool::new(spool),
            spooled: Notify::new(),
            published_through: watch::Sender::new(None),
            uplink: Mutex::default(),
        });

        let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
        let serve_status =
            stop.clone().run_until_cancelled_owned(status::serve(config.status_socket(), shared.clone()));
        let uplink =
            stop.clone().run_until_cancelled_owned(uplink::run(shared.clone(), options, config.uplink));
        tasks.spawn(async { serve_status.await.unwrap_or_default() });
        tasks.spawn(async { uplink.await.unwrap_or_default() });
        tasks.spawn(spool_windows(shared.clone(), stop.clone()));
        tasks.spawn(retry_files(shared.clone(), stop.clone()));
        for link in config.links {
            link.spawn(&shared.recorder, &stop, &mut tasks);
        }
        Ok(Self { shared, stop, tasks })
    }

    /// What each point holds now, in the order of the config.
    pub fn latest(&self) -> Vec<Latest> {
        self.shared.recorder.latest()
    }

    pub async fn status(&self) -> Status {
        self.shared.status().await
    }

    /// Waits until the broker has acknowledged the newest window, and that window ends at `end` or later.
    pub async fn published_through(&self, end: DateTime<Utc>) {
        let _ = self.shared.published_through.subscribe().wait_for(|through| *through >= Some(end)).await;
    }

    /// Returns only if a task has ended by itself, which is a bug. The caller should exit and be restarted.
    pub(crate) async fn crashed(&mut self) {
        self.tasks.join_next().await;
    }

    /// Spools every window that has ended, and closes sessions. The open window is discarded, so that the next run
    /// does not report the same time twice.
    pub async fn stop(mut self) {
        self.stop.cancel();
        while self.tasks.join_next().await.is_some() {}
    }
}

async fn spool_windows(shared: Arc<Shared>, stop: CancellationToken) {
    while let Some(windows) = stop.run_until_cancelled(shared.recorder.next_closed()).await {
        shared.spool_all(windows).await;
    }
    shared.spool_all(shared.recorder.take_closed()).await;
}

async fn retry_files(shared: Arc<Shared>, stop: CancellationToken) {
    while stop.run_until_cancelled(tokio::time::sleep(RETRY_FILES_EVERY)).await.is_some() {
        if shared.spool.with(Spool::retry).await {
            shared.spooled.notify_one();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub gateway_id: String,
    pub spool: SharedSpool,
    /// Wakes the uplink.
    pub spooled: Notify,
    pub published_through: watch::Sender<Option<DateTime<Utc>>>,
    recorder: Arc<Recorder>,
    started_at: DateTime<Utc>,
    uplink: Mutex<UplinkHealth>,
}

#[derive(Debug, Clone, Default)]
struct UplinkHealth {
    connected: bool,
    error: Option<String>,
    last_receipt_at: Option<DateTime<Utc>>,
    rejection: Option<String>,
    has_landed: bool,
}

impl Shared {
    async fn spool_all(&self, windows: Vec<Closed>) {
        for window in windows {
            let start = window.start;
            if let Err(error) = self.spool.with(|spool| spool.append(window)).await {
                tracing::error!("the window from {start} is lost: {error}");
            }
            self.spooled.notify_one();
        }
    }

    pub fn note_uplink(&self, connected: bool, error: Option<String>) {
        let mut health = self.uplink.lock();
        if let Some(error) = error.as_ref().filter(|_| error != health.error) {
            tracing::warn!("broker: {error}");
        }
        (health.connected, health.error) = (connected, error);
    }

    pub fn note_receipt(&self, batches: usize, rejection: Option<String>) {
        let mut health = self.uplink.lock();
        health.last_receipt_at = Some(self.recorder.now());
        if let Some(reason) = rejection {
            if health.rejection.as_ref() != Some(&reason) {
                tracing::warn!("the jobs reject batches: {reason}");
            }
            health.rejection = Some(reason);
        } else if batches > 0 {
            // Only a receipt that names a batch shows that data is landing. An empty one shows only that the jobs
            // run.
            if health.rejection.take().is_some() {
                tracing::info!("batches are no longer rejected: data is landing in the lake");
            } else if !health.has_landed {
                tracing::info!("first receipt: data is landing in the lake");
            }
            health.has_landed = true;
        }
        tracing::debug!("receipt for {batches} batches");
    }

    pub async fn status(&self) -> Status {
        let (spool, spool_details) = self.spool.with(|spool| (spool.status(), spool.details())).await;
        let uplink = self.uplink.lock().clone();
        let heartbeat = Heartbeat {
            gateway_id: self.gateway_id.clone(),
            sent_at: self.recorder.now(),
            started_at: self.started_at,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            clock: self.recorder.clock_state(),
            spool,
            last_receipt_at: uplink.last_receipt_at,
            devices: self.recorder.device_statuses(),
        };
        Status {
            heartbeat,
            spool_details,
            broker_connected: uplink.connected,
            broker_error: uplink.error,
            rejection: uplink.rejection,
        }
    }
}
