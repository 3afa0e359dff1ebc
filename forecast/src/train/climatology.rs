//! Fits a site's climatology. Each hour is shrunk towards the site's mean, and that towards its kind's default.

use super::data::TrainingData;
use crate::correction::climatology::Climatology;
use crate::math::share;
use crate::time::{HOUR_S, hour_of_day};

/// The kind's defaults count as this many hours of history.
const PRIOR_HOURS: f64 = 24.0;

/// One period. Both powers are multiplied by its weight in hours.
struct Sample {
    hour: usize,
    output: f64,
    clear: f64,
}

/// From the periods that end by `until`.
pub(super) fn fit(data: &TrainingData, until: i64) -> Climatology {
    let samples = data.sky.0.iter().filter(|step| step.end <= until).filter_map(|step| {
        let weight = data.weight(step.end) * (step.end - step.start) as f64 / HOUR_S as f64;
        let output = weight * data.outcome(step.start, step.end)?;
        Some(Sample { hour: hour_of_day(step.start), output, clear: weight * step.baseline.clear })
    });
    let samples: Vec<_> = samples.collect();
    let tuning = data.site.kind().tuning();
    let overall =
        shrunk_ratio(samples.iter().map(|s| (s.output, s.clear)), tuning.default_output, PRIOR_HOURS);
    let by_hour: [f32; 24] = std::array::from_fn(|hour| {
        let outputs = samples.iter().filter(|s| s.hour == hour).map(|s| (s.output, s.clear));
        shrunk_ratio(outputs, overall, tuning.hourly_prior_hours)
    });
    let deviations =
        samples.iter().map(|s| ((s.output - f64::from(by_hour[s.hour]) * s.clear).abs(), s.clear));
    Climatology { by_hour, spread: shrunk_ratio(deviations, tuning.default_deviation, PRIOR_HOURS) }
}

/// The sum of the values ÷ that of clear-sky power, as if `prior` had also been seen for `prior_hours`.
fn shrunk_ratio(values_and_clear: impl Iterator<Item = (f64, f64)>, prior: f32, prior_hours: f64) -> f32 {
    let start = (f64::from(prior) * prior_hours, prior_hours);
    let (sum, clear) = values_and_clear.fold(start, |total, pair| (total.0 + pair.0, total.1 + pair.1));
    share(sum, clear) as f32
}
