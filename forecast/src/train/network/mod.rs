//! Fits an ensemble of networks by mini-batch gradient descent.

mod backprop;
mod loss;
mod optimiser;

use ndarray::Array2;

use self::backprop::{BATCH, backpropagate};
pub(super) use self::loss::Label;
use self::optimiser::{AdamW, scheduled};
use super::rng::Rng;
use crate::network::{Ensemble, HIDDEN, Layer, Network, OUTPUTS};

/// An input whose standard deviation is below this is constant, and is ignored.
const CONSTANT_DEVIATION: f64 = 1e-4;
/// Keeps an input that hardly varied in training from being magnified without bound.
const LEAST_DEVIATION: f64 = 0.02;
/// Input noise is read at a random place in a table of this length, which is cheaper than drawing it.
const NOISE_TABLE: usize = 4096;

pub(super) struct Sample {
    /// As many in every sample.
    pub inputs: Vec<f32>,
    pub label: Label,
    pub fold: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Hyperparameters {
    /// Network `n` never sees fold `n % folds`.
    pub networks: usize,
    pub folds: usize,
    pub steps: usize,
    /// The peak of the schedule.
    pub learning_rate: f32,
    pub weight_decay: f32,
    /// The noise added to inputs, in their standard deviations.
    pub input_noise: f32,
    /// The weight of the mean's loss beside each quantile's.
    pub mean_loss_weight: f32,
}

impl Hyperparameters {
    /// A short history is easier to overfit, so it gets more weight decay and fewer steps.
    pub fn for_history(self, hours: f64) -> Self {
        /// The history for which `weight_decay` is stated.
        const REFERENCE_HOURS: f64 = 4000.0;
        const LEAST_HOURS: f64 = 10.0;
        const DECAY_EXPONENT: f64 = 0.75;
        const MOST_STEPS_PER_HOUR: usize = 4;
        let factor = (REFERENCE_HOURS / hours.max(LEAST_HOURS)).powf(DECAY_EXPONENT) as f32;
        let steps = self.steps.min(MOST_STEPS_PER_HOUR * hours as usize);
        Self { steps, weight_decay: self.weight_decay * factor, ..self }
    }
}

pub(super) fn fit(mut samples: Vec<Sample>, hyperparameters: &Hyperparameters) -> Ensemble {
    let mut ensemble = Ensemble { norms: norms(&samples), networks: Vec::new() };
    let total_weight: f64 = samples.iter().map(|sample| f64::from(sample.label.weight)).sum();
    let to_mean_of_one = (samples.len() as f64 / total_weight) as f32;
    for sample in &mut samples {
        ensemble.normalise(&mut sample.inputs);
        sample.label.weight *= to_mean_of_one;
    }
    let mut rng = Rng::default();
    for n in 0..hyperparameters.networks {
        let seen: Vec<_> = samples.iter().filter(|sample| sample.fold != n % hyperparameters.folds).collect();
        ensemble.networks.push(fit_network(&seen, ensemble.norms.len(), hyperparameters, &mut rng));
    }
    ensemble
}

/// Each input's mean, and the inverse of its standard deviation.
fn norms(samples: &[Sample]) -> Vec<(f32, f32)> {
    let count = samples.len() as f64;
    let mut moments = vec![(0.0, 0.0); samples.first().map_or(0, |sample| sample.inputs.len())];
    for sample in samples {
        for ((mean, mean_square), input) in
            moments.iter_mut().zip(sample.inputs.iter().copied().map(f64::from))
        {
            *mean += input / count;
            *mean_square += input * input / count;
        }
    }
    let norms = moments.into_iter().map(|(mean, mean_square)| {
        let deviation = (mean_square - mean * mean).max(0.0).sqrt();
        let varies = deviation > CONSTANT_DEVIATION;
        (mean as f32, if varies { 1.0 / deviation.max(LEAST_DEVIATION) as f32 } else { 0.0 })
    });
    norms.collect()
}

fn fit_network(
    samples: &[&Sample],
    width: usize,
    hyperparameters: &Hyperparameters,
    rng: &mut Rng,
) -> Network {
    let Hyperparameters { steps, learning_rate, weight_decay, input_noise, mean_loss_weight, .. } =
        *hyperparameters;
    let noise: Vec<f32> = (0..NOISE_TABLE + width).map(|_| input_noise * rng.standardised()).collect();
    let mut network = Network {
        first: random_layer(width, rng),
        second: random_layer(HIDDEN, rng),
        // So that training starts from the point forecast and the default quantiles.
        last: Layer(vec![[0.0; OUTPUTS]; HIDDEN + 1]),
    };
    if samples.is_empty() {
        return network;
    }
    let mut gradient = network.clone();
    let mut optimiser = AdamW::new(&network, weight_decay);
    let mut inputs = Array2::zeros((BATCH, width));
    for step in 0..steps {
        let batch: [_; BATCH] = std::array::from_fn(|_| samples[rng.index_below(samples.len())]);
        for (row, sample) in inputs.as_slice_mut().unwrap_or_default().chunks_mut(width).zip(batch) {
            let noisy = sample.inputs.iter().zip(&noise[rng.index_below(NOISE_TABLE)..]);
            row.iter_mut().zip(noisy).for_each(|(copy, (input, noise))| *copy = input + noise);
        }
        let loss_gradient = |row: usize, outputs: &_| batch[row].label.gradient(outputs, mean_loss_weight);
        backpropagate(&network, inputs.view(), loss_gradient, &mut gradient);
        optimiser.step(&mut network, &gradient, scheduled(learning_rate, step, steps));
    }
    network
}

/// Weights have a variance of 1 ÷ `inputs`, which keeps the outputs about as large as the inputs.
fn random_layer<const N: usize>(inputs: usize, rng: &mut Rng) -> Layer<N> {
    let mut weight = || rng.standardised() / (inputs as f32).sqrt();
    Layer((0..=inputs).map(|_| std::array::from_fn(|_| weight())).collect())
}
