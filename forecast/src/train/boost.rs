//! Fits boosted trees with hessboost, and copies them into the stored form.

use hessboost::prelude::{BoostedModel, DMatrix, TrainingParams, TreeMethod};
use hessboost::tree::Node;

use crate::base::trees::{BoostedTrees, Tree};

const TREES: usize = 50;
const LEARNING_RATE: f64 = 0.1;
// Regularisation, since history holds few independent spells of weather. Weights are in hours.
const LEAST_LEAF_HOURS: f64 = 15.0;
const L2_PENALTY_HOURS: f64 = 20.0;
const ROWS_PER_TREE: f64 = 0.6;
const FEATURES_PER_TREE: f64 = 0.5;
/// Few bins make the fit fast, and features are too noisy to need more.
const HISTOGRAM_BINS: usize = 48;

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub features: &'a [f32],
    pub label: f32,
    /// In hours of full-weight history.
    pub weight: f32,
}

/// With no rows to learn from, there are no trees.
pub(super) fn fit(rows: &[Row], seed: u64) -> BoostedTrees {
    // Run on a thread of its own. hessboost blocks on its thread pool, and a blocked rayon worker of the caller
    // would start training other sites meanwhile.
    let fitted = std::thread::scope(|scope| scope.spawn(|| boost(rows, seed).ok()).join().ok().flatten());
    let trees = fitted.iter().flat_map(BoostedModel::trees).map(|tree| to_full_tree(tree.nodes()));
    BoostedTrees(trees.collect())
}

/// Pads a tree to full depth, by copying each shallow leaf into all the leaves below it.
fn to_full_tree(nodes: &[Node]) -> Tree {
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
    let features = rows.iter().flat_map(|row| row.features).copied().collect();
    let width = rows.first().map_or(0, |row| row.features.len());
    let data = DMatrix::from_dense_vec(features, rows.len(), width)?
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
        .lambda(L2_PENALTY_HOURS)
        .subsample(ROWS_PER_TREE)
        .colsample_bytree(FEATURES_PER_TREE)
        .max_bin(HISTOGRAM_BINS);
    hessboost::prelude::train(&params.build()?, &data, TREES)
}
