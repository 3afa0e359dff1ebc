//! `compare` and `gold/imbalance_cost`, against a reckoning by the minute.

use gatecast_jobs::tables::ImbalanceCost;
use serde_json::Value;

use crate::exports::printed;
use crate::support::{assert_has, assert_near};
use crate::traded_fleet::{DAYS, TradedFleet, autumn, over_period, spring};

fn command(fleet: &TradedFleet, days: i64, more: &str) -> String {
    let [from, to] = [0, fleet.midnight(days)].map(|minute| fleet.at(minute));
    format!("compare --portfolio both --at-gate day-ahead --from {from} --to {to} {} {more}", fleet.now())
}

fn compared(fleet: &TradedFleet, more: &str) -> Value {
    serde_json::from_str(&fleet.folder.run(&command(fleet, DAYS, &format!("--format json {more}")))).unwrap()
}

fn row<'a>(answer: &'a Value, source: &str) -> &'a Value {
    answer["rows"].as_array().unwrap().iter().find(|row| row["source"] == source).unwrap()
}

fn actual_mw(fleet: &TradedFleet, start: i64) -> Option<f64> {
    over_period(start, |minute| fleet.actual_mw("both", minute))
}

fn mean_mw(fleet: &TradedFleet, source: &str, start: i64) -> Option<f64> {
    match source {
        "gatecast" => Some(fleet.published("both", start).0),
        // The last half hour that has ended by 09:20 began at 08:30.
        "persistence" => actual_mw(fleet, fleet.gate(fleet.day_of(start)) - 50),
        _ => over_period(start, |minute| fleet.vendor_mw(source, minute)),
    }
}

fn common(fleet: &TradedFleet) -> Vec<i64> {
    fleet
        .periods()
        .filter(|start| actual_mw(fleet, *start).and(mean_mw(fleet, "hourly", *start)).is_some())
        .collect()
}

#[test]
fn each_source_is_scored_as_it_stood_at_the_gate_on_the_periods_that_all_cover() {
    for (fleet, periods) in [(autumn(), 482 - 4 - 48), (spring(), 478 - 4 - 48)] {
        let (answer, starts) = (compared(fleet, ""), common(fleet));
        let names = Vec::from_iter(
            answer["rows"].as_array().unwrap().iter().map(|row| row["source"].as_str().unwrap()),
        );
        assert_eq!(names, ["gatecast", "fine", "hourly", "weather-only", "persistence"]);
        assert_eq!((starts.len(), &answer["currency"]), (periods, &"GBP".into()));
        for source in ["gatecast", "fine", "hourly", "persistence"] {
            let (found, mean) = (row(&answer, source), |start: &i64| mean_mw(fleet, source, *start).unwrap());
            let errors_mw =
                Vec::from_iter(starts.iter().map(|start| mean(start) - actual_mw(fleet, *start).unwrap()));
            let costs =
                Vec::from_iter(starts.iter().filter_map(|start| fleet.cost("both", *start, mean(start))));
            let absolute_mw: f64 = errors_mw.iter().map(|error| error.abs()).sum();
            assert_eq!(
                (&found["periods"], &found["periods_priced"]),
                (&periods.into(), &(periods - 3).into())
            );
            assert_eq!(found["periods_missed"], if source == "hourly" { 48 } else { 0 });
            for (key, expected) in [
                ("mae_mw", absolute_mw / periods as f64),
                ("bias_mw", errors_mw.iter().sum::<f64>() / periods as f64),
                ("imbalance_mwh", absolute_mw / 2.0),
                ("imbalance_cost", costs.iter().sum()),
            ] {
                assert_near(found[key].as_f64().unwrap(), expected, 1e-6);
            }
        }
        let pinball = |start: &i64| {
            let above_mw = actual_mw(fleet, *start).unwrap() - mean_mw(fleet, "hourly", *start).unwrap();
            let loss =
                |(level, above): (f64, f64)| if above > 0.0 { level * above } else { (level - 1.0) * above };
            [(0.1, above_mw + 2.0), (0.5, above_mw), (0.8, above_mw - 1.5)].map(loss).iter().sum::<f64>()
                / 3.0
        };
        let hourly = row(&answer, "hourly");
        assert_near(
            hourly["pinball_mw"].as_f64().unwrap(),
            starts.iter().map(pinball).sum::<f64>() / periods as f64,
            1e-9,
        );
        assert_eq!(answer["pinball_percents"], serde_json::json!([10, 50, 80]));
        assert_eq!(
            hourly["missed"],
            serde_json::json!([[fleet.at(fleet.midnight(7)), fleet.at(fleet.midnight(8))]])
        );
        assert!(
            row(&answer, "fine")["pinball_mw"].is_null()
                && row(&answer, "gatecast")["pinball_mw"].is_number()
        );
    }
}

#[test]
fn it_says_plainly_when_the_data_cannot_tell_two_sources_apart() {
    let said = autumn().folder.run(&command(autumn(), DAYS, ""));
    assert_has(
        &said,
        &[
            "hourly beats fine on cost",
            "hourly had no forecast by the gate for 48 periods",
            "price: 3 periods",
        ],
    );
    // Under one price that has nothing to do with the error, a poor forecast is as likely to gain as to lose.
    let said = spring().folder.run(&command(spring(), DAYS, ""));
    assert_has(
        &said,
        &["hourly beats fine on accuracy", "The data cannot tell", "apart on cost", "one imbalance price"],
    );
    assert_has(&spring().folder.run(&command(spring(), 3, "")), &["Under 7 days cannot tell"]);

    let answer = compared(autumn(), "");
    for one in answer["differences"].as_array().unwrap() {
        let figure = |key: &str| {
            row(&answer, one[key].as_str().unwrap())[one["measure"].as_str().unwrap()].as_f64().unwrap()
        };
        let [difference, low, high] = [&one["difference"], &one["interval"][0], &one["interval"][1]]
            .map(|value| value.as_f64().unwrap());
        assert_near(difference, figure("source") - figure("other"), 1e-6);
        assert!(low < difference && difference < high && one["is_clear"] == (low * high > 0.0), "{one}");
    }
}

#[test]
fn the_cheapest_quantile_goes_by_the_prices_known_at_each_gate() {
    let (fleet, answer) = (autumn(), compared(autumn(), ""));
    let percent = |day: i64| {
        let ended = (-6 * 1440..=fleet.gate(day) - 30).step_by(30);
        let sides = Vec::from_iter(
            ended.filter_map(|start| Some([fleet.discount(start, true)?, -fleet.discount(start, false)?])),
        );
        let [long, short] = [0, 1].map(|side| sides.iter().map(|both| both[side]).sum::<f64>());
        if sides.len() < 7 * 48 { 50.0 } else { (100.0 * long / (long + short)).round() }
    };
    let percents = Vec::from_iter((0..DAYS).map(percent));
    let sold_mw = |start: i64| {
        let (logit, quantiles) =
            (|percent: f64| (percent / (100.0 - percent)).ln(), fleet.published("both", start).1);
        let (wanted, levels) = (percents[fleet.day_of(start) as usize], [5.0, 10.0, 25.0, 50.0, 75.0]);
        let at = levels.iter().rposition(|level| *level <= wanted).unwrap();
        let along = (logit(wanted) - logit(levels[at])) / (logit(levels[at + 1]) - logit(levels[at]));
        quantiles[at] + along * (quantiles[at + 1] - quantiles[at])
    };
    let expected: f64 =
        common(fleet).into_iter().filter_map(|start| fleet.cost("both", start, sold_mw(start))).sum();
    let bidding = &answer["bidding"];
    assert_eq!((percents[1], &bidding["days_with_a_quantile"]), (50.0, &7.into()));
    assert_near(bidding["imbalance_cost"].as_f64().unwrap(), expected, 1e-6);
    let of_mean = row(&answer, "gatecast")["imbalance_cost"].as_f64().unwrap();
    assert_near(bidding["gain"]["difference"].as_f64().unwrap(), of_mean - expected, 1e-6);
    assert!(compared(spring(), "")["bidding"].is_null());
}

#[test]
fn runs_keep_each_days_cost_in_a_table() {
    for fleet in [autumn(), spring()] {
        let mut rows = fleet.folder.rows::<ImbalanceCost>();
        rows.sort_by_key(|row| row.day_start);
        for id in ["east", "west", "both"] {
            let own =
                Vec::from_iter(rows.iter().filter(|row| *row.subject_id == *id && &*row.gate == "day-ahead"));
            assert_eq!(own.len() as i64, DAYS);
            for (day, row) in (0..).zip(own) {
                let starts = fleet.periods().filter(|start| fleet.day_of(*start) == day);
                let costs = Vec::from_iter(
                    starts.filter_map(|start| fleet.cost(id, start, fleet.published(id, start).0)),
                );
                assert_eq!((row.periods, row.currency.as_deref()), (costs.len() as i64, Some("GBP")));
                assert_near(row.imbalance_cost, costs.iter().sum(), 1e-6);
            }
        }
    }
    assert_has(
        &autumn().folder.run("lineage gold/imbalance_cost.imbalance_cost"),
        &["bronze/prices.day_ahead_price", "bronze/telemetry"],
    );
}

#[test]
fn a_backtest_stands_in_for_what_was_published_and_the_page_has_the_plots() {
    let (fleet, folder) = (autumn(), &autumn().folder);
    let [from, to] = [-1440, fleet.midnight(DAYS - 1)].map(|minute| fleet.at(minute));
    folder.run(&format!("backtest --at-gate day-ahead --from {from} --to {to} --portfolio-out both.parquet --out sites.parquet"));
    let answer = compared(fleet, "--backtest both.parquet --source fine --report page.html");
    let rows = folder.parquet_rows::<gatecast_jobs::tables::PortfolioForecast>("both.parquet");
    let cost = |(start, row): (i64, &gatecast_jobs::tables::PortfolioForecast)| {
        fleet.cost("both", start, row.mean_mw)
    };
    assert!(rows.is_sorted_by_key(|row| row.delivery_start) && rows.len() == 482);
    assert_near(
        row(&answer, "gatecast")["imbalance_cost"].as_f64().unwrap(),
        fleet.periods().zip(&rows).filter_map(cost).sum(),
        1e-6,
    );
    assert_eq!(
        (answer["rows"].as_array().unwrap().len(), &row(&answer, "fine")["periods"]),
        (4, &478.into())
    );
    let page = folder.read("page.html");
    assert_has(
        &page,
        &["Imbalance cost, added up", "Imbalance cost, by month", "The worst days", "GBP", "day-ahead.csv"],
    );
    assert_eq!(page.matches("<svg").count(), 6);

    for (more, cause) in [
        ("--backtest sites.parquet", "backtest --portfolio-out"),
        ("--backtest trades.csv", "give the Parquet file"),
        ("--backtest none.parquet", "cannot be read"),
        ("--source acme", "those that have: fine, hourly"),
        ("--report no/page.html", "cannot be written"),
    ] {
        assert_has(&printed(2, folder.try_run(&command(fleet, DAYS, more))), &[cause]);
    }
    assert_has(
        &printed(2, folder.try_run(&command(fleet, DAYS, "").replace("day-ahead", "noon"))),
        &["allowed: day-ahead, last"],
    );
    let unmeasured = "compare --site east --at-gate last --from 2020-01-01 --to 2020-02-01";
    assert_has(
        &printed(2, folder.try_run(&format!("{unmeasured} {}", fleet.now()))),
        &["no measured period"],
    );
}
