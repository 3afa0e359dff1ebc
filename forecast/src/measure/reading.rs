//! What goes into the sum of a site, and what comes out.

use chrono::{DateTime, Utc};

/// A stretch of time within which no reading starts or ends.
pub(super) type Slice = (DateTime<Utc>, DateTime<Utc>);

/// One asset, or the site as a whole, over one interval, already checked: an impossible value arrives as `None`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AssetReading {
    /// Index into [`crate::Site::assets`]. `None` is the whole site: its grid meter, set point and mast.
    pub asset: Option<usize>,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    pub power_kw: Option<f64>,
    /// Share of the asset that said it could run, 0 to 1. `None` counts as 1, unless something else shows a stop.
    pub available: Option<f64>,
    /// Whether its sensor showed enough wind or sun to produce. `None` without one.
    pub productive_weather: Option<bool>,
    pub power_limit_kw: Option<f64>,
    pub curtailed: bool,
    pub stuck: bool,
    /// Power has not changed for a long time. Unlike `stuck`, this includes zero, rated power and a set point.
    pub constant: bool,
    /// Share of the interval that was observed, 0 to 1.
    pub coverage: f64,
}

impl AssetReading {
    /// Its power, unless that is missing or stuck.
    pub(super) fn measured_mw(&self) -> Option<f64> {
        self.power_kw.filter(|kw| kw.is_finite() && !self.stuck).map(|kw| kw / 1e3)
    }
}

/// A whole site over one interval. Slices of these are sorted and disjoint, and may have gaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Output {
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// The latest end of a reading that went into it.
    pub known_at: DateTime<Utc>,
    pub power_mw: f64,
    /// Capacity less what is known to be stopped.
    pub available_mw: f64,
    /// The set point, where it is below `available_mw`.
    pub limit_mw: Option<f64>,
    pub curtailed: bool,
    /// Share of capacity and time that was measured, not estimated.
    pub coverage: f64,
    /// Readings of assets and of the whole site both went into it.
    pub has_both_levels: bool,
}
