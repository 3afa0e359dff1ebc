//! Dead meters, and real output that looks like one.

use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{ForecastError, SiteOutput, Telemetry};
use rand::prelude::*;

use crate::support::*;

/// With this capacity for `dale`.
fn farm_of(capacity_mw: f64) -> Farm {
    let (others, _) = CONFIG.rsplit_once("capacity_mw = 4.0").unwrap();
    Farm::with(&format!("{others}capacity_mw = {capacity_mw:.1}\n"))
}

/// Imports `dale`'s rows of `minutes` each, given by their number and kW, and runs at `now`.
fn land(farm: &Farm, now: i64, minutes: i64, rows: impl IntoIterator<Item = (i64, f64)>) {
    let rows = rows.into_iter().map(|(number, kw)| ("dale", number * minutes, (number + 1) * minutes, kw));
    farm.import(import_telemetry, now, &telemetry_csv(rows));
    farm.run(now, &[]);
}

fn stuck(farm: &Farm) -> String {
    farm.telemetry("dale").iter().map(|row| if row.stuck { 'x' } else { '.' }).collect()
}

fn cycle(values: &[f64], count: usize) -> Vec<f64> {
    values.iter().copied().cycle().take(count).collect()
}

#[test]
fn a_meter_that_jitters_in_its_last_digit_while_the_wind_dies_is_not_persisted_or_learned_from() {
    for jitter in [&[15_000.0, 15_000.1, 14_999.9][..], &[15_000.0, 15_001.0]] {
        let farm = farm_of(30.0);
        farm.import_weather(&["dale"], 0, 3.0);
        let readings = || (0..).zip([vec![15_900.0, 15_400.0], cycle(jitter, 8)].concat());
        land(&farm, 80, 10, readings().take(8));
        assert_eq!(stuck(&farm), "........");
        assert!(farm.latest("dale")[1].mean_mw > 5.0, "an hour is too short to tell");

        land(&farm, 90, 10, readings().skip(8).take(1));
        assert_eq!(stuck(&farm), "..xxxxxxx");
        let forecast = farm.latest("dale");
        assert_eq!(forecast[0].telemetry_through, Some(at(20)));
        assert!(forecast.iter().all(|row| row.mean_mw < 1.0), "{:?}", forecast[0]);

        land(&farm, 100, 10, readings().skip(9));
        assert_eq!(stuck(&farm), "..xxxxxxxx");
        let learned_from = farm.rows::<SiteOutput>().into_iter().filter(|row| row.power_mw.is_some());
        assert_eq!(learned_from.map(|row| row.interval_end).max(), Some(at(20)));
    }
}

#[test]
fn real_output_that_is_steady_is_not_stuck() {
    let solar_noon = (-9..=9).map(|step| 600.0 - 0.02 * f64::from(step * step)).collect();
    for (what, powers_kw) in [
        ("rated or clipped", cycle(&[3990.0, 3990.1], 19)),
        ("idle", cycle(&[-3.0, -3.001], 19)),
        ("a controller's cap", cycle(&[2500.0, 2503.0, 2498.0, 2501.0], 19)),
        ("a slow ramp", (0..19).map(|step| 2000.0 + f64::from(step)).collect()),
        ("a flat, smooth top", solar_noon),
    ] {
        let farm = Farm::new();
        land(&farm, 190, 10, (0..).zip(powers_kw));
        assert_eq!(stuck(&farm), ".".repeat(19), "{what}");
    }
}

#[test]
fn jitter_at_a_set_point_is_curtailment() {
    let farm = Farm::new();
    let window = |(minute, kw)| {
        batch_of("dale", minute, vec![point("dale", "power_kw", kw), point("dale", "power_limit_kw", 2000.0)])
    };
    farm.run(90, &Vec::from_iter((0..).step_by(5).zip(cycle(&[2000.0, 1999.9], 18)).map(window)));
    assert!(farm.telemetry("dale").iter().all(|row| row.curtailed && !row.stuck));
}

#[test]
fn the_turbines_stand_in_for_a_grid_meter_that_jitters_at_rated_power() {
    let farm = Farm::new();
    let mut windows = hill_windows(0..90);
    for (window, kw) in windows.iter_mut().zip(cycle(&[3950.0, 3950.1], 18)) {
        window.points.push(point("hill", "power_kw", kw));
    }
    farm.run(90, &windows);
    assert_close(farm.actuals("hill")[5].power_mw, 2.0);
}

#[test]
fn a_few_equal_hours_may_be_chance_so_only_five_flag_the_first_two() {
    let farm = Farm::new();
    land(&farm, 240, 60, (0..4).map(|hour| (hour, 1200.0)));
    assert_eq!(stuck(&farm), "..xx");
    land(&farm, 300, 60, [(4, 1200.0)]);
    assert_eq!(stuck(&farm), "xxxxx");
    land(&farm, 305, 60, [(4, 1700.0)]);
    assert_eq!(stuck(&farm), "..xx.");
}

#[test]
fn the_flags_do_not_depend_on_the_order_of_arrival_and_a_rebuild_gives_the_same() {
    for (seed, minutes) in [(0, 10), (1, 30), (2, 60)] {
        let mut random = StdRng::seed_from_u64(seed);
        let runs = [3, 9, 1, 5, 7, 4, 11].into_iter().zip(1..);
        let powers_kw = runs.flat_map(|(count, run)| {
            cycle(&[0.0, 1.0, 0.0, 0.1].map(|kw| kw + 500.0 * f64::from(run)), count)
        });
        let mut rows: Vec<(i64, f64)> = (0..).zip(powers_kw).collect();
        let flags = |farm: &Farm| {
            Vec::from_iter(farm.telemetry("dale").iter().map(|row| (row.stuck, row.steady_minutes)))
        };
        let at_once = Farm::new();
        land(&at_once, 2 * DAY, minutes, rows.clone());
        assert!(stuck(&at_once).starts_with("...xxxxxxxxx."), "{}", stuck(&at_once));

        // Wrong rows come first, which are all stuck, and are corrected in any order.
        let farm = Farm::with(&format!("{CONFIG}\n[run]\nmax_rows = 100"));
        land(&farm, 2 * DAY, minutes, rows.iter().map(|(number, _)| (*number, 1000.0)));
        rows.shuffle(&mut random);
        for (later, some) in (1..).zip(rows.chunks(4)) {
            land(&farm, 2 * DAY + later, minutes, some.to_vec());
        }
        assert_eq!(flags(&farm), flags(&at_once));
        farm.rebuild(3 * DAY, Telemetry::TABLE, 0).unwrap();
        assert_eq!(flags(&farm), flags(&at_once));
    }
}

#[test]
fn a_large_farm_that_really_holds_one_value_keeps_its_energy_which_is_marked_and_not_scored() {
    let farm = farm_of(1200.0);
    let powers_kw = [vec![410_000.0], vec![450_000.0; 6], vec![470_000.0]].concat();
    farm.import_weather(&["dale"], 0, 8.0);
    farm.run(0, &[]);
    land(&farm, 240, 30, (0..).zip(powers_kw.clone()));
    let actuals = farm.actuals("dale");
    assert_close(actuals.iter().map(|row| row.energy_mwh).sum(), powers_kw.iter().sum::<f64>() / 2000.0);
    let marks: Vec<_> = actuals.iter().map(|row| (row.stuck, row.coverage)).collect();
    let (sound, held) = ((Some(false), 1.0), (Some(true), 0.0));
    assert_eq!(marks, [vec![sound; 2], vec![held; 12], vec![sound; 2]].concat());
    assert_eq!(farm.rows::<ForecastError>().iter().map(|row| row.forecasts).sum::<i64>(), 4);
}

#[test]
fn a_period_that_is_stuck_in_part_has_all_its_energy_and_is_not_scored() {
    let farm = Farm::new();
    farm.import_weather(&["dale"], 0, 8.0);
    farm.run(0, &[]);
    land(&farm, 90, 5, (0..).zip([vec![600.0, 900.0], vec![1500.0; 13], vec![700.0, 800.0, 900.0]].concat()));
    let first = &farm.actuals("dale")[0];
    assert_close(first.power_mw, 1.0);
    assert_close(first.coverage, 2.0 / 3.0);
    assert_eq!(first.stuck, Some(true));
    assert_eq!(farm.rows::<ForecastError>().iter().map(|row| row.forecasts).sum::<i64>(), 1);
}
