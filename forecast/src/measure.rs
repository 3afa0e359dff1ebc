//! From assets' readings to a site's output, and from that to a market period's actual.

use chrono::{DateTime, Utc};

use crate::explain;
use crate::outage::Outage;
use crate::site::{Site, share};

/// One asset over one interval, already checked: an impossible value arrives as `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AssetReading {
    /// Index into [`Site::assets`].
    pub asset: usize,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub power_kw: Option<f64>,
    /// Share of the asset that could run, 0 to 1. `None` counts as 1, unless a notice or its neighbours show otherwise.
    pub available: Option<f64>,
    pub power_limit_kw: Option<f64>,
    pub curtailed: bool,
    pub stuck: bool,
    /// Share of the interval that was observed, 0 to 1.
    pub coverage: f64,
}

/// A whole site over one interval. Slices of these are sorted and disjoint, and may have gaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// The latest end of a reading that went into it.
    pub known_at: DateTime<Utc>,
    pub power_mw: f64,
    /// Capacity less what is known to be stopped.
    pub available_mw: f64,
    /// The set point, where it is below `available_mw`.
    pub limit_mw: Option<f64>,
    pub curtailed: bool,
    /// Share of capacity and time that was measured, not estimated.
    pub coverage: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Actual {
    /// The mean over the measured part of the period.
    pub power_mw: f64,
    /// `power_mw` over the whole period.
    pub energy_mwh: f64,
    pub available_mw: f64,
    pub curtailed: bool,
    pub coverage: f64,
}

/// Sums `readings`, in any order, to the site, split at every reading's start and end.
///
/// A silent or stuck asset is taken to do as well as the measured ones, and lowers `coverage`. A stopped
/// one lowers `available_mw`. Where nothing that runs is measured there is no output, rather than a zero.
/// Of one asset's overlapping readings, the shortest that has a usable power counts.
pub fn site_outputs(site: &Site, readings: &[AssetReading], notices: &[Outage]) -> Vec<Output> {
    let assets = site.assets.len().max(1);
    let mut waiting: Vec<_> = readings.iter().filter(|r| r.start < r.end && r.asset < assets).collect();
    waiting.sort_by_key(|reading| reading.start);
    let mut edges: Vec<_> = waiting.iter().flat_map(|reading| [reading.start, reading.end]).collect();
    edges.sort_unstable();
    edges.dedup();

    let mut waiting = waiting.into_iter().peekable();
    let (mut open, mut outputs) = (Vec::<&AssetReading>::new(), Vec::new());
    for edge in edges.windows(2) {
        open.retain(|reading| reading.end > edge[0]);
        open.extend(std::iter::from_fn(|| waiting.next_if(|reading| reading.start <= edge[0])));
        open.sort_by_key(|r| (r.asset, r.measured_mw().is_none(), r.end - r.start, r.start));
        let mut one_per_asset: Vec<_> =
            open.chunk_by(|a, b| a.asset == b.asset).map(|same| *same[0]).collect();
        explain::by_notices(site, notices, (edge[0], edge[1]), &mut one_per_asset);
        explain::by_neighbours(site, &mut one_per_asset);
        outputs.extend(sum(site, edge[0], edge[1], &one_per_asset));
    }
    outputs
}

impl AssetReading {
    pub(crate) fn measured_mw(&self) -> Option<f64> {
        self.power_kw.filter(|kw| kw.is_finite() && !self.stuck).map(|kw| kw / 1e3)
    }
}

fn sum(site: &Site, start: DateTime<Utc>, end: DateTime<Utc>, readings: &[AssetReading]) -> Option<Output> {
    const NOTHING_MW: f64 = 1e-9;
    let unit = |value: f64| if value.is_nan() { 1.0 } else { value.clamp(0.0, 1.0) };
    let capacity_mw = site.capacity_at(start);
    let (mut known_at, mut curtailed) = (end, false);
    let (mut running_power_mw, mut stopped_power_mw) = (0.0, 0.0);
    // Nameplate capacity, by what is known of it.
    let (mut measured_mw, mut stopped_mw, mut covered_mw, mut withheld_mw) = (0.0, 0.0, 0.0, 0.0);
    for reading in readings {
        let size_mw = site.assets.get(reading.asset).map_or(capacity_mw, |asset| asset.capacity_mw);
        let running_mw = size_mw * reading.available.map_or(1.0, unit);
        let is_stopped = running_mw <= NOTHING_MW;
        known_at = known_at.max(reading.end);
        curtailed |= reading.curtailed;
        stopped_mw += size_mw - running_mw;
        withheld_mw += reading.power_limit_kw.map_or(0.0, |kw| (running_mw - kw.max(0.0) / 1e3).max(0.0));
        match reading.measured_mw() {
            power_mw if is_stopped => stopped_power_mw += power_mw.unwrap_or(0.0),
            Some(power_mw) => {
                running_power_mw += power_mw;
                measured_mw += running_mw;
            }
            None => continue,
        }
        covered_mw += size_mw * unit(reading.coverage);
    }
    let installed_mw = site.installed_mw(start).max(measured_mw + stopped_mw);
    let running_mw = installed_mw - stopped_mw;
    let silent_mw = running_mw - measured_mw;
    let mut power_mw = running_power_mw + stopped_power_mw;
    if measured_mw <= NOTHING_MW && (silent_mw > NOTHING_MW || stopped_mw <= NOTHING_MW) {
        return None;
    } else if silent_mw > NOTHING_MW {
        power_mw = (power_mw + running_power_mw * silent_mw / measured_mw).min(capacity_mw.max(power_mw));
    }
    let available_mw = capacity_mw * share(running_mw, installed_mw);
    let limit_mw = (running_mw - withheld_mw * share(running_mw, measured_mw).max(1.0)).max(0.0);
    Some(Output {
        start,
        end,
        known_at,
        power_mw,
        available_mw,
        limit_mw: (withheld_mw > NOTHING_MW && limit_mw < available_mw).then_some(limit_mw),
        curtailed,
        coverage: share(covered_mw, installed_mw).min(1.0),
    })
}

/// What the site did from `start` to `end`; `None` if no output overlaps that.
pub fn actual(outputs: &[Output], start: DateTime<Utc>, end: DateTime<Utc>) -> Option<Actual> {
    let (mut seconds, mut power, mut available, mut covered, mut curtailed) = (0.0, 0.0, 0.0, 0.0, false);
    for output in overlapping(outputs, start, end) {
        let overlap_s = (output.end.min(end) - output.start.max(start)).as_seconds_f64();
        seconds += overlap_s;
        power += overlap_s * output.power_mw;
        available += overlap_s * output.available_mw;
        covered += overlap_s * output.coverage;
        curtailed |= output.curtailed;
    }
    let period_s = (end - start).as_seconds_f64();
    (seconds > 0.0).then(|| Actual {
        power_mw: power / seconds,
        energy_mwh: power / seconds * period_s / 3600.0,
        available_mw: available / seconds,
        curtailed,
        coverage: covered / period_s,
    })
}

pub(crate) fn overlapping(outputs: &[Output], start: DateTime<Utc>, end: DateTime<Utc>) -> &[Output] {
    let rest = &outputs[outputs.partition_point(|output| output.end <= start)..];
    &rest[..rest.partition_point(|output| output.start < end)]
}
