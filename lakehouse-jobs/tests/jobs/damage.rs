//! What runs, training and exports do while a file is damaged or unreadable, before any repair.

use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{
    self, BaseForecast, Gap, LatestForecast, Model, Outage, Publication, Reading, Rejected, Run, SiteOutput,
    Telemetry, Weather,
};
use gatecast_wire::Batch;

use crate::support::used_lake::*;
use crate::support::*;

const NOW: i64 = USED_UNTIL + 5;

fn undisturbed() -> Vec<LatestForecast> {
    let farm = Farm::used();
    assert_eq!(next_run(&farm).problems, [""; 0]);
    farm.curves()
}

fn marks(farm: &Farm) -> [Option<String>; 2] {
    ["dale", "hill"].map(|site_id| farm.latest(site_id)[0].unreadable_inputs.as_deref().map(str::to_owned))
}

#[test]
fn a_cut_file_of_outages_leaves_the_last_good_notices_in_force_and_marks_the_forecast() {
    let farm = Farm::used();
    let file = farm.data_files(Outage::TABLE).remove(0);
    cut(&file);
    assert_has(&next_run(&farm).problems.join("\n"), &[name_of(&file), "gatecast repair"]);
    assert_eq!(farm.curves(), undisturbed());
    assert!(farm.latest("hill").iter().any(|row| row.available_mw == HILL_AVAILABLE_MW));
    assert_eq!(marks(&farm), [None, Some("bronze/outages".into())]);
    assert_has(&farm.export(NOW).unwrap().warnings.join("\n"), &["bronze/outages could not be read"]);
}

#[test]
fn outages_that_are_lost_with_their_copy_do_not_stop_the_forecast() {
    let farm = Farm::used().without_copies();
    cut(&farm.data_files(Outage::TABLE)[0]);
    next_run(&farm);
    let hill = farm.latest("hill");
    assert_eq!((hill[0].issued_at, &*hill[0].basis), (at(NOW), "corrected"));
    assert_eq!(hill[0].telemetry_through, Some(at(NOW)));
    assert_eq!(marks(&farm)[1].as_deref(), Some("bronze/outages"));
}

#[test]
fn a_cut_file_of_models_leaves_the_standing_base_then_physics_and_training_mends_it() {
    let (farm, calm) = (Farm::used(), undisturbed());
    let trained = farm.latest("dale")[0].model_id.clone();
    farm.data_files(Model::TABLE).iter().for_each(|file| cut(file));
    next_run(&farm);
    let bases =
        |rows: &[LatestForecast]| Vec::from_iter(rows.iter().map(|row| (row.base_mw, row.basis.clone())));
    assert_eq!(bases(&farm.curves()), bases(&calm));
    assert_eq!(marks(&farm)[0].as_deref(), Some("ops/models"));

    farm.import_new_weather(NOW + 5);
    farm.try_run(NOW + 5, &mut delivery(NOW..NOW + 5));
    let last = farm.latest("dale").pop().unwrap();
    assert_eq!((last.nwp_init_at, &*last.model_id), (Some(at(NOW + 5)), "physical"));

    farm.train(0);
    farm.run(NOW + 10, &batches(NOW + 5..NOW + 10));
    assert_eq!(farm.latest("dale")[0].model_id, trained);
    assert_eq!(farm.lake_alerts(NOW + 10), "");
}

#[test]
fn a_cut_file_of_weather_that_was_used_is_passed_over_alone() {
    let farm = Farm::used();
    let file = farm.data_files(Weather::TABLE).pop().unwrap();
    cut(&file);
    farm.import_new_weather(NOW);
    assert_has(&next_run(&farm).problems.join("\n"), &[name_of(&file)]);
    assert!(farm.rows::<BaseForecast>().iter().any(|row| row.available_at == at(NOW)));
    for row in farm.curves().iter().filter(|row| row.delivery_start > at(NOW + 60)) {
        assert_eq!((row.nwp_init_at, &*row.basis), (Some(at(NOW)), "corrected"));
    }
}

#[test]
fn weather_that_cannot_be_read_is_used_once_it_can_be() {
    let farm = Farm::used();
    farm.import_new_weather(NOW);
    let file = farm.data_files(Weather::TABLE).pop().unwrap();
    let farm = farm.denying(&file);
    assert_has(&next_run(&farm).problems.join("\n"), &[name_of(&file), "permission denied"]);
    assert_eq!(farm.latest("hill").pop().unwrap().nwp_init_at, Some(at(0)));
    assert_has(&farm.lake_alerts(NOW), &["lake_unreadable bronze/nwp"]);

    let farm = farm.allowing_all();
    farm.run(NOW + 5, &[]);
    assert_eq!(farm.latest("hill").pop().unwrap().nwp_init_at, Some(at(NOW)));
    assert_eq!(farm.lake_alerts(NOW + 5), "");
}

#[test]
fn the_loss_of_every_derived_file_costs_the_forecast_nothing() {
    let farm = Farm::used();
    for def in [Telemetry::TABLE, SiteOutput::TABLE, BaseForecast::TABLE] {
        farm.data_files(def).iter().for_each(|file| cut(file));
    }
    next_run(&farm);
    assert_eq!(farm.curves(), undisturbed());
}

#[test]
fn a_cut_last_commit_of_any_table_is_named_with_the_remedy() {
    for def in tables::ALL {
        let farm = Farm::used().without_copies();
        let commit = farm.last_commit(def);
        cut(&commit);
        let named = format!("{}/_delta_log/{}", def.name, name_of(&commit));
        assert_has(
            &farm.lake_alerts(NOW),
            &[&format!("lake_damaged {}", def.name), &named, "gatecast repair"],
        );
        if let Err(error) = farm.lake.view().read_only().snapshot(def) {
            assert_has(&error.to_string(), &[&named, "gatecast repair"]);
        }
    }
}

#[test]
fn a_run_restores_a_lost_commit_from_its_copy_and_says_so() {
    let farm = Farm::used();
    let [latest, bronze] = [LatestForecast::TABLE, Reading::TABLE].map(|def| farm.last_commit(def));
    cut(&latest);
    std::fs::remove_file(&bronze).unwrap();
    let problems = next_run(&farm).problems.join("\n");
    assert_has(&problems, &[name_of(&latest), name_of(&bronze), "none of its data is lost"]);
    assert_eq!(farm.curves(), undisturbed());
    assert!(farm.opens_in_the_library(LatestForecast::TABLE) && farm.opens_in_the_library(Reading::TABLE));
    farm.run(NOW + 5, &[]);
    assert_has(&farm.lake_alerts(NOW + 5), &["lake_damaged bronze/telemetry", "gatecast repair"]);
}

#[test]
fn a_commit_that_is_cut_between_two_lines_is_damaged() {
    let farm = Farm::used().without_copies();
    let commit = farm.last_commit(Reading::TABLE);
    let text = std::fs::read_to_string(&commit).unwrap();
    std::fs::write(&commit, text.rsplit_once('\n').unwrap().0).unwrap();
    assert_has(&farm.lake_alerts(NOW), &["its last lines are missing"]);
}

#[test]
fn batches_that_bronze_cannot_take_get_no_receipt_and_still_correct_the_forecast() {
    for spoil in [cut, |path: &std::path::Path| std::fs::remove_file(path).unwrap()] {
        let farm = Farm::used().without_copies();
        spoil(&farm.last_commit(Reading::TABLE));
        let mut queue = delivery(USED_UNTIL..NOW);
        farm.try_run(NOW, &mut queue);
        assert_eq!((queue.receipted, farm.curves()), (Vec::new(), undisturbed()));
    }
}

#[test]
fn a_side_table_that_is_damaged_holds_up_only_the_receipts_that_need_it() {
    let farm = Farm::used().without_copies();
    [Gap::TABLE, Rejected::TABLE, Run::TABLE].into_iter().for_each(|def| cut(&farm.last_commit(def)));
    let mut queue = TestQueue::of(&[batches(0..5), batches(USED_UNTIL..NOW)].concat());
    let report = farm.try_run(NOW, &mut queue);
    assert_eq!(queue.receipted, Vec::from_iter(batches(USED_UNTIL..NOW).into_iter().map(|batch| batch.id)));
    assert_has(&report.problems.join("\n"), &["bronze/gaps", "ops/runs"]);
    assert_eq!(farm.curves(), undisturbed());
}

#[test]
fn a_batch_that_a_bad_file_may_hold_waits_while_the_others_land() {
    let farm = Farm::used();
    let file = farm.data_files(Reading::TABLE).pop().unwrap();
    let (farm, live) = (farm.denying(&file), batches(USED_UNTIL..NOW));
    let mut queue = TestQueue::of(&[batches(USED_UNTIL - 5..USED_UNTIL), live.clone()].concat());
    assert_eq!(farm.try_run(NOW, &mut queue).batches_landed, 2);
    assert_eq!(queue.receipted, Vec::from_iter(live.into_iter().map(|batch| batch.id)));
}

#[test]
fn a_cut_file_of_past_vintages_does_not_stop_an_export() {
    let farm = Farm::used();
    farm.data_files(Publication::TABLE).iter().for_each(|file| cut(file));
    next_run(&farm);
    assert_eq!(farm.export(NOW).unwrap().rows[0].revision, 2);
}

#[test]
fn a_changed_byte_is_damage_and_maintenance_does_not_pass_it_on() {
    let farm = Farm::used();
    let file = farm.data_files(Reading::TABLE).pop().unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[40] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    let job = farm.job(NOW);
    assert!(gatecast_jobs::maintain(&job).unwrap()[0].files_compacted > 1);
    assert_has(&job.outcome().problems.join("\n"), &[name_of(&file), "fails its checksum"]);
    assert!(farm.data_files(Reading::TABLE).contains(&file));
    assert_has(&farm.lake_alerts(NOW), &[name_of(&file), "gatecast repair"]);
}

#[test]
fn a_table_that_has_lost_its_whole_log_is_not_made_anew_over_its_files() {
    let farm = Farm::used().without_copies();
    let rows = farm.rows::<Weather>().len();
    std::fs::remove_dir_all(farm.path_of(Weather::TABLE).join("_delta_log")).unwrap();
    assert_has(&next_run(&farm).problems.join("\n"), &["bronze/nwp/_delta_log is damaged"]);
    farm.repair(NOW, false);
    assert_eq!(farm.rows::<Weather>().len(), rows);
    farm.run(NOW + 5, &[]);
}

#[test]
fn a_batch_that_is_split_after_it_landed_lands_once_in_either_order() {
    let whole = hill(0, 900.0, 800.0);
    let part = |index: usize| {
        let mut part = Batch { points: vec![whole.points[index].clone()], ..whole.clone() };
        part.id.sequence += 1 + index as i64;
        part
    };
    let deliveries = [
        vec![vec![whole.clone()], vec![part(0), part(1)]],
        vec![vec![part(1)], vec![whole.clone()], vec![part(0)]],
        vec![vec![part(0), whole.clone(), part(1)]],
    ];
    for runs in deliveries {
        let farm = Farm::new();
        for batches in runs {
            let mut queue = TestQueue::of(&batches);
            farm.try_run(5, &mut queue);
            assert_eq!(queue.receipted.len(), batches.len());
        }
        let mut values = Vec::from_iter(farm.rows::<Reading>().iter().map(|row| row.mean.unwrap()));
        values.sort_by(f64::total_cmp);
        assert_eq!(values, [800.0, 900.0]);
    }
}
