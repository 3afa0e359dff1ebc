//! Fits boosted trees with hessboost, and copies them into the stored form.

use hessboost::prelude::{BoostedModel, DMatrix, TrainingParams, TreeMethod};
use hessboost::tree::Node;

use crate::base::learned::{Forest, Tree};
use crate::base::view::FEATURES;

const TREES: usize = 50;
const LEARNING_RATE: f64 = 0.1;
const LEAST_LEAF_HOURS: f64 = 15.0;

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub features: &'a [f32; FEATURES],
    pub label: f32,
    /// In hours of full-weight history.
    pub weight: f32,
}

/// With no rows to learn from, the forest is empty.
pub(super) fn fit(rows: &[Row], seed: u64) -> Forest {
    // hessboost waits on a thread pool. A caller's rayon worker would take on more sites while it waited.
    let fitted = std::thread::scope(|scope| scope.spawn(|| boost(rows, seed).ok()).join().ok().flatten());
    let trees = fitted.iter().flat_map(BoostedModel::trees).map(|tree| filled(tree.nodes()));
    Forest(trees.collect())
}

/// A leaf that comes early stands for everything below it.
fn filled(nodes: &[Node]) -> Tree {
    let (mut tree, mut sources) = (Tree::default(), [0; 2 * Tree::SPLITS + 1]);
    for n in 0..Tree::SPLITS {
        let (node, mut children) = (&nodes[sources[n]], [sources[n]; 2]);
        if !node.is_leaf() {
            (tree.features[n], tree.thresholds[n]) = (node.split_feature as u8, node.split_cond);
            children = [node.left as usize, node.right as usize];
        }
        sources[2 * n + 1..=2 * n + 2].copy_from_slice(&children);
    }
    tree.leaves = std::array::from_fn(|leaf| nodes[sources[Tree::SPLITS + leaf]].leaf_value);
    tree
}

fn boost(rows: &[Row], seed: u64) -> hessboost::error::Result<BoostedModel> {
    let column = |value: fn(&Row) -> f32| rows.iter().map(value).collect::<Vec<_>>();
    let features = rows.iter().flat_map(|row| *row.features).collect();
    let data = DMatrix::from_dense_vec(features, rows.len(), FEATURES)?
        .with_labels(&column(|row| row.label))?
        .with_weights(&column(|row| row.weight))?;
    let params = TrainingParams::builder()
        .tree_method(TreeMethod::Hist)
        .nthread(1)
        .seed(seed)
        .base_score(0.0)
        .max_depth(Tree::DEPTH)
        .eta(LEARNING_RATE)
        .min_child_weight(LEAST_LEAF_HOURS)
        .lambda(20.0)
        .subsample(0.6)
        .colsample_bytree(0.5)
        .max_bin(48);
    hessboost::prelude::train(&params.build()?, &data, TREES)
}
