//! The fast clock's model: a linear correction per lead time, and the distribution around it.

pub(crate) mod case;
pub(crate) mod recent;
pub(crate) mod series;

use serde::{Deserialize, Serialize};

use self::case::{Case, INPUTS, LONGEST_LEAD_H, PERSISTENCE_TERMS, TERMS};
use self::series::Climate;
use crate::network::{Committee, Shape, USUAL_QUANTILES};
use crate::portfolio::ErrorTrace;
use crate::site::Site;

/// Lead times that have their own weights; those between are interpolated.
pub(crate) const LEADS_H: [f64; 12] =
    [0.04, 0.125, 0.25, 0.5, 0.9, 1.5, 2.5, 4.0, 7.0, 12.0, 20.0, LONGEST_LEAD_H];

/// What the fast clock has learned about a site. The default serves a site with no history.
///
/// It works in hours and shares of capacity, so it still applies after the market period or capacity changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub(crate) is_solar: bool,
    pub(crate) climate: Option<Climate>,
    pub(crate) with_weather: Option<Stage>,
    pub(crate) without_weather: Option<Stage>,
    pub(crate) trace: ErrorTrace,
    pub(crate) trial: Option<Trial>,
}

/// How a model did on data that was held out when it was fitted. Times are Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub from: i64,
    /// The end of the history that the model has seen.
    pub until: i64,
    pub pinball: f64,
}

impl Correction {
    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.is_solar == site.is_solar()
    }

    pub(crate) fn is_sound(&self) -> bool {
        let is_sound = |stage: &Stage| {
            stage.weights.as_flattened().iter().chain(&stage.widening).all(|weight| weight.is_finite())
                && stage.committee.is_sound()
        };
        self.with_weather.iter().chain(&self.without_weather).all(is_sound)
            && self.climate.iter().all(|c| c.by_hour.iter().chain([&c.spread]).all(|value| value.is_finite()))
    }
}

/// The correction of one kind of standing forecast.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stage {
    pub weights: [[f32; TERMS]; LEADS_H.len()],
    pub committee: Committee<INPUTS>,
    /// Per lead, a factor on each quantile's distance from the median.
    pub widening: [f32; LEADS_H.len()],
}

/// Potential output in shares of capacity. Quantiles are in order, and everything is within 0 to 1.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub mean: f64,
    pub quantiles: [f64; 7],
    pub bias: f64,
    pub persistence: f64,
}

impl Estimate {
    pub fn clipped(self) -> Self {
        let quantiles = self.quantiles.map(|quantile| quantile.clamp(0.0, 1.0));
        Self { mean: self.mean.clamp(0.0, 1.0), quantiles, ..self }
    }
}

/// The index of the last of [`LEADS_H`] below `lead_h`, and the next one's share.
pub(crate) fn between_leads(lead_h: f64) -> (usize, f64) {
    let below = LEADS_H.partition_point(|lead| *lead <= lead_h).clamp(1, LEADS_H.len() - 1) - 1;
    (below, ((lead_h - LEADS_H[below]) / (LEADS_H[below + 1] - LEADS_H[below])).clamp(0.0, 1.0))
}

impl Stage {
    /// The last error fades within hours, and part of the day's mean error stays.
    pub fn usual(has_weather: bool) -> Self {
        let fading_h = if has_weather { 3.0 } else { 8.0 };
        let weights = LEADS_H.map(|lead_h| {
            let (mut weights, persistence) = ([0.0; TERMS], (-lead_h / fading_h).exp());
            weights[0] = persistence as f32;
            weights[PERSISTENCE_TERMS + 1] =
                (0.4 * (1.0 - persistence) * (1.0 - lead_h / LONGEST_LEAD_H)) as f32;
            weights
        });
        Self { weights, committee: Committee::default(), widening: [1.0; LEADS_H.len()] }
    }

    /// The persistence and bias corrections.
    pub fn linear(&self, case: &Case) -> (f64, f64) {
        let ((below, along), terms) = (between_leads(case.lead_h), case.terms());
        let part = |i: usize| {
            terms[i]
                * (f64::from(self.weights[below][i]) * (1.0 - along)
                    + f64::from(self.weights[below + 1][i]) * along)
        };
        ((0..PERSISTENCE_TERMS).map(part).sum(), (PERSISTENCE_TERMS..TERMS).map(part).sum())
    }

    pub fn estimate(&self, case: &Case) -> Estimate {
        if case.level.clear <= 0.0 {
            return Estimate::default();
        }
        self.shaped(case, |point| self.committee.apply(|| case.inputs(point))).clipped()
    }

    /// Before clipping, with the distribution that `shape` gives for the linear correction's answer.
    pub fn shaped(&self, case: &Case, shape: impl FnOnce(f64) -> Shape) -> Estimate {
        let (mut persistence, bias) = self.linear(case);
        let (point, width) = (case.level.base + persistence + bias, case.width());
        let shape = shape(point);
        let mut quantiles: [f64; 7] =
            std::array::from_fn(|i| point + width * (USUAL_QUANTILES[i] + f64::from(shape[i])));
        quantiles.sort_unstable_by(f64::total_cmp);
        let (below, along) = between_leads(case.lead_h);
        let widening =
            f64::from(self.widening[below]) * (1.0 - along) + f64::from(self.widening[below + 1]) * along;
        let quantiles = quantiles.map(|quantile| quantiles[3] + widening * (quantile - quantiles[3]));
        if case.recent.is_some() {
            persistence += width * f64::from(shape[7]);
        }
        Estimate { mean: case.level.base + persistence + bias, quantiles, bias, persistence }
    }
}
