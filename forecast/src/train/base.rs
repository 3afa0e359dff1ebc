//! Fits the base model, and replays history's base vintages out of fold.
//!
//! The correction must see errors as large as they will be in use, so each period is forecast by trees
//! and networks that never saw the block of days around it.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};

use super::boost::{self, Row};
use super::descent::{self, Course, Lesson};
use super::examples::Episode;
use super::gain::Gains;
use super::record::Record;
use super::{Dice, NEEDED_HOURS};
use crate::base::learned::{BaseModel, LEAST_WEIGHT, Member, blend};
use crate::base::view::Prospect;
use crate::base::weather::WeatherRun;
use crate::base::{Prospects, Weather};
use crate::correction::series::{Level, Series, Step, scale};
use crate::math::share;
use crate::time::HOUR_S;
use crate::time::from_unix;

/// One vintage stands for issue times up to this long after it, and for periods this far past those.
const LONGEST_SERVICE: TimeDelta = TimeDelta::hours(24);
const REACH: TimeDelta = TimeDelta::hours(24);
/// Vintages are thinned to about this many periods in all, which bounds time and memory.
const MOST_PERIODS: i64 = 150_000;
const MOST_LESSONS: f64 = 25_000.0;
const FOLDS: usize = 4;
const COURSE: Course = Course {
    networks: 2 * FOLDS,
    folds: FOLDS,
    steps: 500,
    rate: 0.02,
    decay: 0.2,
    noise: 0.15,
    mean_weight: 0.5,
};

/// The base vintages of history, before any learning.
pub(super) struct Replay<'a> {
    /// Each vintage's span of issue times, and its periods.
    vintages: Vec<(i64, i64, Vec<Prospects<'a>>)>,
}

/// What one weather model said of one period in one vintage.
struct Sighting<'a> {
    /// The period's index among those of all vintages.
    place: usize,
    prospect: &'a Prospect,
    start: i64,
    fold: usize,
    outcome: Option<f64>,
    /// Zero unless it is to be learned from.
    weight: f64,
}

impl<'a> Replay<'a> {
    pub fn new(record: &Record<'a>, runs: &'a [WeatherRun], now: DateTime<Utc>) -> Self {
        let (start, end) = (from_unix(record.start), from_unix(record.end));
        let weather = Weather::new(record.site, record.market, runs, start - LONGEST_SERVICE, end.min(now));
        let periods_each = 60 * HOUR_S / record.market.period_length().num_seconds();
        let spacing = ((end - start) / (MOST_PERIODS / periods_each) as i32).max(TimeDelta::hours(5));
        let mut arrivals = weather.arrivals();
        arrivals.dedup_by(|later, kept| *later - *kept < spacing);
        let vintages = arrivals.iter().enumerate().filter_map(|(index, &as_of)| {
            let until = arrivals.get(index + 1).map_or(end, |next| *next).min(as_of + LONGEST_SERVICE);
            let periods = || weather.prospects(as_of, (until + REACH).min(end + TimeDelta::hours(3)));
            (until + REACH > start).then(|| (as_of.timestamp(), until.timestamp(), periods()))
        });
        Self { vintages: vintages.collect() }
    }

    /// The vintages in use after `from`, as `model` makes them.
    pub fn episodes(&self, record: &Record, model: &BaseModel, from: i64) -> Vec<Episode> {
        self.with_levels(from, |prospects| model.blend(&prospects.by_model, record.site.is_solar()))
    }

    fn with_levels(&self, from: i64, mut level: impl FnMut(&Prospects) -> Level) -> Vec<Episode> {
        let episodes =
            self.vintages.iter().filter(|(_, until, _)| *until >= from).map(|(from, until, periods)| {
                let steps = periods.iter().map(|prospects| Step {
                    start: prospects.period.start.timestamp(),
                    end: prospects.period.end.timestamp(),
                    level: level(prospects),
                });
                Episode { from: *from, until: *until, series: Series(steps.collect()) }
            });
        episodes.collect()
    }

    fn periods(&self) -> impl Iterator<Item = &Prospects<'a>> {
        self.vintages.iter().flat_map(|(_, _, periods)| periods)
    }

    /// The model fitted on everything, and every vintage out of fold.
    pub fn fit(&self, record: &Record) -> (BaseModel, Vec<Episode>) {
        let is_solar = record.site.is_solar();
        let names: BTreeSet<_> = self.periods().flat_map(|p| &p.by_model).map(|(name, _)| *name).collect();
        let (mut members, levels): (Vec<_>, Vec<_>) =
            names.into_iter().filter_map(|name| self.fit_member(record, name)).unzip();
        for (member, weight) in members.iter_mut().zip(self.blend_weights(record, &levels)) {
            member.weight = weight;
        }
        let mut place = 0;
        let episodes = self.with_levels(i64::MIN, |prospects| {
            place += 1;
            blend(prospects.by_model.iter().map(|(name, prospect)| {
                let learned = members.iter().zip(&levels).find(|(member, _)| member.weather_model == *name);
                learned
                    .and_then(|(member, levels)| Some((member.weight, prospect, levels[place - 1]?)))
                    .unwrap_or_else(|| (LEAST_WEIGHT, prospect, prospect.uncorrected(is_solar)))
            }))
        });
        (BaseModel { is_solar, members }, episodes)
    }

    /// What is learned of one weather model, and its out-of-fold level for each period of each vintage.
    fn fit_member(&self, record: &Record, name: &str) -> Option<(Member, Vec<Option<Level>>)> {
        let (sightings, hours) = self.sightings(record, name)?;
        let outcomes = sightings.iter().filter_map(|s| Some((s.start, s.prospect, s.outcome?)));
        let gains = Gains::measure(outcomes.filter(|_| record.site.is_solar()));
        let taught = || {
            sightings
                .iter()
                .filter(|s| s.weight > 0.0)
                .filter_map(|s| Some((s, s.prospect.guess(gains.known_at(s.start)), s.outcome?)))
        };
        let forest_without = |fold: usize| {
            let rows = taught().filter(|(s, ..)| s.fold != fold).map(|(s, (guess, _), outcome)| Row {
                features: &s.prospect.features,
                label: ((outcome - guess) / scale(s.prospect.clear)) as f32,
                weight: s.weight as f32,
            });
            boost::fit(&rows.collect::<Vec<_>>(), fold as u64)
        };
        let lessons = taught()
            .map(|(s, guess, outcome)| Lesson::new(s.prospect.features, guess, outcome, s.weight, s.fold));
        let committee = descent::fit(lessons.collect(), COURSE.fitted_to(hours));
        let blind: Vec<_> =
            (0..FOLDS).map(|fold| (forest_without(fold), committee.blind_to(fold, FOLDS))).collect();
        let mut levels = vec![None; self.periods().count()];
        for Sighting { place, prospect, start, fold, .. } in &sightings {
            let (forest, committee) = &blind[*fold];
            levels[*place] = Some(prospect.corrected(gains.known_at(*start), forest, committee));
        }
        let forest = forest_without(FOLDS);
        Some((
            Member { weather_model: name.to_owned(), weight: 1.0, gain: gains.latest(), forest, committee },
            levels,
        ))
    }

    /// With the hours of outcomes that they cover; `None` if that is too little to learn from.
    fn sightings(&self, record: &Record, name: &str) -> Option<(Vec<Sighting<'_>>, f64)> {
        let period_h = record.market.period_length().as_seconds_f64() / HOUR_S as f64;
        let mut sightings: Vec<_> = (self.periods().enumerate())
            .filter_map(|(place, Prospects { period, by_model })| {
                let (_, prospect) = by_model.iter().find(|(model, p)| *model == name && p.clear > 0.0)?;
                let (start, end) = (period.start.timestamp(), period.end.timestamp());
                let fold = record.fold(end, FOLDS);
                let outcome = record.outcome(start, end).filter(|_| prospect.running > 0.9);
                let weight = record.weight(end) * scale(prospect.clear);
                Some(Sighting { place, prospect, start, fold, outcome, weight })
            })
            .collect();
        let lessons = || sightings.iter().filter(|sighting| sighting.outcome.is_some());
        let hours = lessons().map(|sighting| sighting.start).collect::<BTreeSet<_>>().len() as f64 * period_h;
        // A period is in several vintages. Keep a sample, weighted so that each hour counts once.
        let count = lessons().count() as f64;
        let kept = (MOST_LESSONS / count).min(1.0);
        let mut dice = Dice::default();
        for sighting in &mut sightings {
            sighting.weight *= if dice.unit() < kept { hours / (count * kept) } else { 0.0 };
        }
        (hours >= NEEDED_HOURS).then_some((sightings, hours))
    }

    /// The weights, summing to 1, whose blend has the least squared error where every model has a value.
    fn blend_weights(&self, record: &Record, levels: &[Vec<Option<Level>>]) -> Vec<f64> {
        let count = levels.len();
        let mut products = vec![vec![0.0; count]; count];
        for (place, Prospects { period, .. }) in self.periods().enumerate().filter(|_| count > 1) {
            let Some(outcome) = record.outcome(period.start.timestamp(), period.end.timestamp()) else {
                continue;
            };
            let errors: Option<Vec<_>> = levels.iter().map(|own| Some(own[place]?.base - outcome)).collect();
            let (errors, weight) = (errors.unwrap_or_default(), record.weight(period.end.timestamp()));
            for (row, first) in products.iter_mut().zip(&errors) {
                row.iter_mut().zip(&errors).for_each(|(product, second)| *product += weight * first * second);
            }
        }
        // Exponentiated gradient descent keeps the weights positive.
        let largest = (0..count).map(|i| products[i][i]).fold(0.0, f64::max);
        let mut weights = vec![1.0 / count as f64; count];
        for _ in 0..300 {
            let slope = |row: &Vec<f64>| share(row.iter().zip(&weights).map(|(p, w)| p * w).sum(), largest);
            let moved: Vec<_> =
                products.iter().zip(&weights).map(|(row, w)| w * (-slope(row)).exp()).collect();
            let total: f64 = moved.iter().sum();
            weights = moved.into_iter().map(|weight| weight / total).collect();
        }
        weights.into_iter().map(|weight| weight.max(10.0 * LEAST_WEIGHT)).collect()
    }
}
