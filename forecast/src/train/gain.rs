//! How a solar plant has lately done against its usual self. Dirt, haze and failed strings change
//! that over weeks, and no weather model shows them.

use std::collections::BTreeMap;

use crate::base::power::Power;
use crate::time::DAY_S;

/// Below this clear-sky power, shade and timing hide the state of the plant.
const LEAST_LIGHT: f64 = 0.3;
/// The clear-sky index is raised to this exponent before it is averaged, so that the clearest hours dominate.
const EXPONENT: i32 = 8;
/// Keeps one wrong reading from deciding such a mean.
const MOST_CLEAR_SKY_INDEX: f64 = 1.3;
const HALF_LIFE_DAYS: f64 = 3.0;
/// After dull days the gain returns to that of all history, which counts as this many clear days.
const PRIOR_DAYS: f64 = 0.5;
/// Weather that the forecast missed moves the measured gain too, so a change well under this is dropped.
const NOISE: f64 = 0.15;
/// A model keeps its gain for some days after its fit, so samples are given a gain that is this old.
const AGE_DAYS: i64 = 2;

/// The factor on physical power as it stood at the end of each UTC day. It is 1 with no history.
#[derive(Default)]
pub(super) struct Gains {
    first_day: i64,
    by_day: Vec<f64>,
}

impl Gains {
    /// From each period's start in Unix seconds, physical forecast and outcome.
    pub fn measure(periods: impl Iterator<Item = (i64, Power, f64)>) -> Self {
        // Per day: the weighted sums of the measured index and the physical one, and the weight.
        let mut days = BTreeMap::<i64, [f64; 3]>::new();
        for (start, forecast, outcome) in periods.filter(|(_, forecast, _)| forecast.clear >= LEAST_LIGHT) {
            let weighted = |power: f64| {
                forecast.clear * (power / forecast.clear).min(MOST_CLEAR_SKY_INDEX).powi(EXPONENT)
            };
            let day = days.entry(start.div_euclid(DAY_S)).or_default();
            *day =
                [day[0] + weighted(outcome), day[1] + weighted(forecast.physical), day[2] + forecast.clear];
        }
        let first_day = days.first_key_value().map_or(0, |(day, _)| *day);
        let last_day = days.last_key_value().map_or(-1, |(day, _)| *day);
        // Measured and physical sums: over recent days, and over all of history.
        let (mut recent, mut ever, kept) = ([0.0; 2], [PRIOR_DAYS; 2], (-1.0 / HALF_LIFE_DAYS).exp2());
        let by_day = (first_day..=last_day).map(|day| {
            let today = days.get(&day).map_or([0.0; 2], |sums| [sums[0] / sums[2], sums[1] / sums[2]]);
            recent = [0, 1].map(|i| kept * recent[i] + today[i]);
            ever = [0, 1].map(|i| ever[i] + today[i]);
            let ratio = (recent[0] + PRIOR_DAYS * ever[0] / ever[1]) / (recent[1] + PRIOR_DAYS);
            let usual = (ever[0] / ever[1]).powf(1.0 / f64::from(EXPONENT));
            let change = ratio.powf(1.0 / f64::from(EXPONENT)) / usual - 1.0;
            1.0 + change * change.powi(4) / (change.powi(4) + NOISE.powi(4))
        });
        Self { first_day, by_day: by_day.collect() }
    }

    /// As a model in use at `unix_s` would have it.
    pub fn known_at(&self, unix_s: i64) -> f64 {
        let days = (unix_s.div_euclid(DAY_S) - self.first_day - AGE_DAYS).max(0) as usize;
        self.by_day[..days.min(self.by_day.len())].last().copied().unwrap_or(1.0)
    }

    pub fn latest(&self) -> f64 {
        self.by_day.last().copied().unwrap_or(1.0)
    }
}
