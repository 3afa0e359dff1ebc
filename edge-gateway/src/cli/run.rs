//! `run`: the gateway as a service.

use std::process::ExitCode;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};

use super::Failure;
use super::table::count;
use crate::{Clock, Config, Gateway};

const WATCHDOG_PINGS_PER_PERIOD: u32 = 4;
/// The interval when systemd has no watchdog set, and only the text in `systemctl status` needs refreshing.
const IDLE_PERIOD: Duration = Duration::from_secs(60);

pub(super) async fn run(config: Config) -> Result<ExitCode, Failure> {
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    let (points, devices) = (count(config.points.len(), "point"), count(config.devices.len(), "device"));
    tracing::info!("gateway {} reads {points} from {devices}, for {}", config.gateway_id, config.broker.url);
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::failed)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::failed)?;
    let mut gateway = Gateway::start(config, Clock::system()).map_err(Failure::failed)?;
    notify(&[NotifyState::Ready]);

    let mut watchdog_micros = 0;
    let period = match sd_notify::watchdog_enabled(false, &mut watchdog_micros) {
        true => Duration::from_micros(watchdog_micros) / WATCHDOG_PINGS_PER_PERIOD,
        false => IDLE_PERIOD,
    };
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = gateway.crashed() => return Err(Failure::failed("a task of the gateway crashed")),
            () = tokio::time::sleep(period) => {}
        }
        // Reading the status uses the event loop, the windows and the spool, so a watchdog ping shows that all three
        // work. Pings go on while plant or the broker is down, since a restart would not help.
        let heartbeat = gateway.status().await.heartbeat;
        let reading = heartbeat.devices.iter().filter(|device| device.good_points > 0).count();
        let summary = format!(
            "reading {reading} of {devices}, {} spooled",
            count(heartbeat.spool.batches as usize, "batch")
        );
        notify(&[NotifyState::Watchdog, NotifyState::Status(&summary)]);
    }
    notify(&[NotifyState::Stopping]);
    gateway.stop().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(false, states) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
