//! The standing forecast that telemetry corrects: a base vintage, or climatology where there is none.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::base::BasePeriod;
use crate::market::Market;
use crate::math::share;
use crate::physics::solar::{Facing, clear_sky_power};
use crate::plant::Plant;
use crate::site::Site;
use crate::time::{HOUR_S, hour_of_day};

/// The size of a site's errors follows the sun, down to a floor.
pub(crate) fn scale(clear: f64) -> f64 {
    0.95 * clear + 0.05
}

/// A forecast before correction, in shares of capacity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Level {
    pub base: f64,
    pub physical: f64,
    /// Power under a clear sky; 1 for wind.
    pub clear: f64,
    pub spread: f64,
}

impl Level {
    pub fn weighted_mean(levels: impl Iterator<Item = (f64, Self)>) -> Self {
        let (mut total, mut sums) = (0.0, [0.0; 4]);
        for (weight, level) in levels {
            let values = [level.base, level.physical, level.clear, level.spread];
            sums = std::array::from_fn(|i| sums[i] + weight * values[i]);
            total += weight;
        }
        let [base, physical, clear, spread] = sums.map(|sum| share(sum, total));
        Self { base, physical, clear, spread }
    }
}

/// A period in Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub start: i64,
    pub end: i64,
    pub level: Level,
}

impl Step {
    fn middle(&self) -> i64 {
        (self.start + self.end) / 2
    }
}

/// Sorted steps, with gaps where there is no weather.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series(pub Vec<Step>);

impl Series {
    pub fn of_base(site: &Site, base: &[BasePeriod]) -> Self {
        let steps = base.iter().map(|period| {
            let capacity_mw = site.capacity_at(period.start);
            let [base, physical, clear, spread] =
                [period.base_mw, period.physical_mw, period.clear_sky_mw, period.spread_mw]
                    .map(|mw| share(mw, capacity_mw).clamp(0.0, 1.0));
            let level = Level { base, physical, clear, spread };
            Step { start: period.start.timestamp(), end: period.end.timestamp(), level }
        });
        let is_sound = |step: &Step| {
            step.start < step.end
                && (step.level.base + step.level.physical + step.level.clear + step.level.spread).is_finite()
        };
        Self(steps.filter(is_sound).collect())
    }

    /// The index of the first step that ends after `time`.
    pub fn index(&self, time: i64) -> usize {
        let Some(first) = self.0.first() else { return 0 };
        // Steps are nearly always equal and unbroken, which saves the search.
        let guess = ((time - first.start) / (first.end - first.start)).max(0) as usize;
        match self.0.get(guess) {
            Some(step) if step.start <= time && time < step.end => guess,
            _ => self.0.partition_point(|step| step.end <= time),
        }
    }

    /// The level from `start` to `end`; `None` unless steps cover all of it.
    pub fn over(&self, start: i64, end: i64) -> Option<Level> {
        let index = self.index(start);
        let step = self.0.get(index).filter(|step| step.start <= start)?;
        if (step.start, step.end) == (start, end) || (end <= step.end && step.level.clear == 0.0) {
            return Some(step.level);
        }
        if end <= step.end {
            // Part of a step: follow the slope through its neighbours, which keeps the step's mean.
            let before =
                self.0[index.saturating_sub(1)..].first().filter(|s| s.end == step.start).unwrap_or(step);
            let after = self.0.get(index + 1).filter(|s| s.start == step.end).unwrap_or(step);
            let along =
                share(((start + end) / 2 - step.middle()) as f64, (after.middle() - before.middle()) as f64);
            let parts = [(1.0, step.level), (along, after.level), (-along, before.level)];
            let level = Level::weighted_mean(parts.into_iter());
            return Some(Level { base: level.base.clamp(0.0, 1.0), clear: level.clear.max(1e-9), ..level });
        }
        let steps = self.0[index..].iter().take_while(|step| step.start < end);
        let parts = steps.map(|step| ((step.end.min(end) - step.start.max(start)) as f64, step.level));
        let covered_s: f64 = parts.clone().map(|(seconds, _)| seconds).sum();
        (covered_s >= (end - start) as f64).then(|| Level::weighted_mean(parts))
    }

    /// As [`Self::over`], or else the next step if it is near: a site's first run covers no past.
    pub fn near(&self, start: i64, end: i64) -> Option<Level> {
        self.over(start, end).or_else(|| {
            let next = self.0.get(self.index(start)).filter(|next| next.start - end <= 2 * HOUR_S)?;
            (next.level.clear >= 1.0).then_some(next.level)
        })
    }
}

/// A site's usual output by hour of the UTC day, as a share of clear-sky power (of capacity, for wind).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Climate {
    pub by_hour: [f32; 24],
    /// The mean absolute difference from it.
    pub spread: f32,
}

impl Climate {
    pub fn usual(site: &Site) -> Self {
        let (mean, spread) = if site.is_solar() { (0.62, 0.25) } else { (0.3, 0.23) };
        Self { by_hour: [mean; 24], spread }
    }

    /// Every period that overlaps `from` to `until`.
    pub fn series(&self, site: &Site, market: &Market, from: DateTime<Utc>, until: DateTime<Utc>) -> Series {
        let periods = market.periods_from(from).take_while(|period| period.start < until);
        let steps = periods.map(|period| {
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            self.step(start, end, clear_power(site, start, end))
        });
        Series(steps.collect())
    }

    pub fn step(&self, start: i64, end: i64, clear: f64) -> Step {
        let base = (clear * f64::from(self.by_hour[hour_of_day(start)])).clamp(0.0, 1.0);
        Step {
            start,
            end,
            level: Level { base, physical: base, clear, spread: clear * f64::from(self.spread) },
        }
    }
}

/// Mean power under a clear sky; 1 for wind.
pub(crate) fn clear_power(site: &Site, start: i64, end: i64) -> f64 {
    let Plant::Solar(plant) = &site.plant else { return 1.0 };
    let parts = ((end - start) / 900).max(1);
    let middles = (0..parts).map(|part| start + (end - start) * (2 * part + 1) / (2 * parts));
    middles.map(|time| clear_sky_power(plant, &Facing::new(&plant.mount, site.sun(time)))).sum::<f64>()
        / parts as f64
}
