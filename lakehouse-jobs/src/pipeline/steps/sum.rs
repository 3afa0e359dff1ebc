//! `silver/telemetry` to `silver/site_output`.

use chrono::{DurationRound, TimeDelta};
use gatecast_forecast::{AssetReading, Output, site_outputs};
use gatecast_lake::{Filter, PassOver, Region, Row, Span};

use super::Step;
use super::check::{is_constant, productive_weather};
use super::derive::{Computed, Derivation, for_sites};
use super::rebuild::Rebuild;
use crate::Result;
use crate::config::Site;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, by_site};
use crate::tables::{Outage, SiteOutput, Telemetry};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "sum",
        inputs: &[Telemetry::TABLE, Outage::TABLE],
        outputs: &[SiteOutput::TABLE],
        columns: &[
            ("site_id", &["silver/telemetry: site_id"]),
            ("interval_start interval_end known_at", &["silver/telemetry: interval_start interval_end"]),
            (
                "power_mw available_mw coverage",
                &[
                    "silver/telemetry: power_kw available power_limit_kw wind_speed_ms irradiance_wm2 held_minutes stuck coverage clock_doubtful interval_start interval_end",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            (
                "limit_mw curtailed",
                &[
                    "silver/telemetry: power_kw power_limit_kw curtailed",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "config",
                ],
            ),
            ("has_both_levels", &["silver/telemetry: asset_id", "config"]),
            ("change_id", &["run"]),
        ],
    },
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
    affected: |_, changed| Ok(changed),
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    rows_per_hour: |site| 12 * site.spec.assets.len().max(1),
    compute,
};

fn compute(job: &Job, region: &mut Region) -> Result<Computed<SiteOutput>> {
    // A new reading can cut a stored row in two, and then both halves are written again.
    let stored = job.lake.table::<SiteOutput>()?.region(&Filter::within(region))?;
    region.extend(&stored);
    let telemetry = job.lake.table::<Telemetry>()?;
    let readings = by_site(&telemetry, &Filter::within(region).keyed_by("site_id"), |row| {
        let asset = job
            .config
            .asset(&row.asset_id)
            .filter(|asset| asset.site.id == row.site_id && !row.clock_doubtful)?;
        let reading = AssetReading {
            asset: asset.index,
            start: row.interval_start,
            end: row.interval_end,
            power_kw: row.power_kw,
            available: row.available,
            productive_weather: productive_weather(&row, asset),
            power_limit_kw: row.power_limit_kw,
            curtailed: row.curtailed,
            stuck: row.stuck,
            constant: is_constant(&row),
            coverage: row.coverage,
        };
        Some((row.site_id, reading))
    })?;
    let notices = inputs::outages(job, PassOver::Nothing)?;
    Ok(for_sites(job, region, |site, spans| {
        let mut readings = readings.get(&site.id).cloned().unwrap_or_default();
        // Sums must not depend on which file a row is in.
        readings.sort_unstable_by_key(|reading| (reading.start, reading.asset));
        let outputs = site_outputs(&site.spec, &readings, inputs::of(&notices, site));
        spans.iter().flat_map(|span| span.by_hour()).flat_map(|hour| tile(site, hour, &outputs)).collect()
    }))
}

/// Rows that cover all of `span`. Unmeasured time gets a row too, so that later steps see it change.
fn tile(site: &Site, span: Span, outputs: &[Output]) -> Vec<SiteOutput> {
    let row = |part: Span, output: Option<&Output>| SiteOutput {
        site_id: site.id.clone(),
        interval_start: part.start(),
        interval_end: part.end(),
        known_at: output.map_or(part.end(), |output| output.known_at),
        power_mw: output.map(|output| output.power_mw),
        available_mw: output.map(|output| output.available_mw),
        limit_mw: output.and_then(|output| output.limit_mw),
        curtailed: output.is_some_and(|output| output.curtailed),
        coverage: output.map_or(0.0, |output| output.coverage),
        has_both_levels: output.is_some_and(|output| output.has_both_levels),
    };
    let first = outputs.partition_point(|output| output.end <= span.start());
    let measured = outputs[first..]
        .iter()
        .map_while(|output| Some((Span::new(output.start, output.end).intersect(span)?, output)));
    let mut rows = Vec::new();
    let mut rest = span;
    for (part, output) in measured {
        if rest.start < part.start {
            rows.push(row(Span { end: part.start, ..rest }, None));
        }
        rows.push(row(part, Some(output)));
        rest.start = part.end;
    }
    rows.extend((rest.start < rest.end).then(|| row(rest, None)));
    rows
}
