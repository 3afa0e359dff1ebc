//! A site with all that its config says. [`Site`] is public in full, and so can gain no field.

use chrono::TimeDelta;
use serde::Serialize;

use crate::plant::Plant;
use crate::plant::kind::PlantKind;
use crate::site::Site;
use crate::standing_rule::StandingRule;

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DetailedSite {
    site: Site,
    /// Its `plant` then means nothing.
    pub is_battery: bool,
    /// Empty unless its assets differ. They are of the site's kind, and their shares add up to 1.
    pub parts: Vec<Part>,
    pub rules: Vec<StandingRule>,
    /// Of the grid connection that it shares.
    pub connection_limit_mw: Option<f64>,
    /// How late its data normally comes.
    pub telemetry_delay: TimeDelta,
}

/// The assets of a site that are alike.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Of the site's capacity.
    pub share: f64,
    pub plant: Plant,
}

impl Part {
    pub fn new(share: f64, plant: Plant) -> Self {
        Self { share, plant }
    }
}

impl From<Site> for DetailedSite {
    fn from(site: Site) -> Self {
        Self {
            site,
            is_battery: false,
            parts: Vec::new(),
            rules: Vec::new(),
            connection_limit_mw: None,
            telemetry_delay: TimeDelta::zero(),
        }
    }
}

impl std::ops::Deref for DetailedSite {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DetailedSite {
    /// `None` for a battery, which the weather does not drive.
    pub fn plant_kind(&self) -> Option<PlantKind> {
        (!self.is_battery).then(|| self.kind())
    }
}
