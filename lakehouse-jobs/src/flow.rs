//! What a step or command declares of itself. The order of steps, rebuilds and lineage all follow from it.

use std::fmt;

use gatecast_lake::TableDef;

/// What one step or command reads and writes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Flow {
    pub name: &'static str,
    pub inputs: &'static [&'static TableDef],
    pub outputs: &'static [&'static TableDef],
    /// Output columns, with spaces between them, and what they are made from: `TABLE: COLUMN COLUMN`,
    /// `config`, or `run` for the job's own clock, ids and arguments.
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

impl Flow {
    /// Every column that the flow says it writes, for tests of the declarations.
    #[doc(hidden)]
    pub fn declared_columns(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().flat_map(|(columns, _)| columns.split(' '))
    }

    /// What an output column is made from.
    pub fn sources(&self, column: &str) -> Vec<Source> {
        let declared =
            self.columns.iter().filter(|(columns, _)| columns.split(' ').any(|name| name == column));
        let parse = |source: &&'static str| match source.split_once(": ") {
            Some((table, columns)) => {
                columns.split(' ').map(|name| Source { table, column: Some(name) }).collect()
            }
            None => vec![Source { table: source, column: None }],
        };
        declared.flat_map(|(_, sources)| *sources).flat_map(parse).collect()
    }
}
