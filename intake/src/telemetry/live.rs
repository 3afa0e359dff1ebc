//! Reads what feeds deliver, with an import's mapping.
//!
//! Counter readings and samples come out as they are, since their neighbours are in other batches. [`Sampling`] makes
//! intervals of them once those have been looked up.

use std::{ops::ControlFlow, path::Path};

use super::{Arrival, Sample, Sampling, TelemetryFiles, layout};
use crate::{
    BadRow, Collected, Error, KnownAssets, Measurement, Plant, Profile, Sink,
    ids::Ids,
    table::{Records, Table},
};

/// What one file, partition or request held.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Part {
    pub measurements: Vec<Measurement>,
    pub samples: Vec<Sample>,
    pub bad_rows: Vec<BadRow>,
    pub warnings: Vec<String>,
    /// A bad row names an asset that the reader does not have.
    pub names_unknown_asset: bool,
}

impl Part {
    pub fn good_records(&self) -> usize {
        self.measurements.len() + self.samples.len()
    }
}

/// A profile, and the assets that it may name.
#[derive(Debug, Clone)]
pub struct LiveReader {
    pub profile: Profile,
    pub assets: KnownAssets,
    pub plants: Vec<Plant>,
    /// As in [`TelemetryFiles::with_batteries`].
    pub two_way: KnownAssets,
}

impl LiveReader {
    pub fn sampling(&self) -> Sampling {
        Sampling::new(&self.profile, true)
    }

    fn files(&self, arrival: Arrival) -> TelemetryFiles<'_> {
        let files = TelemetryFiles::new(&self.profile.mapping, &self.assets, &self.plants);
        TelemetryFiles {
            arrival,
            ..files.with_batteries(self.two_way.clone()).with_logger(self.profile.logger.clone())
        }
    }

    /// Streams a file's measurements and bad rows into `sink`, and returns the rest. Of text, only the first
    /// `complete_bytes` are read.
    pub(crate) fn read_file(
        &self,
        path: &Path,
        complete_bytes: Option<u64>,
        sink: &mut dyn Sink<Measurement>,
    ) -> Result<Part, Error> {
        let (mut files, mapping) = (self.files(Arrival::FeedFile), &self.profile.mapping);
        let ids = files.ids();
        let table = Table::open_first(path, complete_bytes, mapping, layout::headers(mapping, &ids))?;
        let warnings = files.read_table(&table, &ids, sink)?.warnings;
        Ok(Part { samples: files.samples, warnings, ..Part::default() })
    }

    /// Reads JSON messages, each with its number. Whatever is wrong with one makes it a bad row.
    pub(crate) fn read_messages<'m>(&self, messages: impl IntoIterator<Item = (u64, &'m [u8])>) -> Part {
        let mut records = Records::default();
        messages.into_iter().for_each(|(number, bytes)| records.add_json(number, bytes));
        self.read_records(records)
    }

    /// Reads a JSON document, or JSON Lines. Errors call it `name`.
    pub fn read_json(&self, name: &Path, bytes: &[u8]) -> Result<Part, Error> {
        Ok(self.read_records(Table::json_records(name, bytes)?))
    }

    /// Reads CSV text, each row by itself. Errors call it `name`.
    pub fn read_csv(&self, name: &Path, bytes: &[u8]) -> Result<Part, Error> {
        let (mut files, mapping) = (self.files(Arrival::FeedRecords), &self.profile.mapping);
        let (ids, mut rows) = (files.ids(), Collected::default());
        let table = Table::of_csv(name, bytes.into(), mapping, layout::headers(mapping, &ids))?;
        let warnings = files.read_table(&table, &ids, &mut rows)?.warnings;
        Ok(part(files, &ids, rows, warnings))
    }

    fn read_records(&self, mut records: Records) -> Part {
        let mut files = self.files(Arrival::FeedRecords);
        let (ids, mut warnings) = (files.ids(), Vec::new());
        let mut rows = Collected {
            records: Vec::with_capacity(records.row_count()),
            bad_rows: std::mem::take(&mut records.bad_rows),
        };
        for selection in records.by_columns() {
            let table = Table::of_records(Path::new(""), selection, "JSON");
            match files.read_table(&table, &ids, &mut rows) {
                Ok(summary) => warnings.extend(summary.warnings),
                // It is about the columns, and so came before any row was read.
                Err(error) => reject_all(&table, &error.reason(), &mut rows.bad_rows),
            }
        }
        rows.records.sort_by_key(|record| record.line);
        rows.bad_rows.sort_by_key(|row| row.line);
        files.samples.sort_by_key(|sample| sample.line);
        part(files, &ids, rows, warnings)
    }
}

fn part(files: TelemetryFiles<'_>, ids: &Ids, rows: Collected<Measurement>, warnings: Vec<String>) -> Part {
    let Collected { records: measurements, bad_rows } = rows;
    Part {
        measurements,
        samples: files.samples,
        bad_rows,
        warnings,
        names_unknown_asset: ids.has_missed.get(),
    }
}

/// Rows in memory cannot fail to be read.
fn reject_all(table: &Table, reason: &str, bad_rows: &mut Vec<BadRow>) {
    let scanned = table.scan(|row, _| {
        bad_rows.push(row.rejected(reason.into()));
        Ok(ControlFlow::Continue(()))
    });
    debug_assert!(scanned.is_ok());
}
