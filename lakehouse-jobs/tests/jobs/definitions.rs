//! Every signal and weather field that is defined reaches its column, and is in the manual.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use gatecast_intake::{Signal, WeatherField};
use gatecast_jobs::import::{import_nwp, import_telemetry};
use gatecast_jobs::tables::Weather;

use crate::support::*;

/// A plausible value for each name, and no two alike.
fn distinct_values(ranges: &[(&'static str, RangeInclusive<f64>)]) -> Vec<(&'static str, f64)> {
    let numbered = ranges.iter().zip(1..);
    numbered.map(|((name, range), n)| (*name, range.start().max(0.0) + f64::from(n) / 64.0)).collect()
}

fn csv(mut header: String, mut row: String, values: &[(&str, f64)]) -> String {
    for (name, value) in values {
        header += &format!(",{name}");
        row += &format!(",{value}");
    }
    format!("{header}\n{row}\n")
}

#[track_caller]
fn assert_in_own_columns(row: &impl Debug, values: &[(&str, f64)]) {
    for (name, value) in values {
        assert_has(&format!("{row:?}"), &[&format!(" {name}: Some({value:?})")]);
    }
}

#[test]
fn every_signal_reaches_the_silver_column_of_its_name() {
    let values = distinct_values(&Signal::ALL.map(|signal| (signal.name(), signal.plausible(4000.0))));
    let key = format!("dale,{},{}", at(0).to_rfc3339(), at(10).to_rfc3339());
    let farm = Farm::new();
    farm.import(import_telemetry, 10, &csv("asset_id,interval_start,interval_end".into(), key, &values));
    farm.run(15, &[]);
    assert_in_own_columns(&farm.telemetry("dale")[0], &values);
}

#[test]
fn every_weather_field_reaches_the_bronze_column_of_its_name() {
    let ranges = WeatherField::ALL.map(|field| (field.name(), field.plausible().unwrap_or(0.0..=1.0)));
    let values = distinct_values(&ranges);
    let key = format!("dale,test,{0},{0},{1}", at(0).to_rfc3339(), at(60).to_rfc3339());
    let farm = Farm::new();
    farm.import(import_nwp, 0, &csv("site_id,model,init_at,available_at,valid_at".into(), key, &values));
    assert_in_own_columns(&farm.rows::<Weather>()[0], &values);
}

#[test]
fn the_manual_names_every_signal_and_weather_field() {
    let named = |path: &str, names: &[&str]| {
        let page = std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        names.iter().for_each(|name| assert!(page.contains(name), "add {name} to {path}"));
    };
    named("docs/importing.md", &Signal::ALL.map(Signal::name));
    named("docs/gateway-configuration.md", &Signal::ALL.map(Signal::name));
    named("docs/weather.md", &WeatherField::ALL.map(WeatherField::name));
}
