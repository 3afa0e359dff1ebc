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
