//! What training keeps of the errors that the weather-only forecast made out of fold, for sums over sites and days.

use super::data::TrainingData;
use super::hindcast::PastBaseline;
use crate::baseline::floored;
use crate::error_record::{ErrorRecord, HourError, RECORD_HOURS};
use crate::math::share;
use crate::time::{DAY_S, HOUR_S};
use crate::vintage::energy::SerialVariance;

/// A day's errors are those of the weather that was there this long before each period.
const DAY_LEAD_S: i64 = 18 * HOUR_S;
/// The kind's usual persistence counts for as much as this many days.
const PRIOR_DAYS: f64 = 10.0;
const PERSISTENCE_H: [f64; 2] = [0.1, 100.0];
const BISECTIONS: usize = 12;

pub(super) fn record(data: &TrainingData, baselines: &[PastBaseline]) -> ErrorRecord {
    let end_hour = data.end.div_euclid(HOUR_S);
    let first_hour = (end_hour - RECORD_HOURS).max(data.start.div_euclid(HOUR_S));
    let hours = (first_hour..end_hour).map(|hour| {
        let through = (hour + 1) * HOUR_S;
        HourError::measure(&data.readings, &PastBaseline::in_use(baselines, through)?.series, through)
    });
    ErrorRecord::new(first_hour, hours, data.end - data.start)
}

/// The time constant with which errors must correlate for their sums over days to vary as much as they did.
pub(super) fn persistence_h(data: &TrainingData, baselines: &[PastBaseline]) -> f64 {
    // Each period's start, error and expected error.
    let periods =
        data.sky.0.iter().filter(|sky| sky.end > data.end - RECORD_HOURS * HOUR_S).filter_map(|sky| {
            let baseline = PastBaseline::in_use(baselines, sky.start - DAY_LEAD_S)?
                .series
                .lit_step_at(sky.start)?
                .baseline;
            Some((sky.start, data.outcome(sky.start, sky.end)? - baseline.base, floored(baseline.spread)))
        });
    let periods: Vec<_> = periods.collect();
    let solar_day =
        |start: i64| (start + (data.site.longitude / 360.0 * DAY_S as f64) as i64).div_euclid(DAY_S);
    let days: Vec<_> = periods.chunk_by(|a, b| solar_day(a.0) == solar_day(b.0)).collect();
    // How many times the variance of a day's sum exceeds that of independent errors.
    let of_days: f64 =
        days.iter().map(|day| day.iter().map(|(_, error, _)| error).sum::<f64>().powi(2)).sum();
    let measured = share(of_days, periods.iter().map(|(_, error, _)| error * error).sum());
    let modelled = |persistence_h: f64| {
        let of_day = |day: &&[(i64, f64, f64)]| {
            let (mut sum, mut last) = (SerialVariance::default(), day[0].0);
            for (start, _, expected) in *day {
                sum.add(*expected, ((last - start) as f64 / HOUR_S as f64 / persistence_h).exp());
                last = *start;
            }
            sum.variance
        };
        share(days.iter().map(of_day).sum(), periods.iter().map(|(.., expected)| expected * expected).sum())
    };
    let [low, high] = (0..BISECTIONS).fold(PERSISTENCE_H, |[low, high], _| {
        let middle = (low * high).sqrt();
        if modelled(middle) < measured { [middle, high] } else { [low, middle] }
    });
    let (usual, trust) =
        (data.site.kind().tuning().persistence_h, days.len() as f64 / (days.len() as f64 + PRIOR_DAYS));
    usual * ((low * high).sqrt() / usual).powf(trust)
}
