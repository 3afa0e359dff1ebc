//! Where each column comes from, by the declarations that also order and schedule the steps.

mod explain;
mod fleet;
mod open_lineage;
mod story;

use std::collections::BTreeSet;

use gatecast_lake::TableDef;

pub use self::explain::{Batches, Explanation, explain};
pub use self::fleet::{InFleet, Reference, SharedLimit, explain_in_fleet};
pub use self::open_lineage::Emitter;
#[doc(hidden)]
pub use self::story::{percent, story};
pub use crate::flow::{Flow, Source};
use crate::pipeline::steps;
use crate::tables;

/// The steps of a run in their order, and then the commands that derive a table.
pub fn flows() -> Vec<&'static Flow> {
    let steps = steps::in_order().into_iter().map(|step| &step.flow);
    steps.chain([&crate::heavy::TRAIN, &crate::trading::schedule::FLOW]).collect()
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
