//! Rows of typed cells in memory. JSON, workbooks and meter files are read into these.

use std::{collections::HashMap, ops::Range, sync::Arc};

use super::Cell;
use crate::{BadRow, time::Written};

pub(super) const MAX_COLUMNS: usize = 16_384;

#[derive(Debug, Clone)]
enum Value {
    Text(Range<u32>),
    Number(f64),
    Time(Written),
}

#[derive(Debug)]
struct Extent {
    line: u64,
    /// Sorted by column.
    cells: Range<u32>,
    /// What the row was read from. Empty if its cells say it as well.
    original: Range<u32>,
}

/// A row has only the cells that were given. Its readers keep the text below 4 GiB.
#[derive(Debug, Default)]
pub(crate) struct Records {
    names: Vec<String>,
    columns: HashMap<String, u32>,
    text: String,
    cells: Vec<(u32, Value)>,
    rows: Vec<Extent>,
    /// What could not even be split into cells.
    pub bad_rows: Vec<BadRow>,
}

impl Records {
    /// The column with this name, which is added if it is new. `None` if there are too many.
    pub fn column(&mut self, name: &str) -> Option<u32> {
        // Most rows have their cells in the order of the first.
        let next = self.cells.len() - self.row_start() as usize;
        if self.names.get(next).is_some_and(|known| known == name) {
            return Some(next as u32);
        }
        if !self.columns.contains_key(name) && self.names.len() < MAX_COLUMNS {
            self.columns.insert(name.into(), self.names.len() as u32);
            self.names.push(name.into());
        }
        self.columns.get(name).copied()
    }

    fn row_start(&self) -> u32 {
        self.rows.last().map_or(0, |row| row.cells.end)
    }

    pub fn keep_text(&mut self, text: &str) -> Range<u32> {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        start..self.text.len() as u32
    }

    /// Adds a cell to the row under way.
    pub fn push(&mut self, column: u32, cell: Cell<'_>) {
        let value = match cell {
            Cell::Text(text) => Value::Text(self.keep_text(text.trim())),
            Cell::Number(number) => Value::Number(number),
            Cell::Time(time) => Value::Time(time),
        };
        self.cells.push((column, value));
    }

    /// The error is the name of a column that the row has twice.
    pub fn end_row(&mut self, line: u64, original: Range<u32>) -> Result<(), String> {
        let cells = self.row_start()..self.cells.len() as u32;
        let own = &mut self.cells[cells.start as usize..];
        own.sort_by_key(|(column, _)| *column);
        if let Some(pair) = own.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(self.names[pair[0].0 as usize].clone());
        }
        self.rows.push(Extent { line, cells, original });
        Ok(())
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// Drops the row under way, and all but the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        self.rows.truncate(rows);
        self.cells.truncate(self.row_start() as usize);
    }

    fn cells_of(&self, row: &Extent) -> &[(u32, Value)] {
        &self.cells[row.cells.start as usize..row.cells.end as usize]
    }

    fn text_at(&self, range: &Range<u32>) -> &str {
        &self.text[range.start as usize..range.end as usize]
    }

    /// Every row, under `width` columns or else under every column that has a name.
    pub fn whole(self, width: Option<usize>) -> Selection {
        let columns = (0..width.unwrap_or(self.names.len()) as u32).collect();
        Selection { columns, rows: (0..self.rows.len() as u32).collect(), records: Arc::new(self) }
    }

    /// The rows in groups that have the same columns, so that no row's columns decide how another is read.
    pub fn by_columns(self) -> Vec<Selection> {
        let records = Arc::new(self);
        let (mut groups, mut places, mut last) = (Vec::<Selection>::new(), HashMap::new(), 0);
        for (index, row) in (0..).zip(&records.rows) {
            let columns = || records.cells_of(row).iter().map(|(column, _)| *column);
            if groups.get(last).is_none_or(|group| !columns().eq(group.columns.iter().copied())) {
                last = *places.entry(Vec::from_iter(columns())).or_insert_with(|| {
                    groups.push(Selection {
                        records: records.clone(),
                        columns: columns().collect(),
                        rows: Vec::new(),
                    });
                    groups.len() - 1
                });
            }
            groups[last].rows.push(index);
        }
        groups
    }
}

/// Some rows and columns of [`Records`].
pub(crate) struct Selection {
    records: Arc<Records>,
    columns: Vec<u32>,
    rows: Vec<u32>,
}

impl Selection {
    pub(super) fn names(&self) -> Vec<String> {
        self.columns.iter().map(|&column| self.records.names[column as usize].clone()).collect()
    }

    pub(super) fn bad_rows(&self) -> &[BadRow] {
        &self.records.bad_rows
    }

    pub(super) fn rows(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.rows.iter().map(|&index| Row { of: self, extent: &self.records.rows[index as usize] })
    }
}

pub(crate) struct Row<'a> {
    of: &'a Selection,
    extent: &'a Extent,
}

impl<'a> Row<'a> {
    pub fn line(&self) -> u64 {
        self.extent.line
    }

    pub fn cell(&self, column: usize) -> Cell<'a> {
        let (records, wanted) = (&*self.of.records, self.of.columns.get(column));
        let cells = records.cells_of(self.extent);
        let found = wanted.and_then(|wanted| cells.binary_search_by_key(wanted, |(column, _)| *column).ok());
        match found.map(|at| &cells[at].1) {
            None => Cell::Text(""),
            Some(Value::Text(range)) => Cell::Text(records.text_at(range)),
            Some(Value::Number(number)) => Cell::Number(*number),
            Some(Value::Time(time)) => Cell::Time(*time),
        }
    }

    pub fn text(&self) -> String {
        match self.of.records.text_at(&self.extent.original) {
            "" => Vec::from_iter((0..self.of.columns.len()).map(|column| self.cell(column).text())).join(","),
            original => original.into(),
        }
    }
}
