//! Reads tables into the forecasting crate's types, by site.

use std::collections::HashMap;

use gatecast_forecast as forecast;
use gatecast_forecast::{OutageKind, Output};
use gatecast_lake::{
    ByText, Filter, Lake, LakeError, PassOver, Region, Row, Span, Table, Text, Time, if_exists,
};

use crate::Result;
use crate::config::Site;
use crate::job::Job;
use crate::tables::{Outage, SiteOutput};

pub(crate) type BySite<T> = ByText<Vec<T>>;

pub(crate) const OUTAGE_KIND_LIMIT: &str = "limit";

/// Groups what `place` makes of each row under the site that it names. Files are read side by side.
pub(crate) fn by_site<R: Row, T: Send>(
    table: &Table<R>,
    filter: &Filter,
    place: impl Fn(R) -> Option<(Text, T)> + Sync,
) -> Result<BySite<T>> {
    let add = |groups: &mut BySite<T>, row| {
        if let Some((site_id, item)) = place(row) {
            groups.entry(site_id).or_default().push(item);
        }
    };
    Ok(joined_by_site(table.fold(filter, &[], BySite::default, add)?))
}

/// Each site's items from all the parts, in the parts' order.
pub(crate) fn joined_by_site<T>(parts: impl IntoIterator<Item = BySite<T>>) -> BySite<T> {
    let mut lists = BySite::<Vec<T>>::default();
    for (site_id, items) in parts.into_iter().flatten() {
        lists.entry(site_id).or_default().push(items);
    }
    let join = |lists: Vec<Vec<T>>| {
        let total: usize = lists.iter().map(Vec::len).sum();
        let mut lists = lists.into_iter();
        let mut all = lists.next().unwrap_or_default();
        all.reserve_exact(total - all.len());
        lists.for_each(|mut list| all.append(&mut list));
        all
    };
    lists.into_iter().map(|(site_id, lists)| (site_id, join(lists))).collect()
}

pub(crate) fn of<'a, T>(grouped: &'a BySite<T>, site: &Site) -> &'a [T] {
    grouped.get(&site.id).map_or(&[], Vec::as_slice)
}

/// Of a table of what training learned: each subject's rows with its last time by `at`.
pub(crate) fn newest_rows<'a, R: Row>(
    lake: &Lake,
    ids: impl IntoIterator<Item = &'a str>,
    at: Time,
    files: PassOver,
) -> Result<Vec<R>, LakeError> {
    let Some(table) = if_exists(lake.table::<R>())? else { return Ok(Vec::new()) };
    let table = table.passing_over(files);
    let newest = table.newest(ids, Span::through(at))?;
    let region: Region = newest.into_iter().map(|(id, time)| (id, Span::instant(time))).collect();
    table.read(&Filter::within(&region))
}

/// The same span of each site.
pub(crate) fn region<'a>(sites: impl IntoIterator<Item = &'a Site>, span: Span) -> Region {
    sites.into_iter().map(|site| (&site.id, span)).collect()
}

/// Measured output, in order.
pub(crate) fn outputs(job: &Job, region: &Region) -> Result<BySite<Output>> {
    outputs_passing_over(job, &Filter::within(region), PassOver::Nothing)
}

pub(crate) fn outputs_passing_over(job: &Job, filter: &Filter, files: PassOver) -> Result<BySite<Output>> {
    let mut outputs = by_site(&job.lake.table::<SiteOutput>()?.passing_over(files), filter, |row| {
        let output = Output {
            start: row.interval_start,
            end: row.interval_end,
            known_at: row.known_at,
            power_mw: row.power_mw?,
            available_mw: row.available_mw?,
            limit_mw: row.limit_mw,
            curtailed: row.curtailed,
            coverage: row.coverage,
            has_both_levels: row.has_both_levels,
        };
        Some((row.site_id, output))
    })?;
    outputs.values_mut().for_each(|outputs| outputs.sort_by_key(|output| output.start));
    Ok(outputs)
}

/// Every notice, since an old one may still be in force.
pub(crate) fn outages(job: &Job, files: PassOver) -> Result<BySite<forecast::Outage>> {
    let notices = |(site_id, rows): (Text, Vec<Outage>)| (site_id, rows.iter().map(notice).collect());
    Ok(outage_rows(job.lake, files)?.into_iter().map(notices).collect())
}

/// The notices that were neither replaced nor cancelled at `now`, past ones included.
pub fn outages_in_force(lake: &Lake, now: Time) -> Result<Vec<Outage>> {
    let mut in_force = Vec::new();
    for rows in outage_rows(lake, PassOver::Nothing)?.into_values() {
        let notices: Vec<_> = rows.iter().map(notice).collect();
        let standing = forecast::outages_in_force(&notices, now);
        let stands = |(_, notice): &(Outage, &forecast::Outage)| {
            standing.iter().any(|one| std::ptr::eq(*one, *notice))
        };
        in_force.extend(rows.into_iter().zip(&notices).filter(stands).map(|(row, _)| row));
    }
    Ok(in_force)
}

/// The last notice of each outage that was known at `now`, cancellations too. Its times take in those of the notice
/// before it, since a forecast that lacks it is wrong there as well.
pub fn outage_changes(lake: &Lake, now: Time) -> Result<Vec<Outage>> {
    let mut changes = Vec::new();
    for mut rows in outage_rows(lake, PassOver::Nothing)?.into_values() {
        rows.retain(|row| row.known_at <= now);
        rows.sort_by_key(|row| (row.outage_id.clone(), row.known_at));
        for versions in rows.chunk_by(|a, b| a.outage_id == b.outage_id) {
            let last = &versions[versions.len() - 1];
            let before = versions.iter().rfind(|row| row.known_at < last.known_at).unwrap_or(last);
            let (start_at, end_at) = (last.start_at.min(before.start_at), last.end_at.max(before.end_at));
            let landed_at = versions.iter().map(|row| row.landed_at).fold(last.landed_at, Time::max);
            changes.push(Outage { start_at, end_at, landed_at, ..last.clone() });
        }
    }
    Ok(changes)
}

/// Of two equal notices, the one that was imported later counts.
pub(crate) fn outage_rows(lake: &Lake, files: PassOver) -> Result<BySite<Outage>> {
    let Some(table) = if_exists(lake.table::<Outage>())? else { return Ok(BySite::default()) };
    let rows = table.passing_over(files).read(&Filter::ALL)?;
    let key = |row: &Outage| (row.site_id.clone(), row.outage_id.clone(), row.asset_id.clone(), row.known_at);
    let mut last_landed = HashMap::new();
    for row in &rows {
        let last = last_landed.entry(key(row)).or_insert(row.landed_at);
        *last = row.landed_at.max(*last);
    }
    let mut by_site = BySite::default();
    for row in rows.into_iter().filter(|row| last_landed.get(&key(row)) == Some(&row.landed_at)) {
        by_site.entry(row.site_id.clone()).or_default().push(row);
    }
    Ok(by_site)
}

pub(crate) fn notice(row: &Outage) -> forecast::Outage {
    forecast::Outage {
        outage_id: row.outage_id.to_string(),
        asset_id: row.asset_id.as_deref().map(str::to_owned),
        kind: if &*row.kind == OUTAGE_KIND_LIMIT { OutageKind::Limit } else { OutageKind::Outage },
        start: row.start_at,
        end: row.end_at,
        available_mw: row.available_mw,
        known_at: row.known_at,
        cancelled: row.cancelled,
    }
}
