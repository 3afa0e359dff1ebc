//! Tables that someone else has touched, or that another release wrote.

use gatecast_jobs::Trigger;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{Actual, Reading, Telemetry};
use serde_json::{Value, json};

use crate::support::*;

fn commit_path<R: Row>(farm: &Farm, version: u64) -> std::path::PathBuf {
    farm.table_folder::<R>().join(format!("_delta_log/{version:020}.json"))
}

fn action<R: Row>(farm: &Farm, version: u64, kind: &str) -> Value {
    let text = std::fs::read_to_string(commit_path::<R>(farm, version)).unwrap();
    text.lines().find_map(|line| serde_json::from_str::<Value>(line).unwrap().get(kind).cloned()).unwrap()
}

/// Writes the next commit as another program would, and returns its version.
fn commit<R: Row>(farm: &Farm, operation: &str, actions: &[Value]) -> u64 {
    farm.lake.refresh();
    let version = farm.lake.snapshot(R::TABLE).unwrap().version() + 1;
    let info = json!({"commitInfo": {"operation": operation, "timestamp": 1}});
    let lines: Vec<_> = std::iter::once(&info).chain(actions).map(Value::to_string).collect();
    std::fs::write(commit_path::<R>(farm, version), lines.join("\n")).unwrap();
    version
}

fn change_metadata<R: Row>(farm: &Farm, change: impl FnOnce(&mut Value)) {
    let mut metadata = action::<R>(farm, 0, "metaData");
    change(&mut metadata);
    commit::<R>(farm, "SET TBLPROPERTIES", &[json!({"metaData": metadata})]);
}

/// A lake with two landed windows, of which someone then deleted the first from bronze.
fn after_a_delete() -> (Farm, u64) {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    farm.run(10, &hill_windows(5..10));
    let remove = json!({"remove": {"path": action::<Reading>(&farm, 1, "add")["path"], "dataChange": true}});
    let version = commit::<Reading>(&farm, "DELETE", &[remove]);
    (farm, version)
}

fn problems(farm: &Farm, minute: i64) -> String {
    farm.try_run(minute, &mut TestQueue::of(&hill_windows(minute - 5..minute))).problems.join("\n")
}

#[test]
fn a_delete_in_a_source_stops_the_step_and_names_the_commit_unless_it_is_skipped() {
    let (farm, version) = after_a_delete();
    let found = problems(&farm, 15);
    assert!(found.contains(&format!("commit {version} of bronze/telemetry (DELETE)")), "{found}");
    assert_eq!(farm.telemetry("h1").len(), 2);

    let skipping = farm.job(20).skipping_change_commits(true);
    assert!(gatecast_jobs::run(&skipping, None, Trigger::AvailableNow).unwrap().problems.is_empty());
    farm.run(20, &hill_windows(15..20));
    assert_eq!(farm.telemetry("h1").len(), 4);
}

#[test]
fn a_rebuild_applies_a_delete_in_a_source() {
    let (farm, _) = after_a_delete();
    farm.rebuild(10, Telemetry::TABLE, 0).unwrap();
    farm.run(15, &hill_windows(10..15));
    assert_eq!(
        farm.telemetry("h1").iter().map(|row| row.interval_start).collect::<Vec<_>>(),
        [at(5), at(10)]
    );
    assert_close(farm.actuals("hill")[0].coverage, 2.0 / 3.0);
}

#[test]
fn someone_elses_compaction_is_no_change() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    let mut add = action::<Reading>(&farm, 1, "add");
    let old = add["path"].take();
    let folder = farm.table_folder::<Reading>();
    std::fs::copy(folder.join(old.as_str().unwrap()), folder.join("compacted.parquet")).unwrap();
    (add["path"], add["dataChange"], add["stats"]) = (json!("compacted.parquet"), json!(false), Value::Null);
    commit::<Reading>(
        &farm,
        "OPTIMIZE",
        &[json!({"remove": {"path": old, "dataChange": false}}), json!({"add": add})],
    );
    assert_eq!(farm.run(10, &hill_windows(0..10)).rows_written["silver/telemetry"], 2);
    assert_eq!(farm.rows::<Reading>().len(), 4);
}

#[test]
fn a_log_cleaned_past_a_paused_step_is_a_loud_error_with_a_way_out() {
    let (farm, version) = after_a_delete();
    assert!(!problems(&farm, 15).is_empty());
    gatecast_jobs::maintain(&farm.job(15)).unwrap();
    (0..=version).for_each(|version| std::fs::remove_file(commit_path::<Reading>(&farm, version)).unwrap());
    let found = problems(&farm, 20);
    assert!(
        found.contains("was cleaned up") && found.contains("gatecast rebuild silver/telemetry"),
        "{found}"
    );
    farm.rebuild(20, Telemetry::TABLE, 0).unwrap();
    farm.run(25, &hill_windows(20..25));
    assert_eq!(farm.telemetry("h1").len(), 4);
}

#[test]
fn a_source_that_was_deleted_and_made_again_is_read_from_its_start() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    farm.run(10, &hill_windows(5..10));
    std::fs::remove_dir_all(farm.table_folder::<Reading>()).unwrap();
    farm.run(15, &hill_windows(10..15));
    assert_eq!(farm.telemetry("h1").len(), 3);
}

#[test]
fn a_newer_format_is_refused() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    change_metadata::<Actual>(&farm, |metadata| {
        metadata["configuration"]["gatecast.formatVersion"] = json!("2")
    });
    assert!(problems(&farm, 10).contains("gold/actuals has format version 2"));
}

#[test]
fn a_table_with_change_data_feed_turned_on_is_refused_by_name() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    commit::<Actual>(
        &farm,
        "UPGRADE",
        &[json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 4}})],
    );
    change_metadata::<Actual>(&farm, |metadata| {
        metadata["configuration"]["delta.enableChangeDataFeed"] = json!("true")
    });
    assert!(problems(&farm, 10).contains("gold/actuals has had change data feed turned on"));

    // The config can take the feed over.
    let farm = farm.reconfigured(&CONFIG.replace("[lake]", "[lake]\nchange_data_feed = ['actuals']"));
    assert_eq!(problems(&farm, 15), "");
    assert_close(farm.actuals("hill")[0].coverage, 1.0);
}

#[test]
fn an_empty_last_commit_is_an_error() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    std::fs::write(commit_path::<Reading>(&farm, 2), "").unwrap();
    assert_has(&problems(&farm, 10), &["00002.json is damaged (it is empty)", "gatecast repair"]);
}

#[test]
fn a_column_added_since_a_table_was_written_needs_no_rebuild() {
    use deltalake::parquet::arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder};
    const ADDED: &str = "temperature_c";
    let farm = Farm::new();
    farm.run(5, &[batch_of("dale", 0, vec![point("dale", "power_kw", 900.0), point("dale", ADDED, 12.0)])]);

    // Silver as a release without that column would have left it.
    let mut add = action::<Telemetry>(&farm, 1, "add");
    let newer = std::mem::replace(&mut add["path"], json!("older.parquet"));
    let [stored, path] =
        [&newer, &add["path"]].map(|name| farm.table_folder::<Telemetry>().join(name.as_str().unwrap()));
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(stored).unwrap()).unwrap();
    let mut batch = reader.build().unwrap().next().unwrap().unwrap();
    batch.remove_column(batch.schema().index_of(ADDED).unwrap());
    let mut writer =
        ArrowWriter::try_new(std::fs::File::create(&path).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    add["size"] = json!(path.metadata().unwrap().len());
    add["dataChange"] = json!(false);
    let remove = json!({"remove": {"path": newer, "dataChange": false}});
    commit::<Telemetry>(&farm, "OPTIMIZE", &[remove, json!({"add": add})]);
    change_metadata::<Telemetry>(&farm, |metadata| {
        let mut schema: Value = metadata["schemaString"].as_str().unwrap().parse().unwrap();
        schema["fields"].as_array_mut().unwrap().retain(|field| field["name"] != ADDED);
        metadata["schemaString"] = json!(schema.to_string());
    });

    farm.run(10, &[batch_of("dale", 5, vec![point("dale", "power_kw", 950.0), point("dale", ADDED, 13.0)])]);
    assert_eq!(
        farm.telemetry("dale").iter().map(|row| row.temperature_c).collect::<Vec<_>>(),
        [None, Some(13.0)]
    );
    assert!(action::<Telemetry>(&farm, 4, "metaData")["schemaString"].as_str().unwrap().contains(ADDED));
}

#[test]
fn the_log_reads_as_the_library_reads_it_whatever_became_of_the_checkpoint_hint() {
    let farm = Farm::new();
    for minute in (5..=65).step_by(5) {
        farm.run(minute, &hill_windows(minute - 5..minute));
    }
    let folder = farm.table_folder::<Telemetry>();
    let opening = deltalake::open_table(url::Url::from_directory_path(&folder).unwrap());
    let library = tokio::runtime::Runtime::new().unwrap().block_on(opening).unwrap();
    let files = library.snapshot().unwrap().log_data();
    let expected = (library.version(), files.num_files(), 13 * 2);

    let hint = folder.join("_delta_log/_last_checkpoint");
    let written = std::fs::read_to_string(&hint).unwrap();
    for text in [written.as_str(), "", r#"{"version":12}"#, r#"{"version":99}"#] {
        std::fs::write(&hint, text).unwrap();
        farm.lake.refresh();
        let table = farm.lake.snapshot(Telemetry::TABLE).unwrap();
        assert_eq!((Some(table.version()), table.file_count(), table.row_count()), expected, "{text}");
    }
}

#[test]
fn a_commit_missing_from_the_log_is_an_error() {
    let farm = Farm::new();
    farm.run(5, &hill_windows(0..5));
    farm.run(10, &hill_windows(5..10));
    std::fs::remove_file(commit_path::<Reading>(&farm, 1)).unwrap();
    assert!(problems(&farm, 15).contains("00001.json is damaged (it is missing)"));
}
