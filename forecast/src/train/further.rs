//! Chooses the further weather fields that help a site, its neighbours' among them, by forward selection: the
//! field that explains most of the remaining error is taken, until none explains more than chance would.

use std::collections::BTreeSet;
use std::sync::Arc;

use linfa_linalg::cholesky::SolveC;
use ndarray::{Array1, Array2, Axis};

use crate::base::features;
use crate::base::further::{FurtherInput, Transform, WINDOWS, Window};
use crate::base::physical::PhysicalForecast;
use crate::math::share;
use crate::weather::further::split_name;

/// These bound the time that a choice takes, and the size of a model.
const MOST_ROWS: usize = 5000;
const MOST_CANDIDATES: usize = 160;
const MOST_INPUTS: usize = 12;
/// A field with fewer hours than this beside measured output is not considered.
const LEAST_HOURS: f64 = 150.0;
/// Errors of weather last about this long, so hours are not independent observations.
const INDEPENDENT_H: f64 = 6.0;
/// The ridge penalty: as if the fields had been useless in this many observations.
const PRIOR_OBSERVATIONS: f64 = 100.0;
/// A useless field explains about this many observations' worth of squared error.
const BY_CHANCE: f64 = 2.0;
/// A value is believed up to this share of its field's range past that range.
const PLAUSIBLE_MARGIN: f64 = 1.0;
/// A field whose skewness is above this is replaced by its square root.
const MOST_SKEWNESS: f64 = 2.0;
/// For each row, on standardised features. It keeps collinear ones solvable.
const OWN_PENALTY: f64 = 1e-3;
/// A feature that varies less than the first is constant, and one that varies less than the second is not magnified further.
const CONSTANT_DEVIATION: f64 = 1e-3;
const LEAST_DEVIATION: f64 = 0.02;
/// The season is left out, as it would be carried on past the end of a short history.
const REGRESSORS: usize = features::SEASON.start;
/// A surprise smaller than this share of its field's deviation is rounding, and is not magnified further.
const LEAST_SURPRISE: f64 = 0.05;

pub(super) struct Row<'a> {
    pub forecast: &'a PhysicalForecast,
    /// Of the first guess.
    pub error: f64,
    /// How much a change in the weather changes power here.
    pub sensitivity: f64,
}

/// `rows` cover `hours` of history.
pub(super) fn choose(rows: &[Row], hours: f64) -> Vec<FurtherInput> {
    let rows: Vec<_> = rows.iter().step_by(rows.len().div_ceil(MOST_ROWS).max(1)).collect();
    let mut merged: Vec<_> = rows.iter().map(|row| &row.forecast.further).collect();
    merged.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let names: BTreeSet<&str> = merged.iter().flat_map(|m| m.fields.keys()).map(|name| &**name).collect();
    if names.is_empty() {
        return Vec::new();
    }
    let has_sky = merged.iter().any(|merged| !merged.clear_ghi_wm2.is_empty());
    let own = OwnFeatures::new(&rows);
    let least_rows = (rows.len() as f64 * share(LEAST_HOURS, hours)).ceil() as usize;
    let candidates = names.into_iter().flat_map(|name| {
        let may_follow_sun = has_sky && split_name(name).0.ends_with("_wm2");
        let transforms = [Some(Transform::None), may_follow_sun.then_some(Transform::PerClearSky)];
        transforms.into_iter().flatten().map(move |transform| (name, transform))
    });
    let candidates: Vec<_> = candidates
        .filter_map(|(name, transform)| Candidate::new(name, transform, &rows, &own, least_rows))
        .take(MOST_CANDIDATES)
        .collect();

    let errors = Array2::from_shape_fn((rows.len(), 1), |(row, _)| rows[row].error);
    let Some(explained) = regress(&own.design, &own.gram, &errors) else { return Vec::new() };
    let errors = (errors - own.design.dot(&explained)).remove_axis(Axis(1));
    let surprises = Array2::from_shape_fn((rows.len(), WINDOWS * candidates.len()), |(row, column)| {
        rows[row].sensitivity * f64::from(candidates[column / WINDOWS].surprises[row][column % WINDOWS])
    });
    let (chosen, weights) = select(&surprises, &errors, hours / INDEPENDENT_H);
    let size = |weights: &[f64]| weights.iter().map(|weight| weight * weight).sum::<f64>();
    let total = size(&weights);
    let inputs = chosen.into_iter().zip(weights.chunks(WINDOWS)).map(|(index, weights)| {
        let mut input = candidates[index].input.clone();
        input.windows.iter_mut().zip(weights).for_each(|(window, weight)| window.weight = *weight as f32);
        input.importance = share(size(weights), total).min(1.0) as f32;
        input
    });
    inputs.filter(FurtherInput::is_valid).collect()
}

/// The chosen groups of [`WINDOWS`] columns, and the weights of those columns in a ridge regression.
fn select(columns: &Array2<f64>, errors: &Array1<f64>, observations: f64) -> (Vec<usize>, Vec<f64>) {
    let (gram, products, total) = (columns.t().dot(columns), columns.t().dot(errors), errors.dot(errors));
    let penalty = PRIOR_OBSERVATIONS / observations * gram.diag().mean().unwrap_or(1.0);
    let fit = |groups: &[usize]| {
        let used: Vec<_> = groups.iter().flat_map(|group| group * WINDOWS..(group + 1) * WINDOWS).collect();
        let mut gram = Array2::from_shape_fn((used.len(), used.len()), |(i, j)| gram[[used[i], used[j]]]);
        gram.diag_mut().iter_mut().for_each(|value| *value += penalty);
        let products = products.select(Axis(0), &used);
        let weights = gram.solvec(&products.view().insert_axis(Axis(1))).ok()?.remove_axis(Axis(1));
        Some((weights.dot(&products), weights.to_vec()))
    };
    let (mut chosen, mut explained, mut weights) = (Vec::new(), 0.0, Vec::new());
    while chosen.len() < MOST_INPUTS {
        let others = (0..columns.ncols() / WINDOWS).filter(|group| !chosen.contains(group));
        let fits = others.filter_map(|group| Some((group, fit(&[&chosen[..], &[group]].concat())?)));
        let Some((group, fitted)) = fits.max_by(|a, b| a.1.0.total_cmp(&b.1.0)) else { break };
        if fitted.0 - explained <= BY_CHANCE * total / observations {
            break;
        }
        chosen.push(group);
        (explained, weights) = fitted;
    }
    (chosen, weights)
}

/// The site's own features, standardised, after a column of ones.
struct OwnFeatures {
    design: Array2<f64>,
    gram: Array2<f64>,
    means: Array1<f64>,
    factors: Array1<f64>,
}

impl OwnFeatures {
    fn new(rows: &[&Row]) -> Self {
        let shape = (rows.len(), REGRESSORS);
        let raw = Array2::from_shape_fn(shape, |(row, i)| f64::from(rows[row].forecast.features[i]));
        let means = raw.sum_axis(Axis(0)) / rows.len() as f64;
        let factors = raw.std_axis(Axis(0), 0.0).mapv(|deviation| {
            if deviation > CONSTANT_DEVIATION { 1.0 / deviation.max(LEAST_DEVIATION) } else { 0.0 }
        });
        let mut design = Array2::ones((rows.len(), REGRESSORS + 1));
        design.slice_axis_mut(Axis(1), (1..).into()).assign(&((raw - &means) * &factors));
        Self { gram: design.t().dot(&design), design, means, factors }
    }

    /// From weights on the design to an intercept and weights on the features as they come.
    fn unstandardised(&self, weights: &[f64]) -> Vec<f32> {
        let slopes = &self.factors * &ndarray::aview1(&weights[1..]);
        [weights[0] - slopes.dot(&self.means)].into_iter().chain(slopes).map(|weight| weight as f32).collect()
    }
}

fn regress(design: &Array2<f64>, gram: &Array2<f64>, targets: &Array2<f64>) -> Option<Array2<f64>> {
    let mut gram = gram.clone();
    gram.diag_mut().iter_mut().skip(1).for_each(|value| *value += OWN_PENALTY * design.nrows() as f64);
    gram.solvec(&design.t().dot(targets)).ok()
}

struct Candidate {
    input: FurtherInput,
    /// By row. Zero where the field is missing.
    surprises: Vec<[f32; WINDOWS]>,
}

impl Candidate {
    /// `None` if the field is in too few rows, or never changes.
    fn new(
        name: &str,
        transform: Transform,
        rows: &[&Row],
        own: &OwnFeatures,
        least_rows: usize,
    ) -> Option<Self> {
        let values: Vec<_> = rows.iter().map(|row| transform.windows(name, row.forecast)).collect();
        let present: Vec<_> = (0..rows.len()).filter(|row| values[*row].is_some()).collect();
        if present.len() < least_rows.max(1) {
            return None;
        }
        let known: Vec<_> = values.iter().flatten().flatten().map(|value| f64::from(*value)).collect();
        if transform == Transform::None && known.iter().all(|x| *x >= 0.0) && skewness(&known) > MOST_SKEWNESS
        {
            return Self::new(name, Transform::SquareRoot, rows, own, least_rows);
        }
        let (least, most) =
            known.iter().fold((f64::MAX, f64::MIN), |(least, most), x| (least.min(*x), most.max(*x)));
        let margin = PLAUSIBLE_MARGIN * (most - least);
        let plausible = ((least - margin) as f32, (most + margin) as f32);
        let targets = Array2::from_shape_vec((present.len(), WINDOWS), known).ok()?;
        let part = (present.len() < rows.len()).then(|| own.design.select(Axis(0), &present));
        let weights = match &part {
            Some(part) => regress(part, &part.t().dot(part), &targets)?,
            None => regress(&own.design, &own.gram, &targets)?,
        };
        let left = (&targets - part.as_ref().unwrap_or(&own.design).dot(&weights)).std_axis(Axis(0), 0.0);
        let whole = targets.std_axis(Axis(0), 0.0);
        if whole.iter().zip(targets.row(0)).any(|(deviation, value)| *deviation <= 1e-6 * value.abs()) {
            return None;
        }
        let windows: [Window; WINDOWS] = std::array::from_fn(|i| Window {
            regression: own.unstandardised(&weights.column(i).to_vec()),
            factor: (1.0 / left[i].max(LEAST_SURPRISE * whole[i])) as f32,
            weight: 0.0,
        });
        let surprises = rows.iter().zip(&values).map(|(row, values)| {
            let surprise = |i: usize| {
                values.map_or(0.0, |v| windows[i].surprise(v[i], windows[i].expected(&row.forecast.features)))
            };
            std::array::from_fn(surprise)
        });
        let surprises = surprises.collect();
        Some(Self {
            input: FurtherInput { name: name.to_owned(), transform, windows, plausible, importance: 0.0 },
            surprises,
        })
    }
}

fn skewness(values: &[f64]) -> f64 {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let moment =
        |order| values.iter().map(|value| (value - mean).powi(order)).sum::<f64>() / values.len() as f64;
    share(moment(3), moment(2).powf(1.5))
}
