//! Scores `gold/forecast` against `gold/actuals`.
//!
//! Scoring a period reads every vintage of the 12 hours before it, so it is done once an hour and not on every run.

mod hours;

use std::collections::BTreeMap;

use chrono::TimeDelta;
use gatecast_forecast::Market;
use gatecast_lake::{Lane, Region, Row, Span, Text, Time};

use self::hours::scored_hours;
use super::derive::{Computed, Derivation};
use super::rebuild::Rebuild;
use super::{Scope, Step};
use crate::Result;
use crate::flow::Flow;
use crate::job::Job;
use crate::pipeline::inputs;
use crate::tables::{Actual, Forecast, ForecastError, HourlyError};

pub(crate) static STEP: Step = Step {
    flow: Flow {
        name: "score",
        inputs: &[Actual::TABLE, Forecast::TABLE],
        outputs: &[ForecastError::TABLE, HourlyError::TABLE],
        columns: &[
            ("site_id", &["gold/forecast: site_id"]),
            ("market_day day_start", &["gold/forecast: market_day", "config"]),
            ("hour_start digest", &["gold/actuals: delivery_start power_mw coverage", "config"]),
            ("lead", &["gold/forecast: delivery_start issued_at"]),
            ("replayed", &["gold/forecast: replayed"]),
            ("forecasts", &["gold/forecast: delivery_start", "gold/actuals: coverage stuck"]),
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
    is_used: |_| true,
    rules: &[],
    run,
    needed: DERIVATION.needed,
    has_deadline: false,
    // A day's score stands at its start, and is made from all of it.
    rebuild: Some(Rebuild {
        lead: LONGEST_DAY,
        needs: &[Forecast::TABLE],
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
    most_sites_per_commit: usize::MAX,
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
    let days = day_starts.map(|id, start| day_around(&job.config.site(id)?.market, start.start()));
    let mut by_day = BTreeMap::<_, Vec<HourlyError>>::new();
    for hour in scored_hours(job, &days)? {
        by_day
            .entry((hour.site_id.clone(), hour.market_day, hour.lead.clone(), hour.replayed))
            .or_default()
            .push(hour);
    }
    let row = |((site_id, market_day, lead, replayed), hours): ((Text, _, _, _), Vec<HourlyError>)| {
        let day_start = job.config.site(&site_id)?.market.periods_of_day(market_day).first()?.start;
        let forecasts = hours.iter().map(|hour| hour.forecasts).sum();
        let mean = |of: fn(&HourlyError) -> f64| {
            hours.iter().map(|hour| of(hour) * hour.forecasts as f64).sum::<f64>() / forecasts as f64
        };
        day_starts.overlaps(&site_id, Span::instant(day_start)).then(|| ForecastError {
            site_id,
            market_day,
            day_start,
            lead,
            replayed,
            forecasts,
            mae_mw: mean(|hour| hour.mae_mw),
            rmse_mw: mean(|hour| hour.rmse_mw.powi(2)).sqrt(),
            bias_mw: mean(|hour| hour.bias_mw),
            pinball_mw: mean(|hour| hour.pinball_mw),
            band_coverage: mean(|hour| hour.band_coverage),
            base_mae_mw: mean(|hour| hour.base_mae_mw),
        })
    };
    Ok(by_day.into_iter().filter_map(row).collect())
}
