//! A run holds only its own values, under each of the service's names and as far as it reaches.

use chrono::{TimeDelta, Timelike};

use crate::{open_meteo::Rig, support::*};
use gatecast_intake::*;

const MAIN_RUN: &str = "2026-06-01T12:00:00Z";
const SIDE_RUN: &str = "2026-06-01T15:00:00Z";

#[track_caller]
fn assert_all_of_its_run(rows: &[Weather], hours: usize) {
    assert_eq!(rows.len(), hours + 1);
    for row in rows {
        assert_eq!(
            (row.temperature_c, row.wind_direction_deg),
            (Some(row.init_at.hour().into()), Some(270.0))
        );
        assert_eq!(row.wind_height_m, Some(100.0));
    }
}

#[test]
fn wind_from_a_job_that_is_behind_is_not_stored_under_the_new_run() {
    for (model, every_hours, hours) in
        [("icon_d2", 3, 48), ("icon_eu", 3, 72), ("icon_global", 6, 72), ("gfs_global", 6, 72)]
    {
        for has_archive in [true, false] {
            let mut rig = Rig::of(&[model], MAIN_RUN);
            rig.server.state().has_archive = has_archive;
            rig.server.state().upper_air_run = Some(time(MAIN_RUN).timestamp() - every_hours * 3600);
            let (rows, report) = rig.fetch(None);
            assert_eq!((rows.len(), report.failures.len()), (0, 0), "{model} {report:?}");
            assert_lines(&report.notes, &["a later fetch"]);
            rig.server.state().upper_air_run = None;
            assert_all_of_its_run(&rig.fetch(None).0, hours);
        }
    }
}

#[test]
fn a_solar_site_does_not_wait_for_the_wind_and_gets_nothing_of_the_earlier_run() {
    let mut rig = Rig::of(&["icon_d2"], MAIN_RUN);
    rig.sites.push(site("meadow", SiteKind::Solar, 52.0, 13.0));
    rig.further.extra_variables = vec!["cape".into(), "temperature_850hPa".into()];
    rig.server.state().upper_air_run = Some(time(MAIN_RUN).timestamp() - 3 * 3600);
    let (rows, report) = rig.fetch(None);
    assert_eq!(rows.len(), 49);
    assert!(rows.iter().all(|row| &*row.site_id == "meadow" && row.wind_height_m == Some(10.0)));
    assert_lines(&report.notes, &["a later fetch: 1", "extra_temperature_850hpa is left out"]);
}

#[test]
fn a_short_run_is_not_padded_with_an_earlier_one() {
    assert_all_of_its_run(&Rig::of(&["icon_eu"], SIDE_RUN).fetch(None).0, 30);
    let mut ifs = Rig::of(&["ecmwf_ifs"], "2026-06-01T06:00:00Z");
    ifs.config.horizon_hours = 240;
    assert_all_of_its_run(&ifs.fetch(None).0, 144);
    assert_eq!(Rig::of(&["gfs_hrrr"], SIDE_RUN).fetch(None).0.len(), 19);
}

#[test]
fn without_the_archive_a_side_runs_wind_cannot_be_told_from_the_main_runs() {
    let mut rig = Rig::of(&["icon_eu"], SIDE_RUN);
    rig.server.state().has_archive = false;
    let (rows, report) = rig.fetch(None);
    assert_eq!((rows.len(), report.failures.len()), (0, 0));
    assert_says(report.notes.concat(), &["may still be an earlier run's", "Professional"]);
}

#[test]
fn a_horizon_beyond_what_the_service_takes_is_cut() {
    let mut rig = Rig::of(&["gfs_global"], "2026-06-01T18:00:00Z");
    (rig.config.horizon_hours, rig.config.backfill_hours) = (384, vec![0]);
    rig.server.state().delay_seconds = 4 * 3600;
    rig.now = time("2026-06-01T23:00:00Z");
    let (rows, report) = rig.fetch(Some("2026-06-01"));
    assert_lines(&report.failures, &[]);
    let steps = |hour| rows.iter().filter(|row| row.init_at.hour() == hour).count();
    assert_eq!((steps(18), steps(0)), (365, 384));
}

#[test]
fn each_name_lands_with_its_own_delay_and_best_wind() {
    for (names, delay_hours, height_m) in [
        (&["gfs_global", "ncep_gfs_global"][..], 7, 100.0),
        (&["gfs_hrrr", "ncep_hrrr_conus"], 3, 80.0),
        (&["icon_global", "dwd_icon_global", "dwd_icon"], 5, 100.0),
        (&["icon_eu", "dwd_icon_eu"], 4, 100.0),
        (&["icon_d2", "dwd_icon_d2"], 2, 100.0),
        (&["metno_nordic"], 2, 10.0),
        (&["meteofrance_arome_france", "meteofrance_arpege_world"], 6, 100.0),
        (&["gem_global"], 8, 120.0),
    ] {
        for name in names {
            let mut rig = Rig::of(&[name], MAIN_RUN);
            rig.server.state().delay_seconds = 3600;
            let (rows, report) = rig.fetch(Some("2026-06-01"));
            assert_eq!((report.runs, report.failures.len()), (2, 0), "{name} {report:?}");
            assert!(
                rows.iter().all(|row| *row.model == **name && row.wind_height_m == Some(height_m)),
                "{name}"
            );
            let past = rows.last().unwrap();
            assert_eq!(past.available_at - past.init_at, TimeDelta::hours(delay_hours), "{name}");
        }
    }
}

#[test]
fn a_self_hosted_server_that_hides_its_run_times_is_told_what_to_set() {
    let mut rig = Rig::of(&["ecmwf_ifs"], MAIN_RUN);
    rig.server.state().has_sync_keys = false;
    assert_lines(&rig.fetch(None).1.failures, &["API_SYNC_APIKEYS"]);
}
