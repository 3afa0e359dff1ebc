//! Standing rules: by clock, season, wind, temperature and price.

use chrono::{Month, NaiveTime, Weekday};
use gatecast_forecast::detailed::{
    Announced, Cause, DetailedSite, Forecast, Inputs, StandingRule, Surroundings,
};
use gatecast_forecast::*;

use crate::world::*;

pub fn ruled(site: Site, limit_mw: f64, conditions: impl FnOnce(&mut StandingRule)) -> DetailedSite {
    let (mut site, mut rule) = (DetailedSite::from(site), StandingRule::default());
    rule.limit_mw = limit_mw;
    conditions(&mut rule);
    site.rules.push(rule);
    site
}

pub fn hours(from: u32, to: u32) -> Option<(NaiveTime, NaiveTime)> {
    NaiveTime::from_hms_opt(from, 0, 0).zip(NaiveTime::from_hms_opt(to, 0, 0))
}

fn held_hours(forecast: &Forecast) -> Vec<f64> {
    let held =
        forecast.vintage.rows.iter().zip(&forecast.details).filter(|(_, one)| one.restriction.is_some());
    held.map(|(row, _)| (row.period.start - hour(0.0)).as_seconds_f64() / 3600.0).collect()
}

fn in_wind(site: &DetailedSite, point: impl Fn(f64) -> WeatherPoint) -> Forecast {
    let forecast = issue_in_detail(site, 12.0, &Inputs::new(&[], &base_of(site, point), &[]));
    assert_sound(&forecast.vintage);
    forecast
}

#[test]
fn a_rule_holds_on_the_markets_clock_when_every_condition_does() {
    let market = Market { timezone: chrono_tz::Europe::Berlin, ..market(15) };
    let held = |conditions: fn(&mut StandingRule)| {
        let site = ruled(wind_farm(), 2.0, |rule| {
            rule.local_hours = hours(22, 6);
            conditions(rule);
        });
        let base = base_of(&site, |_| wind(12.0));
        let inputs = Inputs::new(&[], &base, &[]);
        let forecast = detailed::forecast(
            &site,
            &market,
            hour(12.0),
            &inputs,
            &Correction::default(),
            Some(day(1) - day(0)),
        );
        let (held, (row, detail)) = (held_hours(&forecast), at_hour(&forecast, 21.0));
        if held.contains(&21.0) {
            assert_eq!((row.mean_mw, row.quantiles_mw[6], row.available_mw), (2.0, 2.0, 2.0));
            assert!(detail.potential_mw > 6.0 && detail.restriction == Some(Cause::Rule), "{detail:?}");
        }
        held.first().copied().zip(held.last().copied())
    };
    // Hour 0 is 02:00 in Berlin, on a Sunday.
    assert_eq!(held(|_| {}), Some((20.0, 27.75)));
    assert_eq!(held(|rule| rule.weekdays = vec![Weekday::Mon]), Some((22.0, 27.75)));
    assert_eq!(held(|rule| rule.valid_to = Some(day(0).date_naive())), Some((20.0, 21.75)));
    assert_eq!(held(|rule| rule.months = vec![Month::May, Month::July]), None);
}

#[test]
fn a_bat_rule_stops_the_turbines_on_warm_calm_nights_alone() {
    let site = ruled(wind_farm(), 0.0, |rule| {
        (rule.after_sunset, rule.below_wind_ms, rule.above_temperature_c) = (true, Some(7.0), Some(10.0));
    });
    let night = |speed_ms, air_c| {
        let forecast = in_wind(&site, |_| WeatherPoint { temperature_c: Some(air_c), ..wind(speed_ms) });
        assert_eq!(at_hour(&forecast, 15.0).1.restriction, None);
        let (row, detail) = at_hour(&forecast, 24.0);
        (row.mean_mw / detail.potential_mw, row.quantiles_mw)
    };
    let (kept, quantiles_mw) = night(4.5, 18.0);
    assert!(kept < 0.3 && quantiles_mw[4] == 0.0, "{kept} {quantiles_mw:?}");
    assert_eq!((night(4.5, 2.0).0, night(13.0, 18.0).0), (1.0, 1.0));
    // Near either threshold, the low quantiles show it stopped and the high ones show it running.
    for (_, quantiles_mw) in [night(7.0, 18.0), night(5.5, 10.0)] {
        assert!(quantiles_mw[2] == 0.0 && quantiles_mw[5] > 1.0, "{quantiles_mw:?}");
    }
}

/// Below zero from 10:00 to 13:00 of the days that `is_cheap`. Each day's are known from noon of the day before.
fn prices(days: std::ops::Range<i32>, is_cheap: impl Fn(i32) -> bool) -> Vec<Announced> {
    let price = |h: i32| {
        let (day, value) = (h.div_euclid(24), f64::from(h));
        let price = if is_cheap(day) && (10..13).contains(&h.rem_euclid(24)) { -5.0 } else { 60.0 };
        Announced::new(hour(value), hour(value + 1.0), price, hour(f64::from(24 * day - 12)))
    };
    (24 * days.start..24 * days.end).map(price).collect()
}

fn after_negative_prices(site: &DetailedSite, prices: &[Announced], at_h: f64) -> Forecast {
    let base = base_of(site, sunshine);
    let outputs = base.iter().map(|row| match (hour(10.0)..hour(13.0)).contains(&row.period.start) {
        // Idle inverters in sunshine are taken for stopped.
        true => Output { available_mw: 0.0, ..output(row.period.start, 15, 0.0) },
        false => output(row.period.start, 15, row.potential_mw),
    });
    let outputs: Vec<_> = outputs.collect();
    let mut inputs = Inputs::new(&outputs, &base, &[]);
    inputs.circumstances.prices = prices;
    issue_in_detail(site, at_h, &inputs)
}

#[test]
fn a_plant_that_switches_off_below_a_price_returns_when_the_price_does() {
    let site = ruled(solar_farm(LEVEL), 0.0, |rule| rule.below_price = Some(0.0));
    let forecast = after_negative_prices(&site, &prices(0..2, |day| day == 0), 12.5);
    assert_eq!(held_hours(&forecast), [12.5, 12.75]);
    let ((off, detail), (back, _)) = (at_hour(&forecast, 12.75), at_hour(&forecast, 13.0));
    assert_eq!((off.quantiles_mw[6], detail.restriction), (0.0, Some(Cause::Price)));
    assert_near(back.mean_mw, back.base_mw, 0.01);
    assert!(back.quantiles_mw[0] > 0.5 * back.base_mw, "{back:?}");
}

#[test]
fn a_price_that_is_not_yet_known_is_as_likely_to_be_low_as_it_lately_was() {
    let site = ruled(solar_farm(LEVEL), 0.0, |rule| rule.below_price = Some(0.0));
    let tomorrow = |prices: &[Announced], at_h| {
        let (row, detail) = at_hour(&after_negative_prices(&site, prices, at_h), 35.0);
        row.mean_mw / detail.potential_mw
    };
    let every_other_day = prices(-14..2, |day| day % 2 == 0);
    assert_near(tomorrow(&every_other_day, 9.0), 0.5, 0.05);
    assert_eq!((tomorrow(&every_other_day, 14.0), tomorrow(&[], 9.0)), (1.0, 1.0));
}

#[test]
fn a_model_learns_the_potential_from_history_that_a_rule_capped() {
    let potential_mw = |site: &DetailedSite, limit_mw: f64, is_capped: fn(Time) -> bool| {
        let cap = |one: &Output| Output {
            power_mw: one.power_mw.min(if is_capped(one.start) { limit_mw } else { 8.0 }),
            ..*one
        };
        let outputs: Vec<_> = WORLD.outputs.iter().map(cap).collect();
        let history = History { outputs: &outputs, ..WORLD.history() };
        let Training::Fitted { model, .. } =
            detailed::train(site, &market(30), &history, &Surroundings::default(), day(60), None)
        else {
            panic!("not fitted")
        };
        let base = detailed::base_forecast(
            site,
            &market(30),
            &[run(0.0, |_| wind(12.0))],
            &[],
            hour(0.0),
            Some(&model.base),
        );
        base.iter().find(|row| row.period.start == hour(26.0)).unwrap().potential_mw
    };
    let at_night: fn(Time) -> bool = |time| !(6..22).contains(&chrono::Timelike::hour(&time));
    let truth_mw = potential_mw(&wind_farm().into(), 8.0, at_night);
    assert!(potential_mw(&wind_farm().into(), 2.5, at_night) < 0.7 * truth_mw);
    let nightly = ruled(wind_farm(), 2.5, |rule| rule.local_hours = hours(22, 6));
    assert_near(potential_mw(&nightly, 2.5, at_night), truth_mw, 0.08 * truth_mw);
    // A limit that always holds leaves no free hours to learn from, so what it hid is filled in.
    assert_near(potential_mw(&ruled(wind_farm(), 4.0, |_| {}), 4.0, |_| true), truth_mw, 0.15 * truth_mw);
}
