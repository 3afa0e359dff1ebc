//! Fits the network by AdamW (Loshchilov and Hutter, 2019), on pinball loss and the mean's squared error.

use super::Dice;
use super::examples::Example;
use super::record::Record;
use crate::QUANTILES;
use crate::correction::network::{HIDDEN, INPUTS, Layer, Network, OUTPUTS, rectify};
use crate::correction::{Stage, USUAL_QUANTILES};

const BATCH: usize = 64;

/// An example as the network sees it. All but `inputs` are in units of the case's width, from its point.
pub(super) struct Lesson {
    inputs: [f32; INPUTS],
    outcome: f32,
    /// Where zero and full output lie.
    bounds: [f32; 2],
    weight: f32,
}

pub(super) fn lessons(record: &Record, stage: &Stage, examples: &[&Example]) -> Vec<Lesson> {
    let lesson = |Example { case, outcome, end }: &Example| {
        let (persistence, bias) = stage.linear(case);
        let (point, width) = (case.level.base + persistence + bias, case.width());
        let [outcome, low, high] = [outcome.min(1.0), 0.0, 1.0].map(|value| ((value - point) / width) as f32);
        // The loss is in power, but short leads count as much as long ones.
        let weight = (record.weight(*end) * (case.level.spread + 0.02)) as f32;
        Lesson { inputs: case.inputs(point), outcome, bounds: [low, high], weight }
    };
    examples.iter().map(|example| lesson(example)).collect()
}

/// A network whose outputs are all zero, which leaves the default distribution as it is.
pub(super) fn untrained(lessons: &[Lesson]) -> Network {
    let count = lessons.len().max(1) as f64;
    let norms = std::array::from_fn(|input| {
        let values = || lessons.iter().map(|lesson| f64::from(lesson.inputs[input]));
        let mean = values().sum::<f64>() / count;
        let deviation = (values().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        (mean as f32, if deviation > 1e-4 { 1.0 / deviation.max(0.02) as f32 } else { 0.0 })
    });
    let mut dice = Dice(0);
    let init = 1.0;
    let mut random = |inputs: usize| {
        let reach = init * (3.0 / inputs as f64).sqrt();
        Layer(
            (0..=inputs)
                .map(|_| std::array::from_fn(|_| (reach * (2.0 * dice.unit() - 1.0)) as f32))
                .collect(),
        )
    };
    Network {
        norms,
        first: random(INPUTS),
        second: random(HIDDEN),
        last: Layer(vec![[0.0; OUTPUTS]; HIDDEN + 1]),
    }
}

/// Takes `steps` steps, at a rate that falls from `rate` to zero.
pub(super) fn descend(network: &mut Network, lessons: &[Lesson], steps: usize, rate: f32, decay: f32) {
    let mean_weight =
        lessons.iter().map(|lesson| f64::from(lesson.weight)).sum::<f64>() / lessons.len() as f64;
    let mut first = Moments::new(INPUTS);
    let mut second = Moments::new(HIDDEN);
    let mut last = Moments::new(HIDDEN);
    let mut dice = Dice(1);
    let noise = 0.15;
    let jitter: Vec<f32> =
        (0..4096 + INPUTS).map(|_| noise * 1.732 * (2.0 * dice.unit() as f32 - 1.0)).collect();
    for step in (0..steps).take_while(|_| !lessons.is_empty()) {
        for _ in 0..BATCH {
            let lesson = &lessons[dice.below(lessons.len())];
            let mut inputs = network.normalise(&lesson.inputs);
            inputs.iter_mut().zip(&jitter[dice.below(4096)..]).for_each(|(input, jitter)| *input += jitter);
            let lower = rectify(network.first.apply(&inputs));
            let upper = rectify(network.second.apply(&lower));
            let slopes = lesson.slopes(&network.last.apply(&upper), lesson.weight / mean_weight as f32);
            last.add(&upper, &slopes);
            let slopes = back(&network.last, &upper, &slopes);
            second.add(&lower, &slopes);
            first.add(&inputs, &back(&network.second, &lower, &slopes));
        }
        let rate = rate * (1.0 - step as f32 / steps as f32) * ((step + 1) as f32 / 50.0).min(1.0);
        first.step(&mut network.first, rate, decay);
        second.step(&mut network.second, rate, decay);
        last.step(&mut network.last, rate, decay);
    }
}

impl Lesson {
    /// The slope of the loss at each output.
    fn slopes(&self, outputs: &[f32; OUTPUTS], weight: f32) -> [f32; OUTPUTS] {
        std::array::from_fn(|i| {
            let Some(level) = QUANTILES.get(i) else {
                return weight * 0.2 * (outputs[i] - self.outcome).clamp(-8.0, 8.0);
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

/// The slopes before a rectified layer, from those after it.
fn back<const N: usize>(layer: &Layer<N>, inputs: &[f32; HIDDEN], slopes: &[f32; N]) -> [f32; HIDDEN] {
    let mut before = [0.0; HIDDEN];
    for ((before, weights), input) in before.iter_mut().zip(&layer.0).zip(inputs) {
        // Four running sums, which the compiler keeps in one register.
        let mut sums = [0.0; 4];
        for (weights, slopes) in weights.as_chunks::<4>().0.iter().zip(slopes.as_chunks::<4>().0) {
            sums = std::array::from_fn(|lane| sums[lane] + weights[lane] * slopes[lane]);
        }
        *before = f32::from(*input > 0.0) * ((sums[0] + sums[2]) + (sums[1] + sums[3]));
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

    fn add<const M: usize>(&mut self, inputs: &[f32; M], slopes: &[f32; N]) {
        for (row, input) in self.gradient.iter_mut().zip(inputs) {
            *row = std::array::from_fn(|i| row[i] + input * slopes[i]);
        }
        self.gradient[M] = std::array::from_fn(|i| self.gradient[M][i] + slopes[i]);
    }

    fn step(&mut self, layer: &mut Layer<N>, rate: f32, decay: f32) {
        // Keeps an idle weight's moments out of the subnormal range, where arithmetic is slow.
        const TINY: f32 = 1e-12;
        let moments = self.gradient.as_flattened_mut().iter_mut().zip(&mut self.mean).zip(&mut self.square);
        for (weight, ((gradient, mean), square)) in layer.0.as_flattened_mut().iter_mut().zip(moments) {
            *mean = 0.9 * *mean + 0.1 * *gradient + TINY;
            *square = 0.99 * *square + 0.01 * *gradient * *gradient + TINY;
            *weight -= rate * (*mean / (square.sqrt() + 1e-3) + decay * *weight);
            *gradient = 0.0;
        }
    }
}
