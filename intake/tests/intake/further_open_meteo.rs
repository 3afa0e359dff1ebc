//! Further fields, extras and the points around a site, from Open-Meteo.

use std::{cell::Cell, time::Duration};

use gatecast_files::config::{self, Problems};
use gatecast_intake::{open_meteo::Client, *};
use serde_json::json;

use crate::{
    fake_open_meteo::{Fault, Server},
    support::*,
};

const IFS: &str = "models = ['ecmwf_ifs']";
const ALL: &str = "wind_speed_10m_ms=5.2 wind_direction_10m_deg=270 wind_gust_ms=12 cloud_cover_percent=75 \
    humidity_percent=88 precipitation_mm=2 snowfall_cm=1.4 snow_depth_m=0.25";

fn server() -> Server {
    Server::start(time("2025-10-03T06:00:00Z").timestamp())
}

fn section(keys: &str) -> WeatherSection {
    config::parse(&keys.replace(';', "\n"), "weather").unwrap()
}

/// The rows and the notes. Nothing may fail.
#[track_caller]
fn fetch_for(
    sites: &[SiteLocation],
    server: &Server,
    keys: &str,
    from: Option<&str>,
) -> (Vec<WeatherStep>, Vec<String>) {
    let section = section(&format!("url = '{}'; retries = 0; {keys}", server.url));
    let client = Client::new(&section.feeds, None, &drop).with_further(section.further.clone());
    let (now, mut rows) = (time("2025-10-03T12:30:00Z"), Vec::new());
    let past = from.map(|from| time(from)..now);
    let report =
        client.fetch_steps(sites, &|_| Ok(Landed::default()), now, past.as_ref(), &mut rows).unwrap();
    assert_lines(&report.failures, &[]);
    (rows, report.notes)
}

#[track_caller]
fn fetch(server: &Server, keys: &str) -> (Vec<WeatherStep>, Vec<String>) {
    fetch_for(&[site("hill", SiteKind::Wind, 52.0, 13.0)], server, keys, None)
}

#[test]
fn one_request_brings_the_further_fields_and_the_listed_extras() {
    let server = server();
    let (rows, notes) = fetch(&server, &format!("{IFS}; extra_variables = ['temperature_850hPa', 'cape']"));
    assert_eq!(further(&rows[1]), format!("{ALL} extra_cape=120 extra_temperature_850hpa=-4.5"));
    assert_eq!(rows[0].values[WeatherField::SnowfallCm], None, "it fell before the run began");
    assert_lines(&notes, &[]);
    assert_eq!(server.state().forecast_queries.len(), 1);
}

#[test]
fn an_ensemble_mean_brings_its_spread() {
    let (rows, _) = fetch(&server(), "models = ['ecmwf_ifs025_ensemble_mean']");
    assert_eq!(further(&rows[1]), format!("{ALL} wind_speed_spread_ms=1.5 ghi_spread_wm2=40"));
}

#[test]
fn a_variable_with_bad_values_costs_only_itself() {
    let (plain, _) = fetch(&server(), IFS);
    for (unit, value, says) in [
        ("undefined", json!(null), "no values of snow_depth"),
        ("ft", json!(1.0), "\"ft\", not m"),
        ("m", json!(-999.0), "it is -999"),
        ("m", json!("deep"), "other than numbers"),
    ] {
        let server = server();
        server.state().altered.push(("snow_depth", unit, value));
        let (rows, notes) = fetch(&server, IFS);
        assert_eq!(main_fields(&rows), main_fields(&plain));
        assert_eq!(further(&rows[1]), ALL.replace(" snow_depth_m=0.25", ""));
        assert_lines(&notes, &[says]);
    }
}

#[test]
fn variables_that_the_server_refuses_are_found_once_and_cost_only_themselves() {
    let (server, sites) = (server(), [site("hill", SiteKind::Wind, 52.0, 13.0)]);
    server.state().unknown.push("cloud_cover");
    let keys = format!("{IFS}; extra_variables = ['cape', 'nonesuch']");
    let (rows, notes) = fetch_for(&sites, &server, &keys, Some("2025-09-23T00:00:00Z"));
    assert_eq!(rows.len(), 22 * 73);
    let expected = ALL.replace(" cloud_cover_percent=75", "") + " extra_cape=120";
    assert!(rows.iter().filter(|row| row.valid_at > row.init_at).all(|row| further(row) == expected));
    assert_lines(&notes, &["refuses \"cloud_cover\"", "refuses \"nonesuch\""]);
    assert!(server.state().forecast_queries.len() < 22 + 2 * 20, "once for new runs, once for the archive");
}

#[test]
fn a_fault_while_looking_for_the_refused_variable_leaves_the_main_fields() {
    let server = server();
    server.state().unknown.push("cloud_cover");
    server.state().faults.extend([None, None, Some(Fault::Reply("503 Service Unavailable", ""))]);
    let (rows, notes) = fetch(&server, IFS);
    assert_eq!(rows.len(), 73);
    assert_says(notes.concat(), &["further weather is left out", "503"]);
}

#[test]
fn points_around_a_site_give_its_main_field_and_one_outside_the_model_costs_only_itself() {
    let sites = [site("hill", SiteKind::Wind, 52.0, 179.9), site("meadow", SiteKind::Solar, 57.9, 13.0)];
    let server = server();
    let (rows, notes) = fetch_for(&sites, &server, "models = ['icon_d2']; around_km = 25", None);
    let wind = "extra_east_wind_speed_ms=5.2 extra_north_wind_speed_ms=5.22 extra_south_wind_speed_ms=5.18 extra_west_wind_speed_ms=5.2";
    assert_eq!(further(&rows[1]), format!("{ALL} {wind}"));
    let sun = r#"{"extra_east_ghi_wm2":300.0,"extra_south_ghi_wm2":300.0,"extra_west_ghi_wm2":300.0}"#;
    assert_eq!((rows[49].extras.to_json(), rows[50].extras.to_json()), (None, Some(sun.to_owned())));
    assert_lines(&notes, &["icon_d2: extra_north_ghi_wm2 is left out for meadow"]);
    let query = &server.state().forecast_queries[1];
    assert_says(&query["longitude"], &["179.9,-179.7348,179.9,179.5348"]);
    assert_eq!(query["cell_selection"], "nearest");
}

#[test]
fn a_failed_request_for_the_points_around_costs_only_them() {
    let limit = Fault::Reply("429 Too Many Requests", r#"{"reason":"Daily API request limit exceeded."}"#);
    for fault in [limit, Fault::Reply("502 Bad Gateway", ""), Fault::NewRunArrives] {
        let server = server();
        server.state().faults.extend([None, Some(fault)]);
        let (rows, notes) = fetch(&server, &format!("{IFS}; around_km = 25"));
        assert_eq!((rows.len(), &*further(&rows[1])), (73, ALL));
        assert_lines(&notes, &["the weather around sites is left out"]);
    }
}

#[test]
fn each_point_around_a_site_counts_as_a_call() {
    let (server, waited) = (server(), Cell::new(Duration::ZERO));
    let section = section(&format!("{IFS}; url = '{}'; calls_per_minute = 60; around_km = 25", server.url));
    let sleep = |wait| waited.set(waited.get() + wait);
    let client = Client::new(&section.feeds, None, &sleep).with_further(section.further.clone());
    let (sites, now) = ([site("hill", SiteKind::Wind, 52.0, 13.0)], time("2025-10-03T12:30:00Z"));
    client.fetch_steps(&sites, &|_| Ok(Landed::default()), now, None, &mut Vec::new()).unwrap();
    assert_eq!(waited.get(), Duration::from_secs(5));
}

#[test]
fn the_section_reads_the_first_releases_keys_alike() {
    let all = "models = ['a']; url = 'b'; archive_url = 'c'; api_key_env = 'd'; horizon_hours = 1; backfill_hours = [2]; \
        timeout = '3s'; retries = 4; calls_per_minute = 5; grib_dir = 'e'; grib_settle = '6s'";
    for keys in ["", all] {
        assert_eq!(
            section(keys).feeds,
            config::parse::<WeatherConfig>(&keys.replace(';', "\n"), "").unwrap()
        );
    }
}

#[test]
fn bad_keys_for_extras_are_all_listed() {
    let many: Vec<String> = (0..26).map(|n| format!("'v{n}'")).collect();
    let keys = format!(
        "grib_dir = 'x'; around_km = 0; extra_variables = ['a,b', 'cape', 'CAPE', {}]",
        many.join(",")
    );
    let mut problems = Problems::new("");
    section(&keys).validate(&mut problems);
    let messages: Vec<_> =
        problems.finish().unwrap_err().problems.into_iter().map(|one| one.message).collect();
    assert_lines(
        &messages,
        &["allowed: 1 to 500", "up to 28", "models is empty", "letters, digits", "a second time"],
    );
}
