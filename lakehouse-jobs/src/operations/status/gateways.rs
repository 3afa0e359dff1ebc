//! What the gateways' heartbeats say, and which limits that breaks.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Span, Text, Time};
use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{ClockState, DeviceStatus, HeartbeatMessage, ReceiptedBatches, UnreadableFiles};
use serde::Serialize;

use super::Status;
use super::read::or_empty;
use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::tables::{Gateway, Rejected};

/// Enough to bridge a weekend's outage.
const MIN_DAYS_OF_ROOM: f64 = 2.0;
/// How long a rejected batch keeps its alert. One run is too short, since the next may see no batch at all.
const REJECTION_SHOWN_FOR: TimeDelta = TimeDelta::minutes(15);

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GatewayStatus {
    pub gateway_id: Text,
    pub heartbeat_age_seconds: i64,
    pub backlog_batches: i64,
    pub days_of_room: Option<f64>,
    /// Why its spool cannot be written.
    pub spool_error: Option<String>,
    /// Spool files that it cannot read or use.
    pub unreadable: Option<UnreadableFiles>,
    /// What it keeps to send again. Null for a gateway that is too old to resend.
    pub receipted: Option<ReceiptedBatches>,
    pub last_receipt_at: Option<Time>,
    pub clock: Text,
    pub devices: Vec<DeviceStatus>,
}

impl Status {
    pub(super) fn check_gateways(&mut self, job: &Job) -> Result<()> {
        let gateways = std::mem::take(&mut self.gateways);
        let limit = job.config.status.max_backlog_batches;
        for gateway in gateways
            .iter()
            .filter(|gateway| job.config.sites.iter().any(|site| site.is_fed_by(&gateway.gateway_id)))
        {
            if gateway.backlog_batches > limit.into() {
                self.alert(
                    "gateway_backlog",
                    &gateway.gateway_id,
                    format!("{} batches wait for a receipt; the limit is {limit}", gateway.backlog_batches),
                );
            }
            let low_room = gateway.days_of_room.filter(|days| *days < MIN_DAYS_OF_ROOM).map(|days| {
                format!("its spool has {days:.2} days of room; the least allowed is {MIN_DAYS_OF_ROOM}")
            });
            let unwritable =
                gateway.spool_error.as_ref().map(|error| format!("its spool cannot be written: {error}"));
            if let Some(message) = unwritable.or(low_room) {
                self.alert("gateway_spool", &gateway.gateway_id, message);
            }
            if let Some(unreadable) = &gateway.unreadable {
                self.alert("gateway_files", &gateway.gateway_id, unreadable.to_string());
            }
            if *gateway.clock == *ClockState::Doubtful.as_str() {
                self.alert("gateway_clock", &gateway.gateway_id, "it distrusts its clock".into());
            }
        }
        self.gateways = gateways;
        self.check_resends(job);
        let recently = self.checked_at - REJECTION_SHOWN_FOR;
        let since = self.last_run.as_ref().map_or(recently, |run| run.started_at.min(recently));
        for (gateway_id, (count, reason)) in or_empty(rejections(job, since))? {
            self.alert(
                "batches_rejected",
                &gateway_id,
                format!("{count} rejected lately; the last: {reason}"),
            );
        }
        Ok(())
    }
}

pub(super) fn backlog(site: &Site, gateways: &[GatewayStatus]) -> Option<i64> {
    let own = gateways.iter().filter(|gateway| site.is_fed_by(&gateway.gateway_id));
    own.map(|gateway| gateway.backlog_batches).reduce(i64::saturating_add)
}

pub(super) fn gateways(job: &Job, now: Time) -> Result<Vec<GatewayStatus>> {
    let status = |row: Gateway| {
        // Only a later release can have stored one that does not decode. Its columns are still shown.
        let message = HeartbeatMessage::decode(row.heartbeat.as_bytes()).ok();
        let (heartbeat, details) = message.map(|message| (message.heartbeat, message.spool_details)).unzip();
        let details = details.unwrap_or_default();
        GatewayStatus {
            gateway_id: row.gateway_id,
            heartbeat_age_seconds: (now - row.sent_at).num_seconds().max(0),
            backlog_batches: row.backlog_batches,
            days_of_room: row.days_of_room,
            spool_error: heartbeat.as_ref().and_then(|heartbeat| heartbeat.spool.write_error.clone()),
            unreadable: details.unreadable,
            receipted: details.receipted,
            clock: row.clock,
            last_receipt_at: heartbeat.as_ref().and_then(|heartbeat| heartbeat.last_receipt_at),
            devices: heartbeat.map(|heartbeat| heartbeat.devices).unwrap_or_default(),
        }
    };
    Ok(job.lake.table::<Gateway>()?.read(&Filter::ALL)?.into_iter().map(status).collect())
}

/// How many batches of each gateway were rejected, and why the last was. No site need list the gateway.
fn rejections(job: &Job, since: Time) -> Result<BTreeMap<String, (usize, Text)>> {
    let span = Span::new(since, since.max(job.clock.now()) + TimeDelta::minutes(1));
    let mut rows = job.lake.table::<Rejected>()?.read_without(&Filter::during(span), &["payload"])?;
    rows.sort_by_key(|row| row.landed_at);
    let mut by_gateway = BTreeMap::<String, (usize, Text)>::new();
    for row in rows {
        if let Some((Kind::Batch, gateway_id)) = topics::parse(&row.origin) {
            let count = by_gateway.get(gateway_id).map_or(0, |(count, _)| *count);
            by_gateway.insert(gateway_id.to_owned(), (count + 1, row.reason));
        }
    }
    Ok(by_gateway)
}
