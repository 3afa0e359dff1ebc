//! Fits one weather model's trees and networks.

use std::collections::BTreeSet;

use super::data::{NEEDED_HOURS, TrainingData};
use super::gain::Gains;
use super::hindcast::Hindcast;
use super::network::{self, Hyperparameters, Label};
use super::peers::PeerHistory;
use super::rng::Rng;
use super::{boost, further};
use crate::base::features::SEASON;
use crate::base::further::{FurtherInput, all_features};
use crate::base::model::{Member, WithoutFurther, corrected, first_guess};
use crate::base::physical::{PeriodForecasts, PhysicalForecast};
use crate::base::stack::Learned;
use crate::baseline::error_scale;
use crate::math::share;
use crate::quantiles::{Q10, Q90};

pub(super) const FOLDS: usize = 4;
/// Bounds the time that a fit takes, however long the history.
const MOST_SAMPLES: f64 = 25_000.0;
/// The same for trees, in samples times features. Those that only forecast a held-out fold make do with less.
const MOST_TREE_VALUES: f64 = 1e6;
const MOST_FOLD_TREE_VALUES: f64 = 4e5;
/// Periods with more of the plant forecast to cut out are not learned from: storms are applied after learning.
const LEAST_RUNNING: f64 = 0.9;
/// With less history than a year of these, the season would stand for whatever changed over time.
const LEAST_SEASON_HOURS: f64 = 8400.0;
/// These shares of the samples lack every further field, and about half of them.
const WITHHELD_ALL: f64 = 0.08;
const WITHHELD_SOME: f64 = 0.08;
/// What the loss of all further fields costs is measured on this many samples.
const MOST_CHECKED: usize = 2000;
const HYPERPARAMETERS: Hyperparameters = Hyperparameters {
    networks: 2 * FOLDS,
    folds: FOLDS,
    steps: 800,
    learning_rate: 0.02,
    weight_decay: 0.2,
    input_noise: 0.08,
    mean_loss_weight: 0.2,
};

/// The member's forecast of each of [`Hindcast::periods`] that it covers.
pub(super) type OutOfFold = Vec<Option<Learned>>;

/// One weather model's forecast of one period in one vintage, and what came of it.
struct Sample<'a> {
    /// Among [`Hindcast::periods`].
    index: usize,
    forecast: &'a PhysicalForecast,
    start: i64,
    end: i64,
    outcome: Option<f64>,
    /// In hours of history. Zero if it was not drawn for training.
    weight: f64,
}

/// One site's samples.
struct Samples<'a> {
    all: Vec<Sample<'a>>,
    /// Those that have an outcome.
    hours: f64,
    gains: Gains,
}

/// A sample as the trees and networks get it.
struct Labelled {
    for_networks: network::Sample,
    /// The first guess's error, in units of [`error_scale`].
    error: f32,
}

/// `None` if the weather model `name` has too little history, at the site and its peers together.
pub(super) fn fit(
    data: &TrainingData,
    hindcast: &Hindcast,
    peers: &[PeerHistory],
    name: &str,
) -> Option<(Member, OutOfFold)> {
    let own = Samples::new(data, hindcast, name, MOST_SAMPLES);
    let each = MOST_SAMPLES / 2.0 / peers.len() as f64;
    let of_peers: Vec<_> =
        peers.iter().map(|peer| Samples::new(&peer.data, &peer.hindcast, name, each)).collect();
    let peer_hours: f64 = of_peers.iter().map(|samples| samples.hours).sum();
    let borrowed_hours = peer_hours.min(super::peers::worth_hours(own.hours));
    let hours = own.hours + borrowed_hours;
    if hours < NEEDED_HOURS {
        return None;
    }
    let further = further::choose(&own.for_choice(data), own.hours);
    let mut labelled = own.labelled(data, &further, 1.0);
    for samples in &of_peers {
        labelled.extend(samples.labelled(data, &further, share(borrowed_hours, peer_hours)));
    }

    let fit_trees = |held_out: Option<usize>| {
        let seen = labelled.iter().filter(|sample| Some(sample.for_networks.fold) != held_out);
        let values: usize = labelled.iter().map(|sample| sample.for_networks.inputs.len()).sum();
        let most = if held_out.is_some() { MOST_FOLD_TREE_VALUES } else { MOST_TREE_VALUES };
        let (drawn_share, mut rng) = ((most / values as f64).min(1.0), Rng::default());
        let rows =
            seen.filter(|_| rng.uniform() < drawn_share).map(|Labelled { for_networks, error }| boost::Row {
                features: &for_networks.inputs,
                label: *error,
                weight: for_networks.label.weight / drawn_share as f32,
            });
        boost::fit(&rows.collect::<Vec<_>>(), held_out.unwrap_or(FOLDS) as u64)
    };
    let trees_by_fold: Vec<_> = (0..FOLDS).map(|fold| fit_trees(Some(fold))).collect();
    let trees = fit_trees(None);
    let for_networks = labelled.into_iter().map(|sample| sample.for_networks).collect();
    let ensemble = network::fit(for_networks, &HYPERPARAMETERS.for_history(hours));

    let by_fold: Vec<_> = (0..FOLDS).map(|fold| ensemble.out_of_fold(fold, FOLDS)).collect();
    let held_out = |Sample { forecast, start, end, .. }: &Sample, is_withheld: bool| {
        let (fold, features) = (data.fold(*end, FOLDS), all_features(&further, forecast, || is_withheld));
        corrected(forecast, &features, own.gains.known_at(*start), &trees_by_fold[fold], &by_fold[fold])
    };
    let mut out_of_fold = vec![None; hindcast.periods().count()];
    own.all.iter().for_each(|sample| out_of_fold[sample.index] = Some(held_out(sample, false)));
    let checked = own.drawn().step_by(own.drawn().count() / MOST_CHECKED + 1).filter(|_| !further.is_empty());
    let without_further =
        without_further(checked.map(|(s, outcome)| (outcome, [false, true].map(|all| held_out(s, all)))));
    let (weather_model, gain) = (name.to_owned(), own.gains.latest());
    Some((
        Member { weather_model, weight: 1.0, gain, trees, ensemble, further, without_further },
        out_of_fold,
    ))
}

/// From outcomes, each with its forecast with the further fields and without them.
fn without_further(checked: impl Iterator<Item = (f64, [Learned; 2])>) -> WithoutFurther {
    let (mut errors, mut bands) = ([0.0; 2], [0.0; 2]);
    for (outcome, forecasts) in checked {
        errors = [0, 1].map(|i| errors[i] + (forecasts[i].mean - outcome).abs());
        bands = [0, 1].map(|i| bands[i] + forecasts[i].quantiles[Q90] - forecasts[i].quantiles[Q10]);
    }
    let growth = share(errors[1], errors[0]).max(1.0);
    WithoutFurther { widening: share(growth * bands[0], bands[1]).max(1.0), lost_gain: 1.0 - growth.powi(-2) }
}

impl<'a> Samples<'a> {
    /// Every forecast of a period with daylight by the weather model `name`, of which about `most` are drawn.
    fn new(data: &TrainingData, hindcast: &'a Hindcast, name: &str, most: f64) -> Self {
        let all =
            hindcast.periods().enumerate().filter_map(|(index, PeriodForecasts { period, by_model })| {
                let (_, forecast) =
                    by_model.iter().find(|(model, f)| *model == name && f.power.clear > 0.0)?;
                let (start, end) = (period.start.timestamp(), period.end.timestamp());
                let outcome = data.outcome(start, end).filter(|_| forecast.power.running > LEAST_RUNNING);
                let weight = data.weight(end) * error_scale(forecast.power.clear);
                Some(Sample { index, forecast, start, end, outcome, weight })
            });
        let mut all: Vec<_> = all.collect();
        let measured = || all.iter().filter_map(|s| Some((s.start, s.forecast.power, s.outcome?)));
        let hours =
            measured().map(|(start, ..)| start).collect::<BTreeSet<_>>().len() as f64 * data.period_h();
        let gains =
            if data.site.kind().tuning().tracks_gain { Gains::measure(measured()) } else { Gains::default() };
        // A period is in several vintages. Draw some, and weight them so that each hour counts once.
        let count = measured().count() as f64;
        let drawn_share = (most / count).min(1.0);
        let mut rng = Rng::default();
        for sample in &mut all {
            sample.weight *= if rng.uniform() < drawn_share { hours / (count * drawn_share) } else { 0.0 };
        }
        Self { all, hours, gains }
    }

    fn drawn(&self) -> impl Iterator<Item = (&Sample<'a>, f64)> {
        self.all
            .iter()
            .filter(|sample| sample.weight > 0.0)
            .filter_map(|sample| Some((sample, sample.outcome?)))
    }

    fn for_choice(&self, data: &TrainingData) -> Vec<further::Row<'a>> {
        let rows = self.drawn().map(|(Sample { forecast, start, .. }, outcome)| {
            let guess = first_guess(forecast, self.gains.known_at(*start)).value;
            let sensitivity = (data.site.kind().tuning().physical_spread)(guess, forecast.power.clear);
            further::Row { forecast, error: outcome - guess, sensitivity }
        });
        rows.collect()
    }

    /// In the folds of `data`, which are by time, so that a peer's day is held out with the site's own.
    fn labelled(&self, data: &TrainingData, further: &[FurtherInput], weight: f64) -> Vec<Labelled> {
        let mut rng = Rng::default();
        let learns_season =
            data.site.kind().tuning().learns_season && data.usable_hours >= LEAST_SEASON_HOURS;
        let labelled = self.drawn().map(|(sample, outcome)| {
            let guess = first_guess(sample.forecast, self.gains.known_at(sample.start));
            let withheld_share = match rng.uniform() {
                draw if draw < WITHHELD_ALL => 1.0,
                draw if draw < WITHHELD_ALL + WITHHELD_SOME => 0.5,
                _ => 0.0,
            };
            let mut inputs = all_features(further, sample.forecast, || {
                withheld_share > 0.0 && rng.uniform() < withheld_share
            });
            // Trees and networks ignore a feature that was constant.
            if !learns_season {
                inputs[SEASON].fill(0.0);
            }
            let label = Label::new(guess, outcome, weight * sample.weight);
            Labelled {
                for_networks: network::Sample { inputs, label, fold: data.fold(sample.end, FOLDS) },
                error: ((outcome - guess.value) / error_scale(sample.forecast.power.clear)) as f32,
            }
        });
        labelled.collect()
    }
}
