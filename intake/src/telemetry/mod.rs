//! Telemetry from native files and historians' exports.

mod counter;
mod layout;
mod reader;
mod repeats;
mod scale;
mod unmatched;

use std::path::{Path, PathBuf};

use counter::Ends;
pub(crate) use layout::is_output;
use layout::{Layout, Measure};
use reader::{Reader, Source};

use crate::{
    BadRow, Error, KnownAssets, Mapping, Measurement, Plant, Sink, SinkError, Summary,
    ids::Ids,
    intervals::{Longest, Timing},
    table::{Cells, Columns, Table},
};

/// Reads files that belong together, so that a running counter goes on from one to another.
pub struct TelemetryFiles<'a> {
    mapping: &'a Mapping,
    assets: &'a KnownAssets,
    plants: &'a [Plant],
    two_way: KnownAssets,
    ends: Ends,
    passed_over: Vec<PathBuf>,
}

impl<'a> TelemetryFiles<'a> {
    pub fn new(mapping: &'a Mapping, assets: &'a KnownAssets, plants: &'a [Plant]) -> Self {
        Self {
            mapping,
            assets,
            plants,
            two_way: KnownAssets::new(),
            ends: Ends::default(),
            passed_over: Vec::new(),
        }
    }

    /// Names the assets that measure a battery, and so may be negative, each with all the capacity that it measures.
    #[must_use]
    pub fn with_batteries(self, two_way: KnownAssets) -> Self {
        Self { two_way, ..self }
    }

    /// Registers a file that was imported before. Its records are not wanted, but its counter readings may begin or
    /// end an interval with those of the other files.
    pub fn pass_over(&mut self, path: &Path) {
        self.passed_over.push(path.to_owned());
    }

    /// Streams a CSV or Parquet file into `sink`.
    ///
    /// A row of an unknown asset is a bad row. A file without one good row is an error, unless it lies
    /// wholly in the hour that the clocks repeat.
    pub fn read_measurements(
        &mut self,
        path: &Path,
        sink: &mut dyn Sink<Measurement>,
    ) -> Result<Summary, Error> {
        let (mapping, assets) = (self.mapping, self.assets);
        let ids = Ids::new("an asset", assets.keys().map(String::as_str), mapping);
        let table = Table::open(path, mapping, layout::headers(mapping, &ids))?;
        let refuse = |cause| table.refuse(cause);
        let mut columns = Columns::new(&table.header, &layout::COLUMNS, mapping).map_err(refuse)?;
        let layout = Layout::new(&table, &mut columns, mapping, &ids, self.plants).map_err(refuse)?;
        let time = layout.time;
        let cells = Cells::survey(&table, mapping, time.date, &time.clocks(), &layout.number_columns())?;
        let timing =
            Timing::survey(&table, &cells, time, (layout.groups[0].asset, &ids), Longest::Hour, mapping)?;
        let source = Source { table: &table, layout: &layout, cells: &cells, ids: &ids, timing };
        let is_counter = layout.groups[0].measure == Measure::Counter;
        if is_counter {
            for path in std::mem::take(&mut self.passed_over) {
                // An earlier file that no longer matches the config is skipped. One that cannot be read is an error:
                // it may hold readings that this file needs, and this file is imported only once.
                match self.read_measurements(&path, &mut Discard) {
                    Err(error) if error.is_unreadable() => return Err(error),
                    _ => {}
                }
            }
        }
        let mut reader = Reader::new(source, assets, &self.two_way, mapping.trust_units, &mut self.ends);
        let mut summary = Summary::default();
        summary.note("format", table.describe());
        columns.describe(&mut summary);
        cells.describe(&mut summary);
        timing.describe(&mut summary);
        summary.warnings.extend(unmatched::warning(&layout, &columns, mapping, &ids, self.plants));
        if layout.groups[0].output.is_none() {
            summary.warnings.push("no column was recognised as power or energy, so none was imported".into());
        }
        if is_counter {
            summary.note(
                "counter",
                "the first reading only opens the count, unless another file leads up to it",
            );
            reader.find_repeats(&columns)?;
        }

        table.read(&columns, sink, &mut summary, |row, sink, summary| reader.row(row, sink, summary))?;
        let has_readings = reader.counters.waiting() > 0;
        reader.join_files(sink, &mut summary)?;

        // A file may rightly give no records if it has only unpaired counter readings, or only rows in the hour that
        // repeats when clocks go back.
        let is_all_unplaced = summary.bad_rows > 0 && summary.bad_rows == reader.spans.unplaced_rows();
        if !has_readings && !is_all_unplaced {
            table.require_records(&summary)?;
        }
        if has_readings && summary.records == 0 {
            summary.warnings.push(format!(
                "no two counter readings are one interval apart, so they only open the count{}",
                if mapping.interval_minutes.is_none() { "" } else { "; check --interval-minutes" }
            ));
        }
        if !mapping.trust_units {
            reader.check_scale(&columns)?;
        }
        if reader.counters.resets > 0 {
            summary.note("counter resets", reader.counters.resets.to_string());
        }
        let repeats: u64 = reader.series.iter().map(|series| series.repeats).sum();
        if repeats > 0 {
            summary.warnings.push(format!(
                "{repeats} rows repeat the asset and time of the row before, and replace it. \
             If they are other assets, give --column asset_id=HEADER"
            ));
        }
        if let Some(asset) = reader.series.iter().position(|series| series.scale.is_mostly_negative()) {
            summary.warnings.push(format!(
                "the output of {} is mostly negative; export must be positive, so check the meter's sign",
                ids.id(asset)
            ));
        }
        let is_two_way = |series: &reader::Series| series.scale.is_two_way && series.last_start.is_some();
        if let Some(asset) = reader.series.iter().position(is_two_way).filter(|_| is_counter) {
            summary.warnings.push(format!(
                "{} measures a battery, and a counter that falls is taken to be reset, so charging is missed; \
                 import its power, or its energy in each interval",
                ids.id(asset)
            ));
        }
        let seen = reader.series.iter().enumerate().filter(|(_, series)| series.last_start.is_some());
        summary.ids = seen.map(|(asset, _)| ids.id(asset).clone()).collect();
        Ok(summary)
    }
}

struct Discard;

impl Sink<Measurement> for Discard {
    fn record(&mut self, _: Measurement) -> Result<(), SinkError> {
        Ok(())
    }

    fn bad_row(&mut self, _: BadRow) -> Result<(), SinkError> {
        Ok(())
    }
}
