//! A small neural network that shapes the distribution around the linear correction.

use serde::{Deserialize, Serialize};

pub(crate) const INPUTS: usize = 32;
pub(crate) const HIDDEN: usize = 24;
/// Seven quantiles and the mean.
pub(crate) const OUTPUTS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Network {
    /// Each input's mean, and the inverse of its standard deviation.
    pub norms: [(f32, f32); INPUTS],
    pub first: Layer<HIDDEN>,
    pub second: Layer<HIDDEN>,
    pub last: Layer<OUTPUTS>,
}

/// One row of weights per input, then one of biases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound(serialize = "[f32; N]: Serialize", deserialize = "[f32; N]: Deserialize<'de>"))]
pub(crate) struct Layer<const N: usize>(pub Vec<[f32; N]>);

impl<const N: usize> Layer<N> {
    pub fn apply<const M: usize>(&self, inputs: &[f32; M]) -> [f32; N] {
        let mut outputs = self.0[M];
        for (weights, input) in self.0.iter().zip(inputs) {
            for (output, weight) in outputs.iter_mut().zip(weights) {
                *output += weight * input;
            }
        }
        outputs
    }

    fn is_sound(&self, inputs: usize) -> bool {
        self.0.len() == inputs + 1 && self.0.as_flattened().iter().all(|weight| weight.is_finite())
    }
}

pub(crate) fn rectify<const N: usize>(values: [f32; N]) -> [f32; N] {
    values.map(|value| if value > 0.0 { value } else { 0.0 })
}

impl Network {
    /// Inputs far outside what training saw are held at its edge.
    pub fn normalise(&self, inputs: &[f32; INPUTS]) -> [f32; INPUTS] {
        std::array::from_fn(|i| ((inputs[i] - self.norms[i].0) * self.norms[i].1).clamp(-5.0, 5.0))
    }

    pub fn apply(&self, inputs: &[f32; INPUTS]) -> [f32; OUTPUTS] {
        let hidden = rectify(self.first.apply(&self.normalise(inputs)));
        self.last.apply(&rectify(self.second.apply(&hidden)))
    }

    /// With every output multiplied by `factor`.
    pub fn scaled(mut self, factor: f32) -> Self {
        self.last.0.as_flattened_mut().iter_mut().for_each(|weight| *weight *= factor);
        self
    }

    pub fn is_sound(&self) -> bool {
        self.norms.iter().all(|(mean, factor)| mean.is_finite() && factor.is_finite())
            && self.first.is_sound(INPUTS)
            && self.second.is_sound(HIDDEN)
            && self.last.is_sound(HIDDEN)
    }
}
