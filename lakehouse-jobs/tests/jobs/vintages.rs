//! What a reader could have seen, and which gates were missed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::TimeDelta;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::{Row, Span, Time};
use gatecast_jobs::status::status;
use gatecast_jobs::tables::{FarForecast, Forecast, Publication, Run};
use gatecast_jobs::vintages::{Moment, Publications, current};
use gatecast_jobs::{Error, Job, Trigger};
use rand::prelude::*;

use crate::support::faulty_store::FaultyStore;
use crate::support::*;

/// Noon in Berlin.
const DAY_AHEAD_GATE: i64 = 10 * 60;

fn try_seen(farm: &Farm, id: &str, moment: Moment, span: Span) -> Result<Vec<Forecast>, Error> {
    let mut all = Vec::new();
    let lake = farm.lake.view();
    Publications::read(&lake)?.known(&lake, &[farm.config.subject(id).unwrap()], moment, span, |rows| {
        all.extend(rows);
        Ok::<_, Error>(())
    })?;
    Ok(all)
}

fn seen(farm: &Farm, id: &str, moment: Moment) -> Vec<Forecast> {
    try_seen(farm, id, moment, Span::ALWAYS).unwrap()
}

fn standing(farm: &Farm, id: &str) -> Vec<Forecast> {
    let mut rows = current(&farm.lake.view()).unwrap().concat();
    rows.retain(|row| &*row.site_id == id);
    rows.sort_by_key(|row| row.delivery_start);
    rows
}

fn farm() -> Farm {
    let farm = Farm::with(&traded());
    farm.import_weather(&["hill", "dale"], DAY_AHEAD_GATE - 120, 8.0);
    farm
}

fn run_at(farm: &Farm, minute: i64) {
    farm.run(minute, &hill_windows(minute / 5 * 5 - 5..minute / 5 * 5));
}

fn vintages(farm: &Farm) -> Vec<Publication> {
    let mut rows = farm.rows::<Publication>();
    rows.sort_by_key(|row| row.recorded_at);
    rows
}

#[test]
fn each_whole_curve_comes_back_as_it_stood_also_after_vacuum() {
    let farm = farm();
    let mut stood = Vec::new();
    for minute in (DAY_AHEAD_GATE - 60..DAY_AHEAD_GATE).step_by(5) {
        run_at(&farm, minute);
        stood.extend(["hill", "both"].map(|id| (id, minute, standing(&farm, id))));
    }
    assert!(
        maintain_in(&farm, 3)
            .iter()
            .any(|done| done.table == "gold/forecast_latest" && done.files_vacuumed > 0)
    );
    for (id, minute, rows) in stood {
        assert!(rows.last().unwrap().delivery_start > at(minute + 40 * 60));
        assert_eq!(seen(&farm, id, Moment::At(at(minute + 4))), rows);
    }
    assert_eq!(seen(&farm, "hill", Moment::At(at(DAY_AHEAD_GATE - 61))), []);
}

#[test]
fn a_vintage_stamped_before_the_gate_and_committed_after_it_was_late() {
    let farm = farm();
    run_at(&farm, DAY_AHEAD_GATE - 5);
    let gate = at(DAY_AHEAD_GATE);
    let (random, stall) =
        (Mutex::new(StdRng::seed_from_u64(0)), Some(("latest/_delta_log", Duration::from_secs(11))));
    let slow = farm.lake.view().wrap_store(|inner| {
        Arc::new(FaultyStore { inner, random, write_failures: 0.0, read_failures: 0.0, stall, denied: None })
    });
    let job = Job::new(&farm.config, &slow, Clock::replaying(gate - TimeDelta::seconds(10)));
    gatecast_jobs::run(&job, None, Trigger::AvailableNow).unwrap();

    let late = vintages(&farm).pop().unwrap();
    assert!(late.produced_at < gate && gate < late.committed_at, "{late:?}");
    let tomorrow = Span::new(at(22 * 60), at(22 * 60 + DAY));
    let bid = try_seen(&farm, "hill", Moment::Gate("day-ahead"), tomorrow).unwrap();
    assert_eq!(bid.len(), 96);
    assert!(bid.iter().all(|row| row.issued_at == at(DAY_AHEAD_GATE - 5)));
    assert_eq!(seen(&farm, "hill", Moment::At(late.committed_at))[0].run_id, late.run_id);

    // The continuous gate of 12:30 closed at noon too.
    assert_eq!(farm.rows::<Run>().iter().map(|run| run.gates_missed).sum::<i64>(), 2);
    let status = status(&farm.job(DAY_AHEAD_GATE + 1)).unwrap();
    assert_eq!((status.gates_missed, status.last_missed_gate.unwrap().reason), (2, "late"));
}

#[test]
fn a_rolling_gate_gives_each_period_its_own_vintage() {
    let farm = farm();
    [541, 556, 571].into_iter().for_each(|minute| run_at(&farm, minute));
    let rows = try_seen(&farm, "hill", Moment::Gate("continuous"), Span::new(at(0), at(630))).unwrap();
    let issues: Vec<(Time, Time)> = rows.iter().map(|row| (row.delivery_start, row.issued_at)).collect();
    assert_eq!(issues, [(at(585), at(541)), (at(600), at(556)), (at(615), at(571))]);
    let unknown = try_seen(&farm, "hill", Moment::Gate("intraday"), Span::ALWAYS).unwrap_err();
    assert!(unknown.to_string().ends_with("allowed: continuous, day-ahead"), "{unknown}");
}

#[test]
fn gates_that_close_while_nothing_runs_are_missed() {
    let farm = farm();
    run_at(&farm, 481);
    assert_eq!(status(&farm.job(496)).unwrap().gates_missed, 0);
    // It is stale from minute 496, and gates close at 510, 525 and 540.
    assert_eq!(status(&farm.job(541)).unwrap().gates_missed, 3);
    assert_eq!(farm.run(541, &[]).gates_missed, 3);
    assert_eq!(farm.run(546, &[]).gates_missed, 0);
    assert_eq!(status(&farm.job(547)).unwrap().last_missed_gate.unwrap().closed_at, at(540));
}

#[test]
fn a_vintage_whose_run_died_before_recording_it_is_found_and_recorded() {
    let farm = Farm::new();
    let run =
        || gatecast_jobs::run(&Job::new(&farm.config, &farm.lake, Clock::LIVE), None, Trigger::Once).unwrap();
    run();
    let (first, rows) = (vintages(&farm).remove(0), standing(&farm, "hill"));
    std::fs::remove_dir_all(farm.table_folder::<Publication>()).unwrap();
    assert_eq!(seen(&farm, "hill", Moment::At(first.committed_at)), rows);
    run();
    let recovered = vintages(&farm).remove(0);
    assert_eq!(recovered.run_id, first.run_id);
    assert!((first.produced_at..=first.committed_at).contains(&recovered.committed_at));
}

#[test]
fn a_later_replay_does_not_change_what_was_seen_live() {
    let farm = Farm::new();
    let run =
        |clock| gatecast_jobs::run(&Job::new(&farm.config, &farm.lake, clock), None, Trigger::Once).unwrap();
    let live = run(Clock::LIVE).gold_committed_at.unwrap();
    run(Clock::replaying(live - TimeDelta::minutes(5)));
    assert!(!seen(&farm, "hill", Moment::At(live))[0].replayed);
}

#[test]
fn a_curve_that_retention_has_cut_is_refused_and_not_given_in_part() {
    let retention = format!("uri = \"lake\"\nretention = {{ {:?} = \"7d\" }}", FarForecast::TABLE.name);
    let farm = farm().reconfigured(&traded().replace("uri = \"lake\"", &retention));
    run_at(&farm, 540);
    let later = Job::new(&farm.config, &farm.lake, Clock::replaying(at(30 * DAY)));
    gatecast_jobs::maintain(&later).unwrap();
    let whole = try_seen(&farm, "hill", Moment::At(at(541)), Span::ALWAYS);
    assert!(matches!(whole, Err(Error::Forgotten { table: "gold/forecast_far", .. })));
    assert_eq!(try_seen(&farm, "hill", Moment::At(at(541)), Span::new(at(540), at(600))).unwrap().len(), 4);
}
