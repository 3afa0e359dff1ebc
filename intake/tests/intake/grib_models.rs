//! Converted, packed and projected files, and which model each is of. The fixtures are from `tests/grib/make_others.py`.

use std::{fs, path::PathBuf, time::Duration};

use gatecast_intake::{WeatherField::*, *};

use crate::{grib::fixture, support::*};

fn other(name: &str) -> PathBuf {
    fixture(&format!("others/{name}"))
}

fn read(
    paths: &[PathBuf],
    (latitude, longitude): (f64, f64),
    keys: &str,
) -> Result<(Vec<WeatherStep>, Summary), Error> {
    let sites =
        [SiteKind::Wind, SiteKind::Solar].map(|kind| site(&format!("{kind:?}"), kind, latitude, longitude));
    let mut rows = Collected::default();
    let summary = grib::read_steps(paths, &mapping(keys), &sites, None, &mut rows)?;
    rows.records.retain(|row| &*row.site_id == "Wind");
    Ok((rows.records, summary))
}

#[test]
fn sums_converted_from_grib_1_start_with_the_run() {
    let (rows, summary) = read(&[other("converted.grib2")], (50.0, 10.0), "").unwrap();
    assert_lines(&summary.warnings, &[]);
    let of = |field| rows.iter().map(|row| row.values[field]).collect::<Vec<_>>();
    assert_eq!(of(GhiWm2), [None, Some(300.0), Some(300.0)]);
    assert_eq!(of(PrecipitationMm), [None, Some(6.0), Some(6.0)]);
    assert_eq!(of(WindGustMs), [None, Some(12.0), Some(12.0)]);
}

#[test]
fn ifs_and_aifs_are_two_models() {
    let paths = ["ifs.grib2", "aifs.grib2"].map(other);
    let (rows, _) = read(&paths, (50.0, 0.0), "").unwrap();
    let found: Vec<_> = rows.iter().map(|row| (&*row.model, row.values[WindSpeedMs])).collect();
    assert_eq!(found, [("ecmwf", Some(5.0)), ("ecmwf-aifs", Some(10.0))]);
    let (_, summary) = read(&paths, (50.0, 0.0), "model = 'one'").unwrap();
    assert_says(summary.warnings.concat(), &["mixes ecmwf and ecmwf-aifs"]);
}

#[test]
fn a_lambert_grid_gives_each_places_values_and_the_wind_from_true_north() {
    for (name, model, first_point, (north, east)) in [
        ("hrrr", "hrrr", (45.0, -120.0), (0.17, 0.11)),
        ("hrrr-true-north", "hrrr", (45.0, -120.0), (0.17, 0.11)),
        ("meps", "meps", (69.0, 28.0), (0.08, 0.41)),
        ("south", "centre-1", (-38.0, 146.0), (0.17, 0.13)),
    ] {
        let paths = [other(&format!("{name}.grib2"))];
        let (rows, summary) = read(&paths, (first_point.0 + north, first_point.1 + east), "").unwrap();
        assert_lines(&summary.warnings, &[]);
        assert_eq!((rows.len(), &*rows[1].model, rows[1].wind_height_m), (2, model, Some(80.0)));
        let rise = 1.0 + 0.1 * north + 0.05 * east;
        for (field, expected, tolerance) in [
            (WindSpeedMs, 10.0 * rise, 0.002),
            (GhiWm2, 300.0 * rise, 0.02),
            (WindDirectionDeg, 270.0, 0.1),
            (WindDirection10mDeg, 270.0, 0.1),
        ] {
            let found = rows[1].values[field].unwrap();
            assert!((found - expected).abs() < tolerance, "{name} {field:?}: {found}, not {expected}");
        }
        assert_says(
            read(&paths, (first_point.0 - 0.1, first_point.1), "").unwrap_err(),
            &["outside the grid"],
        );
    }
    assert_says(read(&[other("meps-member.grib2")], (69.1, 28.4), "").unwrap_err(), &["ensemble members"]);
}

#[test]
fn a_file_in_bzip2_reads_as_its_content_does() {
    let (plain, _) = read(&[fixture("icon-d2/run.grib2")], (50.31, 0.17), "").unwrap();
    assert_eq!(read(&[other("icon-d2.grib2.bz2")], (50.31, 0.17), "").unwrap().0, plain);

    let (folder, packed) = (tempfile::tempdir().unwrap(), fs::read(other("icon-d2.grib2.bz2")).unwrap());
    fs::write(folder.path().join("whole.grib2.bz2"), &packed).unwrap();
    fs::write(folder.path().join("cut.grib2.bz2"), &packed[..100]).unwrap();
    fs::copy(other("zeros.bz2"), folder.path().join("no-weather.bz2")).unwrap();
    let (sites, now) = ([site("Wind", SiteKind::Wind, 50.31, 0.17)], time("2025-06-01T10:00:00Z"));
    let nothing_landed = |_| Ok(Landed::default());
    let report =
        grib::watch_steps(folder.path(), Duration::ZERO, &sites, None, &nothing_landed, now, &mut Vec::new())
            .unwrap();
    assert_eq!(report.rows, plain.len() as u64);
    assert_lines(&report.failures, &["cut.grib2.bz2"]);
    assert_says(&report.failures[0], &["cut off"]);
}

#[test]
fn a_file_that_unpacks_past_the_limit_is_refused() {
    let [run, mebibyte] = ["icon-d2.grib2.bz2", "zeros.bz2"].map(|name| fs::read(other(name)).unwrap());
    let large = file([run, mebibyte.repeat(256)].concat());
    assert_says(read(&[large.path().to_owned()], (50.31, 0.17), "").unwrap_err(), &["256 MiB", "bunzip2"]);
}
