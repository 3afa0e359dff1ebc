//! From bronze to silver and actuals.

use gatecast_jobs::import::{import_outages, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{Actual, Forecast, Reading, Run, Telemetry};
use gatecast_wire::{Batch, BatchId, Point};

use crate::support::*;

fn flags(rows: &[Telemetry], flag: fn(&Telemetry) -> bool) -> String {
    rows.iter().map(|row| if flag(row) { 'x' } else { '.' }).collect()
}

#[test]
fn assets_sum_to_market_periods_and_late_data_revises_them() {
    let farm = Farm::new();
    farm.run(15, &[hill(0, 1000.0, 200.0), hill(10, 1600.0, 200.0)]);
    assert_close(farm.actuals("hill")[0].coverage, 2.0 / 3.0);
    farm.run(20, &[hill(5, 100.0, 200.0)]);
    let [actual] = farm.actuals("hill").try_into().unwrap();
    assert_close(actual.power_mw, 1.1);
    assert_close(actual.energy_mwh, 0.275);
    assert_close(actual.coverage, 1.0);
    assert_eq!((actual.market_day.to_string().as_str(), actual.period_number), ("2026-06-01", 9));
    assert_eq!(flags(&farm.telemetry("h1"), |row| row.follows_gap), "x..");
}

#[test]
fn intervals_that_do_not_divide_the_period_keep_their_energy() {
    let farm = Farm::new();
    let rows = (0..15).map(|index| ("dale", 7 * index, 7 * index + 7, 1000.0 + 100.0 * index as f64));
    farm.import(import_telemetry, 120, &telemetry_csv(rows.clone()));
    farm.run(120, &[]);
    let served_mwh: f64 = rows.map(|(.., kw)| kw / 1000.0 * 7.0 / 60.0).sum();
    assert_close(farm.actuals("dale").iter().map(|actual| actual.energy_mwh).sum(), served_mwh);
}

#[test]
fn an_impossible_value_is_null_flagged_and_counted() {
    let farm = Farm::new();
    let points = vec![
        point("h1", "power_kw", 65_535.0),
        point("h1", "temperature_c", 12.0),
        point("h2", "power_kw", 500.0),
    ];
    farm.run(5, &[batch_of("hill", 0, points)]);
    let [row] = farm.telemetry("h1").try_into().unwrap();
    assert_eq!(
        (row.power_kw, row.temperature_c, row.impossible_signals.as_deref(), row.gap),
        (None, Some(12.0), Some("power_kw"), true)
    );
    // The turbine that is measured stands for both.
    assert_close(farm.actuals("hill")[0].power_mw, 1.0);
    assert_eq!(&*farm.rows::<Run>()[0].rule_failures, r#"{"gap":1,"impossible":1}"#);
}

#[test]
fn a_stuck_meter_is_flagged_and_not_persisted_while_calm_and_rated_output_are_exempt() {
    let farm = Farm::new();
    let windows = (0..70).step_by(5).flat_map(|minute| {
        [hill(minute, 2000.0, 0.0), batch_of("dale", minute, vec![point("dale", "power_kw", 1234.0)])]
    });
    farm.run(70, &windows.collect::<Vec<_>>());
    assert_eq!(flags(&farm.telemetry("dale"), |row| row.stuck), "xxxxxxxxxxxxxx");
    assert!(farm.telemetry("h1").iter().chain(&farm.telemetry("h2")).all(|row| !row.stuck));
    assert_eq!(farm.latest("dale")[0].telemetry_through, None);
}

#[test]
fn an_hourly_export_over_finer_rows_is_not_a_stuck_meter() {
    let farm = Farm::new();
    let finer = (0..60).step_by(10).map(|minute| ("dale", minute, minute + 10, 1000.0 + minute as f64));
    farm.import(import_telemetry, 60, &telemetry_csv(finer));
    farm.run(60, &[]);
    farm.import(import_telemetry, 65, &telemetry_csv([("dale", 0, 60, 1234.0)]));
    farm.run(65, &[]);
    let rows: Vec<_> = farm.telemetry("dale").iter().map(|row| (row.power_kw, row.stuck)).collect();
    assert_eq!(rows, [(Some(1234.0), false); 6]);
}

#[test]
fn stopped_and_curtailed_assets_are_flagged() {
    let farm = Farm::new();
    let window = |minute, h1_kw, signal, value| {
        batch_of(
            "hill",
            minute,
            vec![
                point("h1", "power_kw", h1_kw),
                point("h1", signal, value),
                point("h2", "power_kw", 900.0 + minute as f64),
            ],
        )
    };
    let windows = [
        window(0, 0.0, "available", 0.0),
        window(15, -3.0, "wind_speed_ms", 9.0),
        window(30, -3.0, "wind_speed_ms", 2.0),
        window(45, 500.0, "power_limit_kw", 500.0),
        window(60, 200.0, "power_limit_kw", 500.0),
    ];
    farm.run(65, &windows);
    assert_eq!(flags(&farm.telemetry("h1"), |row| row.unavailable), "xx...");
    assert_eq!(flags(&farm.telemetry("h1"), |row| row.curtailed), "...x.");
    let actuals: Vec<_> =
        farm.actuals("hill").iter().map(|actual| (actual.available_mw, actual.curtailed)).collect();
    assert_eq!(actuals, [(2.0, false), (2.0, false), (4.0, false), (4.0, true), (4.0, false)]);
}

#[test]
fn a_corrected_export_prevails_for_the_time_that_it_covers() {
    let farm = Farm::new();
    farm.import(import_telemetry, 60, &telemetry_csv([("dale", 0, 30, 1000.0), ("dale", 30, 60, 1500.0)]));
    farm.run(60, &[]);
    farm.import(import_telemetry, 70, &telemetry_csv([("dale", 15, 45, 3000.0)]));
    farm.run(70, &[]);
    let powers = || farm.actuals("dale").iter().map(|actual| actual.power_mw).collect::<Vec<_>>();
    assert_eq!(powers(), [1.0, 3.0, 3.0, 1.5]);
    farm.rebuild(80, Telemetry::TABLE, 0).unwrap();
    assert_eq!(powers(), [1.0, 3.0, 3.0, 1.5]);
}

#[test]
fn of_a_window_cut_by_a_restart_the_better_measured_part_prevails() {
    let farm = Farm::new();
    let part = |epoch, kw, coverage| {
        let batch = batch_of("dale", 0, vec![Point { coverage, ..point("dale", "power_kw", kw) }]);
        Batch { id: BatchId { epoch, ..batch.id.clone() }, ..batch }
    };
    farm.run(5, &[part(1, 1000.0, 0.8)]);
    farm.run(10, &[part(2, 3000.0, 0.1)]);
    assert_eq!(farm.telemetry("dale")[0].power_kw, Some(1000.0));
}

#[test]
fn a_window_from_a_clock_in_the_past_replaces_nothing_and_counts_for_nothing() {
    let farm = Farm::new();
    farm.run(5, &[hill(0, 1000.0, 1000.0)]);
    let doubtful = |minute| {
        let batch = hill(minute, 5.0, 5.0);
        Batch { clock_doubtful: true, id: BatchId { epoch: 9, ..batch.id.clone() }, ..batch }
    };
    farm.run(10, &[doubtful(0), doubtful(5)]);
    assert_eq!(flags(&farm.telemetry("h1"), |row| row.clock_doubtful), ".x");
    assert_close(farm.actuals("hill")[0].power_mw, 2.0);
}

#[test]
fn data_past_the_lateness_limit_is_kept_counted_and_applied_by_a_rebuild() {
    let farm = Farm::with(&format!("{CONFIG}\n[run]\nmax_lateness = \"1d\""));
    farm.import(import_telemetry, 3 * DAY, &telemetry_csv([("dale", 0, 15, 700.0)]));
    let report = farm.run(3 * DAY, &[hill(0, 1000.0, 500.0)]);
    assert_eq!((report.rule_failures["too_late"], farm.rows::<Reading>().len()), (2, 3));
    assert_eq!([farm.actuals("hill").len(), farm.actuals("dale").len()], [0, 1]);

    let published = farm.rows::<Forecast>();
    farm.rebuild(3 * DAY, Actual::TABLE, 0).unwrap();
    assert_close(farm.actuals("hill")[0].power_mw, 1.5);
    assert_eq!(farm.rows::<Forecast>(), published);
    assert!(farm.rebuild(3 * DAY, Forecast::TABLE, 0).is_err_and(|error| error.is_bad_input()));
}

#[test]
fn a_rebuild_applies_a_config_fix_from_its_date_on() {
    let farm = Farm::with(&CONFIG.replace("capacity_mw = 4.0", "capacity_mw = 0.4"));
    farm.run(30, &hill_windows(0..30));
    assert_eq!(farm.actuals("hill"), []);
    let farm = farm.reconfigured(CONFIG);
    farm.rebuild(35, Telemetry::TABLE, 15).unwrap();
    assert_eq!(flags(&farm.telemetry("h1"), |row| row.impossible), "xxx...");
    farm.run(35, &[]);
    let [actual] = farm.actuals("hill").try_into().unwrap();
    assert_eq!(actual.delivery_start, at(15));
    assert_close(actual.power_mw, 2.0);
}

fn notice(asset_id: &str, kind: &str, end: i64, available_mw: f64) -> String {
    let [start, end] = [0, end].map(|minute| at(minute).to_rfc3339());
    format!(
        "site_id,asset_id,kind,start,end,available_mw,known_at\nhill,{asset_id},{kind},{start},{end},{available_mw},{start}\n"
    )
}

#[test]
fn a_turbine_that_is_silent_in_a_notified_outage_is_not_scaled_for_and_a_corrected_notice_prevails() {
    let farm = Farm::new();
    farm.import(import_outages, 0, &notice("h1", "outage", 60, 0.0));
    farm.import(import_outages, 5, &notice("h1", "outage", 15, 0.0));
    farm.import(import_telemetry, 30, &telemetry_csv([("h2", 0, 15, 1500.0), ("h2", 15, 30, 1000.0)]));
    farm.run(30, &[]);
    let actuals: Vec<_> = farm.actuals("hill").iter().map(|row| (row.power_mw, row.available_mw)).collect();
    assert_eq!(actuals, [(1.5, 2.0), (2.0, 4.0)]);
}

#[test]
fn output_held_at_a_notified_limit_is_curtailed_and_not_taken_for_a_stuck_meter() {
    let farm = Farm::new();
    farm.import(import_outages, 0, &notice("", "limit", 120, 1.0));
    farm.run(120, &(0..120).step_by(5).map(|minute| hill(minute, 500.0, 500.0)).collect::<Vec<_>>());
    let actuals: Vec<_> = farm.actuals("hill").iter().map(|row| (row.power_mw, row.curtailed)).collect();
    assert_eq!(actuals, [(1.0, true); 8]);
}

fn in_wind(minute: i64, turbine_kw: f64, of_site: &[(&str, f64)]) -> Batch {
    let turbines =
        ["h1", "h2"].map(|id| [point(id, "power_kw", turbine_kw), point(id, "wind_speed_ms", 9.0)]);
    let site = of_site.iter().map(|(signal, value)| point("hill", signal, *value));
    batch_of("hill", minute, turbines.into_iter().flatten().chain(site).collect())
}

#[test]
fn a_sites_own_id_carries_its_grid_meter_and_set_point_live_and_in_a_rebuild() {
    let farm = Farm::new();
    let windows = [
        in_wind(0, 1000.0, &[("power_kw", 1950.0)]),
        in_wind(15, 1100.0, &[("power_limit_kw", 4000.0)]),
        in_wind(30, 500.0, &[("power_limit_kw", 1000.0)]),
    ];
    assert!(farm.run(35, &windows).rule_failures.is_empty());
    let actuals = || farm.actuals("hill").iter().map(|row| (row.power_mw, row.curtailed)).collect::<Vec<_>>();
    assert_eq!(actuals(), [(1.95, false), (2.2, false), (1.0, true)]);
    assert!(
        farm.latest("hill")[..4]
            .iter()
            .all(|row| row.q50_mw <= 1.0 && row.restriction.as_deref() == Some("curtailment"))
    );
    farm.rebuild(40, Telemetry::TABLE, 0).unwrap();
    assert_eq!(actuals(), [(1.95, false), (2.2, false), (1.0, true)]);

    let from_elsewhere = batch_of("dale", 45, vec![point("hill", "power_kw", 1.0)]);
    farm.try_run(50, &mut TestQueue::of(&[from_elsewhere]));
    assert_eq!(farm.telemetry("hill").len(), 3);
}

#[test]
fn output_is_expected_back_when_a_planned_limit_of_zero_ends() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 9.0);
    farm.import(import_outages, 0, &notice("hill", "limit", 120, 0.0));
    farm.run(60, &(0..60).step_by(5).map(|minute| in_wind(minute, -4.0, &[])).collect::<Vec<_>>());
    let forecast = farm.latest("hill");
    assert_eq!((forecast[3].mean_mw, forecast[4].available_mw), (0.0, 4.0));
    assert!(forecast[4].mean_mw > 1.0, "{:?}", forecast[4]);
}

#[test]
fn an_import_warns_when_it_takes_a_sites_id_for_the_grid_meter() {
    let farm = Farm::new();
    let rows = [("hill", 0, 15, 1900.0), ("h1", 0, 15, 1000.0), ("dale", 0, 15, 700.0)];
    let warnings = farm.import_with_warnings(import_telemetry, 20, &telemetry_csv(rows)).warnings;
    assert!(matches!(&warnings[..], [only] if only.starts_with("hill is a site that lists")), "{warnings:?}");
}
