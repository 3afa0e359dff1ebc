//! The learned base model: per weather model, trees that correct the physical power, and a weight.

use serde::{Deserialize, Serialize};

use super::view::{FEATURES, Prospect};
use crate::correction::series::{Level, scale};
use crate::site::Site;

/// A weather model with no history counts only where no learned one has a value.
pub(crate) const LEAST_WEIGHT: f64 = 1e-3;
/// In a blend, a run this much older than the newest counts half.
const STALENESS_HALF_LIFE_H: f64 = 24.0;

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
    /// The physical model's error, in units of [`scale`].
    pub error: Forest,
    /// The absolute error that is left, in the same units.
    pub spread: Forest,
}

/// A sum of regression trees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forest {
    pub constant: f32,
    pub trees: Vec<Vec<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Node {
    pub feature: u8,
    /// The next node where the feature is below `value`, and where it is not. Zero in a leaf.
    pub children: [u8; 2],
    /// A threshold, or a leaf's answer.
    pub value: f32,
}

impl Forest {
    pub fn predict(&self, features: &[f32; FEATURES]) -> f64 {
        let leaf = |tree: &Vec<Node>| {
            let mut node = &tree[0];
            while node.children[0] != 0 {
                let side = usize::from(features[usize::from(node.feature)] >= node.value);
                node = &tree[usize::from(node.children[side])];
            }
            node.value
        };
        f64::from(self.constant + self.trees.iter().map(leaf).sum::<f32>())
    }

    /// Whether every walk ends in a finite leaf.
    fn is_sound(&self) -> bool {
        let is_sound = |tree: &Vec<Node>| {
            tree.iter().enumerate().all(|(index, node)| {
                let leads_on =
                    node.children.iter().all(|c| (index + 1..tree.len()).contains(&usize::from(*c)));
                node.value.is_finite()
                    && usize::from(node.feature) < FEATURES
                    && (node.children[0] == 0 || leads_on)
            })
        };
        self.constant.is_finite() && self.trees.iter().all(|tree| !tree.is_empty() && is_sound(tree))
    }
}

impl BaseModel {
    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.is_solar == site.is_solar()
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.members
            .iter()
            .all(|m| m.weight > 0.0 && m.weight <= 1.0 && m.error.is_sound() && m.spread.is_sound())
    }

    pub(crate) fn member(&self, weather_model: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.weather_model == weather_model)
    }

    pub(crate) fn blend(&self, by_model: &[(&str, Prospect)], is_solar: bool) -> Level {
        blend(by_model.iter().map(|(name, prospect)| match self.member(name) {
            Some(member) if prospect.clear > 0.0 => {
                let (error, spread) =
                    (member.error.predict(&prospect.features), member.spread.predict(&prospect.features));
                (member.weight, prospect, prospect.corrected(error, spread))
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

    /// With the answers of a member's two forests.
    pub fn corrected(&self, error: f64, spread: f64) -> Level {
        let calm = (self.physical + error * scale(self.clear)).clamp(0.0, 1.0);
        let storm_spread = self.running * (1.0 - self.running);
        Level {
            base: calm * self.running,
            physical: self.physical * self.running,
            clear: self.clear,
            spread: (spread.max(0.01) * scale(self.clear)).max(storm_spread),
        }
    }
}
