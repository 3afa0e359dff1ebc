//! Batteries' measurements, and grid meters that include them.

use gatecast_jobs::import::{import_final_telemetry, import_nwp, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::Telemetry;

use crate::support::*;

const NOON: i64 = 11 * 60;

/// The 10 MW solar site `sun`, which has `keys`, and the 8 MW battery `store`, which has `battery_keys`.
fn farm(keys: &str, battery_keys: &str) -> Farm {
    let place = "market = 'de'\nlatitude = 52.0\nlongitude = 15.0";
    Farm::with(&format!(
        "{CONFIG}[[site]]\nid = 'sun'\nkind = 'solar'\n{place}\ncapacity_mw = 10.0\ntilt_deg = 30\nazimuth_deg = 180\n\
         {keys}\n[[site]]\nid = 'store'\nkind = 'battery'\n{place}\ncapacity_mw = 8.0\n{battery_keys}\n"
    ))
}

const BEHIND: &str = "behind = 'sun'";
const INVERTERS: &str = "asset = [{ id = 'i1' }, { id = 'i2' }]";

/// Each period's MW and coverage.
fn actuals(farm: &Farm, site_id: &str) -> Vec<(f64, f64)> {
    let round = |value: f64| (value * 1e6).round() / 1e6;
    farm.actuals(site_id).iter().map(|row| (round(row.power_mw), round(row.coverage))).collect()
}

/// Rows of `minutes` each, from `start` on.
fn series<'a>(id: &'a str, start: i64, minutes: i64, mw: &[f64]) -> Vec<(&'a str, i64, i64, f64)> {
    let starts = (start..).step_by(minutes as usize);
    starts.zip(mw).map(|(from, mw)| (id, from, from + minutes, 1e3 * mw)).collect()
}

fn land(farm: &Farm, minute: i64, rows: Vec<(&str, i64, i64, f64)>) {
    let import = farm.import(import_telemetry, minute, &telemetry_csv(rows));
    assert_eq!(import.summary.unwrap().warnings, [""; 0]);
    farm.run(minute, &[]);
}

#[test]
fn a_battery_may_charge_hold_its_power_and_rest_in_good_wind() {
    let farm = farm("", "");
    land(&farm, 300, series("store", 0, 15, &[[-8.0; 10].as_slice(), &[3.0; 8]].concat()));
    let window = |minute, kw| {
        batch_of("store", minute, vec![point("store", "power_kw", kw), point("store", "wind_speed_ms", 10.0)])
    };
    farm.run(305, &[window(270, 0.0), window(275, -6000.0), window(280, 0.0), window(285, -20_000.0)]);
    assert_eq!(
        actuals(&farm, "store"),
        [vec![(-8.0, 1.0); 10], vec![(3.0, 1.0); 8], vec![(-2.0, 1.0)]].concat()
    );
    assert!(farm.actuals("store").iter().all(|row| row.available_mw == 8.0));
    let rows = farm.telemetry("store");
    assert!(rows.iter().all(|row| !row.stuck && !row.unavailable));
    assert_eq!(rows.iter().filter(|row| row.impossible).count(), 1);
}

#[test]
fn the_host_is_the_meter_less_the_battery_whichever_comes_first() {
    let meter = series("sun", NOON, 15, &[-3.0, 16.0]);
    let battery = series("store", NOON, 5, &[-8.0, -8.0, -5.0, 6.0, 7.0, 8.0]);
    for (first, second) in [(&meter, &battery), (&battery, &meter)] {
        let farm = farm("", BEHIND);
        land(&farm, NOON + 30, first.clone());
        land(&farm, NOON + 35, second.clone());
        assert_eq!(actuals(&farm, "sun"), [(4.0, 1.0), (9.0, 1.0)]);
        assert_eq!(actuals(&farm, "store"), [(-7.0, 1.0), (7.0, 1.0)]);

        land(&farm, NOON + 40, series("store", NOON + 10, 5, &[-8.0]));
        assert_eq!(actuals(&farm, "sun"), [(5.0, 1.0), (9.0, 1.0)]);
        let before = (farm.actuals("sun"), farm.actuals("store"));
        farm.rebuild(NOON + 45, Telemetry::TABLE, 0).unwrap();
        assert_eq!((farm.actuals("sun"), farm.actuals("store")), before);
    }
}

#[test]
fn a_battery_that_switches_within_an_interval_does_not_make_the_meter_look_dead() {
    let inverters = [series("i1", NOON, 5, &[2.1; 3]), series("i2", NOON, 5, &[2.0; 3])].concat();
    let finer_battery = [series("sun", NOON, 15, &[6.0]), series("store", NOON, 5, &[-1.0, -1.0, 8.0])];
    let finer_meter = [series("sun", NOON, 5, &[3.0, 3.0, 12.0]), series("store", NOON, 15, &[2.0])];
    for rows in [finer_battery, finer_meter] {
        let farm = farm(INVERTERS, BEHIND);
        land(&farm, NOON + 15, [rows.concat(), inverters.clone()].concat());
        assert_eq!((actuals(&farm, "sun"), actuals(&farm, "store")), (vec![(4.0, 1.0)], vec![(2.0, 1.0)]));
    }
}

#[test]
fn an_unmeasured_battery_is_the_meter_less_the_assets() {
    let farm = farm(INVERTERS, BEHIND);
    let inverters = [series("i1", NOON, 5, &[3.0, 4.0, 5.0]), series("i2", NOON, 15, &[3.0])];
    land(&farm, NOON + 15, inverters.concat());
    farm.import(import_final_telemetry, NOON + 20, &telemetry_csv(series("sun", NOON, 15, &[1.0])));
    farm.run(NOON + 20, &[]);
    assert_eq!((actuals(&farm, "sun"), actuals(&farm, "store")), (vec![(7.0, 1.0)], vec![(-6.0, 1.0)]));
}

#[test]
fn with_only_a_meter_the_dark_is_the_battery_s_and_the_day_is_kept_but_not_trusted() {
    let farm = farm("", BEHIND);
    land(&farm, NOON + 15, [series("sun", 0, 15, &[5.0; 8]), series("sun", NOON, 15, &[2.0])].concat());
    assert_eq!(actuals(&farm, "sun"), [vec![(0.0, 1.0); 8], vec![(2.0, 0.25)]].concat());
    assert_eq!(actuals(&farm, "store"), [(5.0, 1.0); 8]);
    farm.rebuild(NOON + 20, Telemetry::TABLE, 0).unwrap();
    assert_eq!(actuals(&farm, "store"), [(5.0, 1.0); 8]);
}

#[test]
fn a_gap_in_the_battery_s_readings_loses_no_energy() {
    let farm = farm("", BEHIND);
    land(&farm, 30, [series("sun", 0, 30, &[4.0]), series("store", 0, 15, &[3.9])].concat());
    assert_eq!(actuals(&farm, "sun"), [(0.1, 1.0), (0.0, 1.0)]);
    assert_eq!(actuals(&farm, "store"), [(3.9, 1.0), (4.0, 1.0)]);
}

/// The warnings on ten days of March, stamped `late_h` hours late, with `evening_mw` from 17:00 to 21:00 UTC.
fn warnings(farm: &Farm, late_h: i64, evening_mw: f64) -> String {
    let rows = (0..10 * DAY).step_by(15).map(|minute| {
        let hour = (minute % DAY) as f64 / 60.0 + 0.125;
        let solar_mw = 8.0 * ((hour - 5.1) / 12.0 * std::f64::consts::PI).sin().max(0.0);
        let start = minute - 77 * DAY + 60 * late_h;
        (
            "sun",
            start,
            start + 15,
            1e3 * (solar_mw + if (17.0..21.0).contains(&hour) { evening_mw } else { 0.0 }),
        )
    });
    farm.import_with_warnings(import_telemetry, 0, &telemetry_csv(rows)).warnings.join("\n")
}

#[test]
fn export_in_the_dark_is_put_down_to_a_battery_unless_the_days_are_shifted_too() {
    assert_eq!(warnings(&farm("", BEHIND), 0, 5.0), "");
    let plain = farm("", "");
    assert_eq!(warnings(&plain, 0, 0.0), "");
    let warning = warnings(&plain, 0, 5.0);
    assert_has(&warning, &["includes a battery", "behind = \"sun\""]);
    assert!(!warning.contains("--timezone"), "{warning}");
    for late_h in [1, 2, -3, 6, 11] {
        let warning = warnings(&plain, late_h, 0.0);
        assert!(
            warning.contains("against solar noon") && !warning.contains("battery"),
            "{late_h}: {warning}"
        );
    }
}

#[test]
fn a_battery_takes_no_weather() {
    let farm = farm("", BEHIND);
    assert!(farm.config.site_locations().iter().all(|site| site.id != "store"));
    let row = |id| format!("{id},test,{0:?},{0:?},{0:?},8\n", at(0));
    let csv =
        format!("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n{}{}", row("hill"), row("store"));
    let summary = farm.import(import_nwp, 0, &csv).summary.unwrap();
    assert_eq!(summary.records, 1);
    assert_has(&summary.first_bad_rows[0].reason, &["\"store\" is not a wind or solar site"]);
}
