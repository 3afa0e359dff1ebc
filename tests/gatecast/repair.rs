//! `gatecast repair`, and what leads an operator to it, on the first release's lake.

use std::fs;
use std::path::PathBuf;

use gatecast_jobs::tables::{LatestForecast, Weather};

use crate::release_lake::{NOW, released_lake};
use crate::support::{Folder, assert_has};

/// Cuts the last file of a folder that has this extension, and returns its name.
fn cut(folder: &Folder, below: &str, extension: &str) -> String {
    let entries = fs::read_dir(folder.path().join("lake").join(below)).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let path: PathBuf =
        paths.filter(|path| path.extension().is_some_and(|found| found == extension)).max().unwrap();
    let bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
    path.file_name().unwrap().to_str().unwrap().into()
}

#[test]
fn a_cut_commit_is_named_by_every_command_and_a_repair_brings_its_rows_back() {
    let folder = released_lake();
    let rows = folder.rows::<Weather>().len();
    let name = cut(&folder, "bronze/nwp/_delta_log", "json");
    for (command, code) in [("show nwp", 1), ("run", 1), ("status", 3), ("train", 1), ("maintain", 1)] {
        let now = if ["run", "status", "train"].contains(&command) {
            format!("--now {NOW}")
        } else {
            String::new()
        };
        let ran = folder.try_run(&format!("{command} {now}"));
        assert_eq!(ran.code, code, "{ran:#?}");
        assert_has(
            &(ran.stdout + &ran.stderr),
            &[&format!("bronze/nwp/_delta_log/{name}"), "gatecast repair"],
        );
    }
    assert!(folder.rows::<LatestForecast>().iter().all(|row| row.nwp_init_at.is_some()));

    assert_has(&folder.run("repair --dry-run"), &[&name, "would be replaced", "Nothing was changed"]);
    assert_eq!(folder.try_run("show nwp").code, 1);
    assert_has(&folder.run("repair"), &[&name, "rows recovered", "Rows lost: 0"]);
    assert_eq!(folder.rows::<Weather>().len(), rows);
    for command in [&format!("run --now {NOW}"), "maintain"] {
        folder.run(command);
    }
    assert!(!folder.try_run(&format!("status --now {NOW}")).stdout.contains("ALERT lake_"));
    assert_has(&folder.run("repair"), &["Every file of every table is sound."]);
    assert_has(&folder.run("show audit"), &["repair"]);
}

#[test]
fn the_first_run_gives_the_releases_outages_a_copy() {
    let folder = released_lake();
    let available = || Vec::from_iter(folder.rows::<LatestForecast>().iter().map(|row| row.available_mw));
    folder.run(&format!("run --now {NOW}"));
    let before = available();
    let name = cut(&folder, "bronze/outages", "parquet");
    assert_has(&folder.try_run(&format!("run --now {NOW}")).stderr, &[&name, "none of its data is lost"]);
    assert_eq!(available(), before);
}

#[test]
fn a_file_that_the_release_imported_lands_again_once_its_rows_are_lost() {
    let folder = released_lake();
    let gearbox_notices = || folder.run("show outages --columns outage_id").matches("gearbox").count();
    for file in fs::read_dir(folder.path().join("lake/bronze/outages")).unwrap().map(Result::unwrap) {
        if file.path().is_file() {
            fs::write(file.path(), "").unwrap();
        }
    }
    assert_has(&folder.run("repair"), &["lost: ", "gatecast import outages"]);
    assert_eq!(gearbox_notices(), 0);
    folder.run("import outages imported/outages.csv --profile planner");
    assert_eq!(gearbox_notices(), 1);
}

#[test]
fn maintenance_leaves_no_mark_of_an_imported_file_in_the_log() {
    let folder = released_lake();
    let marks = || {
        let log = fs::read_dir(folder.path().join("lake/bronze/outages/_delta_log")).unwrap();
        let paths = log.map(|entry| entry.unwrap().path());
        let newest =
            paths.filter(|path| path.to_string_lossy().ends_with(".checkpoint.parquet")).max().unwrap();
        let rows = parquet::file::reader::SerializedFileReader::new(fs::File::open(newest).unwrap()).unwrap();
        rows.into_iter().filter(|row| row.as_ref().unwrap().to_string().contains("gatecast.import.")).count()
    };
    assert!(marks() > 0);
    folder.run("maintain");
    assert_eq!(marks(), 0);
}
