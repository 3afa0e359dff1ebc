//! Tags, qualities, samples and the codes of loggers.

use crate::support::*;

/// Rows of a tag, minutes and seconds past nine, a value and a quality.
fn long(rows: &[(&str, &str, &str, &str)]) -> String {
    let rows = rows
        .iter()
        .map(|(tag, time, value, quality)| format!("{tag},2025-06-10T09:{time}Z,{value},{quality}\n"));
    format!("Tag,Timestamp,Value,Quality\n{}", String::from_iter(rows))
}

const POWER: &str = "columns.power_kw = '{asset}.ActivePower'";

#[test]
fn tags_name_the_asset_and_signal_and_a_bad_quality_is_a_gap() {
    for (good, bad) in
        [("Good", "Bad"), ("GOOD", "Bad_CommFailure"), ("192", "0"), ("ok", "Uncertain"), ("", "2147483648")]
    {
        let text = long(&[
            ("T1.ActivePower", "00:00", "1200", good),
            ("T1.WindSpeed", "00:00", "7", good),
            ("T1.GearboxTemp", "00:00", "61", good),
            ("T1.ActivePower", "10:00", "0", bad),
            ("T1.WindSpeed", "10:00", "8", good),
            ("T2.ActivePower", "10:00", "1101", good),
        ]);
        let (rows, warnings) = measured(&[&text], &format!("{POWER}; stamp = 'start'")).unwrap();
        let power = ["T1 power_kw 09:00 1200", "T1 power_kw 09:10 -"];
        assert_eq!(
            rows,
            [&power[..], &["T1 wind_speed_ms 09:00 7", "T1 wind_speed_ms 09:10 8", "T2 power_kw 09:10 1101"]]
                .concat()
        );
        assert_lines(&warnings, &["the tags \"T1.GearboxTemp\""]);
        assert_says(measured(&[&text], POWER).unwrap_err(), &["--stamp"]);
    }
}

#[test]
fn a_quality_that_could_mean_either_is_named_and_can_be_settled() {
    let text = "time,power_kw,quality\n2025-06-10T09:00Z,500,0\n2025-06-10T09:10Z,0,1\n";
    let keys = "asset = 'T1'; stamp = 'start'";
    assert_lines(&measured(&[text], keys).unwrap().1, &["\"0\", \"1\", which count as good"]);
    let settled = measured(&[text], &format!("{keys}; good_quality = [0]")).unwrap();
    assert_eq!(settled, (vec!["T1 power_kw 09:00 500".into(), "T1 power_kw 09:10 -".into()], vec![]));
}

#[test]
fn a_column_of_assets_and_one_of_units_may_stand_beside_the_tags() {
    let text = "turbine;signal;unit;interval_start;value\nT2;Power;MW;2025-06-10T09:00Z;1,5\nT2;wind speed;km/h;2025-06-10T09:00Z;36\n";
    assert_eq!(
        measured(&[text], "interval_minutes = 10").unwrap().0,
        ["T2 power_kw 09:00 1500", "T2 wind_speed_ms 09:00 10"]
    );
    let unknown = long(&[("T1.P", "00:00", "5", "Good")]);
    assert_says(measured(&[&unknown], "stamp = 'end'").unwrap_err(), &["\"T1.P\"", "--column"]);
}

#[test]
fn irregular_samples_are_weighted_by_time_in_any_order_and_across_files() {
    let mut rows = [
        ("T1.ActivePower", "00:00", "1000", "Good"),
        ("T1.WindDirection", "00:00", "350", "Good"),
        ("T1.WindDirection", "02:30", "30", "Good"),
        ("T1.ActivePower", "04:00", "2000", "Good"),
        ("T1.ActivePower", "04:30", "0", "Good"),
        ("T1.ActivePower", "06:00", "0", "Bad"),
        ("T1.ActivePower", "09:00", "600", "Good"),
        ("T1.ActivePower", "10:00", "600", "Good"),
    ];
    let expected = [
        "T1 power_kw 09:00 1000",
        "T1 power_kw 09:05 300 of 0.4",
        "T1 wind_direction_deg 09:00 10",
        "T1 wind_direction_deg 09:05 30",
    ];
    assert_eq!(measured(&[&long(&rows)], POWER).unwrap().0, expected);
    let held = format!("{POWER}; hold = '1h'");
    assert_eq!(measured(&[&long(&rows[..4]), &long(&rows[4..])], &held).unwrap().0[..2], expected[..2]);
    rows.reverse();
    assert_eq!(measured(&[&long(&rows)], POWER).unwrap().0, expected);
    let briefly =
        measured(&[&long(&rows)], &format!("{POWER}; hold = '1m'; interval_minutes = 10")).unwrap().0;
    assert_eq!(briefly[0], "T1 power_kw 09:00 742.86 of 0.35");
}

#[test]
fn rows_that_are_seconds_apart_are_read_once_they_are_called_samples() {
    let rows = (0..=20).map(|n| format!("2025-06-10T09:{:02}:{:02}Z,{},\n", n / 4, n % 4 * 15, 100 * n));
    let text =
        format!("time,power_kw,wind_speed\n{}", String::from_iter(rows)).replacen(",0,\n", ",0,7\n", 1);
    assert_says(
        measured(&[&text], "asset = 'T1'; stamp = 'start'").unwrap_err(),
        &["15 s apart", "--hold 15m"],
    );
    assert_eq!(
        measured(&[&text], "asset = 'T1'; hold = '15m'").unwrap().0,
        ["T1 power_kw 09:00 950", "T1 wind_speed_ms 09:00 7"]
    );
}

#[test]
fn a_loggers_code_is_a_gap_in_any_column_and_unit() {
    let with = |code: &str| {
        format!(
            "time;Power (W);ambient temperature\n2025-06-10T09:00Z;900000;{code}\n2025-06-10T09:10Z;{code};4,5\n"
        )
    };
    let (keys, gaps) = (
        "asset = 'T1'; stamp = 'start'",
        ["T1 power_kw 09:00 900", "T1 power_kw 09:10 -", "T1 temperature_c 09:10 4.5"],
    );
    for (code, named) in [
        ("-999", "-999"),
        ("-999,00", "-999"),
        ("-9999", "-9999"),
        ("-999,9", "-999.9"),
        ("-32768", "-32768"),
    ] {
        let (rows, warnings) = measured(&[&with(code)], keys).unwrap();
        assert_eq!(rows, gaps);
        assert_lines(
            &warnings,
            &[&format!("{named} is taken for a logger's code for no value, which makes 2 gaps")],
        );
    }
    for (code, listed) in [("8888,0", "8888"), ("I/O Timeout", "'i/o timeout'")] {
        assert_eq!(
            measured(&[&with(code)], &format!("{keys}; no_value = [{listed}]")).unwrap(),
            (gaps.map(String::from).into(), vec![])
        );
    }
    assert!(
        measured(&[&with("-999")], &format!("{keys}; no_value = ['none']"))
            .unwrap()
            .0
            .contains(&"T1 power_kw 09:10 -1".into())
    );
}
