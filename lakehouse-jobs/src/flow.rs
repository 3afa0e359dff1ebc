//! What a step or command declares of itself. The order of steps, rebuilds and lineage all follow from it.

use std::fmt;

use gatecast_lake::TableDef;
use gatecast_wire::signals::Signal;

use crate::tables::Weather;

/// What one step or command reads and writes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Flow {
    pub name: &'static str,
    pub inputs: &'static [&'static TableDef],
    pub outputs: &'static [&'static TableDef],
    /// Output columns, with spaces between them, and what they are made from: `TABLE: COLUMN COLUMN`,
    /// `config`, or `run` for the job's own clock, ids and arguments. In place of a column, `{signals}` stands for
    /// every signal's, and `{weather}` for every value of `bronze/nwp`.
    pub(crate) columns: &'static [(&'static str, &'static [&'static str])],
}

/// A column of a table, or with no column `config` or `run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Source {
    pub table: &'static str,
    pub column: Option<&'static str>,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.table)?;
        self.column.map_or(Ok(()), |column| write!(f, ".{column}"))
    }
}

/// The column names in a declaration's list.
fn names(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split(' ').flat_map(|name| match name {
        "{signals}" => Signal::ALL.map(Signal::name).to_vec(),
        "{weather}" => Weather::value_columns().collect(),
        _ => vec![name],
    })
}

impl Flow {
    /// Every column that the flow says it writes, for tests of the declarations.
    #[doc(hidden)]
    pub fn declared_columns(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().flat_map(|(columns, _)| names(columns))
    }

    /// What an output column is made from.
    pub fn sources(&self, column: &str) -> Vec<Source> {
        let declared = self.columns.iter().filter(|(columns, _)| names(columns).any(|name| name == column));
        let parse = |source: &&'static str| match source.split_once(": ") {
            Some((table, columns)) => {
                names(columns).map(|name| Source { table, column: Some(name) }).collect()
            }
            None => vec![Source { table: source, column: None }],
        };
        declared.flat_map(|(_, sources)| *sources).flat_map(parse).collect()
    }
}
