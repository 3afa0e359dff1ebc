//! The change data feed, read as the Delta protocol tells readers to.

use std::fs;
use std::path::PathBuf;

use chrono::TimeDelta;
use deltalake::arrow::array::AsArray;
use deltalake::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use gatecast_lake::{Filter, Lake, Lane, Pins, Recovery, Region, Row, Rows, Span, wall_time};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

fn with_feed(folder: &TempDir) -> Lake {
    open(folder).with_change_feeds(&[(Level::TABLE, &["tank_id", "start_at"])])
}

fn in_table(folder: &TempDir, path: &str) -> PathBuf {
    folder.path().join(Level::TABLE.name).join(path)
}

fn commit_path(folder: &TempDir, version: u64) -> PathBuf {
    in_table(folder, &format!("_delta_log/{version:020}.json"))
}

fn actions(folder: &TempDir, version: u64, kind: &str) -> Vec<Value> {
    let text = fs::read_to_string(commit_path(folder, version)).unwrap();
    text.lines().filter_map(|line| line.parse::<Value>().unwrap().get(kind).cloned()).collect()
}

fn newest(folder: &TempDir) -> u64 {
    open(folder).snapshot(Level::TABLE).unwrap().version()
}

/// What the commit sets `delta.enableChangeDataFeed` to.
fn switch(folder: &TempDir, version: u64) -> Value {
    actions(folder, version, "metaData")[0]["configuration"]["delta.enableChangeDataFeed"].clone()
}

/// The type and level of each change in the newest commit, sorted.
fn last_changes(folder: &TempDir) -> Vec<String> {
    let of_kind = |kind| actions(folder, newest(folder), kind);
    let mut files = Vec::from_iter(of_kind("cdc").into_iter().map(|file| (file, "")));
    if files.is_empty() {
        for (kind, change_type) in [("add", "insert"), ("remove", "delete")] {
            let changed = of_kind(kind).into_iter().filter(|file| file["dataChange"] == true);
            files.extend(changed.map(|file| (file, change_type)));
        }
    }
    let mut changes = Vec::new();
    for (file, change_type) in files {
        let stored = fs::File::open(in_table(folder, file["path"].as_str().unwrap())).unwrap();
        assert_eq!(file["size"], stored.metadata().unwrap().len());
        for batch in ParquetRecordBatchReaderBuilder::try_new(stored).unwrap().build().unwrap() {
            let (batch, mut index) = (batch.unwrap(), 0);
            let types = batch.column_by_name("_change_type").map(|types| types.as_string::<i32>());
            let note = |row: Level| {
                let change_type = types.map_or(change_type, |types| types.value(index));
                changes.push(format!("{change_type} {}", row.litres.unwrap()));
                index += 1;
            };
            Level::decode(&batch, note).unwrap();
        }
    }
    changes.sort();
    changes
}

/// Replaces these hours of the tank `a`.
fn replace(lake: &Lake, hours: std::ops::Range<i64>, rows: &[Level]) {
    let region: Region = [("a", Span::new(hour(hours.start), hour(hours.end)))].into_iter().collect();
    let mut write = lake.snapshot(Level::TABLE).unwrap().write(lake, Lane::Jobs).unwrap();
    write.replace(&region, rows).unwrap();
    write.commit().unwrap();
}

fn levels(hours: std::ops::Range<i64>) -> Vec<Level> {
    hours.map(|number| level("a", number, number as f64)).collect()
}

fn mend(lake: &Lake) {
    let recovery =
        Recovery { rows: Rows::Derived, twins: &[], followers: &[], dry_run: false, started_at: wall_time() };
    lake.mend(Level::TABLE, recovery, &mut Vec::new()).unwrap();
}

#[test]
fn a_replacement_records_only_the_rows_that_it_changes() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    append(&lake, Lane::Jobs, &[levels(0..4), vec![level("b", 1, 9.0)]].concat());
    assert_eq!((last_changes(&folder).len(), actions(&folder, 1, "cdc").len()), (5, 0));

    replace(&lake, 1..5, &[level("a", 1, 1.5), level("a", 2, 2.0), level("a", 4, 4.0)]);
    assert_eq!(last_changes(&folder), ["delete 3", "insert 4", "update_postimage 1.5", "update_preimage 1"]);
    replace(&lake, 2..3, &levels(2..3));
    assert_eq!(last_changes(&folder), [""; 0]);
}

#[test]
fn merging_files_is_no_change_and_retention_deletes() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    (0..2).for_each(|number| replace(&lake, number..number + 1, &levels(number..number + 1)));
    assert_eq!((actions(&folder, 2, "remove").len(), last_changes(&folder)), (1, vec!["insert 1".into()]));
    append(&lake, Lane::Jobs, &levels(2..3));
    assert_eq!(lake.compact(Level::TABLE, &[]).unwrap(), 2);
    assert_eq!(last_changes(&folder), [""; 0]);

    lake.expire(Level::TABLE, hour(1)).unwrap();
    assert_eq!(last_changes(&folder), ["delete 0"]);
    lake.expire(Level::TABLE, hour(9)).unwrap();
    assert_eq!(last_changes(&folder), ["delete 1", "delete 2"]);
}

#[test]
fn a_rebuild_too_large_to_compare_at_once_records_what_differs() {
    const ROWS: i64 = 140_000;
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    append(&lake, Lane::Jobs, &levels(0..ROWS));
    // As on a Spark worker, which has no config when it opens the lake.
    let worker = open(&folder).pinned(&Pins::take(&lake, [Level::TABLE]).unwrap());
    let mut remade = levels(1..ROWS - 1);
    remade[6].litres = Some(0.5);
    append(&worker, Lane::Jobs, &remade);

    let mut write = lake.snapshot(Level::TABLE).unwrap().write(&lake, Lane::Jobs).unwrap();
    write.clear_from(hour(1)).unwrap();
    write.adopt(&worker.staged_files());
    write.commit().unwrap();
    assert_eq!(last_changes(&folder), ["delete 139999", "update_postimage 0.5", "update_preimage 7"]);
}

#[test]
fn a_feed_is_turned_on_kept_by_writers_that_were_not_told_and_turned_off() {
    let folder = tempfile::tempdir().unwrap();
    let writer_version = |version| actions(&folder, version, "protocol")[0]["minWriterVersion"].clone();
    append(&open(&folder), Lane::Jobs, &levels(0..2));
    replace(&open(&folder), 0..1, &[level("a", 0, 5.0)]);
    assert!(writer_version(0) == 2 && !in_table(&folder, "_change_data").exists());

    // This write began before the feed did.
    let unaware = open(&folder);
    let mut write = unaware.snapshot(Level::TABLE).unwrap().write(&unaware, Lane::Jobs).unwrap();
    write.clear();
    write.append(&levels(0..2)).unwrap();
    (0..2).for_each(|_| with_feed(&folder).apply_change_feed(Level::TABLE).unwrap());
    assert_eq!((newest(&folder), writer_version(3), switch(&folder, 3)), (3, json!(4), json!("true")));
    write.commit().unwrap();
    assert_eq!(last_changes(&folder), ["update_postimage 0", "update_preimage 5"]);

    replace(&open(&folder).with_change_feeds(&[]), 0..1, &[level("a", 0, 6.0)]);
    assert_eq!((writer_version(5), switch(&folder, 5)), (json!(2), json!("false")));
    assert!(actions(&folder, 5, "cdc").is_empty() && open(&folder).probe_table(Level::TABLE).unwrap());
}

#[test]
fn change_files_last_as_long_as_the_history_and_a_checkpoint_keeps_the_feed_on() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    let change_files = || in_table(&folder, "_change_data").read_dir().unwrap().count();
    append(&lake, Lane::Jobs, &levels(0..2));
    replace(&lake, 0..1, &[level("a", 0, 5.0)]);
    assert_eq!((lake.vacuum(Level::TABLE, wall_time()).unwrap(), change_files()), (0, 1));
    let tomorrow = wall_time() + TimeDelta::days(1);
    assert_eq!((lake.vacuum(Level::TABLE, tomorrow).unwrap(), change_files()), (2, 0));
    assert_eq!(lake.clean_log(Level::TABLE, &[], tomorrow).unwrap(), 2);

    replace(&open(&folder), 0..1, &[level("a", 0, 6.0)]);
    assert_eq!(last_changes(&folder), ["update_postimage 6", "update_preimage 5"]);
}

#[test]
fn what_else_the_writer_version_allows_is_still_refused_by_name() {
    let generated = r#""delta.generationExpression":"1","comment""#;
    for feature in ["a constraint", "a generated column"] {
        let folder = tempfile::tempdir().unwrap();
        append(&with_feed(&folder), Lane::Jobs, &levels(0..1));
        let mut metadata = actions(&folder, 0, "metaData").remove(0);
        if feature == "a constraint" {
            metadata["configuration"]["delta.constraints.full"] = json!("litres > 0");
        } else {
            metadata["schemaString"] =
                metadata["schemaString"].as_str().unwrap().replace("\"comment\"", generated).into();
        }
        fs::write(commit_path(&folder, 2), json!({"metaData": metadata}).to_string()).unwrap();
        let refusal = with_feed(&folder).probe_table(Level::TABLE).unwrap_err().to_string();
        assert!(refusal.contains(feature), "{refusal}");
    }
}

#[test]
fn a_damaged_file_does_not_stop_the_overwrite_that_replaces_it() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    append(&lake, Lane::Jobs, &levels(0..1));
    fs::write(in_table(&folder, actions(&folder, 1, "add")[0]["path"].as_str().unwrap()), "").unwrap();
    let mut write = lake.snapshot(Level::TABLE).unwrap().write(&lake, Lane::Jobs).unwrap();
    write.clear();
    write.append(&levels(1..2)).unwrap();
    write.commit().unwrap();
    assert_eq!(litres(&lake, &Filter::ALL), [1.0]);
    // With no change file, readers go to the damaged one and fail.
    assert!(actions(&folder, 2, "cdc").is_empty() && lake.bad_files().is_empty());
}

#[test]
fn a_repair_that_undoes_commits_stops_readers_that_had_passed_them() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    (0..3).for_each(|number| append(&lake, Lane::Jobs, &levels(number..number + 1)));
    fs::remove_dir_all(in_table(&folder, "_copies")).unwrap();
    fs::write(commit_path(&folder, 2), "").unwrap();
    mend(&open(&folder));
    assert_eq!((newest(&folder), switch(&folder, 4), switch(&folder, 5)), (5, json!("false"), json!("true")));
    replace(&open(&folder), 0..1, &[level("a", 0, 5.0)]);
    assert_eq!(last_changes(&folder), ["update_postimage 5", "update_preimage 0"]);
}

#[test]
fn a_lost_commit_that_a_checkpoint_makes_up_for_does_not_read_as_no_change() {
    let folder = tempfile::tempdir().unwrap();
    let lake = with_feed(&folder);
    append(&lake, Lane::Jobs, &levels(0..2));
    lake.clean_log(Level::TABLE, &[], wall_time()).unwrap();
    fs::remove_dir_all(in_table(&folder, "_copies")).unwrap();
    fs::write(commit_path(&folder, 1), "").unwrap();
    mend(&open(&folder));
    assert_eq!(switch(&folder, 1), "false");
    replace(&open(&folder), 0..1, &[level("a", 0, 5.0)]);
    assert_eq!(last_changes(&folder), ["update_postimage 5", "update_preimage 0"]);
}
