//! A site with all that its config says. [`Site`] is public in full, and so can gain no field.

use chrono::TimeDelta;
use serde::Serialize;

use crate::physics::solar::{SunGeometry, clear_sky_power};
use crate::physics::sun::Sun;
use crate::plant::Plant;
use crate::plant::kind::PlantKind;
use crate::site::{SUN_STEP_S, Site};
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

    /// Each kind of equipment that it has, with its share of the capacity.
    pub(crate) fn plants(&self) -> impl Iterator<Item = (f64, &Plant)> {
        let whole = self.parts.is_empty().then_some((1.0, &self.plant));
        self.parts.iter().map(|part| (part.share, &part.plant)).chain(whole)
    }

    /// Mean power under a clear sky as a share of capacity, between Unix seconds. It is 1 for plant that
    /// does not use the sun, so the same formulas serve every kind.
    pub(crate) fn clear_power(&self, start: i64, end: i64) -> f64 {
        if !self.kind().needs_daylight() {
            return 1.0;
        }
        let steps = ((end - start) / SUN_STEP_S).max(1);
        let middles = (0..steps).map(|step| start + (end - start) * (2 * step + 1) / (2 * steps));
        middles.map(|time| self.clear_power_under(self.sun(time))).sum::<f64>() / steps as f64
    }

    pub(crate) fn clear_power_under(&self, sun: Sun) -> f64 {
        let of_plant = |plant: &Plant| match plant {
            Plant::Wind(_) => 1.0,
            Plant::Solar(plant) => clear_sky_power(plant, &SunGeometry::new(&plant.mount, sun)),
        };
        self.plants().map(|(share, plant)| share * of_plant(plant)).sum()
    }
}
