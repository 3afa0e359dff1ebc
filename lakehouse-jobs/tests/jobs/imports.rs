//! The ledger by which a file is imported once.

use std::sync::Arc;

use gatecast_jobs::import::{Files, Mode, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{ImportedFile, Reading};
use rand::prelude::*;

use crate::support::faulty_store::FaultyStore;
use crate::support::*;

fn try_import(farm: &Farm, hour: i64) -> gatecast_jobs::Result<bool> {
    let paths = [farm.folder.path().join(format!("{hour}.csv"))];
    std::fs::write(&paths[0], telemetry_csv([("dale", 60 * hour, 60 * hour + 60, 900.0)])).unwrap();
    let files = Files { paths: &paths, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
    Ok(import_telemetry(&farm.job(DAY), &files)?.files[0].summary.is_some())
}

#[test]
fn the_log_holds_as_many_marks_after_many_imports_as_after_one() {
    let farm = Farm::new();
    let marks = || {
        let log = used_lake::files_below(&farm.table_folder::<Reading>().join("_delta_log"));
        let commits =
            log.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect::<Vec<_>>().join("\n");
        let names =
            commits.split("\"appId\":").skip(1).map(|rest| rest.split(',').next().unwrap().to_owned());
        names.collect::<std::collections::BTreeSet<_>>()
    };
    assert!(try_import(&farm, 0).unwrap());
    let after_one = marks();
    assert!((1..12).all(|hour| try_import(&farm, hour).unwrap()));
    assert_eq!((marks(), after_one.len()), (after_one, 2));
    assert!((0..12).all(|hour| !try_import(&farm, hour).unwrap()));
}

#[test]
fn files_land_once_wherever_their_imports_fail() {
    let mut failures = 0;
    for seed in 0..6 {
        let farm = Farm::new();
        let random = StdRng::seed_from_u64(seed).into();
        let lake = farm.lake.wrap_store(|inner| {
            Arc::new(FaultyStore { random, write_failures: 0.15, ..FaultyStore::calm(inner) })
        });
        let farm = Farm { lake, ..farm };
        failures += [0, 1, 2, 0, 3, 1, 2].iter().filter(|hour| try_import(&farm, **hour).is_err()).count();
        let farm = farm.reconfigured(CONFIG);
        assert!((0..4).all(|hour| try_import(&farm, hour).is_ok()));
        assert_eq!(farm.lake.snapshot(Reading::TABLE).unwrap().row_count(), 4, "seed {seed}");
    }
    assert!(failures > 0);
}

#[test]
fn a_damaged_ledger_holds_up_no_import() {
    let farm = Farm::new();
    try_import(&farm, 0).unwrap();
    used_lake::cut(&farm.data_files(ImportedFile::TABLE)[0]);
    assert_eq!([0, 1].map(|hour| try_import(&farm, hour).unwrap()), [false, true]);
}

#[test]
fn a_refused_import_leaves_no_data_file() {
    let farm = Farm::new();
    let paths = ["long.csv", "wrong.csv"].map(|name| farm.folder.path().join(name));
    // Enough rows that some are stored before the second file is read.
    let rows = (0..201_000).map(|minute| ("dale", -minute - 1, -minute, 900.0));
    std::fs::write(&paths[0], telemetry_csv(rows)).unwrap();
    std::fs::write(&paths[1], "not,telemetry\n1,2\n").unwrap();
    let files = Files { paths: &paths, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
    assert!(import_telemetry(&farm.job(DAY), &files).is_err());
    let stored = used_lake::files_below(&farm.table_folder::<Reading>());
    assert!(!stored.is_empty() && stored.iter().all(|path| !used_lake::name_of(path).starts_with("part-")));
}
