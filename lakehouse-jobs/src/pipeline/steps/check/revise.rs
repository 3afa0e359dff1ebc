//! Makes rows of silver from arrivals, with as much of each asset's timeline around them as their flags need.
//!
//! Most flags need one earlier row. `stuck` can need hours either way, which are read only for the few assets
//! whose power has hardly moved.

use chrono::TimeDelta;
use gatecast_lake::{ByText, Filter, Region, Span, Table, Text};
use rayon::prelude::*;

use super::LONGEST_INTERVAL;
use super::arrivals::{Arrival, Arrivals};
use super::flags::{self, HELD_LIMIT};
use super::stuck::{self, LONGEST_WINDOW};
use super::timeline::Timeline;
use crate::Result;
use crate::config::Asset;
use crate::job::{Job, free_in_background};
use crate::tables::{Reading, Telemetry};

/// A stretch of one asset's rows, in order, as stored and with the arrivals applied.
struct Revision<'a> {
    id: Text,
    asset: Asset<'a>,
    before: Vec<Telemetry>,
    after: Vec<Telemetry>,
}

/// The rows that the arrivals add or change.
pub(super) fn changed_rows(job: &Job, arrivals: Arrivals) -> Result<Vec<Telemetry>> {
    let spans = arrivals
        .by_asset
        .iter()
        .flat_map(|(id, (_, rows))| rows.iter().map(move |arrival| (id, arrival.row.span())));
    let arrived_in: Region = spans.collect();
    // A row's flags depend on the row before it, and on how long its value had been held.
    let affected = arrived_in.map(|_, span| Some(span.widen(TimeDelta::zero(), HELD_LIMIT)));
    let context = affected.map(|_, span| Some(span.widen(TimeDelta::microseconds(1), TimeDelta::zero())));
    let stored = stored_rows(job, &context)?;
    let revisions = arrivals.by_asset.into_par_iter().map(|(id, (asset, arrived))| {
        let before = stored.get(&id).cloned().unwrap_or_default();
        let timeline = Timeline::new(before.iter().cloned());
        let after = merged(timeline, arrived, asset, |row| affected.overlaps(&id, row.span()));
        Revision { id, asset, before, after }
    });
    let mut revisions: Vec<_> = revisions.collect();
    judge_stuck(job, &arrived_in, &mut revisions)?;
    let rows = revisions.into_par_iter().flat_map_iter(Revision::into_changed).collect();
    free_in_background((stored, arrived_in, affected, context));
    Ok(rows)
}

/// Brings `stuck` up to date in the revisions where it may have changed. Those gain the rows that it needs.
fn judge_stuck(job: &Job, arrived_in: &Region, revisions: &mut [Revision]) -> Result<()> {
    let mut suspects: Vec<_> = revisions.iter_mut().filter(|revision| revision.is_suspect()).collect();
    if suspects.is_empty() {
        return Ok(());
    }
    let (mut needed, mut reopened) = (Vec::new(), Vec::new());
    for revision in &suspects {
        for span in arrived_in.spans(&revision.id) {
            // Rows at the end only add windows. Late ones can also break a window that had flagged others.
            if revision.before.last().is_none_or(|last| last.interval_end <= span.start()) {
                let look_back = revision.after.iter().map(stuck::look_back).fold(TimeDelta::zero(), Ord::max);
                needed.push((&revision.id, span.widen(look_back, TimeDelta::zero())));
            } else {
                reopened.push((&revision.id, span.widen(LONGEST_WINDOW, LONGEST_WINDOW)));
                needed.push((&revision.id, span.widen(LONGEST_WINDOW * 2, LONGEST_WINDOW * 2)));
            }
        }
    }
    let reopened: Region = reopened.into_iter().collect();
    let mut stored = stored_rows(job, &needed.into_iter().collect())?;
    for revision in &mut suspects {
        revision.widen(stored.remove(&revision.id).unwrap_or_default());
        let is_reopened = |row: &&mut Telemetry| reopened.overlaps(&row.asset_id, row.span());
        revision.after.iter_mut().filter(is_reopened).for_each(|row| row.stuck = false);
        stuck::mark(&mut revision.after, revision.asset);
    }
    Ok(())
}

impl Revision<'_> {
    fn is_suspect(&self) -> bool {
        self.before.iter().chain(&self.after).any(|row| row.stuck || stuck::is_suspect(row, self.asset))
    }

    /// Takes in those of the `stored` rows that it does not have yet.
    fn widen(&mut self, mut stored: Vec<Telemetry>) {
        stored.retain(|row| starting_with(&self.before, row).is_none());
        for rows in [&mut self.before, &mut self.after] {
            rows.extend_from_slice(&stored);
            rows.sort_by_key(|row| row.interval_start);
        }
    }

    fn into_changed(self) -> impl Iterator<Item = Telemetry> + use<> {
        let Self { before, after, .. } = self;
        after.into_iter().filter(move |row| starting_with(&before, row) != Some(row))
    }
}

/// The one of `rows`, which are in order, that starts when `row` does.
fn starting_with<'a>(rows: &'a [Telemetry], row: &Telemetry) -> Option<&'a Telemetry> {
    rows.get(rows.binary_search_by_key(&row.interval_start, |other| other.interval_start).ok()?)
}

/// Each asset's rows of silver, in order.
fn stored_rows(job: &Job, region: &Region) -> Result<ByText<Vec<Telemetry>>> {
    let mut stored = ByText::<Vec<Telemetry>>::default();
    for row in job.lake.table::<Telemetry>()?.read(&Filter::within(region))? {
        stored.entry(row.asset_id.clone()).or_insert_with(|| Vec::with_capacity(1)).push(row);
    }
    stored.values_mut().for_each(|rows| rows.sort_by_key(|row| row.interval_start));
    Ok(stored)
}

/// The timeline's rows with the arrivals applied, and with every flag but `stuck` set on the affected ones.
fn merged(
    mut timeline: Timeline,
    mut arrived: Vec<Arrival>,
    asset: Asset,
    affected: impl Fn(&Telemetry) -> bool,
) -> Vec<Telemetry> {
    arrived.sort_by_key(|arrival| (arrival.row.landed_at, arrival.sequence));
    for arrival in arrived {
        arrival.withdrawn.iter().for_each(|signal| timeline.withdraw(&arrival.row, *signal));
        timeline.apply(arrival.row);
    }
    timeline.revisit(|previous, row| {
        if affected(row) {
            flags::set(row, previous, asset);
        }
    });
    timeline.into_rows().collect()
}

/// The rows that start in `window`, by asset, from bronze alone. `assets` has that window for each.
pub(super) fn rebuilt_rows(
    job: &Job,
    bronze: &Table<Reading>,
    assets: &Region,
    window: Span,
) -> Result<Vec<Telemetry>> {
    let read = |region: &Region, before, after| -> Result<Vec<_>> {
        let region =
            region.map(|_, span| Some(span.widen(before + LONGEST_INTERVAL, after + LONGEST_INTERVAL)));
        let arrivals = Arrivals::read(job.config, None, bronze, [Filter::within(&region)])?;
        let timelines = arrivals.by_asset.into_par_iter().map(|(id, (asset, arrived))| {
            let mut rows = merged(Timeline::default(), arrived, asset, |_| true);
            stuck::mark(&mut rows, asset);
            let is_suspect = rows.iter().any(|row| stuck::is_suspect(row, asset));
            rows.retain(|row| window.overlaps(Span::instant(row.interval_start)));
            (id, is_suspect, rows)
        });
        Ok(timelines.collect())
    };
    let mut timelines = read(assets, HELD_LIMIT, TimeDelta::zero())?;
    let suspects: Region =
        timelines.iter().filter(|(_, is_suspect, _)| *is_suspect).map(|(id, ..)| (id, window)).collect();
    if !suspects.is_empty() {
        timelines.retain(|(_, is_suspect, _)| !is_suspect);
        timelines.extend(read(&suspects, LONGEST_WINDOW, LONGEST_WINDOW)?);
    }
    timelines.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(timelines.into_iter().flat_map(|(.., rows)| rows).collect())
}
