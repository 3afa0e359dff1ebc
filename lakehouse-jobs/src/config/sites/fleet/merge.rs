//! Puts the sheets' rows into `[[site]]` entries. A key may be given many times, but only with one value.

use std::collections::HashMap;

use gatecast_files::number::DecimalMark;

use super::columns::{Columns, KeyColumn, Owner};
use super::keys::Key;
use super::origins::{Origins, Place};
use super::{Listing, Sheet, cells};
use crate::config::sites::plant::TrackerEntry;
use crate::config::sites::{AssetEntry, SiteEntry};
use crate::config::values::Written;

/// The index of a site's entry and, for one of its assets, of that.
type Target = (usize, Option<usize>);

struct Merger<'a> {
    sites: &'a mut Vec<SiteEntry>,
    site_indexes: HashMap<String, usize>,
    asset_indexes: HashMap<(usize, String), usize>,
    /// The row that each site or asset has in each sheet.
    rows: HashMap<(usize, Target), u64>,
    /// What the `tracker` column said. An entry cannot tell "no" from "not stated".
    trackers: HashMap<Target, bool>,
    /// By column and value in lower case: how an attribute's value was first written, and in which row.
    spellings: HashMap<(usize, String), (String, u64)>,
    origins: Origins,
}

pub(super) fn merge(sheets: &[Sheet], mark: Option<DecimalMark>, sites: &mut Vec<SiteEntry>) -> Origins {
    let site_indexes =
        sites.iter().enumerate().filter_map(|(index, site)| Some((site.id.clone()?, index))).collect();
    let assets = sites.iter().enumerate().flat_map(|(site, entry)| {
        entry.asset.iter().enumerate().map(move |(index, asset)| ((site, asset.id.clone()), index))
    });
    let asset_indexes = assets.collect();
    let mut merger = Merger {
        sites,
        site_indexes,
        asset_indexes,
        rows: HashMap::new(),
        trackers: HashMap::new(),
        spellings: HashMap::new(),
        origins: Origins::default(),
    };
    for (index, sheet) in sheets.iter().enumerate() {
        merger.add_sheet(index, sheet, mark);
    }
    merger.finish()
}

fn path_of((site, asset): Target) -> String {
    asset.map_or_else(|| format!("site[{site}]"), |asset| format!("site[{site}].asset[{asset}]"))
}

/// Whether the slot now holds `value`.
fn put<T: PartialEq>(slot: &mut Option<T>, value: T) -> bool {
    match slot {
        Some(earlier) => *earlier == value,
        None => slot.replace(value).is_none(),
    }
}

/// Like [`put`]. A value in kW may differ from the same in MW by rounding.
fn put_number(slot: &mut Option<f64>, value: f64) -> bool {
    (*slot.get_or_insert(value) - value).abs() <= 1e-12 * value.abs()
}

impl Merger<'_> {
    fn add_sheet(&mut self, index: usize, sheet: &Sheet, mark: Option<DecimalMark>) {
        let columns = Columns::of(sheet);
        self.origins.begin_sheet(sheet, &columns);
        let needed =
            [(Owner::Site, "site_id", true), (Owner::Asset, "asset_id", sheet.listing == Listing::Assets)];
        let lacked =
            needed.iter().find(|(owner, _, is_needed)| *is_needed && columns.find(Key::Id, *owner).is_none());
        if let Some((_, name, _)) = lacked {
            let header = Place { sheet: index, row: sheet.header_row, column: None };
            self.origins.add(header, format!("has no column {name}; it has: {}", sheet.names.join(", ")));
            self.origins.lacks_sites = true;
            return;
        }
        let mark = mark.or_else(|| cells::decimal_mark(sheet, &columns));
        for (row, cells) in &sheet.rows {
            let place = Place { sheet: index, row: *row, column: None };
            if cells.len() > sheet.names.len() {
                self.origins
                    .add(place, "has more cells than the header; is a comma in a value unquoted?".into());
            } else if let Some(target) = self.target(sheet.listing, &columns, cells, place) {
                self.add_row(target, &columns, cells, place, mark);
            }
        }
    }

    /// The site or asset that a row is about, which is added if it is new.
    fn target(
        &mut self,
        listing: Listing,
        columns: &Columns,
        cells: &[String],
        row: Place,
    ) -> Option<Target> {
        let id_of = |owner| {
            let column = columns.find(Key::Id, owner).map(|column| column.index);
            (
                column.and_then(|column| cells.get(column)).filter(|id| !cells::is_blank(id)),
                Place { column, ..row },
            )
        };
        let ((site_id, site_place), (asset_id, asset_place)) = (id_of(Owner::Site), id_of(Owner::Asset));
        let Some(site_id) = site_id else {
            self.origins.add(site_place, "is empty; each row needs its site's id".into());
            return None;
        };
        if listing == Listing::Assets && asset_id.is_none() {
            self.origins.add(asset_place, "is empty; each row needs its asset's id".into());
            return None;
        }
        if listing == Listing::Assets && !self.site_indexes.contains_key(site_id) {
            if !self.origins.lacks_sites {
                self.origins
                    .add(site_place, format!("is {site_id:?}; allowed: a site of sites_file, or a [[site]]"));
            }
            return None;
        }
        let site = *self.site_indexes.entry(site_id.clone()).or_insert_with(|| {
            self.origins.places.insert(path_of((self.sites.len(), None)), row);
            self.sites.push(SiteEntry { id: Some(site_id.clone()), ..SiteEntry::default() });
            self.sites.len() - 1
        });
        let asset = asset_id.map(|id| {
            *self.asset_indexes.entry((site, id.clone())).or_insert_with(|| {
                let assets = &mut self.sites[site].asset;
                self.origins.places.insert(path_of((site, Some(assets.len()))), row);
                assets.push(AssetEntry { id: id.clone(), ..AssetEntry::default() });
                assets.len() - 1
            })
        });
        let first = *self.rows.entry((row.sheet, (site, asset))).or_insert(row.row);
        if first != row.row {
            let (id, place) = asset_id.map_or((site_id, site_place), |id| (id, asset_place));
            self.origins.add(place, format!("is {id:?}, as in row {first}; each needs its own id"));
            return None;
        }
        Some((site, asset))
    }

    fn add_row(
        &mut self,
        target: Target,
        columns: &Columns,
        cells: &[String],
        row: Place,
        mark: Option<DecimalMark>,
    ) {
        let filled = |column: usize| {
            let cell = cells.get(column).filter(|cell| !cells::is_blank(cell))?;
            Some((cell, Place { column: Some(column), ..row }))
        };
        let site = (target.0, None);
        for column in columns.keys.iter().filter(|column| column.key != Key::Id) {
            let Some((cell, place)) = filled(column.index) else { continue };
            let owner = if column.owner == Owner::Site { site } else { target };
            if column.owner == Owner::Asset && target == site {
                self.origins.add(place, "is an asset's, but the row names no asset".into());
                continue;
            }
            let agrees = self.set(owner, column, cell, mark);
            self.note(format!("{}.{}", path_of(owner), column.key.name()), agrees, cell, place);
        }
        for (column, name) in &columns.attributes {
            let Some((cell, place)) = filled(*column) else { continue };
            // "North" among "north" would leave a site out of its portfolio, with nothing to show for it.
            let (first, first_row) = self
                .spellings
                .entry((*column, cell.to_lowercase()))
                .or_insert_with(|| (cell.clone(), row.row));
            if first != cell {
                self.origins.add(
                    place,
                    format!("is {cell:?}, but row {first_row} has {first:?}; write both the same way"),
                );
                continue;
            }
            let value = self.sites[site.0].attributes.entry(name.clone()).or_insert_with(|| cell.clone());
            let agrees = value == cell;
            self.note(format!("{}.attributes.{name}", path_of(site)), Ok(agrees), cell, place);
        }
    }

    fn note(&mut self, path: String, agrees: Result<bool, String>, cell: &str, place: Place) {
        match agrees {
            Ok(true) => drop(self.origins.places.entry(path).or_insert(place)),
            Ok(false) => {
                let earlier = self.origins.places.get(&path).map(|earlier| self.origins.describe(*earlier));
                let hint = match path.contains(".attributes.") {
                    true => {
                        ". A site has one value of an attribute; start the column's name with # to have it ignored"
                    }
                    false => "",
                };
                let earlier = earlier.unwrap_or_else(|| format!("{path} in the config"));
                self.origins.add(place, format!("is {cell:?}, which contradicts {earlier}{hint}"));
            }
            Err(problem) => self.origins.add(place, problem),
        }
    }

    /// Whether the cell agrees with what was stated before.
    fn set(
        &mut self,
        target: Target,
        column: &KeyColumn,
        cell: &str,
        mark: Option<DecimalMark>,
    ) -> Result<bool, String> {
        let site = &mut self.sites[target.0];
        let slot = match (column.key, target.1.and_then(|index| site.asset.get_mut(index))) {
            (Key::Id, _) => return Ok(true),
            (Key::Kind, _) => return Ok(put(&mut site.kind, cells::kind(cell)?)),
            (Key::Market, _) => return Ok(put(&mut site.market, cell.into())),
            (Key::Behind, _) => return Ok(put(&mut site.behind, cell.into())),
            (Key::Gateways, _) => return Ok(put(&mut site.gateways, cells::ids(cell))),
            (Key::Offshore, _) => return Ok(put(&mut site.offshore, cells::yes_or_no(cell)?)),
            (Key::TelemetryDelay, _) => {
                let delay = cells::duration(cell, column, mark)?;
                let length = delay.duration_or_zero()?;
                return Ok(Written::duration_or_zero(site.telemetry_delay.get_or_insert(delay)) == Ok(length));
            }
            (Key::Tracker, asset) => {
                let (slot, is_tracker) =
                    (asset.map_or(&mut site.tracker, |asset| &mut asset.tracker), cells::is_tracker(cell)?);
                let agrees = *self.trackers.entry(target).or_insert(is_tracker) == is_tracker;
                if is_tracker && agrees {
                    slot.get_or_insert_with(TrackerEntry::default);
                }
                return Ok(agrees && slot.is_some() == is_tracker);
            }
            (Key::Latitude, _) => &mut site.latitude,
            (Key::Longitude, _) => &mut site.longitude,
            (Key::Losses, _) => &mut site.losses,
            (Key::Albedo, _) => &mut site.albedo,
            (Key::TemperatureCoefficient, _) => &mut site.temperature_coefficient_per_c,
            (Key::Capacity, asset) => asset.map_or(&mut site.capacity_mw, |asset| &mut asset.capacity_mw),
            (Key::DcCapacity, asset) => {
                asset.map_or(&mut site.dc_capacity_mw, |asset| &mut asset.dc_capacity_mw)
            }
            (Key::HubHeight, asset) => asset.map_or(&mut site.hub_height_m, |asset| &mut asset.hub_height_m),
            (Key::CutOut, asset) => asset.map_or(&mut site.cut_out_ms, |asset| &mut asset.cut_out_ms),
            (Key::Tilt, asset) => asset.map_or(&mut site.tilt_deg, |asset| &mut asset.tilt_deg),
            (Key::Azimuth, asset) => asset.map_or(&mut site.azimuth_deg, |asset| &mut asset.azimuth_deg),
        };
        // The header's problem is reported. A value in an unknown unit would only add false ones.
        if column.per_unit.is_none() {
            return Ok(true);
        }
        Ok(put_number(slot, cells::number(cell, column, mark)?))
    }

    fn finish(mut self) -> Origins {
        for (&(site, asset), _) in self.trackers.iter().filter(|(_, is_tracker)| !**is_tracker) {
            let entry = &self.sites[site];
            let lacks_angles = |asset: &AssetEntry| asset.tilt_deg.is_none() && asset.azimuth_deg.is_none();
            let place = self.origins.places.get(&format!("{}.tracker", path_of((site, asset)))).copied();
            if let Some(place) = place
                && entry.tracker.is_some()
                && asset.is_some_and(|asset| lacks_angles(&entry.asset[asset]))
            {
                self.origins.add(
                    place,
                    "says fixed, but its site has a tracker, so the row needs tilt_deg and azimuth_deg"
                        .into(),
                );
            }
        }
        // A register of turbines often has no total.
        for &(_, (site, _)) in self.rows.keys().filter(|(_, (_, asset))| asset.is_some()) {
            let site = &mut self.sites[site];
            if site.capacity_mw.is_none() && site.asset.iter().all(|asset| asset.capacity_mw.is_some()) {
                let sum_mw: f64 = site.asset.iter().filter_map(|asset| asset.capacity_mw).sum();
                site.capacity_mw = Some((sum_mw * 1e6).round() / 1e6);
            }
        }
        self.origins
    }
}
