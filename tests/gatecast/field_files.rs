//! Files as loggers and people's tools write them, imported with the command.

use gatecast_jobs::tables::{Actual, Outage, Reading};

use crate::support::{Folder, assert_has, assert_near};

fn site(capacity_mw: f64, more: &str) -> Folder {
    Folder::with_config(&format!(
        "[lake]\nuri = 'lake'\n[[market]]\nid = 'local'\ntimezone = 'UTC'\nperiod_minutes = 30\n[[site]]\nid = 's'\nkind = 'wind'\n\
         market = 'local'\nlatitude = 48.0\nlongitude = 11.0\ncapacity_mw = {capacity_mw:?}\n{more}"
    ))
}

/// Each reading's start and mean.
fn landed(folder: &Folder) -> String {
    let mut rows: Vec<Reading> = folder.rows();
    rows.sort_by_key(|row| row.interval_start);
    let text = |row: &Reading| {
        format!(
            "{} {}",
            row.interval_start.format("%R"),
            row.mean.map_or("-".into(), |mean| format!("{mean:.2}"))
        )
    };
    Vec::from_iter(rows.iter().map(text)).join(", ")
}

/// What it printed, and what landed.
#[track_caller]
fn import(capacity_mw: f64, text: &str, flags: &str) -> (String, String) {
    let folder = site(capacity_mw, "");
    folder.write("in.csv", text);
    (folder.run_script(&format!("gatecast import telemetry in.csv --asset s {flags}")), landed(&folder))
}

fn actuals_mw(folder: &Folder) -> Vec<f64> {
    folder.run("run --now 2025-06-11T00:00Z");
    let mut rows: Vec<Actual> = folder.rows();
    rows.sort_by_key(|row| row.delivery_start);
    rows.iter().map(|row| row.power_mw).collect()
}

fn every_ten_minutes(header: &str, values: &[&str]) -> String {
    let rows = values
        .iter()
        .enumerate()
        .map(|(n, value)| format!("2025-06-10T{:02}:{}0:00Z,{value}\n", 9 + n / 6, n % 6));
    format!("{header}\n{}", String::from_iter(rows))
}

#[test]
fn a_counters_dropout_makes_no_power_that_the_plant_never_had() {
    let (said, rows) = import(
        0.15,
        &every_ten_minutes("Timestamp,Total", &["4", "8", "12", "0", "19", "23"]),
        "--column counter_kwh=Total",
    );
    assert_eq!(rows, "09:00 24.00, 09:10 24.00, 09:20 21.00, 09:30 21.00, 09:40 24.00");
    assert_has(&said, &["a counter drops out"]);
}

#[test]
fn a_period_of_no_value_codes_has_no_actual() {
    let folder = site(40.0, "");
    folder.write(
        "in.csv",
        every_ten_minutes("Timestamp,Power (kW)", &["18000", "18100", "18200", "-999", "-999", "-999"]),
    );
    assert_has(
        &folder.run_script("gatecast import telemetry in.csv --asset s --stamp start"),
        &["warning", "-999", "--no-value"],
    );
    let actuals = actuals_mw(&folder);
    assert_eq!(actuals.len(), 1);
    assert_near(actuals[0], 18.1, 1e-9);
}

#[test]
fn a_historians_bad_zeros_do_not_lower_the_actuals_however_its_tags_are_mapped() {
    let row =
        |(tag, minute, value, quality)| format!("{tag},2025-06-10T09:{minute:02}:00Z,{value},{quality}\n");
    let rows = [0, 10, 20].into_iter().flat_map(|minute| {
        let (t1_kw, quality) = if minute == 0 { (1200, "Good") } else { (0, "Bad") };
        [
            ("T1.ActivePower", minute, t1_kw, quality),
            ("T1.WindSpeed", minute, 7, "Good"),
            ("T2.ActivePower", minute, 1100, "Good"),
        ]
    });
    let text = format!("Tag,Timestamp,Value,Quality\n{}", String::from_iter(rows.map(row)));
    let by_alias =
        "--column asset_id=Tag --column power_kw=Value --alias T1.ActivePower=T1 --alias T2.ActivePower=T2";
    let wind = "--column asset_id=Tag --column wind_speed_ms=Value --alias T1.WindSpeed=T1";
    for all_flags in [&["--column power_kw={asset}.ActivePower"][..], &[by_alias, wind]] {
        let folder = site(4.0, "asset = [{ id = 'T1' }, { id = 'T2' }]");
        folder.write("in.csv", &text);
        all_flags
            .iter()
            .for_each(|flags| drop(folder.run(&format!("import telemetry in.csv --stamp start {flags}"))));
        assert_near(actuals_mw(&folder)[0], 2.25, 0.06);
        assert_eq!(folder.rows::<Reading>().iter().filter(|row| row.mean == Some(7.0)).count(), 3);
    }
}

#[test]
fn a_time_column_with_no_name_is_found_and_any_column_can_be_chosen_by_its_number() {
    let text = ",poa,meter_power\n2025-06-10 10:00:00,1,610000.0\n2025-06-10 10:05:00,3,615000.0\n";
    for columns in ["--column power_w=meter_power", "--column power_w=3 --column time=1"] {
        assert_eq!(
            import(1.0, text, &format!("--stamp start --timezone UTC {columns}")).1,
            "10:00 610.00, 10:05 615.00"
        );
    }
    let folder = site(1.0, "");
    folder.write("in.csv", text.split_once('\n').unwrap().1);
    let ran = folder.try_run(
        "import telemetry in.csv --asset s --stamp start --timezone UTC --column power_w=3 --column time=1",
    );
    assert_has(&ran.stderr, &["it has no header"]);
}

#[test]
fn names_may_be_spread_over_several_header_rows() {
    let text = "sep=,\nVersion CSV3|Tool WebUI\n\n,Inverter 1,Inverter 1,Inverter 1\n,1000000001,1000000001,1000000001\n\
        ,Metering.TotWhOut,GridMs.TotW (Avg),Metering.GridMs.TotWhIn\n,Analog,Analog,Analog\nDD.MM.YYYY hh:mm:ss,[Wh],[W],[Wh]\n\
        20.06.2025 11:00:00,5000000,6000,NaN\n20.06.2025 11:05:00,5000500,6000,NaN\n20.06.2025 11:10:00,5001010,6120,NaN\n";
    let by_name = "--column counter_wh=Metering.TotWhOut";
    for columns in [
        by_name,
        &format!("{by_name} --column 'time=DD.MM.YYYY hh:mm:ss'"),
        "--column counter_wh=2",
        "--alias 'Inverter 1=s' --column 'counter_wh={asset} Metering.TotWhOut'",
    ] {
        let (said, rows) = import(0.008, text, &format!("--timezone Europe/Berlin {columns}"));
        assert_eq!(
            (&*said, &*rows),
            ("in.csv: 2 rows landed, 0 rejected\n", "09:00 6.00, 09:05 6.12"),
            "{columns}"
        );
    }

    let folder = site(4.0, "asset = [{ id = 'T1' }, { id = 'T2' }]");
    folder.write(
        "mast.dat",
        "\"TOA5\",\"mast\",\"CR1000\",\"1\",\"OS\"\n\"TIMESTAMP\",\"RECORD\",\"WS_Avg\"\n\"TS\",\"RN\",\"km/h\"\n\"\",\"\",\"Avg\"\n\
         \"2025-06-10 09:10:00\",1,36\n\"2025-06-10 09:20:00\",2,\"NAN\"\n\"2025-06-10 09:30:00\",3,18\n",
    );
    let said = folder.run_script("gatecast import telemetry mast.dat --asset s --stamp end --timezone UTC --column wind_speed_ms=WS_Avg");
    assert_eq!(
        (&*said, &*landed(&folder)),
        ("mast.dat: 3 rows landed, 0 rejected\n", "09:00 10.00, 09:20 5.00")
    );
}

#[test]
fn following_a_message_once_works() {
    let folder = site(6.0, "");
    folder.write("in.csv", "Timestamp,\"Meter, KW\"\r,kW\r6/12/25 11:50,5100000\r6/12/25 11:55,5150000\r6/13/25 12:00,5200000\r6/13/25 12:05,5210000\r");
    let command = "gatecast import telemetry in.csv --asset s --stamp start --timezone UTC";
    let refusal = folder.run_script(&format!("! {command} --column 'power_kw=Meter, KW'"));
    let advice = refusal.split_once("; give ").unwrap().1.split_once(", or only").unwrap().0;
    folder.run_script(&format!("{command} {advice}"));
    assert_eq!(landed(&folder), "11:50 5100.00, 11:55 5150.00, 12:00 5200.00, 12:05 5210.00");

    let negative = every_ten_minutes("datetime,wind_mw", &["-0.31", "-1.9", "0"]);
    assert_has(&import(4.0, &negative, "--stamp start --column power_mw=wind_mw").0, &["give --flip-sign"]);
    let (said, rows) = import(4.0, &negative, "--stamp start --column power_mw=wind_mw --flip-sign");
    assert_eq!((said.contains("warning"), &*rows), (false, "09:00 310.00, 09:10 1900.00, 09:20 0.00"));
}

#[test]
fn a_two_digit_year_needs_no_flag_once_the_dates_fit_only_one_order() {
    let text = "Timestamp,Power (kW)\n10/9/90 12:00,10\n10/9/90 12:05,1100\n10/13/90 12:00,1200\n10/13/90 12:05,1300\n";
    let folder = site(2.0, "");
    folder.write("in.csv", text);
    let command = "import telemetry in.csv --asset s --stamp start --timezone UTC --dry-run";
    assert_has(&folder.run(command), &["1990-10-09T12:00:00Z to 1990-10-13T12:10:00Z"]);
    folder.write("in.csv", text.replace("/13/", "/12/"));
    assert_has(&folder.try_run(command).stderr, &["--date-order"]);
}

#[test]
fn standard_input_and_a_packed_copy_are_the_same_file() {
    let folder = site(2.0, "");
    folder.write("in.csv", every_ten_minutes("start,power_kw", &["5", "900"]));
    let said = folder.run_script(
        "cat in.csv | gatecast import telemetry - --asset s; gzip in.csv; gatecast import telemetry in.csv.gz --asset s; \
         echo a,b | gatecast import telemetry - || echo exit $?",
    );
    assert_has(
        &said,
        &[
            "standard input: 2 rows landed",
            "in.csv.gz: already imported",
            "error: standard input, line 1",
            "exit 2",
        ],
    );
    assert_eq!(landed(&folder), "09:00 5.00, 09:10 900.00");
}

#[test]
fn many_files_take_one_line() {
    let folder = site(2.0, "");
    std::fs::create_dir(folder.path().join("all")).unwrap();
    for day in 1..=20 {
        folder.write(
            &format!("all/{day}.csv"),
            format!("asset_id,start,end,power_kw\ns,2025-06-{day:02}T09:00Z,2025-06-{day:02}T09:10Z,500\n"),
        );
    }
    assert_eq!(folder.run("import telemetry all"), "20 files: 20 rows landed, 0 rejected\n");
    assert_eq!(folder.run("import telemetry all"), "20 files: already imported\n");
}

#[test]
fn a_notice_can_be_known_from_now() {
    let (folder, before) = (site(2.0, ""), gatecast_jobs::clock::wall_time());
    folder.write(
        "in.json",
        r#"[{"site_id": "s", "start": "2025-06-10T09:00Z", "end": null, "available_mw": 0}]"#,
    );
    folder.run("import outages in.json --known-at now");
    assert!((before..gatecast_jobs::clock::wall_time()).contains(&folder.rows::<Outage>()[0].known_at));
}
