//! What could be read two ways stops, with its line, cause and flag.

use crate::support::*;

const T1: &str = "asset = 'T1'; timezone = 'UTC'; stamp = 'start'";

fn rows(date: &str, separator: char, value: &str) -> String {
    let rows: String = (0..3).map(|n| format!("{date} 13:{n}0{separator}{value}\n")).collect();
    format!("time{separator}P\n{rows}")
}

#[test]
fn each_question_names_the_flag_that_settles_it() {
    let keys = format!("{T1}; columns.power_kw = 'P'");
    let without =
        |key: &str| keys.split("; ").filter(|part| !part.starts_with(key)).collect::<Vec<_>>().join(";");
    let clean = rows("2024-02-01", ',', "1234");
    for (text, keys, says, answer) in [
        (rows("01/02/2024", ',', "1234"), keys.clone(), ["line 2", "--date-order"], "date_order = 'dmy'"),
        (rows("24/02/01", ',', "1234"), keys.clone(), ["24/02/01", "--date-order"], "date_order = 'ymd'"),
        (rows("2024-02-01", ';', "1.234"), keys.clone(), ["line 2", "--decimal"], "decimal = 'comma'"),
        (rows("2024-02-01", ',', "\"1,234\""), keys.clone(), ["1.234", "--decimal"], "decimal = 'point'"),
        (clean.clone(), without("timezone"), ["line 2", "--timezone"], "timezone = 'UTC'"),
        (clean.clone(), without("stamp"), ["line 1", "--stamp"], "stamp = 'start'"),
        (clean.clone(), without("asset"), ["line 1", "--asset"], "asset = 'T1'"),
        (clean.clone(), without("columns"), ["\"P\"", "--column power_kw="], "columns.power_kw = 'P'"),
    ] {
        assert_says(telemetry(&text, &keys).unwrap_err(), &says);
        assert_eq!(power(&text, &format!("{keys}; {answer}"))[0], "T1 2024-02-01 13:00 10 1234.0");
    }
}

#[test]
fn a_row_far_down_settles_the_date_order_and_decimal_mark_of_the_first() {
    let start = time("2024-02-01T00:00:00Z");
    let line = |n| format!("{};1.234\n", (start + chrono::TimeDelta::minutes(n)).format("%d/%m/%Y %R"));
    let text = format!("time;power_kw\n{}13/02/2024 00:00;0,5", (0..12 * 1440).map(line).collect::<String>());
    assert_eq!(power(text, T1)[0], "T1 2024-02-01 00:00 1 1234.0");
}

#[test]
fn dates_in_both_orders_are_refused() {
    let error = telemetry("time,power_kw\n13/02/2024 10:00,1\n02/14/2024 10:00,1", T1).unwrap_err();
    assert_says(error, &["line 3", "13/02/2024", "02/14/2024"]);
}

#[test]
fn power_in_the_wrong_unit_is_noticed_against_capacity() {
    let keys = format!("{T1}; columns.power_kw = 'P'");
    let watts = rows("2024-02-01", ',', "900000");
    assert_says(telemetry(&watts, &keys).unwrap_err(), &["line 2", "2000 kW", "--column 'power_w=P'"]);
    assert_says(telemetry(rows("2024-02-01", ',', "0.9"), &keys).unwrap_err(), &["--column 'power_mw=P'"]);
    assert_eq!(power(&watts, &format!("{keys}; trust_units = true")).len(), 3);
    let one_spike = format!("{}2024-02-01 13:30,99999", rows("2024-02-01", ',', "900"));
    assert_eq!(power(one_spike, &keys)[3], "T1 2024-02-01 13:30 10 99999.0");
    let labelled = rows("2024-02-01", ',', "900").replace(",P", ",P (kWh)");
    assert_says(telemetry(labelled, &keys).unwrap_err(), &["is in kWh", "power_kw"]);
}

#[test]
fn an_interval_that_is_unknown_too_long_or_changing_is_refused() {
    let read = |times: &[&str]| {
        let rows: String = times.iter().map(|time| format!("2024-02-01 {time},500\n")).collect();
        telemetry(format!("time,power_kw\n{rows}"), T1).unwrap_err()
    };
    assert_says(read(&["10:00"]), &["--interval-minutes"]);
    assert_says(read(&["10:00", "12:00"]), &["7200 s apart"]);
    assert_says(read(&["10:00:00", "10:00:10"]), &["10 s apart"]);
    let times = ["10:00", "10:10", "10:20", "10:30", "10:40", "10:45", "10:50", "10:55"];
    assert_says(read(&times), &["line 9", "5 minutes apart, and elsewhere 10"]);
}

#[test]
fn a_file_that_gives_nothing_or_is_mapped_wrongly_is_an_error() {
    let clean = rows("2024-02-01", ',', "500").replace(",P", ",power_kw");
    for (text, keys, says) in [
        ("", T1.to_owned(), "empty"),
        ("time,power_kw\n", T1.to_owned(), "no rows"),
        ("time,power_kw\n1 o'clock,5", T1.to_owned(), "no row could be read"),
        ("time,power_kw,power_kw\n", T1.to_owned(), "could both be"),
        ("PAR1 and no more", T1.to_owned(), "it is damaged"),
        (&clean, T1.replace("T1", "T9"), "\"T9\" is not an asset"),
        (&clean, format!("{T1}; columns.watts = 'P'"), "allowed: asset_id"),
        (&clean, format!("{T1}; columns.wind_speed_ms = 'V'"), "no column is called \"V\""),
    ] {
        assert_says(telemetry(text, &keys).unwrap_err(), &[says]);
    }
    assert_says(telemetry(b"time,power_kw,\xb0C\n", T1).unwrap_err(), &["line 1", "--encoding"]);
}

#[test]
fn an_asset_flag_names_a_files_one_asset_and_never_merges_several() {
    let text = |first, second| {
        format!("time,Turbine,power_kw\n2024-02-01 10:00,{first},500\n2024-02-01 10:10,{second},600")
    };
    assert_eq!(power(text("WEA 7", "WEA 7"), T1), power(text("T1", "T1"), T1));
    assert_says(telemetry(text("WEA 7", "WEA 8"), T1).unwrap_err(), &["line 3", "\"WEA 8\"", "--alias"]);
    assert_says(telemetry(text("T2", "T2"), T1).unwrap_err(), &["line 2", "\"T2\""]);
    assert_says(
        telemetry(text("T1", "T1").replace("time", "End"), T1).unwrap_err(),
        &["--stamp contradicts"],
    );
}

#[test]
fn a_meter_that_counts_export_as_negative_is_noticed() {
    let warnings = |kw| {
        let (export, keys) =
            (file(rows("2024-02-01", ',', kw)), mapping(&format!("{T1}; columns.power_kw = 'P'")));
        let mut rows = gatecast_intake::Collected::default();
        gatecast_intake::read_telemetry(export.path(), &keys, &assets(), &mut rows).unwrap().warnings
    };
    assert_says(&warnings("-900")[0], &["T1 is mostly negative"]);
    assert_eq!(warnings("-12"), [""; 0]);
}

#[test]
fn availability_over_one_is_a_percentage_only_if_something_says_so() {
    let text = |header: &str| {
        format!(
            "time,power_kw,{header}\n2024-02-01 10:00,500,1\n2024-02-01 10:10,500,100\n2024-02-01 10:20,500,600"
        )
    };
    assert_says(telemetry(text("Available"), T1).unwrap_err(), &["line 3", "'available_percent=Available'"]);
    for (header, keys, expected) in [
        ("Available", "columns.available_percent = 'Available'", &[0.01, 1.0][..]),
        ("Available %", "", &[0.01, 1.0]),
        ("available_percent", "", &[0.01, 1.0]),
        ("Available", "trust_units = true", &[1.0]),
    ] {
        let rows = telemetry(text(header), &format!("{T1}; {keys}")).unwrap();
        let shares: Vec<f64> = rows.records.iter().filter_map(|row| row.values.available).collect();
        assert_eq!(shares, expected, "{header}");
        assert_says(&rows.bad_rows.last().unwrap().reason, &["\"600\" is not from 0 to 1"]);
    }
}

#[test]
fn a_column_that_matches_no_asset_is_named_with_the_assets_that_have_none() {
    let warnings = |header: &str, keys: &str| {
        let export = file(format!("time,{header}\n2024-02-01 10:00,500,600,7\n2024-02-01 10:10,500,600,7"));
        let keys = mapping(&format!("timezone = 'UTC'; stamp = 'start'; {keys}"));
        let mut rows = gatecast_intake::Collected::default();
        let read =
            gatecast_intake::TelemetryFiles::new(&keys, &assets(), &plants()).read(export.path(), &mut rows);
        read.unwrap().warnings.concat()
    };
    let (pattern, lacking) = ("columns.power_kw = '{asset} P'", "site \"hill\" has no column for \"T2\"");
    assert_says(warnings("T1 (kW),T02 (kW),Note", ""), &[": \"T02 (kW)\";", lacking, "--alias"]);
    assert_says(warnings("T1 P,T02 P,Note", pattern), &[": \"T02 P\";", lacking]);
    assert_says(warnings("T1 P,T2 Q,Note", pattern), &["\"T2 Q\"", lacking]);
    assert_says(warnings("T1 (kW),T2 (kW),T3 (kW)", ""), &["\"T3 (kW)\""]);
    assert_eq!(warnings("T1 (kW),T02 (kW),Note", "aliases.T02 = 'T2'"), "");
}

#[test]
fn a_sites_set_point_or_mast_needs_no_power_column_but_a_turbine_does() {
    let read = |header: &str, keys: &str| {
        let export = file(format!("time,{header}\n2024-02-01 10:00,500,600\n2024-02-01 10:10,500,600"));
        let keys = mapping(&format!("timezone = 'UTC'; stamp = 'start'; {keys}"));
        let (mut known, mut rows) = (assets(), gatecast_intake::Collected::default());
        known.insert("hill".into(), 4000.0);
        let summary =
            gatecast_intake::TelemetryFiles::new(&keys, &known, &plants()).read(export.path(), &mut rows);
        let of_site = rows.records.iter().find(|row| &*row.asset_id == "hill");
        summary.map(|summary| (of_site.unwrap().values.power_limit_kw, summary.warnings.concat()))
    };
    let (limit_kw, warnings) = read("Note,power_limit_kw", "asset = 'hill'").unwrap();
    assert_eq!(limit_kw, Some(600.0));
    assert_says(warnings, &["so none was imported"]);
    let wide = "columns.power_kw = '{asset} P'; columns.power_limit_kw = '{asset} limit'";
    assert_eq!(read("T1 P,hill limit", wide).unwrap().0, Some(600.0));
    assert_says(read("Note,power_limit_kw", "asset = 'T1'").unwrap_err(), &["power or energy"]);
}
