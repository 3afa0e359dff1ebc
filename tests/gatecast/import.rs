//! `import`: flags, profiles, dry runs and what lands.

use gatecast_jobs::tables::{Outage, Reading, Rejected, Weather};

use crate::exports::{GERMAN_COLUMNS, config, german_export, hill, printed};
use crate::support::{Folder, assert_has, in_repository, time};

const T1: &str = "--asset T1 --timezone UTC --stamp start";

fn export(values: [&str; 3]) -> String {
    let rows = (0..).zip(values).map(|(row, kw)| format!("2025-06-01 10:{row}0,{kw}\n"));
    format!("time,power_kw\n{}", rows.collect::<String>())
}

fn silver_kw(folder: &Folder) -> Vec<f64> {
    folder.run("run --now 2025-06-01T12:00:00Z");
    let rows = folder.run("show silver/telemetry --format csv --columns power_kw");
    rows.lines().skip(1).map(|kw| kw.parse().unwrap()).collect()
}

#[test]
fn following_the_messages_leads_to_an_import() {
    let folder = hill();
    folder.write(
        "a.csv",
        b"Zeit;Leistung \xd8\n01/06/2025 10:10;900000\n01/06/2025 10:20;1000000\n01/06/2025 10:30;1100000\n",
    );
    let mut command = "import telemetry a.csv".to_owned();
    for (asked, answer) in [
        ("--encoding", "--encoding windows-1252"),
        ("--column time=", "--column time=Zeit"),
        ("--column power_kw=", "--column power_kw=leistung_ø"),
        ("--asset", "--asset T2"),
        ("--stamp", "--stamp end"),
        ("--date-order", "--date-order dmy"),
        ("--timezone", "--timezone -07:00"),
        ("--column 'power_w=", ""),
    ] {
        assert_has(&printed(2, folder.try_run(&command)), &["a.csv, line", asked]);
        command = format!("{command} {answer}");
    }
    assert!(folder.rows::<Reading>().is_empty());
    folder.run(&command.replace("power_kw", "power_w"));
    let first = &folder.rows::<Reading>()[0];
    assert_eq!(
        (&*first.asset_id, first.interval_start, first.mean),
        ("T2", time("2025-06-01T17:00:00Z"), Some(900.0))
    );
}

#[test]
fn measurements_from_the_future_are_warned_of() {
    let folder = hill();
    folder.write("past.csv", export(["900", "1000", "1100"]));
    folder.write("future.csv", export(["900", "1000", "1100"]).replace("2025", "2052"));
    let shown = printed(0, folder.try_run(&format!("import telemetry past.csv future.csv {T1} --dry-run")));
    assert_has(&shown, &["future.csv has measurements until 2052-06-01T10:30:00Z, which is in the future"]);
    assert!(!shown.contains("past.csv has"), "{shown}");
}

#[test]
fn a_dry_run_shows_what_was_understood_and_writes_nothing() {
    let folder = hill();
    folder.write(
        "a.csv",
        german_export(time("2025-06-01T00:00:00Z"), time("2025-07-01T00:00:00Z")) + "Summe;;1;\n",
    );
    let shown = folder.run(&format!(
        "import telemetry a.csv --dry-run --timezone Europe/Berlin --stamp end {GERMAN_COLUMNS}"
    ));
    let first_row = "T1 2025-06-01T00:00:00Z to 2025-06-01T00:10:00Z power_kw=";
    assert_has(&shown, &["header on line 3", "decimal comma", "not used", "8640 read, 1 bad", first_row]);
    assert!(!folder.path().join("lake").exists());
}

#[test]
fn one_bad_file_stops_them_all_and_a_bad_row_only_itself() {
    let folder = hill();
    folder.write("a.csv", export(["100", "#REF!", "300"]));
    folder.write("b.csv", "time,speed\n");
    assert_has(&printed(2, folder.try_run(&format!("import telemetry a.csv b.csv {T1}"))), &["b.csv"]);
    assert_eq!((folder.rows::<Reading>().len(), folder.rows::<Rejected>().len()), (0, 0));
    let said = printed(0, folder.try_run(&format!("import telemetry a.csv {T1}")));
    assert_has(&said, &["2 rows landed, 1 rejected", "a.csv, line 3", "#REF!"]);
    folder.run(&format!("import telemetry a.csv --again {T1}"));
    let rejected = folder.rows::<Rejected>();
    assert_eq!(rejected.len(), 1);
    assert_eq!(rejected[0].payload.as_deref(), Some(&b"2025-06-01 10:10,#REF!"[..]));
}

#[test]
fn the_value_imported_last_prevails_and_an_empty_cell_replaces_nothing() {
    let folder = hill();
    std::fs::create_dir(folder.path().join("exports")).unwrap();
    folder.write("exports/1.csv", export(["100", "200", "300"]));
    folder.write("exports/2.csv", export(["110", "", "310"]) + "2025-06-01 10:20,320\n");
    folder.write("exports/.hidden", "not an export");
    let said = printed(0, folder.try_run(&format!("import telemetry exports {T1}")));
    assert_has(&said, &["repeat the asset and time"]);
    assert_eq!(silver_kw(&folder), [110.0, 200.0, 320.0]);
    assert_has(&folder.run(&format!("import telemetry exports/1.csv {T1}")), &["already imported"]);
    assert_eq!(silver_kw(&folder), [110.0, 200.0, 320.0]);
    folder.run(&format!("import telemetry exports/1.csv --again {T1}"));
    assert_eq!(silver_kw(&folder), [100.0, 200.0, 300.0]);
}

#[test]
fn a_profile_stands_for_its_flags_and_flags_override_it() {
    let folder = hill();
    let profile = "[[import_profile]]\nid = 'p'\nasset = 'T1'\ntimezone = 'UTC'\nstamp = 'start'\ncolumns.power_kw = 'P'\n";
    folder.write("gatecast.toml", config(&folder) + profile);
    folder.write("a.csv", export(["1.5", "2.5", "3.5"]).replace("power_kw", "P"));
    folder.run("import telemetry a.csv --profile p --column power_mw=P");
    assert_eq!(silver_kw(&folder), [1500.0, 2500.0, 3500.0]);
    assert_has(
        &folder.run(&format!("import telemetry a.csv --column power_mw=P {T1}")),
        &["already imported"],
    );
    for (flags, says) in [
        ("--profile q", "allowed: p"),
        ("--profile p --asset T9", "\"T1\", \"T2\""),
        ("--profile p --alias WEA=T9", "--alias names \"T9\""),
        ("--profile p --encoding klingon", "not a known encoding"),
        ("--column time=a --column time=b", "twice"),
        ("--column time", "each side of ="),
    ] {
        assert_has(&printed(2, folder.try_run(&format!("import telemetry a.csv {flags}"))), &[says]);
    }
}

#[test]
fn a_clock_that_is_an_hour_off_is_noticed_whichever_lands_second() {
    let folder =
        Folder::with_config(&std::fs::read_to_string(in_repository("sample-data/gatecast.toml")).unwrap());
    for name in ["nwp", "wind-telemetry", "solar-telemetry"] {
        std::fs::copy(in_repository(&format!("sample-data/{name}.parquet")), folder.path().join(name))
            .unwrap();
    }
    let warnings = |command: &str| {
        let ran = folder.try_run(&format!("import {command}"));
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.stderr
    };
    let late = "--ignore-offsets --timezone -01:00";
    assert_has(
        &warnings(&format!("telemetry solar-telemetry --dry-run {late}")),
        &["solar noon", "1 h late"],
    );
    assert_eq!(warnings(&format!("telemetry wind-telemetry {late}")), "");
    assert_has(&warnings("nwp nwp"), &["the weather", "la-haute-borne", "1 h late"]);
    assert_has(&warnings(&format!("telemetry wind-telemetry --dry-run {late}")), &["1 h late"]);
    assert_eq!(warnings("telemetry wind-telemetry solar-telemetry"), "");
    assert_eq!(warnings("nwp nwp --again"), "");
}

#[test]
fn vendors_weather_and_planners_outages_take_the_same_flags() {
    let folder = hill();
    folder.write("acme.csv", "Valid;WS120\n13.06.2025 12:00;7,5\n");
    folder.run(
        "import nwp acme.csv --site hill --model acme --init-at 2025-06-13T00:00Z --available-after 5h \
         --wind-height-m 120 --timezone Europe/Berlin --column time=Valid --column wind_speed_ms=WS120",
    );
    let step = &folder.rows::<Weather>()[0];
    assert_eq!(
        (step.available_at, step.valid_at),
        (time("2025-06-13T05:00:00Z"), time("2025-06-13T10:00:00Z"))
    );
    assert_eq!((step.wind_speed_ms, step.wind_height_m), (Some(7.5), Some(120.0)));

    folder.write("plan.csv", "Turbine;From;Until;Rest\nWEA2;13.06.2025 08:00;13.06.2025 20:00;0,5\n");
    folder.run("import outages plan.csv --timezone Europe/Berlin --known-at 2025-06-01 --alias WEA2=T2 --column available_mw=Rest");
    let outage = &folder.rows::<Outage>()[0];
    assert_eq!((&*outage.site_id, outage.asset_id.as_deref()), ("hill", Some("T2")));
    assert_eq!((outage.start_at, outage.available_mw), (time("2025-06-13T06:00:00Z"), 0.5));
}

#[test]
fn a_counter_goes_on_from_a_file_that_is_already_imported() {
    let folder = hill();
    folder.write("a.csv", "time,C\n2025-06-01 10:00,5000\n2025-06-01 10:10,5100\n");
    folder.write("b.csv", "time,C\n2025-06-01 10:20,5210\n2025-06-01 10:30,5330\n");
    folder.run(&format!("import telemetry a.csv {T1} --column counter_kwh=C"));
    folder.run(&format!("import telemetry a.csv b.csv {T1} --column counter_kwh=C"));
    assert_eq!(silver_kw(&folder), [600.0, 660.0, 720.0]);
}
