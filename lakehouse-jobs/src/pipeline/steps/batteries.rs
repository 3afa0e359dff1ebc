//! Shares a grid meter between its plant, the host, and the batteries behind it.
//!
//! Over each of the meter's intervals, the host and its batteries add up to the meter. The host's share is:
//!
//! | Where | The host has |
//! |---|---|
//! | every battery is measured | the meter, less the batteries |
//! | one is not, but the host's assets are | the assets' sum, and that battery has the rest |
//! | neither is, in the dark at a solar host | nothing, and that battery has the rest |
//! | none of these holds | all that is left, with so little coverage that it is neither learned nor scored |

use std::borrow::Cow;

use gatecast_forecast::{Actual, AssetReading, Output, actual};
use gatecast_lake::{Filter, Region, Text, Time};

use super::check::LONGEST_INTERVAL;
use super::totals::{self, Checked, Measured, Total, starting_in};
use crate::config::Site;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::tables::Telemetry;
use crate::{Config, Result};

/// The coverage of power that cannot be told apart. Training and scores need twice as much.
const MIXED_COVERAGE: f64 = 0.25;

/// The site whose meter includes both this one and a battery.
fn host_of<'a>(config: &'a Config, site: &'a Site) -> Option<&'a Site> {
    site.behind.as_ref().map_or(Some(site), |id| config.site(id)).filter(|host| !host.batteries.is_empty())
}

/// The region's spans of sites that share a meter, for every site behind that meter.
fn shared(config: &Config, region: &Region) -> Region {
    let mut shared = Region::default();
    for host in config.sites.iter().filter(|site| !site.batteries.is_empty()) {
        let members = || host.batteries.iter().chain([&host.id]);
        for span in members().flat_map(|id| region.spans(id)) {
            members().for_each(|id| shared.add(id, *span));
        }
    }
    shared
}

/// A change to one site behind a meter changes the others, for the whole of the meter's interval.
pub(super) fn affected(job: &Job, mut changed: Region) -> Result<Region> {
    let mut around = shared(job.config, &changed);
    if !around.is_empty() {
        let readings = job.lake.table::<Telemetry>()?.region(&Filter::within(&around).keyed_by("site_id"))?;
        around.extend(&readings);
        changed.extend(&shared(job.config, &around));
    }
    Ok(changed)
}

/// The telemetry from which the region's output is computed.
pub(super) fn needed_for<'a>(config: &Config, region: &'a Region) -> Cow<'a, Region> {
    let mut needed =
        shared(config, region).map(|_, span| Some(span.widen(LONGEST_INTERVAL, LONGEST_INTERVAL)));
    if needed.is_empty() {
        return Cow::Borrowed(region);
    }
    needed.extend(region);
    Cow::Owned(needed)
}

/// Any site's output, in order.
pub(super) fn totals(config: &Config, site: &Site, measured: Measured) -> Vec<Total> {
    let Some(host) = host_of(config, site) else { return measured.totals(site) };
    let meter = SharedMeter::new(config, host, measured);
    if site.id == host.id { meter.host_totals() } else { meter.battery_totals(site) }
}

struct SharedMeter<'a> {
    host: &'a Site,
    measured: Measured<'a>,
    /// Each with its own measurements.
    batteries: Vec<(&'a Site, Vec<Output>)>,
    /// The host's output by its assets alone.
    assets: Vec<Output>,
}

/// A part of a meter's interval, throughout which the same things are measured.
struct Share {
    /// The meter's reading, with the host's power.
    host: Checked,
    known_at: Time,
    /// What is left for the batteries that are not measured.
    inferred: Vec<(Text, Total)>,
}

impl<'a> SharedMeter<'a> {
    fn new(config: &'a Config, host: &'a Site, measured: Measured<'a>) -> Self {
        let sound =
            |totals: Vec<Total>| totals.iter().filter(|one| !one.is_stuck).map(|one| one.output).collect();
        let batteries = config.sites_of(&host.batteries);
        let mut unmetered = inputs::of(measured.readings, host).to_vec();
        for one in unmetered.iter_mut().filter(|one| one.reading.asset.is_none()) {
            // An open breaker would count as a measured zero.
            (one.reading.power_kw, one.reading.available, one.is_final) = (None, None, false);
        }
        Self {
            host,
            measured,
            batteries: batteries.map(|site| (site, sound(measured.totals(site)))).collect(),
            assets: sound(totals::totals(host, &unmetered, inputs::of(measured.notices, host))),
        }
    }

    fn host_totals(&self) -> Vec<Total> {
        let shares = self.shares();
        let others = inputs::of(self.measured.readings, self.host).iter().filter(|one| !one.is_metered());
        let mut readings = Vec::from_iter(others.copied().chain(shares.iter().map(|share| share.host)));
        readings.sort_unstable_by_key(Checked::order);
        let mut totals = totals::totals(self.host, &readings, inputs::of(self.measured.notices, self.host));
        for Share { host, known_at, .. } in shares {
            for total in starting_in(&mut totals, host.reading.start, host.reading.end) {
                total.output.known_at = total.output.known_at.max(known_at);
            }
        }
        totals
    }

    fn battery_totals(&self, battery: &Site) -> Vec<Total> {
        let inferred = self.shares().into_iter().flat_map(|share| share.inferred);
        let mut totals = self.measured.totals(battery);
        totals.extend(inferred.filter(|(id, _)| *id == battery.id).map(|(_, total)| total));
        totals.sort_by_key(|total| total.output.start);
        totals
    }

    fn shares(&self) -> Vec<Share> {
        let mut shares = Vec::new();
        for meter in inputs::of(self.measured.readings, self.host).iter().filter(|one| one.is_metered()) {
            let AssetReading { start, end, .. } = meter.reading;
            let mut edges = vec![start, end];
            if self.batteries.iter().any(|(_, outputs)| mean(outputs, start, end).is_none()) {
                let series = self.batteries.iter().map(|(_, outputs)| outputs).chain([&self.assets]);
                edges.extend(series.flat_map(|outputs| edges_of_gaps(outputs, start, end)));
                edges.sort_unstable();
                edges.dedup();
            }
            shares.extend(edges.windows(2).map(|edge| self.share(meter, edge[0], edge[1])));
        }
        shares
    }

    fn share(&self, meter: &Checked, start: Time, end: Time) -> Share {
        let (mut rest_mw, mut known_at) =
            (meter.reading.power_kw.unwrap_or_default() / 1e3, meter.reading.end);
        let mut host = *meter;
        (host.reading.start, host.reading.end) = (start, end);
        let (mut coverage, mut unmeasured) = (meter.reading.coverage, Vec::new());
        for (battery, outputs) in &self.batteries {
            let Some(own) = mean(outputs, start, end) else {
                unmeasured.push(*battery);
                continue;
            };
            rest_mw -= own.power_mw;
            coverage = coverage.min(own.coverage);
            for one in overlapping(outputs, start, end) {
                known_at = known_at.max(one.known_at);
                // The mean of a longer interval makes the rest right only on average.
                host.is_beyond_comparison |= one.start < start || end < one.end;
            }
        }
        let host_mw = if unmeasured.is_empty() {
            Some(rest_mw)
        } else if let Some(assets) = mean(&self.assets, start, end) {
            (coverage, host.is_beyond_comparison) = (assets.coverage, true);
            Some(assets.power_mw)
        } else {
            self.host.spec.is_dark(meter.reading.start, meter.reading.end).then_some(0.0)
        };
        host.reading.power_kw = Some(1e3 * host_mw.unwrap_or(rest_mw));
        host.reading.coverage = coverage;
        let Some(host_mw) = host_mw else {
            // A meter at zero in good weather may mean charging, and so shows no stop.
            (host.reading.coverage, host.reading.productive_weather) = (coverage.min(MIXED_COVERAGE), None);
            return Share { host, known_at, inferred: Vec::new() };
        };

        // Several unmeasured batteries share by capacity, which is a guess.
        let most_coverage = if unmeasured.len() > 1 { MIXED_COVERAGE } else { meter.reading.coverage };
        let all_mw: f64 = unmeasured.iter().map(|battery| battery.spec.capacity_at(start)).sum();
        let inferred = unmeasured.iter().map(|battery| {
            let capacity_mw = battery.spec.capacity_at(start);
            let part = if all_mw > 0.0 { capacity_mw / all_mw } else { 1.0 / unmeasured.len() as f64 };
            let output = Output {
                start,
                end,
                known_at,
                power_mw: (rest_mw - host_mw) * part,
                available_mw: capacity_mw,
                limit_mw: None,
                curtailed: false,
                coverage: coverage.min(most_coverage),
                has_both_levels: false,
            };
            (battery.id.clone(), output.into())
        });
        Share { host, known_at, inferred: inferred.collect() }
    }
}

fn overlapping(outputs: &[Output], start: Time, end: Time) -> &[Output] {
    let rest = &outputs[outputs.partition_point(|output| output.end <= start)..];
    &rest[..rest.partition_point(|output| output.start < end)]
}

/// `None` unless the outputs cover all of the time.
fn mean(outputs: &[Output], start: Time, end: Time) -> Option<Actual> {
    actual(outputs, start, end).filter(|_| edges_of_gaps(outputs, start, end).is_empty())
}

/// The times between `start` and `end` at which the outputs break off or resume.
fn edges_of_gaps(outputs: &[Output], start: Time, end: Time) -> Vec<Time> {
    let unbroken = overlapping(outputs, start, end).chunk_by(|a, b| a.end == b.start);
    let edges = unbroken.flat_map(|run| [run[0].start, run[run.len() - 1].end]);
    edges.filter(|edge| start < *edge && *edge < end).collect()
}
