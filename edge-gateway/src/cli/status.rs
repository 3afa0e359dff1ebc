//! `status`: asks the running gateway.

use std::io::ErrorKind;
use std::process::ExitCode;

use chrono::{DateTime, Utc};
use gatecast_wire::{ClockState, DeviceStatus, ReceiptedBatches};

use super::table::{count, mebibytes, table};
use super::{Failure, print};
use crate::{Config, Status, spool};

const NEEDS_ATTENTION: u8 = 3;
const LOW_ROOM_DAYS: f64 = 2.0;

pub(super) async fn status(config: &Config, json: bool) -> Result<ExitCode, Failure> {
    let socket = config.status_socket();
    let status = crate::status::ask(&socket).await.map_err(|error| {
        let id = &config.gateway_id;
        Failure::Failed(match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                let spool = match spool::measure(&config.spool_dir()) {
                    Ok((batches, bytes)) => {
                        format!("holds {} ({})", count(batches as usize, "batch"), mebibytes(bytes))
                    }
                    Err(error) => format!("at {} cannot be read: {error}", config.spool_dir().display()),
                };
                format!("gateway {id} is not running. Its spool {spool}.")
            }
            ErrorKind::PermissionDenied => {
                format!("cannot open {}: run this as the gateway's user", socket.display())
            }
            _ => format!("gateway {id} does not answer at {}: {error}", socket.display()),
        })
    })?;
    print(&if json {
        serde_json::to_string_pretty(&status).map_err(Failure::failed)? + "\n"
    } else {
        report(config, &status)
    });

    let heartbeat = &status.heartbeat;
    let healthy = status.broker_connected
        && status.broker_error.is_none()
        && status.heartbeat.spool.write_error.is_none()
        && status.spool_details.unreadable.is_none()
        && status.rejection.is_none()
        && heartbeat.clock != ClockState::Doubtful
        && heartbeat.spool.days_of_room.is_none_or(|days| days >= LOW_ROOM_DAYS)
        && heartbeat.devices.iter().all(|device| device.error.is_none());
    Ok(if healthy { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
}

fn report(config: &Config, status: &Status) -> String {
    let heartbeat = &status.heartbeat;
    let ago = |time: Option<DateTime<Utc>>| {
        time.map_or("none since the start".to_owned(), |time| age(time, heartbeat.sent_at) + " ago")
    };
    let with = |text: String, problem: &Option<String>| {
        problem.as_ref().map_or(text.clone(), |problem| format!("{text}: {problem}"))
    };
    let clock = match heartbeat.clock {
        ClockState::Synchronized => "synchronized",
        ClockState::Unverified => "unverified (systemd-timesyncd does not run here)",
        ClockState::Doubtful => "DOUBTFUL, so batches are flagged: see `timedatectl`",
    };
    let connection = if status.broker_connected { "connected" } else { "NOT CONNECTED" };
    let rejection = status.rejection.as_ref().map(|reason| format!("BATCHES ARE REJECTED: {reason}"));
    let spool = &heartbeat.spool;
    let room = spool
        .days_of_room
        .map_or("room known after the first window".to_owned(), |days| format!("{days:.1} days of room"));
    let spool = format!(
        "{}, {} of {}, {room}",
        count(spool.batches as usize, "batch"),
        mebibytes(spool.bytes),
        mebibytes(spool.max_bytes)
    );
    let mut summary = vec![
        (
            "gateway",
            format!(
                "{} (release {}), up {}",
                heartbeat.gateway_id,
                heartbeat.release,
                age(heartbeat.started_at, heartbeat.sent_at)
            ),
        ),
        ("clock", format!("{}, {clock}", heartbeat.sent_at.format("%F %T UTC"))),
        ("broker", with(format!("{}, {connection}", config.broker.url), &status.broker_error)),
        ("last receipt", with(ago(heartbeat.last_receipt_at), &rejection)),
        ("spool", with(spool, &status.heartbeat.spool.write_error)),
    ];
    let details = &status.spool_details;
    summary.extend(details.receipted.as_ref().map(|receipted| ("receipted", describe_receipted(receipted))));
    summary.extend(details.unreadable.as_ref().map(|unreadable| ("UNREADABLE", unreadable.to_string())));
    let summary: Vec<_> = summary.into_iter().map(|(label, text)| [label.to_owned(), text]).collect();
    let device = |device: &DeviceStatus| {
        let points = format!("{} of {}", device.good_points, device.points);
        [device.name.clone(), ago(device.last_good_read_at), points, device.error.clone().unwrap_or_default()]
    };
    let header = ["DEVICE", "LAST GOOD READ", "GOOD POINTS", "PROBLEM"].map(str::to_owned);
    let devices: Vec<_> = std::iter::once(header).chain(heartbeat.devices.iter().map(device)).collect();
    format!("{}\n{}", table(&summary), table(&devices))
}

fn describe_receipted(receipted: &ReceiptedBatches) -> String {
    if receipted.keep_days == 0.0 {
        return "not kept, so they cannot be sent again".to_owned();
    }
    let from = receipted.from.map(|from| format!(", from {}", from.format("%F %T UTC"))).unwrap_or_default();
    let (batches, size) = (count(receipted.batches as usize, "batch"), mebibytes(receipted.bytes));
    format!("{batches}, {size}{from}, each kept for {} days", receipted.keep_days)
}

fn age(then: DateTime<Utc>, now: DateTime<Utc>) -> String {
    match (now - then).num_seconds().max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
