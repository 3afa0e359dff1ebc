//! JSON, archives, meter files and Parquet give the rows that CSV gives.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, TimestampMillisecondArray};
use gatecast_intake::*;

use crate::support::*;

const CSV: &str = "asset_id,interval_start,power_kw\nT1,2025-06-10T09:00Z,1.234\nT1,2025-06-10T09:10Z,\nT1,2025-06-10T09:20Z,900\n";

fn gzipped(content: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    packer.write_all(content).unwrap();
    packer.finish().unwrap()
}

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn json_in_its_usual_shapes() {
    let rows = [
        r#"{"asset_id":"T1","interval_start":"2025-06-10T09:00Z","power_kw":1.234}"#,
        r#"{"power_kw":null,"interval_start":1749546600,"asset_id":"T\u0031"}"#,
        r#"{"asset_id":"T1","interval_start":1749547200000,"power_kw":"900"}"#,
    ];
    let nested = r#"{"turbine": "T1", "data": {"values": [{"start": "2025-06-10T09:00Z", "power": {"kW": 1.234}},
        {"start": "2025-06-10T09:10Z"}, {"start": "2025-06-10T09:20Z", "power": {"kW": 9e2}}]}}"#;
    let utf16: Vec<u8> =
        format!("\u{feff}[{}]", rows.join(",")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let list = format!("[\n{}\n]", rows.join(",\n"));
    for text in [
        rows.join("\r\n\n").into_bytes(),
        format!("{{\"rows\": {list}}}").into(),
        list.into(),
        nested.into(),
        utf16,
    ] {
        // A number in JSON is never read by a decimal mark.
        assert_eq!(power(text, "decimal = 'comma'"), power(CSV, ""));
    }
    let with_alarms = rows[0].replace('}', r#","alarms":[{"interval_start":"2025-06-10T08:00Z"}]}"#);
    assert_says(telemetry(with_alarms, "").unwrap_err(), &["both inside the list \"alarms\" and beside it"]);
    let with_bad_line = telemetry([rows[0], "{\"asset_id\": ", rows[1], rows[2]].join("\n"), "").unwrap();
    assert_eq!((with_bad_line.records.len(), with_bad_line.bad_rows[0].line), (3, 2));
    assert_says(telemetry(format!("[{},", rows[0]), "").unwrap_err(), &["not completely written"]);
    assert_says(
        telemetry(format!("{}1{}", "{\"a\":".repeat(5000), "}".repeat(5000)), "").unwrap_err(),
        &["nested over 8 deep"],
    );
}

#[test]
fn an_archive_stands_for_the_files_in_it() {
    assert_eq!(power(gzipped(CSV.as_bytes()), ""), power(CSV, ""));
    let zip = file(zipped(&[
        ("june/b.csv", CSV.as_bytes()),
        ("a.csv", b"x"),
        ("__MACOSX/._a.csv", b""),
        ("c.gz", &gzipped(b"x")),
    ]));
    let members = files_in(zip.path()).unwrap();
    assert_eq!(members, ["a.csv", "c.gz", "june/b.csv"].map(|name| zip.path().join(name)));
    let read = |path| read_telemetry(path, &Mapping::default(), &assets(), &mut Collected::default());
    assert_eq!(read(&members[2]).unwrap().records, 3);
    assert_says(read(&members[0]).unwrap_err(), &["/a.csv, line 1"]);
    assert_says(read(&members[1]).unwrap_err(), &["archive in an archive"]);
    assert_says(
        files_in(file(zipped(&[("../out.csv", b"x")])).path()).unwrap_err(),
        &["outside the archive"],
    );
    assert_says(telemetry(&gzipped(CSV.as_bytes())[..40], "").unwrap_err(), &["not completely written"]);
}

#[test]
fn an_archive_that_unpacks_to_far_more_than_any_export_is_refused() {
    let bomb = gzipped(&[b'0'; 1 << 20]).repeat(100);
    assert_says(telemetry(bomb, "").unwrap_err(), &["unpacks to over 64 MiB"]);
}

#[test]
fn ignored_offsets_leave_a_parquet_columns_own_clock() {
    let keys = "asset = 'T1'; stamp = 'start'; ignore_offsets = true; timezone = 'Europe/Berlin'";
    let csv = "time,power_kw\n2025-06-10 12:00:00-07:00,900\n2025-06-10 12:15:00-07:00,910\n";
    for zone in ["-07:00", "America/Phoenix", "Etc/GMT+7"] {
        let times =
            ["2025-06-10T19:00:00Z", "2025-06-10T19:15:00Z"].map(|text| time(text).timestamp_millis());
        let times: ArrayRef = Arc::new(TimestampMillisecondArray::from(times.to_vec()).with_timezone(zone));
        let batch = RecordBatch::try_from_iter([
            ("time", times),
            ("power_kw", Arc::new(Float64Array::from(vec![900.0, 910.0]))),
        ])
        .unwrap();
        let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let parquet = writer.into_inner().unwrap();
        assert_eq!(power(&parquet, keys), ["T1 2025-06-10 10:00 15 900.0", "T1 2025-06-10 10:15 15 910.0"]);
        for keys in [keys, "asset = 'T1'; stamp = 'start'"] {
            assert_eq!(power(&parquet, keys), power(csv, keys), "{zone}");
        }
    }
}

#[test]
fn nem12_gives_export_less_import_on_market_time() {
    let day = |value: &str, quality: &str| {
        format!("300,20250610,{}{quality},,,20250612090000,\r\n", format!("{value},").repeat(48))
    };
    let channel = |suffix: &str, unit: &str| format!("200,NMI0000001,B1E1Q1,1,{suffix},N1,M1,{unit},30,\r\n");
    let text = [
        "100,NEM12,202506120900,MDP1,RET1\r\n".into(),
        channel("B1", "MWh") + &day("0.5", "V") + "400,1,1,N,,\r\n400,2,48,S14,1,\r\n",
        channel("E1", "KWH") + &day("10", "A"),
        channel("Q1", "kvarh") + &day("77", "A"),
    ]
    .concat();
    let rows = power(format!("{text}900\r\n"), "aliases.NMI0000001 = 'T1'");
    assert_eq!(
        (rows.len(), &rows[..2]),
        (48, &["T1 2025-06-09 14:00 30 -".to_owned(), "T1 2025-06-09 14:30 30 980.0".into()][..])
    );
    let imported = format!("100,NEM12,202506120900,MDP1,RET1\r\n{}{}", channel("E1", "KWH"), day("10", "A"));
    assert_says(
        telemetry(format!("{imported}900\r\n"), "asset = 'T1'").unwrap_err(),
        &["import and no export"],
    );
    let other_day = channel("B1", "kWh") + &day("9", "A").replace("20250610", "20250611");
    assert!(
        power(format!("{imported}{other_day}900\r\n"), "asset = 'T1'").iter().all(|row| row.ends_with('-'))
    );
    assert_says(telemetry(&text, "asset = 'T1'").unwrap_err(), &["cut short"]);
    assert_says(telemetry("100,NEM13,202506120900,A,B\n900\n", "").unwrap_err(), &["ask for NEM12"]);
}

#[test]
fn mscons_gives_export_less_import_over_a_clock_change() {
    let value = |status: u32, kwh: &str, from: &str, to: &str| {
        format!("QTY+{status}:{kwh}'DTM+163:20251026{from}:303'\nDTM+164:20251026{to}:303'")
    };
    let channel = |obis: &str, kwh: &str, status| {
        format!(
            "LIN+1'PIA+5+1-1?:{obis}:SRW'{}{}",
            value(220, kwh, "0245?+02", "0200?+01"),
            value(status, kwh, "0200?+01", "0215?+01")
        )
    };
    let head = "UNA:+,? 'UNB+UNOC:3+1:500+2:500+251027:0600+R1++TL'UNH+1+MSCONS:D:04B:UN:2.4c'BGM+7+M1+9'UNS+D'NAD+DP'LOC+172+50412345678'";
    let text = [
        head.into(),
        channel("2.29.0", "250,5", 20),
        channel("1.29.0", "0,5", 67),
        channel("5.29.0", "9", 220),
    ]
    .concat();
    let whole = format!("{text}UNT+30+1'UNZ+1+R1'\n");
    assert_eq!(power(&whole, "asset = 'T1'"), ["T1 2025-10-26 00:45 15 1000.0", "T1 2025-10-26 01:00 15 -"]);
    assert_says(telemetry(&text, "asset = 'T1'").unwrap_err(), &["cut short"]);
    assert_says(telemetry(whole.replace("MSCONS", "UTILMD"), "").unwrap_err(), &["UTILMD"]);
}
