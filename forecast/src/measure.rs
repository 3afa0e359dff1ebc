//! From assets' readings to a site's output, and from that to a market period's actual.

use chrono::{DateTime, Utc};

use crate::explain::{self, NOISE_SHARE};
use crate::math::share;
use crate::outage::Outage;
use crate::site::Site;

const NOTHING_MW: f64 = 1e-9;
/// A grid meter that saw less of an interval than this gives way to assets that saw more.
const LEAST_METER_COVERAGE: f64 = 0.5;
/// Share of capacity by which a sound meter may differ from the assets.
const GREATEST_LOSS_SHARE: f64 = 0.1;

/// A start and an end between which no reading starts or ends.
pub(crate) type Slice = (DateTime<Utc>, DateTime<Utc>);

/// One asset, or the site as a whole, over one interval, already checked: an impossible value arrives as `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AssetReading {
    /// Index into [`Site::assets`]. `None` is the whole site: its grid meter, set point and mast.
    pub asset: Option<usize>,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub power_kw: Option<f64>,
    /// Share of the asset that said it could run, 0 to 1. `None` counts as 1, unless something else shows a stop.
    pub available: Option<f64>,
    /// Whether its sensor showed enough wind or sun to produce. `None` without one.
    pub productive_weather: Option<bool>,
    pub power_limit_kw: Option<f64>,
    pub curtailed: bool,
    pub stuck: bool,
    /// Power has long had one value. That is not stuck at zero, at rated power or at a set point.
    pub constant: bool,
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
    /// Readings of assets and of the whole site both went into it.
    pub has_both_levels: bool,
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
        explain::shortfalls(site, notices, (edge[0], edge[1]), &mut one_per_asset);
        let output = sum(site, (edge[0], edge[1]), &one_per_asset);
        outputs.extend(output.map(|output| Output { has_both_levels, ..output }));
    }
    outputs
}

impl AssetReading {
    pub(crate) fn measured_mw(&self) -> Option<f64> {
        self.power_kw.filter(|kw| kw.is_finite() && !self.stuck).map(|kw| kw / 1e3)
    }
}

fn unit(value: f64) -> f64 {
    if value.is_nan() { 1.0 } else { value.clamp(0.0, 1.0) }
}

#[derive(Clone, Copy)]
struct Measured {
    power_mw: f64,
    coverage: f64,
}

/// What the listed assets add up to.
struct Parts {
    measured: Option<Measured>,
    /// Their power with nothing added for silent ones.
    seen_mw: f64,
    available_mw: f64,
    limit_mw: Option<f64>,
}

impl Parts {
    fn of(site: &Site, start: DateTime<Utc>, readings: &[AssetReading]) -> Self {
        let capacity_mw = site.capacity_at(start);
        let (mut running_power_mw, mut stopped_power_mw) = (0.0, 0.0);
        // Nameplate capacity, by what is known of it.
        let (mut measured_mw, mut stopped_mw, mut covered_mw, mut withheld_mw) = (0.0, 0.0, 0.0, 0.0);
        for reading in readings {
            let Some(size_mw) = reading.asset.map(|at| site.assets[at].capacity_mw) else { continue };
            let running_mw = size_mw * reading.available.map_or(1.0, unit);
            let is_stopped = running_mw <= NOTHING_MW;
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
        let seen_mw = running_power_mw + stopped_power_mw;
        let power_mw = match (measured_mw > NOTHING_MW, silent_mw > NOTHING_MW) {
            (true, true) => {
                Some((seen_mw + running_power_mw * silent_mw / measured_mw).min(capacity_mw.max(seen_mw)))
            }
            (true, false) => Some(seen_mw),
            (false, is_any_silent) => (!is_any_silent && stopped_mw > NOTHING_MW).then_some(seen_mw),
        };
        let coverage = share(covered_mw, installed_mw).min(1.0);
        Self {
            measured: power_mw.map(|power_mw| Measured { power_mw, coverage }),
            seen_mw,
            available_mw: capacity_mw * share(running_mw, installed_mw),
            limit_mw: (withheld_mw > NOTHING_MW)
                .then(|| (running_mw - withheld_mw * share(running_mw, measured_mw).max(1.0)).max(0.0)),
        }
    }
}

/// The grid meter's power where it can be believed, since that is what is traded, and otherwise the assets'.
fn metered(whole: &AssetReading, parts: &Parts, (start, end): Slice, capacity_mw: f64) -> Option<Measured> {
    let coverage = unit(whole.coverage);
    let is_credible = |power_mw: &f64| {
        parts.measured.is_none_or(|sum| {
            let tolerance_mw = GREATEST_LOSS_SHARE * capacity_mw;
            // No cable loses half. The assets may have given nothing in the rest of the meter's interval.
            let least_mw = parts.seen_mw / 2.0 * (end - start).as_seconds_f64()
                / (whole.end - whole.start).as_seconds_f64();
            let is_dead_or_reversed = *power_mw < least_mw.min(parts.seen_mw - tolerance_mw);
            let is_frozen = whole.constant && power_mw - sum.power_mw > tolerance_mw;
            coverage >= sum.coverage.min(LEAST_METER_COVERAGE) && !is_dead_or_reversed && !is_frozen
        })
    };
    let meter = whole.measured_mw().filter(is_credible).map(|power_mw| Measured { power_mw, coverage });
    meter
        .or(parts.measured)
        .or((whole.available == Some(0.0)).then_some(Measured { power_mw: 0.0, coverage }))
}

/// The site's power from `readings`, which are one an asset.
pub(crate) fn power_mw(site: &Site, slice: Slice, readings: &[AssetReading]) -> Option<f64> {
    sum(site, slice, readings).map(|output| output.power_mw)
}

fn sum(site: &Site, (start, end): Slice, readings: &[AssetReading]) -> Option<Output> {
    let (capacity_mw, parts) = (site.capacity_at(start), Parts::of(site, start, readings));
    let whole = readings.iter().find(|reading| reading.asset.is_none());
    let Measured { power_mw, coverage } =
        whole.map_or(parts.measured, |whole| metered(whole, &parts, (start, end), capacity_mw))?;
    // Export through a breaker that reads open shows that its contact is inverted or broken.
    let is_disproved = |available: &f64| *available <= 0.0 && power_mw > NOISE_SHARE * capacity_mw;
    let available = whole.and_then(|r| r.available).filter(|available| !is_disproved(available));
    let available_mw = parts.available_mw.min(capacity_mw * available.map_or(1.0, unit));
    let set_point_mw = whole.and_then(|r| r.power_limit_kw).map(|kw| kw.max(0.0) / 1e3);
    let limits_mw = parts.limit_mw.into_iter().chain(set_point_mw);
    Some(Output {
        start,
        end,
        known_at: readings.iter().map(|reading| reading.end).fold(end, DateTime::max),
        power_mw,
        available_mw,
        limit_mw: limits_mw.reduce(f64::min).filter(|mw| *mw < available_mw - NOTHING_MW),
        curtailed: readings.iter().any(|reading| reading.curtailed),
        coverage,
        has_both_levels: false,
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
