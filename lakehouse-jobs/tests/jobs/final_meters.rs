//! A settlement meter's final values, and whether anything measures availability.

use gatecast_jobs::import::{import_final_telemetry, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::Telemetry;

use crate::support::*;

/// Each period's MW, and whether it is final.
fn actuals(farm: &Farm, site_id: &str) -> Vec<(f64, bool)> {
    let rows = farm.actuals(site_id);
    rows.iter().map(|row| ((row.energy_mwh * 4e6).round() / 1e6, row.is_final.unwrap())).collect()
}

fn scada(id: &str, kw: f64) -> String {
    telemetry_csv((0..45).step_by(5).map(|minute| (id, minute, minute + 5, kw + (minute % 15 - 5) as f64)))
}

#[test]
fn final_power_prevails_in_any_order_until_a_later_final_value() {
    for is_meter_first in [true, false] {
        let farm = Farm::new();
        if !is_meter_first {
            farm.import(import_telemetry, 50, &scada("dale", 1000.0));
            farm.run(50, &[]);
        }
        farm.import(
            import_final_telemetry,
            55,
            &telemetry_csv([("dale", 0, 30, 900.0), ("dale", 30, 40, 900.0)]),
        );
        farm.run(55, &[]);
        farm.import(import_telemetry, 60, &scada("dale", 1195.0));
        let points = vec![point("dale", "power_kw", 3000.0), point("dale", "wind_speed_ms", 9.0)];
        farm.run(65, &[batch_of("dale", 5, points)]);
        assert_eq!(actuals(&farm, "dale"), [(0.9, true), (0.9, true), (1.0, false)]);
        assert_eq!(farm.telemetry("dale")[1].wind_speed_ms, Some(9.0));

        farm.import(import_final_telemetry, 70, &telemetry_csv([("dale", 15, 30, 800.0)]));
        farm.run(70, &[]);
        assert_eq!(actuals(&farm, "dale"), [(0.9, true), (0.8, true), (1.0, false)]);
        let before = (farm.telemetry("dale"), farm.actuals("dale"));
        farm.rebuild(75, Telemetry::TABLE, 0).unwrap();
        assert_eq!((farm.telemetry("dale"), farm.actuals("dale")), before);
    }
}

#[test]
fn a_final_meter_that_looks_dead_prevails_over_the_assets() {
    let (farm, meter) = (Farm::new(), telemetry_csv([("hill", 0, 30, 100.0)]));
    farm.import(import_telemetry, 30, &meter);
    farm.run(30, &hill_windows(0..30));
    assert_eq!(actuals(&farm, "hill"), [(2.0, false); 2]);
    assert!(farm.import(import_final_telemetry, 35, &meter).summary.is_some());
    assert!(farm.import(import_final_telemetry, 36, &meter).summary.is_none());
    farm.run(40, &[]);
    assert_eq!(actuals(&farm, "hill"), [(0.1, true); 2]);
}

#[test]
fn final_values_of_every_asset_prevail_over_a_scada_meter() {
    let farm = Farm::new();
    farm.import(import_telemetry, 30, &telemetry_csv([("hill", 0, 30, 1900.0)]));
    let finals = [("h1", 0, 30, 1000.0), ("h2", 0, 15, 800.0)];
    farm.import(import_final_telemetry, 30, &telemetry_csv(finals));
    farm.run(30, &[]);
    assert_eq!(actuals(&farm, "hill"), [(1.8, true), (1.9, false)]);
}

#[test]
fn no_flag_removes_a_final_value_and_an_impossible_one_is_warned_of() {
    let farm = Farm::new();
    let mut held: Vec<_> = (0..120).step_by(15).map(|minute| ("dale", minute, minute + 15, 1234.0)).collect();
    let doubtful = gatecast_wire::Batch {
        clock_doubtful: true,
        ..batch_of("dale", 120, vec![point("dale", "power_kw", 500.0)])
    };
    farm.import(import_telemetry, 135, &telemetry_csv(held.clone()));
    farm.run(135, &[doubtful]);
    assert!(farm.actuals("dale").iter().all(|row| row.stuck == Some(true)));

    held.push(("dale", 120, 135, 9000.0));
    let import = farm.import_with_warnings(import_final_telemetry, 140, &telemetry_csv(held));
    assert_has(&import.warnings.join("\n"), &["impossible", "9000 kW for dale on line 10"]);
    farm.run(140, &[]);
    assert_eq!(actuals(&farm, "dale"), [vec![(1.234, true); 8], vec![(9.0, true)]].concat());
    assert!(farm.actuals("dale").iter().all(|row| row.stuck == Some(false) && row.coverage == 1.0));
    assert!(farm.telemetry("dale").iter().all(|row| !(row.stuck || row.impossible || row.clock_doubtful)));
}

#[test]
fn availability_is_measured_by_a_signal_a_sensor_or_other_assets() {
    let farm = Farm::new();
    let dale = |minute, signal, value| {
        batch_of("dale", minute, vec![point("dale", "power_kw", 900.0), point("dale", signal, value)])
    };
    let alone = batch_of("hill", 15, vec![point("h1", "power_kw", 700.0)]);
    let dale = [dale(0, "temperature_c", 9.0), dale(15, "available", 1.0), dale(30, "wind_speed_ms", 7.0)];
    farm.run(45, &[&dale[..], &[hill(0, 900.0, 800.0), alone]].concat());
    let measured = |id| Vec::from_iter(farm.actuals(id).iter().map(|row| row.availability_measured.unwrap()));
    assert_eq!(measured("dale"), [false, true, true]);
    assert_eq!(measured("hill"), [true, false]);
}
