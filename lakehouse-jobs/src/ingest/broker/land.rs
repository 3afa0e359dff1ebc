//! Lands one delivery in bronze, each batch once.
//!
//! Bronze is its own ledger: a batch has landed if rows with its id are there. Only files that overlap a
//! batch's window are read to know, which for a live batch is none. A gateway that splits a batch gives the
//! parts new ids, so a reading that bronze already has from that gateway, value for value, is left out too.
//!
//! A batch gets its receipt once all of it is committed. A table that cannot take its part holds up only the
//! receipts of the batches that have such a part.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lane, PassOver, Region, Row, Span, Table, Text, Time};
use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{Batch, BatchId, DecodeError, Point, Quality, Receipt};
use rayon::prelude::*;

use super::Message;
use super::heartbeats::keep_heartbeats;
use crate::job::{Job, free_in_background};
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
    // Any receipt makes a gateway send its backlog, including batches that the broker dropped.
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
        let is_kept = |kept: Result<()>| kept.map_err(|error| job.problem(error)).is_ok();
        let keeps_rejected = is_kept(job.retrying(|| keep_rejected(job, &sorted.rejected)));
        let keeps_gaps = is_kept(job.retrying(|| keep_gaps(job, &sorted.batches)));
        let Kept { newest, in_doubt } = job.retrying(|| keep_readings(job, &sorted.batches))?;
        landed.newest = landed.newest.max(newest);
        landed.has_backlog |=
            sorted.batches.iter().any(|batch| batch.window_end < job.clock.now() - LIVE_WITHIN);
        let is_whole =
            |batch: &&Batch| (keeps_gaps || batch.gaps.is_empty()) && !in_doubt.contains(&batch.id);
        let rejected = sorted.rejected_ids.iter().filter(|_| keeps_rejected);
        let mut receipts = Receipt::for_batches(
            sorted.batches.iter().filter(is_whole).map(|batch| &batch.id).chain(rejected),
        );
        for receipt in &mut receipts {
            receipt.rejection = sorted.rejections.get(&receipt.gateway_id).cloned();
        }
        free_in_background(sorted);
        send(&receipts)?;
    }
    Ok(landed)
}

/// Writes the messages' readings, and sends no receipt.
pub(crate) fn land_readings(job: &Job, messages: &[Message]) -> Result<()> {
    let messages = Vec::from_iter(messages);
    let mut rest = messages.as_slice();
    while !rest.is_empty() {
        keep_readings(job, &sort(job, &mut rest).batches)?;
    }
    Ok(())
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
    /// The reason that each of those gateways gets with its receipt.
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
    // The broker's ACL checks only the topic, so the ids inside the message must be checked against it.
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

struct Kept {
    /// The end of the newest window that was new.
    newest: Option<Time>,
    /// Batches that were not written, since a bad file may hold them already.
    in_doubt: Vec<BatchId>,
}

/// All of a reading but its batch's id.
#[derive(PartialEq, Eq, Hash)]
struct Content {
    names: [Text; 3],
    window: [Time; 2],
    values: [Option<u64>; 5],
    clock_doubtful: bool,
}

impl Content {
    fn of(row: Reading) -> Self {
        Self {
            names: [row.origin, row.asset_id, row.signal],
            window: [row.interval_start, row.interval_end],
            values: [row.mean, row.min, row.max, row.last, Some(row.coverage)]
                .map(|value| value.map(f64::to_bits)),
            clock_doubtful: row.clock_doubtful,
        }
    }
}

fn window(batch: &Batch) -> Span {
    Span::new(batch.window_start, batch.window_end)
}

fn places(batch: &Batch) -> impl Iterator<Item = (&Text, Span)> {
    let by_asset = batch.points.chunk_by(|a, b| a.asset_id == b.asset_id);
    by_asset.map(|points| (&points[0].asset_id, window(batch)))
}

/// The batches whose ids are new to bronze, less the readings that are not.
fn unlanded<'b>(table: &Table<Reading>, batches: &'b [Batch]) -> Result<Vec<Cow<'b, Batch>>> {
    let windows: Region = batches.iter().flat_map(places).collect();
    let (mut ids, mut landed_windows) = (HashSet::new(), Region::default());
    table.for_each(&Filter::within(&windows), |row| {
        if row.spool_epoch.is_some_and(|epoch| ids.insert((row.origin.clone(), epoch, row.sequence))) {
            landed_windows.add(&row.origin, Span::new(row.interval_start, row.interval_end));
        }
    })?;
    let is_new =
        |Batch { id, .. }: &&Batch| ids.insert((id.gateway_id.as_str().into(), id.epoch, id.sequence));
    let new: Vec<_> = batches.iter().filter(is_new).collect();

    // Only batches that share a window with another of their gateway can repeat a reading.
    let mut counts = HashMap::<_, usize>::new();
    new.iter().for_each(|batch| *counts.entry((&batch.id.gateway_id, batch.window_start)).or_default() += 1);
    let has_landed_twin = |batch: &Batch| landed_windows.overlaps(&batch.id.gateway_id, window(batch));
    let shared: Region =
        new.iter().filter(|batch| has_landed_twin(batch)).flat_map(|batch| places(batch)).collect();
    let mut contents = HashSet::new();
    table.for_each(&Filter::within(&shared), |row| contents.extend([Content::of(row)]))?;
    let trimmed = |batch: &'b Batch| {
        if !has_landed_twin(batch) && counts[&(&batch.id.gateway_id, batch.window_start)] == 1 {
            return Some(Cow::Borrowed(batch));
        }
        let rows = readings(batch, batch.window_end).zip(&batch.points);
        let points: Vec<Point> = rows
            .filter_map(|(row, point)| contents.insert(Content::of(row)).then(|| point.clone()))
            .collect();
        (!points.is_empty() || batch.points.is_empty()).then(|| Cow::Owned(Batch { points, ..batch.clone() }))
    };
    Ok(new.into_iter().filter_map(trimmed).collect())
}

fn keep_readings(job: &Job, batches: &[Batch]) -> Result<Kept> {
    let table = job.lake.table::<Reading>()?;
    let new = unlanded(&table.passing_over(PassOver::DamagedAndUnreadable), batches)?;
    let duplicates = batches.len() - new.len();
    let unread: Vec<_> =
        job.lake.unread_files(Reading::TABLE).into_iter().filter_map(|file| file.span).collect();
    let (in_doubt, fresh): (Vec<_>, Vec<_>) = new.into_iter().partition(|batch| {
        !job.lake.is_salvaging() && unread.iter().any(|span| span.overlaps(window(batch)))
    });
    let rows = fresh.iter().map(|batch| batch.points.len()).sum();
    if rows > 0 {
        let (mut write, landed_at) = (table.write(job.lake, Lane::Jobs)?, job.clock.now());
        write.append_from(&fresh, |batch| batch.points.len(), |batch| readings(batch, landed_at))?;
        job.commit(write, rows)?;
    }
    job.report(|report| {
        report.batches_landed += fresh.len();
        report.batches_duplicate += duplicates;
    });
    let in_doubt = in_doubt.iter().map(|batch| batch.id.clone()).collect();
    Ok(Kept { newest: fresh.iter().map(|batch| batch.window_end).max(), in_doubt })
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
        is_final: None,
    })
}

pub(super) fn keep_rejected(job: &Job, rejected: &[Rejected]) -> Result<()> {
    let rows = crate::ingest::rejected::keep_new(job, rejected)?;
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
    // A notice that names its time is the same whichever batch carries it.
    let notice = |row: &Gap| {
        let carrier = row.gap_start.is_none().then_some((row.spool_epoch, row.sequence));
        (row.gateway_id.clone(), row.gap_start, row.gap_end, row.reason.clone(), carrier)
    };
    let mut known: HashSet<_> = known.map(|row| notice(&row)).collect();
    let row = |batch: &Batch, gap: &gatecast_wire::Gap| Gap {
        gateway_id: batch.id.gateway_id.as_str().into(),
        gap_start: gap.span.map(|span| span.0),
        gap_end: gap.span.map(|span| span.1),
        reason: gap.to_string().into(),
        spool_epoch: batch.id.epoch,
        sequence: batch.id.sequence,
        landed_at: job.clock.now(),
    };
    let rows = carriers.into_iter().flat_map(|batch| batch.gaps.iter().map(move |gap| row(batch, gap)));
    job.append(&table, &Vec::from_iter(rows.filter(|row| known.insert(notice(row)))))
}
