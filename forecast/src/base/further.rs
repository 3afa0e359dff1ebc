//! The features that further weather fields add to those of [`super::features`].
//!
//! A model knows what value of each field the site's own features lead it to expect. That stands in for a field
//! which is missing: it says nothing new, so the field costs its gain alone.

use serde::{Deserialize, Serialize};

use super::features::{self, Features};
use super::physical::PhysicalForecast;
use crate::weather::further::MergedFurther;

/// A field is averaged over each of these, in hours from the period's middle. They are part of the stored format.
pub(crate) const WINDOWS_H: [(f32, f32); 3] = [(-4.5, -0.5), (-0.5, 0.5), (0.5, 4.5)];
pub(crate) const WINDOWS: usize = WINDOWS_H.len();
/// Before the fields come the error that they point to, and the importance of those that are missing.
const SUMMARIES: usize = 2;
/// Added to clear-sky irradiance before dividing by it, since the ratio is noise in faint light.
const PRIOR_LIGHT_WM2: f32 = 20.0;
/// One wild value must not decide a forecast.
const MOST_DEVIATIONS: f32 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Transform {
    None,
    /// For a field that is mostly near zero, such as rain.
    SquareRoot,
    /// For irradiance, which is a mean over the step before its time.
    PerClearSky,
}

impl Transform {
    /// The field's mean in each window. `None` if it has no value in the period itself.
    pub fn windows(self, name: &str, forecast: &PhysicalForecast) -> Option<[f32; WINDOWS]> {
        let MergedFurther { fields, clear_ghi_wm2, .. } = &*forecast.further;
        let values = fields.get(name)?;
        let is_per_sky = self == Self::PerClearSky;
        let middle = forecast.further.position(forecast.middle) + if is_per_sky { 0.5 } else { 0.0 };
        let mean = |(from_h, to_h): (f32, f32)| {
            let (from, to) = (middle + from_h, middle + to_h);
            let (mut sum, mut hours, mut clear) = (0.0, 0.0, 0.0);
            // Each value stands for the hour around its time.
            let first = (from + 0.5).max(0.0) as usize;
            for (index, value) in values.iter().enumerate().take((to + 1.5) as usize).skip(first) {
                let overlap_h = (index as f32 + 0.5).min(to) - (index as f32 - 0.5).max(from);
                if overlap_h > 0.0 && !value.is_nan() {
                    (sum, hours) = (sum + overlap_h * value, hours + overlap_h);
                    clear += overlap_h * clear_ghi_wm2.get(index).unwrap_or(&0.0);
                }
            }
            (hours > 0.0).then(|| match self {
                Self::None => sum / hours,
                Self::SquareRoot => (sum / hours).max(0.0).sqrt(),
                Self::PerClearSky => sum / (clear + hours * PRIOR_LIGHT_WM2),
            })
        };
        let means = WINDOWS_H.map(mean);
        let own = means[WINDOWS / 2]?;
        Some(means.map(|mean| mean.unwrap_or(own)))
    }
}

/// One field that a model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FurtherInput {
    pub name: String,
    pub transform: Transform,
    pub windows: [Window; WINDOWS],
    /// A value outside these is far from any seen in training, as after a change of unit, and counts as missing.
    pub plausible: (f32, f32),
    /// Its share of what all the inputs explain.
    pub importance: f32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    /// The value that the site's own features lead one to expect: an intercept, then a weight for each.
    pub regression: Vec<f32>,
    /// The inverse of the standard deviation of the surprise.
    pub factor: f32,
    /// The surprise's weight in the error that the fields point to.
    pub weight: f32,
}

impl Window {
    pub fn expected(&self, own: &Features) -> f32 {
        let Some((intercept, weights)) = self.regression.split_first() else { return 0.0 };
        intercept + weights.iter().zip(own).map(|(weight, own)| weight * own).sum::<f32>()
    }

    /// How far `value` is from what was expected, in standard deviations.
    pub fn surprise(&self, value: f32, expected: f32) -> f32 {
        ((value - expected) * self.factor).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    }
}

impl FurtherInput {
    pub fn is_valid(&self) -> bool {
        (0.0..=1.0).contains(&self.importance)
            && self
                .windows
                .iter()
                .all(|w| w.regression.iter().chain([&w.factor, &w.weight]).all(|x| x.is_finite()))
    }
}

/// How many features a model with these inputs has in all.
pub(crate) fn feature_count(inputs: &[FurtherInput]) -> usize {
    features::COUNT + if inputs.is_empty() { 0 } else { SUMMARIES + WINDOWS * inputs.len() }
}

/// Of the result of [`all_features`], from 0 to 1.
pub(crate) fn missing_importance(features: &[f32]) -> f64 {
    features.get(features::COUNT + SUMMARIES - 1).map_or(0.0, |missing| missing.min(1.0).into())
}

/// The site's own features and then the further ones. Training withholds some inputs, to learn to do without.
pub(crate) fn all_features(
    inputs: &[FurtherInput],
    forecast: &PhysicalForecast,
    mut is_withheld: impl FnMut() -> bool,
) -> Vec<f32> {
    let mut all = Vec::with_capacity(feature_count(inputs));
    all.extend(forecast.features);
    if inputs.is_empty() {
        return all;
    }
    all.extend([0.0; SUMMARIES]);
    let (mut error, mut missing) = (0.0, 0.0);
    for input in inputs {
        let is_plausible = |values: &[f32; WINDOWS]| {
            values.iter().all(|v| (input.plausible.0..=input.plausible.1).contains(v))
        };
        let values =
            input.transform.windows(&input.name, forecast).filter(|v| is_plausible(v) && !is_withheld());
        missing += f32::from(values.is_none()) * input.importance;
        for (index, window) in input.windows.iter().enumerate() {
            let expected = window.expected(&forecast.features);
            let surprise = values.map_or(0.0, |values| window.surprise(values[index], expected));
            error += window.weight * surprise;
            all.push(expected * window.factor + surprise);
        }
    }
    all[features::COUNT..][..SUMMARIES].copy_from_slice(&[error, missing]);
    all
}
