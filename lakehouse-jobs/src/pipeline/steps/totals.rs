//! One site's readings, summed for `silver/site_output`.

use chrono::TimeDelta;
use gatecast_forecast::{AssetReading, LEAST_SCORED_COVERAGE, Outage, Output, site_outputs};
use gatecast_lake::Time;

use super::check::{is_constant, productive_weather};
use crate::config::{Asset, Site};
use crate::pipeline::inputs::{self, BySite};
use crate::tables::Telemetry;

/// Coverage of 1, but for rounding.
const COMPLETE: f64 = 1.0 - 1e-9;

/// A row of `silver/telemetry`, as far as the sum needs it.
#[derive(Clone, Copy)]
pub(super) struct Checked {
    pub(super) reading: AssetReading,
    pub(super) is_final: bool,
    /// A meter's power that stands whatever the assets say, since the two cannot be compared.
    pub(super) is_beyond_comparison: bool,
    /// It has an `available` signal, or a sensor by which to infer a stop.
    shows_stops: bool,
}

impl Checked {
    pub(super) fn new(row: &Telemetry, asset: Asset) -> Self {
        let (productive_weather, is_battery) = (productive_weather(row, asset), asset.site.kind().is_none());
        let reading = AssetReading {
            asset: asset.index,
            start: row.interval_start,
            end: row.interval_end,
            power_kw: row.power_kw,
            // A battery that rests or charges beside one that exports has not stopped.
            available: row.available.or(is_battery.then_some(1.0)),
            productive_weather,
            power_limit_kw: row.power_limit_kw,
            curtailed: row.curtailed,
            // The flag may be from before the battery was in the config.
            stuck: row.stuck && !asset.measures_battery(),
            constant: is_constant(row),
            coverage: row.coverage,
        };
        let shows_stops = row.available.is_some() || productive_weather.is_some();
        // The rule that finds a dead or reversed meter assumes export.
        let is_beyond_comparison = is_battery && row.coverage >= LEAST_SCORED_COVERAGE;
        Self { reading, is_final: row.has_final_power(), is_beyond_comparison, shows_stops }
    }

    pub(super) fn order(&self) -> (Time, Option<usize>) {
        (self.reading.start, self.reading.asset)
    }

    /// Whether it is the grid meter's, and has a power.
    pub(super) fn is_metered(&self) -> bool {
        self.reading.asset.is_none() && self.reading.power_kw.is_some()
    }
}

/// What is known of the sites. Each one's readings are in [`Checked::order`].
#[derive(Clone, Copy)]
pub(super) struct Measured<'a> {
    pub(super) readings: &'a BySite<Checked>,
    pub(super) notices: &'a BySite<Outage>,
}

impl Measured<'_> {
    /// From the site's own readings alone.
    pub(super) fn totals(self, site: &Site) -> Vec<Total> {
        totals(site, inputs::of(self.readings, site), inputs::of(self.notices, site))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Total {
    pub(super) output: Output,
    /// Nothing but stuck readings measured it.
    pub(super) is_stuck: bool,
    pub(super) is_final: bool,
    pub(super) availability_measured: bool,
}

impl From<Output> for Total {
    fn from(output: Output) -> Self {
        Self { output, is_stuck: false, is_final: false, availability_measured: false }
    }
}

/// The site's output in order. `checked` is in [`Checked::order`].
pub(super) fn totals(site: &Site, checked: &[Checked], notices: &[Outage]) -> Vec<Total> {
    let mut totals = with_stuck(site, checked.iter().map(|one| one.reading).collect(), notices);
    let is_believed = |one: &Checked| one.is_beyond_comparison && one.is_metered();
    overrule(&mut totals, &sum_of(site, checked, is_believed), false);
    let mut of_assets = sum_of(site, checked, |one| one.is_final && !one.is_metered());
    of_assets.retain(|output| output.coverage >= COMPLETE);
    overrule(&mut totals, &of_assets, true);
    overrule(&mut totals, &sum_of(site, checked, |one| one.is_final && one.is_metered()), true);
    mark_availability_measured(site, checked, &mut totals);
    totals
}

/// With what stuck readings give where there is no other.
fn with_stuck(site: &Site, mut readings: Vec<AssetReading>, notices: &[Outage]) -> Vec<Total> {
    let sound = site_outputs(&site.spec, &readings, notices);
    let mut totals: Vec<_> = sound.iter().copied().map(Total::from).collect();
    if readings.iter().any(|reading| reading.stuck) {
        readings.iter_mut().for_each(|reading| reading.stuck = false);
        // Both sums are split at the same times.
        let is_missing =
            |output: &Output| sound.binary_search_by_key(&output.start, |other| other.start).is_err();
        let stuck = site_outputs(&site.spec, &readings, notices).into_iter().filter(is_missing);
        totals.extend(stuck.map(|output| Total { is_stuck: true, ..output.into() }));
        totals.sort_by_key(|total| total.output.start);
    }
    totals
}

fn sum_of(site: &Site, checked: &[Checked], counts: impl Fn(&Checked) -> bool) -> Vec<Output> {
    let readings = Vec::from_iter(checked.iter().filter(|one| counts(one)).map(|one| one.reading));
    site_outputs(&site.spec, &readings, &[])
}

/// Takes the power from `prevailing`, the sum of some of the same readings, wherever that has one.
fn overrule(totals: &mut [Total], prevailing: &[Output], is_final: bool) {
    for output in prevailing {
        for total in starting_in(totals, output.start, output.end) {
            (total.output.power_mw, total.output.coverage) = (output.power_mw, output.coverage);
            (total.is_stuck, total.is_final) = (false, is_final);
        }
    }
}

pub(super) fn starting_in(totals: &mut [Total], start: Time, end: Time) -> &mut [Total] {
    let [first, past] = [start, end].map(|time| totals.partition_point(|total| total.output.start < time));
    &mut totals[first..past]
}

fn mark_availability_measured(site: &Site, checked: &[Checked], totals: &mut [Total]) {
    let longest =
        checked.iter().map(|one| one.reading.end - one.reading.start).fold(TimeDelta::zero(), Ord::max);
    for total in totals {
        let start = total.output.start;
        let begun = checked[..checked.partition_point(|one| one.reading.start <= start)].iter().rev();
        let near = begun.take_while(|one| start - one.reading.start < longest);
        let mut assets = 0;
        total.availability_measured = near.filter(|one| one.reading.end > start).any(|one| {
            assets += usize::from(one.reading.asset.is_some() && one.reading.power_kw.is_some());
            one.shows_stops || assets > 1 && site.kind().is_some()
        });
    }
}
