//! From assets' readings to a site's output, and from that to a market period's actual.

pub(crate) mod infer;
pub(crate) mod reading;
mod sum;

use chrono::{DateTime, Utc};

use self::reading::{AssetReading, Output};
use self::sum::sum;
use crate::outage::Outage;
use crate::site::Site;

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
/// Of one asset's overlapping readings, the shortest that has a usable power counts. A reading of the whole
/// site is never added: its power stands in place of the sum, and its limit and availability cap the assets'.
pub fn site_outputs(site: &Site, readings: &[AssetReading], notices: &[Outage]) -> Vec<Output> {
    let is_sound = |r: &&AssetReading| r.start < r.end && r.asset.is_none_or(|at| at < site.assets.len());
    let mut waiting: Vec<_> = readings.iter().filter(is_sound).collect();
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
        let has_both_levels =
            open.len() > 1 && open[0].asset.is_none() && open[open.len() - 1].asset.is_some();
        infer::mark_stops_and_curtailment(site, notices, (edge[0], edge[1]), &mut one_per_asset);
        let output = sum(site, (edge[0], edge[1]), &one_per_asset);
        outputs.extend(output.map(|output| Output { has_both_levels, ..output }));
    }
    outputs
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

/// Those that start from `since` on, and were known at `known_by`.
pub(crate) fn known_outputs(
    outputs: &[Output],
    since: DateTime<Utc>,
    known_by: DateTime<Utc>,
) -> Vec<Output> {
    let is_known = |output: &&Output| output.start >= since && output.known_at.max(output.end) <= known_by;
    overlapping(outputs, since, known_by).iter().filter(is_known).copied().collect()
}

pub(crate) fn overlapping(outputs: &[Output], start: DateTime<Utc>, end: DateTime<Utc>) -> &[Output] {
    let rest = &outputs[outputs.partition_point(|output| output.end <= start)..];
    &rest[..rest.partition_point(|output| output.start < end)]
}
