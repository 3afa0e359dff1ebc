//! Rows on stdout, as a table, CSV or JSON.

use std::io::{BufWriter, Write};

use anyhow::Result;
use gatecast_jobs::show::{Cell, Rows};

use crate::args::Format;
use crate::terminal::write_columns;

/// Longer text is cut in the table format. The other formats give it whole.
const WIDEST_CELL: usize = 120;

/// Prints nothing until the first rows come, so that an error leaves stdout empty.
pub struct Printer<'a> {
    out: BufWriter<std::io::Stdout>,
    format: Format,
    indexes: Vec<usize>,
    header: Vec<&'a str>,
    has_begun: bool,
    pub rows: usize,
}

impl<'a> Printer<'a> {
    /// `columns` are each one's place in a row, and its name.
    pub fn new(columns: Vec<(usize, &'a str)>, format: Format) -> Self {
        let (indexes, header) = columns.into_iter().unzip();
        Self { out: BufWriter::new(std::io::stdout()), format, indexes, header, has_begun: false, rows: 0 }
    }

    pub fn print(&mut self, rows: Rows) -> Result<()> {
        let Self { out, indexes, header, .. } = self;
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let mut rows = rows.map(|row| {
            self.rows += 1;
            (self.rows, indexes.iter().map(|index| row[*index].clone()).collect::<Vec<_>>())
        });
        match self.format {
            Format::Table => {
                let rows: Vec<_> = rows.map(|(_, row)| row.iter().map(readable).collect()).collect();
                write_columns(out, header, &rows)?;
            }
            Format::Csv => {
                if is_first {
                    out.write_all(&csv_line(
                        header.iter().map(|name| Cell::Text((*name).into()).spreadsheet_safe()),
                    )?)?;
                }
                rows.try_for_each(|(_, row)| -> Result<()> {
                    Ok(out.write_all(&csv_line(row.iter().map(Cell::spreadsheet_safe))?)?)
                })?;
            }
            Format::Json => {
                write!(out, "{}", if is_first { "[" } else { "" })?;
                for (number, row) in rows {
                    let field = |(name, cell)| {
                        Ok(format!("{}:{}", serde_json::to_string(name)?, serde_json::to_string(cell)?))
                    };
                    let fields: Vec<_> = header.iter().zip(&row).map(field).collect::<Result<_>>()?;
                    write!(out, "{}\n{{{}}}", if number > 1 { "," } else { "" }, fields.join(","))?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if self.format == Format::Json {
            writeln!(self.out, "\n]")?;
        }
        Ok(self.out.flush()?)
    }
}

fn csv_line(cells: impl Iterator<Item = impl AsRef<[u8]>>) -> Result<Vec<u8>> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(512).from_writer(Vec::new());
    line.write_record(cells)?;
    Ok(line.into_inner()?)
}

fn readable(cell: &Cell) -> String {
    match cell {
        Cell::Number(number) => format!("{number:.3}"),
        _ => cell.to_string().chars().take(WIDEST_CELL).collect(),
    }
}
