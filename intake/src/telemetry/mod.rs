//! Telemetry from native files, historians' exports and feeds.

mod counter;
mod glitches;
mod layout;
mod live;
mod reader;
mod repeats;
mod samples;
mod scale;
mod tags;
mod unmatched;
mod validity;
mod values;

use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use counter::Ends;
use glitches::Glitches;
use layout::Layout;
pub(crate) use layout::is_output;
pub use live::{LiveReader, Part};
use reader::{Reader, Sampled, Series};
pub use samples::{Quantity, Sample, Sampling};
use scale::Scale;
use validity::Validity;
use values::Source;

use crate::{
    BadRow, Error, KnownAssets, Logger, Mapping, Measurement, Plant, Profile, Sink, SinkError, Summary,
    error::{Cause, Fault},
    ids::Ids,
    intervals::{Longest, Times, Timing},
    table::{Cells, Columns, Row, Table},
    time::HOUR,
};

/// How rows arrive, which decides what they may show about each other.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Import,
    /// A feed's file. It may hold only a few minutes, and its counters and samples go on in other batches.
    FeedFile,
    /// A feed's records. Each is read by itself, so the result does not depend on where batches end.
    FeedRecords,
}

/// Reads files that belong together, so that running counters and samples go on from one to another.
pub struct TelemetryFiles<'a> {
    profile: Profile,
    assets: &'a KnownAssets,
    plants: &'a [Plant],
    two_way: KnownAssets,
    arrival: Arrival,
    ends: Ends,
    glitches: Glitches,
    /// Of an import, the last ones so far. Of a feed, all that it has yet to hand out.
    samples: Vec<Sample>,
    passed_over: Vec<PathBuf>,
}

impl<'a> TelemetryFiles<'a> {
    pub fn new(mapping: &'a Mapping, assets: &'a KnownAssets, plants: &'a [Plant]) -> Self {
        Self {
            profile: Profile::new(mapping.clone(), None, false),
            assets,
            plants,
            two_way: KnownAssets::new(),
            arrival: Arrival::Import,
            ends: Ends::default(),
            glitches: Glitches::default(),
            samples: Vec::new(),
            passed_over: Vec::new(),
        }
    }

    /// Names the assets that measure a battery, and so may be negative, each with all the capacity that it measures.
    #[must_use]
    pub fn with_batteries(self, two_way: KnownAssets) -> Self {
        Self { two_way, ..self }
    }

    #[must_use]
    pub fn with_logger(mut self, logger: Logger) -> Self {
        self.profile.logger = logger;
        self
    }

    /// Registers a file that was imported before. Its records are not wanted, but its counter readings and samples may
    /// begin or end an interval with those of the other files.
    pub fn pass_over(&mut self, path: &Path) {
        self.passed_over.push(path.to_owned());
    }

    /// Streams a file into `sink`.
    ///
    /// A row of an unknown asset is a bad row. A file without one good row is an error, unless it lies
    /// wholly in the hour that the clocks repeat.
    pub fn read_measurements(
        &mut self,
        path: &Path,
        sink: &mut dyn Sink<Measurement>,
    ) -> Result<Summary, Error> {
        let ids = self.ids();
        let table = Table::open(path, &self.profile.mapping, layout::headers(&self.profile.mapping, &ids))?;
        self.read_table(&table, &ids, sink)
    }

    fn ids(&self) -> Ids {
        Ids::new("an asset", self.assets.keys().map(String::as_str), &self.profile.mapping)
    }

    fn read_table(
        &mut self,
        table: &Table,
        ids: &Ids,
        sink: &mut dyn Sink<Measurement>,
    ) -> Result<Summary, Error> {
        let (profile, arrival) = (self.profile.clone(), self.arrival);
        let (mapping, logger, is_alone) =
            (&profile.mapping, &profile.logger, arrival == Arrival::FeedRecords);
        let refuse = |cause| table.refuse(cause);
        let mut columns = Columns::new(table, &layout::COLUMNS, mapping).map_err(refuse)?;
        let layout =
            Layout::new(table, &mut columns, mapping, (ids, self.plants), is_alone).map_err(refuse)?;
        let (time, clocks) = (layout.time, layout.time.clocks());
        let may_be_samples = logger.hold.is_some() || layout.tags.is_some() || layout.quality.is_some();
        let no_stamp = || refuse(Cause::NoStamp(columns.name(clocks[0])));
        let needs_stamp = layout.lacks_stamp && !layout.has_only_counters();
        if needs_stamp && !may_be_samples {
            return Err(no_stamp());
        }
        let cells = match is_alone {
            true => Cells::as_stated(table, mapping, time.date, &clocks),
            false => Cells::survey(table, mapping, time.date, &clocks, &layout.number_columns())?,
        };
        let validity = Validity::new(&cells, logger, layout.quality);
        let validity =
            if is_alone { validity } else { validity.surveyed(table, self.arrival == Arrival::FeedFile)? };

        let owner = |row: &Row<'_>| layout.series_of(row, ids);
        let (instants, has_one_time) =
            (Timing::of_instants(table, &cells, time, &owner), matches!(time.times, Times::One { .. }));
        let mut sampling = Sampling::new(&profile, false);
        let is_irregular = may_be_samples && !is_alone && logger.hold.is_none() && !instants.is_regular()?;
        if is_irregular && arrival == Arrival::Import {
            sampling.hold_seconds = Some(HOUR);
        }
        let (sampled, timing) = match (sampling.hold_seconds, arrival) {
            (Some(_), _) if has_one_time => (Sampled::Everything, instants),
            (_, Arrival::FeedFile | Arrival::FeedRecords) if layout.has_only_counters() && has_one_time => {
                (Sampled::Counters, instants)
            }
            _ if is_irregular || (is_alone && has_one_time && mapping.interval_minutes.is_none()) => {
                return Err(refuse(Cause::NoStatedInterval));
            }
            _ if needs_stamp => return Err(no_stamp()),
            _ => {
                let sampled = if arrival == Arrival::Import { Sampled::Nothing } else { Sampled::Counters };
                (sampled, Timing::survey(table, &cells, time, &owner, Longest::Hour, mapping)?)
            }
        };
        let has_counters = sampled == Sampled::Nothing && layout.may_have_counters();
        if has_counters || sampled == Sampled::Everything {
            self.read_passed_over()?;
        }

        let mut summary = Summary::default();
        summary.note("format", table.describe());
        columns.describe(&mut summary);
        cells.describe(&mut summary);
        timing.describe(&mut summary);
        let trust_units = mapping.trust_units;
        let source = Source {
            table,
            layout: &layout,
            cells: &cells,
            validity: &validity,
            ids,
            timing,
            logger,
            trust_units,
        };
        let series = self.assets.iter().map(|(id, &kw)| match self.two_way.get(id) {
            Some(&kw) => Series::new(Scale::new(kw, true)),
            None => Series::new(Scale::new(kw, false)),
        });
        let mut reader = Reader::new(source, sampled, series.collect(), &mut self.ends, &mut self.glitches);
        let glitches = if has_counters { reader.survey_counters(&columns)? } else { 0 };
        table.read(&columns, sink, &mut summary, |row, sink, summary| {
            match reader.row(row, sink, summary) {
                Err(Fault::File(cause)) if is_alone => Err(Fault::Row(cause.to_string())),
                read => read,
            }
        })?;
        let has_readings = reader.made.counters.waiting() > 0;
        if let Err(Fault::Sink(error)) = reader.made.join_files(sink, &mut summary) {
            return Err(Error::Sink(error));
        }
        let (first_new, has_samples) = (self.samples.len(), !reader.made.samples.is_empty());
        self.samples.append(&mut reader.made.samples);
        if sampled == Sampled::Everything {
            summary.note("samples", sampling.describe());
        }
        if has_samples && arrival == Arrival::Import {
            emit_samples(sampling, &mut self.samples, first_new, self.assets, sink, &mut summary)
                .map_err(Error::Sink)?;
        }

        let unmatched = unmatched::warning(&layout, &columns, mapping, ids, self.plants);
        // A file may rightly give no records if it has only unpaired counter readings, or only rows in the hour that
        // repeats when clocks go back.
        let is_all_unplaced = summary.bad_rows > 0 && summary.bad_rows == reader.spans.unplaced_rows();
        if !has_readings && !has_samples && !is_all_unplaced && !is_alone {
            if let Some(tags) =
                unmatched.clone().filter(|_| layout.tags.is_some() && summary.records + summary.bad_rows == 0)
            {
                return Err(refuse(Cause::Format(tags)));
            }
            table.require_records(&summary)?;
        }
        let spans_a_day = summary.span.is_some_and(|(from, to)| to - from >= TimeDelta::days(1));
        match reader.check_scale(&columns, arrival == Arrival::Import || spans_a_day) {
            Err(error) if !trust_units && is_alone => summary.warnings.push(error.reason()),
            Err(error) if !trust_units => return Err(error),
            _ => {}
        }
        summary.warnings.extend(unmatched);
        validity.report(table, &mut summary);
        if has_readings {
            describe_counters(&reader, glitches, mapping, &mut summary);
        }
        let lacks_output = layout.groups.first().is_some_and(|group| group.output.is_none());
        if lacks_output && (is_alone || !layout::maps_other_signals(&columns)) {
            summary.warnings.push("no column was recognised as power or energy, so none was imported".into());
        }
        describe_series(&reader.made.series, ids, logger, &mut summary);
        Ok(summary)
    }

    fn read_passed_over(&mut self) -> Result<(), Error> {
        for path in std::mem::take(&mut self.passed_over) {
            // An earlier file that no longer matches the config is skipped. One that cannot be read is an error:
            // it may hold readings that this file needs, and this file is imported only once.
            match self.read_measurements(&path, &mut Discard) {
                Err(error) if error.is_unreadable() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

/// Leaves in `samples` those that a later file may go on from.
fn emit_samples(
    sampling: Sampling,
    samples: &mut Vec<Sample>,
    first_new: usize,
    assets: &KnownAssets,
    sink: &mut dyn Sink<Measurement>,
    summary: &mut Summary,
) -> Result<(), SinkError> {
    let newest = samples[first_new..].iter().map(|sample| sample.at).max();
    sampling.intervals(samples, first_new, assets, |record| {
        summary.count(record.interval_start, record.interval_end);
        sink.record(record)
    })?;
    samples.retain(|sample| Some(sample.at + sampling.reach(sample.quantity)) >= newest);
    Ok(())
}

fn describe_counters(reader: &Reader<'_>, glitches: usize, mapping: &Mapping, summary: &mut Summary) {
    summary.note("counter", "the first reading only opens the count, unless another file leads up to it");
    if reader.made.resets > 0 {
        summary.note("counter resets", reader.made.resets.to_string());
    }
    if glitches > 0 {
        summary.warnings.push(format!(
            "glitches, in which a counter drops out or spikes and then goes on: {glitches}. One of up to an hour gets \
             its mean power, and a longer one is a gap"
        ));
    }
    if summary.records == 0 {
        summary.warnings.push(format!(
            "no two counter readings are one interval apart, so they only open the count{}",
            if mapping.interval_minutes.is_none() { "" } else { "; check --interval-minutes" }
        ));
    }
}

fn describe_series(series: &[Series], ids: &Ids, logger: &Logger, summary: &mut Summary) {
    let repeats: u64 = series.iter().map(|series| series.repeats).sum();
    if repeats > 0 {
        summary.warnings.push(format!(
            "{repeats} rows repeat the asset and time of the row before, and replace it. \
             If they are other assets, give --column asset_id=HEADER"
        ));
    }
    if let Some(asset) = series.iter().position(|series| series.scale.is_mostly_negative()) {
        let remedy =
            if logger.flip_sign { "leave out" } else { "if the meter counts export as negative, give" };
        let id = ids.id(asset);
        summary.warnings.push(format!(
            "the output of {id} is mostly negative, and export must be positive; {remedy} --flip-sign"
        ));
    }
    let is_counted =
        |series: &Series| series.output.is_some_and(|column| column.signal.name.starts_with("counter"));
    if let Some(asset) = series.iter().position(|series| series.scale.is_two_way && is_counted(series)) {
        summary.warnings.push(format!(
            "{} measures a battery, and a counter that falls is taken to be reset, so charging is missed; \
             import its power, or its energy in each interval",
            ids.id(asset)
        ));
    }
    let seen = series.iter().enumerate().filter(|(_, series)| series.is_seen);
    summary.ids = seen.map(|(asset, _)| ids.id(asset).clone()).collect();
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
