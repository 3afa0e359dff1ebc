//! The learned base model. For each weather model, trees and networks correct the physical power and place
//! quantiles around it. The results are then stacked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::further::{FurtherInput, all_features, feature_count, missing_importance};
use super::physical::{PeriodForecasts, PhysicalForecast};
use super::power::Power;
use super::stack::{self, Blend, Learned};
use super::trees::BoostedTrees;
use crate::baseline::{Step, error_scale};
use crate::error_record::ErrorRecord;
use crate::network::{Ensemble, PointForecast};
use crate::plant::kind::PlantKind;
use crate::quantiles::MEDIAN;
use crate::site::Site;
use crate::weather::further::split_name;

/// The networks' share of the learned correction. The trees give the rest.
const NETWORKS_SHARE: f64 = 0.6;
/// A typical error of physics, in units of [`error_scale`]. It scales the networks' targets to about 1.
const TYPICAL_ERROR: f64 = 0.12;

/// What has been learned about how a site turns weather into power. The default is physics alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseModel {
    pub(crate) kind: PlantKind,
    pub(crate) members: Vec<Member>,
    /// Adjusts the members' blend. It has no networks where there is one member.
    pub(crate) stack: Ensemble,
    pub(crate) record: ErrorRecord,
}

impl Default for BaseModel {
    fn default() -> Self {
        // With nothing learned, the kind makes no difference.
        Self {
            kind: PlantKind::Wind,
            members: Vec::new(),
            stack: Ensemble::default(),
            record: ErrorRecord::default(),
        }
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
    pub ensemble: Ensemble,
    /// The further fields that both read.
    pub further: Vec<FurtherInput>,
    pub without_further: WithoutFurther,
}

/// How a member did out of fold with all its further fields missing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WithoutFurther {
    /// The factor that its band then needed.
    pub widening: f64,
    /// The share of its squared error that the fields would have explained.
    pub lost_gain: f64,
}

impl Default for WithoutFurther {
    fn default() -> Self {
        Self { widening: 1.0, lost_gain: 0.0 }
    }
}

impl WithoutFurther {
    /// `missing` is the importance of the fields that `learned` lacked.
    fn apply(self, learned: Learned, missing: f64) -> Learned {
        let (median, widening) =
            (learned.quantiles[MEDIAN], (1.0 + missing * (self.widening.powi(2) - 1.0)).sqrt());
        let quantiles = learned.quantiles.map(|quantile| median + widening * (quantile - median));
        Learned { quantiles, lost_gain: missing * self.lost_gain, ..learned }
    }
}

impl Member {
    fn is_valid(&self) -> bool {
        let features = feature_count(&self.further);
        (self.weight > 0.0 && self.weight <= 1.0 && self.gain.is_finite())
            && self.without_further.widening.is_finite()
            && (0.0..=1.0).contains(&self.without_further.lost_gain)
            && self.trees.is_valid(features)
            && self.ensemble.is_valid(features)
            && self.further.iter().all(FurtherInput::is_valid)
    }
}

impl BaseModel {
    /// The errors that it made out of fold, from which sites' dependence on one another is learned.
    pub fn into_record(self) -> ErrorRecord {
        self.record
    }

    /// The ids of the other sites whose weather it reads, in order.
    pub fn neighbours(&self) -> Vec<&str> {
        let inputs = self.members.iter().flat_map(|member| &member.further);
        inputs.filter_map(|input| split_name(&input.name).1).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The site's own further fields that it reads, in order.
    pub fn further_fields(&self) -> Vec<&str> {
        let names =
            self.members.iter().flat_map(|member| &member.further).map(|input| split_name(&input.name));
        let own = names.filter_map(|(name, site_id)| site_id.is_none().then_some(name));
        own.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.kind == site.kind()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.members.iter().all(Member::is_valid)
            && self.stack.is_valid(stack::input_count(self.members.len()))
    }

    /// `kind` is the site's.
    pub(crate) fn predict(&self, forecasts: &PeriodForecasts, kind: PlantKind) -> Step {
        let blend = Blend::new(forecasts, kind, &self.members, |index, forecast| {
            let Member { gain, trees, ensemble, further, without_further, .. } = &self.members[index];
            let features = all_features(further, forecast, || false);
            let learned = corrected(forecast, &features, *gain, trees, ensemble);
            Some(without_further.apply(learned, missing_importance(&features)))
        });
        blend.stacked(&self.stack)
    }
}

/// What the trees and networks correct.
pub(crate) fn first_guess(forecast: &PhysicalForecast, gain: f64) -> PointForecast {
    let Power { physical, clear, .. } = forecast.power;
    PointForecast::new((gain * physical).min(1.0), TYPICAL_ERROR * error_scale(clear))
}

pub(crate) fn corrected(
    forecast: &PhysicalForecast,
    features: &[f32],
    gain: f64,
    trees: &BoostedTrees,
    ensemble: &Ensemble,
) -> Learned {
    let guess = first_guess(forecast, gain);
    let offsets = ensemble.predict(|| features);
    let by_networks = guess.mean_shift(&offsets);
    let by_trees = trees.predict(features) * error_scale(forecast.power.clear);
    let towards_trees = (1.0 - NETWORKS_SHARE) * (by_trees - by_networks);
    let mut quantiles = guess.quantiles(&offsets).map(|quantile| quantile + towards_trees);
    quantiles.sort_unstable_by(f64::total_cmp);
    Learned { mean: (guess.value + by_networks + towards_trees).clamp(0.0, 1.0), quantiles, lost_gain: 0.0 }
}
