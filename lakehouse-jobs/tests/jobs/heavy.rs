//! Plan, work and commit, with units repeated and lost, and runs in between.

use gatecast_jobs::Error;
use gatecast_jobs::heavy::{self, Done, Plan, PlanError, Task};
use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{self, Actual, Model, SiteOutput, Telemetry};

use crate::support::*;

fn work(farm: &Farm, plan: &Plan, unit: usize) -> Done {
    heavy::work(&farm.job(0), plan, unit, &|| {}).unwrap()
}

fn versions(farm: &Farm) -> Vec<u64> {
    farm.lake.refresh();
    tables::ALL.iter().map(|def| farm.lake.snapshot(def).unwrap().version()).collect()
}

fn rebuild_from(minute: i64) -> Task {
    Task::Rebuild { table: Telemetry::TABLE.name.into(), from: at(minute) }
}

fn fed(config: &str) -> Farm {
    let farm = Farm::with(config);
    farm.import(
        import_telemetry,
        0,
        &telemetry_csv((0..12).map(|i| ("dale", 10 * i, 10 * i + 10, 900.0 + i as f64))),
    );
    farm.run(120, &[hill_windows(0..60), hill_windows(70..120)].concat());
    farm
}

#[test]
fn runs_that_go_on_during_a_rebuild_lose_nothing_and_repeated_units_double_nothing() {
    let meanwhile = |farm: &Farm| {
        farm.run(135, &[hill_windows(60..70), hill_windows(120..135)].concat());
        farm.import(import_telemetry, 136, &telemetry_csv([("dale", 100, 110, 77.0)]));
        farm.run(140, &[]);
    };
    let contents = |farm: &Farm| {
        let mut silver = [farm.telemetry("h1"), farm.telemetry("dale")].concat();
        silver.iter_mut().for_each(|row| row.landed_at = at(0));
        let mut totals = farm.rows::<SiteOutput>();
        totals.retain(|row| row.power_mw.is_some());
        totals.sort_by_key(|row| (row.site_id.clone(), row.interval_start));
        (silver, totals, farm.actuals("hill"), farm.actuals("dale"))
    };
    let calm = fed(CONFIG);
    meanwhile(&calm);

    for from_minute in [0, 65, 115] {
        let farm = fed(CONFIG);
        let plan = heavy::plan(&farm.job(120), rebuild_from(from_minute), Some(1)).unwrap();
        let (early, _lost) = (work(&farm, &plan, 1), work(&farm, &plan, 0));
        meanwhile(&farm);
        maintain_in(&farm, 0);
        let results = vec![work(&farm, &plan, 1), work(&farm, &plan, 0), early];
        heavy::commit(&farm.job(140), &plan, results).unwrap();
        assert_eq!(contents(&farm), contents(&calm), "from minute {from_minute}");
    }
}

#[test]
fn a_job_commits_once_a_table_and_nothing_until_every_unit_is_done() {
    let farm = fed(&CONFIG.replace("capacity_mw = 4.0", "capacity_mw = 0.4")).reconfigured(CONFIG);
    let (plan, before) = (heavy::plan(&farm.job(120), rebuild_from(0), Some(1)).unwrap(), versions(&farm));
    let refusal =
        heavy::commit(&farm.job(120), &plan, vec![work(&farm, &plan, 0), work(&farm, &plan, 0)]).unwrap_err();
    assert!(refusal.to_string().contains("no result for site dale"), "{refusal}");
    assert_eq!((versions(&farm), farm.rows::<Actual>().len()), (before.clone(), 0));

    heavy::commit(&farm.job(120), &plan, vec![work(&farm, &plan, 0), work(&farm, &plan, 1)]).unwrap();
    assert_eq!(farm.rows::<Actual>().len(), 16);
    for (def, (before, after)) in tables::ALL.iter().zip(before.into_iter().zip(versions(&farm))) {
        let commit =
            |version| farm.folder.path().join(format!("lake/{}/_delta_log/{version:020}.json", def.name));
        let adds_rows =
            |version: &u64| std::fs::read_to_string(commit(*version)).unwrap().contains("\"add\"");
        let is_rebuilt = [Telemetry::TABLE, SiteOutput::TABLE, Actual::TABLE].contains(def);
        assert_eq!((before + 1..=after).filter(adds_rows).count(), usize::from(is_rebuilt), "{}", def.name);
    }
}

#[test]
fn a_unit_that_fails_names_its_site_and_the_cause() {
    let farm = fed(CONFIG);
    let plan = heavy::plan(&farm.job(120), Task::Train, Some(1)).unwrap();
    for entry in std::fs::read_dir(farm.table_folder::<SiteOutput>()).unwrap() {
        std::fs::write(entry.unwrap().path(), "cut").ok();
    }
    let failure = heavy::work(&farm.job(120), &plan, 1, &|| {}).unwrap_err().to_string();
    assert!(failure.starts_with("site dale: silver/site_output"), "{failure}");
    assert_eq!(farm.rows::<Model>(), []);
}

#[test]
fn of_two_trainings_that_overlap_only_the_first_to_commit_counts() {
    let farm = Farm::new();
    let rows = (0..72).map(|hour| ("dale", 60 * hour, 60 * hour + 60, 500.0 + 90.0 * (hour % 17) as f64));
    farm.import(import_telemetry, 0, &telemetry_csv(rows));
    let job = || farm.job(3 * DAY);
    let [slow, quick] = [(); 2].map(|()| heavy::plan(&job(), Task::Train, None).unwrap());
    let results = |plan: &Plan| (0..plan.unit_count()).map(|unit| work(&farm, plan, unit)).collect();
    heavy::commit(&job(), &quick, results(&quick)).unwrap();
    let refusal = heavy::commit(&job(), &slow, results(&slow)).unwrap_err();
    assert!(matches!(refusal, Error::Plan(PlanError::TrainedMeanwhile)), "{refusal}");
    assert_eq!(farm.rows::<Model>().len(), 1);
}

#[test]
fn a_row_across_the_start_of_a_rebuild_keeps_all_its_time_when_it_is_corrected_meanwhile() {
    let farm = Farm::new();
    farm.import(
        import_telemetry,
        300,
        &telemetry_csv([("dale", 150, 210, 800.0), ("dale", 210, 270, 900.0)]),
    );
    farm.run(300, &[]);
    let plan = heavy::plan(&farm.job(300), rebuild_from(217), None).unwrap();
    let done = work(&farm, &plan, 0);
    farm.import(import_telemetry, 301, &telemetry_csv([("dale", 220, 230, 500.0)]));
    farm.run(305, &[]);
    let before = (farm.telemetry("dale"), farm.actuals("dale"));
    heavy::commit(&farm.job(305), &plan, vec![done]).unwrap();
    assert_eq!((farm.telemetry("dale"), farm.actuals("dale")), before);
}

#[test]
fn old_and_new_periods_meet_after_a_change_of_period_in_a_half_hour_zone() {
    let config = |minutes| CONFIG.replace("Europe/Berlin", "Asia/Kolkata").replace("= 15", minutes);
    for (old, new) in [("= 60", "= 15"), ("= 15", "= 60")] {
        let farm = fed(&config(old)).reconfigured(&config(new));
        farm.rebuild(120, Actual::TABLE, 97).unwrap();
        let rows = farm.actuals("dale");
        assert!(rows.windows(2).all(|pair| pair[0].delivery_end == pair[1].delivery_start), "{rows:#?}");
    }
}
