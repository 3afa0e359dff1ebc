//! Joins several weather models' forecasts of one period. Their means and quantiles are first averaged. Small
//! networks then adjust the result, since an average is surer than its parts where they agree, and less sure where
//! they do not.

use super::model::Member;
use super::physical::{PeriodForecasts, PhysicalForecast};
use crate::baseline::{Baseline, Hazards, Step, error_scale};
use crate::math::share;
use crate::network::{DEFAULT_QUANTILES, Ensemble, PointForecast};
use crate::plant::kind::PlantKind;
use crate::quantiles::{Q10, Q25, Q75, Q90, QUANTILES, Quantiles};
use crate::time::HOUR_S;

/// So small that a weather model with no history counts only where no learned one has a value.
pub(crate) const UNTRAINED_WEIGHT: f64 = 1e-3;
/// In a blend, a run this much older than the newest counts half.
const STALENESS_HALF_LIFE_H: f64 = 24.0;
/// No forecast is taken to be surer than this, in units of [`error_scale`].
const LEAST_SPREAD: f64 = 0.01;
/// A smaller chance is rounding.
const LEAST_CUT_OUT: f32 = 1e-4;
/// Added to the spread that the networks' inputs and outputs are measured in, in the same units.
const SPREAD_PADDING: f64 = 0.02;

/// One weather model's forecast after learning, in shares of capacity. Quantiles are in order, and not clipped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Learned {
    pub mean: f64,
    pub quantiles: Quantiles,
    /// See [`Step::lost_gain`].
    pub lost_gain: f64,
}

/// The weighted mean of the weather models.
pub(crate) struct Blend {
    step: Step,
    /// Each member's weight and mean, if it has a forecast.
    members: Vec<Option<(f64, f64)>>,
}

pub(super) fn input_count(members: usize) -> usize {
    5 + members
}

impl Blend {
    /// `learned` gives the forecast of the member with that index, or `None` for physics alone.
    pub fn new(
        PeriodForecasts { period, by_model }: &PeriodForecasts,
        kind: PlantKind,
        members: &[Member],
        mut learned: impl FnMut(usize, &PhysicalForecast) -> Option<Learned>,
    ) -> Self {
        let newest = by_model.iter().map(|(_, forecast)| forecast.init_at).max().unwrap_or_default();
        let mut present = vec![None; members.len()];
        let (mut sums, mut lost, mut learned_weight) = ([0.0; QUANTILES.len()], 0.0, 0.0);
        let parts = by_model.iter().map(|(name, forecast)| {
            let (physical, clear) = (forecast.power.physical, forecast.power.clear);
            let older_h = (newest - forecast.init_at).as_seconds_f64() / HOUR_S as f64;
            let freshness = (-older_h / STALENESS_HALF_LIFE_H).exp2();
            let index =
                members.iter().position(|member| member.weather_model == *name).filter(|_| clear > 0.0);
            let Some((index, Learned { mean, quantiles, lost_gain })) =
                index.and_then(|i| Some((i, learned(i, forecast)?)))
            else {
                let spread = (kind.tuning().physical_spread)(physical, clear);
                return (UNTRAINED_WEIGHT * freshness, Baseline { base: physical, physical, clear, spread });
            };
            let weight = members[index].weight * freshness;
            present[index] = Some((weight, mean));
            sums = std::array::from_fn(|i| sums[i] + weight * quantiles[i]);
            lost += weight * lost_gain;
            learned_weight += weight;
            (weight, Baseline { base: mean, physical, clear, spread: spread(&quantiles, clear) })
        });
        let parts: Vec<_> = parts.collect();
        let step = Step {
            start: period.start.timestamp(),
            end: period.end.timestamp(),
            baseline: Baseline::weighted_mean(parts.iter().copied()),
            quantiles: (learned_weight > 0.0).then(|| sums.map(|sum| sum / learned_weight)),
            lost_gain: share(lost, learned_weight) as f32,
            hazards: mean_hazards(parts.iter().zip(by_model).map(|(part, (_, f))| (part.0, f.hazards))),
        };
        Self { step, members: present }
    }

    /// What the stack's networks adjust, and their inputs. `None` unless two or more members have a forecast.
    pub fn for_networks(&self) -> Option<(PointForecast, Vec<f32>)> {
        let present = || self.members.iter().flatten();
        let quantiles = self.step.quantiles.filter(|_| present().count() > 1)?;
        let Baseline { base, clear, spread, .. } = self.step.baseline;
        let (scale, weight) = (error_scale(clear), present().map(|(weight, _)| weight).sum::<f64>());
        let unit = spread + SPREAD_PADDING * scale;
        let variance = present().map(|(part, mean)| part / weight * (mean - base).powi(2)).sum::<f64>();
        let whole = [base / scale, clear, spread / scale, variance.sqrt() / unit, weight];
        let departures =
            self.members.iter().map(|member| member.map_or(0.0, |(_, mean)| (mean - base) / unit));
        let point =
            PointForecast { value: base, expected_error: unit, shape: quantiles.map(|q| (q - base) / unit) };
        Some((point, whole.into_iter().chain(departures).map(|input| input as f32).collect()))
    }

    pub fn stacked(&self, networks: &Ensemble) -> Step {
        let Some((point, inputs)) = self.for_networks().filter(|_| !networks.networks.is_empty()) else {
            return self.step;
        };
        let offsets = networks.predict(|| inputs);
        let mut quantiles = point.quantiles(&offsets);
        quantiles.sort_unstable_by(f64::total_cmp);
        let baseline = Baseline {
            base: (point.value + point.mean_shift(&offsets)).clamp(0.0, 1.0),
            spread: spread(&quantiles, self.step.baseline.clear),
            ..self.step.baseline
        };
        Step { baseline, quantiles: Some(quantiles), ..self.step }
    }
}

/// The default quantiles are those of an expected error of 1, so the ratio of widths is the expected error.
fn spread(quantiles: &Quantiles, clear: f64) -> f64 {
    let width = |q: &Quantiles| q[Q90] + q[Q75] - q[Q25] - q[Q10];
    let spread = width(&quantiles.map(|quantile| quantile.clamp(0.0, 1.0))) / width(&DEFAULT_QUANTILES);
    spread.max(LEAST_SPREAD * error_scale(clear))
}

/// Each hazard is averaged over the weather models that tell of it.
fn mean_hazards(parts: impl Iterator<Item = (f64, Hazards)> + Clone) -> Hazards {
    let mean = |value: &dyn Fn(&Hazards) -> Option<f32>| {
        let known = parts.clone().filter_map(|(weight, hazards)| Some((weight, f64::from(value(&hazards)?))));
        let (sum, total) =
            known.fold((0.0, 0.0), |sums, (weight, value)| (sums.0 + weight * value, sums.1 + weight));
        (total > 0.0).then(|| (sum / total) as f32)
    };
    let chance = mean(&|hazards| hazards.snow_or_ice_chance);
    let expected_loss = mean(&|hazards| Some(hazards.snow_or_ice_chance? * hazards.snow_or_ice_loss));
    Hazards {
        cut_out_chance: mean(&|hazards| Some(hazards.cut_out_chance))
            .filter(|chance| *chance >= LEAST_CUT_OUT)
            .unwrap_or(0.0),
        snow_or_ice_chance: chance,
        snow_or_ice_loss: share(expected_loss.unwrap_or(0.0).into(), chance.unwrap_or(0.0).into()) as f32,
        air_c: mean(&|hazards| hazards.air_c),
    }
}
