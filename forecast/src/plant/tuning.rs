//! Every statistical setting that differs by kind of plant. They are tuning choices, not physical constants:
//! check a change to one with backtests.

use super::kind::PlantKind;

pub(crate) struct Tuning {
    /// Mean output of a site with no history, as a share of clear-sky power, and its mean absolute deviation.
    pub default_output: f32,
    pub default_deviation: f32,
    /// In climatology, each hour of the day is shrunk to the site's mean as if that had been seen this long.
    pub hourly_prior_hours: f64,
    /// The expected absolute error of physics alone, from physical and clear-sky power.
    pub physical_spread: fn(physical: f64, clear: f64) -> f64,
    /// A sample's weight falls from 1 towards this floor as it ages, with this half-life.
    pub least_sample_weight: f64,
    pub sample_half_life_days: f64,
    /// Whether physical power is scaled by the plant's recent performance, which follows dirt and haze.
    pub tracks_gain: bool,
    /// Whether the time of year is a feature. It stands for the air's density and stability; the sun's path has its own.
    pub learns_season: bool,
    /// How much wider than on held-out history the bands are made, at short and at long leads.
    pub widening_near: f64,
    pub widening_far: f64,
    /// The time constant of the correlation between two periods' errors, before it is measured.
    pub persistence_h: f64,
}

const WIND: Tuning = Tuning {
    default_output: 0.3,
    default_deviation: 0.23,
    // Wind depends little on the hour of the day.
    hourly_prior_hours: 30.0,
    // Errors are largest at half power, where the power curve is steepest.
    physical_spread: |physical, _| 0.04 + 0.2 * (physical * (1.0 - physical)).max(0.0).sqrt(),
    least_sample_weight: 0.6,
    sample_half_life_days: 200.0,
    tracks_gain: false,
    learns_season: true,
    widening_near: 1.0,
    widening_far: 1.0,
    persistence_h: 5.0,
};

const SOLAR: Tuning = Tuning {
    default_output: 0.62,
    default_deviation: 0.25,
    // Shade and orientation make the hours differ.
    hourly_prior_hours: 3.0,
    physical_spread: |_, clear| 0.14 * clear,
    // Old samples are from another season, so they fade sooner.
    least_sample_weight: 0.6,
    sample_half_life_days: 60.0,
    tracks_gain: true,
    learns_season: false,
    // Held-out days share their season with the training days around them, and future days do not.
    widening_near: 1.0,
    widening_far: 1.06,
    persistence_h: 3.0,
};

impl PlantKind {
    pub(crate) fn tuning(self) -> &'static Tuning {
        match self {
            Self::Wind => &WIND,
            Self::Solar => &SOLAR,
        }
    }
}
