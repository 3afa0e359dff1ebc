//! A lake with two small wind farms, and ways to feed it.

pub mod faulty_store;
pub mod gateway_queue;
pub mod used_lake;

use std::fmt::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_intake::Mapping;
use gatecast_jobs::broker::{BrokerError, Delivery, Message, Queue};
use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::heavy::{self, Task};
use gatecast_jobs::import::{Files, Import, Imported, Mode};
use gatecast_jobs::lake::{Filter, Lake, Row, TableDef, Time};
use gatecast_jobs::tables::{Actual, LatestForecast, Telemetry};
use gatecast_jobs::{Config, Job, Maintained, Report, Trigger};
use gatecast_wire::{Batch, BatchId, Point, Quality, Receipt, topics};

/// `hill` has the 2 MW turbines `h1` and `h2`; `dale` is its own 4 MW asset.
pub const CONFIG: &str = r#"
[lake]
uri = "lake"

[[market]]
id = "de"
timezone = "Europe/Berlin"
period_minutes = 15

[[site]]
id = "hill"
kind = "wind"
market = "de"
latitude = 52.1
longitude = 13.2
capacity_mw = 4.0
asset = [{ id = "h1" }, { id = "h2" }]

[[site]]
id = "dale"
kind = "wind"
market = "de"
latitude = 52.4
longitude = 13.0
capacity_mw = 4.0
"#;

/// [`CONFIG`] with gates at noon the day before and half an hour before delivery, and the portfolio `both`.
pub fn traded() -> String {
    let gates = r#"period_minutes = 15
gate = [{ name = "day-ahead", local_time = "12:00", days_before = 1 }, { name = "continuous", minutes_before = 30 }]"#;
    CONFIG.replace("period_minutes = 15", gates)
        + "[[portfolio]]\nid = \"both\"\nsites = [\"hill\", \"dale\"]\n"
}

/// Minutes after midnight UTC on 1 June 2026.
pub fn at(minutes: i64) -> Time {
    "2026-06-01T00:00:00Z".parse::<Time>().unwrap() + TimeDelta::minutes(minutes)
}

pub const DAY: i64 = 24 * 60;

pub fn point(asset_id: &str, signal: &str, value: f64) -> Point {
    let value = Some(value);
    Point {
        asset_id: asset_id.into(),
        signal: signal.into(),
        mean: value,
        min: value,
        max: value,
        last: value,
        coverage: 1.0,
        quality: Quality::Good,
    }
}

/// The 5-minute window that starts at `minute`.
pub fn batch_of(gateway_id: &str, minute: i64, points: Vec<Point>) -> Batch {
    let id = BatchId { gateway_id: gateway_id.into(), epoch: 7, sequence: 1_000_000 + minute / 5 };
    Batch {
        id,
        window_start: at(minute),
        window_end: at(minute + 5),
        clock_doubtful: false,
        points,
        gaps: Vec::new(),
    }
}

pub fn hill(minute: i64, h1_kw: f64, h2_kw: f64) -> Batch {
    batch_of("hill", minute, vec![point("h1", "power_kw", h1_kw), point("h2", "power_kw", h2_kw)])
}

/// About 1 MW a turbine, and never the same twice in a row.
pub fn hill_windows(minutes: std::ops::Range<i64>) -> Vec<Batch> {
    minutes
        .step_by(5)
        .map(|minute| {
            hill(minute, 1000.0 + minute.rem_euclid(7) as f64, 1000.0 - minute.rem_euclid(7) as f64)
        })
        .collect()
}

pub fn message(batch: &Batch) -> Message {
    Message { topic: topics::batch(&batch.id.gateway_id), payload: batch.encode().unwrap().into() }
}

#[derive(Default)]
pub struct TestQueue {
    pub messages: Vec<Message>,
    pub receipted: Vec<BatchId>,
}

impl TestQueue {
    pub fn of(batches: &[Batch]) -> Self {
        Self { messages: batches.iter().map(message).collect(), receipted: Vec::new() }
    }
}

impl Queue for TestQueue {
    fn take(&mut self, max_messages: usize, _max_bytes: u64) -> Result<Delivery, BrokerError> {
        let messages = self.messages.drain(..max_messages.min(self.messages.len())).collect();
        Ok(Delivery { messages, more: !self.messages.is_empty() })
    }

    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError> {
        for receipt in receipts {
            let id = |&(epoch, sequence): &(i64, i64)| BatchId {
                gateway_id: receipt.gateway_id.clone(),
                epoch,
                sequence,
            };
            self.receipted.extend(receipt.batches.iter().map(id));
        }
        Ok(())
    }

    fn wait(&mut self, _patience: Duration) -> Result<bool, BrokerError> {
        Ok(!self.messages.is_empty())
    }
}

pub struct Farm {
    pub folder: tempfile::TempDir,
    pub config: Config,
    pub lake: Lake,
}

impl Farm {
    pub fn new() -> Self {
        Self::with(CONFIG)
    }

    pub fn with(config: &str) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap(), config)
    }

    /// The same lake under another config.
    pub fn reconfigured(self, config: &str) -> Self {
        Self::in_folder(self.folder, config)
    }

    pub fn in_folder(folder: tempfile::TempDir, config: &str) -> Self {
        let path = folder.path().join("gatecast.toml");
        std::fs::write(&path, config).unwrap();
        let config = Config::load(path).unwrap();
        Self { lake: config.open_lake().unwrap(), config, folder }
    }

    pub fn job(&self, minute: i64) -> Job<'_> {
        self.lake.refresh();
        Job::new(&self.config, &self.lake, Clock::replaying(at(minute)))
    }

    pub fn try_run(&self, minute: i64, queue: &mut TestQueue) -> Report {
        gatecast_jobs::run(&self.job(minute), Some(queue), Trigger::AvailableNow).unwrap()
    }

    /// A run that must meet no problem.
    pub fn run(&self, minute: i64, batches: &[Batch]) -> Report {
        let report = self.try_run(minute, &mut TestQueue::of(batches));
        assert_eq!(report.problems, [""; 0]);
        report
    }

    pub fn rebuild(&self, minute: i64, table: &TableDef, from_minute: i64) -> gatecast_jobs::Result<()> {
        heavy::locally(
            &self.job(minute),
            Task::Rebuild { table: table.name.into(), from: at(from_minute) },
            || {},
        )
        .map(drop)
    }

    pub fn rows<R: Row>(&self) -> Vec<R> {
        self.lake.refresh();
        self.lake.table().unwrap().read(&Filter::ALL).unwrap()
    }

    pub fn telemetry(&self, asset_id: &str) -> Vec<Telemetry> {
        let mut rows: Vec<Telemetry> = self.rows();
        rows.retain(|row| &*row.asset_id == asset_id);
        rows.sort_by_key(|row| row.interval_start);
        rows
    }

    pub fn actuals(&self, site_id: &str) -> Vec<Actual> {
        let mut rows: Vec<Actual> = self.rows();
        rows.retain(|row| &*row.site_id == site_id);
        rows.sort_by_key(|row| row.delivery_start);
        rows
    }

    pub fn latest(&self, site_id: &str) -> Vec<LatestForecast> {
        let mut rows: Vec<LatestForecast> = self.rows();
        rows.retain(|row| &*row.site_id == site_id);
        rows.sort_by_key(|row| row.delivery_start);
        rows
    }

    pub fn table_folder<R: Row>(&self) -> PathBuf {
        self.folder.path().join("lake").join(R::TABLE.name)
    }

    pub fn import(
        &self,
        kind: fn(&Job, &Files) -> gatecast_jobs::Result<Import>,
        minute: i64,
        csv: &str,
    ) -> Imported {
        self.import_with_warnings(kind, minute, csv).files.remove(0)
    }

    pub fn import_with_warnings(
        &self,
        kind: fn(&Job, &Files) -> gatecast_jobs::Result<Import>,
        minute: i64,
        csv: &str,
    ) -> Import {
        let path = self.folder.path().join("import.csv");
        std::fs::write(&path, csv).unwrap();
        kind(
            &self.job(minute),
            &Files { paths: &[path], mapping: &Mapping::default(), mode: Mode::Once, progress: &|_| {} },
        )
        .unwrap()
    }

    /// One hourly run for each site, from `minute` to two days after.
    pub fn import_weather(&self, site_ids: &[&str], minute: i64, wind_ms: f64) {
        let mut csv = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
        for (site_id, hour) in site_ids.iter().flat_map(|id| (0..=48).map(move |hour| (id, hour))) {
            let (init, valid) = (at(minute).to_rfc3339(), at(minute + 60 * hour).to_rfc3339());
            writeln!(csv, "{site_id},test,{init},{init},{valid},{wind_ms}").unwrap();
        }
        self.import(gatecast_jobs::import::import_nwp, minute, &csv);
    }
}

/// A native telemetry file of `(asset, start minute, end minute, kW)`.
pub fn telemetry_csv<'a>(rows: impl IntoIterator<Item = (&'a str, i64, i64, f64)>) -> String {
    let line = |(asset_id, start, end, kw)| {
        format!("{asset_id},{},{},{kw}\n", at(start).to_rfc3339(), at(end).to_rfc3339())
    };
    std::iter::once("asset_id,interval_start,interval_end,power_kw\n".into())
        .chain(rows.into_iter().map(line))
        .collect()
}

/// `GATECAST_FAULT_SEEDS=0..1000` runs more schedules than the default.
pub fn fault_seeds() -> std::ops::Range<u64> {
    let seeds = std::env::var("GATECAST_FAULT_SEEDS").unwrap_or_else(|_| "0..8".into());
    let (first, past) = seeds.split_once("..").unwrap();
    first.parse().unwrap()..past.parse().unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-9, "found {found}, expected {expected}");
}

/// Files are aged by the true clock, so maintenance is run some days from now.
pub fn maintain_in(farm: &Farm, days: i64) -> Vec<Maintained> {
    let job = Job::new(&farm.config, &farm.lake, Clock::replaying(wall_time() + TimeDelta::days(days)));
    let done = gatecast_jobs::maintain(&job).unwrap();
    assert_eq!(job.outcome().problems, [""; 0]);
    done
}
