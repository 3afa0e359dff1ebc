//! Fits the base model, and replays history's base vintages out of fold.
//!
//! The correction must see errors as large as they will be in use, so each period is forecast by trees
//! that never saw the block of days around it.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};

use super::boost::{self, Row, Shape};
use super::examples::Episode;
use super::record::{Record, time};
use super::{Dice, NEEDED_HOURS};
use crate::HOUR_S;
use crate::base::learned::{BaseModel, LEAST_WEIGHT, Member, blend};
use crate::base::view::Prospect;
use crate::base::weather::WeatherRun;
use crate::base::{Prospects, Weather};
use crate::correction::series::{Level, Series, Step, scale};
use crate::site::share;

/// One vintage stands for issue times up to this long after it, and for periods this far past those.
const LONGEST_SERVICE: TimeDelta = TimeDelta::hours(24);
const REACH: TimeDelta = TimeDelta::hours(24);
/// Vintages are thinned to about this many periods in all, which bounds time and memory.
const MOST_PERIODS: i64 = 150_000;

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
    /// The outcome and its weight, if it is to be learned from.
    lesson: Option<(f64, f64)>,
}

impl<'a> Replay<'a> {
    pub fn new(record: &Record<'a>, runs: &'a [WeatherRun], now: DateTime<Utc>) -> Self {
        let (start, end) = (time(record.start), time(record.end));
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

    /// One weather model's trees, and their out-of-fold level for each period of each vintage.
    fn fit_member(&self, record: &Record, name: &str) -> Option<(Member, Vec<Option<Level>>)> {
        let folds = 4;
        let sightings = self.sightings(record, name, folds)?;
        let shape =
            Shape { trees: 100, depth: 5, learning_rate: 0.06, least_leaf_hours: 15.0, constant: 0.0 };
        let miss = |index: usize, outcome: f64, error: f64| {
            let prospect = sightings[index].prospect;
            (outcome - prospect.physical) / scale(prospect.clear) - error
        };
        let (error, errors) = cross_fit(&sightings, folds, shape, |index, outcome| miss(index, outcome, 0.0));
        let shape =
            Shape { trees: 30, depth: 3, learning_rate: 0.15, least_leaf_hours: 40.0, constant: 0.12 };
        let (spread, spreads) =
            cross_fit(&sightings, folds, shape, |index, outcome| miss(index, outcome, errors[index]).abs());
        let mut levels = vec![None; self.periods().count()];
        for (index, sighting) in sightings.iter().enumerate() {
            levels[sighting.place] = Some(sighting.prospect.corrected(errors[index], spreads[index]));
        }
        Some((Member { weather_model: name.to_owned(), weight: 1.0, error, spread }, levels))
    }

    /// `None` if there is too little to learn from.
    fn sightings(&self, record: &Record, name: &str, folds: usize) -> Option<Vec<Sighting<'_>>> {
        let period_h = record.market.period_length().as_seconds_f64() / HOUR_S as f64;
        let mut sightings: Vec<_> = (self.periods().enumerate())
            .filter_map(|(place, Prospects { period, by_model })| {
                let (_, prospect) = by_model.iter().find(|(model, p)| *model == name && p.clear > 0.0)?;
                let (start, end) = (period.start.timestamp(), period.end.timestamp());
                let fold = record.fold(end, folds);
                let outcome = record.outcome(start, end).filter(|_| prospect.running > 0.9);
                let lesson = outcome.map(|outcome| (outcome, record.weight(end) * scale(prospect.clear)));
                Some(Sighting { place, prospect, start, fold, lesson })
            })
            .collect();
        let lessons = || sightings.iter().filter(|sighting| sighting.lesson.is_some());
        let hours = lessons().map(|sighting| sighting.start).collect::<BTreeSet<_>>().len() as f64 * period_h;
        // A period is in several vintages. Keep a sample, weighted so that each hour counts once.
        let count = lessons().count() as f64;
        let kept = (16000.0 / count).min(1.0);
        let mut dice = Dice::default();
        for sighting in &mut sightings {
            let lesson = sighting.lesson.filter(|_| dice.unit() < kept);
            sighting.lesson = lesson.map(|(outcome, weight)| (outcome, weight * hours / (count * kept)));
        }
        (hours >= NEEDED_HOURS).then_some(sightings)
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

/// A forest fitted on every lesson, and for each sighting the answer of one that never saw its fold.
fn cross_fit(
    sightings: &[Sighting],
    folds: usize,
    shape: Shape,
    label: impl Fn(usize, f64) -> f64,
) -> (crate::base::learned::Forest, Vec<f64>) {
    let without = |fold: usize| {
        let rows =
            sightings.iter().enumerate().filter(|(_, s)| s.fold != fold).filter_map(|(index, sighting)| {
                let (outcome, weight) = sighting.lesson?;
                Some(Row {
                    features: &sighting.prospect.features,
                    label: label(index, outcome) as f32,
                    weight: weight as f32,
                })
            });
        boost::fit(&rows.collect::<Vec<_>>(), shape, fold as u64)
    };
    let forests: Vec<_> = (0..folds).map(without).collect();
    let answers = sightings
        .iter()
        .map(|sighting| forests[sighting.fold].predict(&sighting.prospect.features))
        .collect();
    (without(folds), answers)
}
