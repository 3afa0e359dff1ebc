//! Running counters across files, and readings that are given twice.

use gatecast_intake::*;

use crate::support::*;

const KEYS: &str = "asset = 'T1'; timezone = 'UTC'; columns.counter_kwh = 'C'; interval_minutes = 10";

/// Readings as tens of minutes past 13:00, and kWh.
fn export(readings: &[(u32, u32)]) -> String {
    let rows: Vec<String> = readings.iter().map(|(n, kwh)| format!("2024-03-13 13:{n}0,{kwh}\n")).collect();
    format!("time,C\n{}", rows.concat())
}

/// Each interval's start and kW, as the last record leaves it.
fn read(passed_over: &[&String], texts: &[&String], keys: &str) -> Vec<String> {
    let (keys, assets, mut rows) = (mapping(keys), assets(), Collected::default());
    let mut reader = TelemetryFiles::new(&keys, &assets, &[]);
    let old: Vec<_> = passed_over.iter().map(file).collect();
    old.iter().for_each(|old| reader.pass_over(old.path()));
    for text in texts {
        reader.read(file(text).path(), &mut rows).unwrap();
    }
    let last: std::collections::BTreeMap<_, _> =
        rows.records.iter().map(|row| (row.interval_start, row.values.power_kw.unwrap())).collect();
    last.iter().map(|(start, kw)| format!("{} {kw}", start.format("%M"))).collect()
}

#[test]
fn a_counter_goes_on_across_files_in_any_order() {
    let [a, b, c] = [&[(0, 5000), (1, 5100)][..], &[(2, 5210)], &[(3, 5330), (4, 5460)]].map(export);
    for stamp in ["start", "end"] {
        for files in [[&a, &b, &c], [&c, &b, &a], [&a, &c, &b]] {
            let rows = read(&[], &files, &format!("{KEYS}; stamp = '{stamp}'"));
            assert_eq!(rows, ["00 600", "10 660", "20 720", "30 780"]);
        }
    }
    assert_eq!(read(&[], &[&a, &c], KEYS), ["00 600", "30 780"]);
    assert_eq!(read(&[&a, &c], &[&b], KEYS), ["10 660", "20 720"]);
    let corrected = export(&[(2, 5200)]);
    assert_eq!(read(&[], &[&a, &b, &c, &corrected], KEYS), ["00 600", "10 600", "20 780", "30 780"]);
}

#[test]
fn the_last_of_a_repeated_reading_bounds_both_its_intervals() {
    let corrected = [(0, 5000), (1, 5100), (2, 5250), (3, 5300), (4, 5400)];
    for at in 3..=5 {
        let mut readings = corrected.to_vec();
        readings[2].1 = 5200;
        readings.insert(at, corrected[2]);
        assert_eq!(power(export(&readings), KEYS), power(export(&corrected), KEYS));
    }
}

#[test]
fn an_empty_cell_beside_a_repeated_reading_replaces_nothing() {
    let text = "time,C,wind_speed\n2024-03-13 13:00,5000,6\n2024-03-13 13:10,5100,7\n2024-03-13 13:10,5200,";
    let rows = telemetry(text, &format!("{KEYS}; stamp = 'end'")).unwrap().records;
    let found: Vec<_> = rows.iter().map(|row| (row.values.power_kw, row.values.wind_speed_ms)).collect();
    assert_eq!(found, [(Some(1200.0), Some(7.0))]);
}

#[test]
fn an_earlier_file_that_cannot_be_read_is_not_taken_for_one_without_readings() {
    let (keys, assets, new) = (mapping(KEYS), assets(), file(export(&[(2, 5210), (3, 5330)])));
    let read_after = |old: &std::path::Path| {
        let mut reader = TelemetryFiles::new(&keys, &assets, &[]);
        reader.pass_over(old);
        reader.read(new.path(), &mut Collected::default())
    };
    assert_says(read_after(&new.path().with_extension("lost")).unwrap_err(), &[".lost: cannot be read"]);
    assert_eq!(read_after(file("time,other\n2024-03-13 13:00,1\n").path()).unwrap().records, 1);
}

/// The kW between readings that are ten minutes apart, which must not depend on their order or on where files end.
fn powers(kwh: &[u32]) -> String {
    let rows = (0..).zip(kwh).map(|(n, kwh)| format!("2024-03-13 {:02}:{}0,{kwh}\n", n / 6, n % 6));
    let rows = Vec::from_iter(rows);
    let of_files = |files: Vec<String>| {
        let files = Vec::from_iter(files.iter().map(|rows| format!("time,C\n{rows}")));
        let (lines, _) = measured(&Vec::from_iter(files.iter().map(String::as_str)), KEYS).unwrap();
        Vec::from_iter(lines.iter().map(|line| line.rsplit(' ').next().unwrap())).join(" ")
    };
    let whole = of_files(vec![rows.concat()]);
    assert_eq!(of_files(vec![rows.iter().rev().cloned().collect()]), whole, "newest first");
    if !whole.contains('-') {
        assert_eq!(of_files(rows.clone()), whole, "a file for each reading");
    }
    whole
}

#[test]
fn a_glitch_is_told_from_a_reset_by_the_readings_after_it() {
    assert_eq!(powers(&[4, 8, 12, 0, 19, 23]), "24 24 21 21 24");
    assert_eq!(powers(&[4, 8, 12, 0, 0, 0, 28, 32]), "24 24 24 24 24 24 24");
    assert_eq!(powers(&[8, 12, 5, 20, 24]), "24 24 24 24", "a dropout to another value");
    assert_eq!(powers(&[8, 12, 0, 20, 0, 28]), "24 24 24 24 24", "two dropouts");
    assert_eq!(powers(&[8, 12, 900, 20, 900, 28]), "24 24 24 24 24", "two spikes");
    assert_eq!(
        powers(&[1000, 1010, 710, 716, 1040, 1050]),
        "60 60 60 60 60",
        "one of several inverters drops out"
    );
    assert_eq!(powers(&[8, 12, 0, 0, 0, 0, 0, 0, 40, 44]), "24 - - - - - - - 24", "over an hour");

    assert_eq!(powers(&[8, 12, 3, 7, 11, 15]), "24 18 24 24 24", "a reset");
    assert_eq!(powers(&[0, 2, 50, 90, 0, 0, 3, 60, 100]), "12 288 240 - 0 18 342 240", "a daily counter");
}
