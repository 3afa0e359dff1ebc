//! A lake in which every table has been used, and ways to spoil its files.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gatecast_jobs::broker::Message;
use gatecast_jobs::heavy::{self, Task};
use gatecast_jobs::import::{Files, Import, Mode, import_nwp, import_outages, import_telemetry};
use gatecast_jobs::lake::{Filter, Span, TableDef};
use gatecast_jobs::repair::Repair;
use gatecast_jobs::schedule::{Request, export};
use gatecast_jobs::tables::LatestForecast;
use gatecast_jobs::{Job, tokens};
use gatecast_wire::{Batch, Gap, GapCause, topics};

use super::faulty_store::FaultyStore;
use super::gateway_queue::{GatewayQueue, heartbeat};
use super::*;

/// The minute of the last run.
pub const USED_UNTIL: i64 = 60;
/// `dale` is trained on this much.
const HISTORY_DAYS: i64 = 8;
/// `hill` can give this much, by its outage notice.
pub const HILL_AVAILABLE_MW: f64 = 1.5;

type Importer = fn(&Job, &Files) -> gatecast_jobs::Result<Import>;
const IMPORTS: [(&str, Importer); 5] = [
    ("history.csv", import_telemetry),
    ("old-weather.csv", import_nwp),
    ("weather.csv", import_nwp),
    ("outages.csv", import_outages),
    ("prices.csv", |job, files| gatecast_jobs::import::import_prices(job, files, None)),
];

pub fn config() -> String {
    traded() + "[[role]]\nid = \"desk\"\ntables = [\"gold/forecast_latest\"]\n"
}

fn wind_ms(minute: i64) -> f64 {
    let hours = minute as f64 / 60.0;
    8.0 + 3.0 * (hours / 7.0).sin() + (hours / 2.3).sin()
}

fn dale_kw(minute: i64) -> f64 {
    (2.2 * wind_ms(minute).powi(3)).min(3700.0) + minute.rem_euclid(11) as f64
}

fn weather_csv(site_ids: &[&str], inits: impl Iterator<Item = i64>) -> String {
    let mut csv = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for init in inits {
        for (site_id, valid) in
            site_ids.iter().flat_map(|id| (0..=48).map(move |hour| (id, init + 60 * hour)))
        {
            let [init, valid_at] = [init, valid].map(|minute| at(minute).to_rfc3339());
            writeln!(csv, "{site_id},test,{init},{init},{valid_at},{}", wind_ms(valid)).unwrap();
        }
    }
    csv
}

/// Both sites' batches of the windows that start in `minutes`.
pub fn batches(minutes: std::ops::Range<i64>) -> Vec<Batch> {
    let dale = |minute| batch_of("dale", minute, vec![point("dale", "power_kw", dale_kw(minute))]);
    let mut all: Vec<_> = minutes.clone().step_by(5).map(dale).chain(hill_windows(minutes)).collect();
    for batch in all.iter_mut().filter(|batch| batch.window_start == at(0)) {
        batch.gaps.push(Gap { cause: GapCause::NotRunning, sequences: None, span: Some((at(-9), at(-4))) });
    }
    all
}

/// What the gateways send for the windows that start in `minutes`.
pub fn delivery(minutes: std::ops::Range<i64>) -> TestQueue {
    let mut queue = TestQueue::of(&batches(minutes.clone()));
    queue.messages.extend(GatewayQueue::of(&["dale", "hill"].map(|id| heartbeat(id, minutes.end))).messages);
    queue
}

fn build() -> Farm {
    let farm = Farm::with(&config());
    let hours =
        (-HISTORY_DAYS * 24..0).map(|hour| ("dale", 60 * hour, 60 * hour + 60, dale_kw(60 * hour + 30)));
    let outage = format!(
        "hill,{},{},{HILL_AVAILABLE_MW},{}",
        at(120).to_rfc3339(),
        at(600).to_rfc3339(),
        at(0).to_rfc3339()
    );
    let texts = [
        telemetry_csv(hours),
        weather_csv(&["dale"], (-HISTORY_DAYS..0).map(|day| day * DAY)),
        weather_csv(&["dale", "hill"], std::iter::once(0)),
        format!("site_id,start,end,available_mw,known_at\n{outage}\n"),
        format!("delivery_start,delivery_end,day_ahead_price\n{:?},{:?},50\n", at(0), at(DAY)),
    ];
    for ((name, _), text) in IMPORTS.iter().zip(texts) {
        std::fs::write(farm.folder.path().join(name), text).unwrap();
    }
    assert_eq!(farm.import_all(0), IMPORTS.len());
    assert!(farm.train(0).trained.iter().any(|one| one.is_new && &*one.subject_id == "dale"));
    for minute in (5..=USED_UNTIL).step_by(5) {
        let mut queue = delivery(minute - 5..minute);
        queue.messages.push(Message { topic: topics::batch("hill"), payload: "not a batch".into() });
        assert_eq!(farm.try_run(minute, &mut queue).problems, [""; 0]);
    }
    farm.export(USED_UNTIL).unwrap();
    // It has no battery, trades, feeds, alerts or backfill, so nothing else makes these tables.
    farm.lake.table::<gatecast_jobs::tables::PastRunRequest>().unwrap();
    farm.lake.table::<gatecast_jobs::tables::Trade>().unwrap();
    farm.lake.table::<gatecast_jobs::tables::FeedState>().unwrap();
    farm.lake.table::<gatecast_jobs::tables::JobState>().unwrap();
    farm.lake.table::<gatecast_jobs::tables::AlertEvent>().unwrap();
    farm.lake.table::<gatecast_jobs::tables::BatteryPlan>().unwrap();
    for name in ["kept", "revoked"] {
        tokens::create(&farm.job(USED_UNTIL), name, "desk", None).unwrap();
    }
    tokens::revoke(&farm.job(USED_UNTIL), "revoked").unwrap();
    gatecast_jobs::broker::resend::ask(&farm.job(USED_UNTIL), &["hill"], Span::new(at(0), at(5))).unwrap();
    farm
}

/// Every file below the folder, in order.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// A lake's files, by their paths below its folder.
pub struct Stored(Vec<(PathBuf, Vec<u8>)>);

impl Stored {
    pub fn of(farm: &Farm) -> Self {
        let root = farm.folder.path();
        let stored = |path: PathBuf| (path.strip_prefix(root).unwrap().into(), std::fs::read(&path).unwrap());
        Self(files_below(root).into_iter().map(stored).collect())
    }

    pub fn farm(&self) -> Farm {
        let folder = tempfile::tempdir().unwrap();
        for (path, bytes) in &self.0 {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, bytes).unwrap();
        }
        Farm::in_folder(folder, &config())
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|(_, stored)| stored == bytes)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Farm {
    /// A copy of one lake, in which `dale` is trained and `hill` has an outage ahead.
    pub fn used() -> Self {
        static USED: OnceLock<Stored> = OnceLock::new();
        USED.get_or_init(|| Stored::of(&build())).farm()
    }

    /// As the first release leaves a lake, and as the logs are in a bucket.
    pub fn without_copies(self) -> Self {
        for def in gatecast_jobs::tables::ALL {
            std::fs::remove_dir_all(self.path_of(def).join("_copies")).ok();
        }
        self
    }

    pub fn denying(self, file: &Path) -> Self {
        let denied = Some(file.strip_prefix(self.folder.path()).unwrap().to_str().unwrap().into());
        let lake = self.lake.wrap_store(|inner| Arc::new(FaultyStore { denied, ..FaultyStore::calm(inner) }));
        Self { lake, ..self }
    }

    pub fn allowing_all(self) -> Self {
        self.reconfigured(&config())
    }

    pub fn path_of(&self, def: &TableDef) -> PathBuf {
        self.folder.path().join("lake").join(def.name)
    }

    /// The live data files, oldest rows first.
    pub fn data_files(&self, def: &'static TableDef) -> Vec<PathBuf> {
        self.lake.refresh();
        let files = self.lake.snapshot(def).unwrap().stored_files(&Filter::ALL);
        files.iter().map(|file| self.path_of(def).join(file.path())).collect()
    }

    pub fn last_commit(&self, def: &TableDef) -> PathBuf {
        let mut log = files_below(&self.path_of(def).join("_delta_log"));
        log.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        log.pop().unwrap()
    }

    /// Imports the lake's own input files, and returns how many were not passed over.
    pub fn import_all(&self, minute: i64) -> usize {
        let lands = |(name, import): &(&str, Importer)| {
            let paths = [self.folder.path().join(name)];
            let files =
                Files { paths: &paths, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
            import(&self.job(minute), &files).unwrap().files[0].summary.is_some()
        };
        IMPORTS.iter().filter(|import| lands(import)).count()
    }

    pub fn import_new_weather(&self, minute: i64) {
        self.import(import_nwp, minute, &weather_csv(&["dale", "hill"], std::iter::once(minute)));
    }

    pub fn train(&self, minute: i64) -> heavy::Outcome {
        let job = self.job(minute);
        let outcome = heavy::locally(&job, Task::Train, || {}).unwrap();
        assert_eq!(job.outcome().problems, [""; 0]);
        outcome
    }

    pub fn export(&self, minute: i64) -> gatecast_jobs::Result<gatecast_jobs::schedule::Schedule> {
        let (portfolio, day, quantile) =
            (&self.config.portfolios()[0], "2026-06-02".parse().unwrap(), "q50".parse().unwrap());
        let request = Request { portfolio, day, quantile, format: "csv", force: false, dry_run: false };
        export(&self.job(minute), &request, |_| Ok(())).map(|(schedule, ())| schedule)
    }

    /// A repair that must meet no problem.
    pub fn repair(&self, minute: i64, dry_run: bool) -> Repair {
        let job = self.job(minute);
        let done = gatecast_jobs::repair::repair(&job, dry_run).unwrap();
        assert_eq!(job.outcome().problems, [""; 0], "{done:#?}");
        done
    }

    /// The alerts about the lake's files, one a line.
    pub fn lake_alerts(&self, minute: i64) -> String {
        let alerts = gatecast_jobs::status::status_after_survey(&self.job(minute)).unwrap().alerts;
        let of_lake = alerts.iter().filter(|alert| alert.name.starts_with("lake_"));
        of_lake.map(|alert| format!("{} {}: {}\n", alert.name, alert.subject, alert.message)).collect()
    }

    /// Both sites' rows, less what differs between two runs on the same data.
    pub fn curves(&self) -> Vec<LatestForecast> {
        let mut rows = [self.latest("dale"), self.latest("hill")].concat();
        for row in &mut rows {
            (row.run_id, row.produced_at, row.stale_after, row.unreadable_inputs) =
                ("".into(), at(0), at(0), None);
        }
        rows
    }

    /// Whether a reader that is not ours finds every file that we do.
    pub fn opens_in_the_library(&self, def: &'static TableDef) -> bool {
        let opening = deltalake::open_table(url::Url::from_directory_path(self.path_of(def)).unwrap());
        let table = tokio::runtime::Runtime::new().unwrap().block_on(opening);
        let mut ours = self.data_files(def);
        ours.sort();
        table.is_ok_and(|table| {
            let files = table.snapshot().unwrap().log_data();
            let mut theirs: Vec<_> = files.iter().map(|file| self.path_of(def).join(&*file.path())).collect();
            theirs.sort();
            theirs == ours && ours.iter().all(|path| path.exists())
        })
    }
}

/// Cuts the file to half its length.
pub fn cut(path: &Path) {
    let bytes = std::fs::read(path).unwrap();
    std::fs::write(path, &bytes[..bytes.len() / 2]).unwrap();
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// The next window's run.
pub fn next_run(farm: &Farm) -> gatecast_jobs::Report {
    farm.try_run(USED_UNTIL + 5, &mut delivery(USED_UNTIL..USED_UNTIL + 5))
}
