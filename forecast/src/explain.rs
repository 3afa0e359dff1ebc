//! What notices and neighbouring assets say about readings that carry no availability or set point.

use chrono::{DateTime, Utc};

use crate::availability::NEAR_LIMIT;
use crate::measure::AssetReading;
use crate::outage::{Outage, OutageKind, outages_in_force};
use crate::site::{Site, share};

/// An asset that gives nothing is stopped, not becalmed or dark, while the rest give this share of capacity.
const PRODUCTIVE_SHARE: f64 = 0.25;

/// Applies the notices that were known and in force at `start` to the readings, which are one an asset.
pub(crate) fn by_notices(
    site: &Site,
    notices: &[Outage],
    (start, end): (DateTime<Utc>, DateTime<Utc>),
    readings: &mut Vec<AssetReading>,
) {
    let is_active = |notice: &Outage| notice.start <= start && start < notice.end;
    if readings.is_empty() || !notices.iter().any(is_active) {
        return;
    }
    for notice in outages_in_force(notices, start).into_iter().filter(|notice| is_active(notice)) {
        let index_of = |id: &String| site.assets.iter().position(|asset| asset.id == *id);
        match (notice.kind, notice.asset_id.as_ref().map(index_of)) {
            (OutageKind::Outage, Some(Some(asset))) => {
                if readings.iter().all(|reading| reading.asset != asset) {
                    readings.push(silent(asset, start, end));
                }
                let left = share(notice.available_mw, site.assets[asset].capacity_mw).min(1.0);
                // An asset that reports output shows for itself what it can do.
                let is_quiet = |r: &AssetReading| r.measured_mw().is_none_or(|mw| mw <= 0.0);
                for reading in readings.iter_mut().filter(|r| r.asset == asset && is_quiet(r)) {
                    reading.available = Some(reading.available.map_or(left, |said| said.min(left)));
                }
            }
            (OutageKind::Limit, None) => hold_at(notice.available_mw, None, readings),
            (OutageKind::Limit, Some(Some(asset))) => hold_at(notice.available_mw, Some(asset), readings),
            _ => {}
        }
    }
}

fn silent(asset: usize, start: DateTime<Utc>, end: DateTime<Utc>) -> AssetReading {
    AssetReading {
        asset,
        start,
        end,
        power_kw: None,
        available: None,
        power_limit_kw: None,
        curtailed: false,
        stuck: false,
        coverage: 0.0,
    }
}

/// Output that sits at a limit is curtailed, and rightly constant.
fn hold_at(limit_mw: f64, asset: Option<usize>, readings: &mut [AssetReading]) {
    let is_limited = |r: &AssetReading| r.power_kw.is_some() && asset.is_none_or(|asset| asset == r.asset);
    let total_kw: f64 = readings.iter().filter(|r| is_limited(r)).filter_map(|r| r.power_kw).sum();
    if !(limit_mw / NEAR_LIMIT..=limit_mw * NEAR_LIMIT).contains(&(total_kw.max(0.0) / 1e3)) {
        return;
    }
    for reading in readings.iter_mut().filter(|r| is_limited(r)) {
        (reading.curtailed, reading.stuck) = (true, false);
        reading.power_limit_kw = reading.power_limit_kw.or(asset.map(|_| limit_mw * 1e3));
    }
}

/// Marks as stopped the assets that give nothing beside others that produce well.
pub(crate) fn by_neighbours(site: &Site, readings: &mut [AssetReading]) {
    let producing = readings.iter().filter_map(|reading| {
        Some((reading.measured_mw().filter(|mw| *mw > 0.0)?, site.assets.get(reading.asset)?.capacity_mw))
    });
    let (power_mw, size_mw) = producing.fold((0.0, 0.0), |sum, asset| (sum.0 + asset.0, sum.1 + asset.1));
    if power_mw <= PRODUCTIVE_SHARE * size_mw {
        return;
    }
    for reading in readings.iter_mut().filter(|r| !r.curtailed && r.measured_mw().is_some_and(|mw| mw <= 0.0))
    {
        reading.available.get_or_insert(0.0);
    }
}
