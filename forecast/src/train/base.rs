//! Fits the base model, and forecasts history with it out of fold.
//!
//! The correction must see errors as large as they will be in use, so each period is forecast by trees
//! and networks that never saw the block of days around it.

use std::collections::BTreeSet;

use super::blend::ErrorProducts;
use super::data::TrainingData;
use super::hindcast::{Hindcast, PastBaseline};
use super::member::{self, FOLDS, OutOfFold};
use super::network::{self, Hyperparameters, Label};
use super::peers::PeerHistory;
use super::rng::Rng;
use crate::base::model::{BaseModel, Member};
use crate::base::physical::PeriodForecasts;
use crate::base::stack::Blend;
use crate::baseline::floored;
use crate::network::Ensemble;

const MOST_STACK_SAMPLES: usize = 15_000;
/// With less history than this, the weather models are only averaged.
const LEAST_STACK_HOURS: f64 = 300.0;
/// Each weather model is withheld from this share of the stack's samples, so that it learns to do without one.
const WITHHELD_SHARE: f64 = 0.08;
const STACK: Hyperparameters = Hyperparameters {
    networks: FOLDS,
    folds: FOLDS,
    steps: 400,
    learning_rate: 0.01,
    weight_decay: 0.4,
    input_noise: 0.1,
    mean_loss_weight: 0.5,
};

/// The model fitted on everything, and every past vintage out of fold.
pub(super) fn fit(
    data: &TrainingData,
    hindcast: &Hindcast,
    peers: &[PeerHistory],
) -> (BaseModel, Vec<PastBaseline>) {
    let kind = data.site.kind();
    let periods = hindcast.periods().chain(peers.iter().flat_map(|peer| peer.hindcast.periods()));
    let names: BTreeSet<_> = periods.flat_map(|p| &p.by_model).map(|(name, _)| *name).collect();
    let (mut members, out_of_fold): (Vec<_>, Vec<_>) =
        names.into_iter().filter_map(|name| member::fit(data, hindcast, peers, name)).unzip();
    for (member, weight) in members.iter_mut().zip(blend_weights(data, hindcast, &out_of_fold)) {
        member.weight = weight;
    }
    let stack = fit_stack(data, hindcast, &members, &out_of_fold);
    let by_fold: Vec<_> = (0..FOLDS).map(|fold| stack.out_of_fold(fold, FOLDS)).collect();
    let mut index = 0;
    let baselines = hindcast.baselines(i64::MIN, |forecasts| {
        let blend = Blend::new(forecasts, kind, &members, |member, _| out_of_fold[member][index]);
        index += 1;
        blend.stacked(&by_fold[data.fold(forecasts.period.end.timestamp(), FOLDS)])
    });
    (BaseModel { kind, members, stack, ..BaseModel::default() }, baselines)
}

fn fit_stack(
    data: &TrainingData,
    hindcast: &Hindcast,
    members: &[Member],
    out_of_fold: &[OutOfFold],
) -> Ensemble {
    if members.len() < 2 {
        return Ensemble::default();
    }
    let (mut rng, periods) = (Rng::default(), hindcast.periods().count());
    let drawn_share = (MOST_STACK_SAMPLES as f64 / periods as f64).min(1.0);
    let mut starts = BTreeSet::new();
    let samples = hindcast.periods().enumerate().filter_map(|(index, forecasts)| {
        let (start, end) = (forecasts.period.start.timestamp(), forecasts.period.end.timestamp());
        let outcome = data.outcome(start, end)?;
        if out_of_fold.iter().filter(|member| member[index].is_some()).count() > 1 {
            starts.insert(start);
        }
        if rng.uniform() >= drawn_share {
            return None;
        }
        let learned =
            |member: usize, _: &_| out_of_fold[member][index].filter(|_| rng.uniform() > WITHHELD_SHARE);
        let (point, inputs) = Blend::new(forecasts, data.site.kind(), members, learned).for_networks()?;
        let label = Label::new(point, outcome, data.weight(end) * floored(point.expected_error));
        Some(network::Sample { inputs, label, fold: data.fold(end, FOLDS) })
    });
    let samples = samples.collect();
    let hours = starts.len() as f64 * data.period_h();
    if hours < LEAST_STACK_HOURS {
        Ensemble::default()
    } else {
        network::fit(samples, &STACK.for_history(hours))
    }
}

/// The weights whose blend has the least squared error over the periods that every model covers.
fn blend_weights(data: &TrainingData, hindcast: &Hindcast, by_model: &[OutOfFold]) -> Vec<f64> {
    let mut products = ErrorProducts::new(by_model.len());
    if by_model.len() > 1 {
        for (index, PeriodForecasts { period, .. }) in hindcast.periods().enumerate() {
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            let Some(outcome) = data.outcome(start, end) else { continue };
            let errors = by_model.iter().map(|learned| Some(learned[index]?.mean - outcome));
            if let Some(errors) = errors.collect::<Option<Vec<_>>>() {
                products.add(&errors, data.weight(end));
            }
        }
    }
    products.best_weights()
}
