//! What arrived, unchanged.

use gatecast_lake::{Blob, Text, Time, table};
use sha2::{Digest, Sha256};

table! {
    /// One signal of one asset over one interval, as a gateway, a feed or an import delivered it.
    Reading in "bronze/telemetry", key asset_id, time interval_start..interval_end, followed true {
        /// The turbine or inverter; or the site, for its grid meter, set point and mast.
        asset_id: Text,
        /// What was measured, with its unit, such as power_kw. A feed's counter_kwh, and names that end in .sample, are readings at one moment, from which its intervals are made.
        signal: Text,
        /// Start of the interval.
        interval_start: Time,
        /// End of the interval, excluded.
        interval_end: Time,
        /// Time-weighted mean; a vector mean for directions. Null when nothing usable was read.
        mean: Option<f64>,
        /// Lowest value. Null for imports.
        min: Option<f64>,
        /// Highest value. Null for imports.
        max: Option<f64>,
        /// Last value. Null for imports.
        last: Option<f64>,
        /// Share of the interval with a usable value, 0 to 1.
        coverage: f64,
        /// good, or the main reason why coverage is below 1. With withdrawn, a feed takes back its earlier value, and this one holds even if it is null.
        quality: Text,
        /// The gateway distrusted its clock.
        clock_doubtful: bool,
        /// The gateway's id, the imported file's name, feed:ID/FILE, feed:ID/PARTITION, or http:TOKEN.
        origin: Text,
        /// The gateway's spool epoch. Null for imports.
        spool_epoch: Option<i64>,
        /// The batch's sequence number, the line of the file, or the Kafka offset.
        sequence: i64,
        /// When it was written here.
        landed_at: Time,
        /// True for a settlement meter's power, imported with --final. Otherwise null.
        is_final: Option<bool>,
    }
}

table! {
    /// One notice of an outage or export limit. Of the notices with one outage_id and asset, the last known is in force.
    Outage in "bronze/outages", key site_id, time known_at..known_at, followed false, copied true {
        /// The site.
        site_id: Text,
        /// The asset, or null for the whole site.
        asset_id: Option<Text>,
        /// Shared by a notice and those that amend or cancel it.
        outage_id: Text,
        /// outage, or limit for a cap on export.
        kind: Text,
        /// When it begins.
        start_at: Time,
        /// When it ends, excluded. 2200-01-01T00:00:00Z stands for until further notice.
        end_at: Time,
        /// What the asset or site can still export meanwhile.
        available_mw: f64,
        /// This notice withdraws the outage.
        cancelled: bool,
        /// When the notice became known.
        known_at: Time,
        /// The imported file's name, or `entered:` and who entered it.
        origin: Text,
        /// When it was written here.
        landed_at: Time,
    }
}

table! {
    /// A message or a line that could not be used, kept whole.
    Rejected in "bronze/rejected", key origin, time landed_at..landed_at, followed false {
        /// The MQTT topic, or the file or feed as in bronze/telemetry.
        origin: Text,
        /// The line of the file, or the Kafka offset. Null for MQTT messages, a query's rows and whole files.
        line: Option<i64>,
        /// Why it could not be used.
        reason: Text,
        /// The message or the line. Null for a whole file, which stays in its folder.
        payload: Option<Blob>,
        /// SHA-256 of the payload, by which a message that is sent again is kept once.
        sha256: Text,
        /// When it was written here.
        landed_at: Time,
    }
}

table! {
    /// A gateway's or feed's notice of data that will never arrive.
    Gap in "bronze/gaps", key gateway_id, time landed_at..landed_at, followed false {
        /// The gateway, or feed:ID.
        gateway_id: Text,
        /// Start of the lost time, if known.
        gap_start: Option<Time>,
        /// End of the lost time, if known.
        gap_end: Option<Time>,
        /// What happened.
        reason: Text,
        /// Spool epoch of the batch that carried the notice. 0 for a feed.
        spool_epoch: i64,
        /// Sequence number of that batch. 0 for a feed.
        sequence: i64,
        /// When it was written here.
        landed_at: Time,
    }
}

impl Rejected {
    pub(crate) fn new(
        origin: &str,
        line: Option<i64>,
        reason: &str,
        payload: &[u8],
        landed_at: Time,
    ) -> Self {
        Self {
            origin: origin.into(),
            line,
            reason: reason.into(),
            payload: Some(payload.into()),
            sha256: format!("{:x}", Sha256::digest(payload)).into(),
            landed_at,
        }
    }
}

impl Reading {
    pub(crate) const WITHDRAWN: &str = "withdrawn";

    pub(crate) fn withdraws(&self) -> bool {
        *self.quality == *Self::WITHDRAWN
    }
}

impl Outage {
    /// Whether it is about the row's period or a later one, and came too late for the row's vintage.
    pub fn is_news_to(&self, row: &super::Forecast) -> bool {
        let came_later = self.known_at > row.issued_at || !row.replayed && self.landed_at > row.produced_at;
        came_later && self.end_at > row.delivery_start
    }
}
