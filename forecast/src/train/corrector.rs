//! Fits the corrector of one source of baseline: its linear model, then its networks, then its calibration.

use super::calibrate::{self, Checked, HeldOutSample};
use super::data::TrainingData;
use super::hindcast::PastBaseline;
use super::linear;
use super::network::{self, Hyperparameters, Label};
use super::rng::Rng;
use super::samples::{self, Issue, Sample};
use crate::baseline::floored;
use crate::correction::corrector::{Corrector, Source};
use crate::math::share;

/// These bound the time that a fit takes, however long the history.
const MOST_ISSUES: f64 = 25_000.0;
const MOST_SAMPLES: f64 = 80_000.0;
/// With fewer samples outside the first fold, the untrained corrector stays.
const LEAST_SAMPLES: usize = 100;
const FOLDS: usize = 6;
const HYPERPARAMETERS: Hyperparameters = Hyperparameters {
    networks: 3,
    folds: FOLDS,
    steps: 2000,
    learning_rate: 0.005,
    weight_decay: 0.15,
    input_noise: 0.12,
    mean_loss_weight: 0.1,
};

pub(super) struct FittedCorrector {
    pub corrector: Corrector,
    /// Fitted without the first fold, which has the last block of history.
    pub for_validation: Corrector,
}

/// `None` if `baselines` cover too few outcomes. `effort`, up to 1, scales samples, networks and steps.
pub(super) fn fit(
    data: &TrainingData,
    baselines: &[PastBaseline],
    source: Source,
    effort: f64,
) -> Option<FittedCorrector> {
    let mut rng = Rng::default();
    let drawn_share = (effort * MOST_ISSUES / data.readings.len() as f64).min(1.0);
    let times = data.readings.iter().map(|reading| reading.end).filter(|_| rng.uniform() < drawn_share);
    let issues: Vec<_> = times.filter_map(|at| Issue::new(data, baselines, at)).collect();
    let samples = samples::draw(data, &issues, (effort * MOST_SAMPLES) as usize);
    let fold = |sample: &Sample| data.fold(sample.end, FOLDS);
    let outside_first_fold: Vec<_> = samples.iter().filter(|sample| fold(sample) != 0).collect();
    if outside_first_fold.len() < LEAST_SAMPLES {
        return None;
    }
    // The baselines may cover only part of the history.
    let hours = data.usable_hours * share(issues.len() as f64, drawn_share * data.readings.len() as f64);
    let mut corrector = linear::fit(data, &samples.iter().collect::<Vec<_>>(), source);

    let for_networks = samples.iter().map(|sample| {
        let linear = corrector.linear(&sample.target);
        let label = Label::new(linear.point, sample.outcome, loss_weight(data, sample));
        network::Sample { inputs: linear.network_inputs(&sample.target).to_vec(), label, fold: fold(sample) }
    });
    let scaled = |count: usize| (effort * count as f64).ceil() as usize;
    let (networks, steps) = (scaled(HYPERPARAMETERS.networks), scaled(HYPERPARAMETERS.steps));
    let hyperparameters = Hyperparameters { networks, steps, ..HYPERPARAMETERS }.for_history(hours);
    let ensemble = network::fit(for_networks.collect(), &hyperparameters);

    // There are fewer networks than folds, so only the first folds were held out from one.
    let by_fold: Vec<_> = (0..networks).map(|fold| ensemble.out_of_fold(fold, FOLDS)).collect();
    let held_out = samples.iter().filter_map(|sample| {
        let ensemble = by_fold.get(fold(sample))?;
        let linear = corrector.linear(&sample.target);
        let offsets = ensemble.predict(|| linear.network_inputs(&sample.target));
        Some(HeldOutSample { sample, linear, offsets, loss_weight: loss_weight(data, sample) })
    });
    let mut held_out: Vec<_> = held_out.collect();
    let shrinkage = calibrate::shrinkage(&corrector, &held_out);
    held_out.iter_mut().flat_map(|sample| &mut sample.offsets).for_each(|offset| *offset *= shrinkage);
    let held_out_hours = hours * share(held_out.len() as f64, samples.len() as f64);
    let checked = held_out.iter().map(|HeldOutSample { sample, linear, offsets, .. }| {
        Checked::new(data, sample, corrector.distribution(&sample.target, linear, offsets).quantiles)
    });
    corrector.held_out_shifts = calibrate::held_out_shifts(&checked.collect::<Vec<_>>(), held_out_hours);
    corrector.widening = calibrate::widening(data, held_out_hours);
    corrector.ensemble = ensemble.scaled(shrinkage);

    let for_validation = Corrector {
        weights: linear::fit(data, &outside_first_fold, source).weights,
        ensemble: corrector.ensemble.out_of_fold(0, FOLDS),
        ..corrector
    };
    Some(FittedCorrector { corrector, for_validation })
}

/// The networks' loss is in units of the expected error. Multiplying by the baseline's spread makes it a loss in
/// power, except that short leads, whose errors are small, count as much as long ones.
fn loss_weight(data: &TrainingData, sample: &Sample) -> f64 {
    data.weight(sample.end) * floored(sample.target.baseline.spread)
}
