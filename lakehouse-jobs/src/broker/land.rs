//! Lands one delivery in bronze, each batch once.
//!
//! Bronze is its own ledger: a batch has landed if rows with its id are there. Only files that overlap a
//! batch's window are read to know, which for a live batch is none.

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{Batch, BatchId, DecodeError, Quality, Receipt};
use rayon::prelude::*;

use super::Message;
use super::heartbeats::keep_heartbeats;
use crate::job::Job;
use crate::lake::{Filter, Lane, Region, Span, Text, Time};
use crate::tables::{Gap, Reading, Rejected};
use crate::{Config, Result};

/// A batch this old is part of a backlog, of which its gateway sends more on each receipt.
const LIVE_WITHIN: TimeDelta = TimeDelta::minutes(15);

/// What a delivery held.
#[derive(Default)]
pub(crate) struct Landed {
    /// The end of the newest window that was new.
    pub(crate) newest: Option<Time>,
    /// Gateways are likely to answer the receipts with more.
    pub(crate) has_backlog: bool,
}

/// Commits the messages a micro-batch at a time, and hands over each one's receipts after its commit.
pub(crate) fn land(
    job: &Job,
    messages: &[Message],
    mut send: impl FnMut(&[Receipt]) -> Result<()>,
) -> Result<Landed> {
    let is_heartbeat =
        |message: &&Message| matches!(topics::parse(&message.topic), Some((Kind::Heartbeat, _)));
    let (heartbeats, messages): (Vec<_>, Vec<_>) = messages.iter().partition(is_heartbeat);
    // The heartbeats' commit waits for the disk beside the batches', and not ahead of the forecast.
    let mut heard = Vec::new();
    let mut landed = rayon::in_place_scope(|scope| {
        scope.spawn(|_| heard = keep_heartbeats(job, &heartbeats));
        land_batches(job, &messages, &mut send)
    })?;
    // A gateway that holds more than it delivered answers any receipt with what the broker dropped.
    let mut delivered = HashMap::<&str, i64>::new();
    for (_, gateway_id) in messages.iter().filter_map(|message| topics::parse(&message.topic)) {
        *delivered.entry(gateway_id).or_default() += 1;
    }
    for gateway in heard {
        if gateway.backlog_batches > delivered.get(&*gateway.gateway_id).copied().unwrap_or(0) {
            landed.has_backlog = true;
            send(&[Receipt {
                gateway_id: gateway.gateway_id.to_string(),
                batches: Vec::new(),
                rejection: None,
            }])?;
        }
    }
    Ok(landed)
}

fn land_batches(
    job: &Job,
    mut rest: &[&Message],
    mut send: impl FnMut(&[Receipt]) -> Result<()>,
) -> Result<Landed> {
    let mut landed = Landed::default();
    while !rest.is_empty() {
        let sorted = sort(job, &mut rest);
        job.retrying(|| keep_rejected(job, &sorted.rejected))?;
        job.retrying(|| keep_gaps(job, &sorted.batches))?;
        landed.newest = landed.newest.max(job.retrying(|| keep_readings(job, &sorted.batches))?);
        landed.has_backlog |=
            sorted.batches.iter().any(|batch| batch.window_end < job.clock.now() - LIVE_WITHIN);
        let mut receipts =
            Receipt::for_batches(sorted.batches.iter().map(|batch| &batch.id).chain(&sorted.rejected_ids));
        for receipt in &mut receipts {
            receipt.rejection = sorted.rejections.get(&receipt.gateway_id).cloned();
        }
        send(&receipts)?;
    }
    Ok(landed)
}

/// Lands the kept messages that the program and the config now accept.
pub(crate) fn reread_rejected(job: &Job, since: Span) -> Result<()> {
    let mut messages = Vec::new();
    job.lake.table::<Rejected>()?.for_each(&Filter::during(since), |row| {
        if let (None, Some(payload)) = (row.line, row.payload) {
            messages
                .push(Message { topic: row.origin.to_string(), payload: bytes::Bytes::from_owner(payload) });
        }
    })?;
    land(job, &messages, |_| Ok(())).map(drop)
}

#[derive(Default)]
struct Sorted {
    batches: Vec<Batch>,
    rejected: Vec<Rejected>,
    /// Readable batches that were rejected. They are kept whole, so their gateways may let them go.
    rejected_ids: Vec<BatchId>,
    /// What each of those gateways is told.
    rejections: HashMap<String, String>,
}

/// Takes messages from the front of `rest` until they hold a micro-batch of rows.
fn sort(job: &Job, rest: &mut &[&Message]) -> Sorted {
    /// Few enough that the largest batches overshoot the limit on rows by little.
    const DECODED_AT_ONCE: usize = 16;
    let mut sorted = Sorted::default();
    let mut rows = 0;
    while !rest.is_empty() && rows < job.config.run.max_rows {
        let (messages, later) = rest.split_at(rest.len().min(DECODED_AT_ONCE));
        *rest = later;
        let decoded: Vec<_> = messages.par_iter().map(|message| accept(job.config, message)).collect();
        for (message, decoded) in messages.iter().zip(decoded) {
            match decoded {
                Ok(batch) => {
                    rows += batch.points.len();
                    sorted.batches.push(batch);
                }
                Err(refusal) => {
                    let reason = refusal.to_string();
                    sorted.rejected.push(Rejected::new(
                        &message.topic,
                        None,
                        &reason,
                        &message.payload,
                        job.clock.now(),
                    ));
                    if let Refusal::ForeignAsset { id, site_id, .. } = refusal {
                        let told = format!("site {site_id} does not list this gateway in `gateways`");
                        sorted.rejections.insert(id.gateway_id.clone(), told);
                        sorted.rejected_ids.push(id);
                    }
                }
            }
        }
    }
    sorted
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error(transparent)]
    Unreadable(#[from] DecodeError),
    #[error("batch {0} came on another gateway's topic")]
    WrongTopic(BatchId),
    #[error(
        "batch {id} has data for {asset_id}, and site {site_id} does not list this gateway. If it should, \
         add it to the site's `gateways` and run `gatecast rebuild bronze/telemetry --from DATE`"
    )]
    ForeignAsset { id: BatchId, asset_id: Text, site_id: Text },
}

fn accept(config: &Config, message: &Message) -> Result<Batch, Refusal> {
    let batch = Batch::decode(&message.payload)?;
    // The broker's ACL vouches for the topic, and for nothing inside the message.
    if topics::parse(&message.topic) != Some((Kind::Batch, &batch.id.gateway_id)) {
        return Err(Refusal::WrongTopic(batch.id));
    }
    for points in batch.points.chunk_by(|a, b| a.asset_id == b.asset_id) {
        let asset_id = &points[0].asset_id;
        if let Some(asset) =
            config.asset(asset_id).filter(|asset| !asset.site.is_fed_by(&batch.id.gateway_id))
        {
            return Err(Refusal::ForeignAsset {
                asset_id: asset_id.clone(),
                site_id: asset.site.id.clone(),
                id: batch.id,
            });
        }
    }
    Ok(batch)
}

fn keep_readings(job: &Job, batches: &[Batch]) -> Result<Option<Time>> {
    let table = job.lake.table::<Reading>()?;
    // One row proves a batch, since a batch is never split between commits.
    let witness = |batch: &Batch| {
        Some((batch.points.first()?.asset_id.clone(), Span::new(batch.window_start, batch.window_end)))
    };
    let witnesses: Region = batches.iter().filter_map(witness).collect();
    let mut seen = HashSet::new();
    table.for_each(&Filter::within(&witnesses), |row| {
        seen.extend(row.spool_epoch.map(|epoch| (row.origin, epoch, row.sequence)));
    })?;

    let is_new =
        |Batch { id, .. }: &&Batch| seen.insert((id.gateway_id.as_str().into(), id.epoch, id.sequence));
    let fresh: Vec<_> = batches.iter().filter(is_new).collect();
    let rows = fresh.iter().map(|batch| batch.points.len()).sum();
    if rows > 0 {
        let (mut write, landed_at) = (table.write(job.lake, Lane::Jobs)?, job.clock.now());
        write.append_from(&fresh, |batch| batch.points.len(), |batch| readings(batch, landed_at))?;
        job.commit(write, rows)?;
    }
    job.report(|report| {
        report.batches_landed += fresh.len();
        report.batches_duplicate += batches.len() - fresh.len();
    });
    Ok(fresh.iter().map(|batch| batch.window_end).max())
}

fn readings(batch: &Batch, landed_at: Time) -> impl Iterator<Item = Reading> {
    let (origin, good) = (Text::from(batch.id.gateway_id.as_str()), Text::from(Quality::Good.as_str()));
    batch.points.iter().map(move |point| Reading {
        asset_id: point.asset_id.clone(),
        signal: point.signal.clone(),
        interval_start: batch.window_start,
        interval_end: batch.window_end,
        mean: point.mean,
        min: point.min,
        max: point.max,
        last: point.last,
        coverage: point.coverage,
        quality: if point.quality == Quality::Good { good.clone() } else { point.quality.as_str().into() },
        clock_doubtful: batch.clock_doubtful,
        origin: origin.clone(),
        spool_epoch: Some(batch.id.epoch),
        sequence: batch.id.sequence,
        landed_at,
    })
}

pub(super) fn keep_rejected(job: &Job, rejected: &[Rejected]) -> Result<()> {
    if rejected.is_empty() {
        return Ok(());
    }
    let table = job.lake.table::<Rejected>()?;
    let topics: Region = rejected.iter().map(|row| (&row.origin, Span::ALWAYS)).collect();
    let known = table.read_without(&Filter::within(&topics), &["payload"])?;
    let mut known: HashSet<_> = known.into_iter().map(|row| (row.origin, row.sha256)).collect();
    let mut rows = rejected.to_vec();
    rows.retain(|row| known.insert((row.origin.clone(), row.sha256.clone())));
    job.append(&table, &rows)?;
    rows.iter().for_each(|row| tracing::warn!("rejected a message on {:?}: {}", row.origin, row.reason));
    job.report(|report| report.batches_rejected += rows.len());
    Ok(())
}

fn keep_gaps(job: &Job, batches: &[Batch]) -> Result<()> {
    let carriers: Vec<_> = batches.iter().filter(|batch| !batch.gaps.is_empty()).collect();
    if carriers.is_empty() {
        return Ok(());
    }
    let table = job.lake.table::<Gap>()?;
    let gateways: Region = carriers.iter().map(|batch| (&batch.id.gateway_id, Span::ALWAYS)).collect();
    let known = table.read(&Filter::within(&gateways))?.into_iter();
    let mut known: HashSet<_> = known.map(|row| (row.gateway_id, row.spool_epoch, row.sequence)).collect();
    let mut rows = Vec::new();
    for batch in carriers {
        let gateway_id = Text::from(batch.id.gateway_id.as_str());
        if known.insert((gateway_id.clone(), batch.id.epoch, batch.id.sequence)) {
            rows.extend(batch.gaps.iter().map(|gap| Gap {
                gateway_id: gateway_id.clone(),
                gap_start: gap.span.map(|span| span.0),
                gap_end: gap.span.map(|span| span.1),
                reason: gap.to_string().into(),
                spool_epoch: batch.id.epoch,
                sequence: batch.id.sequence,
                landed_at: job.clock.now(),
            }));
        }
    }
    job.append(&table, &rows)
}
