//! The fixtures and their expected values come from ecCodes, by `tests/grib/make.py`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use chrono::TimeDelta;
use gatecast_intake::*;

use crate::support::*;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/grib").join(name)
}

fn files(model: &str) -> Vec<PathBuf> {
    fixture(model).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn sites() -> [SiteLocation; 2] {
    [site("east", SiteKind::Wind, 50.31, 0.17), site("west", SiteKind::Solar, 50.12, -0.09)]
}

fn read(paths: &[PathBuf], sites: &[SiteLocation]) -> Result<(Vec<Weather>, Summary), Error> {
    let mut rows = Collected::default();
    let summary = grib::read(paths, &Mapping::default(), sites, &mut rows)?;
    Ok((rows.records, summary))
}

#[test]
fn every_model_agrees_with_eccodes() {
    let paths = ["gfs", "ecmwf", "icon-eu", "icon-d2"].map(files).concat();
    let (rows, summary) = read(&paths, &sites()).unwrap();
    assert_eq!(summary.warnings, [""; 0]);
    let expected = fs::read_to_string(fixture("expected.jsonl")).unwrap();
    assert_eq!(rows.len(), expected.lines().count());
    for line in expected.lines() {
        let expected: serde_json::Value = serde_json::from_str(line).unwrap();
        let valid_at = time("2025-06-01T06:00:00Z") + TimeDelta::hours(expected["step"].as_i64().unwrap());
        let is_it = |row: &&Weather| {
            expected["model"] == *row.model && expected["site"] == *row.site_id && row.valid_at == valid_at
        };
        let row = rows.iter().find(is_it).unwrap();
        let found = [
            row.wind_speed_ms,
            row.wind_direction_deg,
            row.wind_height_m,
            row.ghi_wm2,
            row.temperature_c,
            row.pressure_hpa,
        ];
        // Radiation is compared with the truth before packing, the rest with ecCodes' own decoding.
        for (index, tolerance) in [0.002, 0.01, 0.0, 0.2, 0.002, 0.002].into_iter().enumerate() {
            match (found[index], expected["values"][index].as_f64()) {
                (Some(found), Some(expected)) => {
                    assert!((found - expected).abs() <= tolerance, "{line}\n{row:?}")
                }
                (found, expected) => assert_eq!(found, expected, "{line}"),
            }
        }
    }
}

#[test]
fn radiation_without_the_step_before_it_is_left_out_and_named() {
    let paths = ["gfs/f003.grib2", "gfs/f009.grib2", "gfs/f012.grib2"].map(fixture);
    let (rows, summary) = read(&paths, &sites()[1..]).unwrap();
    assert_eq!(rows.iter().map(|row| row.ghi_wm2.is_some()).collect::<Vec<_>>(), [true, false, true]);
    assert_says(&summary.warnings[0], &["no radiation for west at 1 of 3 steps"]);
    assert_eq!(rows[0].available_at, time("2025-06-01T12:00:00Z"));
}

#[test]
fn what_is_unsupported_or_missing_is_named() {
    let without = |name: &str| {
        files("icon-eu").into_iter().filter(|path| !path.to_str().unwrap().contains(name)).collect()
    };
    let [east, west] = sites();
    for (paths, site, says) in [
        (vec![fixture("unsupported/rotated.grib2")], &east, "rotated latitude-longitude"),
        (vec![fixture("unsupported/ieee.grib2")], &east, "packing (template 5.4) is IEEE"),
        (vec![fixture("unsupported/edition-1.grib2")], &east, "edition 1"),
        (without("-v10."), &east, "V_10M"),
        (without("-aswdifd."), &west, "diffuse radiation"),
        (files("icon-d2"), &site("far", SiteKind::Wind, 50.2, 1.0), "far is outside the grid"),
    ] {
        assert_says(read(&paths, std::slice::from_ref(site)).unwrap_err(), &[says]);
    }
    assert_says(
        read_nwp(file("BZh91AY").path(), &Mapping::default(), &[], &mut Collected::default()).unwrap_err(),
        &["cut off"],
    );
}

#[test]
fn a_cut_off_file_is_refused() {
    let bytes = fs::read(fixture("gfs/f003.grib2")).unwrap();
    for length in [5, 20, 120, 300, bytes.len() / 2, bytes.len() - 2] {
        assert_says(read(&[file(&bytes[..length]).path().to_owned()], &sites()).unwrap_err(), &["cut off"]);
    }
}

#[test]
fn a_watched_folder_lands_each_step_once_after_its_run_has_settled() {
    let folder = tempfile::tempdir().unwrap();
    let arrive = |name: &str, at: &str| {
        let path = folder.path().join(name);
        fs::copy(fixture("gfs").join(name), &path).unwrap();
        fs::File::options().write(true).open(path).unwrap().set_modified(time(at).into()).unwrap();
    };
    let mut landed = Landed::default();
    let mut watch = |now: &str| {
        let mut rows = Vec::new();
        let report = grib::watch(
            folder.path(),
            Duration::from_secs(120),
            &sites(),
            &|_| Ok(landed.clone()),
            time(now),
            &mut rows,
        )
        .unwrap();
        assert_eq!(report.failures, [""; 0]);
        rows.iter().for_each(|row| landed.add(&row.site_id, &row.model, row.init_at, row.valid_at));
        rows
    };
    fs::write(folder.path().join("notes.txt"), "not weather").unwrap();
    arrive("f000.grib2", "2025-06-01T09:30:00Z");
    arrive("f003.grib2", "2025-06-01T09:31:00Z");
    assert_eq!(watch("2025-06-01T09:32:00Z"), []);
    let first = watch("2025-06-01T09:35:00Z");
    assert_eq!((first.len(), first[0].available_at), (4, time("2025-06-01T09:31:00Z")));
    assert_eq!(watch("2025-06-01T09:40:00Z"), []);
    arrive("f006.grib2", "2025-06-01T09:41:00Z");
    let late = watch("2025-06-01T09:45:00Z");
    assert_eq!(
        (late.len(), late[0].valid_at, late[0].ghi_wm2.is_some()),
        (2, time("2025-06-01T12:00:00Z"), true)
    );
}

#[test]
fn what_a_watched_folder_does_not_let_be_read_is_a_failure_and_the_rest_lands() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["f000.grib2", "f003.grib2"] {
        fs::copy(fixture("gfs").join(name), folder.path().join(name)).unwrap();
    }
    // Unlike a file's mode, a broken link stops the administrator too.
    std::os::unix::fs::symlink("unmounted/f006.grib2", folder.path().join("f006.grib2")).unwrap();
    let (now, mut rows) = (time("2025-06-01T10:00:00Z"), Vec::new());
    let report =
        grib::watch(folder.path(), Duration::ZERO, &sites(), &|_| Ok(Landed::default()), now, &mut rows)
            .unwrap();
    assert_says(report.failures.concat(), &["f006.grib2: cannot be read"]);
    assert_eq!((report.failures.len(), rows.len()), (1, 4));
}
