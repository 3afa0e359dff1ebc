//! `import forecasts`, on files as vendors send them.

use gatecast_jobs::tables::SourceForecast;

use crate::exports::{hill, printed};
use crate::support::{Folder, assert_has, time};

fn import(folder: &Folder, code: i32, text: &str, flags: &str) -> String {
    folder.write("vendor.csv", text);
    printed(code, folder.try_run(&format!("import forecasts vendor.csv --source acme {flags}")))
}

/// Each row's issue, start, minutes and mean.
fn landed(folder: &Folder) -> Vec<String> {
    let mut rows = folder.rows::<SourceForecast>();
    rows.sort_by_key(|row| (row.landed_at, row.line));
    let text = |row: &SourceForecast| {
        let [issued, start] = [row.issued_at, row.delivery_start].map(|time| time.format("%d %H:%M"));
        format!("{issued} {start} {} {}", (row.delivery_end - row.delivery_start).num_minutes(), row.mean_mw)
    };
    rows.iter().map(text).collect()
}

#[test]
fn each_issue_in_local_time_passes_through_the_hour_that_comes_twice() {
    let hours = ["01:00;1000,5", "02:00;2000", "02:00;3000", "03:00;4000"];
    let lines = ["25.10.2025 09:00", "25.10.2025 18:00"]
        .map(|issued| hours.map(|hour| format!("{issued};26.10.2025 {hour}\n")).concat());
    let text = format!("Prognose Windpark Hill\n\nErstellt;Zeit;Leistung (kW)\n{}", lines.concat());
    let flags = "--column issued_at=Erstellt --column time=Zeit --column mean_kw=Leistung --stamp start --timezone Europe/Berlin";
    let folder = hill();
    assert_has(&import(&folder, 0, &text, flags), &["8 rows landed"]);
    let expected = ["25 23:00 60 1.0005", "26 00:00 60 2", "26 01:00 60 3", "26 02:00 60 4"];
    assert_eq!(
        landed(&folder),
        ["25 07:00", "25 16:00"].map(|issued| expected.map(|row| format!("{issued} {row}"))).concat()
    );
    assert_has(&import(&folder, 0, &text, flags), &["already imported"]);
    assert_has(
        &folder.run(&format!("import forecasts vendor.csv --source other {flags}")),
        &["8 rows landed"],
    );
}

#[test]
fn energy_becomes_power_and_a_flag_can_say_when_it_was_issued() {
    let (folder, text) = (hill(), "delivery_start,energy_mwh\n2025-06-01T21:45Z,1\n2025-06-01T22:00Z,0.5\n");
    assert_has(&import(&folder, 2, text, ""), &["--issued-at TIME or --issued-day-before"]);
    import(&folder, 0, text, "--issued-day-before 09:00 --available-after 20m");
    import(&folder, 0, text, "--issued-at 2025-06-01T12:00Z");
    assert_eq!(
        landed(&folder),
        [
            "31 07:00 01 21:45 15 4",
            "01 07:00 01 22:00 15 2",
            "01 12:00 01 21:45 15 4",
            "01 12:00 01 22:00 15 2"
        ]
    );
    assert!(folder.rows::<SourceForecast>().iter().any(|row| row.known_at == time("2025-05-31T07:20:00Z")));
}

#[test]
fn any_quantile_is_kept_and_none_is_guessed() {
    let folder = hill();
    let file = |names: &str, values: &str| {
        format!(
            "issued_at,delivery_start,delivery_end,mean_mw,{names}\n2025-06-01T07:00Z,2025-06-02T10:00Z,2025-06-02T11:00Z,4,{values}\n"
        )
    };
    import(&folder, 0, &file("Q5 (MW),q20_mw,q90_kw", "1,2.5,6000"), "");
    let quantiles = folder.rows::<SourceForecast>()[0].quantiles_mw().unwrap();
    assert_eq!(Vec::from_iter(quantiles), [(5, 1.0), (20, 2.5), (90, 6.0)]);
    assert_has(
        &import(&folder, 0, &file("P10,P90", "6,2"), "--dry-run"),
        &["\"P10\", \"P90\" may be quantiles"],
    );
    assert_has(
        &import(&folder, 2, &file("P10,P90", "6,2"), "--column q10_mw=P10 --column q90_mw=P90"),
        &["nine times in ten is q10"],
    );
    assert_has(&import(&folder, 2, &file("a", "1"), "--column median=a"), &["and q01_mw to q99_mw"]);
}

#[test]
fn a_file_in_the_wrong_unit_lands_nothing_and_a_code_for_no_value_is_a_bad_row() {
    let folder = hill();
    let file = |values: [&str; 4]| {
        let lines = (10..)
            .zip(values)
            .map(|(hour, value)| format!("2025-06-01T07:00Z,2025-06-02T{hour}:00Z,{value}\n"));
        format!("issued_at,delivery_start,mean_mw\n{}", lines.collect::<String>())
    };
    assert_has(&import(&folder, 2, &file(["0", "5", "2400", "3100"]), ""), &["--column 'mean_kw=mean_mw'"]);
    assert_has(
        &import(&folder, 0, &file(["3", "-999", "", "4"]), ""),
        &["2 rows landed, 2 rejected", "far beyond", "is empty"],
    );
    assert_eq!(landed(&folder).len(), 2);
    assert_has(
        &printed(2, folder.try_run("import forecasts vendor.csv --source Weather_Only")),
        &["choose another name"],
    );
}
