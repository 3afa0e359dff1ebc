//! The learned base model: per weather model, trees and networks that correct the physical power, and a weight.

use serde::{Deserialize, Serialize};

use super::view::{FEATURES, Prospect};
use crate::correction::series::{Level, scale};
use crate::network::{Committee, USUAL_QUANTILES};
use crate::site::Site;

/// A weather model with no history counts only where no learned one has a value.
pub(crate) const LEAST_WEIGHT: f64 = 1e-3;
/// In a blend, a run this much older than the newest counts half.
const STALENESS_HALF_LIFE_H: f64 = 24.0;
/// The rest of a member's answer is its trees'.
const NETWORKS_SHARE: f64 = 0.6;

/// What the slow clock has learned about a site. The default is physics alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BaseModel {
    pub(crate) is_solar: bool,
    pub(crate) members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub weather_model: String,
    pub weight: f64,
    /// A factor on the physical power, which makes it the first guess.
    pub gain: f64,
    /// The first guess's error, in units of [`scale`].
    pub forest: Forest,
    /// A second opinion on that error, and its distribution.
    pub committee: Committee<FEATURES>,
}

/// A sum of regression trees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forest(pub Vec<Tree>);

/// A full binary tree, so that a walk has no branch to mispredict. Split `n` leads to `2n + 1` where its
/// feature is below its threshold, and to `2n + 2` where not. The leaves follow the last split.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub features: [u8; Tree::SPLITS],
    pub thresholds: [f32; Tree::SPLITS],
    pub leaves: [f32; Tree::SPLITS + 1],
}

impl Tree {
    pub const DEPTH: usize = 5;
    pub const SPLITS: usize = (1 << Self::DEPTH) - 1;
}

impl Forest {
    pub fn predict(&self, features: &[f32; FEATURES]) -> f64 {
        let leaf = |tree: &Tree| {
            let next = |n: usize, _| {
                2 * n + 1 + usize::from(features[usize::from(tree.features[n])] >= tree.thresholds[n])
            };
            tree.leaves[(0..Tree::DEPTH).fold(0, next) - Tree::SPLITS]
        };
        f64::from(self.0.iter().map(leaf).sum::<f32>())
    }

    fn is_sound(&self) -> bool {
        let is_sound = |tree: &Tree| {
            tree.features.iter().all(|feature| usize::from(*feature) < FEATURES)
                && tree.leaves.iter().all(|leaf| leaf.is_finite())
        };
        self.0.iter().all(is_sound)
    }
}

impl BaseModel {
    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.is_solar == site.is_solar()
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.members.iter().all(|m| {
            m.weight > 0.0
                && m.weight <= 1.0
                && m.gain.is_finite()
                && m.forest.is_sound()
                && m.committee.is_sound()
        })
    }

    pub(crate) fn member(&self, weather_model: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.weather_model == weather_model)
    }

    pub(crate) fn blend(&self, by_model: &[(&str, Prospect)], is_solar: bool) -> Level {
        blend(by_model.iter().map(|(name, prospect)| match self.member(name) {
            Some(member) if prospect.clear > 0.0 => {
                (member.weight, prospect, prospect.corrected(member.gain, &member.forest, &member.committee))
            }
            _ => (LEAST_WEIGHT, prospect, prospect.uncorrected(is_solar)),
        }))
    }
}

pub(crate) fn blend<'a>(members: impl Iterator<Item = (f64, &'a Prospect, Level)>) -> Level {
    let members: Vec<_> = members.collect();
    let newest = members.iter().map(|(_, prospect, _)| prospect.init_at).max().unwrap_or_default();
    Level::weighted_mean(members.into_iter().map(|(weight, prospect, level)| {
        let older_h = (newest - prospect.init_at).as_seconds_f64() / 3600.0;
        (weight * (-older_h / STALENESS_HALF_LIFE_H).exp2(), level)
    }))
}

impl Prospect {
    pub fn uncorrected(&self, is_solar: bool) -> Level {
        let physical = self.physical * self.running;
        let spread = if is_solar {
            0.14 * self.clear
        } else {
            0.04 + 0.2 * (physical * (1.0 - physical)).max(0.0).sqrt()
        };
        Level { base: physical, physical, clear: self.clear, spread }
    }

    /// Power before any cut-out as learning first guesses it, and the likely error of that.
    pub fn guess(&self, gain: f64) -> (f64, f64) {
        ((gain * self.physical).min(1.0), 0.12 * scale(self.clear))
    }

    pub fn corrected(&self, gain: f64, forest: &Forest, committee: &Committee<FEATURES>) -> Level {
        let ((guess, width), shape) = (self.guess(gain), committee.apply(|| self.features));
        let (by_trees, by_networks) =
            (forest.predict(&self.features) * scale(self.clear), width * f64::from(shape[7]));
        let calm = (guess + by_trees + NETWORKS_SHARE * (by_networks - by_trees)).clamp(0.0, 1.0);
        let quantile =
            |i: usize| (guess + width * (USUAL_QUANTILES[i] + f64::from(shape[i]))).clamp(0.0, 1.0);
        let range = |at: &dyn Fn(usize) -> f64| at(5) + at(4) - at(2) - at(1);
        let spread = range(&quantile) / range(&|i| USUAL_QUANTILES[i]);
        let storm_spread = self.running * (1.0 - self.running);
        Level {
            base: calm * self.running,
            physical: self.physical * self.running,
            clear: self.clear,
            spread: spread.max(0.01 * scale(self.clear)).max(storm_spread),
        }
    }
}
