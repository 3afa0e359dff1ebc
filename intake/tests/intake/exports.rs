//! Files saved in other ways give the rows of a clean one.

use gatecast_intake::*;

use crate::support::*;

const CLEAN: [&str; 3] =
    ["T1 2024-03-13 13:00 10 1234.5", "T1 2024-03-13 13:10 10 -", "T1 2024-03-13 13:20 10 -6.0"];
const T1: &str = "asset = 'T1'; timezone = 'utc'; stamp = 'start'";

fn export(header: &str, separator: &str, values: [&str; 3]) -> String {
    let rows = (0..).zip(values).map(|(n, value)| format!("2024-03-13 13:{n}0{separator}{value}\n"));
    format!("{header}\n{}", rows.collect::<String>())
}

#[test]
fn a_native_file_needs_no_flags() {
    let text = "asset_id,interval_start,interval_end,power_kw,wind_speed_ms,wind_direction_deg,irradiance_wm2,\
                temperature_c,available,power_limit_kw\n\
                T2,2024-03-13T14:00:00+01:00,2024-03-13T13:07:00Z,5,-1,2,3,4,true,6\n";
    let values = Values {
        power_kw: Some(5.0),
        wind_speed_ms: Some(-1.0),
        wind_direction_deg: Some(2.0),
        irradiance_wm2: Some(3.0),
        temperature_c: Some(4.0),
        available: Some(1.0),
        power_limit_kw: Some(6.0),
    };
    let (interval_start, interval_end) = (time("2024-03-13T13:00:00Z"), time("2024-03-13T13:07:00Z"));
    let expected = Telemetry { asset_id: "T2".into(), interval_start, interval_end, values, line: 2 };
    assert_eq!(telemetry(text, "").unwrap().records, [expected]);
}

#[test]
fn separators_number_formats_and_headers_make_no_difference() {
    let plain = ["1234.5", "", "-6"];
    for text in [
        export("time,power_kw", ",", ["\"1,234.5\"", "NaN", "-6"]),
        export("TIMESTAMP;Power (kW)", ";", ["1.234,5", "", "-6,0"]),
        export("sep=\t\nTime\tActive power [kW]", "\t", ["1 234,5", "n/a", "−6"]),
        export("\u{feff}Hill farm, March\n\nDate,2024-04-01\ntime,power_kw\n,", ",", plain)
            .replace('\n', "\r\n"),
        export("Time,Power\nUTC,kW", ",", plain).replace('\n', "\r"),
        export("# Greenbyte export\n# Turbine: T1\n#\n# Date and time,Power (kW)", ",", plain),
        export("ｔｉｍｅ,Ｐｏｗｅｒ (kW)", ",", ["１２３４．５", "", "－６"]),
        export("time,power_w", ",", ["1234500", "", "-6000"]),
        export("time,Power (MW)", ",", ["1.2345", "", "-0.006"]),
        export("time,energy_kwh", ",", ["205.75", "", "-1"]),
    ] {
        assert_eq!(power(&text, T1), CLEAN, "{text:?}");
    }
}

#[test]
fn the_usual_date_spellings_are_one_time() {
    for spelling in [
        "2024-03-13T13:M0:00.000Z",
        "2024-03-13 14:M0:00 +0100",
        "2024-03-13 14:M0 CET",
        "2024/3/13 13:M0",
        "13.03.2024 13:M0:02",
        "13.03.2024 13.M0",
        "3/13/2024 1:M0:00 Pm",
        "13-mar-24 13:M0",
        "\"Wed, 13 march 2024 13:M0:00 gmt\"",
        "\"mar 13th, 2024 1:M0\u{202f}pm\"",
        "2024031313M0",
        "20240313T13M000Z",
    ] {
        let rows = (0..)
            .zip(["1234.5", "", "-6"])
            .map(|(n, kw)| format!("{},{kw}\n", spelling.replace('M', &n.to_string())));
        assert_eq!(power(format!("time,power_kw\n{}", rows.collect::<String>()), T1), CLEAN, "{spelling}");
    }
    for text in [
        "time,power_kw\n1710334800,1234.5\n1710335400000,\n1710336000,-6",
        "time;power_kw\n45364,54166667;1234,5\n45364,54861111;\n45364,55555556;-6",
        "Date,Time,power_kw\n13/03/2024,13:00,1234.5\n13/03/2024,13:10,\n13/03/2024,13:20,-6",
    ] {
        assert_eq!(power(text, T1), CLEAN, "{text}");
    }
}

#[test]
fn midnight_may_be_left_out_or_written_as_24_00() {
    let rows = power(
        "time,power_kw\n2024-03-13 24:00,10\n2024-03-15,20",
        "asset='T1'; timezone='utc'; stamp='end'; interval_minutes=60",
    );
    assert_eq!(rows, ["T1 2024-03-13 23:00 60 10.0", "T1 2024-03-14 23:00 60 20.0"]);
}

#[test]
fn named_columns_aliases_and_encodings_read_a_foreign_file_in_any_order() {
    let text = b"Anlage;Zeit;Wirkleistung \xd8\nS\xfcd;13.03.2024 14:30;-6\nS\xfcd;13.03.2024 14:10;1234,5\nS\xfcd;13.03.2024 14:20;\n";
    let keys = "timezone = 'europe/berlin'; stamp = 'end'; encoding = 'latin1'; aliases = { 'Süd' = 'T1' };\
                columns = { asset_id = 'anlage', time = 'Zeit', power_kw = 'Wirkleistung Ø' }";
    assert_eq!(power(text, keys), CLEAN);
}

#[test]
fn one_column_per_asset_is_read_by_pattern_or_by_unit() {
    let values = ["1234.5,7,1", ",8,2", "-6,9,3"];
    let keys = "timezone = 'UTC'; stamp = 'start'";
    let by_unit = power(export("time,T1 (kW),Wind,t2 (kW)", ",", values), keys);
    assert_eq!((by_unit.len(), &by_unit[..3]), (6, &CLEAN.map(String::from)[..]));
    let text = export("time,T1 P,T1 wind,T2 P", ",", values);
    let keys = format!("{keys}; columns = {{ power_kw = '{{asset}} P', wind_speed_ms = '{{asset}} wind' }}");
    assert_eq!(power(&text, &keys), by_unit);
    let winds: Vec<_> =
        telemetry(&text, &keys).unwrap().records.iter().map(|row| row.values.wind_speed_ms).collect();
    assert_eq!(winds[..2], [Some(7.0), None]);
}

#[test]
fn units_stated_in_headers_are_converted() {
    let header = "time,power_kw,Wind speed (km/h),Air temperature (°F),Available (%)";
    let values = telemetry(export(header, ",", ["500,36,212,50"; 3]), T1).unwrap().records[0].values;
    let found = [values.wind_speed_ms, values.temperature_c, values.available]
        .map(|value| format!("{:.3}", value.unwrap()));
    assert_eq!(found, ["10.000", "100.000", "0.500"]);
}

#[test]
fn a_counter_becomes_power_across_resets_and_gaps_in_any_order() {
    let readings = [
        ("00", 90_000),
        ("05", 90_100),
        ("10", 90_099),
        ("15", 50),
        ("20", 150),
        ("30", 300),
        ("35", 0),
        ("40", 10),
    ];
    let expected =
        [("00", "1200.0"), ("05", "-12.0"), ("10", "600.0"), ("15", "1200.0"), ("30", "-"), ("35", "120.0")];
    let expected = expected.map(|(minute, kw)| format!("T1 2024-03-13 13:{minute} 5 {kw}"));
    for order in [[0, 1, 2, 3, 4, 5, 6, 7], [7, 6, 5, 4, 3, 2, 1, 0], [2, 7, 0, 4, 6, 1, 5, 3]] {
        let rows: String =
            order.map(|at| format!("2024-03-13 13:{},{}\n", readings[at].0, readings[at].1)).concat();
        for stamp in ["", "stamp = 'start'", "stamp = 'end'"] {
            let keys = format!("asset = 'T1'; timezone = 'UTC'; columns.counter_kwh = 'Total'; {stamp}");
            assert_eq!(power(format!("time,Total\n{rows}"), &keys), expected);
        }
    }
}

#[test]
fn bad_rows_are_kept_whole_and_the_rest_go_on() {
    let good = "T1,2024-03-13T13:00Z,2024-03-13T13:10Z,500";
    let bad = [
        (good.replace("T1,", "T9,"), "\"T9\" is not an asset"),
        (good.replace("500", "#DIV/0!"), "power_kw: \"#DIV/0!\" is not a number"),
        (good.replace("500", "500,5"), "5 cells"),
        (good.replace(",500", ""), "3 cells"),
        (good.replace("03-13", "02-30"), "not a date"),
        (good.replace("13:10", "15:10"), "1 to 60 minutes"),
    ];
    let lines: String = bad.iter().map(|(line, _)| format!("{line}\n")).collect();
    let rows =
        telemetry(format!("asset_id,interval_start,interval_end,power_kw\n{lines}{good}"), "").unwrap();
    assert_eq!((rows.records.len(), rows.bad_rows.len()), (1, bad.len()));
    for ((line, row), (text, reason)) in (2..).zip(rows.bad_rows).zip(bad) {
        assert_eq!((row.line, row.text), (line, text));
        assert_says(row.reason, &[reason]);
    }
}

#[test]
fn a_failing_sink_ends_the_read() {
    struct Full;
    impl Sink<Telemetry> for Full {
        fn record(&mut self, _: Telemetry) -> Result<(), SinkError> {
            Err("disk full".into())
        }
        fn bad_row(&mut self, _: BadRow) -> Result<(), SinkError> {
            panic!("the sink's failure is not the row's")
        }
    }
    let file = file(export("time,power_kw", ",", ["500"; 3]));
    assert!(matches!(read_telemetry(file.path(), &mapping(T1), &assets(), &mut Full), Err(Error::Sink(_))));
}

#[test]
fn flags_override_a_profile_and_only_what_is_set_identifies_an_import() {
    let profile =
        mapping("id = 'scada'; timezone = '+01:00'; stamp = 'end'; columns = { time = 'a', power_kw = 'b' }");
    let merged = profile.merged(mapping("stamp = 'START'; columns.time = 'c'"));
    let json = r#"{"columns":{"power_kw":"b","time":"c"},"timezone":"+01:00","stamp":"start"}"#;
    assert_eq!(serde_json::to_string(&merged).unwrap(), json);
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let text = export("Time;Power (kW);available", ";", ["1.234,5;1", "\"ü\";50%", "1e3;no"]).into_bytes();
    let mut refused = 0;
    for at in 0..text.len() {
        for byte in *b"\";\n9\xff-" {
            let mut damaged = text.clone();
            damaged[at] = byte;
            refused += usize::from(telemetry(damaged, T1).is_err());
        }
    }
    assert!((1..6 * text.len()).contains(&refused));
}
