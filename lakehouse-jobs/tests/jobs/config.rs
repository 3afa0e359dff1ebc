//! Bad configs.

use gatecast_jobs::Config;

use crate::support::CONFIG;

fn problems(text: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gatecast.toml");
    std::fs::write(&path, text).unwrap();
    Config::load(path).map_or_else(|error| error.to_string(), |_| String::new())
}

#[test]
fn a_bad_value_names_the_file_the_key_and_what_is_allowed() {
    let cases = [
        ("latitude = 52.1", "latitude = 95", "site[0].latitude", "-90 to 90"),
        ("latitude = 52.1", "latitude = nan", "site[0].latitude", "-90 to 90"),
        ("latitude = 52.1", "lattitude = 52.1", "lattitude", "latitude"),
        ("period_minutes = 15", "period_minutes = 7", "market[0].period_minutes", "5, 15, 30 or 60"),
        ("period_minutes = 15", "period_minutes = 0", "market[0].period_minutes", "5, 15, 30 or 60"),
        ("Europe/Berlin", "Berlin", "market[0].timezone", "IANA"),
        ("market = \"de\"", "market = \"fr\"", "site[0].market", "allowed: de"),
        ("kind = \"wind\"", "kind = \"hydro\"", "site[0].kind", "solar"),
        ("kind = \"wind\"", "kind = \"solar\"", "site[0].kind", "tilt_deg and azimuth_deg"),
        ("kind = \"wind\"", "kind = \"wind\"\ntilt_deg = 30", "site[0].tilt_deg", "solar sites only"),
        ("capacity_mw = 4.0", "capacity_mw = 0", "site[0].capacity_mw", "0.001 to"),
        ("id = \"dale\"", "id = \"hill\"", "site[1].id", "already taken"),
        ("id = \"h2\"", "id = \"h1\"", "site[0].asset[1].id", "already taken"),
        ("uri = \"lake\"", "uri = \"ftp://x/y\"", "lake.uri", "s3://"),
        ("uri = \"lake\"", "uri = \"lake\"\nkeep_history = \"1m\"", "lake.keep_history", "2h or more"),
        ("uri = \"lake\"", "uri = \"lake\"\n[run]\nstale_after = 15", "run.stale_after", "\"15m\""),
        (
            "uri = \"lake\"",
            "uri = \"lake\"\n[[portfolio]]\nid = \"p\"\nsites = [\"vale\"]",
            "portfolio[0].sites",
            "hill, dale",
        ),
        (
            "period_minutes = 15",
            "period_minutes = 15\n[[market.gate]]\nname = \"x\"",
            "market[0].gate[0]",
            "minutes_before",
        ),
    ];
    for (good, bad, key, allowed) in cases {
        let found = problems(&CONFIG.replacen(good, bad, 1));
        assert!(["gatecast.toml", key, allowed].iter().all(|part| found.contains(part)), "{bad}: {found}");
    }
}

#[test]
fn every_problem_is_reported_at_once() {
    let found = problems(&CONFIG.replace("latitude = 52", "latitude = 152"));
    assert!(found.contains("site[0].latitude") && found.contains("site[1].latitude"), "{found}");
}

#[test]
fn case_and_quoted_or_bare_dates_make_no_difference() {
    let changes = "[[site.capacity_change]]\nfrom = 2026-03-01\ncapacity_mw = 6\n[[site.capacity_change]]\nfrom = \"2026-04-01 12:00+02:00\"\ncapacity_mw = 8";
    assert_eq!(
        problems(&format!(
            "{}{changes}",
            CONFIG.replace("wind", "Wind").replace("Europe/Berlin", "europe/berlin")
        )),
        ""
    );
}

#[test]
fn the_example_config_loads() {
    Config::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../config/gatecast.toml")).unwrap();
}
