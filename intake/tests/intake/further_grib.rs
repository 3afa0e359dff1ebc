//! Further fields from GRIB2. `further_fields` in `tests/grib/make.py` states the weather that the files hold.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use gatecast_intake::*;

use crate::support::*;

const WIND_10M: &str = "wind_speed_10m_ms=5 wind_direction_10m_deg=216.87";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/grib/further/{name}.grib2"))
}

fn hill() -> SiteLocation {
    site("hill", SiteKind::Wind, 50.0, 0.0)
}

fn read(names: &[&str], sites: &[SiteLocation], around_km: Option<f64>) -> (Vec<WeatherStep>, Summary) {
    let (paths, mut rows): (Vec<_>, _) = (names.iter().copied().map(fixture).collect(), Collected::default());
    let summary = grib::read_steps(&paths, &Mapping::default(), sites, around_km, &mut rows).unwrap();
    (rows.records, summary)
}

#[test]
fn each_models_conventions_give_the_same_weather() {
    // ECMWF gives a dew point of 0 °C at 5 °C, where tables of vapour pressure have 6.11 and 8.72 hPa.
    for (model, humidity) in [("ecmwf", 70.1), ("icon", 80.0)] {
        let (mut rows, summary) = read(&[&format!("{model}-main"), model], &[hill()], None);
        assert_lines(&summary.warnings, &[]);
        assert_says(summary, &["not in the run      wind_speed_spread_ms, ghi_spread_wm2"]);
        for row in &mut rows {
            assert!((row.values[WeatherField::HumidityPercent].take().unwrap() - humidity).abs() < 0.1);
        }
        assert_eq!(further(&rows[0]), format!("{WIND_10M} cloud_cover_percent=75 snow_depth_m=0.25"));
        let rest =
            "wind_gust_ms=12 cloud_cover_percent=75 precipitation_mm=6 snowfall_cm=2.1 snow_depth_m=0.25";
        assert_eq!(rows[1..].iter().map(further).collect::<Vec<_>>(), vec![format!("{WIND_10M} {rest}"); 4]);
    }
}

#[test]
fn gfs_has_two_windows_for_rain_and_its_ensemble_gives_the_spread() {
    let (rows, summary) = read(&["gfs-main", "gfs"], &[hill()], None);
    // The wind blows along (0.6, 0.8), and its components spread by 1 and 2 m/s.
    let rest = "wind_gust_ms=12 cloud_cover_percent=75 humidity_percent=80 precipitation_mm=6 snow_depth_m=0.25 wind_speed_spread_ms=1.71";
    let (without, with) = (format!("{WIND_10M} {rest}"), format!("{WIND_10M} {rest} ghi_spread_wm2=40"));
    assert_eq!(rows[1..].iter().map(further).collect::<Vec<_>>(), [&*with, &without, &with, &without]);
    assert_lines(&summary.warnings, &["ghi_spread_wm2 is left out of gfs for hill at 2025-06-01T12:00:00Z"]);
}

#[test]
fn unusable_messages_cost_only_their_fields() {
    let (plain, _) = read(&["gfs-main"], &[hill()], None);
    let (rows, summary) = read(&["gfs-main", "odd", "unsupported"], &[hill()], None);
    assert_eq!(main_fields(&rows), main_fields(&plain));
    assert_eq!(further(&rows[1]), format!("{WIND_10M} wind_gust_ms=12"));
    let says = [
        "rotated",
        "2025-06-01T00:00:00Z, which has no other fields",
        "humidity_percent",
        "IEEE",
        "wind_gust_ms",
    ];
    assert_lines(&summary.warnings, &says);
}

#[test]
fn points_around_a_site_give_its_main_field_and_one_off_the_grid_costs_only_itself() {
    let sites = [hill(), site("meadow", SiteKind::Solar, 50.9, 0.0)];
    let (rows, summary) = read(&["ecmwf-main"], &sites, Some(25.0));
    assert_eq!(main_fields(&rows), main_fields(&read(&["ecmwf-main"], &sites, None).0));
    // 25 km are 0.225° of latitude, and here 0.35° of longitude.
    let wind: Vec<_> = rows[1].extras.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_lines(
        &wind,
        &[
            "east_wind_speed_ms=10.175",
            "north_wind_speed_ms=10.225",
            "south_wind_speed_ms=9.775",
            "west_wind_speed_ms=9.825",
        ],
    );
    let sun: Vec<_> = rows[6].extras.iter().map(|(name, value)| (name, value.round())).collect();
    assert_eq!(
        sun,
        [("extra_east_ghi_wm2", 332.0), ("extra_south_ghi_wm2", 320.0), ("extra_west_ghi_wm2", 322.0)]
    );
    assert_lines(&summary.warnings, &["extra_north_ghi_wm2 is left out of ecmwf for meadow"]);
}

#[test]
fn a_watched_folder_notes_what_is_left_out_and_does_not_fail() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["gfs-main", "unsupported"] {
        std::fs::copy(fixture(name), folder.path().join(name)).unwrap();
    }
    let (now, mut rows) = (time("2025-06-01T12:00:00Z"), Vec::new());
    let nothing_landed = |_| Ok(Landed::default());
    let report = grib::watch_steps(
        folder.path(),
        Duration::ZERO,
        &[hill()],
        Some(25.0),
        &nothing_landed,
        now,
        &mut rows,
    )
    .unwrap();
    assert_lines(&report.failures, &[]);
    assert_lines(&report.notes, &["rotated", "IEEE", "wind_gust_ms"]);
    assert_eq!((rows.len(), rows[0].extras.iter().count()), (5, 4));
}
