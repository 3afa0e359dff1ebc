//! The column that says whether a notice or a trade has been called off.

use gatecast_files::config::word;

use crate::{
    error::Fault,
    table::{Cells, Column, ColumnSpec, Row, Unit},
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
    ("recalled", true),
];

pub(crate) fn is_cancelled(row: &Row<'_>, cells: &Cells<'_>, column: Option<Column>) -> Result<bool, Fault> {
    let Some(column) = column else { return Ok(false) };
    match &*row.cell(column.index).text() {
        "" | "0" => Ok(false),
        "1" => Ok(true),
        text => word(text, WORDS).map_err(|error| cells.fault(column, error)),
    }
}
