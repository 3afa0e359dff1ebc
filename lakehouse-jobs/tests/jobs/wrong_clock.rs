//! Forecasts that were stamped by a clock that was ahead.

use chrono::TimeDelta;
use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::lake::Row;
use gatecast_jobs::status::status;
use gatecast_jobs::tables::{LatestForecast, Publication};
use gatecast_jobs::vintages::Publications;
use gatecast_jobs::{Job, Trigger};

use crate::support::*;

#[test]
fn a_forecast_from_the_future_is_stale_with_the_cause_until_the_next_run() {
    let farm = Farm::new();
    farm.run(DAY, &[]);
    let stale = |minute| {
        let status = status(&farm.job(minute)).unwrap();
        let alert = status.alerts.into_iter().find(|alert| alert.name == "forecast_stale");
        (alert.map(|alert| alert.message), status.sites[0].forecast_age_seconds)
    };
    let (message, age) = stale(0);
    assert_has(&message.unwrap(), &["2026-06-02T00:00:00Z", "1 d 0 h from now", "wrong clock"]);
    assert_eq!(age, None);
    assert_eq!(stale(DAY - 1), (None, Some(0)), "clocks may differ a little");
    farm.run(5, &[]);
    assert_eq!(stale(5).0, None);
}

#[test]
fn it_does_not_come_into_force_when_its_time_comes() {
    let (farm, tomorrow) = (Farm::new(), wall_time() + TimeDelta::days(1));
    let run =
        |clock| gatecast_jobs::run(&Job::new(&farm.config, &farm.lake, clock), None, Trigger::Once).unwrap();
    run(Clock::replaying(tomorrow));
    // As a live run with that clock would have recorded it.
    let mut wrong = farm.rows::<Publication>().remove(0);
    wrong.replayed = false;
    replace_rows(&farm, &[wrong.clone()]);
    run(Clock::LIVE);
    assert_eq!(farm.rows::<LatestForecast>()[0].produced_at.date_naive(), wall_time().date_naive());

    let mut vintages = farm.rows::<Publication>();
    vintages.sort_by_key(|one| one.produced_at);
    assert_eq!(Vec::from_iter(vintages.iter().map(|one| one.clock_doubtful)), [None, Some(true)]);
    // The true run of that moment, a day later.
    let right = &mut vintages[0];
    (right.issued_at, right.stale_after) = (tomorrow - TimeDelta::minutes(2), wrong.stale_after);
    replace_rows(&farm, &vintages);
    let standing = Publications::read(&farm.lake).unwrap().at(tomorrow + TimeDelta::minutes(1)).cloned();
    assert_eq!(standing.unwrap().run_id, vintages[0].run_id);
}

/// Commits the rows in place of the table's, as another writer would.
fn replace_rows(farm: &Farm, rows: &[Publication]) {
    let (folder, batch) = (farm.table_folder::<Publication>(), Publication::TABLE.batch(rows).unwrap());
    let version = farm.lake.snapshot(Publication::TABLE).unwrap().version() + 1;
    let path = folder.join(format!("edited-{version}.parquet"));
    let file = std::fs::File::create(&path).unwrap();
    let mut writer = deltalake::parquet::arrow::ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
    let name = used_lake::name_of;
    let old = farm
        .data_files(Publication::TABLE)
        .into_iter()
        .map(|old| serde_json::json!({"remove": {"path": name(&old)}}));
    let new = serde_json::json!({"add": {"path": name(&path), "size": path.metadata().unwrap().len()}});
    let lines: Vec<_> = old.chain([new]).map(|action| action.to_string()).collect();
    std::fs::write(folder.join(format!("_delta_log/{version:020}.json")), lines.join("\n")).unwrap();
    farm.lake.refresh();
}
