//! `[[site]]` and its assets.

use std::collections::{BTreeMap, HashSet};

use gatecast_files::config::{self, Problems};
use gatecast_forecast::{
    self as forecast, CapacityChange, Market, Mount, Plant, SolarPlant, Tracker, WindPlant,
};
use gatecast_wire::topics;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::values::{Entry, Written, one_of};
use crate::lake::{Text, Time};

const CAPACITY_MW: std::ops::RangeInclusive<f64> = 0.001..=50_000.0;

#[derive(Debug)]
pub struct Site {
    pub id: Text,
    pub spec: forecast::Site,
    pub market: Market,
    pub(crate) market_id: Text,
    /// The gateways that may send its assets' data.
    pub(crate) gateways: Vec<String>,
    /// Changes when a stored base forecast no longer fits the config.
    pub(crate) config_hash: Text,
    peak_capacity_mw: f64,
    pub(super) offshore: bool,
    pub(super) attributes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Asset<'a> {
    pub(crate) site: &'a Site,
    /// `None` is the site as a whole.
    pub(crate) index: Option<usize>,
    /// The most that it ever has.
    pub(crate) capacity_kw: f64,
}

impl Site {
    /// A site that lists no assets is its own.
    pub fn asset_ids(&self) -> impl Iterator<Item = &str> {
        let listed = self.spec.assets.iter().map(|asset| asset.id.as_str());
        listed.chain(self.spec.assets.is_empty().then_some(&*self.id))
    }

    /// The ids that its telemetry may carry: its assets', and its own for a grid meter, set point or mast.
    pub(crate) fn telemetry_ids(&self) -> impl Iterator<Item = &str> {
        let listed = || self.spec.assets.iter().map(|asset| asset.id.as_str());
        listed().chain(listed().all(|id| id != &*self.id).then_some(&*self.id))
    }

    /// `place` is that of an id among [`Self::telemetry_ids`].
    pub(super) fn asset(&self, place: usize) -> Asset<'_> {
        let listed = self.spec.assets.get(place);
        let (index, capacity_mw) =
            listed.map_or((None, self.peak_capacity_mw), |asset| (Some(place), asset.capacity_mw));
        Asset { site: self, index, capacity_kw: 1000.0 * capacity_mw }
    }

    pub(crate) fn is_fed_by(&self, gateway_id: &str) -> bool {
        self.gateways.iter().any(|id| id == gateway_id)
    }
}

impl Asset<'_> {
    /// Whether this is a whole site that also lists assets, and so need have no power of its own.
    pub(crate) fn is_beside_assets(self) -> bool {
        self.index.is_none() && !self.site.spec.assets.is_empty()
    }

    pub(crate) fn rated_kw_at(self, time: Time) -> f64 {
        self.capacity_kw.min(1000.0 * self.site.spec.capacity_at(time))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Wind,
    Solar,
}

impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        config::deserialize_word(input, &[("wind", Self::Wind), ("solar", Self::Solar)])
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SiteEntry {
    id: String,
    kind: Kind,
    market: String,
    latitude: f64,
    longitude: f64,
    capacity_mw: f64,
    gateways: Option<Vec<String>>,
    #[serde(default)]
    asset: Vec<AssetEntry>,
    #[serde(default)]
    capacity_change: Vec<CapacityEntry>,
    #[serde(default)]
    offshore: bool,
    #[serde(default)]
    attributes: BTreeMap<String, String>,
    hub_height_m: Option<f64>,
    cut_out_ms: Option<f64>,
    power_curve: Option<Vec<(f64, f64)>>,
    tilt_deg: Option<f64>,
    azimuth_deg: Option<f64>,
    tracker: Option<TrackerEntry>,
    dc_capacity_mw: Option<f64>,
    losses: Option<f64>,
    albedo: Option<f64>,
    temperature_coefficient_per_c: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AssetEntry {
    id: String,
    capacity_mw: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CapacityEntry {
    from: Written,
    capacity_mw: f64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TrackerEntry {
    axis_azimuth_deg: Option<f64>,
    max_angle_deg: Option<f64>,
    backtracking: Option<bool>,
    ground_coverage_ratio: Option<f64>,
}

pub(super) fn check(entries: Vec<SiteEntry>, markets: &[Market], problems: &mut Problems) -> Vec<Site> {
    if entries.is_empty() {
        problems.add(
            "site",
            "is missing: add a [[site]] with id, kind, market, latitude, longitude and capacity_mw",
        );
    }
    let (mut site_ids, mut asset_ids) = (HashSet::new(), HashSet::new());
    let mut sites = Vec::new();
    for (index, site) in entries.into_iter().enumerate() {
        let entry = &mut Entry { problems, path: format!("site[{index}]") };
        let is_repeated = site_ids.contains(&site.id);
        entry.id(&site.id, &mut site_ids);
        let is_listed = site.asset.iter().any(|asset| asset.id == site.id);
        if !is_listed && !is_repeated && !asset_ids.insert(site.id.clone()) {
            entry.add("id", format!("is {:?}, which is already the id of another site's asset", site.id));
        }
        let capacity_changes = capacity_changes(&site, entry);
        let peak_capacity_mw =
            capacity_changes.iter().map(|change| change.capacity_mw).fold(site.capacity_mw, f64::max);
        let spec = forecast::Site {
            id: site.id.clone(),
            latitude: entry.within("latitude", site.latitude, -90.0..=90.0),
            longitude: entry.within("longitude", site.longitude, -180.0..=180.0),
            capacity_mw: entry.within("capacity_mw", site.capacity_mw, CAPACITY_MW),
            capacity_changes,
            assets: assets(&site.asset, peak_capacity_mw, &mut asset_ids, entry),
            plant: plant(&site, entry),
        };
        for id in site.gateways.iter().flatten() {
            entry.read("gateways", topics::validate_id(id).map_err(|error| error.to_string()));
        }
        let unknown = || {
            format!("is {:?}; {}", site.market, one_of(markets.iter().map(|market| &*market.id), "market"))
        };
        let market = markets.iter().find(|market| market.id == site.market).ok_or_else(unknown);
        let Some(market) = entry.read("market", market) else { continue };
        let shape = serde_json::to_vec(&(
            &spec.plant,
            spec.latitude,
            spec.longitude,
            spec.capacity_mw,
            &spec.capacity_changes,
        ));
        let hash = Sha256::new_with_prefix(shape.unwrap_or_default())
            .chain_update(format!("{} {}", market.timezone, market.period_minutes));
        sites.push(Site {
            id: site.id.as_str().into(),
            config_hash: format!("{:.12}", format!("{:x}", hash.finalize())).into(),
            spec,
            market: market.clone(),
            market_id: market.id.as_str().into(),
            gateways: site.gateways.unwrap_or_else(|| vec![site.id]),
            peak_capacity_mw,
            offshore: site.offshore,
            attributes: site.attributes,
        });
    }
    sites
}

fn capacity_changes(site: &SiteEntry, entry: &mut Entry) -> Vec<CapacityChange> {
    let mut changes = Vec::<CapacityChange>::new();
    for (index, change) in site.capacity_change.iter().enumerate() {
        let mut entry = entry.child("capacity_change", index);
        let capacity_mw = entry.within("capacity_mw", change.capacity_mw, CAPACITY_MW);
        let Some(from) = entry.read("from", change.from.time()) else { continue };
        if changes.iter().any(|earlier| earlier.from == from) {
            entry.add("from", "is the time of an earlier change too");
        }
        changes.push(CapacityChange { from, capacity_mw });
    }
    changes
}

/// Assets without a capacity share what the others leave.
fn assets(
    listed: &[AssetEntry],
    site_mw: f64,
    taken: &mut HashSet<String>,
    entry: &mut Entry,
) -> Vec<forecast::Asset> {
    let stated_mw: f64 = listed.iter().filter_map(|asset| asset.capacity_mw).sum();
    let share_mw =
        (site_mw - stated_mw) / listed.iter().filter(|asset| asset.capacity_mw.is_none()).count() as f64;
    let check = |(index, asset): (usize, &AssetEntry)| {
        let mut entry = entry.child("asset", index);
        entry.id(&asset.id, taken);
        match asset.capacity_mw {
            Some(mw) => drop(entry.within(
                "capacity_mw",
                mw,
                *CAPACITY_MW.start()..=2.0 * site_mw.max(*CAPACITY_MW.start()),
            )),
            None if stated_mw > 0.0 && share_mw <= 0.0 => {
                entry.add("id", "needs a capacity_mw, since the other assets take all of the site's")
            }
            None => {}
        }
        forecast::Asset { id: asset.id.clone(), capacity_mw: asset.capacity_mw.unwrap_or(share_mw) }
    };
    listed.iter().enumerate().map(check).collect()
}

fn plant(site: &SiteEntry, entry: &mut Entry) -> Plant {
    let keys = [
        (Kind::Wind, "hub_height_m", site.hub_height_m.is_some()),
        (Kind::Wind, "cut_out_ms", site.cut_out_ms.is_some()),
        (Kind::Wind, "power_curve", site.power_curve.is_some()),
        (Kind::Solar, "tilt_deg", site.tilt_deg.is_some()),
        (Kind::Solar, "azimuth_deg", site.azimuth_deg.is_some()),
        (Kind::Solar, "tracker", site.tracker.is_some()),
        (Kind::Solar, "dc_capacity_mw", site.dc_capacity_mw.is_some()),
        (Kind::Solar, "losses", site.losses.is_some()),
        (Kind::Solar, "albedo", site.albedo.is_some()),
        (Kind::Solar, "temperature_coefficient_per_c", site.temperature_coefficient_per_c.is_some()),
    ];
    for (kind, key, _) in keys.into_iter().filter(|(kind, _, is_set)| *is_set && *kind != site.kind) {
        entry.add(
            key,
            if kind == Kind::Wind {
                "is allowed for wind sites only"
            } else {
                "is allowed for solar sites only"
            },
        );
    }
    match site.kind {
        Kind::Wind => Plant::Wind(wind(site, entry)),
        Kind::Solar => Plant::Solar(solar(site, entry)),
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
    let dc_mw = site
        .dc_capacity_mw
        .map(|mw| entry.within("dc_capacity_mw", mw, 0.5 * site.capacity_mw..=3.0 * site.capacity_mw));
    let coefficient = site.temperature_coefficient_per_c.unwrap_or(usual.temperature_coefficient_per_c);
    SolarPlant {
        mount,
        dc_ac_ratio: dc_mw.map_or(usual.dc_ac_ratio, |mw| mw / site.capacity_mw),
        temperature_coefficient_per_c: entry.within(
            "temperature_coefficient_per_c",
            coefficient,
            -0.01..=0.0,
        ),
        losses: entry.within("losses", site.losses.unwrap_or(usual.losses), 0.0..=0.6),
        albedo: entry.within("albedo", site.albedo.unwrap_or(usual.albedo), 0.0..=1.0),
    }
}
