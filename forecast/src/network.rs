//! Ensembles of small neural networks, which place a mean and quantiles around a point forecast.

use serde::{Deserialize, Serialize};

use crate::quantiles::{QUANTILES, Quantiles};

/// Units in each of the two hidden layers.
pub(crate) const HIDDEN: usize = 24;
/// The outputs are one for each quantile, and then the mean.
pub(crate) const MEAN_OUTPUT: usize = QUANTILES.len();
pub(crate) const OUTPUTS: usize = MEAN_OUTPUT + 1;
/// The quantiles of a moderately heavy-tailed error whose mean absolute value is 1.
pub(crate) const DEFAULT_QUANTILES: Quantiles = [-2.2, -1.55, -0.72, 0.0, 0.72, 1.55, 2.2];
/// Inputs are clamped to this many standard deviations, as a network extrapolates badly.
const MOST_DEVIATIONS: f32 = 5.0;
/// Inputs are normalised in a buffer of this length.
pub(crate) const MOST_INPUTS: usize = 96;

/// A network's outputs, in units of the expected error: how far each quantile lies from
/// [`PointForecast::shape`], then how far the mean lies from the point forecast.
pub(crate) type Offsets = [f32; OUTPUTS];

/// A point forecast and its expected absolute error, in shares of capacity. [`Offsets`] are relative to it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PointForecast {
    pub value: f64,
    pub expected_error: f64,
    /// How far each quantile lies from `value` before learning, in expected errors.
    pub shape: Quantiles,
}

impl PointForecast {
    pub fn new(value: f64, expected_error: f64) -> Self {
        Self { value, expected_error, shape: DEFAULT_QUANTILES }
    }

    /// Neither sorted nor clipped.
    pub fn quantiles(&self, offsets: &Offsets) -> Quantiles {
        std::array::from_fn(|i| self.value + self.expected_error * (self.shape[i] + f64::from(offsets[i])))
    }

    /// What to add to `value` to get the mean.
    pub fn mean_shift(&self, offsets: &Offsets) -> f64 {
        self.expected_error * f64::from(offsets[MEAN_OUTPUT])
    }
}

/// Networks whose outputs are averaged. With none, every output is zero. A stored ensemble may have been
/// trained on fewer features than it is given, and then ignores the last ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ensemble {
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
    /// Inputs for which the layer has no weights are ignored.
    fn predict(&self, inputs: &[f32]) -> [f32; N] {
        let Some((biases, weights)) = self.0.split_last() else { return [0.0; N] };
        let mut outputs = *biases;
        for (weights, input) in weights.iter().zip(inputs) {
            for (output, weight) in outputs.iter_mut().zip(weights) {
                *output += weight * input;
            }
        }
        outputs
    }

    fn is_valid(&self, inputs: usize) -> bool {
        self.0.len() == inputs + 1 && self.0.as_flattened().iter().all(|weight| weight.is_finite())
    }
}

pub(crate) fn relu(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = if *value > 0.0 { *value } else { 0.0 });
}

impl Network {
    fn predict(&self, normalised: &[f32]) -> Offsets {
        let mut hidden_1 = self.first.predict(normalised);
        relu(&mut hidden_1);
        let mut hidden_2 = self.second.predict(&hidden_1);
        relu(&mut hidden_2);
        self.last.predict(&hidden_2)
    }
}

impl Ensemble {
    pub fn normalise(&self, inputs: &mut [f32]) {
        for (input, (mean, factor)) in inputs.iter_mut().zip(&self.norms) {
            *input = ((*input - mean) * factor).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS);
        }
    }

    /// `inputs` is not called if there is no network.
    pub fn predict<T: AsRef<[f32]>>(&self, inputs: impl FnOnce() -> T) -> Offsets {
        if self.networks.is_empty() {
            return Offsets::default();
        }
        let (mut normalised, count) = ([0.0; MOST_INPUTS], self.networks.len() as f32);
        normalised.iter_mut().zip(inputs().as_ref()).for_each(|(copy, input)| *copy = *input);
        self.normalise(&mut normalised);
        let outputs = self.networks.iter().map(|network| network.predict(&normalised));
        outputs.fold(Offsets::default(), |sum, output| std::array::from_fn(|i| sum[i] + output[i] / count))
    }

    /// The networks that were fitted without `fold`.
    pub fn out_of_fold(&self, fold: usize, folds: usize) -> Self {
        let networks = self.networks.iter().skip(fold).step_by(folds).cloned().collect();
        Self { norms: self.norms.clone(), networks }
    }

    /// With every output multiplied by `factor`.
    pub fn scaled(mut self, factor: f32) -> Self {
        let weights = self.networks.iter_mut().flat_map(|network| network.last.0.as_flattened_mut());
        weights.for_each(|weight| *weight *= factor);
        self
    }

    /// For that many `inputs`.
    pub fn is_valid(&self, inputs: usize) -> bool {
        let is_valid = |Network { first, second, last }: &Network| {
            self.norms.len() <= inputs.min(MOST_INPUTS)
                && first.is_valid(self.norms.len())
                && second.is_valid(HIDDEN)
                && last.is_valid(HIDDEN)
        };
        self.norms.iter().all(|(mean, factor)| mean.is_finite() && factor.is_finite())
            && self.networks.iter().all(is_valid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layer<const N: usize>(inputs: usize) -> Layer<N> {
        Layer((0..=inputs).map(|row| std::array::from_fn(|i| ((row * N + i) as f32).sin())).collect())
    }

    #[test]
    fn a_stored_ensemble_ignores_features_that_were_added_after_it_was_trained() {
        let network = Network { first: layer(2), second: layer(HIDDEN), last: layer(HIDDEN) };
        let trained = Ensemble { norms: vec![(0.1, 2.0); 2], networks: vec![network] };
        assert_eq!(trained.predict(|| [0.4, -0.3, 9.0]), trained.predict(|| [0.4, -0.3]));
        assert!(trained.is_valid(3) && !trained.is_valid(1));
    }
}
