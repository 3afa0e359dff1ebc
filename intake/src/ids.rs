//! Matches a file's names for assets or sites to the config's ids.

use std::{cell::Cell, collections::HashMap, sync::Arc};

use gatecast_files::sheet::fold;

use crate::{
    Mapping,
    error::{Cause, Fault, listed},
    table::{Columns, Row},
};

pub(crate) struct Ids {
    /// Such as "an asset" or "a site".
    kind: &'static str,
    ids: Vec<Arc<str>>,
    exact: HashMap<String, usize>,
    /// `None` where two ids differ only in case or punctuation.
    folded: HashMap<String, Option<usize>>,
    /// Some row has named none of them.
    pub has_missed: Cell<bool>,
}

impl Ids {
    pub fn new<'a>(kind: &'static str, ids: impl IntoIterator<Item = &'a str>, mapping: &Mapping) -> Self {
        let ids: Vec<Arc<str>> = ids.into_iter().map(Arc::from).collect();
        let mut exact: HashMap<String, usize> = ids.iter().map(|id| id.to_string()).zip(0..).collect();
        for (alias, id) in &mapping.aliases {
            exact.extend(ids.iter().position(|known| **known == **id).map(|index| (alias.clone(), index)));
        }
        let mut folded = HashMap::new();
        for (name, &index) in &exact {
            let entry = folded.entry(fold(name)).or_insert(Some(index));
            *entry = entry.filter(|&other| other == index);
        }
        Self { kind, ids, exact, folded, has_missed: Cell::new(false) }
    }

    pub fn id(&self, index: usize) -> &Arc<str> {
        &self.ids[index]
    }

    /// Every id and alias.
    pub fn names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.exact.iter().map(|(name, &index)| (name.as_str(), index))
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.exact.get(name).copied().or_else(|| *self.folded.get(&fold(name))?)
    }

    pub fn find(&self, name: &str) -> Result<usize, Cause> {
        self.get(name).ok_or_else(|| {
            let known = listed(self.ids.iter().map(|id| &**id));
            Cause::UnknownId { id: name.to_owned(), kind: self.kind, known }
        })
    }

    pub fn in_cell(&self, row: &Row<'_>, column: usize) -> Result<usize, Fault> {
        self.find(&row.cell(column).text())
            .inspect_err(|_| self.has_missed.set(true))
            .map_err(|cause| Fault::Row(format!("{cause}; add it, or give --alias NAME=ID")))
    }
}

/// Where a row's asset or site comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdSource {
    Column(usize),
    Fixed(usize),
}

impl IdSource {
    /// The column for `signal`, or else the id that was `given` with `flag`.
    pub fn new(
        columns: &mut Columns<'_>,
        signal: &str,
        flag: &'static str,
        given: Option<&str>,
        ids: &Ids,
    ) -> Result<Option<Self>, Cause> {
        match (columns.find(signal)?, given) {
            (Some(column), Some(_)) => Err(Cause::FlagAndColumn { flag, header: columns.name(column) }),
            (Some(column), None) => Ok(Some(Self::Column(column.index))),
            (None, given) => given.map(|id| ids.find(id).map(Self::Fixed)).transpose(),
        }
    }

    pub fn of(self, row: &Row<'_>, ids: &Ids) -> Result<usize, Fault> {
        match self {
            Self::Column(column) => ids.in_cell(row, column),
            Self::Fixed(index) => Ok(index),
        }
    }
}
