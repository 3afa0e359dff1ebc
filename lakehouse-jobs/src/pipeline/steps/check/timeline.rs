//! One asset's rows, and the rule for data that covers the same time twice.
//!
//! For each signal and moment one value prevails: a final one, then that with a trusted clock, then that with
//! more of the interval measured, then that which landed last. An empty value replaces nothing, unless its feed
//! withdraws the earlier one. Where two intervals
//! overlap in part, both are cut at each other's ends.

use std::collections::BTreeMap;

use gatecast_lake::Time;
use gatecast_wire::signals::Signal;

use super::flags::{is_impossible, set_impossible};
use crate::tables::Telemetry;

/// Rows that do not overlap, by start.
#[derive(Clone, Default)]
pub(super) struct Timeline(BTreeMap<Time, Telemetry>);

impl Timeline {
    pub(super) fn new(rows: impl Iterator<Item = Telemetry>) -> Self {
        Self(rows.map(|row| (row.interval_start, row)).collect())
    }

    pub(super) fn into_rows(self) -> impl Iterator<Item = Telemetry> {
        self.0.into_values()
    }

    pub(super) fn apply(&mut self, new: Telemetry) {
        let (start, end) = (new.interval_start, new.interval_end);
        if self.0.last_key_value().is_none_or(|(_, last)| last.interval_end <= start) {
            self.0.insert(start, new);
            return;
        }
        self.cut_at(start);
        self.cut_at(end);
        let piece = |interval_start, interval_end| Telemetry { interval_start, interval_end, ..new.clone() };
        let mut holes = Vec::new();
        let mut filled_to = start;
        for known in self.0.range_mut(start..end).map(|(_, row)| row) {
            holes.push((filled_to, known.interval_start));
            filled_to = known.interval_end;
            *known = combine(known.clone(), piece(known.interval_start, known.interval_end));
        }
        holes.push((filled_to, end));
        self.0.extend(
            holes.into_iter().filter(|(from, to)| from < to).map(|(from, to)| (from, piece(from, to))),
        );
    }

    /// Empties the signal over the row's interval, unless it is final or landed later.
    pub(super) fn withdraw(&mut self, by: &Telemetry, signal: Signal) {
        self.cut_at(by.interval_start);
        self.cut_at(by.interval_end);
        let is_power = signal == Signal::PowerKw;
        for known in self.0.range_mut(by.interval_start..by.interval_end).map(|(_, row)| row) {
            if known.landed_at <= by.landed_at && !(is_power && known.has_final_power()) {
                *known.signal_mut(signal) = None;
                (known.coverage, known.stuck) =
                    if is_power { (0.0, false) } else { (known.coverage, known.stuck) };
            }
        }
    }

    fn cut_at(&mut self, time: Time) {
        if let Some((_, row)) =
            self.0.range_mut(..time).next_back().filter(|(_, row)| row.interval_end > time)
        {
            let rest = Telemetry { interval_start: time, ..row.clone() };
            row.interval_end = time;
            self.0.insert(time, rest);
        }
    }

    /// Visits the rows in order, each with the one before it.
    pub(super) fn revisit(&mut self, mut visit: impl FnMut(Option<&Telemetry>, &mut Telemetry)) {
        let mut previous = None;
        for row in self.0.values_mut() {
            visit(previous, row);
            previous = Some(&*row);
        }
    }
}

fn combine(known: Telemetry, new: Telemetry) -> Telemetry {
    // Only power is final. The other signals follow the usual rule.
    let settled =
        [&known, &new].into_iter().filter(|row| row.has_final_power()).max_by_key(|row| row.landed_at);
    let Some(&Telemetry { power_kw, coverage, landed_at, .. }) = settled else {
        return prevailing(known, new);
    };
    let without_power = |row| Telemetry { power_kw: None, ..row };
    let others = prevailing(without_power(known), without_power(new));
    let mut row = Telemetry { power_kw, coverage, landed_at, is_final: Some(true), stuck: false, ..others };
    set_impossible(&mut row, Signal::PowerKw, false);
    row
}

fn prevailing(known: Telemetry, new: Telemetry) -> Telemetry {
    if known.clock_doubtful != new.clock_doubtful {
        return if new.clock_doubtful { known } else { new };
    }
    let both_have_power = known.power_kw.is_some() && new.power_kw.is_some();
    let rank = |row: &Telemetry| (if both_have_power { row.coverage } else { 0.0 }, row.landed_at);
    let (mut winner, mut loser) = if rank(&new) >= rank(&known) { (new, known) } else { (known, new) };
    for signal in Signal::ALL {
        if winner.signal_mut(signal).is_some() {
            continue;
        }
        let value = *loser.signal_mut(signal);
        *winner.signal_mut(signal) = value;
        let impossible = value.is_none() && (is_impossible(&winner, signal) || is_impossible(&loser, signal));
        set_impossible(&mut winner, signal, impossible);
        if signal == Signal::PowerKw {
            winner.coverage = loser.coverage;
        }
    }
    winner
}
