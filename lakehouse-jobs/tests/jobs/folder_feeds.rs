//! A drop folder, drained by runs.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::{Filter, Row};
use gatecast_jobs::status::status;
use gatecast_jobs::tables::{Reading, Rejected};
use gatecast_jobs::{Config, Job, Report, Trigger};
use object_store::memory::InMemory;
use rand::prelude::*;

use crate::support::faulty_store::FaultyStore;
use crate::support::*;

const FEED: &str = "[[feed]]\nid = 'drop'\nkind = 'folder'\ndir = 'drop'\n";
const NOW: i64 = 120;

/// `more` goes on in the feed's table. No machine is so slow that a forecast goes out without the feed.
fn config(more: &str) -> String {
    format!("{CONFIG}[run]\nfeed_wait = '1m'\n{FEED}{more}")
}

fn farm(more: &str) -> Farm {
    let farm = Farm::with(&config(more));
    fs::create_dir(farm.folder.path().join("drop")).unwrap();
    farm
}

fn path(farm: &Farm, name: &str) -> PathBuf {
    farm.folder.path().join("drop").join(name)
}

fn append(farm: &Farm, name: &str, text: &str) {
    File::options()
        .create(true)
        .append(true)
        .open(path(farm, name))
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

/// As if nothing had written to it for an hour.
fn settle(farm: &Farm, name: &str) {
    let file = File::options().write(true).open(path(farm, name)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
}

/// Readings landed, and rows or files rejected.
fn counts(report: &Report) -> (usize, usize) {
    report.feeds.get("drop").map_or((0, 0), |counts| (counts.readings_landed, counts.rejected))
}

fn run(farm: &Farm) -> (usize, usize) {
    counts(&farm.run(NOW, &[]))
}

fn power(farm: &Farm, asset_id: &str) -> Vec<f64> {
    farm.telemetry(asset_id).iter().filter_map(|row| row.power_kw).collect()
}

fn dale(kw: &[f64]) -> String {
    telemetry_csv((0..).step_by(5).zip(kw).map(|(minute, kw)| ("dale", minute, minute + 5, *kw)))
}

#[test]
fn a_file_that_is_half_written_grows_or_is_rewritten_lands_each_value_once() {
    let (farm, text) = (farm(""), dale(&[1000.0, 1100.0, 1234.0, 1300.0]));
    let cut = text.find("34\n").unwrap();
    append(&farm, "day.csv", &text[..cut]);
    append(&farm, "next.csv.part", &dale(&[5.0]));
    assert_eq!((run(&farm), power(&farm, "dale")), ((2, 0), vec![1000.0, 1100.0]));
    append(&farm, "day.csv", text[cut..].trim_end());
    assert_eq!(run(&farm), (1, 0));
    settle(&farm, "day.csv");
    assert_eq!(run(&farm), (1, 0), "a last line with no end counts once the file has settled");

    fs::write(path(&farm, "day.csv"), dale(&[1000.0, 900.0, 1234.0, 1300.0])).unwrap();
    assert_eq!((run(&farm), power(&farm, "dale")[1]), ((1, 0), 900.0));
    append(&farm, "correction.csv", &dale(&[700.0]));
    assert_eq!(run(&farm), (1, 0));
    append(&farm, "day.csv", &telemetry_csv([("dale", 20, 25, 1400.0)]));
    assert_eq!((run(&farm), power(&farm, "dale")), ((1, 0), vec![700.0, 900.0, 1234.0, 1300.0, 1400.0]));
    fs::rename(path(&farm, "correction.csv"), path(&farm, "renamed.csv")).unwrap();
    assert_eq!((run(&farm), farm.rows::<Reading>().len()), ((0, 0), 7));
}

#[test]
fn bad_files_block_no_other_and_are_reported_once() {
    let farm = farm("max_records = 100");
    for number in 0..352 {
        append(
            &farm,
            &format!("{number}.csv"),
            &telemetry_csv([("dale", -5 * number, 5 - 5 * number, 1000.0 + number as f64)]),
        );
    }
    for (name, text) in [
        ("empty.csv", ""),
        ("header.csv", &*telemetry_csv([])),
        ("notes.txt", "Call the owner\n"),
        ("cut.json", "[{\"a\": "),
    ] {
        append(&farm, name, text);
    }
    append(&farm, "unknown.csv", &telemetry_csv([("h1", 0, 5, 500.0), ("h3", 0, 5, 600.0)]));
    assert_eq!(run(&farm), (353, 4));
    settle(&farm, "cut.json");
    assert_eq!((run(&farm), run(&farm)), ((0, 1), (0, 0)));
    let rejected =
        Vec::from_iter(farm.rows::<Rejected>().iter().map(|row| format!("{} {}", row.origin, row.reason)))
            .join("\n");
    assert_has(
        &rejected,
        &[
            "feed:drop/empty.csv",
            "no rows below the header",
            "feed:drop/notes.txt",
            "not completely written",
            "\"h3\"",
        ],
    );
    let status = status(&farm.job(NOW)).unwrap();
    assert_eq!((status.feeds[0].lag_seconds, status.feeds[0].is_failing), (Some((NOW - 5) * 60), false));
    assert_has(status.feeds[0].last_rejection.as_ref().unwrap(), &["cut.json"]);

    let farm = farm.reconfigured(&config("").replace(r#"{ id = "h2" }"#, r#"{ id = "h2" }, { id = "h3" }"#));
    assert_eq!(
        (run(&farm), power(&farm, "h3")),
        ((1, 0), vec![600.0]),
        "an asset that is added gets its rejected rows"
    );
}

#[test]
fn files_that_have_landed_are_not_read_again_and_an_old_one_that_is_moved_in_is() {
    let farm = farm("");
    append(&farm, "a.csv", &dale(&[1000.0]));
    append(&farm, "../old.csv", &telemetry_csv([("h1", 0, 5, 500.0)]));
    settle(&farm, "../old.csv");
    append(&farm, "bad.csv", "nothing\n");
    assert_eq!(run(&farm), (1, 1));
    // A file that was read again would be rejected again, and a position that moved would be a commit.
    fs::remove_dir_all(farm.table_folder::<Rejected>()).unwrap();
    let version = || farm.job(NOW).lake().snapshot(Reading::TABLE).unwrap().version();
    let before = version();
    assert_eq!((run(&farm), version()), ((0, 0), before));
    fs::rename(path(&farm, "../old.csv"), path(&farm, "0.csv")).unwrap();
    assert_eq!(run(&farm), (1, 0));
}

#[test]
fn a_file_larger_than_a_micro_batch_lands_whole_or_not_at_all() {
    let (farm, kw) = (farm("max_records = 4"), Vec::from_iter((0..18).map(|n| 1000.0 + f64::from(n))));
    append(&farm, "watts.csv", &dale(&Vec::from_iter(kw.iter().map(|kw| kw * 1e3))));
    assert_eq!(run(&farm), (0, 1));
    append(&farm, "large.csv", &dale(&kw));
    assert_eq!((run(&farm), power(&farm, "dale")), ((18, 0), kw));
}

#[test]
fn counters_and_samples_go_on_from_run_to_run() {
    let profile =
        |keys: &str| format!("profile = 'p'\n[[import_profile]]\nid = 'p'\nasset = 'dale'\n{keys}\n");
    let drop_each = |farm: &Farm, header: &str, rows: &[(i64, &str)]| {
        for (minute, cells) in rows {
            append(
                farm,
                &format!("{minute}.csv"),
                &format!("time,{header}\n{},{cells}\n", at(*minute).to_rfc3339()),
            );
            run(farm);
        }
    };
    let counted = farm(&profile(""));
    drop_each(
        &counted,
        "counter_kwh",
        &[(0, "100"), (10, "200"), (20, "5"), (30, "440"), (50, "600"), (40, "500")],
    );
    assert_eq!(power(&counted, "dale"), [600.0, 720.0, 720.0, 360.0, 600.0]);

    let sampled = farm(&profile("hold = '15m'"));
    drop_each(
        &sampled,
        "power_kw,quality",
        &[(0, "1000,Good"), (4, "2000,Good"), (7, "0,Bad"), (9, "500,Good"), (17, "0,Good")],
    );
    let rows = sampled.telemetry("dale");
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| (row.power_kw.unwrap(), row.coverage))),
        [(1200.0, 1.0), (1500.0, 0.6), (500.0, 1.0)]
    );
}

#[test]
fn a_value_that_turns_out_bad_is_taken_back_and_a_counters_jitter_is_no_power() {
    let with =
        |keys: &str| farm(&format!("profile = 'p'\n[[import_profile]]\nid = 'p'\nasset = 'dale'\n{keys}\n"));
    let drop_file = |farm: &Farm, name: &str, header: &str, rows: &[(i64, &str)]| {
        let row = |(second, cells): &(i64, &str)| {
            format!("{},{cells}\n", (at(0) + chrono::TimeDelta::seconds(*second)).to_rfc3339())
        };
        fs::write(path(farm, name), format!("time,{header}\n{}", String::from_iter(rows.iter().map(row))))
            .unwrap();
        run(farm)
    };
    let sampled = with("hold = '30m'");
    drop_file(&sampled, "a.csv", "power_kw,quality", &[(0, "1000,Good"), (1200, "900,Good")]);
    assert_eq!(power(&sampled, "dale"), [1000.0; 4]);
    drop_file(&sampled, "b.csv", "power_kw,quality", &[(300, ",Bad")]);
    assert_eq!(power(&sampled, "dale"), [1000.0]);
    assert_eq!(drop_file(&sampled, "c.csv", "power_kw,quality", &[(1500, "0,0"), (1800, "0,24")]), (0, 1));

    let rewritten = with("stamp = 'start'");
    for (quality, left) in [("Good", 3), ("Bad", 2), ("Bad", 2), ("Good", 3)] {
        drop_file(
            &rewritten,
            "a.csv",
            "power_kw,quality",
            &[(0, "700,Good"), (300, &format!("800,{quality}")), (600, "900,Good")],
        );
        assert_eq!(power(&rewritten, "dale").len(), left);
    }

    let counted = with("");
    drop_file(&counted, "a.csv", "counter_kwh", &[(27, "1000"), (333, "1051"), (627, "1100"), (933, "1151")]);
    assert_eq!(Vec::from_iter(power(&counted, "dale").iter().map(|kw| kw.round())), [600.0; 3]);
    let dropout = Vec::from_iter((3..12).map(|index| (600 * index, "0")));
    drop_file(&counted, "b.csv", "counter_kwh", &dropout);
    assert_eq!(power(&counted, "dale").len(), 3 + 8);
    drop_file(&counted, "c.csv", "counter_kwh", &[(7200, "2200")]);
    assert_eq!(power(&counted, "dale").len(), 3);
}

#[test]
fn a_file_that_overlaps_another_and_grows_does_not_undo_a_correction() {
    let farm = farm("");
    for (name, kw) in [
        ("1.csv", &[500.0, 501.0][..]),
        ("2.csv", &[500.0, 501.0, 502.0]),
        ("fix.csv", &[500.0, 999.0]),
        ("2.csv", &[500.0, 501.0, 502.0, 503.0]),
    ] {
        fs::write(path(&farm, name), dale(kw)).unwrap();
        run(&farm);
    }
    assert_eq!(power(&farm, "dale"), [500.0, 999.0, 502.0, 503.0]);
}

#[test]
fn a_feed_that_hangs_or_is_gone_holds_up_neither_the_forecast_nor_another_feed() {
    // It accepts connections, and says nothing.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let others = format!(
        "[[feed]]\nid = 'gone'\nkind = 'folder'\ndir = 'nowhere'\n\
         [[feed]]\nid = 'hung'\nkind = 'kafka'\nbrokers = ['{}']\ntopic = 't'\ntls = false\ntimeout = '10m'\n",
        silent.local_addr().unwrap()
    );
    let farm = farm("").reconfigured(&config(&others).replace("'1m'", "'0s'"));
    farm.import_weather(&["hill", "dale"], 0, 8.0);
    append(&farm, "a.csv", &telemetry_csv([("dale", NOW - 5, NOW, 1000.0)]));
    let report = std::thread::scope(|scope| {
        let running = scope.spawn(|| farm.try_run(NOW, &mut TestQueue::default()));
        let is_corrected = || {
            let rows = farm
                .config
                .open_lake()
                .unwrap()
                .read_only()
                .rows::<gatecast_jobs::tables::LatestForecast>(&Filter::ALL);
            rows.is_ok_and(|rows| rows.iter().any(|row| &*row.basis == "corrected"))
        };
        while !is_corrected() {
            assert!(!running.is_finished());
            std::thread::sleep(Duration::from_millis(50));
        }
        drop(silent);
        running.join().unwrap()
    });
    assert_has(&report.problems.join("\n"), &["feed gone: cannot read", "feed hung: cannot connect"]);
    let alerts = status(&farm.job(NOW)).unwrap().alerts;
    assert_eq!(
        Vec::from_iter(
            alerts.iter().filter(|alert| alert.name == "feed_failed").map(|alert| &*alert.subject)
        ),
        ["gone", "hung"]
    );
}

#[test]
fn each_row_lands_once_through_failing_storage_and_racing_runs() {
    for seed in fault_seeds() {
        let (farm, store, mut random) =
            (farm("max_records = 3"), Arc::new(InMemory::new()), StdRng::seed_from_u64(seed));
        let lake = |seed, write_failures| {
            let store = FaultyStore {
                write_failures,
                random: Mutex::new(StdRng::seed_from_u64(seed)),
                ..FaultyStore::calm(store.clone())
            };
            farm.config.open_lake().unwrap().wrap_store(|_| Arc::new(store))
        };
        let run = |lake, trigger| {
            gatecast_jobs::run(&Job::new(&farm.config, &lake, Clock::replaying(at(NOW))), None, trigger)
        };
        for round in 0..3 {
            for minute in (20 * round..20 * round + 20).step_by(5) {
                let rows = telemetry_csv([
                    ("dale", minute, minute + 5, 900.0 + minute as f64),
                    ("h9", minute, minute + 5, 1.0),
                ]);
                append(&farm, &format!("{}.csv", random.random_range(0..3)), &rows);
            }
            std::thread::scope(|scope| {
                for trigger in [Trigger::Once, Trigger::AvailableNow] {
                    let lake = lake(random.random(), *[0.0, 0.1, 0.3].choose(&mut random).unwrap());
                    scope.spawn(move || drop(run(lake, trigger)));
                }
            });
        }
        assert_eq!(run(lake(0, 0.0), Trigger::AvailableNow).unwrap().problems, [""; 0]);
        let lake = lake(0, 0.0);
        let mut landed = Vec::from_iter(
            lake.rows::<Reading>(&Filter::ALL).unwrap().iter().map(|row| row.mean.unwrap() as i64),
        );
        landed.sort_unstable();
        assert_eq!(landed, Vec::from_iter((900..960).step_by(5)), "seed {seed}");
        assert_eq!(lake.rows::<Rejected>(&Filter::ALL).unwrap().len(), 12, "seed {seed}");
    }
}

#[test]
fn every_problem_of_a_feeds_keys_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let feeds = "[[feed]]\nid = 'a'\nkind = 'Folder'\ntopic = 't'\nprofile = 'none'\n\
        [[feed]]\nid = 'a'\nkind = 'kafka'\nbrokers = ['kafka://host']\nsasl = 'gssapi'\n\
        [[feed]]\nid = 'c'\nkind = 'postgres'\nurl = 'postgres://me:hunter2@db/x'\nquery = 'SELECT 1'\n\
        [[feed]]\nid = 'd/e'\nkind = 'ftp'\n[[publish]]\nid = 'out'\ndir = 'x'\n";
    fs::write(folder.path().join("gatecast.toml"), format!("{CONFIG}{feeds}")).unwrap();
    let error = Config::load(folder.path().join("gatecast.toml")).unwrap_err().to_string();
    let named = [
        "is not for a folder",
        "[[import_profile]]",
        "already taken",
        "HOST:PORT",
        "scram-sha-256",
        "holds a password",
        "$1",
        "time_column",
        "d/e",
        "folder, kafka or postgres",
        "is not for [[publish]]",
    ];
    assert_has(&error, &named);
    assert!(!error.contains("hunter2"), "{error}");
}
