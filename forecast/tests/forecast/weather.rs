use chrono::TimeDelta;
use gatecast_forecast::*;

use crate::world::*;

fn base(site: &Site, runs: &[WeatherRun], as_of_h: f64) -> Vec<BasePeriod> {
    base_forecast(site, &market(15), runs, hour(as_of_h), None)
}

fn period(base: &[BasePeriod], start_h: f64) -> &BasePeriod {
    base.iter().find(|period| period.start == hour(start_h)).unwrap()
}

fn power_mw(site: &Site, point: WeatherPoint) -> f64 {
    period(&base(site, &[run(0.0, |_| point)], 0.0), 12.0).base_mw
}

#[test]
fn an_hourly_mean_of_radiation_follows_the_sun_and_keeps_its_energy() {
    // Under thick cloud, level modules with no temperature effect give power in proportion to irradiance.
    let plant = SolarPlant { temperature_coefficient_per_c: 0.0, ..SolarPlant::new(LEVEL) };
    let site = Site { plant: Plant::Solar(plant), ..solar_farm(LEVEL) };
    let base = base(&site, &[run(0.0, |h| light(if h == 7.0 { 40.0 } else { 0.0 }))], 0.0);
    let quarters = [6.0, 6.25, 6.5, 6.75].map(|h| period(&base, h).base_mw);
    assert!(quarters.is_sorted() && quarters[3] > 1.25 * quarters[0], "{quarters:?}");
    assert_near(quarters.iter().sum::<f64>() / 4.0, 8.0 * 1.2 * 0.86 * 0.040, 0.001);
    assert_eq!((period(&base, 5.75).base_mw, period(&base, 7.0).base_mw), (0.0, 0.0));
}

#[test]
fn nulls_and_missing_rows_fall_back_to_an_older_run_per_interval() {
    let (site, old) = (wind_farm(), run(0.0, |_| wind(8.0)));
    let is_hole = |time| (hour(20.0)..hour(24.0)).contains(&time);
    let nulls = run(6.0, |h| if is_hole(hour(h)) { WeatherPoint::default() } else { wind(11.0) });
    let sentinels = run(6.0, |h| wind(if is_hole(hour(h)) { -999.0 } else { 11.0 }));
    let mut missing = nulls.clone();
    missing.points.retain(|point| !is_hole(point.valid_at));
    for new in [nulls, sentinels, missing] {
        let base = base(&site, &[new, old.clone()], 6.0);
        let source = |h| (period(&base, h).nwp_init_at, period(&base, h).base_mw);
        assert_eq!(source(21.0), (hour(0.0), power_mw(&site, wind(8.0))));
        assert_eq!(source(30.0), (hour(6.0), power_mw(&site, wind(11.0))));
    }
}

#[test]
fn null_radiation_is_never_zero() {
    let site = solar_farm(LEVEL);
    let runs = [run(0.0, |h| if (10.0..16.0).contains(&h) { WeatherPoint::default() } else { light(300.0) })];
    let vintage = issue(&site, 6.0, &[], &base(&site, &runs, 0.0), &[]);
    assert_eq!(
        (row_at(&vintage, 8.0).basis, row_at(&vintage, 12.0).basis),
        (Basis::NwpOnly, Basis::Climatology)
    );
    assert!(row_at(&vintage, 12.0).mean_mw > 2.0);
    assert_sound(&vintage);
}

#[test]
fn runs_that_meet_end_to_end_leave_no_hole() {
    let base = base(&wind_farm(), &[run(0.0, |_| wind(8.0)), run(49.0, |_| wind(9.0))], 49.0);
    assert_eq!((base[0].start, base.last().unwrap().end), (hour(49.0) - HISTORY, hour(97.0)));
    assert!(base.windows(2).all(|pair| pair[0].end == pair[1].start));
}

#[test]
fn runs_from_the_future_or_beyond_the_lookback_change_nothing() {
    let current = run(0.0, |_| wind(8.0));
    let late = WeatherRun { available_at: hour(0.1), ..run(0.0, |_| wind(3.0)) };
    let available_at = hour(0.0) - RUN_LOOKBACK - TimeDelta::seconds(1);
    let ancient = WeatherRun { available_at, ..run(-30.0, |_| wind(3.0)) };
    assert_eq!(base(&wind_farm(), &[late, ancient, current], 0.0), breeze(&wind_farm()).0);
}

#[test]
fn weather_models_are_blended_evenly_before_training() {
    let (site, other) = (wind_farm(), WeatherRun { model: "b".into(), ..run(0.0, |_| wind(10.0)) });
    let base = base(&site, &[other, run(0.0, |_| wind(6.0))], 0.0);
    assert_eq!(base[0].nwp_model, "a+b");
    assert_near(base[0].base_mw, (power_mw(&site, wind(6.0)) + power_mw(&site, wind(10.0))) / 2.0, 1e-9);
}

#[test]
fn wind_power_follows_height_density_the_users_curve_and_storms() {
    let site = wind_farm();
    let usual_mw = power_mw(&site, wind(8.0));
    assert!(power_mw(&site, WeatherPoint { wind_height_m: Some(10.0), ..wind(8.0) }) > 1.8 * usual_mw);
    assert!(power_mw(&site, WeatherPoint { temperature_c: Some(-20.0), ..wind(8.0) }) > 1.08 * usual_mw);
    assert!(power_mw(&site, WeatherPoint { pressure_hpa: Some(800.0), ..wind(8.0) }) < 0.85 * usual_mw);
    assert!(power_mw(&site, wind(17.0)) > 7.7 && power_mw(&site, wind(35.0)) < 0.1);
    let plant = WindPlant { power_curve: Some(vec![(2.0, 0.0), (5.0, 2000.0)]), ..WindPlant::default() };
    assert!(power_mw(&Site { plant: Plant::Wind(plant), ..site }, wind(8.0)) > 7.7);
}

#[test]
fn a_tracker_is_finite_through_the_night_and_at_the_poles() {
    for latitude in [-90.0, -70.0, 0.0, 50.0, 90.0] {
        let site = Site { latitude, ..solar_farm(Mount::Tracker(Tracker::default())) };
        let base = base(&site, &[run(0.0, |_| light(200.0))], 0.0);
        assert!(base.len() >= 192);
        assert!(base.iter().all(|p| (p.base_mw + p.physical_mw + p.clear_sky_mw + p.spread_mw).is_finite()));
        assert_sound(&issue(&site, 6.0, &steady(0, 6, 1.0), &base, &[]));
    }
}
