//! Asks gateways for batches that they already had a receipt for, as after the lake was restored from a backup.
//!
//! A request is a row of `ops/resends`. Each run sends the pending ones, until the gateway's heartbeat answers.
//! The batches then come as a backlog does, and bronze drops those that it has.

use std::collections::{BTreeMap, HashMap};

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lane, Span, Table, Text, Time};
use gatecast_wire::{HeartbeatMessage, ReceiptMessage, ResendRequest};

use super::Queue;
use crate::Result;
use crate::clock::to_second;
use crate::job::Job;
use crate::tables::{Gateway, Resend};

/// A request that has no answer after this long is no longer sent.
pub const GIVEN_UP_AFTER: TimeDelta = TimeDelta::days(30);
/// Allowed for the batches to arrive, in judging whether they will be too late for silver.
const TIME_TO_ARRIVE: TimeDelta = TimeDelta::days(1);

pub(crate) const PENDING: &str = "pending";
pub(crate) const ACCEPTED: &str = "accepted";
pub(crate) const INCOMPLETE: &str = "incomplete";
pub(crate) const UNSUPPORTED: &str = "unsupported";

/// Asks a gateway for a span, unless a pending request covers it.
pub(crate) fn request(job: &Job, gateway_id: &str, span: Span) -> Result<()> {
    let (span, now) = (bounded(job, span), job.clock.now());
    let covers = |row: &Resend| {
        *row.gateway_id == *gateway_id && row.is_pending(now) && row.span().intersect(span) == Some(span)
    };
    if job.lake.rows::<Resend>(&Filter::ALL)?.iter().any(covers) {
        return Ok(());
    }
    ask(job, &[gateway_id], span)
}

/// Asks each gateway for a span. An open end is now.
///
/// A pending request that overlaps the span is merged into the new one, which has a new id. That matters in a
/// restored lake, whose pending requests the gateway may have acted on since the backup.
pub fn ask(job: &Job, gateway_ids: &[&str], span: Span) -> Result<()> {
    let (span, now) = (bounded(job, span), job.clock.now());
    job.retrying(|| {
        let table = job.lake.table::<Resend>()?;
        let mut rows = table.read(&Filter::ALL)?;
        for &gateway_id in gateway_ids {
            let is_merged = |row: &mut Resend| {
                *row.gateway_id == *gateway_id && row.is_pending(now) && row.span().overlaps(span)
            };
            let (span_start, span_end) =
                rows.extract_if(.., is_merged).fold((span.start(), span.end()), |(start, end), row| {
                    (start.min(row.span_start), end.max(row.span_end))
                });
            rows.push(Resend {
                gateway_id: gateway_id.into(),
                request_id: random_id(),
                requested_at: now,
                span_start,
                span_end,
                state: PENDING.into(),
                answered_at: None,
                batches: None,
                missing_start: None,
                missing_end: None,
            });
        }
        store(job, &table, &rows)
    })
}

/// What to do when data from `from` on would stay in bronze for being later than `run.max_lateness`.
pub fn lateness_advice(job: &Job, from: Time) -> Option<String> {
    (job.clock.now() + TIME_TO_ARRIVE - from > job.config.run.max_lateness).then(|| {
        format!(
            "data that lands later than run.max_lateness stays in bronze: once the backlog has cleared, run \
             `gatecast rebuild silver/telemetry --from {}`",
            to_second(from)
        )
    })
}

/// Sends the pending requests, and records the answers to the others. True if any was sent.
pub(super) fn deliver(job: &Job, queue: &mut dyn Queue) -> Result<bool> {
    let now = job.clock.now();
    let mut rows = job.lake.rows::<Resend>(&Filter::ALL)?;
    if !rows.iter().any(|row| row.is_pending(now)) {
        return Ok(false);
    }
    // A request that is sent again does no harm, so it goes out even if its answer cannot be read or stored.
    match job.retrying(|| record_answers(job)) {
        Ok(answered) => rows = answered,
        Err(error) => job.problem(error),
    }
    let mut by_gateway = BTreeMap::<&str, Vec<_>>::new();
    for row in rows.iter().filter(|row| row.is_pending(now)) {
        let request = ResendRequest::new(row.request_id.cast_unsigned(), row.span_start, row.span_end);
        by_gateway.entry(&row.gateway_id).or_default().push(request);
    }
    for (gateway_id, requests) in &mut by_gateway {
        requests.truncate(ResendRequest::MAX_PER_MESSAGE);
        queue.request_resend(&ReceiptMessage::asking(gateway_id, std::mem::take(requests)))?;
    }
    Ok(!by_gateway.is_empty())
}

fn record_answers(job: &Job) -> Result<Vec<Resend>> {
    let table = job.lake.table::<Resend>()?;
    let before = table.read(&Filter::ALL)?;
    let after = with_answers(job, before.clone())?;
    if after != before {
        store(job, &table, &after)?;
    }
    Ok(after)
}

/// The requests, with the answers that the last heartbeats hold.
pub(crate) fn with_answers(job: &Job, mut rows: Vec<Resend>) -> Result<Vec<Resend>> {
    let now = job.clock.now();
    if rows.iter().any(|row| row.is_pending(now)) {
        let gateways = job.lake.rows::<Gateway>(&Filter::ALL)?;
        let heartbeats: HashMap<&Text, _> = gateways.iter().map(|row| (&row.gateway_id, row)).collect();
        for row in rows.iter_mut().filter(|row| row.is_pending(now)) {
            // With no heartbeat that this release can read, the request stays pending.
            if let Some(gateway) = heartbeats.get(&row.gateway_id)
                && let Ok(message) = HeartbeatMessage::decode(gateway.heartbeat.as_bytes())
            {
                row.take_answer(&message, now);
            }
        }
    }
    Ok(rows)
}

impl Resend {
    pub(crate) fn is_pending(&self, now: Time) -> bool {
        *self.state == *PENDING && now - self.requested_at < GIVEN_UP_AFTER
    }

    fn span(&self) -> Span {
        Span::new(self.span_start, self.span_end)
    }

    fn take_answer(&mut self, message: &HeartbeatMessage, now: Time) {
        let details = &message.spool_details;
        let state = match details.resends.iter().find(|answer| answer.id == self.request_id.cast_unsigned()) {
            Some(answer) => {
                self.batches = Some(answer.batches.try_into().unwrap_or(i64::MAX));
                (self.missing_start, self.missing_end) = answer.missing.unzip();
                if answer.missing.is_some() { INCOMPLETE } else { ACCEPTED }
            }
            // An earlier heartbeat proves nothing: the gateway may have been upgraded since.
            None if details.receipted.is_none() && message.heartbeat.sent_at >= self.requested_at => {
                UNSUPPORTED
            }
            None => return,
        };
        (self.state, self.answered_at) = (state.into(), Some(now));
    }
}

/// Clamps the span to the times that a batch can carry.
fn bounded(job: &Job, span: Span) -> Span {
    let end = if span.end == Span::ALWAYS.end { job.clock.now() } else { span.end() };
    Span::new(span.start().max(Time::UNIX_EPOCH), end)
}

fn random_id() -> i64 {
    // The low bits of a version 4 UUID are all random.
    (uuid::Uuid::new_v4().as_u64_pair().1 & ResendRequest::MAX_ID).cast_signed()
}

fn store(job: &Job, table: &Table<Resend>, rows: &[Resend]) -> Result<()> {
    let mut write = table.write(job.lake, Lane::Jobs)?;
    write.clear();
    write.append(rows)?;
    Ok(write.commit()?)
}
