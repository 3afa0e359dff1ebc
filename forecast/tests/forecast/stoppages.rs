//! Storms, snow, ice and stops that nobody explained.

use chrono::TimeDelta;
use gatecast_forecast::detailed::{BaseRow, Cause, Forecast, FurtherRun};
use gatecast_forecast::*;

use crate::world::*;

const TILTED: Mount = Mount::Fixed { tilt_deg: 25.0, azimuth_deg: 180.0 };

/// From one run for hours 0 to 96, with these further fields.
fn base(
    site: &Site,
    point: impl Fn(f64) -> WeatherPoint,
    fields: &[(&str, &dyn Fn(f64) -> f64)],
) -> Vec<BaseRow> {
    let mut whole = run(0.0, &point);
    whole.points.extend(run(49.0, &point).points);
    let mut further = FurtherRun::of(&whole);
    for (name, value) in fields {
        further.add(name, &Vec::from_iter((0..=97).map(f64::from).map(|h| (hour(h), value(h)))));
    }
    detailed::base_forecast(&site.clone().into(), &market(15), &[whole], &[&further], hour(0.0), None)
}

/// Issued `at_h`, after output that was `share` of the potential at each hour.
fn issued(site: &Site, base: &[BaseRow], at_h: f64, share: impl Fn(f64) -> f64) -> Forecast {
    let past = base.iter().filter(|row| row.period.end <= hour(at_h));
    let outputs = past.map(|row| {
        let start_h = (row.period.start - hour(0.0)).as_seconds_f64() / 3600.0;
        output(row.period.start, 15, (share(start_h) * row.potential_mw).min(8.0))
    });
    let outputs: Vec<_> = outputs.collect();
    let inputs = detailed::Inputs::new(&outputs, base, &[]);
    let forecast = detailed::forecast(
        &site.clone().into(),
        &market(15),
        hour(at_h),
        &inputs,
        &Correction::default(),
        None,
    );
    assert_sound(&forecast.vintage);
    forecast
}

fn in_air(air_c: f64, point: WeatherPoint) -> WeatherPoint {
    WeatherPoint { temperature_c: Some(air_c), ..point }
}

fn sunny(air_c: impl Fn(f64) -> f64) -> impl Fn(f64) -> WeatherPoint {
    move |h| in_air(air_c(h), light((800.0 * ((h - 6.5) / 12.0 * std::f64::consts::PI).sin()).max(0.0)))
}

#[test]
fn a_storm_past_cut_out_takes_the_correction_with_it() {
    let site = wind_farm();
    let base = base(&site, |h| wind(if (13.0..20.0).contains(&h) { 29.0 } else { 8.0 }), &[]);
    let forecast = issued(&site, &base, 12.0, |_| 1.8);
    let (row, detail) = at_hour(&forecast, 14.0);
    assert_eq!(
        (row.quantiles_mw[0], row.quantiles_mw[4], detail.restriction),
        (0.0, 0.0, Some(Cause::CutOut))
    );
    assert!(detail.cut_out_chance > 0.8 && detail.potential_mw > 7.5, "{detail:?}");
    assert!(row.mean_mw < 1.05 * row.base_mw && row.quantiles_mw[6] > 6.0, "{row:?}");
    let (_, after) = at_hour(&forecast, 22.0);
    assert_eq!((after.cut_out_chance, after.restriction), (0.0, None));
}

#[test]
fn turbines_that_cut_out_stay_out_in_the_storm_and_come_back_after_it() {
    let site = wind_farm();
    let base = base(&site, |h| wind(if (9.0..15.0).contains(&h) { 24.0 } else { 14.0 }), &[]);
    let [stopped, running] =
        [0.0, 1.0].map(|share| issued(&site, &base, 12.0, |h| if h >= 10.0 { share } else { 1.0 }));
    assert!(at_hour(&stopped, 12.0).1.cut_out_chance > 0.9);
    assert!(at_hour(&running, 12.0).1.cut_out_chance < 0.2);
    assert_near(at_hour(&stopped, 16.0).0.mean_mw, at_hour(&running, 16.0).0.mean_mw, 1e-6);
}

#[test]
fn snow_that_output_shows_stays_in_frost_and_goes_in_a_thaw() {
    let site = solar_farm(TILTED);
    let noon_in_two_days = |later_c: f64| {
        let base = base(&site, sunny(|h| if h < 24.0 { -4.0 } else { later_c }), &[]);
        at_hour(&issued(&site, &base, 20.0, |_| 0.0), 60.0)
    };
    let (row, detail) = noon_in_two_days(-4.0);
    assert_eq!((row.quantiles_mw[3], detail.restriction), (0.0, Some(Cause::Snow)));
    assert!(
        row.mean_mw < 0.3 * detail.potential_mw && row.quantiles_mw[6] > 0.8 * detail.potential_mw,
        "{row:?}"
    );
    let (row, detail) = noon_in_two_days(8.0);
    assert_eq!((row.mean_mw, detail.restriction), (detail.potential_mw, None));
}

#[test]
fn the_day_after_snow_has_gone_is_forecast_as_if_there_had_been_none() {
    let site = solar_farm(TILTED);
    let base = base(&site, sunny(|_| 2.0), &[]);
    let [melted, clean] =
        [0.0, 1.0].map(|share| issued(&site, &base, 35.0, |h| if h < 24.0 { share } else { 1.0 }));
    for start_h in [36.0, 60.0] {
        assert_near(at_hour(&melted, start_h).0.mean_mw, at_hour(&clean, start_h).0.mean_mw, 1e-6);
    }
}

#[test]
fn a_dull_cold_day_is_weather_and_not_snow() {
    let site = solar_farm(TILTED);
    let forecast = issued(&site, &base(&site, sunny(|_| -4.0), &[]), 20.0, |_| 0.35);
    assert!(forecast.details.iter().all(|detail| detail.restriction.is_none()));
}

#[test]
fn snowfall_in_the_forecast_lowers_the_low_quantiles_until_the_snow_slides() {
    let site = solar_farm(TILTED);
    for field in ["snowfall_cm", "precipitation_mm"] {
        let with = |amount: f64, air_c: f64| {
            let falls = |h: f64| if (26.0..31.0).contains(&h) { amount } else { 0.0 };
            issued(&site, &base(&site, sunny(|_| air_c), &[(field, &falls)]), 12.0, |_| 1.0)
        };
        let (snowy, dry) = (with(2.0, -2.0), with(0.0, -2.0));
        let ((row, detail), (clean, _)) = (at_hour(&snowy, 33.0), at_hour(&dry, 33.0));
        assert_eq!(detail.restriction, Some(Cause::Snow), "{field}");
        assert!(
            row.quantiles_mw[1] < 0.3 * clean.quantiles_mw[1] && row.quantiles_mw[6] > clean.quantiles_mw[3]
        );
        assert_eq!(at_hour(&snowy, 14.0), at_hour(&dry, 14.0));
        assert_eq!(at_hour(&snowy, 84.0), at_hour(&dry, 84.0));
        if field == "precipitation_mm" {
            assert_eq!(at_hour(&with(2.0, 6.0), 33.0).1.restriction, None, "that is rain");
        }
    }
}

#[test]
fn freezing_fog_lowers_the_low_quantiles_and_dry_frost_does_not() {
    let site = wind_farm();
    let with = |percent: f64| {
        let humidity = |h: f64| if h > 20.0 { percent } else { 70.0 };
        let base = base(&site, |_| in_air(-4.0, wind(10.0)), &[("humidity_percent", &humidity)]);
        at_hour(&issued(&site, &base, 12.0, |_| 1.0), 30.0)
    };
    let ((foggy, detail), (dry, dry_detail)) = (with(99.0), with(70.0));
    assert_eq!((detail.restriction, dry_detail.restriction), (Some(Cause::Ice), None));
    assert!(
        foggy.quantiles_mw[1] < 0.4 * dry.quantiles_mw[1]
            && foggy.quantiles_mw[5] > 0.9 * dry.quantiles_mw[5]
    );
}

#[test]
fn ice_that_output_shows_stays_in_frost_and_goes_in_a_thaw() {
    let site = wind_farm();
    let next_day = |now_c: f64, later_c: f64| {
        let base = base(&site, |h| in_air(if h < 20.0 { now_c } else { later_c }, wind(10.0)), &[]);
        at_hour(&issued(&site, &base, 18.0, |h| if h < 6.0 { 1.0 } else { 0.25 }), 42.0)
    };
    let (row, detail) = next_day(-3.0, -3.0);
    assert_eq!(detail.restriction, Some(Cause::Ice));
    assert!(
        row.quantiles_mw[3] < 0.35 * detail.potential_mw && row.quantiles_mw[6] > detail.potential_mw,
        "{row:?}"
    );
    let (row, detail) = next_day(-3.0, 7.0);
    assert_eq!((row.mean_mw, detail.restriction), (row.base_mw, None));
    assert_ne!(next_day(9.0, 9.0).1.restriction, Some(Cause::Ice));
}

#[test]
fn a_solar_plant_that_switches_off_may_come_back_at_any_time() {
    let site = solar_farm(TILTED);
    let forecast = issued(&site, &base(&site, sunny(|_| 20.0), &[]), 13.0, |h| f64::from(h < 10.0));
    let (row, detail) = at_hour(&forecast, 14.5);
    assert_eq!((row.quantiles_mw[2], detail.restriction), (0.0, Some(Cause::Stop)));
    assert!(row.quantiles_mw[6] > 0.8 * detail.potential_mw && detail.potential_mw > 4.0, "{row:?}");
    let (tomorrow, detail) = at_hour(&forecast, 36.0);
    assert!(tomorrow.quantiles_mw[3] > 0.9 * detail.potential_mw, "{tomorrow:?}");
}

#[test]
fn days_under_snow_teach_a_model_nothing() {
    let site = solar_farm(TILTED);
    let runs: Vec<_> = (0..20).map(|n| run(f64::from(n) * 24.0, sunny(|_| 2.0))).collect();
    let clean = (0..20).flat_map(|n| {
        let periods = base_forecast(&site, &market(30), &runs, day(n), None).into_iter();
        let periods = periods.filter(move |p| p.start >= day(n) && p.end <= day(n) + TimeDelta::days(1));
        periods.map(|p| output(p.start, 30, p.base_mw))
    });
    let mut outputs: Vec<_> = clean.collect();
    outputs.iter_mut().filter(|o| (day(13)..day(18)).contains(&o.start)).for_each(|o| o.power_mw = 0.0);
    let model = World { outputs, runs: runs.clone() }.fit(&site, day(20));
    let noon_mw = |model| base_forecast(&site, &market(30), &runs[..1], day(0), model)[24].base_mw;
    assert_near(noon_mw(Some(&model.base)), noon_mw(None), 0.05);
}

#[test]
fn snow_that_falls_after_a_dull_evening_is_recognised() {
    let site = solar_farm(TILTED);
    let base = base(&site, sunny(|_| -5.0), &[]);
    for (evening, under_snow) in [(0.0, 0.0), (0.3, 0.0), (0.3, 0.2)] {
        let share = |h: f64| {
            if h < 16.0 {
                1.0
            } else if h < 24.0 {
                evening
            } else {
                under_snow
            }
        };
        let (row, detail) = at_hour(&issued(&site, &base, 38.0, share), 60.0);
        assert_eq!(detail.restriction, Some(Cause::Snow), "{evening}, {under_snow}");
        assert!(row.quantiles_mw[0] <= 0.25 * detail.potential_mw, "{row:?}");
    }
}

#[test]
fn ice_that_takes_half_is_taken_off_once() {
    let site = wind_farm();
    let base = base(&site, |h| in_air(-4.0, wind(11.0 + h.sin())), &[("humidity_percent", &|_| 99.0)]);
    for share in [0.3, 0.55, 0.75] {
        let forecast =
            issued(&site, &base, 20.0, |h| if h < 6.0 { 1.0 } else { share + 0.05 * (3.0 * h).sin() });
        let row = forecast.vintage.rows[0];
        assert_near(row.mean_mw / row.base_mw, share, 0.1);
    }
}

#[test]
fn a_sudden_stop_in_freezing_fog_is_a_fault_at_first() {
    let site = wind_farm();
    let base = base(&site, |_| in_air(-4.0, wind(12.0)), &[("humidity_percent", &|_| 99.0)]);
    let soon = |at_h: f64| at_hour(&issued(&site, &base, at_h, |h| f64::from(h < 10.0)), at_h + 2.0);
    let (row, detail) = soon(11.0);
    assert!(detail.restriction == Some(Cause::Stop) && row.quantiles_mw[6] > 5.0, "{row:?}");
    assert_eq!(soon(20.0).1.restriction, Some(Cause::Ice));
}

#[test]
fn a_flat_cap_with_no_set_point_is_curtailment_that_may_end() {
    let site = wind_farm();
    let base = base(&site, |_| wind(10.0), &[]);
    let forecast = issued(&site, &base, 14.0, |h| if h < 10.0 { 1.0 } else { 0.3 + 0.003 * (9.0 * h).sin() });
    let (row, detail) = at_hour(&forecast, 17.0);
    assert_eq!(detail.restriction, Some(Cause::Curtailment));
    assert_near(row.quantiles_mw[1] / detail.potential_mw, 0.3, 0.01);
    assert!(row.quantiles_mw[5] > detail.potential_mw, "{row:?}");
}

#[test]
fn a_storm_over_a_whole_portfolio_does_not_cancel_out() {
    let site = wind_farm();
    let forecast =
        issued(&site, &base(&site, |h| wind(if h > 20.0 { 25.0 } else { 8.0 }), &[]), 12.0, |_| 1.0);
    let sum = detailed::portfolio(&[(&site.into(), &forecast); 12], &[], &Default::default());
    assert_sound(&sum.vintage);
    let ((row, detail), (_, of_site)) = (at_hour(&sum, 24.0), at_hour(&forecast, 24.0));
    assert_eq!((row.quantiles_mw[2], detail.restriction), (0.0, Some(Cause::CutOut)));
    assert_near(detail.cut_out_chance, of_site.cut_out_chance, 1e-9);
    let band_mw =
        |forecast| at_hour(forecast, 14.0).0.quantiles_mw[5] - at_hour(forecast, 14.0).0.quantiles_mw[1];
    assert!(band_mw(&sum) < 0.85 * 12.0 * band_mw(&forecast), "before the storm, errors still cancel");
}
