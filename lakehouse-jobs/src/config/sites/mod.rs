//! `[[site]]` and its assets.

mod battery;
pub(super) mod fleet;
mod index;
mod parts;
mod plant;
mod rules;

use std::collections::{BTreeMap, HashSet};

use chrono::TimeDelta;
use gatecast_files::config::Problems;
use gatecast_forecast::detailed::DetailedSite;
use gatecast_forecast::{self as forecast, CapacityChange, Market, PlantKind};
use gatecast_lake::{Text, Time};
use gatecast_wire::topics;
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub(super) use self::index::SiteIndex;
use self::plant::{Kind, TrackerEntry};
use super::values::{Entry, Written, one_of};

pub(super) const CAPACITY_MW: std::ops::RangeInclusive<f64> = 0.001..=50_000.0;
const LONGEST_TELEMETRY_DELAY: TimeDelta = TimeDelta::days(62);
const BATTERY: &str = "battery";

#[derive(Debug)]
pub struct Site {
    pub id: Text,
    /// It cannot describe a battery, whose `plant` is a default wind plant. See [`Self::kind`].
    pub spec: forecast::Site,
    /// `spec`, with the rest of what a forecast needs.
    pub(crate) detailed: DetailedSite,
    pub market: Market,
    pub(crate) market_id: Text,
    /// The gateways that may send its assets' data.
    pub(crate) gateways: Vec<String>,
    /// Changes when a stored base forecast no longer fits the config.
    pub(crate) config_hash: Text,
    /// For a battery, the site whose grid meter includes it.
    pub(crate) behind: Option<Text>,
    /// The batteries that its grid meter includes.
    pub(crate) batteries: Vec<Text>,
    /// The sites that it gives way to on its grid connection.
    pub(crate) ahead_on_connection: Vec<Text>,
    pub(crate) peak_capacity_mw: f64,
    pub(super) offshore: bool,
    pub(super) attributes: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Asset<'a> {
    pub(crate) site: &'a Site,
    /// `None` is the site as a whole.
    pub(crate) index: Option<usize>,
    /// Its largest capacity at any date.
    pub(crate) capacity_kw: f64,
}

impl Site {
    /// `None` for a battery.
    pub fn kind(&self) -> Option<PlantKind> {
        self.detailed.plant_kind()
    }

    /// [`Self::spec`] with its parts, rules and connection.
    pub fn detailed(&self) -> &DetailedSite {
        &self.detailed
    }

    /// As the config's `kind` gives it.
    pub fn kind_name(&self) -> &'static str {
        self.kind().map_or(BATTERY, PlantKind::name)
    }

    pub(crate) fn has_price_rule(&self) -> bool {
        self.detailed.rules.iter().any(|rule| rule.below_price.is_some())
    }

    /// How late its data normally comes.
    pub fn telemetry_delay(&self) -> TimeDelta {
        self.detailed.telemetry_delay
    }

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

    /// `place` is an index into [`Self::telemetry_ids`].
    pub(super) fn asset(&self, place: usize) -> Asset<'_> {
        let listed = self.spec.assets.get(place);
        let (index, capacity_mw) =
            listed.map_or((None, self.peak_capacity_mw), |asset| (Some(place), asset.capacity_mw));
        Asset { site: self, index, capacity_kw: 1000.0 * capacity_mw }
    }

    /// A site with an unknown market has that problem, and no further one.
    fn is_in_another_market_than(&self, other: &Self) -> bool {
        self.market_id != other.market_id && !self.market_id.is_empty() && !other.market_id.is_empty()
    }

    pub(crate) fn is_fed_by(&self, gateway_id: &str) -> bool {
        self.gateways.iter().any(|id| id == gateway_id)
    }

    /// The gateways that may deliver its data.
    pub fn gateway_ids(&self) -> impl Iterator<Item = &str> {
        self.gateways.iter().map(String::as_str)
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

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SiteEntry {
    id: Option<String>,
    kind: Option<Kind>,
    market: Option<String>,
    latitude: Option<f64>,
    longitude: Option<f64>,
    capacity_mw: Option<f64>,
    gateways: Option<Vec<String>>,
    telemetry_delay: Option<Written>,
    behind: Option<String>,
    #[serde(default)]
    restriction: Vec<rules::RuleEntry>,
    #[serde(default)]
    asset: Vec<AssetEntry>,
    #[serde(default)]
    capacity_change: Vec<CapacityEntry>,
    offshore: Option<bool>,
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

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct AssetEntry {
    id: String,
    capacity_mw: Option<f64>,
    hub_height_m: Option<f64>,
    cut_out_ms: Option<f64>,
    power_curve: Option<Vec<(f64, f64)>>,
    tilt_deg: Option<f64>,
    azimuth_deg: Option<f64>,
    tracker: Option<TrackerEntry>,
    dc_capacity_mw: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CapacityEntry {
    from: Written,
    capacity_mw: f64,
}

pub(super) fn check(entries: Vec<SiteEntry>, markets: &[Market], problems: &mut Problems) -> Vec<Site> {
    if entries.is_empty() {
        problems.add(
            "site",
            "is missing: add a [[site]] with id, kind, market, latitude, longitude and capacity_mw",
        );
    }
    let (mut site_ids, mut asset_ids) = (HashSet::new(), HashSet::new());
    let stand_in =
        Market { id: String::new(), timezone: chrono_tz::UTC, period_minutes: 60, gates: Vec::new() };
    let (mut sites, mut places) = (Vec::new(), Vec::new());
    for (index, site) in entries.into_iter().enumerate() {
        let entry = &mut Entry { problems, path: format!("site[{index}]") };
        let id = entry.required("id", site.id.clone()).inspect(|id| {
            let is_repeated = site_ids.contains(id);
            entry.id(id, &mut site_ids);
            let is_listed = site.asset.iter().any(|asset| asset.id == *id);
            if !is_listed && !is_repeated && !asset_ids.insert(id.clone()) {
                entry.add("id", format!("is {id:?}, which is already the id of another site's asset"));
            }
        });
        let capacity_changes = capacity_changes(&site, entry);
        let mut number =
            |key, value, allowed| entry.required(key, value).map(|value| entry.within(key, value, allowed));
        let latitude = number("latitude", site.latitude, -90.0..=90.0).unwrap_or_default();
        let longitude = number("longitude", site.longitude, -180.0..=180.0).unwrap_or_default();
        // If the site's capacity is missing, its assets are checked against the largest allowed capacity.
        let capacity_mw = number("capacity_mw", site.capacity_mw, CAPACITY_MW).unwrap_or(*CAPACITY_MW.end());
        let peak_capacity_mw =
            capacity_changes.iter().map(|change| change.capacity_mw).fold(capacity_mw, f64::max);
        let assets = assets(&site.asset, peak_capacity_mw, &mut asset_ids, entry);
        let (plant, parts) = parts::plant_and_parts(&site, &assets, entry);
        let spec = forecast::Site {
            id: id.clone().unwrap_or_default(),
            latitude,
            longitude,
            capacity_mw,
            capacity_changes,
            assets,
            plant,
        };
        let mut detailed = DetailedSite::from(spec.clone());
        detailed.parts = parts;
        detailed.is_battery = site.kind == Some(Kind::Battery);
        detailed.rules = rules::check(&site.restriction, detailed.plant_kind(), peak_capacity_mw, entry);
        detailed.telemetry_delay = telemetry_delay(&site, entry);
        for id in site.gateways.iter().flatten() {
            entry.read("gateways", topics::validate_id(id).map_err(|error| error.to_string()));
        }
        let market = entry.required("market", site.market).and_then(|id| {
            let unknown =
                || format!("is {id:?}; {}", one_of(markets.iter().map(|market| &*market.id), "market"));
            entry.read("market", markets.iter().find(|market| market.id == id).ok_or_else(unknown))
        });
        // The site is kept, so that references to it raise no false problems.
        let market = market.unwrap_or(&stand_in);
        let Some(id) = id else { continue };
        let shape = serde_json::to_vec(&(
            &spec.plant,
            spec.latitude,
            spec.longitude,
            spec.capacity_mw,
            &spec.capacity_changes,
        ));
        let mut hash = Sha256::new_with_prefix(shape.unwrap_or_default())
            .chain_update(format!("{} {}", market.timezone, market.period_minutes));
        // Only where there are any, so that the stored base forecasts of other sites stay valid.
        if !detailed.parts.is_empty() {
            hash.update(serde_json::to_vec(&detailed.parts).unwrap_or_default());
        }
        places.push(index);
        sites.push(Site {
            id: id.as_str().into(),
            config_hash: format!("{:.12}", format!("{:x}", hash.finalize())).into(),
            spec,
            detailed,
            market: market.clone(),
            market_id: market.id.as_str().into(),
            gateways: site.gateways.unwrap_or_else(|| vec![id]),
            behind: site.behind.map(Text::from),
            batteries: Vec::new(),
            ahead_on_connection: Vec::new(),
            peak_capacity_mw,
            offshore: site.offshore.unwrap_or(false),
            attributes: site.attributes,
        });
    }
    battery::check_behind(&mut sites, &places, problems);
    sites
}

fn telemetry_delay(site: &SiteEntry, entry: &mut Entry) -> TimeDelta {
    let delay = site.telemetry_delay.as_ref().map(Written::duration_or_zero);
    let delay = delay.and_then(|delay| entry.read("telemetry_delay", delay)).unwrap_or_default();
    if delay > LONGEST_TELEMETRY_DELAY {
        let days = LONGEST_TELEMETRY_DELAY.num_days();
        entry.add("telemetry_delay", format!("is too long; allowed: up to {days}d"));
    }
    delay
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
