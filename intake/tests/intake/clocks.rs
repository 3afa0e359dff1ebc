//! Local time across both clock changes.

use chrono::{DateTime, TimeDelta, Utc};
use chrono_tz::Tz;

use crate::support::*;

type Stamper<'a> = &'a dyn Fn(DateTime<Utc>) -> String;

const CHANGES: [(Tz, &str); 4] = [
    (chrono_tz::Europe::Berlin, "2024-03-31T01:00:00Z"),
    (chrono_tz::Europe::Berlin, "2024-10-27T01:00:00Z"),
    (chrono_tz::America::Denver, "2024-03-10T09:00:00Z"),
    (chrono_tz::America::Denver, "2024-11-03T08:00:00Z"),
];

#[test]
fn every_interval_around_a_change_lands_on_its_own_instant() {
    for ((zone, change), minutes) in
        CHANGES.into_iter().flat_map(|change| [10, 60].map(|minutes| (change, minutes)))
    {
        let step = TimeDelta::minutes(minutes);
        let wall = |time: DateTime<Utc>| time.with_timezone(&zone).naive_local();
        let starts = (-24..24).map(|n| (time(change) + step * n, 500 + n));
        let intervals: Vec<_> =
            starts.flat_map(|(start, kw)| ["T1", "T2"].map(|asset| (asset, start, kw))).collect();
        let describe = |&(asset, start, kw): &(&str, DateTime<Utc>, i32)| {
            format!("{asset} {} {minutes} {kw}.0", start.format("%F %R"))
        };
        let mut expected: Vec<String> = intervals.iter().map(describe).collect();
        expected.sort();
        let styles: [(&str, Stamper<'_>); 4] = [
            ("interval_start", &|start| wall(start).to_string()),
            ("interval_end", &|start| wall(start + step).to_string()),
            // The end by the clock that the interval began on.
            ("interval_end", &|start| (wall(start) + step).to_string()),
            ("interval_start,interval_end", &|start| format!("{},{}", wall(start), wall(start + step))),
        ];
        for (header, stamp) in styles {
            let mut lines: Vec<String> = intervals
                .iter()
                .map(|(asset, start, kw)| format!("{asset},{},{kw}\n", stamp(*start)))
                .collect();
            for order in ["oldest first", "newest first"] {
                let text = format!("asset_id,{header},power_kw\n{}", lines.concat());
                assert_eq!(
                    power(text, &format!("timezone = '{zone}'")),
                    expected,
                    "{change} {header} {order}"
                );
                lines.reverse();
            }
        }
    }
}

const BERLIN: &str = "asset = 'T1'; timezone = 'Europe/Berlin'; stamp = 'start'";

fn on(date: &str, times: &str) -> String {
    let rows: String =
        times.split(' ').zip(501..).map(|(time, kw)| format!("{date} {time},{kw}\n")).collect();
    format!("time,power_kw\n{rows}")
}

#[test]
fn a_file_sorted_by_its_local_times_keeps_both_passes() {
    let rows = power(on("2024-10-27", "01:30 02:00 02:00 02:30 02:30 03:00"), BERLIN);
    let kw: Vec<&str> = rows.iter().map(|row| &row[23..26]).collect();
    assert_eq!(kw, ["501", "502", "504", "503", "505", "506"]);
}

#[test]
fn times_that_cannot_be_placed_are_set_aside() {
    let shuffled = telemetry(on("2024-10-27", "04:00 01:00 03:30 01:30 02:30 03:00"), BERLIN).unwrap();
    assert_eq!(shuffled.records.len(), 5);
    assert_says(&shuffled.bad_rows[0].reason, &["occurs twice"]);
    let skipped = on("2024-03-31", "01:30 02:00 02:30 03:00");
    assert_says(&telemetry(&skipped, BERLIN).unwrap().bad_rows[1].reason, &["skip", "--timezone"]);
    assert_eq!(power(&skipped, &BERLIN.replace("Europe/Berlin", "UTC+1"))[3], "T1 2024-03-31 02:00 30 504.0");
}

#[test]
fn offsets_win_over_the_zone_unless_they_are_ignored() {
    let text = on("2024-07-01", "12:00+02:00 12:10+02:00");
    let keys = BERLIN.replace("Europe/Berlin", "UTC");
    assert_eq!(power(&text, &keys)[0], "T1 2024-07-01 10:00 10 501.0");
    assert_eq!(power(&text, &format!("{keys}; ignore_offsets = true"))[0], "T1 2024-07-01 12:00 10 501.0");
}

#[test]
fn a_file_cut_anywhere_near_the_repeated_hour_is_placed_rightly_or_set_aside() {
    let step = TimeDelta::minutes(20);
    let start = |n: i32| time("2025-10-25T23:00:00Z") + step * n;
    for (stamp, shift) in [("start", 0), ("end", 1)] {
        let wall = |n| start(n + shift).with_timezone(&chrono_tz::Europe::Berlin).naive_local();
        let keys = format!("{}; interval_minutes = 20", BERLIN.replace("start", stamp));
        for (first, last) in (0..12).flat_map(|first| (first..12).map(move |last| (first, last))) {
            let mut lines: Vec<String> =
                (first..=last).map(|n| format!("{},{}\n", wall(n), 500 + n)).collect();
            for _order in 0..2 {
                let text = format!("time,power_kw\n{}", lines.concat());
                let rows = telemetry(&text, &keys).unwrap();
                for row in &rows.records {
                    let n = row.values.power_kw.unwrap() as i32 - 500;
                    assert_eq!(row.interval_start, start(n), "{stamp} {text}");
                }
                assert_eq!(rows.records.len() + rows.bad_rows.len(), lines.len());
                assert!(rows.bad_rows.is_empty() || (first >= 2 && last <= 8), "{stamp} {text}");
                lines.reverse();
            }
        }
    }
}

#[test]
fn a_file_within_one_pass_of_the_repeated_hour_is_set_aside_with_the_cause() {
    let rows = telemetry(on("2025-10-26", "02:00 02:10 02:20 02:30 02:40 02:50"), BERLIN).unwrap();
    assert_eq!((rows.records.len(), rows.bad_rows.len()), (0, 6));
    assert_says(&rows.bad_rows[5].reason, &["occurs twice", "which pass", "--timezone"]);
    let both = power(on("2025-10-26", "02:40 02:50 02:00 02:10"), BERLIN);
    assert_eq!([&both[0], &both[3]], ["T1 2025-10-26 00:40 10 501.0", "T1 2025-10-26 01:10 10 504.0"]);
}

#[test]
fn an_end_at_midnight_beside_a_date_closes_that_day() {
    let expected = ["23:30", "23:40", "23:50"].map(|start| format!("T1 2025-06-13 {start} 10 500.0"));
    for (header, times, keys) in [
        ("From,To", ["23:30,23:40", "23:40,23:50", "23:50,00:00"], ""),
        ("From,To", ["23:50,24:00", "23:40,23:50", "23:30,23:40"], ""),
        ("Time", ["23:40", "23:50", "00:00"], "stamp = 'end'"),
    ] {
        let rows = times.map(|times| format!("13.06.2025,{times},500\n")).concat();
        let keys = format!("asset = 'T1'; timezone = 'UTC'; {keys}");
        assert_eq!(power(format!("Date,{header},power_kw\n{rows}"), &keys), expected);
    }
    let text = "Date,From,To,power_kw\n13.06.2025,23:55,00:05,500\n13.06.2025,12:10,12:00,500";
    let rows = telemetry(text, "asset = 'T1'; timezone = 'UTC'").unwrap();
    assert_eq!((rows.records[0].interval_end, rows.bad_rows.len()), (time("2025-06-14T00:05:00Z"), 1));
}
