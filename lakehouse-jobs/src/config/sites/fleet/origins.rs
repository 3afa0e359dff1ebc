//! Where in the sheets each value came from, so that a problem can name the file, row and column.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use gatecast_files::config::{ConfigError, Problem};
use gatecast_files::printable;

use super::Sheet;
use super::columns::{Columns, Owner};

/// A wrong column in a large sheet would otherwise bury every other problem.
const MOST_LISTED_FOR_A_COLUMN: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub(super) sheet: usize,
    pub(super) row: u64,
    pub(super) column: Option<usize>,
}

struct Heading {
    file: String,
    names: Vec<String>,
    keys: Vec<(&'static str, Owner, usize)>,
    /// Columns whose header has a problem. Their empty values are no news.
    refused: Vec<usize>,
}

#[derive(Default)]
pub(in crate::config) struct Origins {
    headings: Vec<Heading>,
    /// By a path such as `site[3].latitude`. A site or asset that only a sheet lists is here too, with its first row.
    pub(super) places: HashMap<String, Place>,
    problems: BTreeMap<Place, Vec<String>>,
    /// Some sites are unknown, so references to them cannot be judged.
    pub(super) lacks_sites: bool,
}

impl Origins {
    pub(super) fn of_unread_sheets() -> Self {
        Self { lacks_sites: true, ..Self::default() }
    }

    pub(super) fn begin_sheet(&mut self, sheet: &Sheet, columns: &Columns) {
        for (column, problem) in &columns.problems {
            self.add(
                Place { sheet: self.headings.len(), row: sheet.header_row, column: Some(*column) },
                problem.clone(),
            );
        }
        self.headings.push(Heading {
            file: sheet.file.clone(),
            names: sheet.names.clone(),
            keys: columns.keys.iter().map(|one| (one.key.name(), one.owner, one.index)).collect(),
            refused: columns.problems.iter().map(|(column, _)| *column).collect(),
        });
    }

    pub(super) fn add(&mut self, place: Place, problem: String) {
        self.problems.entry(place).or_default().push(problem);
    }

    pub(super) fn describe(&self, Place { sheet, row, column }: Place) -> String {
        let Heading { file, names, .. } = &self.headings[sheet];
        match column.map(|column| (column + 1, &names[column])) {
            None => format!("{file}, row {row}"),
            Some((number, name)) if name.is_empty() => format!("{file}, row {row}, column {number}"),
            Some((_, name)) => format!("{file}, row {row}, column {name:?}"),
        }
    }

    /// The place of a key that validation names, and the key's last part. `None` if it is the config's own.
    fn find<'k>(&self, path: &'k str) -> Option<(Place, &'k str)> {
        let (entry, key) = path.rsplit_once('.')?;
        if let Some(place) = self.places.get(path) {
            return Some((*place, key));
        }
        let row = *self.places.get(entry)?;
        let other = if entry.contains(".asset[") { Owner::Site } else { Owner::Asset };
        let column =
            self.headings[row.sheet].keys.iter().find(|(name, owner, _)| *name == key && *owner != other);
        Some((Place { column: column.map(|(.., index)| *index), ..row }, key))
    }

    /// The config's own problems, and then the sheets' by row.
    pub(in crate::config) fn report(
        mut self,
        path: &Path,
        found: Option<ConfigError>,
    ) -> Option<ConfigError> {
        let (mut problems, mut moved) = (Vec::new(), Vec::new());
        for problem in found.into_iter().flat_map(|error| error.problems) {
            let is_about_sites =
                ["site", "portfolio", "connection"].iter().any(|key| problem.key.starts_with(key));
            match self.find(&problem.key) {
                // A cell that could not be read is not missing as well.
                Some((place, _)) if place.column.is_some() && self.problems.contains_key(&place) => {}
                Some((Place { sheet, column: Some(column), .. }, _))
                    if self.headings[sheet].refused.contains(&column) => {}
                Some((place, key)) => moved.push((place, format!("{key} {}", problem.message))),
                None if self.lacks_sites && is_about_sites => {}
                None => problems.push(problem),
            }
        }
        moved.into_iter().for_each(|(place, problem)| self.add(place, problem));

        let mut counts = BTreeMap::<_, usize>::new();
        let mut list = |message: String| {
            problems.push(Problem { line: None, key: String::new(), message: printable(&message) })
        };
        for (place, messages) in &self.problems {
            let count = counts.entry((place.sheet, place.column)).or_default();
            *count += 1;
            if *count <= MOST_LISTED_FOR_A_COLUMN {
                messages.iter().for_each(|message| list(format!("{}: {message}", self.describe(*place))));
            }
        }
        for ((sheet, column), count) in
            counts.into_iter().filter(|(_, count)| *count > MOST_LISTED_FOR_A_COLUMN)
        {
            let Heading { file, names, .. } = &self.headings[sheet];
            let column = column.map_or(String::new(), |column| format!(", column {:?}", names[column]));
            list(format!("{file}{column}: {} more rows have a problem", count - MOST_LISTED_FOR_A_COLUMN));
        }
        (!problems.is_empty()).then(|| ConfigError { path: path.to_owned(), problems })
    }
}
