//! Gradient-boosted trees, in the form in which they are stored and evaluated.

use serde::{Deserialize, Serialize};

/// A sum of regression trees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BoostedTrees(pub Vec<Tree>);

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

impl BoostedTrees {
    pub fn predict(&self, features: &[f32]) -> f64 {
        let leaf = |tree: &Tree| {
            let next = |n: usize, _| {
                2 * n + 1 + usize::from(features[usize::from(tree.features[n])] >= tree.thresholds[n])
            };
            tree.leaves[(0..Tree::DEPTH).fold(0, next) - Tree::SPLITS]
        };
        f64::from(self.0.iter().map(leaf).sum::<f32>())
    }

    /// For that many `features`.
    pub fn is_valid(&self, features: usize) -> bool {
        let is_valid = |tree: &Tree| {
            tree.features.iter().all(|feature| usize::from(*feature) < features)
                && tree.leaves.iter().all(|leaf| leaf.is_finite())
        };
        self.0.iter().all(is_valid)
    }
}
