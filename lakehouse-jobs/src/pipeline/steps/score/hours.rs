//! Scores the forecasts of each hour, and keeps the result in `silver/hourly_error`.
//!
//! A day's score is made from its hours', so that an hour's vintages are read once and not at every later
//! hour of the day. A stored hour counts only while its actuals, and the files that hold its forecasts, are
//! the ones that it was made from.

use std::collections::{BTreeMap, HashMap};

use chrono::{DurationRound, NaiveDate, TimeDelta};
use gatecast_forecast::{Errors, LEAST_SCORED_COVERAGE, lead_bucket};
use gatecast_lake::{Filter, Lane, PassOver, Region, Span, Text, Time, digest_mark, table};

use crate::Result;
use crate::job::Job;
use crate::tables::{Actual, Forecast, HourlyError};

table! {
    /// The columns that are scored.
    Scored in "gold/forecast", key site_id, time delivery_start..delivery_end, followed false {
        /// The site.
        site_id: Text,
        /// Start of the period.
        delivery_start: Time,
        /// End of the period.
        delivery_end: Time,
        /// The cut-off.
        issued_at: Time,
        /// Made by --now.
        replayed: bool,
        /// The mean.
        mean_mw: f64,
        /// A quantile.
        q05_mw: f64,
        /// A quantile.
        q10_mw: f64,
        /// A quantile.
        q25_mw: f64,
        /// A quantile.
        q50_mw: f64,
        /// A quantile.
        q75_mw: f64,
        /// A quantile.
        q90_mw: f64,
        /// A quantile.
        q95_mw: f64,
        /// The weather-only forecast.
        base_mw: f64,
        /// The most that can be exported.
        available_mw: f64,
    }
}

/// The periods of one site and market day that start in one UTC hour.
struct Hour {
    site_id: Text,
    market_day: NaiveDate,
    periods: Vec<Measured>,
}

#[derive(Clone, Copy, Debug)]
struct Measured {
    start: Time,
    end: Time,
    power_mw: f64,
    capacity_mw: f64,
}

impl Hour {
    fn start(&self) -> Time {
        self.periods[0].start
    }

    fn span(&self) -> Span {
        Span::new(self.start(), self.periods[self.periods.len() - 1].end)
    }

    /// With the number of its rows in it, an hour that has lost some does not pass for whole.
    fn digest(&self, forecast_rows: usize, rows: usize) -> i64 {
        let periods = self.periods.iter().map(|one| {
            [
                one.start.timestamp(),
                one.end.timestamp(),
                one.power_mw.to_bits().cast_signed(),
                one.capacity_mw.to_bits().cast_signed(),
            ]
        });
        digest_mark(&format!("{:?} {forecast_rows} {rows}", Vec::from_iter(periods)))
    }
}

/// The scores of the hours in `days`, in order of site and time.
pub(super) fn scored_hours(job: &Job, days: &Region) -> Result<Vec<HourlyError>> {
    let hours = measured_hours(job, days)?;
    let forecasts = job.lake.table::<Forecast>()?;
    let mut forecast_rows = BTreeMap::new();
    for span in hours.iter().map(Hour::span) {
        let rows =
            || forecasts.stored_files(&Filter::during(span)).iter().map(|file| file.rows()).sum::<usize>();
        forecast_rows.entry(span).or_insert_with(rows);
    }
    let digest = |hour: &Hour, rows| hour.digest(forecast_rows[&hour.span()], rows);

    // A rebuild takes nothing over.
    let mut stored = HashMap::<_, Vec<HourlyError>>::new();
    if !job.lake.is_pinned() && !hours.is_empty() {
        let table = job.lake.table::<HourlyError>()?.passing_over(PassOver::DamagedAndUnreadable);
        table.for_each(&Filter::within(days), |row| {
            stored.entry((row.site_id.clone(), row.hour_start)).or_default().push(row)
        })?;
    }
    let (mut rows, mut unscored) = (Vec::new(), Vec::new());
    for hour in &hours {
        match stored.remove(&(hour.site_id.clone(), hour.start())) {
            Some(found) if found.iter().all(|row| row.digest == digest(hour, found.len())) => {
                rows.extend(found)
            }
            _ => unscored.push(hour),
        }
    }
    let new = score(job, &unscored, digest)?;
    if !job.lake.is_pinned() && !new.is_empty() {
        // The day's score does not depend on their being kept.
        job.retrying(|| keep(job, &unscored, &new)).unwrap_or_else(|error| job.problem(error));
    }
    rows.extend(new);
    rows.sort_by(|a, b| (&a.site_id, a.hour_start).cmp(&(&b.site_id, b.hour_start)));
    Ok(rows)
}

fn keep(job: &Job, hours: &[&Hour], rows: &[HourlyError]) -> Result<()> {
    let mut write = job.lake.table::<HourlyError>()?.write(job.lake, Lane::Jobs)?;
    write.replace(&hours.iter().map(|hour| (&hour.site_id, hour.span())).collect(), rows)?;
    job.commit(write, rows.len())
}

/// Poorly measured and stuck periods are not scored, nor are those that have yet to end, nor solar at night.
fn measured_hours(job: &Job, days: &Region) -> Result<Vec<Hour>> {
    let mut by_hour = BTreeMap::<_, Vec<Measured>>::new();
    job.lake.table::<Actual>()?.for_each(&Filter::within(days), |actual| {
        let Some(site) = job.config.site(&actual.site_id) else { return };
        let (start, end) = (actual.delivery_start, actual.delivery_end);
        if actual.coverage >= LEAST_SCORED_COVERAGE
            && actual.stuck != Some(true)
            && end <= job.clock.cut_off()
            && !site.spec.is_dark(start, end)
        {
            let hour = start.duration_trunc(TimeDelta::hours(1)).unwrap_or(start);
            let measured =
                Measured { start, end, power_mw: actual.power_mw, capacity_mw: site.spec.capacity_at(start) };
            by_hour.entry((actual.site_id, actual.market_day, hour)).or_default().push(measured);
        }
    })?;
    let hour = |((site_id, market_day, _), mut periods): (_, Vec<Measured>)| {
        periods.sort_by_key(|period| period.start);
        Hour { site_id, market_day, periods }
    };
    Ok(by_hour.into_iter().map(hour).collect())
}

/// By the hour's index, the lead and whether replayed: the errors of the forecast, and of its base.
type Totals = BTreeMap<(usize, &'static str, bool), [Errors; 2]>;

fn score(job: &Job, hours: &[&Hour], digest: impl Fn(&Hour, usize) -> i64) -> Result<Vec<HourlyError>> {
    let mut periods = HashMap::new();
    for (index, hour) in hours.iter().enumerate() {
        periods.extend(
            hour.periods.iter().map(|one| ((hour.site_id.clone(), one.start, one.end), (index, one))),
        );
    }
    let add = |totals: &mut Totals, row: Scored| {
        let found = periods.get(&(row.site_id, row.delivery_start, row.delivery_end));
        let Some((index, measured)) = found.filter(|_| row.delivery_start >= row.issued_at) else { return };
        let lead = lead_bucket(row.delivery_start - row.issued_at);
        let [errors, base_errors] = totals.entry((*index, lead, row.replayed)).or_default();
        let quantiles = [row.q05_mw, row.q10_mw, row.q25_mw, row.q50_mw, row.q75_mw, row.q90_mw, row.q95_mw];
        errors.add(measured.power_mw, row.mean_mw, &quantiles, measured.capacity_mw);
        let base_mw = row.base_mw.min(row.available_mw);
        base_errors.add(measured.power_mw, base_mw, &[base_mw; 7], measured.capacity_mw);
    };
    let region: Region = hours.iter().map(|hour| (&hour.site_id, hour.span())).collect();
    let mut totals = Totals::new();
    job.lake.table::<Forecast>()?.fold_columns(&Filter::within(&region), Totals::new, add, |of_file| {
        for (key, errors) in of_file {
            totals
                .entry(key)
                .or_default()
                .iter_mut()
                .zip(&errors)
                .for_each(|(total, part)| total.merge(part));
        }
    })?;

    let mut rows = Vec::new();
    for of_hour in Vec::from_iter(totals).chunk_by(|(a, _), (b, _)| a.0 == b.0) {
        let hour = hours[of_hour[0].0.0];
        let digest = digest(hour, of_hour.len());
        rows.extend(of_hour.iter().map(|((_, lead, replayed), [errors, base_errors])| HourlyError {
            site_id: hour.site_id.clone(),
            market_day: hour.market_day,
            hour_start: hour.start(),
            lead: (*lead).into(),
            replayed: *replayed,
            forecasts: errors.count().cast_signed(),
            mae_mw: errors.mae(),
            rmse_mw: errors.rmse(),
            bias_mw: errors.bias(),
            pinball_mw: errors.pinball(),
            band_coverage: errors.coverage(),
            base_mae_mw: base_errors.mae(),
            digest,
        }));
    }
    Ok(rows)
}
