//! Where each column comes from, by the declarations that also order and schedule the steps.

mod explain;
mod open_lineage;

use std::collections::BTreeSet;
use std::fmt;

pub use self::explain::{Batches, Explanation, explain};
pub use self::open_lineage::Emitter;
use crate::lake::TableDef;
use crate::{steps, tables};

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

/// The steps of a run in their order, and then the commands that derive a table.
pub fn flows() -> Vec<&'static Flow> {
    let steps = steps::in_order().into_iter().map(|step| &step.flow);
    steps.chain([&crate::heavy::TRAIN, &crate::schedule::FLOW]).collect()
}

fn writer(table: &str) -> Option<&'static Flow> {
    flows().into_iter().find(|flow| flow.outputs.iter().any(|def| def.name == table))
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum UnknownColumn {
    #[error(transparent)]
    Table(#[from] tables::UnknownTable),
    #[error("{table} has no column {column:?}; allowed: {allowed}")]
    Column { table: &'static str, column: String, allowed: String },
}

/// The tree behind `TABLE.COLUMN`, or behind each column of `TABLE`, back to what arrived.
pub fn tree(name: &str) -> Result<String, UnknownColumn> {
    let (table, wanted) =
        name.split_once('.').map_or((name, None), |(table, column)| (table, Some(column.trim())));
    let def = tables::named(table)?;
    let all: Vec<_> = def.columns().map(|column| column.name).collect();
    let (mut text, mut shown) = (String::new(), BTreeSet::new());
    for column in all.iter().filter(|name| wanted.is_none_or(|wanted| name.eq_ignore_ascii_case(wanted))) {
        branch(Source { table: def.name, column: Some(column) }, 0, &mut shown, &mut text);
    }
    match wanted {
        Some(column) if text.is_empty() => {
            Err(UnknownColumn::Column { table: def.name, column: column.into(), allowed: all.join(", ") })
        }
        _ => Ok(text),
    }
}

/// A column that is derived has a line and a branch. The others of one table share a line.
fn branch(source: Source, depth: usize, shown: &mut BTreeSet<Source>, text: &mut String) {
    let indent = "  ".repeat(depth);
    shown.insert(source);
    let Some((flow, column)) = writer(source.table).zip(source.column) else {
        return *text += &format!("{indent}{source}\n");
    };
    *text += &format!("{indent}{source}  <- {}\n", flow.name);
    for sources in flow.sources(column).chunk_by(|a, b| a.table == b.table) {
        let is_derived = writer(sources[0].table).is_some();
        let (new, rest): (Vec<Source>, _) =
            sources.iter().partition(|one| is_derived && !shown.contains(one));
        if let Some((first, others)) = rest.split_first() {
            let others: String =
                others.iter().flat_map(|one| [", ", one.column.unwrap_or_default()]).collect();
            *text += &format!("{indent}  {first}{others}{}\n", if is_derived { "  (as above)" } else { "" });
        }
        new.into_iter().for_each(|next| branch(next, depth + 1, shown, text));
    }
}

/// The tables and the steps between them, as a Mermaid flowchart.
pub fn mermaid() -> String {
    let nodes = |defs: &[&TableDef]| {
        Vec::from_iter(defs.iter().map(|def| format!("{}[(\"{}\")]", def.name.replace('/', "_"), def.name)))
            .join(" & ")
    };
    let line = |flow: &Flow| {
        format!(
            "  {} --> {name}([{name}]) --> {}\n",
            nodes(flow.inputs),
            nodes(flow.outputs),
            name = flow.name
        )
    };
    std::iter::once("flowchart TD\n".into()).chain(flows().into_iter().map(line)).collect()
}
