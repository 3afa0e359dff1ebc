use chrono::Timelike;
use gatecast_forecast::*;

use crate::world::*;

fn base_mw(site: &Site, model: &Model, point: WeatherPoint) -> f64 {
    base_forecast(site, &market(30), &[run(0.0, |_| point)], hour(0.0), Some(&model.base))[24].base_mw
}

fn pinball(world: &World, model: Option<&Model>) -> f64 {
    world.score(model, day(40), day(79)).total().forecast.pinball()
}

#[test]
fn a_trained_model_beats_physics_and_its_band_holds_about_four_in_five() {
    assert!(pinball(&WORLD, Some(&MODEL)) < 0.7 * pinball(&WORLD, None));
    for (lead, scores) in WORLD.score(Some(&MODEL), day(40), day(79)).by_lead() {
        assert!((0.72..0.9).contains(&scores.forecast.coverage()), "{lead}: {}", scores.forecast.coverage());
        assert!(scores.forecast.rmse() < scores.persistence.rmse());
    }
}

#[test]
fn a_new_site_gains_from_history_as_it_comes() {
    let outcome = train(&wind_farm(), &market(30), &WORLD.history(), hour(10.0), None);
    assert_eq!(outcome, Training::TooLittleHistory { usable_hours: 10.0, needed_hours: 24.0 });
    let after_days = pinball(&WORLD, Some(&WORLD.fit(&wind_farm(), day(5))));
    assert!(pinball(&WORLD, Some(&MODEL)) < after_days && after_days < pinball(&WORLD, None));
}

#[test]
fn training_is_repeatable_and_blind_to_the_future() {
    let mut past = WORLD.clone();
    past.outputs.retain(|output| output.end <= day(40));
    past.runs.retain(|run| run.available_at <= day(40));
    past.runs.reverse();
    assert!(past.fit(&wind_farm(), day(40)) == *MODEL);
}

#[test]
fn a_site_with_no_weather_learns_its_climate() {
    let world = World { runs: Vec::new(), ..WORLD.clone() };
    let model = world.fit(&wind_farm(), day(40));
    assert!(pinball(&world, Some(&model)) < 1.02 * pinball(&world, None));
    let windy = World { outputs: steady(0, 240, 6.0), runs: Vec::new() }.fit(&wind_farm(), day(10));
    let row =
        forecast(&wind_farm(), &market(30), day(20), &Inputs::default(), &windy.correction, None).rows[0];
    assert_eq!(row.basis, Basis::Climatology);
    assert_near(row.mean_mw, 6.0, 0.5);
}

#[test]
fn a_refit_on_spoilt_history_does_not_replace_the_model_in_use() {
    let mut spoilt = WORLD.clone();
    spoilt.outputs.iter_mut().filter(|o| o.end <= day(40)).for_each(|o| o.power_mw = 8.0 - o.power_mw);
    let outcome = train(&wind_farm(), &market(30), &spoilt.history(), day(45), Some(&MODEL));
    assert!(
        matches!(outcome, Training::Worse { held_out, .. } if (held_out.from, held_out.to) == (day(40), day(45)))
    );
}

#[test]
fn a_refit_after_the_weather_was_lost_keeps_what_was_learned_from_it() {
    let lost = World { runs: Vec::new(), ..WORLD.clone() };
    let refit = |days| match train(&wind_farm(), &market(30), &lost.history(), day(days), Some(&MODEL)) {
        Training::Fitted { model, .. } => Some(model),
        _ => None,
    };
    let model = (50..80).step_by(4).find_map(refit).unwrap();
    assert!(model.base == MODEL.base);
    assert!(pinball(&WORLD, Some(&model)) < 1.01 * pinball(&WORLD, Some(&MODEL)));
}

#[test]
fn with_no_new_history_a_refit_is_judged_by_the_same_trial_as_the_model_in_use() {
    let outcome = train(&wind_farm(), &market(30), &WORLD.history(), day(40), Some(&MODEL));
    let Training::Fitted { held_out, .. } = outcome else { panic!("refused") };
    assert_eq!(held_out.candidate_pinball, held_out.incumbent_pinball);
}

#[test]
fn a_model_that_learned_a_cap_gives_way_once_notices_explain_it() {
    let mut capped = WORLD.clone();
    capped.outputs.iter_mut().filter(|o| o.start.hour() < 8).for_each(|o| o.power_mw = o.power_mw.min(1.0));
    let old = capped.fit(&wind_farm(), day(40));
    let nightly = (0..80).map(|n| Outage {
        outage_id: n.to_string(),
        ..notice(OutageKind::Limit, f64::from(n) * 24.0, f64::from(n) * 24.0 + 8.0, 1.0)
    });
    let notices: Vec<_> = nightly.collect();
    let history = History { outages: &notices, ..capped.history() };
    let at_night_mw = |model: &Model| {
        base_forecast(&wind_farm(), &market(30), &[run(0.0, |_| wind(13.0))], hour(0.0), Some(&model.base))
            [56]
        .base_mw
    };
    for now in [day(40), day(41)] {
        let outcome = train(&wind_farm(), &market(30), &history, now, Some(&old));
        let Training::Fitted { model, .. } = outcome else { panic!("refused: {outcome:?}") };
        assert!(at_night_mw(&old) < 2.0 && at_night_mw(&model) > 4.0, "{}", at_night_mw(&model));
    }
}

#[test]
fn every_quantile_has_its_share_of_outcomes_below_it() {
    let world = World::new(200, 5);
    let (mut below, mut count) = ([0.0; 7], 0.0);
    let options =
        BacktestOptions { refit_every: Some(day(50) - day(0)), ..BacktestOptions::new(day(50), day(199)) };
    let counted = backtest::<()>(&wind_farm(), &market(30), &world.history(), &options, |vintage, _| {
        for row in [&vintage.rows[1], &vintage.rows[20]] {
            let actual_mw =
                world.outputs[world.outputs.partition_point(|o| o.start < row.period.start)].power_mw;
            below.iter_mut().zip(row.quantiles_mw).for_each(|(sum, mw)| *sum += f64::from(actual_mw < mw));
            count += 1.0;
        }
        Ok(())
    });
    counted.unwrap();
    below.into_iter().zip(QUANTILES).for_each(|(sum, level)| assert_near(sum / count, level, 0.035));
}

#[test]
fn bands_that_were_too_narrow_in_use_are_widened_for_the_next_model() {
    let mut rougher = WORLD.clone();
    let gusts = wander(7, rougher.outputs.len(), 1.0);
    for (output, gust) in rougher.outputs.iter_mut().zip(gusts).filter(|(o, _)| o.start >= day(40)) {
        output.power_mw = (output.power_mw * (1.0 + 0.25 * gust)).min(8.0);
    }
    let coverage = |in_use: Option<&Model>| {
        let outcome = train(&wind_farm(), &market(30), &rougher.history(), day(60), in_use);
        let Training::Fitted { model, .. } = outcome else { panic!("refused") };
        rougher.score(Some(&model), day(60), day(79)).total().forecast.coverage()
    };
    let (with_live_errors, without) = (coverage(Some(&MODEL)), coverage(None));
    assert!(
        without + 0.02 < with_live_errors && with_live_errors < 0.88,
        "{without}, then {with_live_errors}"
    );
}

#[test]
fn a_refit_follows_a_lasting_change_in_the_plant() {
    let mut changed = WORLD.clone();
    changed.outputs.iter_mut().filter(|o| o.start >= day(40)).for_each(|o| o.power_mw *= 0.5);
    let outcome = train(&wind_farm(), &market(30), &changed.history(), day(75), Some(&MODEL));
    assert!(
        matches!(outcome, Training::Fitted { held_out, .. } if held_out.candidate_pinball < held_out.incumbent_pinball)
    );
}

#[test]
fn curtailed_noons_teach_no_low_bias() {
    let site = solar_farm(LEVEL);
    let runs: Vec<_> = (0..20).map(|n| run(f64::from(n) * 24.0, |_| light(500.0))).collect();
    let physics = |n| {
        base_forecast(&site, &market(30), &runs, day(n), None)
            .into_iter()
            .filter(move |p| (day(n)..day(n + 1)).contains(&p.start))
    };
    let mut outputs: Vec<_> =
        (0..20).flat_map(physics).map(|period| output(period.start, 30, period.base_mw)).collect();
    for output in outputs.iter_mut().filter(|o| (10..14).contains(&o.start.hour()) && o.start >= day(4)) {
        match output.start < day(12) {
            true => (output.power_mw, output.curtailed) = (1.0, true),
            false => (output.power_mw, output.available_mw) = (output.power_mw / 4.0, 2.0),
        }
    }
    let model = World { outputs, runs }.fit(&site, day(20));
    assert_near(base_mw(&site, &model, light(500.0)), base_mw(&site, &Model::default(), light(500.0)), 0.05);
}

#[test]
fn a_solar_model_follows_a_fortnight_of_dirt() {
    let site = solar_farm(LEVEL);
    let runs: Vec<_> = (0..40).map(|n| run(f64::from(n) * 24.0, |_| light(500.0))).collect();
    let on_day = |n| {
        let periods = base_forecast(&site, &market(30), &runs, day(n), None).into_iter();
        let periods = periods.filter(move |p| (day(n)..day(n + 1)).contains(&p.start));
        periods.map(move |p| output(p.start, 30, p.base_mw * if n < 26 { 1.0 } else { 0.7 }))
    };
    let model = World { outputs: (0..40).flat_map(on_day).collect(), runs }.fit(&site, day(40));
    let kept = base_mw(&site, &model, light(500.0)) / base_mw(&site, &Model::default(), light(500.0));
    assert!((0.65..0.85).contains(&kept), "{kept}");
}

#[test]
fn history_from_before_a_capacity_change_still_teaches() {
    let capacity_changes = vec![CapacityChange { from: day(20), capacity_mw: 16.0 }];
    let (site, mut grown) = (Site { capacity_changes, ..wind_farm() }, WORLD.clone());
    for output in grown.outputs.iter_mut().filter(|o| o.start >= day(20)) {
        (output.power_mw, output.available_mw) = (2.0 * output.power_mw, 16.0);
    }
    assert!(grown.fit(&site, day(40)) == *MODEL);
}

#[test]
fn a_planned_outage_is_not_learned_as_weak_wind() {
    let (mut halved, outages) = (WORLD.clone(), [notice(OutageKind::Outage, 480.0, 960.0, 4.0)]);
    halved.outputs.iter_mut().filter(|o| o.start >= day(20)).for_each(|o| o.power_mw /= 2.0);
    let history = History { outages: &outages, ..halved.history() };
    let Training::Fitted { model, .. } = train(&wind_farm(), &market(30), &history, day(40), None) else {
        panic!("not fitted")
    };
    assert_near(base_mw(&wind_farm(), &model, wind(12.0)), base_mw(&wind_farm(), &MODEL, wind(12.0)), 0.5);
}

#[test]
fn the_blend_learns_which_weather_model_to_trust() {
    let mut world = WORLD.clone();
    world
        .runs
        .extend(World::new(80, 7).runs.into_iter().map(|run| WeatherRun { model: "noise".into(), ..run }));
    let model = world.fit(&wind_farm(), day(40));
    assert!(pinball(&world, Some(&model)) < 1.1 * pinball(&WORLD, Some(&MODEL)));
}

#[test]
fn a_model_that_never_saw_a_storm_still_cuts_out() {
    assert!(
        base_mw(&wind_farm(), &MODEL, wind(16.0)) > 6.0 && base_mw(&wind_farm(), &MODEL, wind(35.0)) < 0.1
    );
}

#[test]
fn a_model_outlives_a_change_of_market_period_but_not_of_plant() {
    let with = |site: &Site, minutes, model: &Model| {
        let base = base_forecast(site, &market(minutes), &WORLD.runs, day(50), Some(&model.base));
        let inputs = Inputs { outputs: &WORLD.outputs, base: &base, outages: &[] };
        forecast(site, &market(minutes), day(50), &inputs, &model.correction, None)
    };
    let energy_mwh =
        |minutes| with(&wind_farm(), minutes, &MODEL).rows.iter().map(ForecastRow::energy_mwh).sum::<f64>();
    assert_near(energy_mwh(15), energy_mwh(30), 0.02 * energy_mwh(30));
    assert_eq!(with(&solar_farm(LEVEL), 30, &MODEL), with(&solar_farm(LEVEL), 30, &Model::default()));
}
