//! Fits networks by AdamW (Loshchilov and Hutter, 2019), on pinball loss and the mean's squared error.

use ndarray::linalg::general_mat_mul;
use ndarray::{aview_mut2, aview2};

use super::Dice;
use crate::network::{Committee, HIDDEN, Layer, Network, OUTPUTS, USUAL_QUANTILES, rectify};
use crate::quantiles::QUANTILES;

const BATCH: usize = 64;

type Batch<const N: usize> = [[f32; N]; BATCH];

/// An example as a network sees it.
pub(super) struct Lesson<const INPUTS: usize> {
    inputs: [f32; INPUTS],
    /// The outcome, and where zero and full output lie, in units of the likely error from the first guess.
    outcome: f32,
    bounds: [f32; 2],
    weight: f32,
    fold: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Course {
    /// Network `n` never sees fold `n % folds`.
    pub networks: usize,
    pub folds: usize,
    pub steps: usize,
    pub rate: f32,
    /// The share of each weight that a step removes, in units of the rate, with 4,000 hours of history.
    pub decay: f32,
    /// The noise added to inputs, in their standard deviations.
    pub noise: f32,
    /// The weight of the mean's squared error beside each quantile's pinball loss.
    pub mean_weight: f32,
}

impl Course {
    /// For a site with `hours` of history. The less it has, the less its networks may learn by heart.
    pub fn fitted_to(self, hours: f64) -> Self {
        let decay = self.decay * (4000.0 / hours.max(10.0)).powf(0.75) as f32;
        Self { steps: self.steps.min(4 * hours as usize), decay, ..self }
    }
}

pub(super) fn fit<const INPUTS: usize>(
    mut lessons: Vec<Lesson<INPUTS>>,
    course: Course,
) -> Committee<INPUTS> {
    let count = lessons.len().max(1) as f64;
    let (mut sums, mut total_weight) = ([(0.0, 0.0); INPUTS], 0.0);
    for lesson in &lessons {
        for (sum, input) in sums.iter_mut().zip(lesson.inputs.map(f64::from)) {
            *sum = (sum.0 + input / count, sum.1 + input * input / count);
        }
        total_weight += f64::from(lesson.weight);
    }
    let norms = sums.map(|(mean, square)| {
        let deviation = (square - mean * mean).max(0.0).sqrt();
        (mean as f32, if deviation > 1e-4 { 1.0 / deviation.max(0.02) as f32 } else { 0.0 })
    });
    let mut committee = Committee { norms: norms.to_vec(), networks: Vec::new() };
    for lesson in &mut lessons {
        lesson.inputs = committee.normalise(&lesson.inputs);
        lesson.weight *= (count / total_weight) as f32;
    }
    let mut dice = Dice::default();
    for n in 0..course.networks {
        let seen: Vec<_> = lessons.iter().filter(|lesson| lesson.fold != n % course.folds).collect();
        committee.networks.push(descend(&seen, course, &mut dice));
    }
    committee
}

/// Starts from answers of zero, and steps at a rate that falls to zero.
fn descend<const INPUTS: usize>(lessons: &[&Lesson<INPUTS>], course: Course, dice: &mut Dice) -> Network {
    let Course { steps, rate, decay, noise, .. } = course;
    // Uniform, with a standard deviation of 1.
    let mut random = || (12.0_f64.sqrt() * (dice.unit() - 0.5)) as f32;
    let jitter: Vec<f32> = (0..4096 + INPUTS).map(|_| noise * random()).collect();
    let mut layer = |inputs: usize| {
        Layer((0..=inputs).map(|_| std::array::from_fn(|_| random() / (inputs as f32).sqrt())).collect())
    };
    let mut network = Network {
        first: layer(INPUTS),
        second: layer(HIDDEN),
        last: Layer(vec![[0.0; OUTPUTS]; HIDDEN + 1]),
    };
    let (mut first, mut second, mut last) =
        (Moments::new(INPUTS), Moments::new(HIDDEN), Moments::new(HIDDEN));
    for step in (0..steps).take_while(|_| !lessons.is_empty()) {
        let batch: [_; BATCH] = std::array::from_fn(|_| lessons[dice.below(lessons.len())]);
        let mut inputs = batch.map(|lesson| lesson.inputs);
        for row in &mut inputs {
            row.iter_mut().zip(&jitter[dice.below(4096)..]).for_each(|(input, jitter)| *input += jitter);
        }
        let mut lower = forward(&network.first, &inputs);
        rectify(lower.as_flattened_mut());
        let mut upper = forward(&network.second, &lower);
        rectify(upper.as_flattened_mut());
        let shapes = forward(&network.last, &upper);
        let slopes = std::array::from_fn(|i| batch[i].slopes(&shapes[i], course.mean_weight));
        last.measure(&upper, &slopes);
        let slopes = back(&network.last, &upper, &slopes);
        second.measure(&lower, &slopes);
        first.measure(&inputs, &back(&network.second, &lower, &slopes));

        let rate = rate * (1.0 - step as f32 / steps as f32) * ((step + 1) as f32 / 50.0).min(1.0);
        first.step(&mut network.first, rate, decay);
        second.step(&mut network.second, rate, decay);
        last.step(&mut network.last, rate, decay);
    }
    network
}

impl<const INPUTS: usize> Lesson<INPUTS> {
    /// `guess`, its likely error `width`, and `outcome` are shares of capacity.
    pub fn new(
        inputs: [f32; INPUTS],
        (guess, width): (f64, f64),
        outcome: f64,
        weight: f64,
        fold: usize,
    ) -> Self {
        let [outcome, low, high] = [outcome.min(1.0), 0.0, 1.0].map(|value| ((value - guess) / width) as f32);
        Self { inputs, outcome, bounds: [low, high], weight: weight as f32, fold }
    }

    /// The slope of the loss at each output.
    fn slopes(&self, outputs: &[f32; OUTPUTS], mean_weight: f32) -> [f32; OUTPUTS] {
        let weight = self.weight;
        std::array::from_fn(|i| {
            let Some(level) = QUANTILES.get(i) else {
                return weight * mean_weight * (outputs[i] - self.outcome).clamp(-8.0, 8.0);
            };
            let quantile = USUAL_QUANTILES[i] as f32 + outputs[i];
            let slope = f32::from(quantile > self.outcome) - *level as f32;
            // Past a bound that the outcome is on, clipping has already made the quantile exact.
            let [low, high] = self.bounds;
            let is_exact =
                (quantile <= low && self.outcome <= low) || (quantile >= high && self.outcome >= high);
            if is_exact { 0.0 } else { weight * slope }
        })
    }
}

fn forward<const M: usize, const N: usize>(layer: &Layer<N>, inputs: &Batch<M>) -> Batch<N> {
    let mut outputs = [layer.0[M]; BATCH];
    general_mat_mul(1.0, &aview2(inputs), &aview2(&layer.0[..M]), 1.0, &mut aview_mut2(&mut outputs));
    outputs
}

/// The slopes before a rectified layer, from those after it.
fn back<const N: usize>(layer: &Layer<N>, inputs: &Batch<HIDDEN>, slopes: &Batch<N>) -> Batch<HIDDEN> {
    let mut before = [[0.0; HIDDEN]; BATCH];
    general_mat_mul(1.0, &aview2(slopes), &aview2(&layer.0[..HIDDEN]).t(), 0.0, &mut aview_mut2(&mut before));
    for (slope, input) in before.as_flattened_mut().iter_mut().zip(inputs.as_flattened()) {
        *slope = if *input > 0.0 { *slope } else { 0.0 };
    }
    before
}

/// One layer's gradient over the batch, and its running mean and mean square.
struct Moments<const N: usize> {
    gradient: Vec<[f32; N]>,
    mean: Vec<f32>,
    square: Vec<f32>,
}

impl<const N: usize> Moments<N> {
    fn new(inputs: usize) -> Self {
        let weights = (inputs + 1) * N;
        Self { gradient: vec![[0.0; N]; inputs + 1], mean: vec![0.0; weights], square: vec![0.0; weights] }
    }

    fn measure<const M: usize>(&mut self, inputs: &Batch<M>, slopes: &Batch<N>) {
        general_mat_mul(
            1.0,
            &aview2(inputs).t(),
            &aview2(slopes),
            0.0,
            &mut aview_mut2(&mut self.gradient[..M]),
        );
        self.gradient[M] = [0.0; N];
        for row in slopes {
            self.gradient[M].iter_mut().zip(row).for_each(|(sum, slope)| *sum += slope);
        }
    }

    fn step(&mut self, layer: &mut Layer<N>, rate: f32, decay: f32) {
        // Keeps an idle weight's moments out of the subnormal range, where arithmetic is slow.
        const TINY: f32 = 1e-12;
        let moments = self.gradient.as_flattened().iter().zip(&mut self.mean).zip(&mut self.square);
        for (weight, ((gradient, mean), square)) in layer.0.as_flattened_mut().iter_mut().zip(moments) {
            *mean = 0.9 * *mean + 0.1 * *gradient + TINY;
            *square = 0.99 * *square + 0.01 * *gradient * *gradient + TINY;
            *weight -= rate * (*mean / (square.sqrt() + 1e-3) + decay * *weight);
        }
    }
}
