//! Each formula against the tables that `tests/reference/generate.py` writes.

use std::collections::HashMap;

use super::snow::{self, COVERING_CM_PER_H, SnowStep};
use super::solar::{self, SunGeometry};
use super::sun::Sun;
use super::wind::{self, FarmCurve};
use crate::plant::{Mount, SolarPlant, Tracker, WindPlant};

type Row = HashMap<&'static str, f64>;

const CURVE: [(f64, f64); 8] =
    [(3., 0.), (4., 70.), (6., 320.), (8., 800.), (10., 1500.), (12., 1950.), (14., 2000.), (25., 2000.)];

fn table(csv: &'static str) -> Vec<Row> {
    let mut lines = csv.lines().map(|line| line.split(','));
    let names = lines.next().unwrap();
    let rows: Vec<Row> =
        lines.map(|cells| names.clone().zip(cells.map(|c| c.parse().unwrap())).collect()).collect();
    assert!(rows.len() > 20);
    rows
}

fn pvlib() -> impl Iterator<Item = (Row, Sun)> {
    table(include_str!("../../tests/reference/pvlib.csv")).into_iter().map(|row| {
        let sun = Sun::at(row["latitude"], row["longitude"], row["unix_s"] as i64);
        (row, sun)
    })
}

fn windpowerlib() -> Vec<Row> {
    table(include_str!("../../tests/reference/windpowerlib.csv"))
}

fn tracker(backtracking: bool) -> Tracker {
    Tracker { axis_azimuth_deg: 170.0, max_angle_deg: 55.0, backtracking, ground_coverage_ratio: 0.4 }
}

#[track_caller]
fn assert_matches(row: &Row, column: &str, ours: f64, tolerance: f64) {
    assert!((ours - row[column]).abs() <= tolerance, "{column}: {ours} is not {} in {row:?}", row[column]);
}

#[test]
fn snow_coverage_matches_pvlib() {
    for column in ["covered", "covered_given_depth"] {
        let mut covered = 0.0;
        for row in table(include_str!("../../tests/reference/pvlib_snow.csv")) {
            let step = SnowStep {
                hours: 1.0,
                snowfall_cm_per_h: row["snowfall"],
                snow_depth_m: (column != "covered").then(|| row["depth"] / 100.0),
                air_c: row["air"],
                plane_wm2: row["plane"],
                sin_tilt: 0.5,
            };
            covered = snow::coverage(covered, &step, COVERING_CM_PER_H);
            assert_matches(&row, column, covered, 1e-4);
        }
    }
}

#[test]
fn sun_position_and_clear_sky_match_pvlib() {
    for (row, sun) in pvlib() {
        assert_matches(&row, "zenith", sun.up.acos().to_degrees(), 0.02);
        assert_matches(&row, "azimuth", sun.east.atan2(sun.north).to_degrees().rem_euclid(360.0), 0.05);
        assert_matches(&row, "clear", sun.clear_sky_ghi_wm2(), 0.5);
    }
}

#[test]
fn tracker_angles_match_pvlib() {
    for (row, sun) in pvlib() {
        assert_matches(&row, "backtracking_angle", solar::tracker_angle_deg(&tracker(true), &sun), 0.1);
        assert_matches(&row, "following_angle", solar::tracker_angle_deg(&tracker(false), &sun), 0.1);
    }
    assert!(pvlib().any(|(row, _)| (row["backtracking_angle"] - row["following_angle"]).abs() > 20.0));
}

#[test]
fn transposition_cell_temperature_and_clipped_power_match_pvlib() {
    let mounts = [
        ("fixed", Mount::Fixed { tilt_deg: 35.0, azimuth_deg: 158.0 }),
        ("backtracking", Mount::Tracker(tracker(true))),
        ("following", Mount::Tracker(tracker(false))),
    ];
    for (row, sun) in pvlib() {
        assert_matches(&row, "dhi", solar::split_wm2(row["ghi"], &sun).1, 2.0);
        for (name, mount) in mounts {
            let (plant, geometry) =
                (SolarPlant { dc_ac_ratio: 1.5, ..SolarPlant::new(mount) }, SunGeometry::new(&mount, sun));
            let (beam, diffuse) = solar::plane_of_array_wm2(row["ghi"], &geometry, 0.2);
            assert_matches(&row, &format!("{name}_plane"), beam + diffuse, 3.0);
            assert_matches(
                &row,
                &format!("{name}_cell"),
                solar::cell_temperature_c(beam + diffuse, row["air"]),
                0.1,
            );
            assert_matches(
                &row,
                &format!("{name}_power"),
                solar::power(&plant, &geometry, row["ghi"], row["air"]),
                0.004,
            );
        }
    }
    assert!(pvlib().any(|(row, _)| row["fixed_power"] == 1.0), "some case clips");
}

#[test]
fn a_tracker_stows_level_at_night() {
    let sun = Sun::at(50.0, 0.0, 1_700_006_400);
    assert!(!sun.is_up());
    assert_eq!(solar::tracker_angle_deg(&tracker(true), &sun), 0.0);
}

#[test]
fn hub_wind_density_and_power_curves_match_windpowerlib() {
    for row in windpowerlib() {
        let hub_ms = wind::speed_at_hub_ms(row["speed"], 10.0, 90.0);
        assert_matches(&row, "hub", hub_ms, 1e-3);
        assert_matches(&row, "density", wind::density_at_hub_kgm3(row["air"], row["pressure"], 90.0), 1e-3);
        assert_matches(&row, "power", wind::turbine_power(&CURVE, hub_ms), 0.01);
        assert_matches(&row, "smoothed", wind::smoothed(hub_ms, |ms| wind::turbine_power(&CURVE, ms)), 2.0);
    }
}

#[test]
fn air_an_eighth_as_dense_needs_twice_the_wind() {
    assert!((wind::standard_speed_ms(10.0, 1.225 / 8.0) - 5.0).abs() < 1e-12);
}

#[test]
fn a_curve_that_ends_in_zeros_sets_the_cut_out() {
    let power_curve = Some(vec![(3.0, 0.0), (12.0, 900.0), (19.5, 900.0), (20.0, 0.0), (30.0, 0.0)]);
    let farm = FarmCurve::new(&WindPlant { power_curve, ..WindPlant::default() });
    assert!(
        farm.running(12.0) > 0.999 && (farm.running(20.0) - 0.5).abs() < 0.01 && farm.running(30.0) < 0.01
    );
}
