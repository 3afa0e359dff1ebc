//! A table's further fields and extras. They take only the columns that nothing else has claimed.

use std::sync::Arc;

use crate::{
    Extras, Mapping, Summary, WeatherField, WeatherStep,
    error::{Cause, Fault, listed},
    left_out::LeftOut,
    table::{Cells, Column, ColumnSpec, Columns, Row, Unit},
};

/// Stands for every extra, whose values are taken as they are.
static EXTRA: ColumnSpec = ColumnSpec::new("extras", Unit::None, &[]);

/// The name under which a header, or the signal of a `--column`, is kept as an extra.
pub(super) fn extra_name(header: &str) -> Option<String> {
    let name = header.trim().to_lowercase();
    if name.starts_with(Extras::PREFIX) {
        return Some(name);
    }
    // As a spreadsheet would have it: `Extra Cloud Ice`.
    Some(name.replace([' ', '-'], "_")).filter(|name| name.starts_with(Extras::PREFIX))
}

struct FieldColumn {
    field: WeatherField,
    column: Column,
    empty_cells: u64,
    /// The largest value, which shows whether percentages are really fractions.
    peak: f64,
}

pub(super) struct FurtherColumns {
    fields: Vec<FieldColumn>,
    extras: Vec<(Arc<str>, Column)>,
    absent: Vec<&'static str>,
    pub left_out: LeftOut,
}

impl FurtherColumns {
    /// Call it after every other column has been claimed.
    pub fn find(columns: &mut Columns<'_>, mapping: &Mapping) -> Self {
        let mut found =
            Self { fields: Vec::new(), extras: Vec::new(), absent: Vec::new(), left_out: LeftOut::default() };
        for field in WeatherField::further() {
            match columns.find_optional(field.name()) {
                Ok(Some(column)) => {
                    found.fields.push(FieldColumn { field, column, empty_cells: 0, peak: 0.0 })
                }
                Ok(None) => found.absent.push(field.name()),
                Err(cause) => found.left_out.add(field.name(), || format!("because {cause}")),
            }
        }
        for (signal, header) in &mapping.columns {
            let Some(name) = extra_name(signal) else { continue };
            match columns.matching(header)[..] {
                [index] => found.add_extra(columns, name, index),
                [] => found.left_out.add(&name, || format!("because {}", columns.no_such_column(header))),
                _ => found.left_out.add(&name, || format!("because several columns are called {header:?}")),
            }
        }
        for (index, header) in columns.unused() {
            if let Some(name) = extra_name(header) {
                found.add_extra(columns, name, index);
            }
        }
        found
    }

    fn add_extra(&mut self, columns: &mut Columns<'_>, name: String, index: usize) {
        let (max_count, max_chars) = (Extras::MAX_COUNT, Extras::MAX_NAME_CHARS);
        if name.chars().count() > max_chars {
            let start: String = name.chars().take(max_chars).chain(['…']).collect();
            self.left_out.add(&start, || format!("because its name has over {max_chars} characters"));
        } else if self.extras.iter().any(|(own, _)| **own == name) {
            self.left_out.add(&format!("a second {name}"), || format!("in column {}", index + 1));
        } else if self.extras.len() == max_count {
            self.left_out.add("an extra", || format!("because a file may have only {max_count}: {name}"));
        } else {
            self.extras.push((name.into(), columns.take_optional(&EXTRA, index)));
        }
    }

    pub fn columns(&self) -> Vec<Column> {
        let fields = self.fields.iter().map(|found| found.column);
        fields.chain(self.extras.iter().map(|(_, column)| *column)).collect()
    }

    pub fn has_field_over_step(&self) -> bool {
        self.fields.iter().any(|found| found.field.is_over_step())
    }

    /// For a file that does not say which step a sum or mean belongs to.
    pub fn leave_out_fields_over_step(&mut self, cause: &Cause) {
        for found in self.fields.extract_if(.., |found| found.field.is_over_step()) {
            self.left_out.add(found.field.name(), || format!("because {cause}"));
        }
    }

    pub fn fill(&mut self, weather: &mut WeatherStep, row: &Row<'_>, cells: &Cells<'_>) {
        let mut leave_out = |name: &str, reason: String| {
            self.left_out.add(name, || format!("on line {}: {reason}", row.line()));
        };
        for found in &mut self.fields {
            let field = found.field;
            let value = number(cells, row, found.column)
                .and_then(|value| value.map(|value| field.checked(value)).transpose());
            match value {
                Ok(Some(value)) => {
                    weather.values[field] = Some(value);
                    found.peak = found.peak.max(value);
                }
                Ok(None) => found.empty_cells += 1,
                Err(reason) => leave_out(field.name(), reason),
            }
        }
        for (name, column) in &self.extras {
            match number(cells, row, *column) {
                Ok(Some(value)) => weather.extras.insert(name, value),
                Ok(None) => {}
                Err(reason) => leave_out(name, reason),
            }
        }
    }

    pub fn report(self, summary: &mut Summary) {
        if !self.extras.is_empty() {
            summary.note(EXTRA.name, listed(self.extras.iter().map(|(name, _)| &**name)));
        }
        if !self.absent.is_empty() {
            summary.note("not in the file", self.absent.join(", "));
        }
        for FieldColumn { field, empty_cells, peak, .. } in self.fields {
            let name = field.name();
            if empty_cells > 0 {
                summary.note("gaps", format!("{name}, in {empty_cells} of the rows"));
            }
            if field.definition().unit == Unit::Percentage && peak > 0.0 && peak <= 1.0 {
                summary.warnings.push(format!(
                    "{name} is never above 1. If it is a fraction, end its header with \"(0-1)\" and import it again"
                ));
            }
        }
        summary.warnings.extend(self.left_out.lines());
    }
}

/// A cell's number, or what is wrong with it.
fn number(cells: &Cells<'_>, row: &Row<'_>, column: Column) -> Result<Option<f64>, String> {
    cells.number(row, Some(column)).map_err(|fault| match fault {
        Fault::Row(reason) => reason,
        Fault::File(cause) => cause.to_string(),
        Fault::Sink(error) => error.to_string(),
    })
}
