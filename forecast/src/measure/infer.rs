//! Infers stops and curtailment for assets that report neither, from limits, weather, notices and neighbours.

use chrono::{DateTime, Utc};

use super::reading::{AssetReading, Slice};
use super::sum::sum;
use crate::math::share;
use crate::outage::{NOISE_SHARE, Outage, OutageKind, is_at_limit, outages_in_force};
use crate::site::Site;

/// An asset that gives nothing is stopped, not becalmed or dark, while the rest give this share of capacity.
const PRODUCTIVE_SHARE: f64 = 0.25;
/// A set point binds when power reaches this share of it.
const BINDING_SHARE: f64 = 0.9;
/// A set point above this share of capacity holds nothing back.
const UNLIMITED_SHARE: f64 = 0.95;

/// Whether a set point holds power back. Both are shares of capacity.
pub fn is_curtailed(power: f64, set_point: f64) -> bool {
    set_point < UNLIMITED_SHARE && power.max(0.0) >= BINDING_SHARE * set_point - NOISE_SHARE
}

/// `readings` has at most one for each asset. Limits are checked first, since plant that is curtailed to
/// zero has not broken down. A notice counts if it was known and in force at `start`.
pub(super) fn mark_stops_and_curtailment(
    site: &Site,
    notices: &[Outage],
    (start, end): Slice,
    readings: &mut Vec<AssetReading>,
) {
    if readings.is_empty() {
        return;
    }
    let is_active = |notice: &Outage| notice.start <= start && start < notice.end;
    let in_force = if notices.iter().any(is_active) { outages_in_force(notices, start) } else { Vec::new() };
    let active = |kind| {
        let of_kind = in_force.iter().filter(move |notice| notice.kind == kind && is_active(notice));
        of_kind.filter_map(|notice| {
            let asset = match &notice.asset_id {
                Some(id) => Some(site.assets.iter().position(|asset| asset.id == *id)?),
                None => None,
            };
            Some((asset, notice.available_mw))
        })
    };
    by_set_point(site, (start, end), readings);
    for (asset, limit_mw) in active(OutageKind::Limit) {
        by_planned_limit(site, (start, end), asset, limit_mw, readings);
    }
    by_weather(readings);
    for (asset, left_mw) in active(OutageKind::Outage).filter_map(|(asset, mw)| Some((asset?, mw))) {
        if readings.iter().all(|reading| reading.asset != Some(asset)) {
            readings.push(silent(asset, start, end));
        }
        by_planned_outage(asset, share(left_mw, site.assets[asset].capacity_mw).min(1.0), readings);
    }
    by_neighbours(site, readings);
}

/// The site's power, ignoring `stuck` flags: plant that is held at a limit really is constant.
fn unstuck_power_mw(site: &Site, slice: Slice, readings: &[AssetReading]) -> Option<f64> {
    let unstuck: Vec<_> = readings.iter().map(|reading| AssetReading { stuck: false, ..*reading }).collect();
    sum(site, slice, &unstuck).map(|output| output.power_mw)
}

fn mark_curtailed(reading: &mut AssetReading) {
    (reading.curtailed, reading.stuck) = (true, false);
}

fn by_set_point(site: &Site, slice: Slice, readings: &mut [AssetReading]) {
    let of_capacity = |mw| share(mw, site.capacity_at(slice.0));
    let Some(whole) = readings.iter().position(|reading| reading.asset.is_none()) else { return };
    let Some(set_point_kw) = readings[whole].power_limit_kw else { return };
    let power_mw = unstuck_power_mw(site, slice, readings);
    if power_mw.is_some_and(|mw| is_curtailed(of_capacity(mw), of_capacity(set_point_kw / 1e3))) {
        readings.iter_mut().for_each(mark_curtailed);
    } else if readings.len() > 1 {
        // The site's flag was set from its meter alone. The sum, which may use the assets, shows no curtailment.
        readings[whole].curtailed = false;
    }
}

/// A planned limit counts as curtailment only while output is at it. With no `asset`, it is the site's limit.
fn by_planned_limit(
    site: &Site,
    slice: Slice,
    asset: Option<usize>,
    limit_mw: f64,
    readings: &mut [AssetReading],
) {
    let (power_mw, size_mw) = match asset {
        None => (unstuck_power_mw(site, slice, readings), site.capacity_at(slice.0)),
        Some(at) => {
            let own = readings.iter().find(|reading| reading.asset == asset);
            (own.and_then(|reading| reading.power_kw).map(|kw| kw / 1e3), site.assets[at].capacity_mw)
        }
    };
    if !power_mw.is_some_and(|mw| is_at_limit(mw, limit_mw, size_mw)) {
        return;
    }
    for reading in readings.iter_mut().filter(|reading| asset.is_none() || asset == reading.asset) {
        mark_curtailed(reading);
        reading.power_limit_kw = reading.power_limit_kw.or(asset.map(|_| limit_mw * 1e3));
    }
}

fn is_idle(reading: &AssetReading) -> bool {
    !reading.curtailed && reading.measured_mw().is_some_and(|mw| mw <= 0.0)
}

/// Marks idle assets as stopped in productive weather. An asset's own sensor decides either way; the
/// site's mast counts only when it shows productive weather.
fn by_weather(readings: &mut [AssetReading]) {
    let mast = readings.iter().find(|reading| reading.asset.is_none()).and_then(|r| r.productive_weather);
    let could_run = |reading: &AssetReading| {
        reading.measured_mw().is_some_and(|mw| mw > 0.0)
            || reading.productive_weather == Some(false)
            || reading.available.is_some_and(|available| available > 0.0)
    };
    let could_any_asset_run = readings.iter().any(|reading| reading.asset.is_some() && could_run(reading));
    for reading in readings.iter_mut().filter(|reading| reading.asset.is_some() || !could_any_asset_run) {
        if let Some(is_productive) = reading.productive_weather.or(mast.filter(|productive| *productive)) {
            let is_stopped = is_productive && is_idle(reading);
            reading.available.get_or_insert(if is_stopped { 0.0 } else { 1.0 });
        }
    }
}

/// A reading with no values, for an asset that sent none.
fn silent(asset: usize, start: DateTime<Utc>, end: DateTime<Utc>) -> AssetReading {
    AssetReading {
        asset: Some(asset),
        start,
        end,
        power_kw: None,
        available: None,
        productive_weather: None,
        power_limit_kw: None,
        curtailed: false,
        stuck: false,
        constant: false,
        coverage: 0.0,
    }
}

/// Applies a planned outage to an asset, unless the asset is producing.
fn by_planned_outage(asset: usize, share_left: f64, readings: &mut [AssetReading]) {
    let is_quiet = |r: &AssetReading| r.measured_mw().is_none_or(|mw| mw <= 0.0);
    for reading in readings.iter_mut().filter(|r| r.asset == Some(asset) && is_quiet(r)) {
        reading.available = Some(reading.available.map_or(share_left, |said| said.min(share_left)));
    }
}

/// Marks as stopped the assets that give nothing beside others that produce well.
fn by_neighbours(site: &Site, readings: &mut [AssetReading]) {
    let producing = readings.iter().filter_map(|reading| {
        Some((reading.measured_mw().filter(|mw| *mw > 0.0)?, site.assets[reading.asset?].capacity_mw))
    });
    let (power_mw, size_mw) = producing.fold((0.0, 0.0), |sum, asset| (sum.0 + asset.0, sum.1 + asset.1));
    if power_mw <= PRODUCTIVE_SHARE * size_mw {
        return;
    }
    for reading in readings.iter_mut().filter(|reading| reading.asset.is_some() && is_idle(reading)) {
        reading.available.get_or_insert(0.0);
    }
}
