//! The forecast that telemetry corrects: a base vintage, or climatology where there is no weather.

use crate::math::share;
use crate::quantiles::Quantiles;
use crate::time::HOUR_S;

/// Below this clear-sky power, output says nothing about the sky.
pub(crate) const LEAST_INFORMATIVE_LIGHT: f64 = 0.01;
/// Keeps errors at dawn and dusk from being divided by almost nothing.
const LEAST_ERROR_SCALE: f64 = 0.05;
/// Added to an expected error before it is used as a weight or a divisor, as a share of capacity. Without
/// it, periods in which the base is nearly certain would dominate.
pub(crate) const SPREAD_FLOOR: f64 = 0.02;
/// How far before a series a reading may lie and still be compared with its first step.
const LONGEST_EXTRAPOLATION_S: i64 = 2 * HOUR_S;

/// The size that errors are measured against, so that those of morning and noon are comparable. It follows
/// clear-sky power, and is 1 for wind.
pub(crate) fn error_scale(clear: f64) -> f64 {
    (1.0 - LEAST_ERROR_SCALE) * clear + LEAST_ERROR_SCALE
}

/// An expected error that is safe to divide by.
pub(crate) fn floored(spread: f64) -> f64 {
    spread + SPREAD_FLOOR
}

/// A forecast before correction and before any restriction, in shares of capacity.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Baseline {
    pub base: f64,
    /// What physics alone gives.
    pub physical: f64,
    /// Power under a clear sky; 1 for wind.
    pub clear: f64,
    /// The expected absolute error of `base`.
    pub spread: f64,
}

impl Baseline {
    /// `base` in units of [`error_scale`]. For solar this is close to the clear-sky index.
    pub fn scaled_base(&self) -> f64 {
        self.base / error_scale(self.clear)
    }

    pub fn weighted_mean(baselines: impl Iterator<Item = (f64, Self)>) -> Self {
        let (mut total, mut sums) = (0.0, [0.0; 4]);
        for (weight, baseline) in baselines {
            let values = [baseline.base, baseline.physical, baseline.clear, baseline.spread];
            sums = std::array::from_fn(|i| sums[i] + weight * values[i]);
            total += weight;
        }
        let [base, physical, clear, spread] = sums.map(|sum| share(sum, total));
        Self { base, physical, clear, spread }
    }
}

/// What the weather says of the things that stop plant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Hazards {
    pub cut_out_chance: f32,
    /// `None` if the weather lacks the fields that tell.
    pub snow_or_ice_chance: Option<f32>,
    /// The share of output that snow or ice would take.
    pub snow_or_ice_loss: f32,
    pub air_c: Option<f32>,
}

/// One period's baseline. Times are Unix seconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub start: i64,
    pub end: i64,
    pub baseline: Baseline,
    /// `None` where nothing has been learned of the weather.
    pub quantiles: Option<Quantiles>,
    /// The share of its squared error that is due to further fields being missing.
    pub lost_gain: f32,
    pub hazards: Hazards,
}

impl Step {
    pub fn new(start: i64, end: i64, baseline: Baseline) -> Self {
        Self { start, end, baseline, quantiles: None, lost_gain: 0.0, hazards: Hazards::default() }
    }

    fn middle(&self) -> i64 {
        (self.start + self.end) / 2
    }
}

/// Sorted steps, with gaps where there is no weather.
#[derive(Clone, Debug, Default)]
pub(crate) struct Series(pub Vec<Step>);

impl Series {
    /// The step that contains `time`, unless it is dark.
    pub fn lit_step_at(&self, time: i64) -> Option<&Step> {
        self.0.get(self.index(time)).filter(|step| step.start <= time && step.baseline.clear > 0.0)
    }

    /// The steps that overlap `start` to `end`.
    pub fn between(&self, start: i64, end: i64) -> &[Step] {
        let rest = &self.0[self.index(start)..];
        &rest[..rest.iter().take_while(|step| step.start < end).count()]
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

    /// The baseline from `start` to `end`; `None` unless steps cover all of it.
    pub fn over(&self, start: i64, end: i64) -> Option<Baseline> {
        let index = self.index(start);
        let step = self.0.get(index).filter(|step| step.start <= start)?;
        if (step.start, step.end) == (start, end) || (end <= step.end && step.baseline.clear == 0.0) {
            return Some(step.baseline);
        }
        if end <= step.end {
            // Part of a step: follow the slope through its neighbours, which keeps the step's mean.
            let before =
                self.0[index.saturating_sub(1)..].first().filter(|s| s.end == step.start).unwrap_or(step);
            let after = self.0.get(index + 1).filter(|s| s.start == step.end).unwrap_or(step);
            let along =
                share(((start + end) / 2 - step.middle()) as f64, (after.middle() - before.middle()) as f64);
            let parts = [(1.0, step.baseline), (along, after.baseline), (-along, before.baseline)];
            let baseline = Baseline::weighted_mean(parts.into_iter());
            return Some(Baseline {
                base: baseline.base.clamp(0.0, 1.0),
                clear: baseline.clear.max(1e-9),
                ..baseline
            });
        }
        let steps = self.0[index..].iter().take_while(|step| step.start < end);
        let parts = steps.map(|step| ((step.end.min(end) - step.start.max(start)) as f64, step.baseline));
        let covered_s: f64 = parts.clone().map(|(seconds, _)| seconds).sum();
        (covered_s >= (end - start) as f64).then(|| Baseline::weighted_mean(parts))
    }

    /// As [`Self::over`], or else the next step if it is near, because a site's first weather run does not
    /// cover the readings before it. That is done only where output does not follow the sun.
    pub fn near(&self, start: i64, end: i64) -> Option<Baseline> {
        self.over(start, end).or_else(|| {
            let next =
                self.0.get(self.index(start)).filter(|next| next.start - end <= LONGEST_EXTRAPOLATION_S)?;
            (next.baseline.clear >= 1.0).then_some(next.baseline)
        })
    }
}
