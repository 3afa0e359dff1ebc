//! A site's history as training sees it: the intervals that show the weather, and how much each counts.

use chrono::{DateTime, TimeDelta, Utc};

use crate::baseline::{LEAST_INFORMATIVE_LIGHT, Series};
use crate::correction::climatology::Climatology;
use crate::market::Market;
use crate::measure::reading::Output;
use crate::outage::{Outage, OutagePlan};
use crate::potential::{Potential, potential};
use crate::site::Site;
use crate::time::{DAY_S, HISTORY, HOUR_S, from_unix};
use crate::weather::fields::WeatherRun;

/// Training uses this much history at most.
pub const TRAINING_HISTORY: TimeDelta = TimeDelta::days(3 * 365);
/// Nothing is learned from fewer usable hours than this.
pub(super) const NEEDED_HOURS: f64 = 24.0;
/// An interval is left out if a smaller share of the plant was running, or was measured.
const LEAST_RUNNING: f64 = 0.7;
const LEAST_COVERAGE: f64 = 0.5;
/// History is cut into at least this many blocks, if they are then long enough for the weather to change.
const BLOCKS: i64 = 8;
const SHORTEST_BLOCK_S: i64 = 3 * HOUR_S;
const LONGEST_BLOCK_S: i64 = 7 * DAY_S;
/// The share of a period that readings must cover for it to have an outcome.
const LEAST_MEASURED: f64 = 0.6;

/// All that is stored of one site. Whatever was not known at the time in question is ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct History<'a> {
    pub outputs: &'a [Output],
    pub runs: &'a [WeatherRun],
    pub outages: &'a [Outage],
}

/// Times are Unix seconds.
pub(super) struct TrainingData<'a> {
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

impl<'a> TrainingData<'a> {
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
        let sky =
            Climatology::untrained(site.kind()).series(site, market, from_unix(start), from_unix(last_end));
        let is_lit =
            |r: &&Potential| sky.over(r.start, r.end).is_some_and(|sky| sky.clear >= LEAST_INFORMATIVE_LIGHT);
        let (usable_s, end) =
            readings.iter().filter(is_lit).fold((0, start), |(s, _), r| (s + r.end - r.start, r.end));
        let usable_hours = usable_s as f64 / HOUR_S as f64;
        Self { site, market, readings, sky, start, end, usable_hours }
    }

    /// The length of the blocks that are held out in turn.
    pub fn block_s(&self) -> i64 {
        ((self.end - self.start) / BLOCKS).clamp(SHORTEST_BLOCK_S, LONGEST_BLOCK_S)
    }

    /// Which of `folds` a time is in. Blocks count back from the end, so the last is in fold 0.
    pub fn fold(&self, end: i64, folds: usize) -> usize {
        ((self.end - end).max(0) / self.block_s()) as usize % folds
    }

    /// Plant and seasons change, so recent history counts for more.
    pub fn weight(&self, at: i64) -> f64 {
        let tuning = self.site.kind().tuning();
        let (floor, half_life_days) = (tuning.least_sample_weight, tuning.sample_half_life_days);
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

    /// The readings that a forecast issued `at` would use.
    pub fn readings_before(&self, at: i64) -> &[Potential] {
        let ended = &self.readings[..self.readings.partition_point(|reading| reading.end <= at)];
        &ended[ended.partition_point(|reading| reading.start < at - HISTORY.num_seconds())..]
    }
}
