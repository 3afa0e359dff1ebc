//! CSV and Parquet files as rows of cells, and the steps that every kind of import shares.

mod cells;
mod columns;
mod further_units;
mod parquet;

use std::{
    borrow::Cow,
    fs::File,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use gatecast_files::sheet::{self, Header, Sheet};

pub(crate) use cells::Cells;
pub(crate) use columns::{Column, ColumnSpec, Columns, Unit};
pub(crate) use further_units::SNOW_CM_PER_WATER_MM;

use crate::{
    BadRow, Error, Mapping, Progress, Sink, Summary,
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
            Self::Time(Written { wall, .. }) => format!("{:?}", utc(wall)).into(),
        }
    }

    pub fn is_empty(self) -> bool {
        matches!(self, Self::Text(""))
    }
}

pub(crate) enum Row<'a> {
    Csv(sheet::Row<'a>),
    Parquet(parquet::Row<'a>),
}

impl<'a> Row<'a> {
    pub fn line(&self) -> u64 {
        match self {
            Self::Csv(row) => row.line,
            Self::Parquet(row) => row.line,
        }
    }

    pub fn cell(&self, column: usize) -> Cell<'a> {
        match self {
            Self::Csv(row) => Cell::Text(row.cell(column)),
            Self::Parquet(row) => row.cell(column),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Csv(row) => row.text(),
            Self::Parquet(row) => row.text(),
        }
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

/// A file that can be read from the top any number of times.
pub(crate) struct Table {
    path: PathBuf,
    bytes: u64,
    /// `None` for Parquet.
    csv: Option<sheet::Options>,
    pub header: Header,
}

impl Table {
    /// `expected` holds the column names by which the header is recognised.
    pub fn open(path: &Path, mapping: &Mapping, expected: Vec<String>) -> Result<Self, Error> {
        let unreadable = |error| Cause::unreadable(error).at(path, None);
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(Cause::unreadable("it is a folder or a pipe, not a file").at(path, None));
        }
        let mut magic = Vec::new();
        File::open(path).and_then(|file| file.take(4).read_to_end(&mut magic)).map_err(unreadable)?;
        let (csv, header) = if magic == b"PAR1" {
            let names = parquet::Reader::open(path).map_err(|cause| cause.at(path, None))?.names();
            (None, Header { names, units: Vec::new(), line: 0, separator: b',' })
        } else {
            let options =
                sheet::Options { expected, encoding: mapping.encoding.clone(), rows_hold_numbers: true };
            let header = Sheet::open(path, &options).map_err(Error::Sheet)?.header().clone();
            (Some(options), header)
        };
        Ok(Self { path: path.to_owned(), bytes: metadata.len(), csv, header })
    }

    /// An error about the columns, or the file as a whole.
    pub fn refuse(&self, cause: Cause) -> Error {
        cause.at(&self.path, self.csv.as_ref().map(|_| self.header.line))
    }

    pub fn refuse_line(&self, line: u64, cause: Cause) -> Error {
        cause.at(&self.path, line)
    }

    pub fn describe(&self) -> String {
        let separator = match self.header.separator {
            _ if self.csv.is_none() => return "Parquet".to_owned(),
            b'\t' => "tabs".to_owned(),
            other => format!("{:?}", char::from(other)),
        };
        let units = if self.header.units.is_empty() { "" } else { ", units below it" };
        format!("text separated by {separator}, header on line {}{units}", self.header.line)
    }

    /// Visits rows from the top until told to stop. Some rows come with the progress so far.
    pub fn scan(
        &self,
        mut visit: impl FnMut(&Row<'_>, Option<Progress>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let Some(options) = &self.csv else {
            let mut reader = parquet::Reader::open(&self.path).map_err(|cause| self.refuse(cause))?;
            let total = reader.total_rows;
            while let Some(row) = reader.next_row().map_err(|cause| self.refuse(cause))? {
                let due =
                    row.line.is_multiple_of(ROWS_PER_PROGRESS).then_some(Progress { done: row.line, total });
                if visit(&Row::Parquet(row), due)?.is_break() {
                    break;
                }
            }
            return Ok(());
        };
        let mut sheet = Sheet::open(&self.path, options).map_err(Error::Sheet)?;
        for count in 1u64.. {
            let due = count.is_multiple_of(ROWS_PER_PROGRESS);
            let due = due.then(|| Progress { done: sheet.bytes_read(), total: self.bytes });
            let Some(row) = sheet.next_row().map_err(Error::Sheet)? else { break };
            if visit(&Row::Csv(row), due)?.is_break() {
                break;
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
        self.scan(|row, progress| {
            if let Some(progress) = progress {
                sink.progress(progress);
            }
            match row.check_width(needed, self.header.names.len()).and_then(|()| convert(row, sink, summary))
            {
                Ok(()) => {}
                Err(Fault::Row(reason)) => {
                    let bad = BadRow { line: row.line(), text: row.text(), reason };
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
