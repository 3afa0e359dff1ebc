//! The keys of a `[[site]]` or its assets that belong to wind or to solar plant.

use std::ops::RangeInclusive;

use gatecast_files::config;
use gatecast_forecast::{Mount, Plant, PlantKind, SolarPlant, Tracker, WindPlant};
use serde::Deserialize;

use super::{AssetEntry, BATTERY, SiteEntry};
use crate::config::values::Entry;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plant(PlantKind),
    Battery,
}

impl Kind {
    pub(super) fn words() -> Vec<(&'static str, Self)> {
        let plants = PlantKind::ALL.map(|kind| (kind.name(), Self::Plant(kind)));
        [&plants[..], &[(BATTERY, Self::Battery)]].concat()
    }
}

/// As the config's other words are read: ignoring case, and with the allowed ones in the error.
impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        config::deserialize_word(input, &Self::words())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrackerEntry {
    axis_azimuth_deg: Option<f64>,
    max_angle_deg: Option<f64>,
    backtracking: Option<bool>,
    ground_coverage_ratio: Option<f64>,
}

impl TrackerEntry {
    fn or(self, other: Self) -> Self {
        Self {
            axis_azimuth_deg: self.axis_azimuth_deg.or(other.axis_azimuth_deg),
            max_angle_deg: self.max_angle_deg.or(other.max_angle_deg),
            backtracking: self.backtracking.or(other.backtracking),
            ground_coverage_ratio: self.ground_coverage_ratio.or(other.ground_coverage_ratio),
        }
    }

    fn tracker(self) -> Tracker {
        let usual = Tracker::default();
        Tracker {
            axis_azimuth_deg: self.axis_azimuth_deg.unwrap_or(usual.axis_azimuth_deg),
            max_angle_deg: self.max_angle_deg.unwrap_or(usual.max_angle_deg),
            backtracking: self.backtracking.unwrap_or(usual.backtracking),
            ground_coverage_ratio: self.ground_coverage_ratio.unwrap_or(usual.ground_coverage_ratio),
        }
    }
}

/// The keys that both a site and an asset may state.
#[derive(Clone, Copy)]
pub(super) struct Equipment<'a> {
    hub_height_m: Option<f64>,
    cut_out_ms: Option<f64>,
    power_curve: Option<&'a [(f64, f64)]>,
    tilt_deg: Option<f64>,
    azimuth_deg: Option<f64>,
    tracker: Option<TrackerEntry>,
    dc_capacity_mw: Option<f64>,
    /// The AC capacity that goes with `dc_capacity_mw`.
    capacity_mw: Option<f64>,
}

impl<'a> Equipment<'a> {
    pub(super) fn of_site(site: &'a SiteEntry) -> Self {
        Self {
            hub_height_m: site.hub_height_m,
            cut_out_ms: site.cut_out_ms,
            power_curve: site.power_curve.as_deref(),
            tilt_deg: site.tilt_deg,
            azimuth_deg: site.azimuth_deg,
            tracker: site.tracker,
            dc_capacity_mw: site.dc_capacity_mw,
            capacity_mw: site.capacity_mw,
        }
    }

    pub(super) fn of_asset(asset: &'a AssetEntry, capacity_mw: f64) -> Self {
        Self {
            hub_height_m: asset.hub_height_m,
            cut_out_ms: asset.cut_out_ms,
            power_curve: asset.power_curve.as_deref(),
            tilt_deg: asset.tilt_deg,
            azimuth_deg: asset.azimuth_deg,
            tracker: asset.tracker,
            dc_capacity_mw: asset.dc_capacity_mw,
            capacity_mw: Some(capacity_mw),
        }
    }

    fn is_fixed(&self) -> bool {
        self.tilt_deg.is_some() || self.azimuth_deg.is_some()
    }

    pub(super) fn states_mount(&self) -> bool {
        self.is_fixed() || self.tracker.is_some()
    }

    /// Fills an asset's gaps from its site. One that states a fixed mount takes no tracker, and the other way round.
    pub(super) fn or(&self, site: &Self) -> Self {
        let angle =
            |own: Option<f64>, of_site: Option<f64>| own.or(of_site.filter(|_| self.tracker.is_none()));
        let site_tracker = site.tracker.filter(|_| !self.is_fixed());
        let modules = if self.dc_capacity_mw.is_some() { self } else { site };
        Self {
            hub_height_m: self.hub_height_m.or(site.hub_height_m),
            cut_out_ms: self.cut_out_ms.or(site.cut_out_ms),
            power_curve: self.power_curve.or(site.power_curve),
            tilt_deg: angle(self.tilt_deg, site.tilt_deg),
            azimuth_deg: angle(self.azimuth_deg, site.azimuth_deg),
            tracker: self.tracker.map(|own| own.or(site_tracker.unwrap_or_default())).or(site_tracker),
            dc_capacity_mw: modules.dc_capacity_mw,
            capacity_mw: modules.capacity_mw,
        }
    }

    /// Checks only what is stated, so that a site's slip is not reported again for each asset.
    pub(super) fn check(&self, kind: Kind, entry: &mut Entry) {
        let dc_range = self.capacity_mw.map_or(0.0..=f64::MAX, |ac_mw| 0.5 * ac_mw..=3.0 * ac_mw);
        let tracker = self.tracker.filter(|_| kind == Kind::Plant(PlantKind::Solar)).unwrap_or_default();
        let numbers = [
            (PlantKind::Wind, "hub_height_m", self.hub_height_m, 5.0..=300.0),
            (PlantKind::Wind, "cut_out_ms", self.cut_out_ms, 15.0..=50.0),
            (PlantKind::Solar, "tilt_deg", self.tilt_deg, 0.0..=90.0),
            (PlantKind::Solar, "azimuth_deg", self.azimuth_deg, 0.0..=360.0),
            (PlantKind::Solar, "dc_capacity_mw", self.dc_capacity_mw, dc_range),
            (PlantKind::Solar, "tracker.axis_azimuth_deg", tracker.axis_azimuth_deg, 0.0..=360.0),
            (PlantKind::Solar, "tracker.max_angle_deg", tracker.max_angle_deg, 1.0..=90.0),
            (PlantKind::Solar, "tracker.ground_coverage_ratio", tracker.ground_coverage_ratio, 0.05..=0.95),
        ];
        check_numbers(numbers, kind, entry);
        if self.tracker.is_some() && is_allowed("tracker", PlantKind::Solar, kind, entry) && self.is_fixed() {
            entry.add(
                "tracker",
                "is given beside a fixed mount; allowed: either tilt_deg and azimuth_deg, or a tracker",
            );
        }
        if let Some(curve) = self.power_curve
            && is_allowed("power_curve", PlantKind::Wind, kind, entry)
            && !is_sound(curve)
        {
            entry.add("power_curve", "allowed: two or more [wind speed in m/s, power] pairs, by rising speed, with no power below zero");
        }
    }

    /// `None` for solar plant that lacks an orientation.
    pub(super) fn plant(&self, kind: PlantKind, site: &SiteEntry) -> Option<Plant> {
        match kind {
            PlantKind::Wind => Some(Plant::Wind(self.wind())),
            PlantKind::Solar => self.solar(site).map(Plant::Solar),
        }
    }

    fn wind(&self) -> WindPlant {
        let usual = WindPlant::default();
        WindPlant {
            hub_height_m: self.hub_height_m.unwrap_or(usual.hub_height_m),
            cut_out_ms: self.cut_out_ms.unwrap_or(usual.cut_out_ms),
            power_curve: self.power_curve.map(<[_]>::to_vec),
        }
    }

    fn solar(&self, site: &SiteEntry) -> Option<SolarPlant> {
        let mount = match self.tracker {
            Some(tracker) => Mount::Tracker(tracker.tracker()),
            None => Mount::Fixed { tilt_deg: self.tilt_deg?, azimuth_deg: self.azimuth_deg? },
        };
        let usual = SolarPlant::new(mount);
        let dc_ac_ratio = self.dc_capacity_mw.zip(self.capacity_mw).map(|(dc_mw, ac_mw)| dc_mw / ac_mw);
        Some(SolarPlant {
            mount,
            dc_ac_ratio: dc_ac_ratio.unwrap_or(usual.dc_ac_ratio),
            temperature_coefficient_per_c: site
                .temperature_coefficient_per_c
                .unwrap_or(usual.temperature_coefficient_per_c),
            losses: site.losses.unwrap_or(usual.losses),
            albedo: site.albedo.unwrap_or(usual.albedo),
        })
    }
}

/// The plant keys that assets cannot state.
pub(super) fn check_site_wide(site: &SiteEntry, kind: Kind, entry: &mut Entry) {
    let numbers = [
        (PlantKind::Solar, "losses", site.losses, 0.0..=0.6),
        (PlantKind::Solar, "albedo", site.albedo, 0.0..=1.0),
        (PlantKind::Solar, "temperature_coefficient_per_c", site.temperature_coefficient_per_c, -0.01..=0.0),
    ];
    check_numbers(numbers, kind, entry);
}

/// For a site with a problem, so that checking can go on.
pub(super) fn stand_in(kind: PlantKind) -> Plant {
    match kind {
        PlantKind::Wind => Plant::Wind(WindPlant::default()),
        PlantKind::Solar => Plant::Solar(SolarPlant::new(Mount::Tracker(Tracker::default()))),
    }
}

/// The kind of plant that may have a key, the key, its value and its range.
type Number = (PlantKind, &'static str, Option<f64>, RangeInclusive<f64>);

fn check_numbers(numbers: impl IntoIterator<Item = Number>, kind: Kind, entry: &mut Entry) {
    for (owner, key, value, allowed) in numbers {
        if let Some(value) = value
            && is_allowed(key, owner, kind, entry)
        {
            entry.within(key, value, allowed);
        }
    }
}

fn is_allowed(key: &str, owner: PlantKind, kind: Kind, entry: &mut Entry) -> bool {
    if kind != Kind::Plant(owner) {
        entry.add(key, format!("is allowed for {owner} sites only"));
    }
    kind == Kind::Plant(owner)
}

fn is_sound(curve: &[(f64, f64)]) -> bool {
    curve.len() >= 2
        && curve.windows(2).all(|pair| pair[0].0 < pair[1].0)
        && curve
            .iter()
            .all(|(speed_ms, power)| (0.0..=75.0).contains(speed_ms) && (0.0..f64::MAX).contains(power))
        && curve.iter().any(|(_, power)| *power > 0.0)
}
