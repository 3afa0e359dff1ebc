//! Small neural networks that shape a distribution around a first guess.

use serde::{Deserialize, Serialize};

pub(crate) const HIDDEN: usize = 24;
/// Seven quantiles and the mean.
pub(crate) const OUTPUTS: usize = 8;
/// The quantiles of a moderately heavy-tailed error whose mean absolute value is 1.
pub(crate) const USUAL_QUANTILES: [f64; 7] = [-2.2, -1.55, -0.72, 0.0, 0.72, 1.55, 2.2];

/// How far each quantile lies from [`USUAL_QUANTILES`], then the mean from the first guess, in units of
/// the likely error.
pub(crate) type Shape = [f32; OUTPUTS];

/// Networks of `INPUTS` inputs whose answers are averaged. With none, every answer is zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Committee<const INPUTS: usize> {
    /// Each input's mean, and the inverse of its standard deviation.
    pub norms: Vec<(f32, f32)>,
    pub networks: Vec<Network>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Network {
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

pub(crate) fn rectify(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = if *value > 0.0 { *value } else { 0.0 });
}

impl Network {
    fn apply<const INPUTS: usize>(&self, normalised: &[f32; INPUTS]) -> Shape {
        let mut lower = self.first.apply(normalised);
        rectify(&mut lower);
        let mut upper = self.second.apply(&lower);
        rectify(&mut upper);
        self.last.apply(&upper)
    }
}

impl<const INPUTS: usize> Committee<INPUTS> {
    /// Inputs far outside what training saw are held at its edge.
    pub fn normalise(&self, inputs: &[f32; INPUTS]) -> [f32; INPUTS] {
        let norms = &self.norms[..INPUTS];
        std::array::from_fn(|i| ((inputs[i] - norms[i].0) * norms[i].1).clamp(-5.0, 5.0))
    }

    /// `inputs` is not called if there is no network.
    pub fn apply(&self, inputs: impl FnOnce() -> [f32; INPUTS]) -> Shape {
        if self.networks.is_empty() {
            return Shape::default();
        }
        let (inputs, count) = (self.normalise(&inputs()), self.networks.len() as f32);
        let shapes = self.networks.iter().map(|network| network.apply(&inputs));
        shapes.fold(Shape::default(), |sum, shape| std::array::from_fn(|i| sum[i] + shape[i] / count))
    }

    /// The networks that were fitted without `fold`.
    pub fn blind_to(&self, fold: usize, folds: usize) -> Self {
        let networks = self.networks.iter().skip(fold).step_by(folds).cloned().collect();
        Self { norms: self.norms.clone(), networks }
    }

    /// With every answer multiplied by `factor`.
    pub fn scaled(mut self, factor: f32) -> Self {
        let weights = self.networks.iter_mut().flat_map(|network| network.last.0.as_flattened_mut());
        weights.for_each(|weight| *weight *= factor);
        self
    }

    pub fn is_sound(&self) -> bool {
        let is_sound = |Network { first, second, last }: &Network| {
            self.norms.len() == INPUTS
                && first.is_sound(INPUTS)
                && second.is_sound(HIDDEN)
                && last.is_sound(HIDDEN)
        };
        self.norms.iter().all(|(mean, factor)| mean.is_finite() && factor.is_finite())
            && self.networks.iter().all(is_sound)
    }
}
