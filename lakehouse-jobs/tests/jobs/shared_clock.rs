//! The wind sites of one export are judged against the weather together.

use std::f64::consts::TAU;
use std::fmt::Write;

use gatecast_jobs::import::{import_nwp, import_telemetry};

use crate::support::*;

const SITES: [&str; 5] = ["a", "b", "c", "d", "e"];
const HOURS: std::ops::Range<i64> = -40 * 24..-5 * 24;

fn wind_ms(hour: f64) -> f64 {
    let wave = |period_hours: f64| (TAU * hour / period_hours).sin();
    7.5 + 2.0 * wave(101.0) + 1.5 * wave(37.3) + 0.8 * wave(14.9) + 0.4 * wave(9.7)
}

/// The warnings for exports of sites whose output lags the weather by these hours. They are the same whichever of
/// the two lands second.
fn warnings(exports: &[&[(&str, f64)]]) -> Vec<String> {
    let site = |id| {
        format!(
            "[[site]]\nid = '{id}'\nkind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 4\n"
        )
    };
    let farm = Farm::with(&format!("{CONFIG}{}", SITES.map(site).concat()));
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for (id, hour) in SITES.into_iter().flat_map(|id| HOURS.map(move |hour| (id, hour))) {
        let (init_at, valid_at) = (at(hour.div_euclid(24) * DAY).to_rfc3339(), at(60 * hour).to_rfc3339());
        writeln!(weather, "{id},test,{init_at},{init_at},{valid_at},{}", wind_ms(hour as f64)).unwrap();
    }
    let import_exports = |first_minute: i64, scale: f64| {
        let import = |(minute, export): (i64, &&[(&str, f64)])| {
            let rows = export.iter().flat_map(|&(id, lag_hours)| {
                let kw = move |hour: i64| scale * wind_ms(hour as f64 + 0.5 - lag_hours).powi(3);
                HOURS.map(move |hour| (id, 60 * hour, 60 * hour + 60, kw(hour)))
            });
            farm.import_with_warnings(import_telemetry, minute, &telemetry_csv(rows)).warnings
        };
        (first_minute..).zip(exports).flat_map(import).collect::<Vec<_>>()
    };
    assert_eq!(import_exports(0, 2.0), [""; 0]);
    let of_weather = farm.import_with_warnings(import_nwp, 10, &weather).warnings;
    assert_eq!(import_exports(20, 2.1), of_weather);
    of_weather
}

#[test]
fn one_site_that_leads_the_weather_a_little_is_not_blamed_on_the_export() {
    assert_eq!(warnings(&[&[("a", -1.1), ("b", 0.2), ("c", 0.3), ("d", -0.2), ("e", 0.4)]]), [""; 0]);
}

#[test]
fn an_export_that_is_an_hour_off_draws_one_warning_for_all_its_sites() {
    let found = warnings(&[&[("a", 0.4), ("b", 1.2), ("c", 1.3)], &[("d", -0.2), ("e", 0.2)]]);
    assert_eq!(found.len(), 1, "{found:?}");
    assert_has(&found[0], &["output of a, b, c is about 1 h late"]);
}

#[test]
fn a_site_that_is_hours_away_from_the_rest_of_its_export_is_still_named() {
    let found = warnings(&[&[("a", 0.0), ("b", 0.2), ("c", -5.0), ("d", -0.2), ("e", 0.1)]]);
    assert_eq!(found.len(), 1, "{found:?}");
    assert_has(&found[0], &["output of c is about 5 h early"]);
}
