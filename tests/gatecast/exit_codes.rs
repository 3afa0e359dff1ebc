use crate::support::{Folder, assert_has};

const CONFIG: &str = r#"
lake = { uri = "lake" }
market = [{ id = "de", timezone = "Europe/Berlin", period_minutes = 15 }]
site = [{ id = "hill", kind = "wind", market = "de", latitude = 52.1, longitude = 13.2, capacity_mw = 24.0 }]
"#;

#[test]
fn bad_usage_config_and_input_exit_2_and_name_the_cause() {
    let folder = Folder::with_config(CONFIG);
    folder.write("bad.toml", CONFIG.replace("= 15", "= 20"));
    folder.write("no-power.csv", "asset_id,interval_start\nhill,2026-06-01T00:00:00Z\n");
    for (arguments, parts) in [
        ("--config missing.toml run", &["missing.toml"][..]),
        ("--config bad.toml run", &["bad.toml", "period_minutes", "5, 15, 30 or 60"]),
        ("run --now yesterday", &["--now", "yesterday"]),
        ("run --trigger often", &["every=5m"]),
        ("import telemetry missing.csv", &["missing.csv"]),
        ("import telemetry no-power.csv", &["no-power.csv", "power"]),
        ("show nothing", &["gold/forecast_latest"]),
        ("show forecast --site dale", &["dale"]),
        ("rebuild gold/forecast --from 2026-06-01", &["gold/forecast"]),
        ("backtest --from 2026-06-01 --to 2026-06-02", &["2026-06-01"]),
    ] {
        let ran = folder.try_run(arguments);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{arguments}: {ran:?}");
        assert_has(&ran.stderr, parts);
    }
}

#[test]
fn a_site_with_no_input_gets_climatology_and_status_exits_3() {
    let folder = Folder::with_config(CONFIG);
    assert_has(&folder.run("run --now 2026-06-01T00:00:00Z"), &["1 climatology"]);
    let ran = folder.try_run("status --now 2026-06-01T00:01:00Z");
    assert_eq!(ran.code, 3, "{ran:?}");
    assert_has(&ran.stdout, &["hill", "telemetry", "weather"]);
}

#[test]
fn with_the_broker_down_or_its_password_lost_the_forecast_goes_out_and_the_run_exits_1() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (login, cause) in [("", "broker"), (", username = 'jobs', password_file = 'lost'", "password_file")] {
        let folder = Folder::with_config(&format!("{CONFIG}broker = {{ url = 'mqtt://{closed}'{login} }}"));
        let ran = folder.try_run("run");
        assert_eq!(ran.code, 1, "{ran:?}");
        assert_has(&ran.stdout, &["1 climatology"]);
        assert_has(&ran.stderr, &[cause]);
        assert_has(&folder.run("show runs --format csv --columns outcome,error"), &["failed", cause]);
    }
}

#[test]
fn a_replay_warns_when_it_replaces_a_live_forecast() {
    let folder = Folder::with_config(CONFIG);
    let warns = || folder.try_run("run --now 2026-06-01T00:00:00Z").stderr.contains("live forecast");
    assert!(!warns());
    folder.run("run");
    assert!(warns());
}

#[test]
fn show_selects_a_portfolio_and_refuses_a_site_in_its_place() {
    let folder =
        Folder::with_config(&format!("{CONFIG}portfolio = [{{ id = \"all\", sites = [\"hill\"] }}]"));
    folder.run("run --now 2026-06-01T00:00:00Z");
    assert_has(&folder.run("show portfolio_forecast --site all --format csv"), &["\nall,de,"]);
    assert_eq!(folder.try_run("show portfolio_forecast --site hill").code, 2);
}
