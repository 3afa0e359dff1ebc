//! Finds columns by what they are called.

use gatecast_files::sheet::fold;

use super::Table;

/// A name without its unit, and the unit: in brackets at its end, or a percent sign.
pub(crate) fn name_and_unit(name: &str) -> (&str, &str) {
    let bracketed = name.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    let bracketed = bracketed.or_else(|| Some((name.strip_suffix('%')?, "%")));
    bracketed.map_or((name, ""), |(bare, unit)| (bare.trim(), unit.trim()))
}

impl Table {
    /// The unit is in the units row, or else in the name.
    pub(super) fn name_and_unit(&self, index: usize) -> (&str, &str) {
        let name = self.header.names[index].as_str();
        self.header
            .units
            .get(index)
            .filter(|unit| !unit.is_empty())
            .map_or_else(|| name_and_unit(name), |unit| (name, unit))
    }

    /// Columns called `name`, alone or with their unit: `Power` over `kW` is `power_kw`, and `Power (kW)` is `Power`.
    pub(super) fn matching(&self, name: &str) -> Vec<usize> {
        let (found, wanted) = (self.header.find_all(name), fold(name));
        if !found.is_empty() || wanted.is_empty() {
            return found;
        }
        let matches = |&index: &usize| {
            let (bare, unit) = self.name_and_unit(index);
            fold(bare) == wanted || fold(bare) + &fold(unit) == wanted
        };
        (0..self.header.names.len()).filter(matches).collect()
    }

    /// Like [`Self::matching`], also by another row of the header, or by two of its rows together.
    pub(super) fn matching_any_row(&self, name: &str) -> Vec<usize> {
        let (mut found, wanted, width) = (self.matching(name), fold(name), self.header.names.len());
        if found.is_empty() && !wanted.is_empty() && !self.other_header_rows.is_empty() {
            let is_meant = |&index: &usize| {
                let rows = self.other_header_rows.iter().chain([&self.header.names]);
                let parts = Vec::from_iter(rows.filter_map(|row| row.get(index)).map(|part| fold(part)));
                let mut rests = parts.iter().filter_map(|part| wanted.strip_prefix(part));
                rests.any(|rest| rest.is_empty() || parts.iter().any(|part| part == rest))
            };
            found.extend((0..width).filter(is_meant));
        }
        found
    }

    /// The columns that a user may mean: by name, or else by number.
    pub(super) fn meant_by(&self, name: &str) -> Vec<usize> {
        let (mut found, width) = (self.matching_any_row(name), self.header.names.len());
        if found.is_empty() {
            found.extend(
                name.parse()
                    .ok()
                    .filter(|number| (1..=width).contains(number))
                    .map(|number: usize| number - 1),
            );
        }
        found
    }

    /// A column that has no name of its own, as pandas writes its index, or that is headed by a date's pattern.
    pub(super) fn unnamed_time(&self) -> Option<usize> {
        let is_unnamed = |(index, name): (usize, &String)| {
            let name = fold(name);
            let is_pattern = ["yy", "jj"].iter().any(|year| name.contains(year)) && name.contains("mm");
            is_pattern || name == "indexlevel0" || (index == 0 && ["", "unnamed0", "index"].contains(&&*name))
        };
        self.header.names.iter().enumerate().position(is_unnamed)
    }

    /// A column's name for a message. Where names repeat, it has the other rows of the header too.
    pub(super) fn full_name(&self, index: usize) -> String {
        let name = &self.header.names[index];
        if self.header.names.iter().filter(|other| *other == name).count() == 1 {
            return name.clone();
        }
        let varies = |row: &&Vec<String>| row.iter().skip(2).any(|cell| Some(cell) != row.get(1));
        let above = self.other_header_rows.iter().find(varies).and_then(|row| row.get(index));
        above.map_or_else(|| name.clone(), |above| format!("{above} {name}").trim().to_owned())
    }
}
