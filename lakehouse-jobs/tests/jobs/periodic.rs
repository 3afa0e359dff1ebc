//! The record of the jobs that `start` schedules.

use std::time::{Duration, Instant};

use gatecast_jobs::clock::Clock;
use gatecast_jobs::tables::JobState;
use gatecast_jobs::{Job, Periodic};
use tokio_util::sync::CancellationToken;

use crate::support::*;

#[test]
fn the_end_of_a_try_is_recorded_once_the_storage_is_back() {
    let (farm, stop) = (Farm::new(), CancellationToken::new());
    let table = farm.table_folder::<JobState>();
    let (away, (broken, is_broken)) = (table.with_extension("away"), std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        let _stop_on_exit = stop.clone().drop_guard();
        scope.spawn(|| {
            let lake = farm.lake.view();
            Periodic::Maintain.follow(
                &Job::new(&farm.config, &lake, Clock::LIVE).stopped_by(stop.clone()),
                || {
                    std::fs::rename(&table, &away).unwrap();
                    std::fs::write(&table, "").unwrap();
                    broken.send(()).unwrap();
                    Vec::new()
                },
            );
        });
        is_broken.recv().unwrap();
        std::thread::sleep(Duration::from_secs(1));
        std::fs::remove_file(&table).unwrap();
        std::fs::rename(&away, &table).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while &*farm.rows::<JobState>()[0].outcome != "ok" {
            assert!(Instant::now() < deadline);
            std::thread::sleep(Duration::from_millis(100));
        }
    });
}
