//! Keeps each gateway's last heartbeat in `ops/gateways`, until the gateway is retired.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lane, Text};
use gatecast_wire::{Heartbeat, topics};

use super::land::keep_rejected;
use super::{Message, Retained};
use crate::Result;
use crate::job::Job;
use crate::tables::{Gateway, Rejected};

/// A gateway that no site lists is retired once its last heartbeat is this old.
const UNLISTED_KEPT_FOR: TimeDelta = TimeDelta::days(7);
/// The newest `sent_at`, in microseconds, of the heartbeats that a broker lost together with the jobs' session.
const LOST_THROUGH_MARK: &str = "heartbeats_lost_through";

/// Returns the heartbeats that were new. A failure is one of the job's problems, and all then count as new.
pub(super) fn keep_heartbeats(job: &Job, messages: &[&Message]) -> Vec<Gateway> {
    // `None` for a gateway whose heartbeat was cleared, which an empty retained message does.
    let mut heard = BTreeMap::<Text, Option<Gateway>>::new();
    let mut rejected = Vec::new();
    for message in messages {
        if message.payload.is_empty() {
            heard.extend(topics::parse(&message.topic).map(|(_, gateway_id)| (gateway_id.into(), None)));
            continue;
        }
        match heartbeat_row(message) {
            Ok(row) if is_unlisted_and_silent(job, &row) => {}
            Ok(row) => drop(heard.insert(row.gateway_id.clone(), Some(row))),
            Err(reason) => {
                rejected.push(Rejected::new(
                    &message.topic,
                    None,
                    &reason,
                    &message.payload,
                    job.clock.now(),
                ));
            }
        }
    }
    if let Err(error) = job.retrying(|| keep_rejected(job, &rejected)) {
        job.problem(error);
    }
    job.retrying(|| store(job, &heard)).unwrap_or_else(|error| {
        job.problem(error);
        heard.into_values().flatten().collect()
    })
}

fn store(job: &Job, heard: &BTreeMap<Text, Option<Gateway>>) -> Result<Vec<Gateway>> {
    if heard.is_empty() {
        return Ok(Vec::new());
    }
    let table = job.lake.table::<Gateway>()?;
    let known = table.read(&Filter::ALL)?.into_iter().map(|row| (row.gateway_id.clone(), row));
    let mut gateways: BTreeMap<_, _> = known.collect();
    let (mut new, mut any_left) = (Vec::new(), false);
    for (gateway_id, row) in heard {
        match row {
            None => any_left |= gateways.remove(gateway_id).is_some(),
            Some(row) if gateways.get(gateway_id) == Some(row) => {}
            Some(row) => {
                new.push(row.clone());
                gateways.insert(gateway_id.clone(), row.clone());
            }
        }
    }
    if any_left || !new.is_empty() {
        let mut write = table.write(job.lake, Lane::Jobs)?;
        write.clear();
        write.append(&gateways.into_values().collect::<Vec<_>>())?;
        write.commit()?;
    }
    Ok(new)
}

/// Removes the gateways that are unlisted and long silent, or whose heartbeat was cleared between runs.
///
/// A broker that has lost its state has no heartbeats either. It shows that by having lost the jobs' session
/// too, and the gateways that are missing then stay: their last heartbeat may say why they are down.
pub(super) fn retire(job: &Job, retained: Option<&Retained>) -> Result<()> {
    let table = job.lake.table::<Gateway>()?;
    let mut rows = table.read(&Filter::ALL)?;
    let is_missing =
        |row: &Gateway| retained.is_some_and(|retained| !retained.gateway_ids.contains(&*row.gateway_id));
    let marked = table.mark(LOST_THROUGH_MARK);
    let mut lost_through = marked;
    if retained.is_some_and(|retained| !retained.session_was_kept) {
        let missing = rows.iter().filter(|row| is_missing(row));
        lost_through = missing.map(|row| row.sent_at.timestamp_micros()).max().or(marked);
    }
    let was_cleared = |row: &Gateway| is_missing(row) && Some(row.sent_at.timestamp_micros()) > lost_through;
    let retired: Vec<_> =
        rows.extract_if(.., |row| was_cleared(row) || is_unlisted_and_silent(job, row)).collect();
    if retired.is_empty() && lost_through == marked {
        return Ok(());
    }
    let mut write = table.write(job.lake, Lane::Jobs)?;
    write.clear();
    write.append(&rows)?;
    if let Some(micros) = lost_through {
        write.mark(LOST_THROUGH_MARK, micros);
    }
    write.commit()?;
    retired.iter().for_each(|row| tracing::info!("gateway {} is retired", row.gateway_id));
    Ok(())
}

fn is_unlisted_and_silent(job: &Job, row: &Gateway) -> bool {
    job.clock.now() - row.sent_at > UNLISTED_KEPT_FOR
        && !job.config.sites.iter().any(|site| site.is_fed_by(&row.gateway_id))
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
