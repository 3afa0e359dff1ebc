//! `explain`, and the OpenLineage events of a run that fails.

use serde_json::Value;

use crate::served::{config, lake};
use crate::support::assert_has;

#[test]
fn the_parts_that_explain_prints_add_up_to_the_mean_and_name_their_sources() {
    let printed = lake(&config("")).run("explain --site hill --delivery 2026-06-01T09:20:00Z");
    let mw = |label: &str| -> f64 {
        let line = printed.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    let parts_mw: f64 = ["base", "bias", "persistence", "cap"].map(mw).iter().sum();
    assert!(mw("persistence") != 0.0 && (parts_mw - mw("mean")).abs() < 0.003, "{printed}");
    assert_has(
        &printed,
        &["period 46 of 2026-06-01", "test, the run of 2026-06-01T00:00:00Z", "telemetry.csv", "a replay"],
    );
}

#[test]
fn a_step_that_cannot_read_its_input_sends_a_fail_event() {
    let folder = lake(&config("[lineage]\nfile = 'events.jsonl'\n"));
    let files = || {
        let entries = std::fs::read_dir(folder.path().join("lake/bronze/telemetry")).unwrap();
        Vec::from_iter(entries.map(|entry| entry.unwrap().path()))
    };
    let before = files();
    folder.write(
        "more.csv",
        "asset_id,interval_start,interval_end,power_kw\nhill,2026-06-01T09:00:00Z,2026-06-01T09:05:00Z,900\n",
    );
    folder.run("import telemetry more.csv");
    std::fs::write(files().iter().find(|path| !before.contains(path)).unwrap(), "damaged").unwrap();

    assert_eq!(folder.try_run("run --now 2026-06-01T09:05:00Z").code, 1);
    let events = std::fs::read_to_string(folder.path().join("events.jsonl")).unwrap();
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let failed =
        events.filter(|event| event["eventType"] == "FAIL").map(|event| event["job"]["name"].clone());
    assert_eq!(Vec::from_iter(failed), ["check"]);
}
