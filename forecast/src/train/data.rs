//! A site's history as training sees it: the intervals that show the weather, and how much each counts.

use chrono::{DateTime, TimeDelta, Utc};

use crate::baseline::{LEAST_INFORMATIVE_LIGHT, Series};
use crate::cause::Cause;
use crate::correction::climatology::Climatology;
use crate::detailed_site::DetailedSite;
use crate::market::Market;
use crate::measure::reading::Output;
use crate::outage::Outage;
use crate::planned::RestrictionPlan;
use crate::planned::rules::Circumstances;
use crate::potential::{Potential, at_limit, could_be_limited, potential, scale_to_readings};
use crate::restrictions::shortfall::Shortfalls;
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
/// See [`TrainingData::recent_hours`].
const RECENT_S: i64 = 60 * DAY_S;
/// Where limits were in reach for more than this share of the time, too little would be left without it.
const MOST_DROPPED_FOR_LIMITS: f64 = 0.6;
/// A stop that only output shows, and that took fewer hours of capacity than this, stays in the history. It may be
/// shade or a lull, and if it is not, the low quantiles should allow for the next one.
const LEAST_DROPPED_STOP_H: f64 = 1.5;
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
    pub site: &'a DetailedSite,
    pub market: &'a Market,
    pub readings: Vec<Potential>,
    /// Every period from the first reading to the last, for its clear-sky power.
    pub sky: Series,
    pub start: i64,
    /// The end of the last usable reading.
    pub end: i64,
    pub usable_hours: f64,
    /// The outputs that were known, whether they show the weather or not, and what was planned.
    outputs: Vec<Output>,
    plan: RestrictionPlan<'a>,
}

impl<'a> TrainingData<'a> {
    pub fn new(
        site: &'a DetailedSite,
        market: &'a Market,
        history: &History<'a>,
        circumstances: &Circumstances,
        now: DateTime<Utc>,
    ) -> Self {
        let known = || history.outputs.iter().filter(|output| output.known_at.max(output.end) <= now);
        let since = known().next_back().map_or(now, |last| last.end) - TRAINING_HISTORY;
        let is_measured = |output: &&Output| output.start >= since && output.coverage >= LEAST_COVERAGE;
        let outputs: Vec<_> = known().filter(is_measured).copied().collect();
        let times =
            (outputs.first().map_or(now, |first| first.start), outputs.last().map_or(now, |last| last.end));
        let plan = RestrictionPlan::new(site, history.outages, since, now);
        let plan = plan.with_limits(market, circumstances, &Series::default(), &outputs, times);
        let readings: Vec<_> = (outputs.iter())
            .filter_map(|output| potential(&plan, output))
            .filter(|reading| reading.running >= LEAST_RUNNING)
            .collect();
        let start = readings.first().map_or(0, |first| first.start);
        let last_end = readings.last().map_or(0, |last| last.end);
        let sky =
            Climatology::untrained(site.kind()).series(site, market, from_unix(start), from_unix(last_end));
        let mut data =
            Self { site, market, readings, sky, start, end: start, usable_hours: 0.0, outputs, plan };
        data.count_hours();
        data
    }

    /// Leaves out the readings in which a limit, a storm, snow, ice or a stop held the plant back. `physical` is the
    /// physical forecast of all history.
    pub fn drop_shortfalls(&mut self, mut physical: Series) {
        scale_to_readings(&mut physical, &self.plan, &self.readings);
        self.undo_limits(&physical);
        let mut spells = Shortfalls::find(&self.plan, &self.outputs, &physical).spells;
        spells.retain(|spell| match spell.cause {
            Cause::Stop => spell.expected_h >= LEAST_DROPPED_STOP_H,
            cause => cause != Cause::Curtailment,
        });
        spells.sort_by_key(|spell| spell.start);
        let (mut spells, mut until) = (spells.iter().peekable(), i64::MIN);
        self.readings.retain(|reading| {
            while let Some(spell) = spells.next_if(|spell| spell.start <= reading.start) {
                until = until.max(spell.end);
            }
            reading.start >= until
        });
        self.count_hours();
    }

    /// Where a limit was in reach, the readings below it are a biased sample. So all of that time is left out; or, if
    /// that is most of it, the readings at the limit are filled in.
    fn undo_limits(&mut self, physical: &Series) {
        let is_lit = |r: &&Potential| self.sky.over(r.start, r.end).is_some_and(|sky| sky.clear > 0.0);
        let filled = self.outputs.iter().filter(|output| potential(&self.plan, output).is_none());
        let filled = filled.filter_map(|output| Some(at_limit(&self.plan, physical, output)?.0));
        let filled: Vec<_> =
            filled.filter(|reading| is_lit(&reading) && reading.running >= LEAST_RUNNING).collect();
        let is_in_reach = |reading: &Potential| could_be_limited(&self.plan, physical, reading);
        let in_reach = self.readings.iter().filter(is_lit).filter(|reading| is_in_reach(reading)).count();
        let all = self.readings.iter().filter(is_lit).count() + filled.len();
        if (in_reach + filled.len()) as f64 > MOST_DROPPED_FOR_LIMITS * all as f64 {
            self.readings.extend(filled);
            self.readings.sort_by_key(|reading| reading.start);
        } else {
            self.readings.retain(|reading| !is_in_reach(reading));
        }
    }

    fn count_hours(&mut self) {
        let is_lit = |r: &&Potential| {
            self.sky.over(r.start, r.end).is_some_and(|sky| sky.clear >= LEAST_INFORMATIVE_LIGHT)
        };
        let lit = self.readings.iter().filter(is_lit);
        let (usable_s, end) = lit.fold((0, self.start), |(s, _), r| (s + r.end - r.start, r.end));
        (self.usable_hours, self.end) = (usable_s as f64 / HOUR_S as f64, end);
    }

    /// The hours of readings, by day or night, in the weeks before `until`.
    pub fn recent_hours(&self, until: i64) -> f64 {
        let recent = self.readings.iter().filter(|r| r.start >= until - RECENT_S && r.end <= until);
        recent.map(|reading| reading.end - reading.start).sum::<i64>() as f64 / HOUR_S as f64
    }

    pub fn period_h(&self) -> f64 {
        self.market.period_length().as_seconds_f64() / HOUR_S as f64
    }

    /// The length of the blocks that are held out in turn.
    pub fn block_s(&self) -> i64 {
        ((self.end - self.start) / BLOCKS).clamp(SHORTEST_BLOCK_S, LONGEST_BLOCK_S)
    }

    /// Which of `folds` a time is in. Blocks count back from the end, so the last is in fold 0.
    pub fn fold(&self, end: i64, folds: usize) -> usize {
        ((self.end - end).abs() / self.block_s()) as usize % folds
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
