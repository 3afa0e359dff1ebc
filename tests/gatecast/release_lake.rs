//! Today's build on a lake that the first release wrote. `tests/release-1/README.md` describes it.

use std::collections::BTreeSet;
use std::fs;

use gatecast_wire::{Receipt, topics};
use serde_json::Value;

use crate::release::mqtt::Peer;
use crate::release::{copy, fixture, spooled_batches};
use crate::served::Served;
use crate::support::{Folder, assert_has};

/// Just after the release's last command.
pub const NOW: &str = "2026-06-15T10:10:00Z";
const SUBJECTS: [(&str, f64); 3] = [("hill", 8.0), ("meadow", 10.0), ("germany", 18.0)];
/// How far a better method may move the forecast, as shares of capacity: on average, and in any one period.
/// Losing a site's model or the outage moves it further than either.
const MEAN_TOLERANCE: f64 = 0.015;
const PERIOD_TOLERANCE: f64 = 0.06;

pub fn released_lake() -> Folder {
    let folder = Folder::empty();
    for name in ["gatecast.toml", "lake", "imported"] {
        copy(&fixture(name), &folder.path().join(name));
    }
    folder
}

pub fn released_token() -> String {
    fs::read_to_string(fixture("token.txt")).unwrap().trim().to_owned()
}

pub fn add_to_config(folder: &Folder, more: &str) {
    folder.write("gatecast.toml", fs::read_to_string(fixture("gatecast.toml")).unwrap() + more);
}

/// Each table's name, and its rows as the release showed them.
fn released_tables() -> Vec<(String, Vec<Value>)> {
    let mut tables = Vec::new();
    for layer in ["bronze", "silver", "gold", "ops"] {
        for file in fs::read_dir(fixture("expected").join(layer)).unwrap().map(Result::unwrap) {
            let name = file.file_name().to_string_lossy().replace(".json.zst", "");
            let json = zstd::decode_all(fs::File::open(file.path()).unwrap()).unwrap();
            tables.push((format!("{layer}/{name}"), serde_json::from_slice(&json).unwrap()));
        }
    }
    assert_eq!(tables.len(), 21);
    tables
}

fn show(folder: &Folder, arguments: &str) -> Vec<Value> {
    serde_json::from_str(&folder.run(&format!("show {arguments} --format json"))).unwrap()
}

#[track_caller]
fn assert_rows_are_as_released(folder: &Folder) {
    let sorted = |rows: &[Value]| {
        let mut lines: Vec<_> = rows.iter().map(Value::to_string).collect();
        lines.sort_unstable();
        lines
    };
    for (table, released) in released_tables() {
        let columns: Vec<_> = released[0].as_object().unwrap().keys().map(String::as_str).collect();
        let shown = show(folder, &format!("{table} --columns {}", columns.join(",")));
        assert_eq!(shown.len(), released.len(), "rows of {table}");
        for (shown, released) in sorted(&shown).iter().zip(&sorted(&released)) {
            assert_eq!(shown, released, "in {table}");
        }
    }
}

#[test]
fn every_row_and_column_reads_as_the_release_showed_it() {
    assert_rows_are_as_released(&released_lake());
}

#[test]
fn maintenance_changes_no_row() {
    let folder = released_lake();
    folder.run("maintain");
    assert_rows_are_as_released(&folder);
    folder.run(&format!("run --now {NOW}"));
}

#[test]
fn the_next_forecast_is_the_one_that_the_release_made() {
    let folder = released_lake();
    folder.run(&format!("run --now {NOW}"));
    for (id, capacity_mw) in SUBJECTS {
        let released = fs::read(fixture(&format!("expected/next-forecast-{id}.json"))).unwrap();
        let released: Vec<Value> = serde_json::from_slice(&released).unwrap();
        let made = show(&folder, &format!("forecast --site {id} --as-of 2026-06-15T10:14:00Z"));
        assert_eq!(made.len(), released.len(), "periods of {id}");
        assert!(made.iter().all(|row| row["issued_at"] == NOW));
        let pairs = || made.iter().zip(&released);
        for column in ["delivery_start", "basis", "model_id", "available_mw"] {
            pairs().for_each(|(made, released)| assert_eq!(made[column], released[column], "{id}: {made}"));
        }
        for column in ["mean_mw", "q10_mw", "q50_mw", "q90_mw"] {
            let share = |row: &Value| row[column].as_f64().unwrap() / capacity_mw;
            let moves: Vec<_> =
                pairs().map(|(made, released)| (share(made) - share(released)).abs()).collect();
            let mean = moves.iter().sum::<f64>() / moves.len() as f64;
            let most = moves.iter().copied().fold(0.0, f64::max);
            assert!(
                mean <= MEAN_TOLERANCE && most <= PERIOD_TOLERANCE,
                "{column} of {id} moved by {mean:.3} of capacity on average, and by up to {most:.3}"
            );
        }
    }
}

#[test]
fn its_token_still_opens_the_server() {
    let folder = released_lake();
    let server = Served::start(&folder, NOW);
    let rows = server.ask("GET", "/v1/forecast?site=hill", Some(&released_token())).rows();
    assert_eq!(rows[0]["issued_at"], "2026-06-15T10:06:00Z");
    assert_eq!(server.get("/v1/forecast?site=hill").status, 401);
}

#[test]
fn the_next_export_is_the_next_revision() {
    let exported = released_lake().run(&format!("export --portfolio germany --day 2026-06-16 --now {NOW}"));
    assert_eq!(exported.lines().filter(|line| line.starts_with("germany,2026-06-16,2,")).count(), 96);
}

#[test]
fn files_that_the_release_imported_are_still_passed_over() {
    let folder = released_lake();
    let counts = || ["bronze/outages", "bronze/telemetry"].map(|table| show(&folder, table).len());
    let before = counts();
    // The second round is after maintenance, which rewrites files and logs.
    for _ in 0..2 {
        folder.run("import outages imported/outages.csv --profile planner");
        folder.run("import telemetry imported/telemetry-in-part.csv");
        assert_eq!(counts(), before);
        folder.run("maintain");
    }
}

#[test]
fn status_reads_its_runs_and_gateways() {
    let ran = released_lake().try_run(&format!("status --json --now {NOW}"));
    assert_eq!(ran.code, 3, "{ran:#?}");
    let status: Value = serde_json::from_str(&ran.stdout).unwrap();
    let all = |list: &str, field: &str| -> BTreeSet<_> {
        status[list].as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
    };
    assert_eq!(all("sites", "basis"), ["corrected"].into());
    assert_eq!(all("gateways", "gateway_id"), ["hill", "meadow"].into());
    // Only the gateway that was made to look unwell.
    assert_eq!(all("alerts", "subject"), ["meadow"].into(), "{}", ran.stdout);
}

#[test]
fn training_goes_on_from_its_models() {
    let folder = released_lake();
    assert_has(
        &folder.run(&format!("train --now {NOW}")),
        &["hill-20260615T0900Z-", "meadow-20260615T0900Z-"],
    );
    folder.run("run --now 2026-06-15T10:15:00Z");
    let current = show(&folder, "forecast_latest --site hill");
    assert_eq!(current[0]["basis"], "corrected");
    assert!(current[0]["model_id"].as_str().unwrap().starts_with("hill-20260615T"), "{}", current[0]);
}

#[test]
fn the_batches_of_a_released_gateway_land_and_get_the_same_receipt() {
    let (folder, gateway) = (released_lake(), Peer::subscribed_to(&topics::receipt("hill")));
    add_to_config(&folder, &format!("[broker]\nurl = '{}'\n", gateway.broker_url));
    // This opens the session for which the broker queues batches.
    folder.run(&format!("run --now {NOW}"));
    for batch in spooled_batches() {
        gateway.publish_and_wait(&topics::batch("hill"), batch);
    }
    folder.run("run --now 2026-06-15T10:45:00Z");

    let named = |bytes: Vec<u8>| BTreeSet::from_iter(Receipt::decode(&bytes).unwrap().batches);
    let (released, mut receipted) = (named(fs::read(fixture("receipt.json")).unwrap()), BTreeSet::new());
    while receipted.len() < released.len() {
        receipted.extend(named(gateway.next_message()));
    }
    assert_eq!(receipted, released);
    let landed = show(&folder, "bronze/telemetry --site hill --from 2026-06-15T10:05:00Z");
    assert_eq!(landed.len(), 5 * 4, "five batches of two turbines with two signals");
    assert!(landed.iter().all(|row| row["mean"].as_f64().unwrap() > 0.0));
}
