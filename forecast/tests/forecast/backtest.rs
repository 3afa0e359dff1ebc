use chrono::TimeDelta;
use gatecast_forecast::*;

use crate::world::*;

fn vintages(site: &Site, history: &History, options: &BacktestOptions) -> Vec<(Vintage, Option<Time>)> {
    let mut all = Vec::new();
    let keep = |vintage: &Vintage, trained_at| {
        all.push((vintage.clone(), trained_at));
        Ok::<(), ()>(())
    };
    backtest(site, &market(30), history, options, keep).unwrap();
    assert_eq!(all.len(), options.issue_times(&market(30)).count());
    all
}

#[test]
fn live_runs_and_the_backtest_give_the_same_numbers() {
    let mut sunny = WORLD.clone();
    for point in sunny.runs.iter_mut().flat_map(|run| &mut run.points) {
        point.ghi_wm2 = point.wind_speed_ms.map(|speed_ms| 40.0 * speed_ms);
    }
    let outages = [Outage { known_at: day(11), ..notice(OutageKind::Limit, 260.0, 280.0, 2.0) }];
    for (site, world) in [(wind_farm(), &*WORLD), (solar_farm(LEVEL), &sunny)] {
        let stored = world.fit(&site, day(10));
        let base_model = BaseModel::from_bytes(&stored.base.to_bytes()).unwrap();
        let correction = Correction::from_bytes(&stored.correction.to_bytes()).unwrap();
        let options =
            BacktestOptions { every: Some(TimeDelta::minutes(25)), ..BacktestOptions::new(day(10), day(12)) };
        for (replayed, trained_at) in
            vintages(&site, &History { outages: &outages, ..world.history() }, &options)
        {
            let now = replayed.issued_at;
            let as_of = world.runs.iter().map(|run| run.available_at).filter(|at| *at <= now).max().unwrap();
            let (mut runs, mut outputs) = (world.runs.clone(), world.outputs.clone());
            runs.retain(|run| (as_of - RUN_LOOKBACK..=as_of).contains(&run.available_at));
            outputs.retain(|output| output.start >= now - HISTORY && output.end <= now);
            let base = base_forecast(&site, &market(30), &runs, as_of, Some(&base_model));
            let inputs = Inputs { outputs: &outputs, base: &base, outages: &outages };
            let live = forecast(&site, &market(30), now, &inputs, &correction, None);
            assert_eq!(live.rows[..replayed.rows.len()], replayed.rows);
            assert_eq!(trained_at, Some(day(10)));
        }
    }
}

#[test]
fn changing_anything_after_a_time_changes_no_forecast_issued_by_then() {
    let (cut, other, mut changed) = (day(6), World::new(80, 2), WORLD.clone());
    changed.outputs.retain(|output| output.end <= cut);
    changed.outputs.extend(other.outputs.iter().filter(|output| output.end > cut));
    changed.runs.retain(|run| run.available_at <= cut);
    changed.runs.extend(other.runs.into_iter().filter(|run| run.available_at > cut));
    changed.runs.push(WeatherRun { available_at: cut + TimeDelta::seconds(1), ..run(130.0, |_| wind(1.0)) });
    let outages =
        [Outage { known_at: cut + TimeDelta::seconds(1), ..notice(OutageKind::Outage, 50.0, 200.0, 1.0) }];

    let options =
        BacktestOptions { refit_every: Some(TimeDelta::days(1)), ..BacktestOptions::new(day(4), day(7)) };
    let before = vintages(&wind_farm(), &WORLD.history(), &options);
    let after = vintages(&wind_farm(), &History { outages: &outages, ..changed.history() }, &options);
    assert!(before.iter().any(|(_, trained_at)| trained_at.is_some()));
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(before == after, before.0.issued_at <= cut, "{}", before.0.issued_at);
    }
}

#[test]
fn an_error_from_the_sink_ends_the_backtest() {
    let options = BacktestOptions { refit_every: None, ..BacktestOptions::new(day(1), day(9)) };
    let outcome = backtest(&wind_farm(), &market(30), &WORLD.history(), &options, |v, _| Err(v.issued_at));
    assert_eq!(outcome, Err(day(1)));
}

#[test]
fn errors_are_the_textbook_figures() {
    let (mut errors, mut other, quantiles) =
        (Errors::default(), Errors::default(), [1., 2., 3., 4., 5., 6., 7.]);
    errors.add(4.0, 7.0, &quantiles, 10.0);
    other.add(8.0, 4.0, &quantiles, 10.0);
    errors.merge(&other);
    assert_eq!((errors.count(), errors.mae(), errors.bias(), errors.coverage()), (2, 2.0, -0.5, 0.5));
    assert_near(errors.rmse(), 12.5_f64.sqrt(), 1e-12);
    assert_near(errors.pinball(), (1.2 + 9.2) / 14.0, 1e-12);
}

#[test]
fn scorecards_merge_and_score_solar_in_daylight_only() {
    let mut halves = WORLD.score(None, day(1), day(2));
    halves.merge(&WORLD.score(None, day(2), day(3)));
    assert_eq!(halves.to_string(), WORLD.score(None, day(1), day(3)).to_string());
    assert_eq!(
        halves.by_lead().iter().map(|(name, _)| *name).collect::<Vec<_>>(),
        ["0-1h", "1-4h", "4-8h", "8-12h"]
    );

    let (site, outputs, mut night) = (solar_farm(LEVEL), steady(0, 48, 0.0), Scorecard::default());
    night.add(&site, &issue(&site, 21.0, &outputs, &[], &[]), &outputs);
    assert_eq!(night.total().forecast.count(), 20, "from sunrise, at about 04:00, until 09:00");
}

#[test]
fn the_report_is_self_contained_and_keeps_names_as_text() {
    let (site, mut scorecard) = (Site { id: "<script>&".into(), ..wind_farm() }, Scorecard::default());
    scorecard.add(&site, &issue(&site, 30.0, &WORLD.outputs, &[], &[]), &WORLD.outputs);
    let page = report_html(&scorecard, "</title><script>", &["<script>"]);
    assert_eq!(page.matches("<svg").count(), 5);
    assert!(
        page.contains("&lt;script&gt;&amp;")
            && !["<script", "src=", "href="].iter().any(|s| page.contains(s))
    );
    assert!(report_html(&Scorecard::default(), "Empty", &[]).contains("No forecast period"));
}
