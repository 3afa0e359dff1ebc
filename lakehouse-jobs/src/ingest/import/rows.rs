//! The readers' records as rows of bronze.

use gatecast_intake::{self as intake, Measurement, Signal};
use gatecast_lake::{Text, Time};
use gatecast_wire::Quality;

use crate::Config;
use crate::tables::{Outage, Reading};

/// Where a record came from.
pub(crate) struct Origin {
    pub(crate) name: Text,
    pub(crate) landed_at: Time,
}

/// The texts that all readings share.
pub(crate) struct Readings {
    signals: [Text; Signal::COUNT],
    good: Text,
    no_data: Text,
    is_final: bool,
}

impl Readings {
    pub(crate) fn new(is_final: bool) -> Self {
        let (good, no_data) = (Quality::Good.as_str().into(), Quality::NoData.as_str().into());
        Self { signals: Signal::ALL.map(|signal| signal.name().into()), good, no_data, is_final }
    }

    pub(crate) fn add(&self, record: &Measurement, origin: &Origin, rows: &mut Vec<Reading>) {
        let signals = Signal::ALL.into_iter().map(|signal| (signal, record.values[signal]));
        // Power gets a row even when empty, so that silver shows the gap.
        let present = signals
            .filter(|(signal, mean)| (*signal == Signal::PowerKw && record.states_power) || mean.is_some());
        rows.extend(present.map(|(signal, mean)| Reading {
            asset_id: record.asset_id.clone(),
            signal: self.signals[signal.index()].clone(),
            interval_start: record.interval_start,
            interval_end: record.interval_end,
            mean,
            min: None,
            max: None,
            last: None,
            coverage: if mean.is_some() { record.coverage } else { 0.0 },
            quality: if mean.is_some() && record.coverage >= 1.0 {
                self.good.clone()
            } else {
                self.no_data.clone()
            },
            clock_doubtful: false,
            origin: origin.name.clone(),
            spool_epoch: None,
            sequence: record.line.cast_signed(),
            landed_at: origin.landed_at,
            is_final: (self.is_final && signal == Signal::PowerKw && mean.is_some()).then_some(true),
        }));
    }
}

pub(super) fn outage_row(config: &Config, record: intake::Outage, origin: &Origin) -> Option<Outage> {
    let asset = record.asset_id.as_ref().and_then(|id| config.asset(id));
    Some(Outage {
        site_id: asset.map(|asset| asset.site.id.clone()).or(record.site_id)?,
        // The site's own id stands for all of it.
        asset_id: record.asset_id.filter(|_| asset.is_some_and(|asset| asset.index.is_some())),
        outage_id: record.outage_id.into(),
        kind: record.kind.as_str().into(),
        start_at: record.start,
        end_at: record.end,
        available_mw: record.available_mw,
        cancelled: record.cancelled,
        known_at: record.known_at,
        origin: origin.name.clone(),
        landed_at: origin.landed_at,
    })
}
