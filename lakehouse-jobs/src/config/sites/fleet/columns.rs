//! Decides what each column of a sheet holds, and whether it is the site's or the asset's.

use std::collections::HashSet;

use gatecast_files::sheet::fold;

use super::keys::{ASSET_WORDS, CONFIG_ONLY, Key, SITE_WORDS, SPELLINGS, Spelling};
use super::{Listing, Sheet};

/// Free text, as in a point list.
const IGNORED: [&str; 7] = ["description", "comment", "comments", "note", "notes", "remark", "remarks"];
/// One slip away from a key, and yet meant as they stand.
const LOOK_ALIKES: [&str; 2] = ["altitude", "wind"];
const ATTRIBUTE_PREFIX: &str = "attributes.";
const WAYS_OUT: &str =
    "Start its name with # to have it ignored, or with attributes. to keep it as an attribute";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Site,
    Asset,
    /// The row's asset, or its site if it names none.
    Row,
}

#[derive(Clone, Copy)]
pub(super) struct KeyColumn {
    pub(super) index: usize,
    pub(super) key: Key,
    pub(super) owner: Owner,
    /// How many of the column's unit make one of the key's. `None` if the header states no unit that is known.
    pub(super) per_unit: Option<f64>,
    /// How far the header is from the key's own name.
    rank: (usize, usize),
}

#[derive(Default)]
pub(super) struct Columns {
    pub(super) keys: Vec<KeyColumn>,
    pub(super) attributes: Vec<(usize, String)>,
    /// Each with its column.
    pub(super) problems: Vec<(usize, String)>,
}

impl Columns {
    pub(super) fn of(sheet: &Sheet) -> Self {
        let mut columns = Self::default();
        let mut found = Vec::new();
        for (index, name) in sheet.names.iter().enumerate() {
            let (bare, unit) = name_and_unit(sheet, index);
            let lower = name.to_lowercase();
            if name.starts_with('#') || IGNORED.contains(&fold(name).as_str()) {
            } else if fold(name).is_empty() {
                let fills = |cells: &[String]| cells.get(index).is_some_and(|cell| !cell.is_empty());
                if let Some((row, _)) = sheet.rows.iter().find(|(_, cells)| fills(cells)) {
                    let problem = format!(
                        "has no name, but row {row} fills it; name it, or head it # to have it ignored"
                    );
                    columns.problems.push((index, problem));
                }
            } else if let Some(attribute) = lower.strip_prefix(ATTRIBUTE_PREFIX) {
                columns.attributes.push((index, attribute_name(attribute)));
            } else if let Some(column) = recognise(index, &letters(bare), &letters(unit)) {
                found.push(column);
            } else if let Some(problem) = near_miss(&letters(bare)) {
                columns.problems.push((index, format!("{problem}. {WAYS_OUT}")));
            } else {
                columns.attributes.push((index, attribute_name(name)));
            }
        }
        columns.choose(found, sheet);
        columns.settle_capacities(sheet.listing);
        if sheet.listing == Listing::Assets {
            columns.attributes.clear();
        }
        let mut names = HashSet::new();
        for (index, name) in columns.attributes.iter().filter(|(_, name)| !names.insert(name)) {
            columns.problems.push((*index, format!("is a second column for the attribute {name}")));
        }
        columns
    }

    pub(super) fn find(&self, key: Key, owner: Owner) -> Option<&KeyColumn> {
        self.keys.iter().find(|column| (column.key, column.owner) == (key, owner))
    }

    /// Keeps the best column for each key. Another that fits it, such as Name beside ID, is an attribute.
    fn choose(&mut self, mut found: Vec<KeyColumn>, sheet: &Sheet) {
        let names_site =
            found.iter().any(|one| (one.key, one.owner, one.rank.0 < 2) == (Key::Id, Owner::Site, true));
        found.sort_by_key(|column| (column.rank, column.owner == Owner::Row));
        for mut column in found {
            if column.owner == Owner::Row {
                column.owner = match column.key {
                    Key::Id if sheet.listing == Listing::Assets => Owner::Asset,
                    // Beside "Site", a plain "ID" may be a register's number or an asset's.
                    Key::Id if names_site && column.rank.0 == 0 => {
                        let problem = "could name sites or assets; call it site_id or asset_id";
                        self.problems.push((column.index, format!("{problem}. {WAYS_OUT}")));
                        continue;
                    }
                    Key::Id => Owner::Site,
                    key if key.is_of_assets() => Owner::Row,
                    // There, "Type" is a make of turbine.
                    Key::Kind if sheet.listing == Listing::Assets && column.rank.0 > 0 => continue,
                    _ => Owner::Site,
                };
            }
            let is_text = !SPELLINGS.iter().any(|one| one.key == column.key && !one.units.is_empty());
            match self.find(column.key, column.owner) {
                Some(first) if first.rank == column.rank || !is_text => {
                    let (key, first) = (column.key.name(), &sheet.names[first.index]);
                    self.problems.push((column.index, format!("gives {key}, as does {first:?}. {WAYS_OUT}")));
                }
                Some(_) if column.owner == Owner::Asset => {}
                Some(_) => self.attributes.push((column.index, attribute_name(&sheet.names[column.index]))),
                None => {
                    if !is_text && column.per_unit.is_none() {
                        self.problems
                            .push((column.index, format!("{}. {WAYS_OUT}", unit_problem(column.key))));
                    }
                    self.keys.push(column);
                }
            }
        }
        self.keys.sort_by_key(|column| column.index);
    }

    /// With a row for each asset, a plain "Capacity" may be the asset's or the site's, and a guess could be far out.
    fn settle_capacities(&mut self, listing: Listing) {
        if listing == Listing::Assets || self.find(Key::Id, Owner::Asset).is_none() {
            return;
        }
        for key in [Key::Capacity, Key::DcCapacity] {
            let stated = [Owner::Site, Owner::Asset].map(|owner| self.find(key, owner).is_some());
            let mut plain =
                self.keys.iter_mut().filter(|column| (column.key, column.owner) == (key, Owner::Row));
            match (plain.next(), stated) {
                (Some(plain), [false, true]) => plain.owner = Owner::Site,
                (Some(plain), [false, false] | [true, true]) => {
                    let name = key.name();
                    let problem =
                        format!("could be the site's or the asset's; call it site_{name} or asset_{name}");
                    self.problems.push((plain.index, problem));
                    plain.per_unit = None;
                }
                (Some(_), [true, false]) | (None, _) => {}
            }
        }
    }
}

fn letters(text: &str) -> String {
    fold(&text.replace('%', "pct"))
}

/// The unit is in brackets at the end of the name, or in the units row.
fn name_and_unit(sheet: &Sheet, index: usize) -> (&str, &str) {
    let name = sheet.names[index].as_str();
    let bracketed = name.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    bracketed.unwrap_or((name, sheet.units.get(index).map_or("", String::as_str)))
}

/// `Balancing Group` is `balancing_group`.
fn attribute_name(header: &str) -> String {
    let words = header
        .split(|letter: char| letter.is_whitespace() || (letter.is_ascii() && !letter.is_alphanumeric()));
    words.map(fold).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// Each way to read a header as an owner's word and the rest, with that word's place in its list.
fn readings(name: &str) -> impl Iterator<Item = (Owner, usize, &str)> {
    let lists = [(Owner::Site, SITE_WORDS), (Owner::Asset, ASSET_WORDS), (Owner::Row, &[""][..])];
    lists.into_iter().flat_map(move |(owner, words)| {
        words
            .iter()
            .enumerate()
            .filter_map(move |(place, word)| Some((owner, place, name.strip_prefix(word)?)))
    })
}

fn recognise(index: usize, name: &str, unit: &str) -> Option<KeyColumn> {
    let mut fits = Vec::new();
    for (owner, word, rest) in readings(name) {
        for spelling in SPELLINGS.iter().filter(|one| owner != Owner::Asset || one.key.is_of_assets()) {
            for (place, header) in spelling.headers.iter().enumerate() {
                let Some(per_unit) =
                    rest.strip_prefix(header).and_then(|suffix| scale(spelling, suffix, unit))
                else {
                    continue;
                };
                // With no name of its own, only its unit can make a column a capacity.
                if !header.is_empty() || spelling.units.is_empty() || per_unit.is_some() {
                    fits.push(KeyColumn { index, key: spelling.key, owner, per_unit, rank: (place, word) });
                }
            }
        }
    }
    // The unit tells "Capacity (kWp)" from "Capacity (kW)", and "Turbine (MW)" from "Turbine".
    fits.into_iter().min_by_key(|column| column.per_unit.is_none())
}

/// `None` if `suffix` makes the header another word, and `Some(None)` if its unit is missing or not known.
fn scale(spelling: &Spelling, suffix: &str, stated: &str) -> Option<Option<f64>> {
    let known = |unit: &str| spelling.units.iter().find(|(name, _)| *name == unit).map(|(_, per)| *per);
    if suffix.is_empty() {
        return Some(known(stated));
    }
    let per_unit = known(suffix)?;
    Some(Some(per_unit).filter(|_| stated.is_empty() || known(stated) == Some(per_unit)))
}

fn unit_problem(key: Key) -> String {
    let units = SPELLINGS.iter().find(|one| one.key == key).map_or(&[][..], |one| one.units);
    let units: Vec<_> = units.iter().map(|(unit, _)| *unit).filter(|unit| !unit.is_empty()).collect();
    format!("is taken for {}, and needs one of these units in its name: {}", key.name(), units.join(", "))
}

/// Why a column that fits no key must not become an attribute: a mistyped hub height would leave the default in use.
fn near_miss(name: &str) -> Option<String> {
    if LOOK_ALIKES.iter().any(|word| name.strip_suffix('m').unwrap_or(name) == *word) {
        return None;
    }
    let is_close = |key: &str| {
        let slips = if key.len() < 8 { 1 } else { 2 };
        key.len() > 3 && readings(name).any(|(.., rest)| strsim::osa_distance(rest, key) <= slips)
    };
    if let Some(key) = CONFIG_ONLY.iter().find(|key| is_close(&fold(key)) || name.contains(&fold(key))) {
        return Some(format!(
            "looks like {key}, which a sheet cannot hold; give it in a [[site]] with the same id"
        ));
    }
    let resembles = |spelling: &&Spelling| {
        let own = spelling.headers[0];
        is_close(own)
            || spelling.units.iter().any(|(unit, _)| is_close(&format!("{own}{unit}")))
            || (name.contains(own) && (!spelling.units.is_empty() || spelling.key == Key::Tracker))
    };
    let key = SPELLINGS.iter().find(resembles).map(|spelling| spelling.name);
    let key = key.or_else(|| {
        ["site_id", "asset_id"].into_iter().find(|key| strsim::osa_distance(name, &fold(key)) <= 1)
    });
    key.map(|key| format!("is not known, but looks like {key}; call it that"))
}
