//! Further weather fields, neighbours, several weather models and peers.

use std::sync::LazyLock;

use gatecast_forecast::detailed::{FurtherRun, Peer, Surroundings};
use gatecast_forecast::*;

use crate::world::*;

const DAYS: usize = 150;

/// The true wind of each hour, and three forecasts of it whose errors are independent.
static WINDS: LazyLock<[Vec<f64>; 4]> = LazyLock::new(|| {
    let truth: Vec<_> = wander(1, DAYS * 24 + 50, 20.0).iter().map(|z| (8.0 + 3.0 * z).abs()).collect();
    let wrong =
        |seed| truth.iter().zip(wander(seed, truth.len(), 5.0)).map(|(ms, z)| (ms + 1.8 * z).abs()).collect();
    [truth.clone(), wrong(2), wrong(3), wrong(4)]
});

fn runs(model: &str, source: usize) -> Vec<WeatherRun> {
    let daily = (0..DAYS).map(|n| run(n as f64 * 24.0, |h| wind(WINDS[source][h as usize])));
    daily.map(|run| WeatherRun { model: model.into(), ..run }).collect()
}

/// Of a farm that gets a fifth less wind than physics takes it to.
fn outputs() -> Vec<Output> {
    let power_mw = |h: usize| 8.0 / (1.0 + (0.7 * (8.5 - 0.4 * (WINDS[0][h] + WINDS[0][h + 1]))).exp());
    (0..DAYS * 24).map(|h| output(hour(h as f64), 60, power_mw(h))).collect()
}

fn field(name: &str, value: impl Fn(usize) -> f64) -> Vec<FurtherRun> {
    let further = runs("a", 1).into_iter().enumerate().map(|(n, run)| {
        let mut further = FurtherRun::of(&run);
        further
            .add(name, &Vec::from_iter(run.points.iter().zip(n * 24..).map(|(p, h)| (p.valid_at, value(h)))));
        further
    });
    further.collect()
}

fn fit(runs: &[WeatherRun], outputs: &[Output], around: &Surroundings) -> Model {
    let history = History { outputs, runs, outages: &[] };
    match detailed::train(&wind_farm().into(), &market(60), &history, around, day(50), None) {
        Training::Fitted { model, .. } => *model,
        other => panic!("not fitted: {other:?}"),
    }
}

fn with<'a>(weather: impl IntoIterator<Item = &'a FurtherRun>) -> Surroundings<'a> {
    let mut around = Surroundings::default();
    around.weather.extend(weather);
    around
}

/// Of each of the last 100 days, forecast at its midnight with no telemetry.
fn day_ahead(model: &Model, runs: &[WeatherRun], further: &[&FurtherRun]) -> Errors {
    let (site, market, outputs, mut scores) =
        (wind_farm().into(), market(60), outputs(), Scorecard::default());
    for n in 50..DAYS as i64 {
        let base = detailed::base_forecast(&site, &market, runs, further, day(n), Some(&model.base));
        let (inputs, horizon) = (detailed::Inputs::new(&[], &base, &[]), Some(day(1) - day(0)));
        let forecast = detailed::forecast(&site, &market, day(n), &inputs, &model.correction, horizon);
        assert_sound(&forecast.vintage);
        scores.add(&site, &forecast.vintage, &outputs);
    }
    scores.total().forecast
}

static ALONE: LazyLock<f64> = LazyLock::new(|| {
    let runs = runs("a", 1);
    day_ahead(&fit(&runs, &outputs(), &Surroundings::default()), &runs, &[]).pinball()
});

#[test]
fn a_field_that_helps_is_used_and_its_loss_costs_only_its_gain() {
    let (runs, helpful) = (runs("a", 1), field("extra_second_opinion", |h| 1e6 + 100.0 * WINDS[2][h]));
    let (constant, broken) = (field("extra_height", |_| 7.0), field("extra_nothing", |_| f64::NAN));
    let around = with(helpful.iter().chain(&constant).chain(&broken));
    let model = fit(&runs, &outputs(), &around);
    assert_eq!(model.base.further_fields(), ["extra_second_opinion"]);
    assert!(BaseModel::from_bytes(&model.base.to_bytes()).unwrap() == model.base);

    let (used, lost) = (day_ahead(&model, &runs, &around.weather), day_ahead(&model, &runs, &[]));
    assert!(used.pinball() < 0.88 * *ALONE, "{} against {}", used.pinball(), *ALONE);
    assert!(lost.pinball() < 1.04 * *ALONE && lost.coverage() > 0.72, "{lost:?} against {}", *ALONE);
}

#[test]
fn a_field_that_turns_to_nonsense_is_as_good_as_missing() {
    let (runs, helpful) = (runs("a", 1), field("extra_wind", |h| WINDS[2][h]));
    let model = fit(&runs, &outputs(), &with(&helpful));
    let lost = day_ahead(&model, &runs, &[]).pinball();
    for spoilt in [field("extra_wind", |_| -999.0), field("extra_wind", |h| WINDS[2][h] + 273.15)] {
        assert_eq!(day_ahead(&model, &runs, &with(&spoilt).weather).pinball(), lost);
    }
}

#[test]
fn the_correction_holds_when_a_field_that_told_nearly_all_is_lost() {
    let (runs, outputs, truth) = (runs("a", 1), outputs(), field("extra_truth", |h| WINDS[0][h]));
    let (site, market, horizon) = (wind_farm().into(), market(60), CORRECTION_HORIZON);
    let [alone, lost] = [Surroundings::default(), with(&truth)].map(|around| {
        let model = fit(&runs, &outputs[20 * 24..], &around);
        let mut bases = detailed::BaseReplay::new(&site, &market, &runs, &[], (day(50), day(100)), horizon);
        let (mut base, mut scores) = (Vec::new(), Scorecard::default());
        for at in BacktestOptions::new(day(50), day(100)).issue_times(&market) {
            base = bases.at(at, &model.base, false).unwrap_or(base);
            let inputs = detailed::Inputs::new(&outputs, &base, &[]);
            let issued = detailed::forecast(&site, &market, at, &inputs, &model.correction, Some(horizon));
            scores.add(&site, &issued.vintage, &outputs);
        }
        scores.total().forecast
    });
    assert!(lost.pinball() < 1.08 * alone.pinball() && lost.coverage() > 0.7, "{lost:?} against {alone:?}");
}

#[test]
fn of_two_neighbours_the_one_whose_weather_tells_something_is_chosen() {
    let of = |id: &str, runs: Vec<WeatherRun>| {
        let site = Site { id: id.into(), ..wind_farm() };
        Vec::from_iter(runs.iter().map(|run| FurtherRun::for_neighbours(&site, run)))
    };
    let (near, far) = (of("near", runs("a", 2)), of("far", World::new(DAYS, 9).runs));
    let (runs, around) = (runs("a", 1), with(near.iter().chain(&far)));
    let model = fit(&runs, &outputs(), &around);
    assert!(model.base.neighbours().contains(&"near"));
    assert!(day_ahead(&model, &runs, &around.weather).pinball() < 0.88 * *ALONE);

    let known = with(near.iter().take(51).chain(far.iter().take(101)));
    assert!(fit(&runs, &outputs(), &known) == model, "later runs of a neighbour change nothing");
}

#[test]
fn a_stack_of_weather_models_is_surer_than_each_and_holds_when_one_is_lost() {
    let all = [runs("a", 1), runs("b", 2), runs("c", 3)].concat();
    let model = fit(&all, &outputs(), &Surroundings::default());
    let stacked = day_ahead(&model, &all, &[]);
    assert!(stacked.pinball() < 0.75 * *ALONE, "{} against {}", stacked.pinball(), *ALONE);
    // An average of the models' quantiles would hold over 90%.
    assert!((0.74..0.88).contains(&stacked.coverage()), "{}", stacked.coverage());
    assert!(day_ahead(&model, &all[..2 * DAYS], &[]).pinball() < 0.9 * *ALONE);
    assert!(day_ahead(&model, &all[..DAYS], &[]).pinball() < 1.06 * *ALONE);
}

#[test]
fn a_site_with_no_history_starts_from_its_peers() {
    let (runs, peer_runs, outputs) = (runs("a", 1), runs("a", 2), outputs());
    let (site, market) = (Site { id: "older".into(), ..wind_farm() }.into(), market(60));
    let mut around = Surroundings::default();
    around.peers.push(Peer::new(
        &site,
        &market,
        History { outputs: &outputs, runs: &peer_runs, outages: &[] },
        Default::default(),
    ));
    let physics = day_ahead(&Model::default(), &runs, &[]).pinball();
    for own_days in [0, 3] {
        let model = fit(&runs, &outputs[(50 - own_days) * 24..], &around);
        let pinball = day_ahead(&model, &runs, &[]).pinball();
        assert!(
            pinball < 0.9 * physics && pinball < 1.15 * *ALONE,
            "{own_days}: {pinball}, {physics}, {}",
            *ALONE
        );
    }
}
