//! A forecast's columns of quantiles, from `q01_mw` to `q99_mw`.

use std::sync::LazyLock;

use gatecast_files::sheet::fold;

use crate::{
    error::{Cause, Fault, listed},
    table::{Cells, Column, ColumnSpec, Columns, Row, Unit},
};

/// Each percentage, with its signals in MW and in kW.
static SIGNALS: LazyLock<Vec<(u8, [ColumnSpec; 2])>> = LazyLock::new(|| {
    let signal = |percent: u8, (unit, size_kw)| {
        let unpadded = vec![&*format!("q{percent}_{unit}").leak()];
        ColumnSpec::new(
            format!("q{percent:02}_{unit}").leak(),
            Unit::Electric(unit, size_kw),
            unpadded.leak(),
        )
    };
    (1..=99).map(|percent| (percent, [("mw", 1e3), ("kw", 1.0)].map(|unit| signal(percent, unit)))).collect()
});

/// Rounded values may fall by this much from one level to the next.
const ROUNDING_KW: f64 = 1.0;

pub(super) fn signals() -> impl Iterator<Item = ColumnSpec> {
    SIGNALS.iter().flat_map(|(_, signals)| *signals)
}

/// In order of their percentages.
pub(super) struct QuantileColumns(Vec<(u8, Column)>);

impl QuantileColumns {
    pub fn find(columns: &mut Columns<'_>) -> Result<Self, Cause> {
        let mut found = Vec::new();
        for (percent, signals) in SIGNALS.iter() {
            found.extend(
                columns.find_any(&signals.map(|signal| signal.name))?.map(|column| (*percent, column)),
            );
        }
        Ok(Self(found))
    }

    pub fn numbers(&self) -> impl Iterator<Item = Column> {
        self.0.iter().map(|(_, column)| *column)
    }

    /// Each percentage that the row has, with its power in kW.
    pub fn read(&self, row: &Row<'_>, cells: &Cells<'_>) -> Result<Vec<(u8, Column, f64)>, Fault> {
        let mut values = Vec::<(u8, Column, f64)>::new();
        for &(percent, column) in &self.0 {
            let Some(kw) = cells.number(row, Some(column))? else { continue };
            if let Some((lower, ..)) = values.last().filter(|(.., lower_kw)| kw < lower_kw - ROUNDING_KW) {
                let problem = format!(
                    "is q{percent:02}, and yet below q{lower:02}. Output falls below q10 a tenth of the time, so a P90 \
                     that is exceeded nine times in ten is q10"
                );
                return Err(cells.fault(column, problem));
            }
            values.push((percent, column, kw));
        }
        Ok(values)
    }
}

/// A header such as P90 is the low end to some vendors and the high end to others, so it is not guessed.
pub(super) fn warning_of_unused(columns: &Columns<'_>) -> Option<String> {
    let is_level = |name: &&str| {
        fold(name)
            .strip_prefix(['p', 'q'])
            .is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
    };
    let names = Vec::from_iter(columns.unused().into_iter().map(|(_, name)| name).filter(is_level));
    (!names.is_empty()).then(|| {
        format!(
            "{} may be quantiles, and were not used; name each by how often output falls below it, as in \
             --column q10_mw=HEADER",
            listed(names)
        )
    })
}
