use gatecast_forecast::*;

use crate::world::*;

fn reading(asset: usize, from_h: f64, to_h: f64, power_kw: f64) -> AssetReading {
    AssetReading {
        asset: Some(asset),
        start: hour(from_h),
        end: hour(to_h),
        power_kw: Some(power_kw),
        available: None,
        productive_weather: None,
        power_limit_kw: None,
        curtailed: false,
        stuck: false,
        constant: false,
        coverage: 1.0,
    }
}

fn turbines(count: usize) -> Vec<AssetReading> {
    (0..count).map(|asset| reading(asset, 0.0, 1.0, 1000.0)).collect()
}

/// Power, availability and coverage of the one output.
fn summed(site: &Site, readings: &[AssetReading]) -> (f64, f64, f64) {
    let [output] = site_outputs(site, readings, &[])[..] else { panic!("not one output") };
    (output.power_mw, output.available_mw, output.coverage)
}

#[test]
fn silent_turbines_are_scaled_for_with_lower_coverage() {
    assert_eq!(summed(&wind_farm(), &turbines(4)), (4.0, 8.0, 1.0));
    assert_eq!(summed(&wind_farm(), &turbines(2)), (4.0, 8.0, 0.5));
}

#[test]
fn a_stopped_turbine_lowers_availability_and_is_not_scaled_for() {
    let mut readings = turbines(3);
    readings[0] = AssetReading { available: Some(0.0), power_kw: None, ..readings[0] };
    assert_eq!(summed(&wind_farm(), &readings), (3.0, 6.0, 0.75));
    assert_eq!(site_outputs(&wind_farm(), &readings[..1], &[]), [], "nothing is known of the other three");
}

#[test]
fn a_stuck_meter_is_not_believed() {
    let mut readings = turbines(4);
    readings[0] = AssetReading { stuck: true, power_kw: Some(1900.0), ..readings[0] };
    assert_eq!(summed(&wind_farm(), &readings), (4.0, 8.0, 0.75));
    assert_eq!(site_outputs(&solar_farm(LEVEL), &[AssetReading { asset: None, ..readings[0] }], &[]), []);
}

#[test]
fn turbines_that_are_not_yet_built_are_not_scaled_for() {
    let capacity_changes = vec![CapacityChange { from: day(9), capacity_mw: 8.0 }];
    let site = Site { capacity_mw: 4.0, capacity_changes, ..wind_farm() };
    assert_eq!(summed(&site, &turbines(2)), (2.0, 4.0, 1.0));
}

#[test]
fn set_points_add_up_to_a_site_limit() {
    let limited =
        |kw| turbines(4).iter().map(|r| AssetReading { power_limit_kw: Some(kw), ..*r }).collect::<Vec<_>>();
    assert_eq!(site_outputs(&wind_farm(), &limited(1000.0), &[])[0].limit_mw, Some(4.0));
    assert_eq!(site_outputs(&wind_farm(), &limited(1000.0)[..2], &[])[0].limit_mw, Some(4.0));
    assert_eq!(site_outputs(&wind_farm(), &limited(2000.0), &[])[0].limit_mw, None);
}

#[test]
fn unlike_intervals_are_split_and_known_when_the_longest_ends() {
    let mut readings = turbines(3);
    readings.extend([reading(3, 0.5, 1.0, 2000.0), reading(3, 0.0, 0.5, 0.0), reading(3, 0.0, 1.0, 777.0)]);
    let outputs = site_outputs(&wind_farm(), &readings, &[]);
    let seen: Vec<_> = outputs.iter().map(|output| (output.end, output.known_at, output.power_mw)).collect();
    assert_eq!(seen, [(hour(0.5), hour(1.0), 3.0), (hour(1.0), hour(1.0), 5.0)]);
}

#[test]
fn actuals_conserve_energy_when_intervals_do_not_divide_the_period() {
    let outputs =
        [output(hour(0.0), 10, 3.0), output(hour(1.0 / 6.0), 10, 6.0), output(hour(2.0 / 6.0), 10, 0.0)];
    let energy_mwh = |from_h: f64| actual(&outputs, hour(from_h), hour(from_h + 0.25)).unwrap().energy_mwh;
    assert_eq!((energy_mwh(0.0), energy_mwh(0.25)), (1.0, 0.5));
    let half_seen = actual(&outputs, hour(0.0), hour(1.0)).unwrap();
    assert_eq!((half_seen.power_mw, half_seen.coverage), (3.0, 0.5));
    assert_eq!(actual(&outputs, hour(0.5), hour(1.0)), None);
}

#[test]
fn a_turbine_that_gives_nothing_beside_productive_ones_is_stopped() {
    let beside = |kw| [reading(0, 0.0, 1.0, -2.0), reading(1, 0.0, 1.0, kw)];
    assert_eq!(summed(&wind_farm(), &beside(1500.0)).1, 6.0);
    assert_eq!(summed(&wind_farm(), &beside(100.0)).1, 8.0, "in light wind it may not have started");
}

fn whole(power_kw: Option<f64>) -> AssetReading {
    AssetReading { asset: None, power_kw, ..reading(0, 0.0, 1.0, 0.0) }
}

fn with(mut readings: Vec<AssetReading>, more: AssetReading) -> Vec<AssetReading> {
    readings.push(more);
    readings
}

fn idle_in_wind() -> Vec<AssetReading> {
    let idle = |r: &AssetReading| AssetReading { power_kw: Some(-4.0), productive_weather: Some(true), ..*r };
    turbines(4).iter().map(idle).collect()
}

#[test]
fn a_grid_meter_stands_in_place_of_the_sum_and_assets_still_show_what_is_stopped() {
    let meter = whole(Some(2900.0));
    let mut readings = turbines(4);
    readings[0].power_kw = Some(0.0);
    assert_eq!(summed(&wind_farm(), &with(readings, meter)), (2.9, 6.0, 1.0));
    assert_eq!(summed(&wind_farm(), &with(turbines(1), meter)), (2.9, 8.0, 1.0));
    assert_eq!(summed(&wind_farm(), &[meter]), (2.9, 8.0, 1.0));
    let state_only = AssetReading { power_kw: None, available: Some(0.0), ..turbines(1)[0] };
    assert_eq!(summed(&wind_farm(), &[state_only, meter]), (2.9, 6.0, 1.0));
}

#[test]
fn a_grid_meter_that_is_silent_stuck_dead_reversed_or_barely_seen_gives_way_to_the_sum() {
    let meters = [
        whole(None),
        AssetReading { stuck: true, ..whole(Some(3900.0)) },
        AssetReading { constant: true, ..whole(Some(7900.0)) },
        AssetReading { productive_weather: Some(true), ..whole(Some(0.0)) },
        whole(Some(-700.0)),
        AssetReading { coverage: 0.2, ..whole(Some(3000.0)) },
    ];
    for meter in meters {
        assert_eq!(summed(&wind_farm(), &with(turbines(4), meter)), (4.0, 8.0, 1.0), "{meter:?}");
    }
    assert_eq!(site_outputs(&wind_farm(), &[whole(None)], &[]), []);
}

#[test]
fn a_set_point_for_the_whole_site_binds_when_the_sum_reaches_it() {
    for (reporting, limit_kw, expected) in [
        (4, 4100.0, (Some(4.1), true)),
        (2, 4100.0, (Some(4.1), true)),
        (4, 6000.0, (Some(6.0), false)),
        (4, 8000.0, (None, false)),
    ] {
        let set_point = AssetReading { power_limit_kw: Some(limit_kw), ..whole(None) };
        let output = site_outputs(&wind_farm(), &with(turbines(reporting), set_point), &[])[0];
        assert_eq!((output.limit_mw, output.curtailed), expected, "{reporting} at {limit_kw}");
    }
}

#[test]
fn turbines_held_at_zero_have_not_broken_down() {
    let seen = |readings: &[AssetReading], notices: &[Outage]| {
        let output = site_outputs(&wind_farm(), readings, notices)[0];
        (output.available_mw, output.curtailed)
    };
    assert_eq!(seen(&idle_in_wind(), &[]), (0.0, false));
    assert_eq!(seen(&idle_in_wind(), &[notice(OutageKind::Limit, 0.0, 1.0, 0.0)]), (8.0, true));
    let set_point = AssetReading { power_limit_kw: Some(0.0), ..whole(None) };
    assert_eq!(seen(&with(idle_in_wind(), set_point), &[]), (8.0, true));
    let drawing = AssetReading { power_kw: Some(-200.0), ..set_point };
    assert_eq!(seen(&with(idle_in_wind(), drawing), &[]), (8.0, true));
}

#[test]
fn a_mast_shows_a_stop_of_assets_with_no_sensor_and_a_breaker_that_of_silent_ones() {
    let idle: Vec<_> =
        idle_in_wind().iter().map(|r| AssetReading { productive_weather: None, ..*r }).collect();
    for (is_productive, available_mw) in [(true, 0.0), (false, 8.0)] {
        let mast = AssetReading { productive_weather: Some(is_productive), ..whole(None) };
        assert_eq!(summed(&wind_farm(), &with(idle.clone(), mast)).1, available_mw);
    }
    let open_breaker = AssetReading { available: Some(0.0), coverage: 0.0, ..whole(None) };
    assert_eq!(summed(&wind_farm(), &[open_breaker]), (0.0, 0.0, 0.0));
}

#[test]
fn a_grid_meter_is_believed_when_turbines_trip_and_fall_silent() {
    assert_eq!(summed(&wind_farm(), &with(turbines(2), whole(Some(1950.0)))).0, 1.95);
}

#[test]
fn an_hourly_meter_keeps_its_energy_beside_finer_turbines_unless_it_is_dead() {
    let gust = (0..4).flat_map(|at| [reading(at, 0.0, 0.25, 2000.0), reading(at, 0.25, 1.0, 0.0)]);
    for (meter_kw, energy_mwh) in [(1900.0, 1.9), (0.0, 2.0)] {
        let outputs = site_outputs(&wind_farm(), &with(gust.clone().collect(), whole(Some(meter_kw))), &[]);
        assert_near(actual(&outputs, hour(0.0), hour(1.0)).unwrap().energy_mwh, energy_mwh, 1e-9);
    }
}

#[test]
fn a_meter_that_is_constant_at_a_set_point_counts_only_while_the_turbines_agree() {
    for (kw, expected) in [(3900.0, (3.9, true)), (6500.0, (4.0, false))] {
        let meter =
            AssetReading { constant: true, curtailed: true, power_limit_kw: Some(kw), ..whole(Some(kw)) };
        let output = site_outputs(&wind_farm(), &with(turbines(4), meter), &[])[0];
        assert_eq!((output.power_mw, output.curtailed), expected);
    }
}

#[test]
fn a_mast_does_not_overrule_turbines_sensors_nor_a_breaker_contact_the_export() {
    let in_storm = |r: &AssetReading| AssetReading { productive_weather: Some(false), ..*r };
    let mast = AssetReading { productive_weather: Some(true), ..whole(Some(-20.0)) };
    assert_eq!(summed(&wind_farm(), &with(idle_in_wind().iter().map(in_storm).collect(), mast)).1, 8.0);
    let inverted = AssetReading { available: Some(0.0), ..whole(Some(3900.0)) };
    assert_eq!(summed(&wind_farm(), &with(turbines(4), inverted)), (3.9, 8.0, 1.0));
}

#[test]
fn a_stop_or_set_point_holds_while_the_readings_that_showed_it_lag() {
    let (base, _) = breeze(&wind_farm());
    // What can be exported just after noon, when each level's readings reach so many half-hours.
    let available_mw = |turbines_kw: [f64; 4], turbine_steps, of_site: AssetReading, site_steps| {
        let over = |steps: i32, reading: AssetReading| {
            let time = |step| hour(f64::from(step) / 2.0);
            (18..steps).map(move |step| AssetReading { start: time(step), end: time(step + 1), ..reading })
        };
        let turbines = idle_in_wind().into_iter().zip(turbines_kw);
        let readings =
            turbines.flat_map(|(r, kw)| over(turbine_steps, AssetReading { power_kw: Some(kw), ..r }));
        let readings: Vec<_> = readings.chain(over(site_steps, of_site)).collect();
        let vintage = issue(&wind_farm(), 12.0, &site_outputs(&wind_farm(), &readings, &[]), &base, &[]);
        row_at(&vintage, 12.0).available_mw
    };
    let (half, meter) = ([1500.0, 1500.0, 0.0, 0.0], whole(Some(2950.0)));
    assert_eq!(available_mw(half, 23, meter, 24), 4.0);
    assert_eq!(available_mw(half, 20, meter, 24), 8.0, "two hours is no lag");
    let set_point = |kw| AssetReading { power_limit_kw: Some(kw), ..whole(None) };
    assert_eq!(available_mw([750.0; 4], 24, set_point(3000.0), 23), 3.0);
    assert_near(available_mw([0.0; 4], 24, set_point(0.0), 23), 0.0, 0.1);
}
