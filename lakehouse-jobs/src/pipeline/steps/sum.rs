//! `silver/telemetry` to `silver/site_output`.

use chrono::{DurationRound, TimeDelta};
use gatecast_forecast as forecast;
use gatecast_forecast::detailed::held_outputs;
use gatecast_lake::{Filter, PassOver, Region, Row, Span};
use rayon::prelude::*;

use super::Step;
use super::batteries;
use super::derive::{Computed, Derivation, for_sites};
use super::rebuild::Rebuild;
use super::totals::{Checked, Measured, Total};
use crate::Result;
use crate::config::Site;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, BySite, by_site};
use crate::pipeline::observed;
use crate::tables::{Outage, Price, SiteOutput, Telemetry};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "sum",
        inputs: &[Telemetry::TABLE, Outage::TABLE, Price::TABLE],
        outputs: &[SiteOutput::TABLE],
        columns: &[
            ("site_id", &["silver/telemetry: site_id"]),
            ("interval_start interval_end known_at", &["silver/telemetry: interval_start interval_end"]),
            (
                "power_mw stuck_power_mw available_mw coverage",
                &[
                    "silver/telemetry: power_kw available power_limit_kw wind_speed_ms irradiance_wm2 held_minutes steady_minutes stuck coverage clock_doubtful is_final interval_start interval_end",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            (
                "limit_mw curtailed",
                &[
                    "silver/telemetry: power_kw power_limit_kw curtailed",
                    "bronze/prices: delivery_start delivery_end day_ahead_price",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            ("has_both_levels", &["silver/telemetry: asset_id", "config"]),
            ("is_final", &["silver/telemetry: is_final asset_id", "config"]),
            (
                "availability_measured",
                &["silver/telemetry: asset_id power_kw available wind_speed_ms irradiance_wm2", "config"],
            ),
            ("change_id", &["run"]),
        ],
    },
    is_used: |_| true,
    rules: &[],
    run: |job, scope| DERIVATION.run(job, scope),
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild {
        start: |_, _, time| Ok(time.duration_trunc(TimeDelta::hours(1)).unwrap_or(time)),
        with_source: true,
        ..Rebuild::by(|job, sites, span| DERIVATION.rebuild(job, sites, span))
    }),
};

const DERIVATION: Derivation<SiteOutput> = Derivation {
    source: Telemetry::TABLE,
    affected: batteries::affected,
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    most_sites_per_commit: usize::MAX,
    rows_per_hour: |site| 12 * site.spec.assets.len().max(1),
    compute,
};

fn compute(job: &Job, region: &mut Region) -> Result<Computed<SiteOutput>> {
    // A new reading can cut a stored row in two, and then both halves are written again.
    let stored = job.lake.table::<SiteOutput>()?.region(&Filter::within(region))?;
    region.extend(&stored);
    let (telemetry, needed) = (job.lake.table::<Telemetry>()?, batteries::needed_for(job.config, region));
    let mut readings = by_site(&telemetry, &Filter::within(&needed).keyed_by("site_id"), |row| {
        let asset = job
            .config
            .asset(&row.asset_id)
            .filter(|asset| asset.site.id == row.site_id && !row.clock_doubtful)?;
        let checked = Checked::new(&row, asset);
        Some((row.site_id, checked))
    })?;
    // Sums must not depend on which file a row is in.
    readings.par_iter_mut().for_each(|(_, readings)| readings.sort_unstable_by_key(Checked::order));
    let notices = inputs::outages(job, PassOver::Nothing)?;
    mark_held(job, region, &mut readings, &notices);
    let measured = Measured { readings: &readings, notices: &notices };
    Ok(for_sites(job, region, |site, spans| {
        let totals = batteries::totals(job.config, site, measured);
        spans.iter().flat_map(|span| span.by_hour()).flat_map(|hour| tile(site, hour, &totals)).collect()
    }))
}

/// Marks as curtailed the readings that a rule or a connection held, so that they count as neither stuck nor stopped.
fn mark_held(job: &Job, region: &Region, readings: &mut BySite<Checked>, notices: &BySite<forecast::Outage>) {
    let is_limited =
        |site: &&Site| !site.detailed.rules.is_empty() || site.detailed.connection_limit_mw.is_some();
    let sites: Vec<_> = region.keys().filter_map(|id| job.config.site(id)).filter(is_limited).collect();
    // A forecast finds the same from the rules, so a bad file of prices need not hold up its telemetry.
    let prices = observed::prices(job, region, PassOver::DamagedAndUnreadable);
    let prices = prices.map_err(|error| job.problem(error)).unwrap_or_default();
    let held = |site: &Site| {
        let totals = batteries::totals(job.config, site, Measured { readings, notices });
        let outputs: Vec<_> = totals.iter().map(|total| total.output).collect();
        let prices = prices.get(&site.market_id).map_or(&[][..], Vec::as_slice);
        let is_held = held_outputs(&site.detailed, &site.market, prices, &outputs);
        outputs
            .iter()
            .zip(is_held)
            .filter_map(|(output, is_held)| is_held.then_some(output.start))
            .collect::<Vec<_>>()
    };
    let starts: Vec<_> =
        sites.par_iter().map(|site| job.isolated(site, || held(site)).unwrap_or_default()).collect();
    for (site, starts) in sites.iter().zip(starts) {
        let all = readings.get_mut(&site.id).into_iter().flatten().map(|checked| &mut checked.reading);
        for reading in all.filter(|reading| starts.binary_search(&reading.start).is_ok()) {
            (reading.curtailed, reading.stuck) = (true, false);
        }
    }
}

/// Rows that cover all of `span`. Unmeasured time gets a row too, so that later steps see it change.
fn tile(site: &Site, span: Span, totals: &[Total]) -> Vec<SiteOutput> {
    let row = |part: Span, total: Option<&Total>| {
        let output = total.map(|total| &total.output);
        let is_stuck = total.is_some_and(|total| total.is_stuck);
        let (sound, stuck) = if is_stuck { (None, output) } else { (output, None) };
        SiteOutput {
            site_id: site.id.clone(),
            interval_start: part.start(),
            interval_end: part.end(),
            known_at: output.map_or(part.end(), |output| output.known_at),
            power_mw: sound.map(|output| output.power_mw),
            available_mw: output.map(|output| output.available_mw),
            limit_mw: output.and_then(|output| output.limit_mw),
            curtailed: output.is_some_and(|output| output.curtailed),
            coverage: sound.map_or(0.0, |output| output.coverage),
            has_both_levels: output.is_some_and(|output| output.has_both_levels),
            stuck_power_mw: stuck.map(|output| output.power_mw),
            is_final: total.map(|total| total.is_final),
            availability_measured: total.map(|total| total.availability_measured),
        }
    };
    let first = totals.partition_point(|total| total.output.end <= span.start());
    let measured = totals[first..]
        .iter()
        .map_while(|total| Some((Span::new(total.output.start, total.output.end).intersect(span)?, total)));
    let mut rows = Vec::new();
    let mut rest = span;
    for (part, total) in measured {
        if rest.start < part.start {
            rows.push(row(Span { end: part.start, ..rest }, None));
        }
        rows.push(row(part, Some(total)));
        rest.start = part.end;
    }
    rows.extend((rest.start < rest.end).then(|| row(rest, None)));
    rows
}
