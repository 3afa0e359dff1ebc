//! The keys of a `[[site]]` that belong to wind or to solar plant.

use gatecast_files::config;
use gatecast_forecast::{Mount, Plant, PlantKind, SolarPlant, Tracker, WindPlant};
use serde::Deserialize;

use super::{BATTERY, SiteEntry};
use crate::config::values::Entry;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plant(PlantKind),
    Battery,
}

/// As the config's other words are read: ignoring case, and with the allowed ones in the error.
impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let plants = PlantKind::ALL.map(|kind| (kind.name(), Self::Plant(kind)));
        config::deserialize_word(input, &[&plants[..], &[(BATTERY, Self::Battery)]].concat())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TrackerEntry {
    axis_azimuth_deg: Option<f64>,
    max_angle_deg: Option<f64>,
    backtracking: Option<bool>,
    ground_coverage_ratio: Option<f64>,
}

pub(super) fn plant(site: &SiteEntry, entry: &mut Entry) -> Plant {
    let Some(own_kind) = entry.required("kind", site.kind) else { return Plant::Wind(WindPlant::default()) };
    let keys = [
        (PlantKind::Wind, "hub_height_m", site.hub_height_m.is_some()),
        (PlantKind::Wind, "cut_out_ms", site.cut_out_ms.is_some()),
        (PlantKind::Wind, "power_curve", site.power_curve.is_some()),
        (PlantKind::Solar, "tilt_deg", site.tilt_deg.is_some()),
        (PlantKind::Solar, "azimuth_deg", site.azimuth_deg.is_some()),
        (PlantKind::Solar, "tracker", site.tracker.is_some()),
        (PlantKind::Solar, "dc_capacity_mw", site.dc_capacity_mw.is_some()),
        (PlantKind::Solar, "losses", site.losses.is_some()),
        (PlantKind::Solar, "albedo", site.albedo.is_some()),
        (PlantKind::Solar, "temperature_coefficient_per_c", site.temperature_coefficient_per_c.is_some()),
    ];
    for (kind, key, _) in
        keys.into_iter().filter(|(kind, _, is_set)| *is_set && Kind::Plant(*kind) != own_kind)
    {
        entry.add(key, format!("is allowed for {kind} sites only"));
    }
    match own_kind {
        Kind::Plant(PlantKind::Wind) => Plant::Wind(wind(site, entry)),
        Kind::Plant(PlantKind::Solar) => Plant::Solar(solar(site, entry)),
        Kind::Battery => Plant::Wind(WindPlant::default()),
    }
}

fn wind(site: &SiteEntry, entry: &mut Entry) -> WindPlant {
    let usual = WindPlant::default();
    if let Some(curve) = &site.power_curve {
        let is_sound = curve.windows(2).all(|pair| pair[0].0 < pair[1].0)
            && curve
                .iter()
                .all(|(speed_ms, power)| (0.0..=75.0).contains(speed_ms) && (0.0..f64::MAX).contains(power))
            && curve.iter().any(|(_, power)| *power > 0.0);
        if curve.len() < 2 || !is_sound {
            entry.add("power_curve", "allowed: two or more [wind speed in m/s, power] pairs, by rising speed, with no power below zero");
        }
    }
    WindPlant {
        hub_height_m: entry.within(
            "hub_height_m",
            site.hub_height_m.unwrap_or(usual.hub_height_m),
            5.0..=300.0,
        ),
        cut_out_ms: entry.within("cut_out_ms", site.cut_out_ms.unwrap_or(usual.cut_out_ms), 15.0..=50.0),
        power_curve: site.power_curve.clone(),
    }
}

fn solar(site: &SiteEntry, entry: &mut Entry) -> SolarPlant {
    let mount = match (&site.tracker, site.tilt_deg, site.azimuth_deg) {
        (None, Some(tilt_deg), Some(azimuth_deg)) => Mount::Fixed {
            tilt_deg: entry.within("tilt_deg", tilt_deg, 0.0..=90.0),
            azimuth_deg: entry.within("azimuth_deg", azimuth_deg, 0.0..=360.0),
        },
        (Some(tracker), None, None) => {
            let usual = Tracker::default();
            let mut or_usual = |key: &str, value: Option<f64>, usual, allowed| {
                entry.within(&format!("tracker.{key}"), value.unwrap_or(usual), allowed)
            };
            Mount::Tracker(Tracker {
                axis_azimuth_deg: or_usual(
                    "axis_azimuth_deg",
                    tracker.axis_azimuth_deg,
                    usual.axis_azimuth_deg,
                    0.0..=360.0,
                ),
                max_angle_deg: or_usual(
                    "max_angle_deg",
                    tracker.max_angle_deg,
                    usual.max_angle_deg,
                    1.0..=90.0,
                ),
                ground_coverage_ratio: or_usual(
                    "ground_coverage_ratio",
                    tracker.ground_coverage_ratio,
                    usual.ground_coverage_ratio,
                    0.05..=0.95,
                ),
                backtracking: tracker.backtracking.unwrap_or(usual.backtracking),
            })
        }
        _ => {
            entry.add(
                "kind",
                "a solar site needs either tilt_deg and azimuth_deg (180 is south), or a [site.tracker]",
            );
            Mount::Tracker(Tracker::default())
        }
    };
    let usual = SolarPlant::new(mount);
    let dc_ac_ratio = (site.dc_capacity_mw.zip(site.capacity_mw))
        .map(|(dc_mw, ac_mw)| entry.within("dc_capacity_mw", dc_mw, 0.5 * ac_mw..=3.0 * ac_mw) / ac_mw);
    let coefficient = site.temperature_coefficient_per_c.unwrap_or(usual.temperature_coefficient_per_c);
    SolarPlant {
        mount,
        dc_ac_ratio: dc_ac_ratio.unwrap_or(usual.dc_ac_ratio),
        temperature_coefficient_per_c: entry.within(
            "temperature_coefficient_per_c",
            coefficient,
            -0.01..=0.0,
        ),
        losses: entry.within("losses", site.losses.unwrap_or(usual.losses), 0.0..=0.6),
        albedo: entry.within("albedo", site.albedo.unwrap_or(usual.albedo), 0.0..=1.0),
    }
}
