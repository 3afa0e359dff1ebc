//! The correction: the model of the 5-minute run, which adjusts a baseline by recent telemetry.
//!
//! [`recent`] summarises the telemetry, a [`target`] joins that to one interval's baseline, and a
//! [`corrector`] turns the target's features into a mean and quantiles.

pub(crate) mod climatology;
pub(crate) mod corrector;
pub(crate) mod error_trace;
pub(crate) mod linear_features;
pub(crate) mod network_features;
pub(crate) mod recent;
pub(crate) mod target;

use serde::{Deserialize, Serialize};

use self::climatology::Climatology;
use self::corrector::{Corrector, Source};
use self::error_trace::ErrorTrace;
use crate::plant::kind::PlantKind;
use crate::site::Site;

/// What has been learned about a site's forecast errors. The default serves a site with no history.
///
/// It works in hours and shares of capacity, so it still applies after the market period or capacity changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    pub(crate) kind: PlantKind,
    pub(crate) climatology: Option<Climatology>,
    pub(crate) with_weather: Option<Corrector>,
    pub(crate) without_weather: Option<Corrector>,
    pub(crate) trace: ErrorTrace,
    pub(crate) validation: Option<Validation>,
    /// The time constant of the correlation between the errors of two periods in a day.
    pub(crate) persistence_h: Option<f32>,
}

/// How a model did on data that was held out when it was fitted. Times are Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Validation {
    pub from: i64,
    /// The end of the history that the model has seen.
    pub until: i64,
    pub pinball: f64,
    /// The usable hours in the weeks before `until`. They change when that history is corrected.
    pub recent_hours: Option<f64>,
}

impl Default for Correction {
    fn default() -> Self {
        Self {
            // With nothing learned, the kind makes no difference.
            kind: PlantKind::Wind,
            climatology: None,
            with_weather: None,
            without_weather: None,
            trace: ErrorTrace::default(),
            persistence_h: None,
            validation: None,
        }
    }
}

impl Correction {
    pub(crate) fn suits(&self, site: &Site) -> bool {
        self.kind == site.kind()
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.with_weather.iter().chain(&self.without_weather).all(Corrector::is_valid)
            && self.climatology.iter().all(Climatology::is_valid)
            && self.persistence_h.is_none_or(|hours| hours > 0.0)
    }

    /// The trained corrector for `source`, or else the untrained one.
    pub(crate) fn corrector(&self, source: Source) -> &Corrector {
        let trained = match source {
            Source::Weather => &self.with_weather,
            Source::Climatology => &self.without_weather,
        };
        trained.as_ref().unwrap_or(Corrector::default_for(source))
    }

    /// The trained climatology, or else the untrained one for `site`.
    pub(crate) fn climatology(&self, site: &Site) -> Climatology {
        self.climatology.clone().unwrap_or_else(|| Climatology::untrained(site.kind()))
    }
}
