//! Turns the rows of one file into records.

use std::ops::ControlFlow;

use gatecast_wire::signals::Signal;

use super::{
    counter::{Closed, Counters, Ends, MAX_WAITING, Reading, Rest, Step},
    glitches::Glitches,
    layout::{Layout, Measure},
    repeats::Repeats,
    samples::{MAX_SAMPLES, Quantity, Sample},
    scale::Scale,
    values::{Source, Values},
};
use crate::{
    Error, Measurement, SignalValues, Sink, Summary,
    error::{Cause, Fault},
    intervals::Spans,
    table::{Column, Columns, Row},
    time::{HOUR, utc},
};

#[derive(Default)]
pub(super) struct Series {
    pub scale: Scale,
    /// The column of its power or energy, once it has had a value.
    pub output: Option<Column>,
    pub is_seen: bool,
    last_start: Option<i64>,
    pub repeats: u64,
}

impl Series {
    pub fn new(scale: Scale) -> Self {
        Self { scale, ..Self::default() }
    }
}

/// Which values are kept as samples, and do not become records at once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sampled {
    Nothing,
    Counters,
    Everything,
}

pub(super) struct Reader<'a> {
    source: Source<'a>,
    sampled: Sampled,
    pub spans: Spans<'a>,
    pub made: Made<'a>,
    sole_name: Option<String>,
}

/// What the rows so far have given.
pub(super) struct Made<'a> {
    source: Source<'a>,
    /// By asset.
    pub series: Vec<Series>,
    pub samples: Vec<Sample>,
    pub counters: Counters<'a>,
    pub glitches: &'a mut Glitches,
    pub resets: u64,
    repeats: Repeats,
    last_line: u64,
}

impl<'a> Reader<'a> {
    pub fn new(
        source: Source<'a>,
        sampled: Sampled,
        series: Vec<Series>,
        ends: &'a mut Ends,
        glitches: &'a mut Glitches,
    ) -> Self {
        let (samples, counters, repeats) = (Vec::new(), Counters::new(ends), Repeats::default());
        let made = Made { source, series, samples, counters, glitches, resets: 0, repeats, last_line: 0 };
        Self { source, sampled, spans: Spans::new(source.timing), made, sole_name: None }
    }

    /// First passes over a counter, since a reading is judged by rows that may come after it. Returns how many
    /// glitches it has.
    pub fn survey_counters(&mut self, columns: &Columns<'_>) -> Result<usize, Error> {
        let mut has_readings = false;
        self.made.each_reading(columns, |made, reading| {
            has_readings = true;
            made.repeats.see(&reading)
        })?;
        if has_readings {
            self.made.each_step(columns, Glitches::see)?;
        }
        if has_readings && self.made.glitches.has_falls() {
            self.made.each_step(columns, Glitches::see_again)?;
        }
        self.source.validity.restart();
        Ok(self.made.glitches.pair_up())
    }

    pub fn row(
        &mut self,
        row: &Row<'_>,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let Self { source, sampled, spans, made, sole_name } = self;
        made.last_line = row.line();
        source.each_asset(row, spans, |values| {
            check_sole_name(source, sole_name, row, values.asset)?;
            let series = &mut made.series[values.asset];
            (series.is_seen, series.output) = (true, values.group.output.or(series.output));
            match (*sampled, values.group.measure) {
                (Sampled::Everything, _) => made.add_samples(&values),
                (Sampled::Counters, Measure::Counter) => {
                    made.add_sample(&values, Quantity::CounterKwh, values.output)?;
                    if values.rest.values == SignalValues::default() {
                        return Ok(());
                    }
                    made.emit(values.asset, values.span, values.rest, false, sink, summary)
                }
                _ => made.add_interval(values, sink, summary),
            }
        })
    }

    /// `low_counts` is false where the rows are too few to show that a unit is too large.
    pub fn check_scale(&self, columns: &Columns<'_>, low_counts: bool) -> Result<(), Error> {
        let seen = || self.made.series.iter().enumerate().filter(|(_, series)| series.is_seen);
        // A header such as power_kw states its unit, so more rows of low output are needed to doubt it.
        let rows_needed = if Layout::is_output_mapped(columns) { 3 } else { 100 };
        // One turbine may stand still for months, so low output suggests a wrong unit only if every asset has it.
        let all_low = low_counts && seen().all(|(_, series)| series.scale.is_too_low(0));
        let suspect = seen().find(|(_, series)| {
            series.scale.is_too_high() || (all_low && series.scale.is_too_low(rows_needed))
        });
        let Some((asset, Series { scale, output: Some(output), .. })) = suspect else { return Ok(()) };
        let header = columns.mapped(output.signal.name).map_or_else(|| columns.name(*output), str::to_owned);
        let states_unit =
            self.source.layout.tags.is_some() || !columns.name_and_unit(output.index).1.is_empty();
        let cause = scale.cause(self.source.ids.id(asset), *output, header, states_unit);
        Err(self.source.table.refuse_line(scale.peak_line, cause))
    }
}

/// With --asset, the file's own asset column may hold any one name, except that of another configured asset.
fn check_sole_name(
    source: &Source,
    known: &mut Option<String>,
    row: &Row<'_>,
    asset: usize,
) -> Result<(), Cause> {
    let Some(column) = source.layout.sole_name else { return Ok(()) };
    let name = row.cell(column.index).text();
    if name.is_empty() || known.as_deref() == Some(&*name) {
        return Ok(());
    }
    if known.is_some() || source.ids.get(&name).is_some_and(|named| named != asset) {
        return Err(Cause::OtherAsset { header: source.header(column), other: name.into() });
    }
    *known = Some(name.into());
    Ok(())
}

impl Made<'_> {
    /// Skips the rows that the main pass will set aside or stop at.
    fn each_reading(
        &mut self,
        columns: &Columns<'_>,
        mut visit: impl FnMut(&mut Self, Reading) -> Result<(), Cause>,
    ) -> Result<(), Error> {
        let (source, width) = (self.source, columns.width_used());
        let (table, mut spans) = (source.table, Spans::new(source.timing));
        table.scan(|row, _| {
            let mut visited = Ok(());
            let read = |values: Values<'_>| {
                if let Some(reading) = self.reading(&values).filter(|_| visited.is_ok()) {
                    visited = visit(self, reading);
                }
                Ok(())
            };
            row.check_width(width, table.header.names.len())
                .and_then(|()| source.each_asset(row, &mut spans, read))
                .ok();
            visited.map(ControlFlow::Continue).map_err(|cause| table.refuse_line(row.line(), cause))
        })
    }

    fn each_step(&mut self, columns: &Columns<'_>, see: fn(&mut Glitches, Step)) -> Result<(), Error> {
        self.each_reading(columns, |made, reading| {
            made.close(reading)?.into_iter().flatten().for_each(|closed| see(made.glitches, closed.step));
            Ok(())
        })?;
        self.counters.finish().into_iter().for_each(|closed| see(self.glitches, closed.step));
        Ok(())
    }

    fn reading(&self, &Values { group, asset, span, output, rest, .. }: &Values<'_>) -> Option<Reading> {
        let kwh = output.filter(|_| group.measure == Measure::Counter)?;
        let (key, capacity_kw) = ((asset, self.source.read_at(span)), self.series[asset].scale.capacity_kw);
        Some(Reading { key, interval: span.1 - span.0, capacity_kw, kwh, rest })
    }

    fn close(&mut self, reading: Reading) -> Result<[Option<Closed>; 2], Cause> {
        let closed =
            self.repeats.prevailing(reading).map_or([None, None], |reading| self.counters.add(reading));
        if self.counters.waiting() > MAX_WAITING {
            Err(Cause::TooDisordered(MAX_WAITING))
        } else {
            Ok(closed)
        }
    }

    fn add_interval(
        &mut self,
        values: Values<'_>,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        if let Some(reading) = self.reading(&values) {
            let mut closed = self.close(reading)?.into_iter().flatten();
            return closed.try_for_each(|closed| self.emit_closed(closed, sink, summary));
        }
        let Values { group, asset, span, output, mut rest, .. } = values;
        rest.values[Signal::PowerKw] = match group.measure {
            Measure::Energy => {
                output.map(|kwh| kwh * (HOUR as f64 / (span.1 - span.0) as f64)).filter(|kw| kw.is_finite())
            }
            Measure::Power | Measure::Counter => output,
        };
        self.emit(asset, span, rest, group.output.is_some(), sink, summary)
    }

    fn add_samples(&mut self, values: &Values<'_>) -> Result<(), Fault> {
        match values.group.output.map(|_| values.group.measure) {
            None => {}
            Some(Measure::Counter) => self.add_sample(values, Quantity::CounterKwh, values.output)?,
            Some(Measure::Power) => {
                self.series[values.asset].scale.add(values.output.unwrap_or(0.0), values.rest.line);
                self.add_sample(values, Quantity::Signal(Signal::PowerKw), values.output)?;
            }
            Some(Measure::Energy) => {
                let problem = "energy in each interval needs rows that are one interval apart, and no --hold";
                return Err(Cause::Format(problem.into()).into());
            }
        }
        let mut others =
            Signal::ALL.into_iter().filter(|signal| values.group.others[signal.index()].is_some());
        others.try_for_each(|signal| {
            self.add_sample(values, Quantity::Signal(signal), values.rest.values[signal])
        })
    }

    fn add_sample(
        &mut self,
        values: &Values<'_>,
        quantity: Quantity,
        value: Option<f64>,
    ) -> Result<(), Fault> {
        if self.samples.len() >= MAX_SAMPLES {
            return Err(Cause::Format(format!("it has over {MAX_SAMPLES} samples; split it")).into());
        }
        let (asset_id, at) =
            (self.source.ids.id(values.asset).clone(), utc(self.source.read_at(values.span)));
        let column = match quantity {
            Quantity::Signal(signal) if signal != Signal::PowerKw => values.group.others[signal.index()],
            _ => values.group.output,
        };
        // Where each signal has its column, an empty cell in a good row only says that there is no new sample.
        let is_unchanged = self.source.layout.tags.is_none()
            && column.is_some_and(|column| values.row.cell(column.index).is_empty())
            && self.source.validity.judge(values.row)?;
        self.samples
            .extend((!is_unchanged).then(|| Sample::new(asset_id, quantity, at, value, values.rest.line)));
        Ok(())
    }

    /// Adds the intervals between this file's counter readings and those of other files.
    pub fn join_files(
        &mut self,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        self.counters.finish().into_iter().try_for_each(|closed| self.emit_closed(closed, sink, summary))?;
        self.glitches.take_corrections().into_iter().try_for_each(|(asset, span, kw)| {
            let mut rest = Rest { values: SignalValues::default(), line: self.last_line };
            rest.values[Signal::PowerKw] = Some(kw);
            self.emit(asset, span, rest, true, sink, summary)
        })
    }

    fn emit_closed(
        &mut self,
        closed: Closed,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let Closed { step, at_start, at_end } = closed;
        let mut rest = if self.source.is_read_at_start() { at_start } else { at_end };
        rest.values[Signal::PowerKw] = self.glitches.power_kw(&step);
        self.resets += u64::from(step.is_fall() && self.glitches.around(&step).is_none());
        self.emit(step.asset, step.span, rest, true, sink, summary)
    }

    fn emit(
        &mut self,
        asset: usize,
        (start, end): (i64, i64),
        Rest { values, line }: Rest,
        states_power: bool,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let series = &mut self.series[asset];
        if states_power {
            series.repeats += u64::from(series.last_start.replace(start) == Some(start));
            series.scale.add(values[Signal::PowerKw].unwrap_or(0.0), line);
        }
        let span = [utc(start), utc(end)];
        summary.count(span[0], span[1]);
        let record = Measurement::new(self.source.ids.id(asset).clone(), span, values, line);
        sink.record(Measurement { states_power, ..record }).map_err(Fault::Sink)
    }
}
