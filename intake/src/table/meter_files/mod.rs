//! Settlement meters' files, as rows of each meter's net export.

mod mscons;
mod nem12;

use std::collections::BTreeMap;

use super::{Cell, records::Records};
use crate::{BadRow, error::Cause, time::Written};

/// Reads a whole file.
pub(super) type Format = fn(&str, &mut Channels) -> Result<(), (u64, String)>;

/// The format that a file starts like, and its name.
pub(super) fn recognise(start: &str) -> Option<(&'static str, Format)> {
    let start = start.trim_start().replace('"', "").to_uppercase();
    if start.starts_with("100,NEM1") || start.starts_with("200,") && start.contains("\n300,") {
        return Some(("NEM12", nem12::read));
    }
    let is_edifact = start.starts_with("UNA") && start.contains("UNB") || start.starts_with("UNB+");
    is_edifact.then_some(("MSCONS", mscons::read))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Direction {
    ToGrid,
    FromGrid,
}

/// What one channel of a meter counted in one interval.
struct Value<'a> {
    meter: &'a str,
    channel: &'a str,
    direction: Direction,
    span: [Written; 2],
    /// `None` where the file says that it has no measured value.
    kwh: Option<f64>,
    line: u64,
}

struct Interval {
    span: [Written; 2],
    line: u64,
    /// By channel, with export positive.
    kwh: BTreeMap<String, Option<f64>>,
}

/// A file's values, by meter and interval. Of two for one channel and interval, the later holds.
#[derive(Default)]
pub(super) struct Channels {
    meters: BTreeMap<String, BTreeMap<[i64; 2], Interval>>,
    bad_rows: Vec<BadRow>,
}

impl Channels {
    fn add(&mut self, Value { meter, channel, direction, span, kwh, line }: Value<'_>) {
        let place = span.map(|time| time.wall - i64::from(time.offset.unwrap_or(0)));
        let intervals = self.meters.entry(meter.into()).or_default();
        let interval = intervals.entry(place).or_insert(Interval { span, line, kwh: BTreeMap::new() });
        interval.kwh.insert(
            channel.into(),
            kwh.map(|kwh| if direction == Direction::ToGrid { kwh } else { 0.0 - kwh }),
        );
    }
}

/// An error comes with its line.
pub(super) fn read(format: Format, text: &str) -> Result<Records, (Option<u64>, Cause)> {
    let (mut channels, mut records) = (Channels::default(), Records::default());
    format(text, &mut channels).map_err(|(line, problem)| (Some(line), Cause::Format(problem)))?;
    let columns =
        ["asset_id", "interval_start", "interval_end", "energy_kwh"].map(|name| records.column(name));
    for (meter, intervals) in &channels.meters {
        for Interval { span: [start, end], line, kwh } in intervals.values() {
            let net = kwh.values().copied().sum::<Option<f64>>().map_or(Cell::Text(""), Cell::Number);
            let cells = [Cell::Text(meter), Cell::Time(*start), Cell::Time(*end), net];
            columns.into_iter().flatten().zip(cells).for_each(|(column, cell)| records.push(column, cell));
            records.end_row(*line, 0..0).map_err(|problem| (Some(*line), Cause::Format(problem)))?;
        }
    }
    if records.row_count() == 0 && channels.bad_rows.is_empty() {
        return Err((None, Cause::Format("it has no interval values of active energy".into())));
    }
    records.bad_rows = channels.bad_rows;
    Ok(records)
}
