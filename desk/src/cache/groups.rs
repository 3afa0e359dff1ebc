//! Groups rows by site or portfolio as they are read, so that no second copy of them is ever held.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use gatecast_jobs::lake::{Filter, Lake, LakeError, Row, Table, TableDef, Text, Time, if_exists};

/// Rows by site or portfolio, in time order.
pub(crate) type BySubject<T> = Arc<HashMap<Text, Vec<T>>>;

/// A row's site or portfolio, and its time.
pub(super) type Place<T> = fn(&T) -> (&Text, Time);

pub(super) struct Groups<T> {
    place: Place<T>,
    groups: HashMap<Text, Vec<T>>,
    /// How long the last row's group was. Subjects mostly come one after the other, with equal numbers of rows.
    last_length: usize,
}

impl<T> Groups<T> {
    pub(super) fn new(place: Place<T>) -> Self {
        Self { place, groups: HashMap::new(), last_length: 1 }
    }

    pub(super) fn push(&mut self, row: T) {
        let subject = (self.place)(&row).0;
        let group = match self.groups.get_mut(subject) {
            Some(group) => group,
            None => self.groups.entry(subject.clone()).or_insert(Vec::with_capacity(self.last_length)),
        };
        group.push(row);
        self.last_length = group.len();
    }

    pub(super) fn extend(&mut self, rows: impl IntoIterator<Item = T>) {
        rows.into_iter().for_each(|row| self.push(row));
    }

    pub(super) fn finish(mut self) -> BySubject<T> {
        for group in self.groups.values_mut() {
            group.sort_by_key(|row| (self.place)(row).1);
            group.shrink_to_fit();
        }
        Arc::new(self.groups)
    }
}

pub(super) fn by_subject<T>(rows: impl IntoIterator<Item = T>, place: Place<T>) -> BySubject<T> {
    let mut groups = Groups::new(place);
    groups.extend(rows);
    groups.finish()
}

/// The wanted rows of a table whose columns are those of `R`. One that does not exist yet has none.
pub(super) fn read_by_subject<R: Row>(
    lake: &Lake,
    def: &'static TableDef,
    filter: &Filter,
    place: Place<R>,
) -> Result<BySubject<R>, LakeError> {
    let mut all = Groups::new(place);
    let Some(table) = if_exists(lake.snapshot(def))? else { return Ok(all.finish()) };
    let files = Table::new(table).fold(filter, &[], || Groups::new(place), Groups::push)?;
    for (subject, rows) in files.into_iter().flat_map(|file| file.groups) {
        match all.groups.entry(subject) {
            Entry::Occupied(mut group) => group.get_mut().extend(rows),
            Entry::Vacant(group) => drop(group.insert(rows)),
        }
    }
    Ok(all.finish())
}
