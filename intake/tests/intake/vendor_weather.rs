use gatecast_intake::*;

use crate::support::*;

fn read(text: &str, keys: &str) -> Result<Collected<Weather>, Error> {
    let mut rows = Collected::default();
    read_nwp(file(text).path(), &mapping(keys), &[site("hill", SiteKind::Wind, 52.0, 13.0)], &mut rows)?;
    rows.records.sort_by_key(|row| row.valid_at);
    Ok(rows)
}

const NATIVE: &str = "site_id,model,init_at,available_at,valid_at,wind_speed_ms,wind_direction_deg,wind_height_m,ghi_wm2\n\
    hill,acme,2024-05-13T00:00Z,2024-05-13T05:00Z,2024-05-13T10:00Z,5,270,80,400\n\
    hill,acme,2024-05-13T00:00Z,2024-05-13T05:00Z,2024-05-13T11:00Z,6,180,80,500.5\n";
const VENDOR: &str = "ACME forecast\nTime;U;V;Rad\n13.05.2024 13:00;0;6;500,5\n13.05.2024 12:00;5;0;400\n";
const PROFILE: [(&str, &str); 7] = [
    ("site = 'hill'", "--site"),
    ("model = 'acme'", "--model"),
    ("init_at = '2024-05-13T00:00Z'", "--init-at"),
    ("available_after = '5h'", "--available-after"),
    ("wind_height_m = 80", "--wind-height-m"),
    ("timezone = 'Europe/Berlin'", "--timezone"),
    ("stamp = 'end'", "--stamp"),
];

fn profile_without(flag: &str) -> String {
    let keys: Vec<&str> = PROFILE.iter().filter(|(_, own)| *own != flag).map(|(key, _)| *key).collect();
    format!("{}; columns = {{ wind_u_ms = 'U', wind_v_ms = 'V', ghi_wm2 = 'Rad' }}", keys.join(";"))
}

#[test]
fn a_vendors_table_reads_like_the_native_file() {
    let native = read(NATIVE, "").unwrap();
    assert_eq!(
        (native.records[1].ghi_wm2, native.records[1].available_at),
        (Some(500.5), time("2024-05-13T05:00:00Z"))
    );
    assert_eq!(read(VENDOR, &profile_without("")).unwrap(), native);
    assert_eq!(read("lead_hours,U,V,Rad\n10,5,0,400\n11,0,6,500.5", &profile_without("")).unwrap(), native);
}

#[test]
fn nothing_that_a_vendor_leaves_out_is_guessed() {
    for (_, flag) in PROFILE {
        assert_says(read(VENDOR, &profile_without(flag)).unwrap_err(), &[flag]);
    }
}

#[test]
fn radiation_stamped_at_the_start_moves_to_the_end_and_wind_stays() {
    let rows = read(VENDOR, &format!("{}; stamp = 'start'", profile_without("--stamp"))).unwrap().records;
    let found: Vec<_> = rows.iter().map(|row| (row.wind_speed_ms, row.ghi_wm2)).collect();
    assert_eq!(found, [(Some(5.0), None), (Some(6.0), Some(400.0)), (None, Some(500.5))]);
    assert_eq!(rows[2].valid_at, time("2024-05-13T12:00:00Z"));
}

#[test]
fn placeholders_and_runs_available_before_they_began_are_set_aside() {
    for (from, to, reason) in [
        ("500.5", "-999", "ghi_wm2 is -999"),
        ("13T05:00Z,2024-05-13T11", "12T05:00Z,2024-05-13T11", "before init_at"),
    ] {
        assert_says(&read(&NATIVE.replace(from, to), "").unwrap().bad_rows[0].reason, &[reason]);
    }
}

#[test]
fn a_run_that_begins_in_the_repeated_hour_is_placed_by_its_later_steps() {
    let steps = |times: &[&str]| {
        let rows: Vec<String> = times.iter().map(|time| format!("2024-10-27 {time},5,0,0\n")).collect();
        read(&format!("Time,U,V,Rad\n{}", rows.concat()), &profile_without(""))
    };
    assert_eq!(
        steps(&["02:00", "02:00", "03:00"]).unwrap().records[0].valid_at,
        time("2024-10-27T00:00:00Z")
    );
    assert_eq!(steps(&["02:00", "03:00"]).unwrap().records[0].valid_at, time("2024-10-27T01:00:00Z"));
    assert_says(steps(&["02:00"]).unwrap_err(), &["which pass"]);
}
