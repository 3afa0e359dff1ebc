//! Parquet, and the clock checks, on the real sample data.

use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use gatecast_intake::{
    shift::{Hourly, Shift, SolarNoon},
    *,
};

use crate::support::*;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../sample-data").join(name)
}

fn read(name: &str) -> Vec<Telemetry> {
    let turbines = ["R80711", "R80721", "R80736", "R80790"].map(|id| (id.to_owned(), 2050.0));
    let assets = turbines.into_iter().chain([("golden-solar".to_owned(), 3400.0)]).collect();
    let mut rows = Collected::default();
    read_telemetry(&sample(name), &Mapping::default(), &assets, &mut rows).unwrap();
    assert_eq!(rows.bad_rows, []);
    rows.records
}

fn moved(row: &Telemetry, hours: i32) -> Telemetry {
    let by = TimeDelta::hours(hours.into());
    Telemetry { interval_start: row.interval_start + by, interval_end: row.interval_end + by, ..row.clone() }
}

fn hours(shifts: Vec<Shift>) -> Vec<i32> {
    shifts.iter().map(|shift| shift.hours).collect()
}

#[test]
fn solar_output_shows_a_clock_that_is_off_by_whole_hours() {
    let rows = read("solar-telemetry.parquet");
    assert_eq!((rows.len(), rows.iter().filter(|row| row.values.power_kw.is_none()).count()), (13_152, 57));
    let shifts = |by: &dyn Fn(&Telemetry) -> i32| {
        let mut check = SolarNoon::default();
        rows.iter().for_each(|row| check.add(&moved(row, by(row)), 3400.0));
        check.shifts(-105.18)
    };
    assert_eq!(shifts(&|_| 0), []);
    for by in [-6, -1, 1] {
        assert_eq!(hours(shifts(&|_| by)), [by]);
    }
    let until_autumn = shifts(&|row| i32::from(row.interval_start < time("2014-09-01T00:00:00Z")));
    assert_eq!(until_autumn[0].to_string(), "about 1 h late in 2014-06 to 2014-08");
}

#[test]
fn wind_output_shows_a_clock_that_is_off_against_the_weather() {
    let sites = [
        site("la-haute-borne", SiteKind::Wind, 48.45, 5.59),
        site("golden-solar", SiteKind::Solar, 39.74, -105.18),
    ];
    let mut runs = Collected::default();
    assert_eq!(
        read_nwp(&sample("nwp.parquet"), &Mapping::default(), &sites, &mut runs).unwrap().records,
        17_600
    );
    let mut weather = Hourly::default();
    for step in runs.records {
        step.wind_speed_ms.inspect(|&speed| weather.add_wind(step.valid_at, speed));
    }
    let rows = read("wind-telemetry.parquet");
    for by in [0, -1, 1, 2] {
        let mut output = Hourly::default();
        rows.iter().for_each(|row| output.add_output(&moved(row, by), 2050.0));
        let expected: &[i32] = if by == 0 { &[] } else { &[by] };
        assert_eq!(hours(output.shifts_against(&weather)), expected);
        assert_eq!(output.shifts_against(&Hourly::default()), []);
    }
}
