//! Corrects one source of baseline: a linear model for each lead time gives a point forecast, and networks
//! place the mean and the quantiles around it.

use std::ops::Range;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::linear_features::{self, FIRST_BIAS};
use super::network_features;
use super::recent::Recent;
use super::target::{LONGEST_LEAD_H, Target};
use crate::baseline::Baseline;
use crate::features::{position, to_f32};
use crate::network::{DEFAULT_QUANTILES, Ensemble, Offsets, PointForecast};
use crate::quantiles::{MEDIAN, Q10, Q90, QUANTILES, Quantiles};

/// Lead times that have their own weights; those between are interpolated.
pub(crate) const LEADS_H: [f64; 12] =
    [0.04, 0.125, 0.25, 0.5, 0.9, 1.5, 2.5, 4.0, 7.0, 12.0, 20.0, LONGEST_LEAD_H];
/// Up to this lead, the base's own quantiles are not mixed in.
const NETWORKS_ALONE_H: f64 = 2.0;
/// A base that has lost less than this to missing fields is corrected as usual.
const LEAST_LOST_GAIN: f64 = 0.02;
/// Before training, this share of the day's mean error is taken to last.
const UNTRAINED_BIAS_SHARE: f64 = 0.4;

/// Where a baseline comes from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Weather,
    Climatology,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Corrector {
    /// By lead and linear feature.
    pub weights: [[f32; linear_features::COUNT]; LEADS_H.len()],
    pub ensemble: Ensemble,
    /// By lead, a factor on each quantile's distance from the median.
    pub widening: [f32; LEADS_H.len()],
    /// What calibrates each quantile on held-out history.
    pub held_out_shifts: Shifts,
    /// What is added to that for the errors that earlier models of the site made while they were in use.
    pub live_shifts: Shifts,
}

/// By lead and quantile, in units of [`band_error`].
pub(crate) type Shifts = [[f32; QUANTILES.len()]; LEADS_H.len()];

/// The expected absolute error that a band of this width stands for.
pub(crate) fn band_error(quantiles: &Quantiles) -> f64 {
    (quantiles[Q90] - quantiles[Q10]) / (DEFAULT_QUANTILES[Q90] - DEFAULT_QUANTILES[Q10])
}

/// Potential output in shares of capacity. Quantiles are in order.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub mean: f64,
    pub quantiles: Quantiles,
    pub bias: f64,
    pub persistence: f64,
}

impl Estimate {
    /// With no correction, and errors of the usual shape.
    pub fn of(baseline: &Baseline) -> Self {
        let quantiles = DEFAULT_QUANTILES.map(|quantile| baseline.base + quantile * baseline.spread);
        Self { mean: baseline.base, quantiles, ..Self::default() }.clipped()
    }

    pub fn clipped(self) -> Self {
        let quantiles = self.quantiles.map(|quantile| quantile.clamp(0.0, 1.0));
        Self { mean: self.mean.clamp(0.0, 1.0), quantiles, ..self }
    }
}

/// Where a lead lies between two of [`LEADS_H`].
#[derive(Clone, Copy)]
pub(crate) struct LeadPosition {
    pub below: usize,
    /// From 0 at `LEADS_H[below]` to 1 at the next.
    pub along: f64,
}

impl LeadPosition {
    pub fn new(lead_h: f64) -> Self {
        let below = LEADS_H.partition_point(|lead| *lead <= lead_h).clamp(1, LEADS_H.len() - 1) - 1;
        let along = ((lead_h - LEADS_H[below]) / (LEADS_H[below + 1] - LEADS_H[below])).clamp(0.0, 1.0);
        Self { below, along }
    }

    pub fn interpolate(self, at_lead: impl Fn(usize) -> f32) -> f64 {
        f64::from(at_lead(self.below)) * (1.0 - self.along) + f64::from(at_lead(self.below + 1)) * self.along
    }
}

/// A target's baseline with the linear correction.
#[derive(Clone, Copy)]
pub(crate) struct LinearForecast {
    /// The base plus `persistence` and `bias`.
    pub point: PointForecast,
    pub persistence: f64,
    pub bias: f64,
    pub lead: LeadPosition,
}

impl LinearForecast {
    pub fn network_inputs(&self, target: &Target) -> [f32; network_features::COUNT] {
        static NO_TELEMETRY: LazyLock<Recent> = LazyLock::new(Recent::default);
        to_f32(network_features::compute(target, target.recent.unwrap_or(&NO_TELEMETRY), self.point.value))
    }
}

impl Corrector {
    /// The last error fades within hours, and part of the day's mean error stays.
    pub fn untrained(source: Source) -> Self {
        const LAST_ERROR: usize = position(linear_features::NAMES, "last_error");
        const ERROR_24H: usize = position(linear_features::NAMES, "error_24h");
        // An error of climatology is the weather itself, which lasts longer than an error of its forecast.
        let fading_h = match source {
            Source::Weather => 3.0,
            Source::Climatology => 8.0,
        };
        let weights = LEADS_H.map(|lead_h| {
            let (mut weights, persistence) = ([0.0; linear_features::COUNT], (-lead_h / fading_h).exp());
            weights[LAST_ERROR] = persistence as f32;
            weights[ERROR_24H] =
                (UNTRAINED_BIAS_SHARE * (1.0 - persistence) * (1.0 - lead_h / LONGEST_LEAD_H)) as f32;
            weights
        });
        let (widening, none) = ([1.0; LEADS_H.len()], Shifts::default());
        Self { weights, ensemble: Ensemble::default(), widening, held_out_shifts: none, live_shifts: none }
    }

    /// [`Self::untrained`], made once.
    pub fn default_for(source: Source) -> &'static Self {
        static WEATHER: LazyLock<Corrector> = LazyLock::new(|| Corrector::untrained(Source::Weather));
        static CLIMATOLOGY: LazyLock<Corrector> = LazyLock::new(|| Corrector::untrained(Source::Climatology));
        match source {
            Source::Weather => &WEATHER,
            Source::Climatology => &CLIMATOLOGY,
        }
    }

    pub fn is_valid(&self) -> bool {
        let shifts = self.held_out_shifts.iter().chain(&self.live_shifts).flatten();
        self.weights
            .as_flattened()
            .iter()
            .chain(&self.widening)
            .chain(shifts)
            .all(|weight| weight.is_finite())
            && self.ensemble.is_valid(network_features::COUNT)
    }

    /// Clipped to 0 to 1, and zero in the dark.
    pub fn estimate(&self, target: &Target) -> Estimate {
        if target.baseline.clear <= 0.0 {
            return Estimate::default();
        }
        let trained = self.unclipped(target);
        if target.lost_gain < LEAST_LOST_GAIN {
            return trained.clipped();
        }
        // It learned from a base that had its fields. The errors of one without them are larger, and last longer.
        let plain = Self::default_for(Source::Weather).unclipped(target);
        let mix = |trained: f64, plain: f64| trained + target.lost_gain * (plain - trained);
        let mixed = Estimate {
            mean: mix(trained.mean, plain.mean),
            quantiles: std::array::from_fn(|i| mix(trained.quantiles[i], plain.quantiles[i])),
            bias: mix(trained.bias, plain.bias),
            persistence: mix(trained.persistence, plain.persistence),
        };
        mixed.clipped()
    }

    pub fn unclipped(&self, target: &Target) -> Estimate {
        let linear = self.linear(target);
        let is_base_alone = target.recent.is_none() && target.base_distances.is_some();
        let offsets = if is_base_alone {
            Offsets::default()
        } else {
            self.ensemble.predict(|| linear.network_inputs(target))
        };
        self.distribution(target, &linear, &offsets)
    }

    pub fn linear(&self, target: &Target) -> LinearForecast {
        let lead = LeadPosition::new(target.lead_h);
        let (persistence, bias) = target.recent.map_or((0.0, 0.0), |recent| {
            let features = linear_features::compute(target, recent);
            let term = |i: usize| features[i] * lead.interpolate(|at| self.weights[at][i]);
            let sum = |range: Range<usize>| range.map(term).sum::<f64>();
            (sum(0..FIRST_BIAS), sum(FIRST_BIAS..features.len()))
        });
        let value = target.baseline.base + persistence + bias;
        let point = PointForecast::new(value, target.expected_error());
        LinearForecast { point, persistence, bias, lead }
    }

    /// The mean and quantiles that the networks' `offsets` give, before clipping.
    pub fn distribution(&self, target: &Target, linear: &LinearForecast, offsets: &Offsets) -> Estimate {
        let LinearForecast { point, mut persistence, bias, lead } = *linear;
        // With no telemetry, the mean stays the baseline's.
        if target.recent.is_some() {
            persistence += point.mean_shift(offsets);
        }
        let mean = target.baseline.base + persistence + bias;
        let mut quantiles = point.quantiles(offsets);
        if let Some(distances) = target.base_distances {
            // The base saw all the weather, so its quantiles count for more as telemetry tells less.
            let share = ((target.lead_h - NETWORKS_ALONE_H) / (LONGEST_LEAD_H - NETWORKS_ALONE_H)).max(0.0);
            quantiles = std::array::from_fn(|i| quantiles[i] + share * (mean + distances[i] - quantiles[i]));
        }
        quantiles.sort_unstable_by(f64::total_cmp);
        let (median, unit) = (quantiles[MEDIAN], band_error(&quantiles));
        let widening = lead.interpolate(|at| self.widening[at]);
        let mut quantiles: Quantiles = std::array::from_fn(|i| {
            let shift = lead.interpolate(|at| self.held_out_shifts[at][i] + self.live_shifts[at][i]);
            median + widening * (quantiles[i] - median) + unit * shift
        });
        quantiles.sort_unstable_by(f64::total_cmp);
        Estimate { mean, quantiles, bias, persistence }
    }
}
