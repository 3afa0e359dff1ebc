//! Lost energy, against output that the test caps itself.

use chrono::Timelike;
use gatecast_forecast::detailed::{Cause, DetailedSite, Hindsight, Inputs, Loss};
use gatecast_forecast::*;

use crate::rules::{hours, ruled};
use crate::world::*;

/// Of each half hour of [`WORLD`]'s 80 days, once its output has been through `change`.
fn losses(
    site: &DetailedSite,
    outages: &[Outage],
    has_weather: bool,
    change: impl Fn(Output) -> Output,
) -> (Vec<Loss>, f64) {
    let (market, outputs) = (market(30), Vec::from_iter(WORLD.outputs.iter().copied().map(change)));
    let of_day = |n| {
        let rows = detailed::base_forecast(site, &market, &WORLD.runs, &[], day(n), None).into_iter();
        rows.filter(move |row| (day(n)..day(n + 1)).contains(&row.period.start))
    };
    let base: Vec<_> = (0..80).filter(|_| has_weather).flat_map(of_day).collect();
    let periods: Vec<_> = market.periods_from(day(0)).take(outputs.len()).collect();
    let inputs = Inputs::new(&outputs, &base, outages);
    let true_mwh =
        WORLD.outputs.iter().zip(&outputs).map(|(free, held)| (free.power_mw - held.power_mw) / 2.0).sum();
    (Hindsight::new(site, &market, &inputs, (day(0), day(80)), day(80)).losses(&periods), true_mwh)
}

#[track_caller]
fn assert_all_lost_to((losses, true_mwh): (Vec<Loss>, f64), cause: Cause, tolerance: f64) {
    let lost_mwh = |cause: Option<Cause>| {
        let of_cause = losses.iter().filter(|loss| cause.is_none() || loss.cause == cause);
        of_cause.map(|loss| loss.lost_mw.unwrap() / 2.0).sum::<f64>()
    };
    assert!(true_mwh > 50.0);
    assert_near(lost_mwh(Some(cause)), true_mwh, tolerance * true_mwh);
    assert_near(lost_mwh(None), true_mwh, tolerance * true_mwh);
}

fn at_night(limit_mw: f64) -> impl Fn(Output) -> Output {
    move |one| {
        if (6..22).contains(&one.start.hour()) {
            one
        } else {
            Output { power_mw: one.power_mw.min(limit_mw), ..one }
        }
    }
}

#[test]
fn a_nightly_cap_is_sized_within_a_tenth_though_physics_is_far_off() {
    for limit_mw in [0.0, 2.0, 4.0] {
        let site = ruled(wind_farm(), limit_mw, |rule| rule.local_hours = hours(22, 6));
        assert_all_lost_to(losses(&site, &[], true, at_night(limit_mw)), Cause::Rule, 0.1);
    }
}

#[test]
fn so_is_one_that_only_a_notice_or_a_set_point_tells_of() {
    let night = |n: i32| Outage {
        outage_id: n.to_string(),
        ..notice(OutageKind::Limit, f64::from(24 * n - 2), f64::from(24 * n + 6), 2.0)
    };
    let notices: Vec<_> = (0..=80).map(night).collect();
    assert_all_lost_to(losses(&wind_farm().into(), &notices, true, at_night(2.0)), Cause::Limit, 0.1);
    let flagged = |one: Output| Output { curtailed: at_night(2.0)(one) != one, ..at_night(2.0)(one) };
    assert_all_lost_to(losses(&wind_farm().into(), &[], true, flagged), Cause::Curtailment, 0.1);
}

#[test]
fn stopped_turbines_lose_what_the_running_ones_show_and_need_no_weather() {
    let halved = |one: Output| Output { power_mw: one.power_mw / 2.0, available_mw: 4.0, ..one };
    assert_all_lost_to(losses(&wind_farm().into(), &[], false, halved), Cause::Stop, 1e-9);
    let (works, unreported) =
        (notice(OutageKind::Outage, 0.0, 9999.0, 4.0), |one| Output { available_mw: 8.0, ..halved(one) });
    assert_all_lost_to(losses(&wind_farm().into(), &[works], false, unreported), Cause::Outage, 1e-9);
}

#[test]
fn with_no_weather_a_hidden_loss_has_a_cause_and_no_size() {
    let site = ruled(wind_farm(), 0.0, |rule| rule.local_hours = hours(22, 6));
    let (losses, _) = losses(&site, &[], false, at_night(0.0));
    assert_eq!(
        [0, 24].map(|at| (losses[at].lost_mw, losses[at].cause)),
        [(None, Some(Cause::Rule)), (Some(0.0), None)]
    );
}
