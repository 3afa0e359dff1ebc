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

#[derive(Default)]
struct Meter {
    intervals: BTreeMap<[i64; 2], Interval>,
    /// Each channel's direction, and its first and last interval.
    channels: BTreeMap<String, (Direction, [[i64; 2]; 2])>,
}

impl Meter {
    /// `None` where a channel is missing, since the rest would pass for the whole. One may give way to another of its
    /// direction, as when a meter is changed.
    fn net_kwh(&self, place: &[i64; 2], interval: &Interval) -> Option<f64> {
        let has = |direction| interval.kwh.keys().any(|name| self.channels[name].0 == direction);
        let is_whole = self.channels.iter().all(|(name, (direction, [first, last]))| {
            interval.kwh.contains_key(name) || !(first..=last).contains(&place) && has(*direction)
        });
        interval.kwh.values().copied().sum::<Option<f64>>().filter(|_| is_whole)
    }
}

/// A file's values, by meter and interval. Of two for one channel and interval, the later holds.
#[derive(Default)]
pub(super) struct Channels {
    meters: BTreeMap<String, Meter>,
    bad_rows: Vec<BadRow>,
}

impl Channels {
    fn add(&mut self, Value { meter, channel, direction, span, kwh, line }: Value<'_>) {
        let place = span.map(Written::as_utc);
        let Meter { intervals, channels } = self.meters.entry(meter.into()).or_default();
        let (_, [first, last]) = channels.entry(channel.into()).or_insert((direction, [place; 2]));
        (*first, *last) = (place.min(*first), place.max(*last));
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
    for (name, meter) in &channels.meters {
        if meter.channels.values().all(|(direction, _)| *direction == Direction::FromGrid) {
            let line = meter.intervals.values().map(|interval| interval.line).min().unwrap_or_default();
            let reason =
                format!("meter {name} has import and no export here; its export must be in the same file");
            channels.bad_rows.push(BadRow { line, text: name.clone(), reason });
            continue;
        }
        for (place, interval @ Interval { span: [start, end], line, .. }) in &meter.intervals {
            let net = meter.net_kwh(place, interval).map_or(Cell::Text(""), Cell::Number);
            let cells = [Cell::Text(name), Cell::Time(*start), Cell::Time(*end), net];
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
