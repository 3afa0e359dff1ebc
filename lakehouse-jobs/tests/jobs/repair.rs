//! What a repair says, and what it leaves.

use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{
    Actual, Forecast, ForecastError, LatestForecast, Outage, Reading, Resend, SiteOutput, Telemetry, Token,
};

use crate::support::used_lake::*;
use crate::support::*;

const NOW: i64 = USED_UNTIL + 1;

#[test]
fn a_sound_lake_is_left_exactly_as_it_is() {
    let farm = Farm::used();
    let before = Stored::of(&farm);
    let done = farm.repair(NOW, false);
    assert!(done.files.is_empty() && done.notes.is_empty(), "{done:#?}");
    assert!(Stored::of(&farm).is_same_as(&before));
}

#[test]
fn lost_rows_of_an_import_are_named_with_their_file_which_then_lands_again() {
    let farm = Farm::used();
    let (rows, file) = (farm.rows::<Reading>().len(), farm.data_files(Reading::TABLE).remove(0));
    cut(&file);
    let damaged = std::fs::read(&file).unwrap();
    let loss = farm.repair(NOW, false).files.remove(0).loss.unwrap();
    assert_eq!(loss.rows, rows - farm.rows::<Reading>().len());
    assert_has(&loss.description, &["asset_id dale", "from 2026-05-24T00:00:00Z to 2026-06-01T00:00:00Z"]);
    assert_has(&loss.remedy, &["gatecast import telemetry", "history.csv"]);
    assert_eq!((farm.import_all(NOW), farm.import_all(NOW)), (1, 0));
    assert_eq!(farm.rows::<Reading>().len(), rows);

    maintain_in(&farm, 30);
    assert!(Stored::of(&farm).holds(&damaged), "what was set aside outlasts vacuum");
}

#[test]
fn lost_batches_are_asked_for_again() {
    let farm = Farm::used();
    let (rows, file) = (farm.rows::<Reading>().len(), farm.data_files(Reading::TABLE).remove(5));
    std::fs::remove_file(file).unwrap();
    assert_has(
        &farm.repair(NOW, false).notes.join("\n"),
        &["gateway dale from 2026-06-01T00:20:00Z to 2026-06-01T00:25:00Z"],
    );
    let asked = |id: &str| {
        farm.rows::<Resend>()
            .iter()
            .any(|row| &*row.gateway_id == id && (row.span_start, row.span_end) == (at(20), at(25)))
    };
    assert!(asked("dale") && asked("hill"));
    farm.run(NOW, &batches(20..25));
    assert_eq!(farm.rows::<Reading>().len(), rows);
}

#[test]
fn a_restored_backup_asks_for_what_came_since_even_if_runs_have_gone_on() {
    let stale = Farm::used();
    assert_has(
        &stale.repair(180, true).notes.join("\n"),
        &["gateway hill from 2026-06-01T01:00:00Z to 2026-06-01T03:00:0"],
    );
    stale.try_run(185, &mut delivery(180..185));
    assert_has(
        &stale.repair(186, false).notes.join("\n"),
        &["gateway hill from 2026-06-01T01:00:00Z to 2026-06-01T03:00:00Z"],
    );
    assert!(stale.rows::<Resend>().iter().any(|row| (row.span_start, row.span_end) == (at(60), at(180))));
}

#[test]
fn derived_rows_are_made_again_even_by_a_repair_that_follows_one_that_failed() {
    let farm = Farm::used();
    let contents = |farm: &Farm| {
        (
            farm.telemetry("h1"),
            farm.telemetry("dale"),
            farm.actuals("dale"),
            farm.rows::<ForecastError>().is_empty(),
        )
    };
    let before = contents(&farm);
    for def in [Telemetry::TABLE, SiteOutput::TABLE, Actual::TABLE, ForecastError::TABLE] {
        farm.data_files(def).iter().for_each(|file| cut(file));
    }
    let source = farm.data_files(Reading::TABLE).remove(0);
    let farm = farm.denying(&source);
    let job = farm.job(NOW);
    let done = gatecast_jobs::repair::repair(&job, false).unwrap();
    assert!(!done.files[0].is_mended && source.exists() && !job.outcome().problems.is_empty());

    let farm = farm.allowing_all();
    assert_has(&farm.lake_alerts(NOW), &["lake_damaged silver/telemetry"]);
    farm.repair(NOW, false);
    assert_eq!(contents(&farm), before);
    assert_eq!(farm.lake_alerts(NOW), "");
}

#[test]
fn files_that_another_place_holds_are_restored_from_it() {
    let farm = Farm::used();
    let (history, curves) = (farm.rows::<Forecast>().len(), farm.curves());
    cut(&farm.data_files(Forecast::TABLE)[0]);
    cut(farm.data_files(LatestForecast::TABLE).last().unwrap());
    cut(&farm.data_files(Outage::TABLE)[0]);
    let done = farm.repair(NOW, false);
    assert!(
        done.files.len() == 3 && done.files.iter().all(|file| file.action.starts_with("restored")),
        "{done:#?}"
    );
    assert_eq!(
        (farm.rows::<Forecast>().len(), farm.curves(), farm.rows::<Outage>().len()),
        (history, curves, 1)
    );
}

#[test]
fn a_revocation_outlasts_the_loss_of_its_commit() {
    let farm = Farm::used().without_copies();
    cut(&farm.last_commit(Token::TABLE));
    farm.repair(NOW, false);
    let tokens = gatecast_jobs::tokens::list(&farm.lake).unwrap();
    assert_eq!(Vec::from_iter(tokens.iter().map(|token| token.state(at(NOW)))), ["active", "revoked"]);
}

#[test]
fn files_that_a_refused_import_may_have_left_are_not_taken_in() {
    let farm = Farm::used().without_copies();
    let file = farm.data_files(Outage::TABLE).remove(0);
    let other = Farm::with(&config());
    other.import(
        gatecast_jobs::import::import_outages,
        0,
        "site_id,start,end,available_mw,known_at\ndale,2026-06-01T00:00:00Z,2026-06-09T00:00:00Z,0,2026-06-01T00:00:00Z\n",
    );
    let orphan = other.data_files(Outage::TABLE).remove(0);
    std::fs::copy(&orphan, file.with_file_name(name_of(&orphan))).unwrap();
    cut(&farm.last_commit(Outage::TABLE));
    let done = farm.repair(NOW, false);
    assert_has(&done.files[1].loss.as_ref().unwrap().remedy, &["gatecast import outages", "outages.csv"]);
    assert_eq!((farm.rows::<Outage>().len(), farm.import_all(NOW)), (0, 1));
    assert_eq!(&*farm.rows::<Outage>()[0].site_id, "hill");
}
