//! Turns the rows of one file into records.

use std::ops::ControlFlow;

use gatecast_wire::signals::Signal;

use super::{
    counter::{Closed, Counters, Ends, MAX_WAITING, Reading, Rest},
    layout::{Group, Layout, Measure},
    repeats::Repeats,
    scale::Scale,
};
use crate::{
    Error, KnownAssets, Measurement, SignalValues, Sink, Stamp, Summary,
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    intervals::{Spans, Times, Timing},
    table::{Cells, Column, Columns, Row, Table},
    time::{HOUR, utc},
};

/// What is known of a file before its rows are read.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub table: &'a Table,
    pub layout: &'a Layout,
    pub cells: &'a Cells<'a>,
    pub ids: &'a Ids,
    pub timing: Timing<'a>,
}

#[derive(Default)]
pub(super) struct Series {
    pub scale: Scale,
    pub last_start: Option<i64>,
    pub repeats: u64,
}

pub(super) struct Reader<'a> {
    source: Source<'a>,
    trust_units: bool,
    pub spans: Spans<'a>,
    /// By asset.
    pub series: Vec<Series>,
    pub counters: Counters<'a>,
    repeats: Repeats,
    sole_name: Option<String>,
}

impl<'a> Reader<'a> {
    pub fn new(
        source: Source<'a>,
        assets: &KnownAssets,
        two_way: &KnownAssets,
        trust_units: bool,
        ends: &'a mut Ends,
    ) -> Self {
        Self {
            source,
            trust_units,
            spans: Spans::new(source.timing),
            series: assets
                .iter()
                .map(|(id, &kw)| two_way.get(id).map_or(Scale::new(kw, false), |&kw| Scale::new(kw, true)))
                .map(|scale| Series { scale, ..Series::default() })
                .collect(),
            counters: Counters::new(ends),
            repeats: Repeats::default(),
            sole_name: None,
        }
    }

    /// A first pass, for counters. It skips the rows that the main pass will set aside or stop at.
    pub fn find_repeats(&mut self, columns: &Columns<'_>) -> Result<(), Error> {
        let Source { table, layout, ids, .. } = self.source;
        let (mut spans, width) = (Spans::new(self.source.timing), columns.width_used());
        table.scan(|row, _| {
            let placed = (row.check_width(width, table.header.names.len()))
                .and_then(|()| layout.groups[0].asset.of(row, ids))
                .and_then(|asset| Ok((asset, spans.of(row, asset)?)));
            let Ok((first_asset, span)) = placed else { return Ok(ControlFlow::Continue(())) };
            for group in &layout.groups {
                if let Ok((Some(kwh), rest)) = self.numbers(row, group) {
                    let reading = self.reading(group.asset_or(first_asset), span, kwh, rest);
                    self.repeats.see(&reading).map_err(|cause| table.refuse_line(row.line(), cause))?;
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    pub fn row(
        &mut self,
        row: &Row<'_>,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let groups = &self.source.layout.groups;
        let first_asset = groups[0].asset.of(row, self.source.ids)?;
        let span = self.spans.of(row, first_asset)?;
        self.check_sole_name(row, first_asset)?;
        // One asset's bad cell does not cost the other assets their values.
        let mut outcome = Ok(());
        for group in groups {
            match self.group(row, group, group.asset_or(first_asset), span, sink, summary) {
                Err(fault @ Fault::Row(_)) => outcome = outcome.and(Err(fault)),
                other => other?,
            }
        }
        outcome
    }

    /// Adds the intervals between this file's counter readings and those of other files.
    pub fn join_files(
        &mut self,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        for closed in self.counters.finish() {
            if let Err(Fault::Sink(error)) = self.emit_closed(closed, sink, summary) {
                return Err(Error::Sink(error));
            }
        }
        Ok(())
    }

    /// With --asset, the file's own asset column may hold any one name, except that of another configured asset.
    fn check_sole_name(&mut self, row: &Row<'_>, asset: usize) -> Result<(), Cause> {
        let Some(column) = self.source.layout.sole_name else { return Ok(()) };
        let name = row.cell(column.index).text();
        if name.is_empty() || self.sole_name.as_deref() == Some(&*name) {
            return Ok(());
        }
        if self.sole_name.is_some() || self.source.ids.find(&name).is_ok_and(|named| named != asset) {
            return Err(Cause::OtherAsset { header: self.header(column), other: name.into() });
        }
        self.sole_name = Some(name.into());
        Ok(())
    }

    fn header(&self, column: Column) -> String {
        self.source.table.header.names[column.index].clone()
    }

    /// The output as the file measures it, and the other signals.
    fn numbers(&self, row: &Row<'_>, group: &Group) -> Result<(Option<f64>, Rest), Fault> {
        let number = |column| self.source.cells.number(row, column);
        let output = number(group.output)?;
        let mut values = SignalValues::default();
        for (signal, column) in Signal::ALL.into_iter().zip(&group.others) {
            values[signal] = match (signal, *column) {
                (_, None) => continue,
                (Signal::Available, Some(column)) => self.available(row, column)?,
                (_, column) => number(column)?,
            };
        }
        Ok((output, Rest { values, line: row.line() }))
    }

    fn available(&self, row: &Row<'_>, column: Column) -> Result<Option<f64>, Fault> {
        let Some(share) = self.source.cells.number(row, Some(column))? else { return Ok(None) };
        // Historians' means can pass 1 by a rounding error.
        if (0.0..=1.001).contains(&share) {
            return Ok(Some(share.min(1.0)));
        }
        let text = row.cell(column.index).text();
        let is_bare = column.scale == 1.0 && !text.ends_with('%');
        if is_bare && !self.trust_units && (1.0..=100.0).contains(&share) {
            return Err(Cause::Percent { header: self.header(column), value: share }.into());
        }
        Err(self.source.cells.fault(column, format!("{text:?} is not from 0 to 1, or from 0% to 100%")))
    }

    fn is_read_at_start(&self) -> bool {
        matches!(self.source.layout.time.times, Times::One { stamp: Stamp::Start, .. })
    }

    fn reading(&self, asset: usize, (start, end): (i64, i64), kwh: f64, rest: Rest) -> Reading {
        let key = (asset, if self.is_read_at_start() { start } else { end });
        Reading { key, interval: end - start, capacity_kw: self.series[asset].scale.capacity_kw, kwh, rest }
    }

    fn group(
        &mut self,
        row: &Row<'_>,
        group: &Group,
        asset: usize,
        span: (i64, i64),
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let (output, mut rest) = self.numbers(row, group)?;
        rest.values[Signal::PowerKw] = match (group.measure, output) {
            (Measure::Counter, Some(kwh)) => {
                let reading = self.reading(asset, span, kwh, rest);
                let Some(reading) = self.repeats.prevailing(reading) else { return Ok(()) };
                for closed in self.counters.add(reading).into_iter().flatten() {
                    self.emit_closed(closed, sink, summary)?;
                }
                if self.counters.waiting() > MAX_WAITING {
                    return Err(Cause::TooDisordered(MAX_WAITING).into());
                }
                return Ok(());
            }
            (Measure::Energy, Some(kwh)) => {
                Some(kwh * (HOUR as f64 / (span.1 - span.0) as f64)).filter(|kw| kw.is_finite())
            }
            (_, power_kw) => power_kw,
        };
        self.emit(asset, span, rest, sink, summary)
    }

    fn emit_closed(
        &mut self,
        closed: Closed,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let mut rest = if self.is_read_at_start() { closed.at_start } else { closed.at_end };
        rest.values[Signal::PowerKw] = closed.power_kw;
        self.emit(closed.asset, closed.span, rest, sink, summary)
    }

    fn emit(
        &mut self,
        asset: usize,
        (start, end): (i64, i64),
        Rest { values, line }: Rest,
        sink: &mut dyn Sink<Measurement>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let series = &mut self.series[asset];
        series.repeats += u64::from(series.last_start.replace(start) == Some(start));
        series.scale.add(values[Signal::PowerKw].unwrap_or(0.0), line);
        let (interval_start, interval_end) = (utc(start), utc(end));
        summary.count(interval_start, interval_end);
        let asset_id = self.source.ids.id(asset).clone();
        sink.record(Measurement { asset_id, interval_start, interval_end, values, line }).map_err(Fault::Sink)
    }

    pub fn check_scale(&self, columns: &Columns<'_>) -> Result<(), Error> {
        let Source { table, layout, ids, .. } = self.source;
        let seen = || self.series.iter().enumerate().filter(|(_, series)| series.last_start.is_some());
        // A header such as power_kw states its unit, so more rows of low output are needed to doubt it.
        let rows_needed = if layout.is_output_mapped(columns) { 3 } else { 100 };
        // One turbine may stand still for months, so low output suggests a wrong unit only if every asset has it.
        let all_low = seen().all(|(_, series)| series.scale.is_too_low(0));
        let suspect = seen().find(|(_, series)| {
            series.scale.is_too_high() || (all_low && series.scale.is_too_low(rows_needed))
        });
        let Some((asset, Series { scale, .. })) = suspect else { return Ok(()) };
        let groups = &layout.groups;
        let group = groups.iter().find(|group| group.asset == IdSource::Fixed(asset)).unwrap_or(&groups[0]);
        let Some(output) = group.output else { return Ok(()) };
        let header = columns.mapped(output.signal.name).map_or_else(|| columns.name(output), str::to_owned);
        Err(table.refuse_line(scale.peak_line, scale.cause(ids.id(asset), output, header)))
    }
}
