//! Scores `gold/forecast` against `gold/actuals`.
//!
//! Scoring a day reads every vintage of that day, so it is done once an hour and not on every run.

use std::collections::{BTreeMap, HashMap};

use chrono::{NaiveDate, TimeDelta};
use gatecast_forecast::{Errors, LEAST_SCORED_COVERAGE, Market, lead_bucket};
use gatecast_lake::{Filter, Lane, Region, Row, Span, Text, Time};

use super::derive::{Computed, Derivation};
use super::rebuild::Rebuild;
use super::{Scope, Step};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::tables::{Actual, Forecast, ForecastError};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "score",
        inputs: &[Actual::TABLE, Forecast::TABLE],
        outputs: &[ForecastError::TABLE],
        columns: &[
            ("site_id", &["gold/forecast: site_id"]),
            ("market_day day_start", &["gold/forecast: market_day", "config"]),
            ("lead", &["gold/forecast: delivery_start issued_at"]),
            ("replayed", &["gold/forecast: replayed"]),
            ("forecasts", &["gold/forecast: delivery_start", "gold/actuals: coverage"]),
            ("mae_mw", &["gold/forecast: q50_mw", "gold/actuals: power_mw coverage"]),
            ("rmse_mw bias_mw", &["gold/forecast: mean_mw", "gold/actuals: power_mw coverage"]),
            (
                "pinball_mw",
                &[
                    "gold/forecast: q05_mw q10_mw q25_mw q50_mw q75_mw q90_mw q95_mw",
                    "gold/actuals: power_mw coverage",
                ],
            ),
            ("band_coverage", &["gold/forecast: q10_mw q90_mw", "gold/actuals: power_mw coverage"]),
            ("base_mae_mw", &["gold/forecast: base_mw available_mw", "gold/actuals: power_mw coverage"]),
        ],
    },
    rules: &[],
    run,
    needed: DERIVATION.needed,
    has_deadline: false,
    // A day's score stands at its start, and is made from all of it.
    rebuild: Some(Rebuild {
        lead: LONGEST_DAY,
        ..Rebuild::by(|job, sites, span| {
            DERIVATION.rebuild(job, sites, span.widen(TimeDelta::zero(), LONGEST_DAY))
        })
    }),
};

const DERIVATION: Derivation<ForecastError> = Derivation {
    source: Actual::TABLE,
    affected: day_starts,
    reach: TimeDelta::zero(),
    needed: |job| Ok(super::recent(job)),
    rows_per_hour: |_| 100,
    compute: |job, day_starts| compute(job, day_starts).map(Computed::from),
};

const LONGEST_DAY: TimeDelta = TimeDelta::hours(25);

const SCORED_THROUGH: &str = "gatecast.at.scored";

fn run(job: &Job, _: Scope) -> Result<()> {
    let now = job.clock.cut_off();
    let table = job.lake.table::<ForecastError>()?;
    let scored_through = table.mark(SCORED_THROUGH).and_then(Time::from_timestamp_micros);
    if scored_through
        .is_some_and(|last| last.timestamp().div_euclid(3600) == now.timestamp().div_euclid(3600))
    {
        return Ok(());
    }
    DERIVATION.run(job, Scope::All)?;
    // A replay publishes forecasts for periods whose actuals were there all along.
    let since = scored_through.filter(|last| *last < now).unwrap_or(Time::MIN_UTC);
    if job.clock.is_replayed() {
        DERIVATION.replace(
            job,
            &day_starts(job, inputs::region(&job.config.sites, Span::new(since, now)))?,
            None,
        )?;
    }
    let table = job.lake.table::<ForecastError>()?;
    if table.file_count() > 0 {
        let mut write = table.write(job.lake, Lane::Jobs)?;
        write.mark(SCORED_THROUGH, now.timestamp_micros());
        job.commit(write, 0)?;
    }
    Ok(())
}

fn day_around(market: &Market, time: Time) -> Option<Span> {
    let periods = market.periods_of_day(market.period_at(time).market_day);
    Some(Span::new(periods.first()?.start, periods.last()?.end))
}

/// The starts of the market days in the region for which forecasts were published.
fn day_starts(job: &Job, region: Region) -> Result<Region> {
    let published = job.lake.table::<Forecast>()?.span();
    let mut starts = Region::default();
    for site in &job.config.sites {
        for span in region.spans(&site.id).iter().filter_map(|span| span.intersect(published?)) {
            let days = std::iter::successors(day_around(&site.market, span.start()), |day| {
                day_around(&site.market, day.end())
            });
            days.take_while(|day| day.overlaps(span))
                .for_each(|day| starts.add(&site.id, Span::instant(day.start())));
        }
    }
    Ok(starts)
}

fn compute(job: &Job, day_starts: &Region) -> Result<Vec<ForecastError>> {
    let ended = Span::through(job.clock.cut_off());
    let days = day_starts.map(|id, start| day_around(&job.config.site(id)?.market, start.start()));
    let mut actuals = HashMap::new();
    job.lake.table::<Actual>()?.for_each(&Filter::within(&days), |actual| {
        let Some(site) = job.config.site(&actual.site_id) else { return };
        let is_night = site.spec.is_dark(actual.delivery_start, actual.delivery_end);
        if actual.coverage >= LEAST_SCORED_COVERAGE
            && !is_night
            && ended.overlaps(Span::instant(actual.delivery_end))
        {
            let capacity_mw = site.spec.capacity_at(actual.delivery_start);
            actuals.insert(
                (actual.site_id, actual.delivery_start, actual.delivery_end),
                (actual.power_mw, capacity_mw),
            );
        }
    })?;
    if actuals.is_empty() {
        return Ok(Vec::new());
    }

    let mut scores = BTreeMap::<(Text, NaiveDate, &str, bool), (Errors, Errors)>::new();
    job.lake.table::<Forecast>()?.for_each(&Filter::within(&days), |row| {
        let outcome = actuals.get(&(row.site_id.clone(), row.delivery_start, row.delivery_end));
        let Some((actual_mw, capacity_mw)) = outcome.filter(|_| row.delivery_start >= row.issued_at) else {
            return;
        };
        let lead = lead_bucket(row.delivery_start - row.issued_at);
        let (errors, base_errors) =
            scores.entry((row.site_id, row.market_day, lead, row.replayed)).or_default();
        let quantiles = [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw];
        errors.add(*actual_mw, row.mean_mw, &quantiles, *capacity_mw);
        let base_mw = row.base_mw.min(row.available_mw);
        base_errors.add(*actual_mw, base_mw, &[base_mw; 7], *capacity_mw);
    })?;

    let row = |((site_id, market_day, lead, replayed), (errors, base_errors)): (
        (Text, _, &str, _),
        (Errors, Errors),
    )| {
        let day_start = job.config.site(&site_id)?.market.periods_of_day(market_day).first()?.start;
        day_starts.overlaps(&site_id, Span::instant(day_start)).then(|| ForecastError {
            site_id,
            market_day,
            day_start,
            lead: lead.into(),
            replayed,
            forecasts: errors.count().cast_signed(),
            mae_mw: errors.mae(),
            rmse_mw: errors.rmse(),
            bias_mw: errors.bias(),
            pinball_mw: errors.pinball(),
            band_coverage: errors.coverage(),
            base_mae_mw: base_errors.mae(),
        })
    };
    Ok(scores.into_iter().filter_map(row).collect())
}
