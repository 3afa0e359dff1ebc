//! Entered outages and limits.

use gatecast_intake::OPEN_END;
use gatecast_lake::{PassOver, Text};

use super::fields::{Column, Fields};
use super::{Entered, Request};
use crate::Result;
use crate::config::{Site, Subject};
use crate::pipeline::inputs::{OUTAGE_KIND_LIMIT, outage_rows};
use crate::tables::Outage;

const COLUMNS: &[Column] = &[
    &["site_id"],
    &["asset_id"],
    &["outage_id"],
    &["kind"],
    &["start", "start_at"],
    &["end", "end_at"],
    &["available_mw"],
    &["known_at"],
    &["cancelled"],
];
/// Full capacity may have been rounded up.
const ROUNDING: f64 = 1.01;

pub(super) fn read(request: &Request) -> Result<Entered<Outage>> {
    let mut stored = outage_rows(request.job.lake, PassOver::Nothing)?;
    let mut entered = Entered::default();
    for fields in request.fields(COLUMNS) {
        let fields = fields?;
        let (site, asset_id, capacity_mw) = target(request, &fields)?;
        let of_site = stored.entry(site.id.clone()).or_default();
        let mut row = notice(request, &fields, (site, asset_id, capacity_mw), of_site)?;
        entered.ids.push(row.outage_id.clone());
        let last = last_version(of_site, &row.outage_id, row.asset_id.as_ref());
        let given = fields.past_time("known_at", &site.market, request.now)?;
        let is_repeat = |old: &Outage| {
            let Outage { known_at, landed_at, .. } = *old;
            *old == Outage { known_at, landed_at, origin: old.origin.clone(), ..row.clone() }
        };
        if last.into_iter().chain(of_site.iter().filter(|old| given == Some(old.known_at))).any(is_repeat) {
            entered.repeated += 1;
            continue;
        }
        row.known_at = fields.version_time("known_at", given, last.map(|last| last.known_at), request.now)?;
        of_site.push(row.clone());
        entered.rows.push(row);
    }
    Ok(entered)
}

/// The site, the asset if it is not the whole site, and the capacity of the one or the other in MW.
type Target<'a> = (&'a Site, Option<Text>, f64);

fn target<'a>(request: &Request<'a>, fields: &Fields) -> Result<Target<'a>> {
    let config = request.job.config;
    let (site_id, asset_id) = (fields.text("site_id")?, fields.text("asset_id")?);
    let (field, asset) = match (&site_id, &asset_id) {
        (_, Some(id)) => ("asset_id", config.asset(id)),
        (Some(id), None) => ("site_id", config.site(id).and_then(|_| config.asset(id))),
        (None, None) => return fields.refuse("site_id", "is needed, or asset_id"),
    };
    request.permitted(fields, field, asset.map(|asset| Subject::Site(asset.site)))?;
    match asset.filter(|asset| site_id.is_none_or(|id| id == asset.site.id)) {
        Some(asset) => Ok((asset.site, asset_id.filter(|_| asset.index.is_some()), asset.capacity_kw / 1e3)),
        None => fields.refuse("asset_id", "is of another site"),
    }
}

/// A notice of the whole site replaces those of its assets, and the other way round.
fn last_version<'a>(of_site: &'a [Outage], outage_id: &Text, asset_id: Option<&Text>) -> Option<&'a Outage> {
    let is_version = |old: &&Outage| {
        old.outage_id == *outage_id && old.asset_id.as_ref().zip(asset_id).is_none_or(|(old, new)| old == new)
    };
    of_site.iter().filter(is_version).max_by_key(|old| (old.known_at, old.cancelled))
}

fn notice(request: &Request, fields: &Fields, target: Target, of_site: &[Outage]) -> Result<Outage> {
    let (site, asset_id, capacity_mw) = target;
    let (origin, now) = (request.origin(), request.now);
    let kind = fields
        .word("kind", &[("outage", "outage"), (OUTAGE_KIND_LIMIT, OUTAGE_KIND_LIMIT)])?
        .unwrap_or("outage");
    let start = |fields: &Fields| fields.required("start", |fields, name| fields.time(name, &site.market));
    let outage_id = match fields.text("outage_id")? {
        Some(id) => id,
        // As an import names it.
        None => format!("{}/{kind}/{:?}", asset_id.as_ref().unwrap_or(&site.id), start(fields)?).into(),
    };
    if fields.is_set("cancelled")? {
        let Some(last) = last_version(of_site, &outage_id, asset_id.as_ref()) else {
            return fields.refuse("outage_id", "names no outage or limit there");
        };
        return Ok(Outage {
            asset_id,
            cancelled: true,
            known_at: now,
            origin,
            landed_at: now,
            ..last.clone()
        });
    }
    let (start_at, end_at) = (start(fields)?, fields.time("end", &site.market)?.unwrap_or(OPEN_END));
    if end_at <= start_at {
        return fields.refuse("end", "is not after the start; leave it empty if there is no end yet");
    }
    let available_mw = fields.required("available_mw", Fields::number)?;
    if !(0.0..=ROUNDING * capacity_mw).contains(&available_mw) {
        return fields.refuse("available_mw", format!("is {available_mw}; allowed: 0 to {capacity_mw}"));
    }
    Ok(Outage {
        site_id: site.id.clone(),
        asset_id,
        outage_id,
        kind: kind.into(),
        start_at,
        end_at: end_at.min(OPEN_END),
        available_mw,
        cancelled: false,
        known_at: now,
        origin,
        landed_at: now,
    })
}
