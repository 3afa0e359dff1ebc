//! `silver/site_output` to `gold/actuals`.

use chrono::TimeDelta;
use gatecast_forecast::{Output, actual};
use gatecast_lake::{Filter, Region, Row, Span};

use super::Step;
use super::derive::{Computed, Derivation, for_sites};
use super::marks::{self, Marks};
use super::rebuild::{Rebuild, between_rows};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, by_site};
use crate::tables::{Actual, SiteOutput};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "actuals",
        inputs: &[SiteOutput::TABLE],
        outputs: &[Actual::TABLE],
        columns: &[
            ("site_id", &["silver/site_output: site_id"]),
            ("market_id", &["config"]),
            (
                "delivery_start delivery_end market_day period_number",
                &["silver/site_output: interval_start interval_end", "config"],
            ),
            (
                "power_mw energy_mwh",
                &["silver/site_output: power_mw stuck_power_mw interval_start interval_end"],
            ),
            ("available_mw", &["silver/site_output: available_mw"]),
            ("curtailed", &["silver/site_output: curtailed"]),
            ("coverage", &["silver/site_output: coverage interval_start interval_end"]),
            ("stuck", &["silver/site_output: stuck_power_mw"]),
            ("is_final", &["silver/site_output: is_final interval_start interval_end"]),
            ("availability_measured", &["silver/site_output: availability_measured"]),
            ("change_id", &["run"]),
        ],
    },
    rules: &[],
    run: |job, scope| DERIVATION.run(job, scope),
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild {
        start: |config, lake, time| between_rows(lake, &[Actual::TABLE], config.markets(), time),
        with_source: true,
        ..Rebuild::by(|job, sites, span| DERIVATION.rebuild(job, sites, span))
    }),
};

pub(super) const DERIVATION: Derivation<Actual> = Derivation {
    source: SiteOutput::TABLE,
    affected: |job, changed| Ok(whole_periods(job, &changed)),
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    most_sites_per_commit: usize::MAX,
    rows_per_hour: |_| 12,
    compute,
};

fn whole_periods(job: &Job, region: &Region) -> Region {
    region.map(|site_id, span| {
        let market = &job.config.site(site_id)?.market;
        let last_moment = span.end() - TimeDelta::microseconds(1);
        Some(Span::new(market.period_at(span.start()).start, market.period_at(last_moment).end))
    })
}

/// Forecasts do without stuck readings, but their energy may be real, and is what gets settled.
fn with_stuck_power(row: &SiteOutput) -> Option<Output> {
    Some(Output {
        start: row.interval_start,
        end: row.interval_end,
        known_at: row.known_at,
        power_mw: row.power_mw.or(row.stuck_power_mw)?,
        available_mw: row.available_mw?,
        limit_mw: row.limit_mw,
        curtailed: row.curtailed,
        coverage: row.coverage,
        has_both_levels: row.has_both_levels,
    })
}

fn compute(job: &Job, region: &mut Region) -> Result<Computed<Actual>> {
    let (table, periods) = (job.lake.table::<SiteOutput>()?, whole_periods(job, region));
    let metered = by_site(&table, &Filter::within(&periods), |row| {
        let (output, is_stuck) = (with_stuck_power(&row)?, row.stuck_power_mw.is_some());
        let marks = Marks::of(&row);
        Some((row.site_id, (output, is_stuck, marks)))
    })?;
    Ok(for_sites(job, region, |site, spans| {
        let mut metered = inputs::of(&metered, site).to_vec();
        metered.sort_by_key(|(output, ..)| output.start);
        let outputs: Vec<_> = metered.iter().map(|(output, ..)| *output).collect();
        let marks: Vec<_> = metered.iter().map(|(.., marks)| *marks).collect();
        let stuck: Vec<_> =
            metered.iter().filter_map(|(output, is_stuck, _)| is_stuck.then_some(*output)).collect();
        let periods = spans.iter().flat_map(|span| {
            let periods =
                site.market.periods_from(span.start()).skip_while(|period| period.start < span.start());
            periods.take_while(|period| period.start < span.end())
        });
        let measured =
            periods.filter_map(|period| Some((period, actual(&outputs, period.start, period.end)?)));
        let row = |(period, total): (gatecast_forecast::Period, gatecast_forecast::Actual)| Actual {
            site_id: site.id.clone(),
            market_id: site.market_id.clone(),
            delivery_start: period.start,
            delivery_end: period.end,
            market_day: period.market_day,
            period_number: period.number.cast_signed(),
            power_mw: total.power_mw,
            energy_mwh: total.energy_mwh,
            available_mw: total.available_mw,
            curtailed: total.curtailed,
            coverage: total.coverage,
            stuck: Some(actual(&stuck, period.start, period.end).is_some()),
            is_final: Some(marks::is_final(&marks, &period)),
            availability_measured: marks::availability_measured(&marks, &period),
        };
        measured.map(row).collect()
    }))
}
