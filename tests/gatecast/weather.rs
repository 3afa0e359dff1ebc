//! `weather`, against a server on loopback and a folder of GRIB2 files.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::time::Duration;

use gatecast_jobs::config::parse_time;
use gatecast_jobs::tables::Weather;

use crate::exports::{HILL, edit_config, hill, hill_served_by, printed, weather_service};
use crate::fake_open_meteo::Fault;
use crate::release_lake::released_lake;
use crate::support::{BINARY, Folder, assert_has, in_repository};

fn gatecast_weather(folder: &Folder) -> Command {
    let mut command = Command::new(BINARY);
    command.current_dir(folder.path()).args(["--config", "gatecast.toml", "weather"]).stdout(Stdio::null());
    command
}

#[test]
fn a_run_lands_once_however_many_fetch_it() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    let fetches = [(); 3].map(|()| gatecast_weather(&folder).spawn().unwrap());
    assert_eq!(fetches.map(|mut fetch| fetch.wait().unwrap().code()), [Some(0); 3]);
    let asked = server.state().forecast_queries.len();
    assert_has(&folder.run("weather"), &["no new weather"]);
    let rows = folder.rows::<Weather>();
    assert_eq!((rows.len(), server.state().forecast_queries.len()), (73, asked));
    let newest = server.state().newest_run;
    assert_eq!((rows[0].init_at.timestamp(), rows[0].available_at.timestamp()), (newest, newest + 6 * 3600));
}

#[test]
fn a_backfill_keeps_what_it_got_and_goes_on_from_there() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    let limit = Fault::Reply("429 Too Many Requests", r#"{"reason":"Daily API request limit exceeded."}"#);
    server.state().faults.extend([None, None, None, Some(limit)]);
    let backfill = "weather --from 2025-06-01 --to 2025-06-04";
    assert_has(&printed(1, folder.try_run(backfill)), &["3 runs landed", "run it again later"]);
    assert_has(&folder.run(backfill), &["4 runs landed"]);
    let rows = folder.rows::<Weather>();
    let runs: BTreeSet<_> = rows.iter().map(|row| row.init_at).collect();
    assert_eq!((runs.len(), rows.len()), (7, 7 * 73));
    assert_has(&printed(2, folder.try_run("weather --from 2199-01-01")), &["in the past"]);
}

#[test]
fn a_backfill_says_its_cost_first_and_the_next_one_knows_what_was_missing() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    server.state().missing_runs.push(parse_time("2025-06-02").unwrap().timestamp());
    let backfill = "weather --from 2025-06-01 --to 2025-06-04";
    let first = folder.try_run(backfill);
    assert!(first.stderr.starts_with("past runs to fetch: 6, at a cost of about 8 calls"), "{first:?}");
    assert_has(&printed(0, first), &["6 runs landed", "not in Open-Meteo's archive: 1"]);
    let asked = server.state().forecast_queries.len();
    assert_has(&printed(0, folder.try_run(backfill)), &["no new weather", "not asked for: 1"]);
    assert_eq!(server.state().forecast_queries.len(), asked);

    let other = weather_service();
    edit_config(&folder, "[weather]", &format!("[weather]\narchive_url = '{}'", other.url));
    assert_has(&folder.run(backfill), &["1 run landed"]);
}

#[test]
fn a_run_goes_on_with_the_last_good_weather_while_a_fetch_hangs() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    edit_config(&folder, "[weather]", "[weather]\ntimeout = '10m'");
    server.state().newest_run -= 6 * 3600;
    folder.run("weather");
    server.state().newest_run += 6 * 3600;
    server.state().faults.push_back(Some(Fault::Silence));
    let mut hanging = gatecast_weather(&folder).spawn().unwrap();
    while !server.state().faults.is_empty() && hanging.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let (ran, still_hangs) = (folder.try_run("run"), hanging.try_wait().unwrap().is_none());
    hanging.kill().unwrap();
    hanging.wait().unwrap();
    assert!(still_hangs);
    assert_has(&printed(0, ran), &["1 nwp_only"]);
    let status: serde_json::Value = serde_json::from_str(&folder.try_run("status --json").stdout).unwrap();
    assert!(status["sites"][0]["weather_age_seconds"].as_f64().unwrap() >= 7.0 * 3600.0, "{status}");
}

#[test]
fn the_key_comes_from_the_environment_and_an_offshore_site_asks_for_sea() {
    let (server, folder) = (weather_service(), Folder::empty());
    folder.run(&format!("{HILL} --offshore --weather-url {}", server.url));
    edit_config(&folder, "[weather]", "[weather]\napi_key_env = 'GATECAST_TEST_KEY'");
    assert_has(&printed(2, folder.try_run("weather")), &["api_key_env"]);
    assert!(gatecast_weather(&folder).env("GATECAST_TEST_KEY", "made-up").status().unwrap().success());
    let query = &server.state().forecast_queries[0];
    assert_eq!((&*query["apikey"], &*query["cell_selection"]), ("made-up", "sea"));
}

#[test]
fn a_run_in_many_grib_files_lands_alike_from_a_watched_folder_and_by_import() {
    let [watched, imported] = [(); 2].map(|()| {
        let folder = hill();
        edit_config(&folder, "52.1", "50.31");
        edit_config(&folder, "13.2", "0.17");
        std::os::unix::fs::symlink(in_repository("intake/tests/grib/icon-eu"), folder.path().join("grib"))
            .unwrap();
        folder
    });
    assert_has(&printed(2, watched.try_run("weather")), &["no [weather]"]);
    edit_config(&watched, "# [weather]", "[weather]\ngrib_dir = 'grib'\ngrib_settle = '0s'");
    assert_has(&watched.run("weather"), &["1 run landed"]);
    assert_has(&watched.run("weather"), &["no new weather"]);
    assert_has(&imported.run("import nwp grib"), &["18 GRIB2 files: 3 rows landed"]);
    assert_has(&imported.run("import nwp grib"), &["already imported"]);
    let [watched, imported] = [watched, imported].map(|folder| {
        let values =
            |row: &Weather| (row.available_at, row.valid_at, row.wind_speed_ms.unwrap(), row.ghi_wm2);
        folder.rows().iter().map(values).collect::<Vec<_>>()
    });
    assert_eq!(watched, imported);
}

#[test]
fn further_fields_extras_and_the_points_around_a_site_land_from_every_feed() {
    let server = weather_service();
    let folder = hill_served_by(&server);
    edit_config(&folder, "[weather]", "[weather]\naround_km = 5\nextra_variables = ['cape', 'nonesuch']");
    assert_has(&printed(0, folder.try_run("check")), &["extra_nonesuch is left out"]);
    assert_has(&printed(0, folder.try_run("weather")), &["1 run landed", "extra_nonesuch is left out"]);
    let row = folder.rows::<Weather>().remove(1);
    assert_eq!((row.snowfall_cm, row.cloud_cover_percent), (Some(1.4), Some(75.0)));
    assert_has(&row.extras.unwrap(), &[r#"{"extra_cape":120.0,"extra_east_wind_speed_ms":"#]);

    edit_config(&folder, "52.1", "50.0");
    edit_config(&folder, "13.2", "0.0");
    let grib = in_repository("intake/tests/grib/further/gfs-main.grib2");
    std::fs::copy(grib, folder.path().join("gfs.grib2")).unwrap();
    folder.run("import nwp gfs.grib2");
    let row = folder.rows::<Weather>().into_iter().find(|row| &*row.model == "gfs").unwrap();
    assert_has(&row.extras.unwrap(), &[r#""extra_north_wind_speed_ms":10.045"#]);
}

#[test]
fn a_file_that_the_first_release_imported_gains_its_further_fields_when_asked() {
    let (folder, table) = (released_lake(), "bronze/nwp");
    let file = "site_id,model,init_at,available_at,valid_at,wind_speed_ms,wind_gust_ms\n\
        hill,acme,2026-06-15T00:00Z,2026-06-15T05:00Z,2026-06-15T12:00Z,7,11\n";
    folder.write("old.csv", file);
    // The release remembered a file by a mark with the SHA-256 of its bytes and its flags, here `{}`.
    let digest = "67c13bdf8206e0b117089372ffd474ee3028166e8c2c4aff2ad83178f1e801de";
    let mark = serde_json::json!({"txn": {"appId": format!("gatecast.import.{digest}"), "version": 1}});
    let log = format!("lake/{table}/_delta_log/00000000000000000001.json");
    let commit = std::fs::read_to_string(folder.path().join(&log)).unwrap();
    folder.write(&log, format!("{}\n{mark}\n", commit.trim_end()));

    assert_has(&printed(0, folder.try_run("import nwp old.csv")), &["already imported", "give --again"]);
    folder.run("import nwp old.csv --again");
    let gusts: Vec<f64> = folder.rows::<Weather>().iter().filter_map(|row| row.wind_gust_ms).collect();
    assert_eq!(gusts, [11.0]);
    assert!(!printed(0, folder.try_run("import nwp old.csv")).contains("--again"));
}
