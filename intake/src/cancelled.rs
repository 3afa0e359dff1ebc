//! The column that says whether a notice or a trade has been called off.

use std::ops::ControlFlow;

use gatecast_files::config::word;

use crate::{
    Error,
    error::{Cause, Fault},
    table::{Cells, Column, ColumnSpec, Columns, Row, Table, Unit},
};

pub(crate) const CANCELLED: ColumnSpec = ColumnSpec::new("cancelled", Unit::None, &["canceled", "status"]);

const WORDS: &[(&str, bool)] = &[
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
    ("cancelled", true),
    ("canceled", true),
    ("withdrawn", true),
    ("dismissed", true),
    ("active", false),
    ("planned", false),
    ("confirmed", false),
    ("executed", false),
    ("filled", false),
    ("amended", false),
    ("new", false),
    ("open", false),
    ("recalled", true),
    ("storniert", true),
];

pub(crate) fn is_cancelled(row: &Row<'_>, cells: &Cells<'_>, column: Option<Column>) -> Result<bool, Fault> {
    let Some(column) = column else { return Ok(false) };
    match &*row.cell(column.index).text() {
        "" | "0" => Ok(false),
        "1" => Ok(true),
        text => word(text, WORDS).map_err(|error| cells.fault(column, error)),
    }
}

/// If a column that calls rows off were left out, they would land as if they held.
pub(crate) fn refuse_unused_cancellations(table: &Table, columns: &Columns<'_>) -> Result<(), Error> {
    // "Yes" and "true" could mean anything.
    let calls_off = |text: &str| text.len() > "true".len() && word(text, WORDS).unwrap_or(false);
    let unused = columns.unused();
    table.scan(|row, _| match unused.iter().find(|(index, _)| calls_off(&row.cell(*index).text())) {
        Some((_, header)) => Err(table.refuse(Cause::UnusedCancelled((*header).to_owned()))),
        None => Ok(ControlFlow::Continue(())),
    })
}
