//! Training, live runs and the backtest, on the sample data.

use std::collections::BTreeMap;

use gatecast_jobs::tables::{Forecast, LatestForecast, Model};

use crate::support::{Folder, assert_has, in_repository, time};

/// Three weeks into the sample data, in daylight at the solar plant.
const TRAINED_AT: &str = "2014-06-29T17:00:00Z";

fn with_samples() -> Folder {
    let folder = Folder::empty();
    for name in ["gatecast.toml", "wind-telemetry.parquet", "solar-telemetry.parquet", "nwp.parquet"] {
        folder.write(name, std::fs::read(in_repository("sample-data").join(name)).unwrap());
    }
    folder.run("import telemetry wind-telemetry.parquet solar-telemetry.parquet");
    folder.run("import nwp nwp.parquet");
    folder
}

fn by_key(rows: Vec<Forecast>) -> BTreeMap<String, Forecast> {
    let key = |row: &Forecast| format!("{} {} {}", row.site_id, row.issued_at, row.delivery_start);
    rows.into_iter().map(|row| (key(&row), row)).collect()
}

#[test]
fn live_runs_and_the_backtest_give_the_same_numbers() {
    let folder = with_samples();
    folder.run(&format!(
        "backtest --from {TRAINED_AT} --to 2014-06-29T19:00:00Z --every 25m --out out.parquet"
    ));
    let backtest = by_key(folder.parquet_rows("out.parquet"));

    folder.run(&format!("train --now {TRAINED_AT}"));
    // A new weather run becomes available at 18:00.
    for now in ["17:00", "17:25", "17:50", "18:15", "18:40"] {
        folder.run(&format!("run --now 2014-06-29T{now}:00Z"));
    }
    let live = by_key(folder.rows());

    assert!(live.keys().eq(backtest.keys()));
    for (live, backtest) in live.values().zip(backtest.values()) {
        assert!(live.model_id.starts_with(&*live.site_id) && &*live.basis == "corrected", "{live:?}");
        let mut restamped = backtest.clone();
        (restamped.produced_at, restamped.stale_after) = (live.produced_at, live.stale_after);
        (restamped.model_id, restamped.run_id) = (live.model_id.clone(), live.run_id.clone());
        assert_eq!(*live, restamped);
    }
}

#[test]
fn a_site_starts_on_physics_and_a_model_is_used_only_from_the_time_of_its_data() {
    let folder = with_samples();
    let models_at = |now: &str| {
        folder.run(&format!("run --now {now}"));
        let mut ids: Vec<_> = folder.rows::<LatestForecast>().into_iter().map(|row| row.model_id).collect();
        ids.sort();
        ids.dedup();
        ids
    };
    assert_has(&folder.run("train --now 2014-06-08T12:00:00Z"), &["keeps physical", "too little history"]);

    assert_has(&folder.run(&format!("train --now {TRAINED_AT}")), &["now uses"]);
    let mut models = folder.rows::<Model>();
    models.sort_by_key(|model| model.model_id.clone());
    assert!(models.iter().all(|model| model.trained_through == time(TRAINED_AT)));
    assert_eq!(models_at(TRAINED_AT), models.into_iter().map(|model| model.model_id).collect::<Vec<_>>());
    assert_eq!(models_at("2014-06-28T17:00:00Z"), ["physical".into()]);

    folder.run(&format!("train --now {TRAINED_AT}"));
    assert_eq!(folder.rows::<Model>().len(), 2, "the same history makes no second model");
}
