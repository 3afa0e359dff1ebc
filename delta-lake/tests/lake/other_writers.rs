//! What another writer may turn on, and the lake cannot work under.

use std::path::PathBuf;

use gatecast_lake::{Filter, Lane, Recovery, Row, Rows, wall_time};
use serde_json::{Value, json};

use crate::support::*;

fn in_log(folder: &tempfile::TempDir, name: &str) -> PathBuf {
    folder.path().join(Level::TABLE.name).join("_delta_log").join(name)
}

fn commit_path(folder: &tempfile::TempDir, version: u64) -> PathBuf {
    in_log(folder, &format!("{version:020}.json"))
}

/// A table with one row, and its metadata.
fn table() -> (tempfile::TempDir, Value) {
    let folder = tempfile::tempdir().unwrap();
    append(&open(&folder), Lane::Jobs, &[level("a", 0, 1.0)]);
    let first = std::fs::read_to_string(commit_path(&folder, 0)).unwrap();
    let metadata = first.lines().find(|line| line.contains("\"metaData\"")).unwrap();
    (folder, serde_json::from_str(metadata).unwrap())
}

#[test]
fn a_retention_for_transactions_stops_writes_until_it_is_unset() {
    const KEY: &str = "delta.setTransactionRetentionDuration";
    let (folder, metadata) = table();
    let mut altered = metadata.clone();
    altered["metaData"]["configuration"][KEY] = json!("interval 7 days");
    std::fs::write(commit_path(&folder, 2), altered.to_string()).unwrap();
    let lake = open(&folder);
    let refusal = lake.table::<Level>().unwrap().write(&lake, Lane::Jobs).err().unwrap().to_string();
    assert!(refusal.contains(KEY) && lake.probe_table(Level::TABLE).is_err(), "{refusal}");
    assert_eq!(litres(&lake, &Filter::ALL), [1.0]);

    std::fs::write(commit_path(&folder, 3), metadata.to_string()).unwrap();
    append(&open(&folder), Lane::Jobs, &[level("a", 1, 2.0)]);
    assert_eq!(litres(&open(&folder), &Filter::ALL), [1.0, 2.0]);
}

#[test]
fn a_v2_checkpoint_is_refused_by_name_and_not_repaired_as_damage() {
    for (format, cleaned_up) in [("json", 0), ("json", 3), ("parquet", 3)] {
        let (folder, metadata) = table();
        let features = json!(["v2Checkpoint"]);
        let protocol = json!({"protocol": {
            "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features,
        }});
        std::fs::write(commit_path(&folder, 2), protocol.to_string()).unwrap();
        std::fs::write(commit_path(&folder, 3), metadata.to_string()).unwrap();
        let checkpoint = format!("{:020}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.{format}", 3);
        std::fs::write(in_log(&folder, &checkpoint), "").unwrap();
        std::fs::write(in_log(&folder, "_last_checkpoint"), r#"{"version":3,"size":4}"#).unwrap();
        (0..cleaned_up).for_each(|version| std::fs::remove_file(commit_path(&folder, version)).unwrap());

        let (lake, mut findings) = (open(&folder), Vec::new());
        let recovery = Recovery {
            rows: Rows::Recorded,
            twins: &[],
            followers: &[],
            dry_run: false,
            started_at: wall_time(),
        };
        for refusal in
            [lake.snapshot(Level::TABLE).err(), lake.mend(Level::TABLE, recovery, &mut findings).err()]
        {
            assert!(refusal.unwrap().to_string().contains("V2 checkpoints"), "{format} {cleaned_up}");
        }
        assert!(findings.is_empty() && lake.bad_files().is_empty());
    }
}
