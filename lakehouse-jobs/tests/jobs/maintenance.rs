//! Compaction, vacuum, log cleanup and retention.

use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::{Filter, Row};
use gatecast_jobs::tables::{Forecast, LatestForecast, Reading, SiteOutput, Telemetry};

use crate::support::*;

fn files_on_disk<R: Row>(farm: &Farm, folder: &str, ending: &str) -> usize {
    let entries = std::fs::read_dir(farm.table_folder::<R>().join(folder)).unwrap();
    entries.filter(|entry| entry.as_ref().unwrap().path().to_string_lossy().ends_with(ending)).count()
}

fn after_runs(count: i64) -> Farm {
    let farm = Farm::new();
    (1..=count).for_each(|run| drop(farm.run(5 * run, &hill_windows(5 * run - 5..5 * run))));
    farm
}

#[test]
fn rows_are_the_same_across_a_checkpoint_a_compaction_a_vacuum_and_a_log_cleanup() {
    let farm = after_runs(12);
    assert_eq!(files_on_disk::<Reading>(&farm, "_delta_log", ".checkpoint.parquet"), 1);
    assert!(farm.lake.snapshot(SiteOutput::TABLE).unwrap().file_count() <= 3, "runs merge their small files");
    let contents = || {
        (
            farm.rows::<Reading>().len(),
            farm.rows::<Forecast>().len(),
            farm.telemetry("h1"),
            farm.actuals("hill"),
        )
    };
    let before = contents();
    std::fs::write(farm.table_folder::<Reading>().join("orphan.parquet"), "left by a crash").unwrap();

    maintain_in(&farm, 3);
    assert_eq!(contents(), before);
    assert_eq!(
        [
            files_on_disk::<Reading>(&farm, "", ".parquet"),
            files_on_disk::<LatestForecast>(&farm, "", ".parquet")
        ],
        [1, 1]
    );
    assert_eq!(files_on_disk::<LatestForecast>(&farm, "_delta_log", ".json"), 1);

    let report = farm.run(65, &hill_windows(0..65));
    assert_eq!((report.batches_landed, report.rows_written["silver/telemetry"]), (1, 2));
}

#[test]
fn a_reader_keeps_its_snapshot_through_maintenance() {
    let farm = after_runs(3);
    let reader = farm.config.open_lake().unwrap().read_only();
    let snapshot = reader.table::<Reading>().unwrap();
    assert_eq!(maintain_in(&farm, 0)[0].files_compacted, 3);
    assert_eq!(snapshot.read(&Filter::ALL).unwrap().len(), 6);
}

#[test]
fn a_step_paused_for_longer_than_history_and_retention_still_finds_its_rows() {
    let farm = after_runs(1).reconfigured(
        &CONFIG.replace("[[market]]", "[lake.retention]\n\"bronze/telemetry\" = \"7d\"\n[[market]]"),
    );
    for period in 0..3 {
        farm.import(
            import_telemetry,
            60,
            &telemetry_csv([("dale", 15 * period, 15 * period + 15, 100.0 * period as f64)]),
        );
    }
    assert_eq!(maintain_in(&farm, 3650)[0].rows_expired, 0);
    farm.run(60, &[]);
    assert_eq!(farm.actuals("dale").len(), 3);

    assert_eq!(maintain_in(&farm, 3650)[0].rows_expired, 5);
    farm.run(65, &[]);
    assert_eq!((farm.rows::<Reading>().len(), farm.actuals("dale").len()), (0, 3));
    let refused = farm.rebuild(70, Telemetry::TABLE, 0).unwrap_err();
    assert!(refused.to_string().contains("bronze/telemetry keeps nothing from before"));
}
