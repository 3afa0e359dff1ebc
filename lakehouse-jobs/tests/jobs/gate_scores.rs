//! Each gate's forecast is scored once its day has ended.

use std::ops::Range;

use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{FarForecast, Forecast, GateError, PortfolioForecast};
use gatecast_jobs::{Job, Trigger};

use crate::support::*;

/// 2 June in Berlin.
const START: i64 = 22 * 60;
const END: i64 = START + DAY;
/// Before the day-ahead gate, and six hours into the day.
const RUNS: [i64; 2] = [9 * 60, START + 6 * 60];

/// `both` also has `shed`, which is 2% of it.
fn config() -> String {
    let shed = "[[site]]\nid = 'shed'\nkind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 0.16\n";
    traded().replace(r#""dale"]"#, r#""dale", "shed"]"#) + shed
}

/// `kw` on average over each hour, and never steady enough to look stuck.
fn meter(farm: &Farm, minute: i64, asset_id: &str, minutes: Range<i64>, kw: f64) {
    let row = |start: i64| (asset_id, start, start + 15, kw * if start % 30 == 0 { 1.125 } else { 0.875 });
    farm.import(import_telemetry, minute, &telemetry_csv(minutes.step_by(15).map(row)));
}

/// `hill` gave 2 MW, and `dale` 3 MW but for two hours that it did not report. `shed` has yet to report.
fn scored() -> Farm {
    let farm = Farm::with(&config());
    for (minute, wind_ms) in RUNS.into_iter().zip([6.0, 9.0]) {
        farm.import_weather(&["hill", "dale", "shed"], minute - 60, wind_ms);
        farm.run(minute, &[]);
    }
    meter(&farm, END, "h1", START..END, 1000.0);
    meter(&farm, END, "h2", START..END, 1000.0);
    meter(&farm, END, "dale", START + 120..END, 3000.0);
    farm.run(END - 5, &[]);
    assert_eq!(scores(&farm), [], "the day has not ended");
    farm.run(END, &[]);
    farm
}

fn scores(farm: &Farm) -> Vec<GateError> {
    let mut rows = farm.rows::<GateError>();
    rows.sort_by_key(|row| (row.subject_id.clone(), row.gate.clone()));
    rows
}

fn score(farm: &Farm, id: &str, gate: &str) -> Option<GateError> {
    scores(farm).into_iter().find(|row| *row.subject_id == *id && *row.gate == *gate)
}

/// The means of the periods that start in `minutes`, in the vintage of `issued`.
fn means_mw(farm: &Farm, id: &str, issued: i64, minutes: Range<i64>) -> Vec<f64> {
    macro_rules! of {
        ($table:ty, $key:ident) => {
            farm.rows::<$table>()
                .into_iter()
                .map(|row| (row.$key, row.issued_at, row.delivery_start, row.mean_mw))
        };
    }
    let all =
        of!(Forecast, site_id).chain(of!(FarForecast, site_id)).chain(of!(PortfolioForecast, portfolio_id));
    let periods = at(minutes.start)..at(minutes.end);
    let own = all.filter(|row| *row.0 == *id && row.1 == at(issued) && periods.contains(&row.2));
    own.map(|row| row.3).collect()
}

fn mwh(means_mw: &[f64]) -> f64 {
    means_mw.iter().sum::<f64>() / 4.0
}

#[test]
fn each_gate_is_scored_on_the_forecast_that_stood_then_and_late_meters_revise_the_day() {
    let farm = scored();
    let ahead = score(&farm, "hill", "day-ahead").unwrap();
    let means = means_mw(&farm, "hill", RUNS[0], START..END);
    assert_eq!((ahead.day_start, ahead.forecasts, ahead.periods_left_out), (at(START), 96, 0));
    assert_close(ahead.forecast_mwh, mwh(&means));
    assert_close(ahead.measured_mwh, 48.0);
    assert_close(ahead.bias_mw, mwh(&means) / 24.0 - 2.0);

    // The second run committed just after the gate of the period that starts 30 minutes later.
    let switch = RUNS[1] + 45;
    let rolling =
        [means_mw(&farm, "hill", RUNS[0], START..switch), means_mw(&farm, "hill", RUNS[1], switch..END)];
    assert_close(score(&farm, "hill", "continuous").unwrap().forecast_mwh, mwh(&rolling.concat()));
    assert!(mwh(&rolling.concat()) > mwh(&means) + 10.0);

    let counts = |id| {
        score(&farm, id, "day-ahead").map(|row| (row.forecasts, row.periods_estimated, row.periods_left_out))
    };
    assert_eq!(["both", "dale", "shed"].map(counts), [Some((88, 88, 8)), Some((88, 0, 8)), None]);

    meter(&farm, END + 5, "dale", START..START + 120, 3000.0);
    meter(&farm, END + 5, "shed", START..END, 100.0);
    farm.run(END + 5, &[]);
    assert_eq!(["both", "dale", "shed"].map(counts), [Some((96, 0, 0)); 3]);
    let both = score(&farm, "both", "day-ahead").unwrap();
    assert_close(both.measured_mwh, 24.0 * 5.1);
    assert_close(both.forecast_mwh, mwh(&means_mw(&farm, "both", RUNS[0], START..END)));
    assert_eq!(score(&farm, "hill", "day-ahead"), Some(ahead));

    let version = || farm.lake.table::<GateError>().unwrap().version();
    let before = version();
    farm.run(END + 10, &[]);
    assert_eq!(version(), before);
}

#[test]
fn a_repair_and_a_rebuild_give_the_same_scores_and_new_members_start_afresh() {
    let farm = scored();
    let before = scores(&farm);
    assert_eq!(before.len(), 6);
    for entry in std::fs::read_dir(farm.table_folder::<GateError>()).unwrap().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|extension| extension == "parquet") {
            std::fs::write(entry.path(), "cut").unwrap();
        }
    }
    let job = farm.job(END + 5);
    gatecast_jobs::repair::repair(&job, false).unwrap();
    assert_eq!((job.outcome().problems, scores(&farm)), (vec![], before.clone()));
    farm.rebuild(END + 5, GateError::TABLE, 0).unwrap();
    assert_eq!(scores(&farm), before);

    let farm = farm.reconfigured(&config().replace(r#", "shed"]"#, "]"));
    farm.run(END + 10, &[]);
    assert_eq!(scores(&farm), before[2..]);
    farm.rebuild(END + 15, GateError::TABLE, 0).unwrap();
    assert_eq!(scores(&farm), before[2..]);
}

#[test]
fn only_one_live_run_an_hour_opens_the_table() {
    let farm = Farm::new();
    let run =
        || gatecast_jobs::run(&Job::new(&farm.config, &farm.lake, Clock::LIVE), None, Trigger::Once).unwrap();
    let hour = || (wall_time().timestamp() - 15 * 60) / 3600;
    let first = hour();
    assert!(run().step_seconds.contains_key("gate_score"));
    // Opening it would create it.
    std::fs::remove_dir_all(farm.table_folder::<GateError>()).unwrap();
    assert_eq!(run().problems, [""; 0]);
    assert!(!farm.table_folder::<GateError>().exists() || hour() != first);
}
