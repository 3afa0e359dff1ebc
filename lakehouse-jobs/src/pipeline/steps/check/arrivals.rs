//! Bronze's readings, one signal a row, gathered into rows of silver.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use gatecast_lake::{ByText, Filter, Table, Text};
use gatecast_wire::signals::Signal;

use super::{TOO_LATE, UNKNOWN_ASSET, WRONG_GATEWAY, flags};
use crate::config::Asset;
use crate::pipeline::steps::Rule;
use crate::tables::{Reading, Telemetry};
use crate::{Config, Result};

/// A window that closes this long after it landed has the wrong time, whatever its gateway believes.
const CLOCK_TOLERANCE: TimeDelta = TimeDelta::minutes(10);

/// The signals of one asset and interval that came in one batch or line.
pub(super) struct Arrival {
    pub(super) row: Telemetry,
    pub(super) sequence: i64,
    /// The signals whose earlier values it takes back.
    pub(super) withdrawn: Vec<Signal>,
}

pub(super) struct Arrivals<'a> {
    config: &'a Config,
    max_lateness: Option<TimeDelta>,
    pub(super) by_asset: ByText<(Asset<'a>, Vec<Arrival>)>,
    /// How many readings each rule left in bronze.
    pub(super) held_back: BTreeMap<Rule, usize>,
    unknown_assets: BTreeSet<Text>,
}

impl<'a> Arrivals<'a> {
    pub(super) fn read<'f>(
        config: &'a Config,
        max_lateness: Option<TimeDelta>,
        bronze: &Table<Reading>,
        filters: impl IntoIterator<Item = Filter<'f>>,
    ) -> Result<Self> {
        let none = || Self {
            config,
            max_lateness,
            by_asset: ByText::default(),
            held_back: BTreeMap::new(),
            unknown_assets: BTreeSet::new(),
        };
        let mut all = none();
        for filter in filters {
            for part in bronze.fold(&filter, &["min", "max", "last"], none, Self::add)? {
                all.extend(part);
            }
        }
        if !all.unknown_assets.is_empty() {
            let (count, some) =
                (all.unknown_assets.len(), Vec::from_iter(all.unknown_assets.iter().take(10)));
            tracing::warn!("{count} assets that no site lists stay in bronze, among them {some:?}");
        }
        Ok(all)
    }

    fn extend(&mut self, later: Self) {
        self.by_asset.reserve(later.by_asset.len());
        for (id, (asset, arrivals)) in later.by_asset {
            match self.by_asset.entry(id) {
                Entry::Occupied(known) => known.into_mut().1.extend(arrivals),
                Entry::Vacant(place) => drop(place.insert((asset, arrivals))),
            }
        }
        self.unknown_assets.extend(later.unknown_assets);
        for (rule, readings) in later.held_back {
            *self.held_back.entry(rule).or_default() += readings;
        }
    }

    fn add(&mut self, reading: Reading) {
        if let Err(rule) = self.admit(&reading) {
            *self.held_back.entry(rule).or_default() += 1;
            self.unknown_assets.extend((rule == UNKNOWN_ASSET).then_some(reading.asset_id));
        }
    }

    fn admit(&mut self, reading: &Reading) -> Result<(), Rule> {
        let Some(signal) = Signal::named(&reading.signal) else {
            return Ok(());
        };
        let (asset, arrivals) = match self.by_asset.get_mut(&reading.asset_id) {
            Some(known) => known,
            None => {
                let asset = self.config.asset(&reading.asset_id).ok_or(UNKNOWN_ASSET)?;
                self.by_asset.entry(reading.asset_id.clone()).or_insert((asset, Vec::with_capacity(1)))
            }
        };
        let same_origin = |last: &Arrival| {
            (last.sequence, last.row.landed_at, last.row.interval_start)
                == (reading.sequence, reading.landed_at, reading.interval_start)
        };
        if !arrivals.last().is_some_and(same_origin) {
            let mut row = Telemetry::empty(reading, asset.site.id.clone());
            if reading.spool_epoch.is_some() {
                let lateness = reading.landed_at - reading.interval_end;
                if !asset.site.is_fed_by(&reading.origin) {
                    return Err(WRONG_GATEWAY);
                }
                if self.max_lateness.is_some_and(|limit| lateness > limit) {
                    return Err(TOO_LATE);
                }
                row.clock_doubtful = reading.clock_doubtful || lateness < -CLOCK_TOLERANCE;
            }
            arrivals.push(Arrival { row, sequence: reading.sequence, withdrawn: Vec::new() });
        }
        if let Some(arrival) = arrivals.last_mut().filter(|_| reading.withdraws()) {
            arrival.withdrawn.push(signal);
        }
        if let (Some(arrival), Some(value)) = (arrivals.last_mut(), reading.mean) {
            flags::record(&mut arrival.row, signal, value, reading, self.config.plausible(*asset, signal));
        }
        Ok(())
    }
}
