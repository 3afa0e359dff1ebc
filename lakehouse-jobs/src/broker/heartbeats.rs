//! Keeps each gateway's last heartbeat in `ops/gateways`.

use std::collections::BTreeMap;

use gatecast_wire::{Heartbeat, topics};

use super::Message;
use super::land::keep_rejected;
use crate::Result;
use crate::job::Job;
use crate::lake::{Filter, Lane};
use crate::tables::{Gateway, Rejected};

/// Returns the heartbeats that were new.
pub(super) fn keep_heartbeats(job: &Job, messages: &[&Message]) -> Result<Vec<Gateway>> {
    if messages.is_empty() {
        return Ok(Vec::new());
    }
    let table = job.lake.table::<Gateway>()?;
    let known = table.read(&Filter::ALL)?.into_iter().map(|row| (row.gateway_id.clone(), row));
    let mut gateways: BTreeMap<_, _> = known.collect();
    let mut new = Vec::new();
    // An empty retained message is how a retired gateway's heartbeat is cleared.
    for message in messages.iter().filter(|message| !message.payload.is_empty()) {
        match heartbeat_row(message) {
            Ok(row) if gateways.get(&row.gateway_id) == Some(&row) => {}
            Ok(row) => {
                new.push(row.clone());
                gateways.insert(row.gateway_id.clone(), row);
            }
            Err(reason) => {
                keep_rejected(
                    job,
                    &[Rejected::new(&message.topic, None, &reason, &message.payload, job.clock.now())],
                )?;
            }
        }
    }
    if !new.is_empty() {
        let mut write = table.write(job.lake, Lane::Jobs)?;
        write.clear();
        write.append(&gateways.into_values().collect::<Vec<_>>())?;
        write.commit()?;
    }
    Ok(new)
}

fn heartbeat_row(message: &Message) -> Result<Gateway, String> {
    let heartbeat =
        Heartbeat::decode(&message.payload).map_err(|error| format!("unreadable heartbeat: {error}"))?;
    if message.topic != topics::heartbeat(&heartbeat.gateway_id) {
        return Err(format!("the heartbeat of {} came on another gateway's topic", heartbeat.gateway_id));
    }
    Ok(Gateway {
        gateway_id: heartbeat.gateway_id.as_str().into(),
        sent_at: chrono::SubsecRound::trunc_subsecs(heartbeat.sent_at, 6),
        backlog_batches: heartbeat.spool.batches.try_into().unwrap_or(i64::MAX),
        days_of_room: heartbeat.spool.days_of_room,
        clock: heartbeat.clock.as_str().into(),
        heartbeat: String::from_utf8_lossy(&message.payload).into(),
    })
}
