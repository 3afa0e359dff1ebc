//! Fits the base model, and forecasts history with it out of fold.
//!
//! The correction must see errors as large as they will be in use, so each period is forecast by trees
//! and networks that never saw the block of days around it.

use std::collections::BTreeSet;

use super::blend::ErrorProducts;
use super::boost;
use super::data::{NEEDED_HOURS, TrainingData};
use super::gain::Gains;
use super::hindcast::{Hindcast, PastBaseline};
use super::network::{self, Hyperparameters, Label};
use super::rng::Rng;
use crate::base::model::{BaseModel, Member, blend, corrected, first_guess};
use crate::base::physical::{PeriodForecasts, PhysicalForecast};
use crate::baseline::{Baseline, error_scale};
use crate::time::HOUR_S;

/// Bounds the time that a fit takes, however long the history.
const MOST_SAMPLES: f64 = 25_000.0;
/// Periods with more of the plant forecast to cut out are not learned from: storms are applied after learning.
const LEAST_RUNNING: f64 = 0.9;
const FOLDS: usize = 4;
const HYPERPARAMETERS: Hyperparameters = Hyperparameters {
    networks: 2 * FOLDS,
    folds: FOLDS,
    steps: 500,
    learning_rate: 0.02,
    weight_decay: 0.2,
    input_noise: 0.15,
    mean_loss_weight: 0.5,
};

/// One weather model's forecast of one period in one vintage, and what came of it.
struct Sample<'a> {
    /// Among [`Hindcast::periods`].
    index: usize,
    forecast: &'a PhysicalForecast,
    start: i64,
    fold: usize,
    outcome: Option<f64>,
    /// In hours of history. Zero if it was not drawn for training.
    weight: f64,
}

/// One weather model's baseline for each of [`Hindcast::periods`] that it covers.
type OutOfFold = Vec<Option<Baseline>>;

/// The model fitted on everything, and every past vintage out of fold.
pub(super) fn fit(data: &TrainingData, hindcast: &Hindcast) -> (BaseModel, Vec<PastBaseline>) {
    let kind = data.site.kind();
    let names: BTreeSet<_> = hindcast.periods().flat_map(|p| &p.by_model).map(|(name, _)| *name).collect();
    let (mut members, out_of_fold): (Vec<_>, Vec<_>) =
        names.into_iter().filter_map(|name| fit_member(data, hindcast, name)).unzip();
    for (member, weight) in members.iter_mut().zip(blend_weights(data, hindcast, &out_of_fold)) {
        member.weight = weight;
    }
    let mut index = 0;
    let baselines = hindcast.baselines(i64::MIN, |forecasts| {
        let baseline = blend(&forecasts.by_model, kind, |name, _| {
            let member = members.iter().position(|member| member.weather_model == name)?;
            Some((members[member].weight, out_of_fold[member][index]?))
        });
        index += 1;
        baseline
    });
    (BaseModel { kind, members }, baselines)
}

/// `None` if the weather model `name` has too little history.
fn fit_member(data: &TrainingData, hindcast: &Hindcast, name: &str) -> Option<(Member, OutOfFold)> {
    let (samples, hours) = samples(data, hindcast, name);
    if hours < NEEDED_HOURS {
        return None;
    }
    let gains = if data.site.kind().tuning().tracks_gain {
        Gains::measure(samples.iter().filter_map(|s| Some((s.start, s.forecast.power, s.outcome?))))
    } else {
        Gains::default()
    };
    let labelled = || {
        let drawn = samples.iter().filter(|s| s.weight > 0.0);
        drawn.filter_map(|s| Some((s, first_guess(s.forecast, gains.known_at(s.start)), s.outcome?)))
    };
    let fit_trees = |held_out: Option<usize>| {
        let rows =
            labelled().filter(|(s, ..)| Some(s.fold) != held_out).map(|(s, guess, outcome)| boost::Row {
                features: &s.forecast.features,
                label: ((outcome - guess.value) / error_scale(s.forecast.power.clear)) as f32,
                weight: s.weight as f32,
            });
        let seed = held_out.unwrap_or(FOLDS) as u64;
        boost::fit(&rows.collect::<Vec<_>>(), seed)
    };
    let for_networks = labelled().map(|(s, guess, outcome)| network::Sample {
        inputs: s.forecast.features,
        label: Label::new(guess, outcome, s.weight),
        fold: s.fold,
    });
    let ensemble = network::fit(for_networks.collect(), &HYPERPARAMETERS.for_history(hours));

    let by_fold: Vec<_> =
        (0..FOLDS).map(|fold| (fit_trees(Some(fold)), ensemble.out_of_fold(fold, FOLDS))).collect();
    let mut out_of_fold = vec![None; hindcast.periods().count()];
    for sample in &samples {
        let (trees, ensemble) = &by_fold[sample.fold];
        out_of_fold[sample.index] =
            Some(corrected(sample.forecast, gains.known_at(sample.start), trees, ensemble));
    }
    let trees = fit_trees(None);
    let member =
        Member { weather_model: name.to_owned(), weight: 1.0, gain: gains.latest(), trees, ensemble };
    Some((member, out_of_fold))
}

/// Every forecast of a period with daylight by the weather model `name`, and the hours that have an outcome.
fn samples<'a>(data: &TrainingData, hindcast: &'a Hindcast, name: &str) -> (Vec<Sample<'a>>, f64) {
    let samples =
        hindcast.periods().enumerate().filter_map(|(index, PeriodForecasts { period, by_model })| {
            let (_, forecast) = by_model.iter().find(|(model, f)| *model == name && f.power.clear > 0.0)?;
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            let outcome = data.outcome(start, end).filter(|_| forecast.power.running > LEAST_RUNNING);
            let weight = data.weight(end) * error_scale(forecast.power.clear);
            Some(Sample { index, forecast, start, fold: data.fold(end, FOLDS), outcome, weight })
        });
    let mut samples: Vec<_> = samples.collect();
    let labelled = || samples.iter().filter(|sample| sample.outcome.is_some());
    let period_h = data.market.period_length().as_seconds_f64() / HOUR_S as f64;
    let hours = labelled().map(|sample| sample.start).collect::<BTreeSet<_>>().len() as f64 * period_h;
    // A period is in several vintages. Draw some, and weight them so that each hour counts once.
    let count = labelled().count() as f64;
    let drawn_share = (MOST_SAMPLES / count).min(1.0);
    let mut rng = Rng::default();
    for sample in &mut samples {
        sample.weight *= if rng.uniform() < drawn_share { hours / (count * drawn_share) } else { 0.0 };
    }
    (samples, hours)
}

/// The weights whose blend has the least squared error over the periods that every model covers.
fn blend_weights(data: &TrainingData, hindcast: &Hindcast, by_model: &[OutOfFold]) -> Vec<f64> {
    let mut products = ErrorProducts::new(by_model.len());
    if by_model.len() > 1 {
        for (index, PeriodForecasts { period, .. }) in hindcast.periods().enumerate() {
            let (start, end) = (period.start.timestamp(), period.end.timestamp());
            let Some(outcome) = data.outcome(start, end) else { continue };
            let errors = by_model.iter().map(|baselines| Some(baselines[index]?.base - outcome));
            if let Some(errors) = errors.collect::<Option<Vec<_>>>() {
                products.add(&errors, data.weight(end));
            }
        }
    }
    products.best_weights()
}
