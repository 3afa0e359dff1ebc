//! The learned base model. For each weather model, trees and networks correct the physical power; the
//! results are then blended.

use serde::{Deserialize, Serialize};

use super::features;
use super::physical::PhysicalForecast;
use super::power::Power;
use super::trees::BoostedTrees;
use crate::baseline::{Baseline, error_scale};
use crate::network::{DEFAULT_QUANTILES, Ensemble, PointForecast};
use crate::plant::kind::PlantKind;
use crate::quantiles::{Q10, Q25, Q75, Q90, Quantiles};
use crate::site::Site;
use crate::time::HOUR_S;

/// So small that a weather model with no history counts only where no learned one has a value.
pub(crate) const UNTRAINED_WEIGHT: f64 = 1e-3;
/// In a blend, a run this much older than the newest counts half.
const STALENESS_HALF_LIFE_H: f64 = 24.0;
/// The networks' share of the learned correction. The trees give the rest.
const NETWORKS_SHARE: f64 = 0.6;
/// A typical error of physics, in units of [`error_scale`]. It scales the networks' targets to about 1.
const TYPICAL_ERROR: f64 = 0.12;
/// No forecast is taken to be surer than this, in units of [`error_scale`].
const LEAST_SPREAD: f64 = 0.01;

/// What has been learned about how a site turns weather into power. The default is physics alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseModel {
    pub(crate) kind: PlantKind,
    pub(crate) members: Vec<Member>,
}

impl Default for BaseModel {
    fn default() -> Self {
        // With nothing learned, the kind makes no difference.
        Self { kind: PlantKind::Wind, members: Vec::new() }
    }
}

/// What has been learned of one weather model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub weather_model: String,
    /// In the blend.
    pub weight: f64,
    /// A factor on physical power, which gives the first guess.
    pub gain: f64,
    /// Predict the first guess's error, in units of [`error_scale`].
    pub trees: BoostedTrees,
    /// Predicts the same error, and its distribution.
    pub ensemble: Ensemble<{ features::COUNT }>,
}

impl BaseModel {
    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.kind == site.kind()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.members.iter().all(|m| {
            m.weight > 0.0
                && m.weight <= 1.0
                && m.gain.is_finite()
                && m.trees.is_valid()
                && m.ensemble.is_valid()
        })
    }

    /// `kind` is the site's.
    pub(crate) fn predict(&self, by_model: &[(&str, PhysicalForecast)], kind: PlantKind) -> Baseline {
        blend(by_model, kind, |name, forecast| {
            let member = self.members.iter().find(|member| member.weather_model == name)?;
            let is_lit = forecast.power.clear > 0.0;
            is_lit.then(|| (member.weight, corrected(forecast, member.gain, &member.trees, &member.ensemble)))
        })
    }
}

/// The weighted mean of the weather models. `learned` gives one's weight and baseline, or `None` for physics alone.
pub(crate) fn blend(
    by_model: &[(&str, PhysicalForecast)],
    kind: PlantKind,
    learned: impl Fn(&str, &PhysicalForecast) -> Option<(f64, Baseline)>,
) -> Baseline {
    let newest = by_model.iter().map(|(_, forecast)| forecast.init_at).max().unwrap_or_default();
    Baseline::weighted_mean(by_model.iter().map(|(name, forecast)| {
        let (weight, baseline) =
            learned(name, forecast).unwrap_or_else(|| (UNTRAINED_WEIGHT, uncorrected(&forecast.power, kind)));
        let older_h = (newest - forecast.init_at).as_seconds_f64() / HOUR_S as f64;
        (weight * (-older_h / STALENESS_HALF_LIFE_H).exp2(), baseline)
    }))
}

fn uncorrected(power: &Power, kind: PlantKind) -> Baseline {
    let physical = power.physical * power.running;
    let spread = (kind.tuning().physical_spread)(physical, power.clear);
    Baseline { base: physical, physical, clear: power.clear, spread }
}

/// What the trees and networks correct: power before any cut-out.
pub(crate) fn first_guess(forecast: &PhysicalForecast, gain: f64) -> PointForecast {
    let Power { physical, clear, .. } = forecast.power;
    PointForecast { value: (gain * physical).min(1.0), expected_error: TYPICAL_ERROR * error_scale(clear) }
}

pub(crate) fn corrected(
    forecast: &PhysicalForecast,
    gain: f64,
    trees: &BoostedTrees,
    ensemble: &Ensemble<{ features::COUNT }>,
) -> Baseline {
    let Power { physical, running, clear } = forecast.power;
    let guess = first_guess(forecast, gain);
    let offsets = ensemble.predict(|| forecast.features);
    let by_trees = trees.predict(&forecast.features) * error_scale(clear);
    let by_networks = guess.mean_shift(&offsets);
    let before_cut_out = (guess.value + by_trees + NETWORKS_SHARE * (by_networks - by_trees)).clamp(0.0, 1.0);

    // The default quantiles are those of an expected error of 1, so the ratio of widths is the expected error.
    let width = |q: &Quantiles| q[Q90] + q[Q75] - q[Q25] - q[Q10];
    let quantiles = guess.quantiles(&offsets).map(|quantile| quantile.clamp(0.0, 1.0));
    let spread = width(&quantiles) / width(&DEFAULT_QUANTILES);
    // Largest when a cut-out is as likely as not.
    let storm_spread = running * (1.0 - running);
    Baseline {
        base: before_cut_out * running,
        physical: physical * running,
        clear,
        spread: spread.max(LEAST_SPREAD * error_scale(clear)).max(storm_spread),
    }
}
