use gatecast_intake::{Collected, Mapping, Telemetry, read_telemetry};
use gatecast_jobs::Config;
use gatecast_jobs::tables::{Actual, Forecast, LatestForecast, Run};

use crate::served::{Served, until};
use crate::support::{Folder, assert_has, in_repository, time};

fn recorded(config: &Config, file: &str) -> Vec<Telemetry> {
    let mut rows = Collected::default();
    read_telemetry(&in_repository(file), &Mapping::default(), &config.known_assets(), &mut rows).unwrap();
    rows.records
}

#[test]
fn energy_in_gold_equals_what_the_plant_served_and_each_window_gets_a_corrected_forecast() {
    let folder = Folder::empty();
    let printed = folder.run("demo --dir .");
    assert_has(&printed, &["produced_at", "margin", "weather-only", "persistence", "not a real forecast"]);
    assert_has(
        &printed,
        &["prices are made up", "france,2014-10-22,1,1,", "imbalance cost, EUR", "made-up-vendor", "21 days"],
    );
    assert_has(&folder.read("comparison.html"), &["made-up-prices.csv", "not a real forecast", "<svg"]);

    let (start, end) = (time("2014-10-21T16:00:00Z"), time("2014-10-21T20:00:00Z"));
    let config = Config::load(folder.path().join("gatecast.toml")).unwrap();
    let (actuals, forecasts) = (folder.rows::<Actual>(), folder.rows::<Forecast>());
    for (site_id, file) in [
        ("la-haute-borne", "sample-data/wind-telemetry.parquet"),
        ("golden-solar", "sample-data/solar-telemetry.parquet"),
    ] {
        let served = recorded(&config, file);
        let replayed: Vec<_> =
            actuals.iter().filter(|row| &*row.site_id == site_id && row.delivery_start >= start).collect();
        assert_eq!(replayed.len(), 16);
        for actual in replayed {
            let energy_mwh = |row: &Telemetry| {
                let overlap =
                    row.interval_end.min(actual.delivery_end) - row.interval_start.max(actual.delivery_start);
                row.values.power_kw.unwrap_or(0.0) / 1000.0 * overlap.as_seconds_f64().max(0.0) / 3600.0
            };
            let served_mwh: f64 = served.iter().map(energy_mwh).sum();
            assert!(
                served_mwh > 0.0 && (actual.energy_mwh - served_mwh).abs() < 1e-6,
                "{served_mwh} {actual:?}"
            );
            assert_eq!(actual.coverage, 1.0);
        }
        let next_periods: Vec<_> = (forecasts.iter())
            .filter(|row| &*row.site_id == site_id && row.delivery_start == row.issued_at)
            .collect();
        assert_eq!(next_periods.len(), 17);
        for row in next_periods {
            assert_eq!((&*row.basis, row.telemetry_through), ("corrected", Some(row.issued_at)));
            assert!(row.model_id.starts_with(site_id) && row.replayed, "{row:?}");
        }
    }
    assert_eq!(folder.rows::<Run>().iter().map(|run| run.batches_landed).sum::<i64>(), 2 * 48);
    assert!(folder.rows::<LatestForecast>().iter().all(|row| row.issued_at == end));

    // What the demo leaves is an ordinary lake.
    assert_has(&folder.run("run --now 2014-10-21T20:05:00Z"), &["2 corrected"]);
}

#[test]
fn the_demo_touches_no_folder_of_the_users() {
    let folder = Folder::with_config("# mine\n");
    let ran = folder.try_run("demo --dir .");
    assert_eq!(ran.code, 2);
    assert_has(&ran.stderr, &["not a demo's"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn the_served_demo_exports_a_schedule_and_goes_on_forecasting_behind_its_page() {
    let folder = Folder::empty();
    let (server, printed) = Served::by(&folder, &["demo", "--dir", ".", "--serve"]);
    assert_has(&printed, &["$ gatecast export"]);
    assert_has(&std::fs::read_to_string(folder.path().join("schedule.xml")).unwrap(), &["<Point>"]);
    assert_has(&server.get("/").text(), &["<title>"]);
    let is_stopped =
        |one: &serde_json::Value| one["id"] == "coast-1" && one["attention"]["reason"] == "stopped";
    until(|| server.get("/page/fleet").json()["subjects"].as_array().unwrap().iter().any(is_stopped));
    let issued_at = || {
        let rows = server.get("/v1/forecast?site=la-haute-borne&allow_stale=true").rows();
        time(rows[0]["issued_at"].as_str().unwrap())
    };
    until(|| issued_at() > time("2014-10-21T20:00:00Z"));
}

#[test]
fn a_folder_that_cannot_be_listed_is_not_taken_for_an_empty_one() {
    let folder = Folder::empty();
    std::os::unix::fs::symlink("circle", folder.path().join("circle")).unwrap();
    let ran = folder.try_run("demo --dir circle");
    assert!(ran.code == 1 && ran.stderr.contains("cannot read circle"), "{ran:#?}");
}
