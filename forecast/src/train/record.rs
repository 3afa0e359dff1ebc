//! A site's history as training sees it: the intervals that show the weather, and how much each counts.

use chrono::{DateTime, Utc};

use super::{History, TRAINING_HISTORY};
use crate::correction::recent::LEAST_LIGHT;
use crate::correction::series::{Climate, Series};
use crate::market::Market;
use crate::math::share;
use crate::outage::OutagePlan;
use crate::potential::{Potential, potential};
use crate::site::Site;
use crate::time::{DAY_S, HISTORY, HOUR_S, from_unix, hour_of_day};

/// With less than this running, or this measured, an interval is left out.
const LEAST_RUNNING: f64 = 0.7;
const LEAST_COVERAGE: f64 = 0.5;
/// The share of a period that readings must cover for it to have an outcome.
const LEAST_MEASURED: f64 = 0.6;
/// The newest history has a weight of 1, which falls towards a floor: the floor, and the half-life in days.
const WIND_MEMORY: (f64, f64) = (0.6, 200.0);
const SOLAR_MEMORY: (f64, f64) = (0.3, 60.0);

/// Times are Unix seconds.
pub(super) struct Record<'a> {
    pub site: &'a Site,
    pub market: &'a Market,
    pub readings: Vec<Potential>,
    /// Every period from the first reading to the last, for its clear-sky power.
    pub sky: Series,
    pub start: i64,
    /// The end of the last usable reading.
    pub end: i64,
    pub usable_hours: f64,
}

impl<'a> Record<'a> {
    pub fn new(site: &'a Site, market: &'a Market, history: &History, now: DateTime<Utc>) -> Self {
        let known = || history.outputs.iter().filter(|output| output.known_at.max(output.end) <= now);
        let since = known().next_back().map_or(now, |last| last.end) - TRAINING_HISTORY;
        let plan = OutagePlan::new(site, history.outages, since, now);
        let readings: Vec<_> = known()
            .filter(|output| output.start >= since && output.coverage >= LEAST_COVERAGE)
            .filter_map(|output| potential(&plan, output))
            .filter(|reading| reading.running >= LEAST_RUNNING)
            .collect();
        let start = readings.first().map_or(0, |first| first.start);
        let last_end = readings.last().map_or(0, |last| last.end);
        let sky = Climate::usual(site).series(site, market, from_unix(start), from_unix(last_end));
        let is_lit =
            |r: &&Potential| sky.over(r.start, r.end).is_some_and(|level| level.clear >= LEAST_LIGHT);
        let (usable_s, end) =
            readings.iter().filter(is_lit).fold((0, start), |(s, _), r| (s + r.end - r.start, r.end));
        let usable_hours = usable_s as f64 / HOUR_S as f64;
        Self { site, market, readings, sky, start, end, usable_hours }
    }

    /// The length of the blocks that are held out in turn: long enough for weather to change.
    pub fn block_s(&self) -> i64 {
        ((self.end - self.start) / 8).clamp(3 * HOUR_S, 7 * DAY_S)
    }

    /// Which of `folds` a time is in. Blocks count back from the end, so the last is in fold 0.
    pub fn fold(&self, end: i64, folds: usize) -> usize {
        ((self.end - end).max(0) / self.block_s()) as usize % folds
    }

    /// Plant and seasons change, so recent history counts for more.
    pub fn weight(&self, at: i64) -> f64 {
        let (floor, half_life_days) = if self.site.is_solar() { SOLAR_MEMORY } else { WIND_MEMORY };
        let age_days = (self.end - at).max(0) as f64 / DAY_S as f64;
        floor + (1.0 - floor) * (-age_days / half_life_days).exp2()
    }

    /// The mean potential from `start` to `end`, if enough of it was measured.
    pub fn outcome(&self, start: i64, end: i64) -> Option<f64> {
        let first = self.readings.partition_point(|reading| reading.end <= start);
        let (mut sum, mut seconds) = (0.0, 0.0);
        for reading in self.readings[first..].iter().take_while(|reading| reading.start < end) {
            let overlap_s = (reading.end.min(end) - reading.start.max(start)) as f64;
            sum += overlap_s * reading.value;
            seconds += overlap_s;
        }
        (seconds >= LEAST_MEASURED * (end - start) as f64).then(|| sum / seconds)
    }

    /// What a forecast issued `at` would be handed.
    pub fn readings_before(&self, at: i64) -> &[Potential] {
        let ended = &self.readings[..self.readings.partition_point(|reading| reading.end <= at)];
        &ended[ended.partition_point(|reading| reading.start < at - HISTORY.num_seconds())..]
    }

    /// From the periods that end by `until`. Each hour is drawn to the site's mean, and that to the usual.
    pub fn climate(&self, until: i64) -> Climate {
        let steps = self.sky.0.iter().filter(|step| step.end <= until);
        let seen: Vec<_> = steps
            .filter_map(|step| {
                let weight = self.weight(step.end) * (step.end - step.start) as f64 / HOUR_S as f64;
                let outcome = self.outcome(step.start, step.end)?;
                Some((hour_of_day(step.start), weight * outcome, weight * step.level.clear))
            })
            .collect();
        let mean = |prior: f32, prior_hours: f64, pairs: &mut dyn Iterator<Item = (f64, f64)>| {
            let start = (f64::from(prior) * prior_hours, prior_hours);
            let (sum, clear) = pairs.fold(start, |total, pair| (total.0 + pair.0, total.1 + pair.1));
            share(sum, clear) as f32
        };
        let usual = Climate::usual(self.site);
        let overall = mean(usual.by_hour[0], 24.0, &mut seen.iter().map(|s| (s.1, s.2)));
        let prior_hours = if self.site.is_solar() { 3.0 } else { 30.0 };
        let by_hour: [f32; 24] = std::array::from_fn(|hour| {
            mean(overall, prior_hours, &mut seen.iter().filter(|s| s.0 == hour).map(|s| (s.1, s.2)))
        });
        let mut misses = seen.iter().map(|s| ((s.1 - f64::from(by_hour[s.0]) * s.2).abs(), s.2));
        Climate { by_hour, spread: mean(usual.spread, 24.0, &mut misses) }
    }
}
