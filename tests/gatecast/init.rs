//! `init`, `check` and `completions`.

use std::net::TcpListener;

use gatecast_jobs::Config;
use gatecast_plant_sim::Broker;

use crate::exports::{HILL, config, edit_config, hill, printed, weather_service};
use crate::fake_open_meteo::Fault;
use crate::support::{Folder, assert_has};

const CAPE: &str = "init --site \"Kaap\\1\" --kind SOLAR --latitude -33.9 --longitude -18.4 --capacity-mw 5 \
                    --timezone africa/johannesburg --no-weather";

#[test]
fn init_writes_what_it_was_told_and_replaces_nothing() {
    let folder = Folder::empty();
    folder.run(&format!("{CAPE} --tilt-deg 30"));
    let written = config(&folder);
    assert_has(&written, &["azimuth_deg = 0.0"]);
    assert_has(&printed(2, folder.try_run(&format!("{CAPE} --tracker"))), &["already exists"]);
    assert_eq!(config(&folder), written);
    folder.run(&format!("--config new/tracker.toml {CAPE} --tracker"));
    let loaded = Config::load(folder.path().join("new/tracker.toml")).unwrap();
    assert_eq!((&*loaded.sites()[0].id, loaded.sites()[0].spec.latitude), ("\"Kaap\\1\"", -33.9));
}

#[test]
fn init_names_every_bad_flag_and_writes_nothing() {
    let folder = Folder::empty();
    let bad = HILL.replace("52.1", "95").replace("Europe/", "").replace("T2", "T1")
        + " --no-weather --broker nowhere";
    let says = ["--latitude is 95", "--timezone is \"Berlin\"", "--asset is \"T1\""];
    assert_has(&printed(2, folder.try_run(&bad.replace("--broker nowhere", ""))), &says);
    assert_has(&printed(2, folder.try_run(&bad)), &["--broker", "mqtt://"]);
    assert_has(&printed(2, folder.try_run(CAPE)), &["--tilt-deg or --tracker"]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn every_commented_key_of_a_new_config_is_valid() {
    let folder = hill();
    let is_key = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let text = config(&folder);
    let lines: Vec<_> =
        text.lines().map(|line| line.strip_prefix("# ").filter(is_key).unwrap_or(line)).collect();
    folder.write("gatecast.toml", lines.join("\n"));
    assert!(Config::load(folder.path().join("gatecast.toml")).unwrap().import_profile("historian").is_ok());
}

#[test]
fn check_tries_the_lake_the_broker_and_the_weather_and_leaves_nothing() {
    let broker = tokio::runtime::Runtime::new().unwrap().block_on(Broker::start()).unwrap();
    let (server, folder) = (weather_service(), Folder::empty());
    folder.run(&format!("{HILL} --weather-url {} --broker {}", server.url, broker.url()));
    assert_has(&folder.run("check"), &["config   ok", "lake     ok", "broker   ok", "weather  ok"]);
    assert_eq!(folder.path().join("lake").read_dir().unwrap().count(), 0);
    server.state().faults.push_back(Some(Fault::Reply("403 Forbidden", "")));
    assert_has(&printed(1, folder.try_run("check")), &["weather  PROBLEM", "denied"]);
}

#[test]
fn check_reports_every_problem_at_once() {
    let not_a_broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = not_a_broker.local_addr().unwrap();
    std::thread::spawn(move || not_a_broker.incoming().for_each(drop));
    let (server, folder) = (weather_service(), Folder::empty());
    folder.run(&format!(
        "{HILL} --weather-url {} --weather-model nonesuch --broker mqtt://{address}",
        server.url
    ));
    folder.write("lake", "a file where the lake should be");
    edit_config(&folder, "latitude = 52.1", "latitude = 152.1\nhub_hieght_m = 120");
    edit_config(&folder, "[weather]", "[weather]\ngrib_dir = 'absent'");
    folder.write("gatecast.toml", config(&folder) + "[[import_profile]]\nid = 'p'\nasset = 'T9'\n");
    let says = [
        "site[0].latitude is 152.1",
        "site[0].hub_hieght_m is not a known key",
        "import_profile[0].asset \"T9\"",
        "lake     PROBLEM",
        "no connection to the broker",
        "cannot read absent",
        "nonesuch at",
        "problems found: 7",
    ];
    assert_has(&printed(2, folder.try_run("check")), &says);
}

#[test]
fn completions_need_no_config() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&Folder::empty().run(&format!("completions {shell}")), &["telemetry", "date-order"]);
    }
}
