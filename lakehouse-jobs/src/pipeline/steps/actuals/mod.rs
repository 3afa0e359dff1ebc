//! `silver/site_output` to `gold/actuals`.

mod losses;
mod marks;
mod revise;

use chrono::TimeDelta;
use gatecast_forecast::{Output, actual};
use gatecast_lake::{Filter, PassOver, Region, Row, Span};

use self::marks::Marks;
use super::derive::{Computed, Derivation, for_sites};
use super::rebuild::{Rebuild, between_rows};
use super::{Scope, Step};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::{self, by_site};
use crate::pipeline::observed::{self, Observed};
use crate::tables::{Actual, BaseForecast, Outage, Price, SiteOutput};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "actuals",
        inputs: &[SiteOutput::TABLE, BaseForecast::TABLE, Outage::TABLE, Price::TABLE],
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
            (
                "potential_mw lost_mwh lost_cause",
                &[
                    "silver/site_output: power_mw available_mw curtailed interval_start interval_end",
                    "gold/base_forecast: physical_mw clear_sky_mw cut_out_chance snow_or_ice_chance temperature_c",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "bronze/prices: delivery_start delivery_end day_ahead_price",
                    "config",
                ],
            ),
            ("change_id", &["run"]),
        ],
    },
    is_used: |_| true,
    rules: &[],
    run,
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild {
        start: |config, lake, time| between_rows(lake, &[Actual::TABLE], config.markets(), time),
        with_source: true,
        ..Rebuild::by(|job, sites, span| IN_FULL.rebuild(job, sites, span))
    }),
};

pub(super) const DERIVATION: Derivation<Actual> = Derivation {
    source: SiteOutput::TABLE,
    affected: |job, changed| Ok(whole_periods(job, &with_sites_behind(job, changed))),
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    most_sites_per_commit: usize::MAX,
    rows_per_hour: |_| 12,
    compute: |job, region| {
        let newest = Span::instant(job.clock.cut_off()).widen(NEWEST, NEWEST);
        compute(job, region, |span| span.intersect(newest) != Some(span))
    },
};

/// Sizes every loss, however new its period.
const IN_FULL: Derivation<Actual> =
    Derivation { compute: |job, region| compute(job, region, |_| true), ..DERIVATION };

/// Periods this near to now are the 5-minute path's.
const NEWEST: TimeDelta = TimeDelta::hours(3);

fn run(job: &Job, scope: Scope) -> Result<()> {
    let older = job.lake.table::<Actual>()?.span();
    DERIVATION.run(job, scope)?;
    revise::revise(job, older)
}

/// A site's output sets the limit of those that give way to it.
fn with_sites_behind(job: &Job, mut changed: Region) -> Region {
    for site in job.config.sites.iter().filter(|site| !site.ahead_on_connection.is_empty()) {
        let spans: Vec<_> =
            site.ahead_on_connection.iter().flat_map(|id| changed.spans(id)).copied().collect();
        spans.into_iter().for_each(|span| changed.add(&site.id, span));
    }
    changed
}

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

/// A site's losses are sized with the weather if any of its spans `needs_weather`.
fn compute(job: &Job, region: &Region, needs_weather: impl Fn(Span) -> bool) -> Result<Computed<Actual>> {
    let (table, periods) = (job.lake.table::<SiteOutput>()?, whole_periods(job, region));
    let needed = observed::with_sites_ahead(job.config, &periods);
    let mut metered = by_site(&table, &Filter::within(&needed), |row| {
        let (output, is_stuck) = (with_stuck_power(&row)?, row.stuck_power_mw.is_some());
        let marks = Marks::of(&row);
        Some((row.site_id, (output, is_stuck, marks)))
    })?;
    metered.values_mut().for_each(|all| all.sort_by_key(|(output, ..)| output.start));
    let outputs =
        metered.iter().map(|(id, all)| (id.clone(), all.iter().map(|(output, ..)| *output).collect()));
    let observed = Observed {
        outputs: outputs.collect(),
        outages: inputs::outages(job, PassOver::Nothing)?,
        prices: observed::prices(job, &periods, PassOver::Nothing)?,
        ..Observed::default()
    };
    let mut computed = for_sites(job, region, |site, spans| {
        let (metered, outputs) = (inputs::of(&metered, site), inputs::of(&observed.outputs, site));
        let marks: Vec<_> = metered.iter().map(|(.., marks)| *marks).collect();
        let stuck: Vec<_> =
            metered.iter().filter_map(|(output, is_stuck, _)| is_stuck.then_some(*output)).collect();
        let periods = super::periods_starting_in(&site.market, spans);
        let measured =
            periods.filter_map(|period| Some((period, actual(outputs, period.start, period.end)?)));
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
            potential_mw: None,
            lost_mwh: None,
            lost_cause: None,
        };
        measured.map(row).collect()
    });
    job.note_actuals(computed.rows.iter().map(|row| row.delivery_start));
    losses::fill_plain(job, &mut computed.rows, &observed);
    let older = periods
        .map(|site_id, span| periods.spans(site_id).iter().any(|one| needs_weather(*one)).then_some(span));
    losses::fill_in_full(job, &mut computed.rows, &older)?;
    Ok(computed)
}
