//! Backlogs, limits and racing runs.

use gatecast_jobs::clock::Clock;
use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{Forecast, Reading, Telemetry};
use gatecast_jobs::{Error, Job, Runner, Trigger};
use tokio_util::sync::CancellationToken;

use crate::support::*;

fn limited(limits: &str) -> Farm {
    Farm::with(&format!("{CONFIG}\n[run]\n{limits}"))
}

#[test]
fn a_site_back_after_three_days_is_corrected_first_and_its_backlog_fills_the_gap() {
    let farm = limited("max_batches = 200");
    let now = 3 * DAY;
    farm.import_weather(&["hill"], now - 360, 8.0);
    let mut windows = hill_windows(0..now);
    windows.reverse();
    let mut queue = TestQueue::of(&windows);

    let first = gatecast_jobs::run(&farm.job(now), Some(&mut queue), Trigger::Once).unwrap();
    assert_eq!((first.batches_landed, &*farm.latest("hill")[0].basis), (200, "corrected"));
    assert_eq!(farm.try_run(now + 5, &mut queue).batches_landed, 664);
    let actuals = farm.actuals("hill");
    assert!(actuals.len() == 288 && actuals.iter().all(|actual| (actual.coverage - 1.0).abs() < 1e-9));
    assert_eq!(farm.telemetry("h1").iter().filter(|row| row.follows_gap).count(), 1);
}

#[test]
fn under_a_table_backlog_the_forecast_goes_out_first_on_the_newest_data() {
    let farm = limited("max_files = 1");
    for day in 0..6 {
        let rows = (0..96).map(|period| {
            ("dale", day * DAY + 15 * period, day * DAY + 15 * period + 15, 2000.0 + period as f64)
        });
        farm.import(import_telemetry, 6 * DAY, &telemetry_csv(rows));
    }
    gatecast_jobs::run(&farm.job(6 * DAY), None, Trigger::Once).unwrap();
    assert_eq!(farm.latest("dale")[0].telemetry_through, Some(at(6 * DAY)));
    assert_eq!(farm.telemetry("dale").len(), 2 * 96, "the last day, and one micro-batch of the backlog");

    let version = farm.lake.snapshot(Telemetry::TABLE).unwrap().version();
    farm.run(6 * DAY, &[]);
    assert_eq!(farm.telemetry("dale").len(), 6 * 96);
    assert_eq!(
        farm.lake.snapshot(Telemetry::TABLE).unwrap().version(),
        version + 5,
        "one commit for each file left"
    );
}

#[test]
fn live_data_behind_a_long_queue_is_published_by_the_same_run() {
    let farm = limited("max_batches = 10");
    farm.run(180, &hill_windows(0..180));
    assert_eq!(farm.latest("hill")[0].telemetry_through, Some(at(180)));
}

#[test]
fn racing_runs_land_each_batch_once() {
    let farm = Farm::new();
    let windows = hill_windows(0..60);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                let lake = farm.config.open_lake().unwrap();
                let job = Job::new(&farm.config, &lake, Clock::replaying(at(60)));
                gatecast_jobs::run(&job, Some(&mut TestQueue::of(&windows)), Trigger::AvailableNow).unwrap()
            });
        }
    });
    assert_eq!(
        [farm.rows::<Reading>().len(), farm.rows::<Telemetry>().len(), farm.actuals("hill").len()],
        [24, 24, 4]
    );
}

#[test]
fn a_run_started_while_one_is_going_says_why_it_stopped() {
    let farm = Farm::new();
    let stop = CancellationToken::new();
    let schedule = |trigger| Runner {
        config: &farm.config,
        lake: &farm.lake,
        clock: Clock::LIVE,
        trigger,
        skip_change_commits: false,
        stop: stop.clone(),
    };
    let mut second = None;
    let first = schedule(Trigger::Continuous).follow(|_| {
        second = Some(schedule(Trigger::AvailableNow).follow(|_| {}));
        stop.cancel();
    });
    assert!(first.is_ok() && matches!(second, Some(Err(Error::AnotherRun))));
}

#[test]
fn the_every_trigger_runs_again_and_again_until_it_is_stopped() {
    let farm = Farm::new();
    let stop = CancellationToken::new();
    let trigger = "every=1s".parse().unwrap();
    let mut issues = Vec::new();
    let schedule = Runner {
        config: &farm.config,
        lake: &farm.lake,
        clock: Clock::replaying(at(0)),
        trigger,
        skip_change_commits: false,
        stop: stop.clone(),
    };
    let followed = schedule.follow(|report| {
        issues.extend(report.unwrap().issued_at);
        if issues.len() == 3 {
            stop.cancel();
        }
    });
    followed.unwrap();
    assert!(issues.windows(2).all(|pair| pair[0].timestamp() < pair[1].timestamp()), "{issues:?}");
    assert!(issues.iter().all(|issue| farm.rows::<Forecast>().iter().any(|row| row.issued_at == *issue)));
}
