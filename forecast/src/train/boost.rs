//! Fits boosted trees with hessboost, and copies them into the stored form.

use hessboost::prelude::{BoostedModel, DMatrix, TrainingParams, TreeMethod};

use crate::base::learned::{Forest, Node};
use crate::base::view::FEATURES;

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub features: &'a [f32; FEATURES],
    pub label: f32,
    /// In hours of full-weight history.
    pub weight: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub trees: usize,
    /// At most 7, so that a node's index fits a byte.
    pub depth: usize,
    pub learning_rate: f64,
    pub least_leaf_hours: f64,
    /// What the trees add to.
    pub constant: f64,
}

/// With no rows to learn from, the forest is its constant.
pub(super) fn fit(rows: &[Row], shape: Shape, seed: u64) -> Forest {
    // hessboost waits on a thread pool. A caller's rayon worker would take on more sites while it waited.
    let fitted =
        std::thread::scope(|scope| scope.spawn(|| boost(rows, shape, seed).ok()).join().ok().flatten());
    let node = |node: &hessboost::tree::Node| match node.is_leaf() {
        true => Node { feature: 0, children: [0; 2], value: node.leaf_value },
        false => Node {
            feature: node.split_feature as u8,
            children: [node.left as u8, node.right as u8],
            value: node.split_cond,
        },
    };
    let trees =
        fitted.iter().flat_map(BoostedModel::trees).map(|tree| tree.nodes().iter().map(node).collect());
    Forest { constant: shape.constant as f32, trees: trees.collect() }
}

fn boost(rows: &[Row], shape: Shape, seed: u64) -> hessboost::error::Result<BoostedModel> {
    let column = |value: fn(&Row) -> f32| rows.iter().map(value).collect::<Vec<_>>();
    let features = rows.iter().flat_map(|row| *row.features).collect();
    let data = DMatrix::from_dense_vec(features, rows.len(), FEATURES)?
        .with_labels(&column(|row| row.label))?
        .with_weights(&column(|row| row.weight))?;
    let params = TrainingParams::builder()
        .tree_method(TreeMethod::Hist)
        .nthread(1)
        .seed(seed)
        .base_score(shape.constant)
        .max_depth(shape.depth)
        .eta(shape.learning_rate)
        .min_child_weight(shape.least_leaf_hours)
        .lambda(20.0)
        .subsample(0.6)
        .colsample_bytree(0.5)
        .max_bin(48);
    hessboost::prelude::train(&params.build()?, &data, shape.trees)
}
