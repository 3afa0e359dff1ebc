//! Further fields and extras in tables.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array, RecordBatch, StringArray};
use gatecast_intake::*;

use crate::support::*;

const RUN: &str = "site = 'hill'; model = 'acme'; init_at = '2024-05-13T00:00Z'; available_after = '5h'; wind_height_m = 80";

/// No row may be bad.
#[track_caller]
fn read(content: impl AsRef<[u8]>, keys: &str) -> (Vec<WeatherStep>, Summary) {
    let (mut rows, sites) = (Collected::default(), [site("hill", SiteKind::Wind, 52.0, 13.0)]);
    let summary =
        read_weather(file(content).path(), &mapping(&format!("{RUN};{keys}")), &sites, &mut rows).unwrap();
    assert_eq!(rows.bad_rows, []);
    rows.records.sort_by_key(|row| row.valid_at);
    (rows.records, summary)
}

/// Hourly rows with a wind speed, and then these cells.
fn table(headers: &str, rows: &[&str]) -> String {
    let rows = rows.iter().zip(10..).map(|(cells, hour)| format!("2024-05-13T{hour}:00Z,7,{cells}\n"));
    format!("valid_at,wind_speed_ms,{headers}\n{}", rows.collect::<String>())
}

#[test]
fn aliases_and_stated_units_are_converted() {
    for (header, cell, expected) in [
        ("wind_speed_10m (km/h)", "18", "wind_speed_10m_ms=5"),
        ("Wind speed (10m)", "5", "wind_speed_10m_ms=5"),
        ("wind_direction_10m (°)", "270", "wind_direction_10m_deg=270"),
        ("Gust [kn]", "20", "wind_gust_ms=10.29"),
        ("Cloud cover %", "75%", "cloud_cover_percent=75"),
        ("cloud_cover (0-1)", "0.75", "cloud_cover_percent=75"),
        ("cloud_cover (oktas)", "6", "cloud_cover_percent=75"),
        ("cloud_cover_percent", "100.0001", "cloud_cover_percent=100"),
        ("relative_humidity_2m (%)", "88", "humidity_percent=88"),
        ("precipitation (inch)", "0.5", "precipitation_mm=12.7"),
        ("total_precipitation (m)", "0.002", "precipitation_mm=2"),
        ("precipitation_mm", "-0.001", "precipitation_mm=0"),
        ("snowfall (kg/m²)", "10", "snowfall_cm=7"),
        ("Snow depth (cm)", "25", "snow_depth_m=0.25"),
        ("wind_speed_spread (m/s)", "1.5", "wind_speed_spread_ms=1.5"),
        ("ghi_spread (W/m²)", "40", "ghi_spread_wm2=40"),
    ] {
        let (rows, summary) = read(table(header, &[cell]), "");
        assert_eq!(further(&rows[0]), expected, "{header}");
        assert_lines(&summary.warnings, &[]);
    }
}

#[test]
fn a_bad_value_or_column_costs_only_itself_and_is_named_once() {
    let (plain, _) = read(table("x", &["", ""]), "");
    for (headers, cells, keys, says) in [
        ("snow_depth_m", "-999", "", "on line 2: it is -999; allowed: 0 to 50 (the first of 2 cases)"),
        ("humidity", "high", "", "\"high\" is not a number"),
        ("precipitation (%)", "30", "", "is in %, which does not fit precipitation_mm"),
        ("precipitation (mm/h)", "3", "", "is in mm/h"),
        ("wind_gust (bft)", "6", "", "is in bft"),
        ("snowfall,Snowfall ,snowfall", "1,2,3", "", "could both be snowfall_cm"),
        ("x", "1", "columns = { wind_gust_ms = 'Böen' }", "no column is called \"Böen\""),
        ("x", "1", "columns = { extra_ice = 'Eis' }", "no column is called \"Eis\""),
        ("extra_remark", "windy", "", "extra_remark is left out on line 2"),
        ("extra_huge", "1e999", "", "extra_huge is left out on line 2"),
    ] {
        let (rows, summary) = read(table(headers, &[cells, cells]), keys);
        assert_eq!(rows, plain, "{headers}");
        assert_lines(&summary.warnings, &[says]);
    }
}

#[test]
fn gaps_short_rows_and_absent_fields_are_in_the_summary() {
    let (rows, summary) = read(table("gust,extra_a", &["9,1", "NaN,", "9,1"]) + "2024-05-13T13:00Z,7\n", "");
    let both = "wind_gust_ms=9 extra_a=1";
    assert_eq!(rows.iter().map(further).collect::<Vec<_>>(), [both, "", both, ""]);
    assert_eq!(rows[1].extras.to_json(), None);
    assert_says(summary, &["wind_gust_ms, in 2 of the rows", "not in the file     wind_speed_10m_ms"]);
}

#[test]
fn a_percentage_that_looks_like_a_fraction_is_named() {
    assert_lines(&read(table("humidity", &["0.8", "0.95"]), "").1.warnings, &["never above 1"]);
}

#[test]
fn a_column_at_10_m_that_is_the_main_wind_stays_so() {
    for (header, keys) in
        [("wind_speed_10m", "columns = { wind_speed_ms = 'wind_speed_10m' }"), ("Wind speed (10m)", "")]
    {
        let (rows, summary) = read(format!("valid_at,{header}\n2024-05-13T10:00Z,6\n"), keys);
        assert_eq!((rows[0].values[WeatherField::WindSpeedMs], &*further(&rows[0])), (Some(6.0), ""));
        assert_lines(&summary.warnings, &[]);
    }
}

#[test]
fn further_columns_change_neither_the_header_line_nor_the_decimal_mark() {
    let title =
        "gust;humidity;snowfall\nvalid_at;wind_speed_ms;extra_a;extra_b\n2024-05-13T10:00Z;7,5;0.25;0.5\n";
    let (rows, summary) = read(title, "");
    assert_eq!(rows[0].values[WeatherField::WindSpeedMs], Some(7.5));
    assert_lines(&summary.warnings, &["another decimal mark"; 2]);
    let (rows, _) = read("valid_at;wind_speed_ms;extra_a;extra_b\n2024-05-13T10:00Z;7;0,5;1,250\n", "");
    assert_eq!(further(&rows[0]), "extra_a=0.5 extra_b=1.25");
}

#[test]
fn sums_follow_the_stamp_and_never_add_or_cost_a_row() {
    let text = table("precipitation,extra_a", &["1,10", "2,20"]).replace("valid_at", "time");
    let found = |text: &str, keys: &str| {
        let (rows, summary) = read(text, keys);
        (rows.iter().map(further).collect::<Vec<_>>().join("; "), summary.warnings)
    };
    let (rows, warnings) = found(&text, "");
    assert_eq!(rows, "extra_a=10; extra_a=20");
    assert_lines(&warnings, &["give --stamp"]);
    let (rows, warnings) = found(&text, "stamp = 'start'");
    assert_eq!(rows, "extra_a=10; precipitation_mm=1 extra_a=20");
    assert_lines(&warnings, &["the step that ends at 2024-05-13T12:00:00Z"]);
    let (rows, warnings) = found(&table("precipitation", &["1"]), "stamp = 'start'");
    assert_eq!(rows, "");
    assert_lines(&warnings, &["give --interval-minutes"]);
    let (rows, warnings) = found(&table("ghi,snowfall", &["400,1", "500,2"]), "stamp = 'start'");
    assert_eq!(rows, "; snowfall_cm=1; snowfall_cm=2");
    assert_lines(&warnings, &[]);
}

#[test]
fn extras_are_sorted_json_that_reads_back() {
    let text = table("Extra Zeta,\"extra_a\"\"b\",Ice,extraordinary", &["-2.5,3,0.125,9"]);
    let (rows, _) = read(text, "columns = { extra_cloud_ice_kgm2 = 'Ice' }");
    let json = rows[0].extras.to_json().unwrap();
    assert_eq!(json, r#"{"extra_a\"b":3.0,"extra_cloud_ice_kgm2":0.125,"extra_zeta":-2.5}"#);
    let mut back = Vec::new();
    Extras::each_in_json(&json, |name, value| back.push((name.to_owned(), value))).unwrap();
    assert!(back.iter().map(|(name, value)| (name.as_str(), *value)).eq(rows[0].extras.iter()));
}

#[test]
fn extras_beyond_the_limits_are_left_out() {
    let mut names = vec![format!("extra_{}", "x".repeat(59)), format!("extra_{}", "y".repeat(58))];
    names.extend(["extra_a".to_owned(), "EXTRA_A".to_owned()]);
    names.extend((0..32).map(|n| format!("extra_{n}")));
    let (rows, summary) = read(table(&names.join(","), &[&vec!["1"; names.len()].join(",")]), "");
    assert_eq!(rows[0].extras.iter().count(), 32);
    let says = ["a second extra_a", "only 32: extra_30 (the first of 2 cases)", "over 64 characters"];
    assert_lines(&summary.warnings, &says);
}

#[test]
fn parquet_reads_like_csv() {
    let columns: [(&str, ArrayRef); 5] = [
        ("valid_at", Arc::new(StringArray::from(vec!["2024-05-13T10:00Z", "2024-05-13T11:00Z"]))),
        ("wind_speed_ms", Arc::new(Float64Array::from(vec![7.0, 7.0]))),
        ("cloud_cover_percent", Arc::new(Int32Array::from(vec![Some(75), None]))),
        ("extra_a", Arc::new(Float64Array::from(vec![f64::NAN, 0.5]))),
        ("extra_b", Arc::new(Float64Array::from(vec![1.0, f64::INFINITY]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let (rows, summary) = read(writer.into_inner().unwrap(), "");
    assert_eq!(rows, read(table("cloud_cover_percent,extra_a,extra_b", &["75,,1", ",0.5,"]), "").0);
    assert_lines(&summary.warnings, &["infinite"]);
}
