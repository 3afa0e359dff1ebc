//! Telemetry from native files and historians' exports.

mod counter;
mod layout;
mod scale;

use std::{ops::ControlFlow, path::Path};

use counter::{Counters, MAX_WAITING, Rest};
pub(crate) use layout::is_output;
use layout::{Group, Layout, Measure, Times};
use scale::Scale;

use crate::{
    Error, KnownAssets, Mapping, Sink, Stamp, Summary, Telemetry, Values,
    error::{Cause, Fault},
    ids::{IdSource, Ids},
    table::{Cells, Columns, Row, Table},
    time::{HOUR, Instants, MINUTE, Spacing, SpacingWatch, WallClock, Written, utc},
};

/// Streams a CSV or Parquet file into `sink`.
///
/// A row of an unknown asset is a bad row. A file without one good row is an error.
pub fn read_telemetry(
    path: &Path,
    mapping: &Mapping,
    assets: &KnownAssets,
    sink: &mut dyn Sink<Telemetry>,
) -> Result<Summary, Error> {
    let ids = Ids::new("an asset", assets.keys().map(String::as_str), mapping);
    let table = Table::open(path, mapping, layout::headers(mapping, &ids))?;
    let refuse = |cause| table.refuse(cause);
    let mut columns = Columns::new(&table.header, layout::SIGNALS, mapping).map_err(refuse)?;
    let layout = Layout::new(&table, &mut columns, mapping, &ids).map_err(refuse)?;
    let cells =
        Cells::survey(&table, mapping, layout.date, &layout.time_columns(), &layout.number_columns())?;
    let mut reader = Reader {
        interval: interval(&table, &layout, &cells, &ids, mapping)?,
        interval_was_inferred: mapping.interval_minutes.is_none(),
        series: assets.values().map(|&kw| Series { scale: Scale::new(kw), ..Series::default() }).collect(),
        counters: Counters::default(),
        sole_name: None,
        headers: &table.header.names,
        layout: &layout,
        cells: &cells,
        ids: &ids,
    };
    let mut summary = Summary::default();
    summary.note("format", table.describe());
    columns.describe(&mut summary);
    cells.describe(&mut summary);
    if let Times::One { stamp, .. } = layout.times {
        let end = if stamp == Stamp::Start { "start" } else { "end" };
        summary.note("intervals", format!("{} minutes, stamped at the {end}", reader.interval / MINUTE));
    }

    table.read(&columns, sink, &mut summary, |row, sink, summary| reader.row(row, sink, summary))?;

    table.require_records(&summary)?;
    if !mapping.trust_units {
        reader.check_scale(&table, &columns)?;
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
    let seen = reader.series.iter().enumerate().filter(|(_, series)| series.last_start.is_some());
    summary.ids = seen.map(|(asset, _)| ids.id(asset).clone()).collect();
    Ok(summary)
}

/// The interval's length in seconds, for a file with one time a row.
fn interval(
    table: &Table,
    layout: &Layout,
    cells: &Cells<'_>,
    ids: &Ids,
    mapping: &Mapping,
) -> Result<i64, Error> {
    let Times::One { time, .. } = layout.times else { return Ok(0) };
    let step = match mapping.interval_minutes {
        Some(minutes) => i64::from(minutes) * MINUTE,
        None => {
            let (mut spacing, mut rows) = (Spacing::default(), 0);
            table.scan(|row, _| {
                match layout.groups[0]
                    .asset
                    .of(row, ids)
                    .and_then(|asset| Ok((asset, cells.written(row, time)?)))
                {
                    Ok((asset, time)) => {
                        spacing.add(asset, time.wall - i64::from(time.offset.unwrap_or(0)));
                        rows += 1;
                    }
                    Err(Fault::File(cause)) => return Err(table.refuse_line(row.line(), *cause)),
                    Err(_) => {}
                }
                Ok(if rows < Spacing::SAMPLE_ROWS {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            })?;
            if rows == 0 {
                // No row can be read, which the main pass will report with its reason.
                return Ok(HOUR);
            }
            spacing.usual_step().ok_or_else(|| table.refuse(Cause::NoInterval))?
        }
    };
    if step % MINUTE != 0 || !(MINUTE..=HOUR).contains(&step) {
        return Err(table.refuse(Cause::Interval(step)));
    }
    Ok(step)
}

#[derive(Default)]
struct Series {
    clock: WallClock,
    spacing: SpacingWatch,
    scale: Scale,
    last_start: Option<i64>,
    repeats: u64,
}

struct Reader<'a> {
    layout: &'a Layout,
    cells: &'a Cells<'a>,
    ids: &'a Ids,
    interval: i64,
    interval_was_inferred: bool,
    /// By asset.
    series: Vec<Series>,
    counters: Counters,
    sole_name: Option<String>,
    headers: &'a [String],
}

impl Reader<'_> {
    fn row(
        &mut self,
        row: &Row<'_>,
        sink: &mut dyn Sink<Telemetry>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let groups = &self.layout.groups;
        let first_asset = groups[0].asset.of(row, self.ids)?;
        let span = self.span(row, first_asset)?;
        self.check_sole_name(row, first_asset)?;
        // One asset's bad cell does not cost the other assets their values.
        let mut outcome = Ok(());
        for group in groups {
            let asset = if let IdSource::Fixed(asset) = group.asset { asset } else { first_asset };
            match self.group(row, group, asset, span, sink, summary) {
                Err(fault @ Fault::Row(_)) => outcome = outcome.and(Err(fault)),
                other => other?,
            }
        }
        outcome
    }

    /// A file may call its one asset anything but another asset's name.
    fn check_sole_name(&mut self, row: &Row<'_>, asset: usize) -> Result<(), Cause> {
        let Some(column) = self.layout.sole_name else { return Ok(()) };
        let name = row.cell(column.index).text();
        if name.is_empty() || self.sole_name.as_deref() == Some(&*name) {
            return Ok(());
        }
        if self.sole_name.is_some() || self.ids.find(&name).is_ok_and(|named| named != asset) {
            return Err(Cause::OtherAsset { header: self.headers[column.index].clone(), other: name.into() });
        }
        self.sole_name = Some(name.into());
        Ok(())
    }

    /// The row's interval.
    fn span(&mut self, row: &Row<'_>, asset: usize) -> Result<(i64, i64), Fault> {
        let (cells, series) = (self.cells, &mut self.series[asset]);
        match self.layout.times {
            Times::One { time, stamp } => {
                let time = cells.written(row, time)?;
                // Loggers stamp 00:09:59 or 00:10:02 for ten past.
                let time = Written { wall: (time.wall + MINUTE / 2) / MINUTE * MINUTE, ..time };
                let time = cells.in_series(time, &mut series.clock, stamp)?;
                if self.interval_was_inferred {
                    series.spacing.check(time, self.interval)?;
                }
                Ok(if stamp == Stamp::Start {
                    (time, time + self.interval)
                } else {
                    (time - self.interval, time)
                })
            }
            Times::Both { start, end: end_column } => {
                let (from, mut to) = (cells.written(row, start)?, cells.written(row, end_column)?);
                // An inclusive end, such as 00:09:59.
                to.wall += i64::from((to.wall - from.wall) % MINUTE == MINUTE - 1);
                let start = cells.in_series(from, &mut series.clock, Stamp::Start)?;
                let end = match cells.instants(to) {
                    _ if from.offset == to.offset && (1..=HOUR).contains(&(to.wall - from.wall)) => {
                        start + to.wall - from.wall
                    }
                    Instants::Two(earlier, later) if earlier <= start => later,
                    instants => instants.earliest()?,
                };
                if !(MINUTE..=HOUR).contains(&(end - start)) {
                    let problem = format!("the interval is {} s long; allowed: 1 to 60 minutes", end - start);
                    return Err(cells.fault(end_column, problem));
                }
                Ok((start, end))
            }
        }
    }

    fn group(
        &mut self,
        row: &Row<'_>,
        group: &Group,
        asset: usize,
        (start, end): (i64, i64),
        sink: &mut dyn Sink<Telemetry>,
        summary: &mut Summary,
    ) -> Result<(), Fault> {
        let number = |column| self.cells.number(row, column);
        let output = number(Some(group.output))?;
        let [speed, direction, irradiance, temperature, available, limit] = group.others;
        let values = Values {
            power_kw: None,
            wind_speed_ms: number(speed)?,
            wind_direction_deg: number(direction)?,
            irradiance_wm2: number(irradiance)?,
            temperature_c: number(temperature)?,
            available: number(available)?,
            power_limit_kw: number(limit)?,
        };
        let rest = Rest { values, line: row.line() };
        let (interval, series) = (end - start, &mut self.series[asset]);
        let capacity_kw = series.scale.capacity_kw;
        let mut emit = |start: i64, power_kw: Option<f64>, Rest { values, line }: Rest| {
            series.repeats += u64::from(series.last_start.replace(start) == Some(start));
            series.scale.add(power_kw.unwrap_or(0.0), line);
            let (interval_start, interval_end) = (utc(start), utc(start + interval));
            summary.count(interval_start, interval_end);
            let (asset_id, values) = (self.ids.id(asset).clone(), Values { power_kw, ..values });
            sink.record(Telemetry { asset_id, interval_start, interval_end, values, line })
                .map_err(Fault::Sink)
        };
        match (group.measure, output) {
            (Measure::Energy, Some(kwh)) => {
                emit(start, Some(kwh * (HOUR as f64 / interval as f64)).filter(|kw| kw.is_finite()), rest)
            }
            (Measure::Counter, Some(kwh)) => {
                let read_at_start = matches!(self.layout.times, Times::One { stamp: Stamp::Start, .. });
                let key = (asset, if read_at_start { start } else { end });
                for closed in self.counters.add(key, interval, capacity_kw, kwh, rest).into_iter().flatten() {
                    emit(
                        closed.start,
                        closed.power_kw,
                        if read_at_start { closed.at_start } else { closed.at_end },
                    )?;
                }
                if self.counters.waiting() > MAX_WAITING {
                    return Err(Cause::TooDisordered(MAX_WAITING).into());
                }
                Ok(())
            }
            (_, power_kw) => emit(start, power_kw, rest),
        }
    }

    fn check_scale(&self, table: &Table, columns: &Columns<'_>) -> Result<(), Error> {
        let seen = || self.series.iter().enumerate().filter(|(_, series)| series.last_start.is_some());
        // A native file states its unit, so it takes more than a few calm rows to doubt it.
        let rows_needed =
            if columns.mapped(self.layout.groups[0].output.signal.name).is_some() { 3 } else { 100 };
        // One turbine may stand still for months. All of them, at a thousandth of capacity, do not.
        let all_low = seen().all(|(_, series)| series.scale.is_too_low(0));
        let suspect = seen().find(|(_, series)| {
            series.scale.is_too_high() || (all_low && series.scale.is_too_low(rows_needed))
        });
        let Some((asset, Series { scale, .. })) = suspect else { return Ok(()) };
        let groups = &self.layout.groups;
        let output =
            groups.iter().find(|group| group.asset == IdSource::Fixed(asset)).unwrap_or(&groups[0]).output;
        let header = columns.mapped(output.signal.name).map_or_else(|| columns.name(output), str::to_owned);
        Err(table.refuse_line(scale.peak_line, scale.cause(self.ids.id(asset), output, header)))
    }
}
