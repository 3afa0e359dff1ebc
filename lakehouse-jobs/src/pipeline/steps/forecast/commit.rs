//! Writes one vintage to gold.
//!
//! The append-only tables are committed first, then `gold/forecast_latest`, then the row in `gold/vintages`
//! that says when, with `gold/energy_latest` beside it. So whatever a reader could see is on record,
//! wherever a crash falls.

use std::collections::BTreeMap;
use std::ops::Range;

use gatecast_lake::{Encoded, Filter, Lane, Region, Row, Span, TableDef, Text, Time, Write, joined};

use super::{Issued, Stamp};
use crate::Result;
use crate::clock::wall_time;
use crate::job::Job;
use crate::pipeline::preload::is_read;
use crate::pipeline::vintages::{self, PRODUCED_AT, Publications, Standing, is_ahead, members};
use crate::tables::{FarForecast, Forecast, LatestEnergy, LatestForecast, PortfolioForecast, Publication};

const LIVE_ISSUED_AT: &str = "gatecast.at.live-issue";

pub(super) fn commit(job: &Job, issued_at: Time, sites: &[Issued], portfolios: &[Issued]) -> Result<()> {
    let table_versions = table_versions(job);
    let stamp = Stamp::new(job, job.clock.now());
    let (near, far) = rayon::join(
        || encode(Forecast::TABLE, &stamp, sites, |site| site.near_and_far().0),
        || encode(FarForecast::TABLE, &stamp, sites, |site| site.near_and_far().1),
    );
    let (near, far) = (near?, far?);
    let stage =
        || stage_latest(job, LatestForecast::TABLE, issued_at, &stamp, &[&near[..], &far[..]].concat());
    // These mostly wait for storage, so each has a thread of its own.
    let (kept, previous, staged) = std::thread::scope(|scope| {
        let near_kept = scope.spawn(|| append(job, &stamp, Forecast::TABLE, &near));
        let far_kept = scope.spawn(|| append(job, &stamp, FarForecast::TABLE, &far));
        let sums_kept = scope.spawn(|| {
            let files = encode(PortfolioForecast::TABLE, &stamp, portfolios, |sum| sum.all())?;
            append(job, &stamp, PortfolioForecast::TABLE, &files)
        });
        let previous = scope.spawn(|| previous(job).map_err(|error| job.problem(error)).ok().flatten());
        let staged = stage();
        ([near_kept, far_kept, sums_kept].map(joined), joined(previous), staged)
    });

    let mut staged = Some(staged);
    let rows = near.iter().chain(&far).map(|file| file.rows).sum();
    let is_standing = job.retrying(|| match staged.take().unwrap_or_else(stage)? {
        Some(write) => job.commit(write, rows).map(|()| true),
        None => Ok(false),
    })?;
    let committed_at = job.clock.now();
    let is_first = job.report(|report| {
        report.issued_at = Some(issued_at);
        report.sites_by_basis.clear();
        for row in sites.iter().filter_map(|site| site.forecast.vintage.rows.first()) {
            *report.sites_by_basis.entry(row.basis.as_str().into()).or_default() += 1;
        }
        *report.gold_committed_at.get_or_insert(committed_at) == committed_at
    });
    if is_standing {
        let published = Publication {
            run_id: job.id.clone(),
            started_at: if is_first { job.started_at } else { issued_at },
            issued_at,
            produced_at: stamp.produced_at,
            committed_at,
            stale_after: stamp.stale_after,
            table_versions: Some(table_versions),
            replayed: job.clock.is_replayed(),
            recorded_at: wall_time(),
            clock_doubtful: None,
        };
        let recorded = std::thread::scope(|scope| {
            scope.spawn(|| {
                replace_energy(job, issued_at, &stamp, sites.iter().chain(portfolios))
                    .map_err(|error| job.problem(error))
            });
            record(job, &published)
        });
        recorded?;
        if previous.as_ref().is_some_and(|one| !one.replayed && is_ahead(one.produced_at, committed_at))
            && !published.replayed
        {
            doubt_later_vintages(job, committed_at)?;
        }
        count_missed_gates(job, previous, published);
    }
    kept.into_iter().collect()
}

fn replace_energy<'a>(
    job: &Job,
    issued_at: Time,
    stamp: &Stamp,
    issued: impl Iterator<Item = &'a Issued<'a>>,
) -> Result<()> {
    let rows: Vec<_> = issued.flat_map(|one| stamp.days(one)).collect();
    let files = Encoded::of(&rows)?;
    job.retrying(|| {
        let Some(mut write) = stage_latest(job, LatestEnergy::TABLE, issued_at, stamp, &files)? else {
            return Ok(());
        };
        members::note(job.config, &*job.lake.snapshot(LatestEnergy::TABLE)?, &mut write, stamp.produced_at);
        job.commit(write, rows.len())
    })
}

fn table_versions(job: &Job) -> Text {
    let inputs = crate::pipeline::steps::leading_to(Forecast::TABLE).into_iter().flat_map(|step| step.inputs);
    let inputs = inputs.filter(|def| is_read(job.config, def));
    let versions = inputs.filter_map(|def| Some((def.name, job.lake.snapshot(def).ok()?.version())));
    serde_json::json!(versions.collect::<BTreeMap<_, _>>()).to_string().into()
}

fn encode(
    table: &'static TableDef,
    stamp: &Stamp,
    issued: &[Issued],
    part: fn(&Issued) -> Range<usize>,
) -> Result<Vec<Encoded>> {
    Ok(Encoded::all(table, issued, |one| part(one).len(), |one| stamp.rows(one, part(one)))?)
}

fn append(job: &Job, stamp: &Stamp, table: &'static TableDef, files: &[Encoded]) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    let written = job.retrying(|| {
        let mut write = job.lake.snapshot(table)?.write(job.lake, Lane::Jobs)?;
        write.append_files(files)?;
        if table == PortfolioForecast::TABLE {
            members::note(job.config, &*job.lake.snapshot(table)?, &mut write, stamp.produced_at);
        }
        job.commit(write, files.iter().map(|file| file.rows).sum())
    });
    job.keep_for_repair(table, written, || Ok(files.to_vec()))
}

/// `None` when a newer forecast is there already.
fn stage_latest<'a>(
    job: &Job<'a>,
    def: &'static TableDef,
    issued_at: Time,
    stamp: &Stamp,
    files: &[Encoded],
) -> Result<Option<Write<'a>>> {
    let table = job.lake.snapshot(def)?;
    let mut write = table.write(job.lake, Lane::Jobs)?;
    if !job.clock.is_replayed() {
        // A time that is still to come was stamped by a wrong clock, and must not block every run.
        let newer = issued_at.timestamp_micros() + 1..=job.clock.now().timestamp_micros();
        if table.mark(LIVE_ISSUED_AT).is_some_and(|published| newer.contains(&published)) {
            tracing::warn!("another run has published a newer forecast, which stays in {}", def.name);
            return Ok(None);
        }
        write.mark(LIVE_ISSUED_AT, issued_at.timestamp_micros());
    } else if def == LatestForecast::TABLE
        && table.mark(LIVE_ISSUED_AT) > Some((wall_time() - job.config.run.stale_after).timestamp_micros())
    {
        tracing::warn!(
            "this replay replaces the live forecast in gold/forecast_latest: `gatecast run` puts one back"
        );
    }
    write.mark(PRODUCED_AT, stamp.produced_at.timestamp_micros());
    write.clear();
    write.append_files(files)?;
    Ok(Some(write))
}

/// The vintage that is about to be replaced. If its run died before recording it, this one does.
fn previous(job: &Job) -> Result<Option<Publication>> {
    Ok(match vintages::standing(job.lake)? {
        Some(Standing::Unrecorded(found)) => record(job, &found).map(|()| Some(found))?,
        Some(Standing::Recorded(found)) => Some(found),
        None => None,
    })
}

fn record(job: &Job, published: &Publication) -> Result<()> {
    let place: Region = [(&published.run_id, Span::instant(published.produced_at))].into_iter().collect();
    let rows = std::slice::from_ref(published);
    let written = job.retrying(|| {
        let mut write = job.lake.table::<Publication>()?.write(job.lake, Lane::Jobs)?;
        write.replace(&place, rows)?;
        job.commit(write, 1)
    });
    job.keep_for_repair(Publication::TABLE, written, || Encoded::of(rows))
}

/// If they were stamped by a clock that was ahead, they would otherwise come into force when their time came.
fn doubt_later_vintages(job: &Job, now: Time) -> Result<()> {
    job.retrying(|| {
        let table = job.lake.table::<Publication>()?;
        let mut later = table.read(&Filter::during(Span::since(now)))?;
        later.retain(|one| !one.replayed && is_ahead(one.produced_at, now));
        later.iter_mut().for_each(|one| one.clock_doubtful = Some(true));
        let mut write = table.write(job.lake, Lane::Jobs)?;
        write.replace(
            &later.iter().map(|one| (&one.run_id, Span::instant(one.produced_at))).collect(),
            &later,
        )?;
        job.commit(write, 0)
    })
}

fn count_missed_gates(job: &Job, previous: Option<Publication>, published: Publication) {
    let previous = previous.filter(|previous| previous.replayed == published.replayed);
    let after = previous.as_ref().map_or(published.started_at, |previous| previous.committed_at);
    let through = published.committed_at;
    let missed = Publications::of(previous.into_iter().chain([published])).missed(job.config, after, through);
    job.report(|report| report.gates_missed += missed.len());
}
