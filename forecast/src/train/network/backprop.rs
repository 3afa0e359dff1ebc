//! The gradient of a batch's loss with respect to a network's weights.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, aview_mut2, aview2};

use crate::network::{HIDDEN, Layer, Network, Offsets, relu};

pub(super) const BATCH: usize = 64;

pub(super) type Batch<const N: usize> = [[f32; N]; BATCH];

/// Overwrites `gradient`, which has the shape of `network`, with the gradient of the sum of the rows' losses.
/// `loss_gradient` gives that of one row's loss with respect to its outputs.
pub(super) fn backpropagate(
    network: &Network,
    inputs: ArrayView2<f32>,
    loss_gradient: impl Fn(usize, &Offsets) -> Offsets,
    gradient: &mut Network,
) {
    let mut hidden_1 = forward(&network.first, inputs);
    relu(hidden_1.as_flattened_mut());
    let mut hidden_2 = forward(&network.second, aview2(&hidden_1));
    relu(hidden_2.as_flattened_mut());
    let outputs = forward(&network.last, aview2(&hidden_2));

    let at_outputs = std::array::from_fn(|row| loss_gradient(row, &outputs[row]));
    let at_hidden_2 = backward(&network.last, &hidden_2, &at_outputs);
    let at_hidden_1 = backward(&network.second, &hidden_1, &at_hidden_2);
    weight_gradient(aview2(&hidden_2), &at_outputs, &mut gradient.last);
    weight_gradient(aview2(&hidden_1), &at_hidden_2, &mut gradient.second);
    weight_gradient(inputs, &at_hidden_1, &mut gradient.first);
}

fn forward<const N: usize>(layer: &Layer<N>, inputs: ArrayView2<f32>) -> Batch<N> {
    let width = inputs.ncols();
    let mut outputs = [layer.0[width]; BATCH];
    general_mat_mul(1.0, &inputs, &aview2(&layer.0[..width]), 1.0, &mut aview_mut2(&mut outputs));
    outputs
}

/// Carries the gradient at a layer's outputs back through the layer, and through the ReLU that gave `inputs`.
fn backward<const N: usize>(
    layer: &Layer<N>,
    inputs: &Batch<HIDDEN>,
    at_outputs: &Batch<N>,
) -> Batch<HIDDEN> {
    let mut at_inputs = [[0.0; HIDDEN]; BATCH];
    let weights = aview2(&layer.0[..HIDDEN]);
    general_mat_mul(1.0, &aview2(at_outputs), &weights.t(), 0.0, &mut aview_mut2(&mut at_inputs));
    for (gradient, input) in at_inputs.as_flattened_mut().iter_mut().zip(inputs.as_flattened()) {
        *gradient = if *input > 0.0 { *gradient } else { 0.0 };
    }
    at_inputs
}

fn weight_gradient<const N: usize>(inputs: ArrayView2<f32>, at_outputs: &Batch<N>, gradient: &mut Layer<N>) {
    let width = inputs.ncols();
    general_mat_mul(1.0, &inputs.t(), &aview2(at_outputs), 0.0, &mut aview_mut2(&mut gradient.0[..width]));
    let mut biases = [0.0; N];
    for row in at_outputs {
        biases.iter_mut().zip(row).for_each(|(sum, gradient)| *sum += gradient);
    }
    gradient.0[width] = biases;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::Ensemble;
    use crate::train::network::random_layer;
    use crate::train::rng::Rng;

    const INPUTS: usize = 5;

    fn weights(network: &mut Network) -> impl Iterator<Item = &mut f32> {
        let Network { first, second, last } = network;
        first.0.iter_mut().chain(&mut second.0).flatten().chain(last.0.iter_mut().flatten())
    }

    /// In double precision, so that a step can be too small to cross the kink of a ReLU.
    fn predict(weights: &[f64], inputs: &[f32; INPUTS]) -> Vec<f64> {
        let (mut values, mut rest) = (inputs.map(f64::from).to_vec(), weights);
        for (width, floor) in [(HIDDEN, 0.0), (HIDDEN, 0.0), (Offsets::default().len(), f64::MIN)] {
            values.push(1.0);
            let layer = rest.split_off(..values.len() * width).unwrap();
            let unit = |i| values.iter().enumerate().map(|(row, x)| x * layer[row * width + i]).sum::<f64>();
            values = (0..width).map(|i| unit(i).max(floor)).collect();
        }
        values
    }

    #[test]
    fn the_gradient_of_every_weight_matches_finite_differences() {
        let rng = &mut Rng::default();
        let (first, second) = (random_layer(INPUTS, rng), random_layer(HIDDEN, rng));
        let mut network = Network { first, second, last: random_layer(HIDDEN, rng) };
        let inputs: Batch<INPUTS> = std::array::from_fn(|_| std::array::from_fn(|_| rng.standardised()));
        let targets: [Offsets; BATCH] = std::array::from_fn(|_| std::array::from_fn(|_| rng.standardised()));

        let mut gradient = network.clone();
        let errors = |row: usize, outputs: &Offsets| std::array::from_fn(|i| outputs[i] - targets[row][i]);
        backpropagate(&network, aview2(&inputs), errors, &mut gradient);

        let exact: Vec<f64> = weights(&mut network).map(|weight| f64::from(*weight)).collect();
        let half_squared_error = |index: usize, step: f64| {
            let mut moved = exact.clone();
            moved[index] += step;
            let outputs = inputs.iter().flat_map(|row| predict(&moved, row));
            outputs.zip(targets.as_flattened()).map(|(o, t)| (o - f64::from(*t)).powi(2) / 2.0).sum::<f64>()
        };
        for (index, analytic) in weights(&mut gradient).enumerate() {
            let numeric = (half_squared_error(index, 1e-7) - half_squared_error(index, -1e-7)) / 2e-7;
            assert!(
                (numeric - f64::from(*analytic)).abs() < 1e-3,
                "weight {index}: {analytic}, not {numeric}"
            );
        }

        // The function that was differentiated is the one that forecasts use.
        let ensemble = Ensemble { norms: vec![(0.0, 1.0); INPUTS], networks: vec![network] };
        for (used, expected) in ensemble.predict(|| inputs[0]).into_iter().zip(predict(&exact, &inputs[0])) {
            assert!((f64::from(used) - expected).abs() < 1e-5);
        }
    }
}
