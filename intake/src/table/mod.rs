//! Files and messages as rows of cells, and the steps that every kind of import shares.

mod cells;
mod columns;
mod further_units;
mod json;
mod meter_files;
mod names;
mod open;
mod parquet;
mod records;
mod workbook;

use std::{borrow::Cow, ops::ControlFlow, path::PathBuf};

use gatecast_files::sheet::{self, Header, Sheet};

pub(crate) use cells::Cells;
pub(crate) use columns::{Column, ColumnSpec, Columns, Unit};
pub(crate) use further_units::SNOW_CM_PER_WATER_MM;
pub(crate) use names::name_and_unit;
pub(crate) use records::{Records, Selection};

use crate::{
    BadRow, Error, Progress, Sink, Summary,
    error::{Cause, Fault},
    time::{Written, utc},
};

const ROWS_PER_PROGRESS: u64 = 8192;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Cell<'a> {
    Text(&'a str),
    Number(f64),
    Time(Written),
}

impl<'a> Cell<'a> {
    pub fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number(number) => number.to_string().into(),
            Self::Time(Written { wall, offset: None }) => format!("{:?}", utc(wall).naive_utc()).into(),
            Self::Time(Written { wall, offset: Some(offset) }) => {
                format!("{:?}", utc(wall - i64::from(offset))).into()
            }
        }
    }

    pub fn is_empty(self) -> bool {
        matches!(self, Self::Text(""))
    }
}

pub(crate) enum Row<'a> {
    Csv(sheet::Row<'a>),
    Parquet(parquet::Row<'a>),
    Record(records::Row<'a>),
}

impl<'a> Row<'a> {
    pub fn line(&self) -> u64 {
        match self {
            Self::Csv(row) => row.line,
            Self::Parquet(row) => row.line,
            Self::Record(row) => row.line(),
        }
    }

    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self {
            Self::Csv(row) => Cell::Text(row.cell(column)),
            Self::Parquet(row) => row.cell(column),
            Self::Record(row) => row.cell(column),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Csv(row) => row.text(),
            Self::Parquet(row) => row.text(),
            Self::Record(row) => row.text(),
        }
    }

    pub fn rejected(&self, reason: String) -> BadRow {
        BadRow { line: self.line(), text: self.text(), reason }
    }

    /// In a row of the wrong width, cells may have moved to other columns.
    pub fn check_width(&self, needed: usize, header: usize) -> Result<(), Fault> {
        match self {
            Self::Csv(row)
                if row.width() < needed || (header..row.width()).any(|at| !row.cell(at).is_empty()) =>
            {
                Err(Fault::Row(format!("the row has {} cells, and the header {header}", row.width())))
            }
            _ => Ok(()),
        }
    }
}

/// A header's main row, and the others where it is spread over several.
struct Headers {
    main: Header,
    others: Vec<Vec<String>>,
}

impl Headers {
    fn of(sheet: &Sheet) -> Self {
        Self { main: sheet.header().clone(), others: sheet.other_header_rows().to_vec() }
    }

    fn named(names: Vec<String>) -> Self {
        Self { main: Header { names, units: Vec::new(), line: 0, separator: b',' }, others: Vec::new() }
    }
}

enum Body {
    Text(open::Text, sheet::Options),
    Parquet(PathBuf),
    Records(Selection),
}

/// Rows that can be read from the top any number of times.
pub(crate) struct Table {
    /// What errors call it.
    path: PathBuf,
    body: Body,
    format: String,
    pub header: Header,
    other_header_rows: Vec<Vec<String>>,
    /// Deleted with the table.
    _unpacked: Option<tempfile::NamedTempFile>,
}

impl Table {
    /// An error about the columns, or the file as a whole.
    pub fn refuse(&self, cause: Cause) -> Error {
        cause.at(&self.path, Some(self.header.line).filter(|line| *line > 0))
    }

    pub fn refuse_line(&self, line: u64, cause: Cause) -> Error {
        cause.at(&self.path, line)
    }

    pub fn describe(&self) -> String {
        self.format.clone()
    }

    /// Whether numbers that are held as text may have either decimal mark, since no comma separates them.
    fn may_have_decimal_commas(&self) -> bool {
        self.header.separator != b',' || (self.header.line > 0 && matches!(self.body, Body::Records(_)))
    }

    /// Visits rows from the top until told to stop. Some rows come with the progress so far.
    pub fn scan(
        &self,
        mut visit: impl FnMut(&Row<'_>, Option<Progress>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let due = |count: u64, done, total| {
            count.is_multiple_of(ROWS_PER_PROGRESS).then_some(Progress { done, total })
        };
        match &self.body {
            Body::Text(text, options) => {
                let mut sheet = text.sheet(&self.path, options)?;
                for count in 1u64.. {
                    let due = due(count, sheet.bytes_read(), text.bytes());
                    let Some(row) = sheet.next_row().map_err(Error::Sheet)? else { break };
                    if visit(&Row::Csv(row), due)?.is_break() {
                        break;
                    }
                }
            }
            Body::Parquet(file) => {
                let mut reader = parquet::Reader::open(file).map_err(|cause| self.refuse(cause))?;
                let total = reader.total_rows;
                while let Some(row) = reader.next_row().map_err(|cause| self.refuse(cause))? {
                    let due = due(row.line, row.line, total);
                    if visit(&Row::Parquet(row), due)?.is_break() {
                        break;
                    }
                }
            }
            Body::Records(selection) => {
                let total = selection.rows().len() as u64;
                for (count, row) in (1..).zip(selection.rows()) {
                    if visit(&Row::Record(row), due(count, count, total))?.is_break() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Hands every row to `convert`. A row that it rejects goes to the sink as a bad row.
    pub fn read<R>(
        &self,
        columns: &Columns<'_>,
        sink: &mut dyn Sink<R>,
        summary: &mut Summary,
        mut convert: impl FnMut(&Row<'_>, &mut dyn Sink<R>, &mut Summary) -> Result<(), Fault>,
    ) -> Result<(), Error> {
        let needed = columns.width_used();
        if let Body::Records(selection) = &self.body {
            for bad in selection.bad_rows() {
                summary.count_bad(bad);
                sink.bad_row(bad.clone()).map_err(Error::Sink)?;
            }
        }
        self.scan(|row, progress| {
            if let Some(progress) = progress {
                sink.progress(progress);
            }
            match row.check_width(needed, self.header.names.len()).and_then(|()| convert(row, sink, summary))
            {
                Ok(()) => {}
                Err(Fault::Row(reason)) => {
                    let bad = row.rejected(reason);
                    summary.count_bad(&bad);
                    sink.bad_row(bad).map_err(Error::Sink)?;
                }
                Err(Fault::File(cause)) => return Err(self.refuse_line(row.line(), *cause)),
                Err(Fault::Sink(error)) => return Err(Error::Sink(error)),
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Fails if the file gave no records, which almost always means that it was misread.
    pub fn require_records(&self, summary: &Summary) -> Result<(), Error> {
        match summary.first_bad_rows.first() {
            _ if summary.records > 0 => Ok(()),
            Some(BadRow { line, reason, .. }) => Err(self
                .refuse_line(*line, Cause::OnlyBadRows { count: summary.bad_rows, reason: reason.clone() })),
            None => Err(self.refuse(Cause::NoRows)),
        }
    }
}
