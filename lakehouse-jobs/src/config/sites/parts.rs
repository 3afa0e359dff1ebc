//! A site's plant, and its parts where its assets differ.

use gatecast_forecast::detailed::Part;
use gatecast_forecast::{Asset, Plant, SolarPlant, WindPlant};

use super::SiteEntry;
use super::plant::{self, Equipment, Kind};
use crate::config::values::Entry;

/// The physics runs once for each part.
const MOST_PARTS: usize = 32;

/// `assets` are those of `site`, with their capacities worked out.
pub(super) fn plant_and_parts(site: &SiteEntry, assets: &[Asset], entry: &mut Entry) -> (Plant, Vec<Part>) {
    let stand_in = || (Plant::Wind(WindPlant::default()), Vec::new());
    let Some(kind) = entry.required("kind", site.kind) else { return stand_in() };
    let of_site = Equipment::of_site(site);
    of_site.check(kind, entry);
    plant::check_site_wide(site, kind, entry);
    let of_assets = site.asset.iter().zip(assets).enumerate().map(|(index, (written, asset))| {
        let own = Equipment::of_asset(written, asset.capacity_mw);
        own.check(kind, &mut entry.child("asset", index));
        own
    });
    let of_assets: Vec<_> = of_assets.collect();
    let Kind::Plant(kind) = kind else { return stand_in() };

    let own_plant = of_site.plant(kind, site);
    if own_plant.is_none() && !of_assets.iter().any(Equipment::states_mount) {
        entry.add(
            "kind",
            "is solar, so the site needs either tilt_deg and azimuth_deg (180 is south), or a [site.tracker]",
        );
        return (plant::stand_in(kind), Vec::new());
    }
    let listed_mw: f64 = assets.iter().map(|asset| asset.capacity_mw).sum();
    let mut parts = Vec::<Part>::new();
    for (index, (own, asset)) in of_assets.iter().zip(assets).enumerate() {
        let Some(plant) = own.or(&of_site).plant(kind, site) else {
            entry.child("asset", index).add(
                "id",
                "needs either tilt_deg and azimuth_deg (180 is south), or a tracker: its own, or its site's",
            );
            continue;
        };
        let share = asset.capacity_mw / listed_mw;
        if let Some(alike) = parts.iter_mut().find(|part| is_alike(&part.plant, &plant)) {
            alike.share += share;
        } else if parts.len() < MOST_PARTS {
            parts.push(Part::new(share, plant));
        } else {
            let problem = format!(
                "has more than {MOST_PARTS} different kinds of asset; give similar ones the same values, or split the site"
            );
            entry.add("asset", problem);
            break;
        }
    }
    if let [only] = &parts[..] {
        return (only.plant.clone(), Vec::new());
    }
    let largest =
        parts.iter().rev().max_by(|a, b| a.share.total_cmp(&b.share)).map(|part| part.plant.clone());
    (own_plant.or(largest).unwrap_or_else(|| plant::stand_in(kind)), parts)
}

/// Inverters of two sizes can have one DC to AC ratio, which division gives with different last digits.
fn is_alike(one: &Plant, other: &Plant) -> bool {
    match (one, other) {
        (Plant::Solar(one), Plant::Solar(other)) => {
            (one.dc_ac_ratio - other.dc_ac_ratio).abs() < 1e-9
                && *one == SolarPlant { dc_ac_ratio: one.dc_ac_ratio, ..*other }
        }
        _ => one == other,
    }
}
