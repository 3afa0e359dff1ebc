//! The quantile levels that are forecast, and the loss that scores them.

/// The levels of [`crate::ForecastRow::quantiles_mw`].
pub const QUANTILES: [f64; 7] = [0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95];

// Positions in `QUANTILES`.
pub(crate) const Q05: usize = 0;
pub(crate) const Q10: usize = 1;
pub(crate) const Q25: usize = 2;
pub(crate) const MEDIAN: usize = 3;
pub(crate) const Q75: usize = 4;
pub(crate) const Q90: usize = 5;
pub(crate) const Q95: usize = 6;

/// One value for each of [`QUANTILES`].
pub(crate) type Quantiles = [f64; QUANTILES.len()];

/// An outcome within this share of capacity of a band counts as inside it, because idle plant draws a
/// little power and a band stops at zero.
pub(crate) const BAND_SLACK: f64 = 0.005;

/// The mean pinball loss over [`QUANTILES`].
pub(crate) fn pinball(actual: f64, quantiles: &Quantiles) -> f64 {
    let loss =
        |(level, value): (&f64, &f64)| (level * (actual - value)).max((level - 1.0) * (actual - value));
    QUANTILES.iter().zip(quantiles).map(loss).sum::<f64>() / QUANTILES.len() as f64
}
