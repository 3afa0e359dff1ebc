//! `[lake]`, `[run]` and `[status]`.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_files::config::Problems;
use gatecast_lake::{Location, Row};
use serde::Deserialize;

use super::values::{Entry, Written, duration, duration_or_zero};
use crate::tables::revised::{Keyed, REPLACED, REVISED};
use crate::tables::{
    self, ImportedFile, Model, Outage, Override, ReferenceSites, SourceWeight, Token, Trade,
};

const DEFAULT_KEEP_HISTORY: TimeDelta = TimeDelta::days(1);
/// Vacuum cannot tell an orphan from a file that a write in progress has staged.
const LEAST_KEEP_HISTORY: TimeDelta = TimeDelta::hours(2);
/// The correction reads a day of output, and weather for longer.
const LEAST_RETENTION: TimeDelta = TimeDelta::days(7);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LakeEntry {
    uri: Option<String>,
    keep_history: Option<Written>,
    #[serde(default)]
    retention: BTreeMap<String, Written>,
    change_data_feed: Option<FeedTables>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "is of the wrong type; allowed: true or false, or a list of tables")]
enum FeedTables {
    All(bool),
    Named(Vec<String>),
}

impl LakeEntry {
    /// The tables that are to have a change data feed. `None` leaves each as it is, so that a command which is run
    /// with an older config cannot break a feed.
    pub(super) fn change_feeds(&self, problems: &mut Problems) -> Option<Vec<Keyed>> {
        let names = match self.change_data_feed.as_ref()? {
            FeedTables::All(true) => return Some(REVISED.into()),
            FeedTables::All(false) => return Some(Vec::new()),
            FeedTables::Named(names) => names,
        };
        let mut entry = Entry { problems, path: "lake".into() };
        let allowed = || REVISED.into_iter().chain(REPLACED);
        let find = |name: &String| {
            let found = tables::named(name).ok().and_then(|named| allowed().find(|(def, _)| *def == named));
            found.ok_or_else(|| {
                let allowed = Vec::from_iter(allowed().map(|(def, _)| def.name)).join(", ");
                format!("has {name:?}, which is not one table that gets revised; allowed: {allowed}")
            })
        };
        Some(names.iter().filter_map(|name| entry.read("change_data_feed", find(name))).collect())
    }

    pub(super) fn location(&self, folder: &Path, problems: &mut Problems) -> Location {
        let mut entry = Entry { problems, path: "lake".into() };
        let uri = entry.required("uri", self.uri.as_ref());
        let location = uri.and_then(|uri| entry.read("uri", Location::parse(uri, folder)));
        location.unwrap_or_else(|| Location::Folder(folder.to_owned()))
    }

    /// How long old versions are kept, and each table's rows.
    pub(super) fn history(&self, problems: &mut Problems) -> (Duration, BTreeMap<&'static str, TimeDelta>) {
        let mut entry = Entry { problems, path: "lake".into() };
        let at_least = |written: &Written, least: TimeDelta, spelt: &str| {
            written.duration().and_then(|duration| {
                if duration < least {
                    Err(format!("is too short; allowed: {spelt} or more"))
                } else {
                    Ok(duration)
                }
            })
        };
        let keep = self
            .keep_history
            .as_ref()
            .and_then(|keep| entry.read("keep_history", at_least(keep, LEAST_KEEP_HISTORY, "2h")));
        let mut retention = BTreeMap::new();
        for (name, keep) in &self.retention {
            let key = format!("retention.{name}");
            let table = entry.read(&key, tables::named(name).map_err(|error| error.to_string()));
            if table.is_some_and(|table| {
                [
                    Model::TABLE,
                    ReferenceSites::TABLE,
                    SourceWeight::TABLE,
                    Outage::TABLE,
                    Trade::TABLE,
                    Override::TABLE,
                    Token::TABLE,
                    ImportedFile::TABLE,
                ]
                .contains(&table)
            }) {
                entry.add(&key, "cannot have a retention, since its old rows may still be in force");
            }
            retention.extend(
                table.map(|table| table.name).zip(entry.read(&key, at_least(keep, LEAST_RETENTION, "7d"))),
            );
        }
        (keep.unwrap_or(DEFAULT_KEEP_HISTORY).to_std().unwrap_or_default(), retention)
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunSettings {
    pub(crate) client_id: String,
    #[serde(deserialize_with = "duration")]
    pub(crate) stale_after: TimeDelta,
    #[serde(deserialize_with = "duration")]
    pub(crate) max_lateness: TimeDelta,
    /// How long the forecast waits for the feeds.
    #[serde(deserialize_with = "duration_or_zero")]
    pub(crate) feed_wait: TimeDelta,
    /// How long a standby waits for a leader that has fallen silent.
    #[serde(deserialize_with = "duration")]
    pub(crate) takeover_after: TimeDelta,
    pub(crate) max_batches: usize,
    pub(crate) max_bytes: u64,
    pub(crate) max_files: usize,
    pub(crate) max_rows: usize,
}

impl Default for RunSettings {
    fn default() -> Self {
        Self {
            client_id: "gatecast-jobs".into(),
            stale_after: TimeDelta::minutes(15),
            max_lateness: TimeDelta::days(400),
            feed_wait: TimeDelta::seconds(2),
            takeover_after: TimeDelta::seconds(20),
            max_batches: 5000,
            max_bytes: 64 << 20,
            max_files: 1000,
            max_rows: 400_000,
        }
    }
}

impl RunSettings {
    pub(super) fn check(&self, problems: &mut Problems) {
        let mut entry = Entry { problems, path: "run".into() };
        entry.read(
            "client_id",
            gatecast_wire::topics::validate_id(&self.client_id)
                .map_err(|_| "allowed: 1 to 64 letters, digits, '-', '_' or '.'".into()),
        );
        if self.feed_wait > TimeDelta::minutes(1) {
            entry.add("feed_wait", "is too long; allowed: up to 1m");
        }
        if !(TimeDelta::seconds(1)..=TimeDelta::minutes(10)).contains(&self.takeover_after) {
            entry.add("takeover_after", "is out of range; allowed: 1s to 10m");
        }
        entry.within("max_batches", self.max_batches, 1..=1_000_000);
        entry.within("max_bytes", self.max_bytes, 1..=1 << 34);
        entry.within("max_files", self.max_files, 1..=1_000_000);
        entry.within("max_rows", self.max_rows, 1..=100_000_000);
    }
}

/// Past any of these, `status` exits 3.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StatusLimits {
    #[serde(deserialize_with = "duration")]
    pub(crate) max_telemetry_age: TimeDelta,
    #[serde(deserialize_with = "duration")]
    pub(crate) max_weather_age: TimeDelta,
    #[serde(deserialize_with = "duration")]
    pub(crate) max_forecast_age: TimeDelta,
    #[serde(deserialize_with = "duration")]
    pub(crate) max_run_duration: TimeDelta,
    #[serde(deserialize_with = "duration_or_zero")]
    pub(crate) min_gate_margin: TimeDelta,
    pub(crate) max_backlog_batches: u32,
}

impl Default for StatusLimits {
    fn default() -> Self {
        Self {
            max_telemetry_age: TimeDelta::minutes(30),
            max_weather_age: TimeDelta::hours(30),
            max_forecast_age: TimeDelta::minutes(15),
            max_run_duration: TimeDelta::minutes(4),
            min_gate_margin: TimeDelta::zero(),
            max_backlog_batches: 12,
        }
    }
}
