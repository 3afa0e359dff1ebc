//! Fits the linear correction: for each lead time, a weighted ridge regression that is shrunk towards the
//! untrained weights.
//!
//! linfa fits it as ordinary least squares. Each sample's row is scaled by the root of its weight, and the
//! ridge penalty is one more row for each feature.

use linfa::Dataset;
use linfa::traits::Fit;
use linfa_linear::LinearRegression;
use ndarray::{Array1, Array2, ShapeBuilder};

use super::data::TrainingData;
use super::samples::Sample;
use crate::baseline::floored;
use crate::correction::corrector::{Corrector, LEADS_H, LeadPosition, Source};
use crate::correction::linear_features::{self, COUNT};

/// The prior behind the penalty: a weight is within about this of its untrained value.
const PRIOR_DEVIATION: f64 = 0.1;
/// The least penalty, for each unit of weight. It keeps the fit solvable when features are collinear.
const LEAST_PENALTY: f64 = 1e-6;
/// Errors closer in time than their lead, or than this, count as one observation.
const SHORTEST_INDEPENDENT_H: f64 = 0.25;
/// The weight of a sample whose baseline has a spread near 10% of capacity. It turns weights into a count.
const TYPICAL_WEIGHT: f64 = 10.0;

struct Row {
    features: [f64; COUNT],
    /// What the untrained weights leave unexplained.
    residual: f64,
}

pub(super) fn fit(data: &TrainingData, samples: &[&Sample], source: Source) -> Corrector {
    let mut corrector = Corrector::untrained(source);
    let mut rows = Vec::with_capacity(samples.len());
    // By lead, indexes into `rows` and their weights. A sample is shared between the leads on either side.
    let mut by_lead = LEADS_H.map(|_| Vec::new());
    for Sample { target, outcome, end } in samples {
        let Some(recent) = target.recent else { continue };
        let linear = corrector.linear(target);
        let LeadPosition { below, along } = linear.lead;
        let weight = data.weight(*end) / floored(target.baseline.spread);
        by_lead[below].push((rows.len(), weight * (1.0 - along)));
        by_lead[below + 1].push((rows.len(), weight * along));
        let features = linear_features::compute(target, recent);
        rows.push(Row { features, residual: outcome - linear.point.value });
    }
    // The last lead is not fitted, so that the correction fades into the baseline.
    for (lead, members) in by_lead.iter().enumerate().take(LEADS_H.len() - 1) {
        let weighted: Vec<_> = members.iter().map(|(index, weight)| (&rows[*index], *weight)).collect();
        let observations = data.usable_hours / LEADS_H[lead].max(SHORTEST_INDEPENDENT_H);
        let changes = penalty(&weighted, observations).and_then(|penalty| ridge(&weighted, penalty));
        for (weight, change) in corrector.weights[lead].iter_mut().zip(changes.unwrap_or_default()) {
            *weight += change as f32;
        }
    }
    corrector
}

/// Noisier residuals, and fewer independent observations, give a larger penalty. `None` with nothing to fit.
fn penalty(rows: &[(&Row, f64)], most_observations: f64) -> Option<f64> {
    let total_weight: f64 = rows.iter().map(|(_, weight)| weight).sum();
    let squared_error: f64 = rows.iter().map(|(row, weight)| weight * row.residual.powi(2)).sum();
    let observations = most_observations.min(total_weight / TYPICAL_WEIGHT);
    (total_weight > 0.0)
        .then(|| squared_error / observations / PRIOR_DEVIATION.powi(2) + LEAST_PENALTY * total_weight)
}

/// The coefficients that minimise the weighted squared error plus `penalty` times the sum of their squares.
fn ridge(rows: &[(&Row, f64)], penalty: f64) -> Option<Vec<f64>> {
    let height = rows.len() + COUNT;
    // Column by column, which is the order in which linfa's QR decomposition reads it.
    let (mut design, mut targets) = (vec![0.0; height * COUNT], vec![0.0; height]);
    for (index, (row, weight)) in rows.iter().enumerate() {
        let scale = weight.sqrt();
        for (column, feature) in row.features.iter().enumerate() {
            design[column * height + index] = scale * feature;
        }
        targets[index] = scale * row.residual;
    }
    for column in 0..COUNT {
        design[column * height + rows.len() + column] = penalty.sqrt();
    }
    let dataset =
        Dataset::new(Array2::from_shape_vec((height, COUNT).f(), design).ok()?, Array1::from(targets));
    let coefficients = LinearRegression::new().with_intercept(false).fit(&dataset).ok()?.params().to_vec();
    coefficients.iter().all(|coefficient| coefficient.is_finite()).then_some(coefficients)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::rng::Rng;

    #[test]
    fn the_fit_minimises_the_penalised_error_even_with_collinear_features() {
        let mut rng = Rng::default();
        let mut row = || {
            let mut features: [f64; COUNT] = std::array::from_fn(|_| rng.uniform());
            (features[1], features[2]) = (features[0], 0.0);
            (Row { features, residual: features[0] - features[5] + 0.1 * rng.uniform() }, rng.uniform())
        };
        let rows: Vec<_> = (0..200).map(|_| row()).collect();
        let (rows, penalty): (Vec<_>, _) = (rows.iter().map(|(row, weight)| (row, *weight)).collect(), 3.0);
        let fitted = ridge(&rows, penalty).unwrap();

        let error =
            |row: &Row| row.features.iter().zip(&fitted).map(|(x, c)| x * c).sum::<f64>() - row.residual;
        for (i, coefficient) in fitted.iter().enumerate() {
            let of_error: f64 = rows.iter().map(|(row, weight)| weight * error(row) * row.features[i]).sum();
            assert!(
                (of_error + penalty * coefficient).abs() < 1e-9,
                "the gradient is not zero at feature {i}"
            );
        }
    }
}
