use gatecast_intake::*;

use crate::support::*;

fn read(text: &str, keys: &str) -> Result<Collected<Outage>, Error> {
    let (sites, mut rows) = (plants(), Collected::default());
    read_outages(file(text).path(), &mapping(keys), &sites, &assets(), &mut rows)?;
    Ok(rows)
}

const NATIVE: &str = "site_id,asset_id,start,end,available_mw,known_at\n\
                      hill,,2024-05-13T06:00Z,2024-05-13T18:00Z,1.5,2024-05-01T10:00Z\n";

#[test]
fn a_planners_spreadsheet_reads_like_the_native_file() {
    let expected = Outage {
        outage_id: "hill/outage/2024-05-13T06:00:00Z".into(),
        site_id: Some("hill".into()),
        asset_id: None,
        kind: OutageKind::Outage,
        start: time("2024-05-13T06:00:00Z"),
        end: time("2024-05-13T18:00:00Z"),
        available_mw: 1.5,
        known_at: time("2024-05-01T10:00:00Z"),
        cancelled: false,
    };
    let sheet = "Maintenance plan\n\nSite;From;Until;Available (MW);Status\nHILL;13.05.2024 08:00;13.05.2024 20:00;1,5;Planned\n";
    assert_eq!(
        read(sheet, "timezone = 'Europe/Berlin'; known_at = '2024-05-01T10:00:00Z'").unwrap().records,
        std::slice::from_ref(&expected)
    );
    assert_eq!(read(NATIVE, "").unwrap().records, [expected]);
    assert_says(read(sheet, "").unwrap_err(), &["line 3", "--known-at"]);
}

#[test]
fn a_cancellation_needs_only_its_id() {
    let text = "outage_id,asset_id,kind,start,end,available_mw,known_at,cancelled\n7,T1,Curtailment,,,,2024-05-01T10:00Z,yes";
    let row = &read(text, "").unwrap().records[0];
    assert_eq!((&*row.outage_id, row.kind, row.cancelled), ("7", OutageKind::Limit, true));
}

#[test]
fn rows_that_make_no_sense_are_set_aside() {
    let row = NATIVE.lines().nth(1).unwrap();
    for (from, to, reason) in [
        ("hill", "dale", "not a site"),
        ("hill", "", "neither"),
        ("T18", "T05", "not after the start"),
        ("1.5", "", "from 0 up"),
        ("1.5", "-1", "from 0 up"),
        ("1.5", "3500", "3500 MW is more than the 4 MW that hill has"),
    ] {
        let rows = read(&format!("{NATIVE}{}", row.replace(from, to)), "").unwrap();
        assert_eq!(rows.records.len(), 1);
        assert_says(&rows.bad_rows[0].reason, &[reason]);
    }
}

#[test]
fn an_asset_cannot_have_more_left_than_its_own_capacity() {
    let text = |mw| NATIVE.replace("hill,,", "hill,T1,").replace("1.5", mw);
    assert_eq!(read(&text("2"), "").unwrap().records[0].available_mw, 2.0);
    assert_says(read(&text("3"), "").unwrap_err(), &["the 2 MW that T1 has", "available_kw"]);
    assert_eq!(
        read(&text("1500"), "columns.available_kw = 'available_mw'").unwrap().records[0].available_mw,
        1.5
    );
}

fn ending(end: &str) -> String {
    NATIVE.replace("2024-05-13T18:00Z", &format!("\"{end}\""))
}

#[test]
fn an_empty_end_a_word_for_none_and_a_far_date_are_all_open() {
    assert_eq!(OPEN_END, time("2200-01-01T00:00:00Z"));
    let ends = "|-|NULL|N/A|NaT|Until further notice|open-ended|infinity|9999-12-31|9999-12-31T23:59:59Z|\
                9999-12-31 23:59:59.9999999 -12:00|9999-12-31 24:00|31.12.9999|31.12.9999 23:59|12/31/9999 11:59 PM|\
                31-Dec-9999|01/02/2999|2999-12-31|2100-01-01|2262-04-11 23:47:16|99991231|99991231235959|99.99.9999|\
                2958465|2958465,99999|401768|253402300799|253402300799999";
    for (end, keys) in
        ends.split('|').flat_map(|end| [(end, ""), (end, "timezone = 'Asia/Tokyo'; date_order = 'mdy'")])
    {
        let rows = read(&ending(end), keys).unwrap_or_else(|error| panic!("{end}: {error}"));
        assert_eq!(rows.records[0].end, OPEN_END, "{end}");
    }
}

#[test]
fn an_end_that_is_only_unreadable_is_not_open() {
    for end in [
        "#N/A",
        "########",
        "soon",
        "2024-13-45",
        "9999-02-30",
        "31122025",
        "202413450000",
        "1900-01-01",
        "0",
    ] {
        assert_says(read(&ending(end), "timezone = 'UTC'").unwrap_err(), &["is not a date and time"]);
    }
    assert_eq!(read(&ending("2099-12-31T00:00Z"), "").unwrap().records[0].end, time("2099-12-31T00:00:00Z"));
    let far_start = ending("").replace("2024-05-13T06:00Z", "9999-12-31");
    assert_says(read(&far_start, "").unwrap_err(), &["start: \"9999-12-31\" is not a date"]);
}

#[test]
fn a_parquet_end_may_be_null_or_in_the_year_9999() {
    use std::sync::Arc;

    use parquet::data_type::{DoubleType, Int32Type, Int64Type, Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;

    const LAST_DAY: i32 = 2_932_896;
    const JULIAN_DAY_OF_1970: u32 = 2_440_588;
    for end in ["int64 end (TIMESTAMP(MICROS,true))", "int32 end (DATE)", "int96 end"] {
        let schema = format!(
            "message outages {{ required double start; required double available_mw; optional {end}; }}"
        );
        let (schema, saved) =
            (Arc::new(parquet::schema::parser::parse_message_type(&schema).unwrap()), file(""));
        let mut writer = SerializedFileWriter::new(saved.as_file(), schema, Arc::default()).unwrap();
        let mut group = writer.next_row_group().unwrap();
        for value in [45_425.25, 1.5] {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<DoubleType>().write_batch(&[value; 2], None, None).unwrap();
            column.close().unwrap();
        }
        let (mut column, present) = (group.next_column().unwrap().unwrap(), Some(&[1, 0][..]));
        let julian = Int96::from(vec![0, 0, JULIAN_DAY_OF_1970 + LAST_DAY.unsigned_abs()]);
        match &end[..5] {
            "int64" => column.typed::<Int64Type>().write_batch(
                &[i64::from(LAST_DAY) * 86_400_000_000],
                present,
                None,
            ),
            "int32" => column.typed::<Int32Type>().write_batch(&[LAST_DAY], present, None),
            _ => column.typed::<Int96Type>().write_batch(&[julian], present, None),
        }
        .unwrap();
        column.close().unwrap();
        group.close().unwrap();
        writer.close().unwrap();

        let keys = mapping("site = 'hill'; timezone = 'UTC'; known_at = '2024-05-01T10:00:00Z'");
        let mut rows = Collected::default();
        read_outages(saved.path(), &keys, &plants(), &assets(), &mut rows).unwrap();
        assert_eq!(Vec::from_iter(rows.records.iter().map(|row| row.end)), [OPEN_END; 2], "{end}");
    }
}
