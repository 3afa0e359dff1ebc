//! `gold/actuals` to `gold/portfolio_actuals`. A site with no measurement is estimated, so that a late meter does not
//! blank its portfolio.

mod estimates;

use std::collections::{HashMap, HashSet};

use chrono::TimeDelta;
use gatecast_forecast::{HISTORY, Period};
use gatecast_lake::{Filter, Follower, Lane, Region, Row, Span, Text};

use self::estimates::{Part, estimates, part_in};
use super::derive::{Computed, Derivation};
use super::rebuild::{Rebuild, between_rows};
use super::{Scope, Step};
use crate::config::{Portfolio, Site};
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs::by_site;
use crate::pipeline::vintages::members;
use crate::tables::{
    Actual, BaseForecast, BatteryPlan, Outage, PortfolioActual, Price, ReferenceSites, SiteOutput,
};
use crate::{Config, Result};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "portfolio_actuals",
        inputs: &[
            Actual::TABLE,
            SiteOutput::TABLE,
            BaseForecast::TABLE,
            Outage::TABLE,
            Price::TABLE,
            BatteryPlan::TABLE,
            ReferenceSites::TABLE,
        ],
        outputs: &[PortfolioActual::TABLE],
        columns: &[
            ("portfolio_id market_id", &["config"]),
            (
                "delivery_start delivery_end market_day period_number",
                &["gold/actuals: delivery_start delivery_end", "config", "run"],
            ),
            ("power_mw energy_mwh", &["gold/actuals: power_mw"]),
            (
                "power_mw energy_mwh estimated_mw",
                &[
                    "gold/base_forecast: potential_mw spread_mw cut_out_chance temperature_c",
                    "silver/site_output: power_mw available_mw curtailed interval_start interval_end",
                    "bronze/outages: asset_id kind start_at end_at available_mw cancelled known_at",
                    "bronze/prices: delivery_start delivery_end day_ahead_price",
                    "bronze/plans: delivery_start delivery_end power_mw",
                    "ops/reference_sites: correlations",
                    "config",
                ],
            ),
            ("measured_share", &["gold/actuals: coverage", "config"]),
            ("change_id", &["run"]),
        ],
    },
    is_used: |config| !config.portfolios.is_empty(),
    rules: &[],
    run,
    needed: DERIVATION.needed,
    has_deadline: false,
    rebuild: Some(Rebuild {
        start: |config, lake, time| between_rows(lake, &[PortfolioActual::TABLE], config.markets(), time),
        needs_all_sites: true,
        ..Rebuild::by(|job, _, span| rebuild(job, span))
    }),
};

/// Its regions are keyed by portfolio.
const DERIVATION: Derivation<PortfolioActual> = Derivation {
    source: Actual::TABLE,
    affected,
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    most_sites_per_commit: usize::MAX,
    rows_per_hour: |_| 12,
    compute,
};

fn affected(job: &Job, changed: Region) -> Result<Region> {
    let mut region = Region::default();
    for portfolio in &job.config.portfolios {
        let spans = involved(job.config, portfolio).into_iter().flat_map(|id| changed.spans(id));
        spans.for_each(|span| region.add(&portfolio.id, *span));
    }
    Ok(region)
}

/// Where, within `span`, the portfolio has rows or its sites have.
fn stored_and_measured(job: &Job, portfolio: &Portfolio, span: Span) -> Result<Region> {
    let sites: Region = involved(job.config, portfolio).into_iter().map(|id| (id, span)).collect();
    let measured = job.lake.table::<Actual>()?.region(&Filter::within(&sites))?;
    let own: Region = [(&portfolio.id, span)].into_iter().collect();
    let mut region = job.lake.table::<PortfolioActual>()?.region(&Filter::within(&own))?;
    measured.keys().flat_map(|id| measured.spans(id)).for_each(|span| region.add(&portfolio.id, *span));
    Ok(region.map(|_, part| part.intersect(span)))
}

fn run(job: &Job, _: Scope) -> Result<()> {
    let (source, sink) = (job.lake.snapshot(Actual::TABLE)?, job.lake.table::<PortfolioActual>()?);
    let follower = Follower::new(&source, &sink)?;
    let (known, new): (Vec<_>, Vec<_>) =
        job.config.portfolios.iter().partition(|portfolio| members::since(&sink, portfolio).is_some());
    let mut region = unfilled(job)?;
    for portfolio in &new {
        region.extend(&stored_and_measured(job, portfolio, Span::ALWAYS)?);
    }
    // With no portfolio before, nothing has followed the source, and all of it is read now.
    if !known.is_empty() {
        job.check_history(&follower)?;
        region.extend(&DERIVATION.unread(job, &source, &follower, Span::ALWAYS)?);
    }
    DERIVATION.replace(job, &region, (!follower.is_caught_up()).then_some((&follower, follower.head())))?;
    if new.is_empty() {
        return Ok(());
    }
    let mut write = job.lake.table::<PortfolioActual>()?.write(job.lake, Lane::Jobs)?;
    new.into_iter().for_each(|portfolio| members::note_for_all_rows(portfolio, &mut write));
    job.commit(write, 0)
}

fn rebuild(job: &Job, span: Span) -> Result<()> {
    let mut region = Region::default();
    for portfolio in &job.config.portfolios {
        region.extend(&stored_and_measured(job, portfolio, span)?);
    }
    let (source, sink) = (job.lake.snapshot(Actual::TABLE)?, job.lake.table::<PortfolioActual>()?);
    let follower = Follower::new(&source, &sink)?;
    // A rebuild up to the present covers what other programs did to the actuals. A repair of some days does not.
    let is_to_present = span.end() > job.clock.cut_off() && !region.is_empty();
    DERIVATION.replace(job, &region, is_to_present.then_some((&follower, follower.accepting_history())))
}

/// The periods that have ended since each portfolio's last row, as far back as its latest meter may be missing.
fn unfilled(job: &Job) -> Result<Region> {
    let (now, mut region) = (job.clock.cut_off(), Region::default());
    let table = job.lake.table::<PortfolioActual>()?;
    for portfolio in &job.config.portfolios {
        let delay =
            job.config.sites_of(&portfolio.sites).map(Site::telemetry_delay).max().unwrap_or_default();
        let ended = Span::new(now - HISTORY - delay, portfolio.market.period_at(now).start);
        let last = table.newest([&*portfolio.id], ended)?.remove(&portfolio.id);
        let from = last.map_or(ended.start(), |last| portfolio.market.period_at(last).end);
        Span::since(from).intersect(ended).into_iter().for_each(|span| region.add(&portfolio.id, span));
    }
    Ok(region)
}

/// Its sites, and those that share a connection with any of them.
fn involved<'a>(config: &'a Config, portfolio: &'a Portfolio) -> HashSet<&'a Text> {
    let mut ids: HashSet<_> = portfolio.sites.iter().collect();
    for connection in &config.connections {
        if connection.sites.iter().any(|id| ids.contains(id)) {
            ids.extend(&connection.sites);
        }
    }
    ids
}

fn compute(job: &Job, region: &mut Region) -> Result<Computed<PortfolioActual>> {
    let mut of_sites = Region::default();
    for portfolio in &job.config.portfolios {
        for id in involved(job.config, portfolio) {
            region.spans(&portfolio.id).iter().for_each(|span| of_sites.add(id, *span));
        }
    }
    let mut measured = by_site(&job.lake.table::<Actual>()?, &Filter::within(&of_sites), |row| {
        // A stuck meter's value is what gets settled.
        let coverage = Some(if row.stuck == Some(true) { 1.0 } else { row.coverage });
        Some((row.site_id, Part { start: row.delivery_start, power_mw: row.power_mw, coverage }))
    })?;
    measured.values_mut().for_each(|parts| parts.sort_by_key(|part| part.start));
    let is_measured = |id: &Text, period: &Period| part_in(&measured, id, period.start).is_some();

    let (mut wanted, mut missing) = (Vec::new(), HashMap::<&Text, Vec<Period>>::new());
    for portfolio in &job.config.portfolios {
        let has_row = |period: &Period| {
            period.end <= job.clock.cut_off() || portfolio.sites.iter().any(|id| is_measured(id, period))
        };
        let periods: Vec<_> = super::periods_starting_in(&portfolio.market, region.spans(&portfolio.id))
            .filter(has_row)
            .collect();
        for id in involved(job.config, portfolio) {
            let unmeasured = periods.iter().filter(|period| !is_measured(id, period));
            unmeasured.for_each(|period| missing.entry(id).or_default().push(*period));
        }
        wanted.push((portfolio, periods));
    }
    let estimated = estimates(job, missing, &measured)?;
    let part = |id, start| part_in(&measured, id, start).or_else(|| part_in(&estimated, id, start));
    let rows = wanted.iter().flat_map(|(portfolio, periods)| {
        let sites: Vec<_> = job.config.sites_of(&portfolio.sites).collect();
        periods.iter().filter_map(move |period| {
            let parts = sites.iter().map(|site| Some((*site, *part(&site.id, period.start)?)));
            Some(row(portfolio, period, &parts.collect::<Option<Vec<_>>>()?))
        })
    });
    let rows: Vec<_> = rows.collect();
    job.note_actuals(rows.iter().map(|row| row.delivery_start));
    Ok(rows.into())
}

fn row(portfolio: &Portfolio, period: &Period, parts: &[(&Site, Part)]) -> PortfolioActual {
    let sum =
        |of: &dyn Fn(&Site, &Part) -> f64| parts.iter().fold(0.0, |sum, (site, part)| sum + of(site, part));
    let capacity_mw = |site: &Site| site.spec.capacity_at(period.start);
    // Solar plant is known to give nothing in the dark.
    let unseen = |site: &Site| f64::from(site.spec.is_dark(period.start, period.end));
    let measured_mw = sum(&|site, part| capacity_mw(site) * part.coverage.unwrap_or_else(|| unseen(site)));
    let power_mw = sum(&|_, part| part.power_mw);
    PortfolioActual {
        portfolio_id: portfolio.id.clone(),
        market_id: portfolio.market.id.as_str().into(),
        delivery_start: period.start,
        delivery_end: period.end,
        market_day: period.market_day,
        period_number: period.number.cast_signed(),
        power_mw,
        energy_mwh: power_mw * period.hours(),
        measured_share: measured_mw / sum(&|site, _| capacity_mw(site)),
        estimated_mw: sum(&|_, part| if part.coverage.is_none() { part.power_mw } else { 0.0 }),
    }
}
