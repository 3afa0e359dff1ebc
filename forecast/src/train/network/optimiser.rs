//! AdamW (Loshchilov and Hutter, 2019) without Adam's bias correction, and its learning-rate schedule.
//!
//! The moments start at zero and are used as they are. That distorts the size of the first steps, which the
//! schedule's warm-up keeps small.

use crate::network::{Layer, Network};

/// 1 − β₁ and 1 − β₂: each new gradient's share of the running mean and of the running mean square.
const MEAN_RATE: f32 = 0.1;
const SQUARE_RATE: f32 = 0.01;
/// Adam's ε. Gradients are sums over a batch, so it is larger than the usual value.
const EPSILON: f32 = 1e-3;
/// Keeps an idle weight's moments out of the subnormal range, where arithmetic is slow.
const TINY: f32 = 1e-12;
const WARM_UP_STEPS: f32 = 50.0;

/// The learning rate at `step` of `steps`: a linear warm-up, times a linear decay to zero.
pub(super) fn scheduled(learning_rate: f32, step: usize, steps: usize) -> f32 {
    learning_rate * (1.0 - step as f32 / steps as f32) * ((step + 1) as f32 / WARM_UP_STEPS).min(1.0)
}

pub(super) struct AdamW {
    weight_decay: f32,
    first: Moments,
    second: Moments,
    last: Moments,
}

impl AdamW {
    pub fn new(network: &Network, weight_decay: f32) -> Self {
        let Network { first, second, last } = network;
        Self {
            weight_decay,
            first: Moments::new(first),
            second: Moments::new(second),
            last: Moments::new(last),
        }
    }

    pub fn step(&mut self, network: &mut Network, gradient: &Network, learning_rate: f32) {
        self.first.step(&mut network.first, &gradient.first, learning_rate, self.weight_decay);
        self.second.step(&mut network.second, &gradient.second, learning_rate, self.weight_decay);
        self.last.step(&mut network.last, &gradient.last, learning_rate, self.weight_decay);
    }
}

/// The running mean and mean square of the gradient of each weight of one layer.
struct Moments {
    mean: Vec<f32>,
    square: Vec<f32>,
}

impl Moments {
    fn new<const N: usize>(layer: &Layer<N>) -> Self {
        let zeros = vec![0.0; layer.0.len() * N];
        Self { mean: zeros.clone(), square: zeros }
    }

    fn step<const N: usize>(&mut self, layer: &mut Layer<N>, gradient: &Layer<N>, rate: f32, decay: f32) {
        let moments = gradient.0.as_flattened().iter().zip(&mut self.mean).zip(&mut self.square);
        for (weight, ((gradient, mean), square)) in layer.0.as_flattened_mut().iter_mut().zip(moments) {
            *mean = (1.0 - MEAN_RATE) * *mean + MEAN_RATE * *gradient + TINY;
            *square = (1.0 - SQUARE_RATE) * *square + SQUARE_RATE * *gradient * *gradient + TINY;
            *weight -= rate * (*mean / (square.sqrt() + EPSILON) + decay * *weight);
        }
    }
}
