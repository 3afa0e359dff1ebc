//! Why readings fall short where they do not say so themselves: by limits, the weather, notices and neighbours.

use chrono::{DateTime, Utc};

use crate::availability::NEAR_LIMIT;
use crate::math::share;
use crate::measure::{self, AssetReading, Slice};
use crate::outage::{Outage, OutageKind, outages_in_force};
use crate::site::Site;

/// An asset that gives nothing is stopped, not becalmed or dark, while the rest give this share of capacity.
const PRODUCTIVE_SHARE: f64 = 0.25;
/// A set point binds when power reaches this share of it.
const BINDING_SHARE: f64 = 0.9;
/// Shares of capacity: a set point above the first holds nothing back, and the second is a meter's noise.
const UNLIMITED_SHARE: f64 = 0.95;
pub(crate) const NOISE_SHARE: f64 = 0.01;

/// Whether a set point holds power back. Both are shares of capacity.
pub fn is_curtailed(power: f64, set_point: f64) -> bool {
    set_point < UNLIMITED_SHARE && power.max(0.0) >= BINDING_SHARE * set_point - NOISE_SHARE
}

/// Marks the readings, which are one an asset, as curtailed or stopped. Limits come first, since plant that is held
/// at zero has not broken down. A notice counts if it was known and in force at `start`.
pub(crate) fn shortfalls(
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

/// Plant at a limit is rightly constant, so here no reading is taken for stuck.
fn unstuck_power_mw(site: &Site, slice: Slice, readings: &[AssetReading]) -> Option<f64> {
    let unstuck: Vec<_> = readings.iter().map(|reading| AssetReading { stuck: false, ..*reading }).collect();
    measure::power_mw(site, slice, &unstuck)
}

fn hold(reading: &mut AssetReading) {
    (reading.curtailed, reading.stuck) = (true, false);
}

fn by_set_point(site: &Site, slice: Slice, readings: &mut [AssetReading]) {
    let of_capacity = |mw| share(mw, site.capacity_at(slice.0));
    let Some(whole) = readings.iter().position(|reading| reading.asset.is_none()) else { return };
    let Some(set_point_kw) = readings[whole].power_limit_kw else { return };
    let power_mw = unstuck_power_mw(site, slice, readings);
    if power_mw.is_some_and(|mw| is_curtailed(of_capacity(mw), of_capacity(set_point_kw / 1e3))) {
        readings.iter_mut().for_each(hold);
    } else if readings.len() > 1 {
        // Its own flag came from a meter that the assets may have overruled.
        readings[whole].curtailed = false;
    }
}

/// A notice is a plan, so it counts only while output sits at it. Without an asset, it is the site's.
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
    let near_mw = limit_mw / NEAR_LIMIT..=(limit_mw * NEAR_LIMIT).max(NOISE_SHARE * size_mw);
    if !power_mw.is_some_and(|mw| near_mw.contains(&mw.max(0.0))) {
        return;
    }
    for reading in readings.iter_mut().filter(|reading| asset.is_none() || asset == reading.asset) {
        hold(reading);
        reading.power_limit_kw = reading.power_limit_kw.or(asset.map(|_| limit_mw * 1e3));
    }
}

fn is_idle(reading: &AssetReading) -> bool {
    !reading.curtailed && reading.measured_mw().is_some_and(|mw| mw <= 0.0)
}

/// An asset's own sensor settles whether it should have produced. The site's mast can only show that it should.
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

/// An asset that reports output shows for itself what it can do.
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
