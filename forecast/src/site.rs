//! What a site is: where it stands, how big it is and what kind of plant it has.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::math::share;
use crate::physics::sun::Sun;
use crate::plant::Plant;
use crate::plant::kind::PlantKind;

/// The sun is sampled this often within a period.
pub(crate) const SUN_STEP_S: i64 = 900;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Site {
    pub id: String,
    pub latitude: f64,
    pub longitude: f64,
    /// AC capacity before the first of `capacity_changes`. Above zero.
    pub capacity_mw: f64,
    /// In any order.
    pub capacity_changes: Vec<CapacityChange>,
    /// Every asset that the site has at its largest. If empty, the site is its own asset.
    pub assets: Vec<Asset>,
    pub plant: Plant,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CapacityChange {
    pub from: DateTime<Utc>,
    pub capacity_mw: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Asset {
    pub id: String,
    pub capacity_mw: f64,
}

impl Site {
    pub fn capacity_at(&self, time: DateTime<Utc>) -> f64 {
        let changes = self.capacity_changes.iter().filter(|change| change.from <= time);
        changes.max_by_key(|change| change.from).map_or(self.capacity_mw, |change| change.capacity_mw)
    }

    pub(crate) fn kind(&self) -> PlantKind {
        self.plant.kind()
    }

    /// Prefer [`Self::is_dark`] or a full match on [`Plant::kind`], which stay right when a kind is added.
    pub fn is_solar(&self) -> bool {
        self.kind() == PlantKind::Solar
    }

    /// Whether the plant needs daylight and has none from `start` to `end`. Such periods are not scored.
    pub fn is_dark(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> bool {
        self.kind().needs_daylight() && !self.sun_is_up(start, end)
    }

    /// Whether the sun is above the horizon at any time from `start` to `end`.
    pub fn sun_is_up(&self, start: DateTime<Utc>, end: DateTime<Utc>) -> bool {
        let (start, end) = (start.timestamp(), end.timestamp());
        (start..end).step_by(SUN_STEP_S as usize).chain([end]).any(|time| self.sun(time).is_up())
    }

    pub(crate) fn sun(&self, unix_s: i64) -> Sun {
        Sun::at(self.latitude, self.longitude, unix_s)
    }

    /// The nameplate total of the assets that stand at `time`. It differs from the site's capacity where
    /// the grid connection is smaller, and from the listed total while part of the site is not built.
    pub(crate) fn installed_mw(&self, time: DateTime<Utc>) -> f64 {
        let listed_mw: f64 = self.assets.iter().map(|asset| asset.capacity_mw).sum();
        if listed_mw <= 0.0 {
            return self.capacity_at(time);
        }
        let largest_mw = self.capacity_changes.iter().map(|c| c.capacity_mw).fold(self.capacity_mw, f64::max);
        listed_mw * share(self.capacity_at(time), largest_mw)
    }
}
