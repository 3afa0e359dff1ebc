//! What a repair says, and what it leaves.

use gatecast_jobs::import::{Files, Mode, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{
    Actual, BaseForecast, Forecast, ForecastError, LatestForecast, Model, Outage, Publication, Reading,
    Resend, Run, SiteOutput, Telemetry, Token,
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

#[test]
fn a_lost_first_commit_takes_in_no_file() {
    let farm = Farm::new();
    farm.import(import_telemetry, 0, &telemetry_csv([("dale", 0, 60, 900.0)]));
    let other = Farm::new();
    other.import(import_telemetry, 0, &telemetry_csv([("dale", 60, 120, 1.0)]));
    let (farm, orphan) = (farm.without_copies(), other.data_files(Reading::TABLE).remove(0));
    std::fs::copy(&orphan, farm.path_of(Reading::TABLE).join(name_of(&orphan))).unwrap();
    cut(&files_below(&farm.path_of(Reading::TABLE).join("_delta_log"))[0]);
    farm.repair(NOW, false);
    assert_eq!(Vec::from_iter(farm.rows::<Reading>().iter().map(|row| row.interval_start)), [at(0)]);
}

#[test]
fn batches_of_a_lost_commit_are_taken_in_beside_the_file_of_a_refused_import() {
    let farm = Farm::used().without_copies();
    let (rows, other) = (farm.rows::<Reading>().len(), Farm::new());
    other.import(import_telemetry, 0, &telemetry_csv([("dale", 60, 120, 1.0)]));
    let orphan = other.data_files(Reading::TABLE).remove(0);
    std::fs::copy(&orphan, farm.path_of(Reading::TABLE).join(name_of(&orphan))).unwrap();
    cut(&farm.last_commit(Reading::TABLE));
    let done = farm.repair(NOW, false);
    assert_eq!(farm.rows::<Reading>().len(), rows);
    assert!(done.notes.is_empty(), "{done:#?}");
}

#[test]
fn later_corrections_are_imported_again_after_the_file_that_they_corrected() {
    let farm = Farm::new();
    let import = |names: &[&str]| {
        let paths = Vec::from_iter(names.iter().map(|name| farm.folder.path().join(name)));
        let files =
            Files { paths: &paths, mapping: &Default::default(), mode: Mode::Once, progress: &|_| {} };
        import_telemetry(&farm.job(DAY), &files).unwrap();
    };
    let files = [
        ("z.csv", vec![("dale", 0, 60, 900.0), ("dale", 60, 120, 910.0)]),
        ("apart.csv", vec![("dale", 600, 660, 500.0)]),
        ("fix.csv", vec![("dale", 60, 120, 700.0)]),
    ];
    for (name, rows) in files {
        std::fs::write(farm.folder.path().join(name), telemetry_csv(rows)).unwrap();
        import(&[name]);
    }
    cut(&farm.data_files(Reading::TABLE)[0]);
    let remedy = farm.repair(DAY, false).files.remove(0).loss.unwrap().remedy;
    let named = Vec::from_iter(remedy.split([' ', '`', '/']).filter(|word| word.ends_with(".csv")));
    assert_eq!(named, ["z.csv", "fix.csv"]);
    import(&named);
    farm.run(DAY + 5, &[]);
    assert_eq!(
        Vec::from_iter(farm.telemetry("dale").iter().flat_map(|row| row.power_kw)),
        [900.0, 700.0, 500.0]
    );
}

#[test]
fn lost_models_leave_the_standing_base_and_an_alert_until_training() {
    let farm = Farm::used();
    let bases = |farm: &Farm| Vec::from_iter(farm.rows::<BaseForecast>().iter().map(|row| row.base_mw));
    let before = bases(&farm);
    farm.data_files(Model::TABLE).iter().for_each(|file| cut(file));
    farm.repair(NOW, false);
    assert_eq!(next_run(&farm).problems, [""; 0]);
    assert_eq!(bases(&farm), before);
    assert_has(&farm.repair(NOW + 5, false).notes.join("\n"), &["gatecast train"]);
    assert_has(&farm.lake_alerts(NOW + 5), &["lake_damaged ops/models", "gatecast train"]);
    farm.train(NOW + 5);
    assert_eq!(farm.lake_alerts(NOW + 5), "");
}

#[test]
fn a_changed_letter_in_a_commit_or_checkpoint_is_damage() {
    let farm = Farm::used();
    let rows = farm.rows::<Reading>().len();
    let log = files_below(&farm.path_of(Reading::TABLE).join("_delta_log"));
    let checkpoint = log.iter().rfind(|path| name_of(path).contains(".checkpoint.")).unwrap();
    for file in [&farm.last_commit(Reading::TABLE), checkpoint] {
        let mut bytes = std::fs::read(file).unwrap();
        let name = bytes.windows(13).position(|text| text == b"part-gatecast").unwrap();
        bytes[name] = b'q';
        std::fs::write(file, bytes).unwrap();
    }
    let done = farm.repair(NOW, false);
    assert_eq!(Vec::from_iter(done.files.iter().map(|file| &file.action)), ["restored from its copy"; 2]);
    assert_eq!(farm.rows::<Reading>().len(), rows);
}

#[test]
fn what_runs_publish_while_a_log_is_damaged_is_taken_in() {
    let counts = |farm: &Farm| {
        [Forecast::TABLE, Publication::TABLE, Run::TABLE].map(|def| {
            farm.lake.refresh();
            farm.lake.snapshot(def).unwrap().row_count()
        })
    };
    let (farm, calm) = (Farm::used().without_copies(), Farm::used());
    [Forecast::TABLE, Publication::TABLE, Run::TABLE].iter().for_each(|def| cut(&farm.last_commit(def)));
    next_run(&farm);
    next_run(&calm);
    farm.repair(NOW + 5, false);
    assert_eq!(counts(&farm), counts(&calm));
}

#[test]
fn a_file_that_is_copied_back_after_the_repair_is_taken_in_by_the_next() {
    let farm = Farm::used();
    let (rows, file) = (farm.rows::<Run>().len(), farm.data_files(Run::TABLE).remove(0));
    let backup = std::fs::read(&file).unwrap();
    std::fs::remove_file(&file).unwrap();
    assert_eq!(farm.repair(NOW, false).files[0].action, "taken out of the table");
    assert_eq!(farm.rows::<Run>().len(), rows - 1);
    std::fs::write(&file, backup).unwrap();
    assert_has(&farm.repair(NOW, false).files[0].action, &["taken back", "1 row"]);
    assert!(farm.repair(NOW, false).files.is_empty());
    assert_eq!(farm.rows::<Run>().len(), rows);
}

#[test]
fn a_file_that_cannot_be_set_aside_is_still_reported() {
    let farm = Farm::used();
    let file = farm.data_files(Run::TABLE).remove(0);
    cut(&file);
    std::fs::write(farm.folder.path().join("lake/_set_aside"), "not a folder").unwrap();
    let job = farm.job(NOW);
    let done = gatecast_jobs::repair::repair(&job, false).unwrap();
    assert!(!done.files[0].is_mended && !job.outcome().problems.is_empty());
    assert_has(&done.files[0].problem, &[name_of(&file)]);
}

#[test]
fn copies_that_an_older_release_left_behind_are_no_damage() {
    let farm = Farm::used();
    let copies = farm.path_of(Reading::TABLE).join("_copies");
    let old =
        Vec::from_iter(files_below(&copies).into_iter().map(|path| (std::fs::read(&path).unwrap(), path)));
    (1..4).for_each(|run| drop(farm.run(USED_UNTIL + 5 * run, &batches(USED_UNTIL..USED_UNTIL + 5 * run))));
    maintain_in(&farm, 30);
    old.into_iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
    assert!(farm.repair(USED_UNTIL + 16, true).files.is_empty());
}
