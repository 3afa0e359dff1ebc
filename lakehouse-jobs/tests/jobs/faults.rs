//! Whatever storage, the broker and other runs do, the tables end as an undisturbed run leaves them.
//!
//! `GATECAST_FAULT_SEEDS=0..1000` runs more schedules. A seed fixes the deliveries and the stream of
//! faults; which call meets which fault also depends on how threads interleave.

use std::sync::{Arc, Mutex};

use chrono::TimeDelta;
use gatecast_jobs::clock::Clock;
use gatecast_jobs::lake::{Filter, Lake, Row};
use gatecast_jobs::tables::{self, Actual, Reading, Rejected, SiteOutput, Telemetry};
use gatecast_jobs::{Config, Job, Trigger};
use gatecast_wire::{Batch, BatchId};
use object_store::ObjectStore;
use object_store::memory::InMemory;
use rand::prelude::*;

use crate::support::faulty_store::FaultyStore;
use crate::support::*;

const WINDOWS: i64 = 16;
const WINDOW_MINUTES: i64 = 10;
const END: i64 = WINDOWS * WINDOW_MINUTES;
const ROUNDS: i64 = 5;

/// Ten-minute windows, so that they straddle periods. One meter sticks, one spikes, and one window is missing.
fn plant() -> Vec<Batch> {
    let windows = (0..WINDOWS).flat_map(|window| {
        let (minute, wave) = (window * WINDOW_MINUTES, 700.0 + (window * 37 % 11) as f64 * 50.0);
        let h1_kw = if (3..13).contains(&window) { 800.0 } else { wave };
        let dale = batch_of(
            "dale",
            minute,
            vec![point("dale", "power_kw", 2.0 * wave), point("dale", "wind_speed_ms", 8.0)],
        );
        [Some(hill(minute, h1_kw, if window == 5 { 9e6 } else { wave })), (window != 9).then_some(dale)]
    });
    windows
        .flatten()
        .map(|batch| Batch { window_end: batch.window_start + TimeDelta::minutes(WINDOW_MINUTES), ..batch })
        .collect()
}

fn contents(lake: &Lake) -> Vec<String> {
    fn lines<R: Row + std::fmt::Debug>(lake: &Lake, blank: impl Fn(&mut R)) -> Vec<String> {
        let mut rows = lake.table::<R>().unwrap().read(&Filter::ALL).unwrap();
        rows.iter_mut().for_each(blank);
        rows.iter().map(|row| format!("{row:?}")).collect()
    }
    lake.refresh();
    let mut all = [
        lines::<Reading>(lake, |row| row.landed_at = at(0)),
        lines::<Telemetry>(lake, |row| row.landed_at = at(0)),
        lines::<SiteOutput>(lake, |_| {}),
        lines::<Actual>(lake, |_| {}),
        lines::<Rejected>(lake, |_| {}),
    ]
    .concat();
    all.sort();
    all
}

struct World<'a> {
    config: &'a Config,
    store: Arc<dyn ObjectStore>,
}

impl World<'_> {
    /// A new process's view of the lake.
    fn lake(&self, seed: u64, write_failures: f64) -> Lake {
        let (inner, random) = (self.store.clone(), Mutex::new(StdRng::seed_from_u64(seed)));
        let store = FaultyStore {
            inner,
            random,
            write_failures,
            read_failures: write_failures / 10.0,
            stall: None,
            denied: None,
        };
        self.config.open_lake().unwrap().wrap_store(|_| Arc::new(store))
    }

    fn run(&self, lake: &Lake, minute: i64, batches: &[Batch], trigger: Trigger) -> (Vec<BatchId>, bool) {
        let mut queue = TestQueue::of(batches);
        let report = gatecast_jobs::run(
            &Job::new(self.config, lake, Clock::replaying(at(minute))),
            Some(&mut queue),
            trigger,
        );
        (queue.receipted, report.is_ok_and(|report| report.problems.is_empty()))
    }

    /// Returns how many runs met a fault.
    fn suffer(&self, seed: u64) -> usize {
        let mut random = StdRng::seed_from_u64(seed);
        let mut spool = plant();
        let mut failed_runs = 0;
        for round in 1..=ROUNDS {
            let minute = END * round / ROUNDS;
            let racers: Vec<_> = (0..random.random_range(1..=2))
                .map(|_| {
                    let closed = spool.iter().filter(|batch| batch.window_end <= at(minute));
                    let copies =
                        |batch: &Batch| vec![batch.clone(); *[0, 1, 1, 2].choose(&mut random).unwrap()];
                    let mut delivered: Vec<_> = closed.flat_map(copies).collect();
                    delivered.shuffle(&mut random);
                    let trigger = if random.random_bool(0.2) { Trigger::Once } else { Trigger::AvailableNow };
                    (
                        self.lake(random.random(), *[0.0, 0.05, 0.2].choose(&mut random).unwrap()),
                        delivered,
                        trigger,
                    )
                })
                .collect();
            let maintainer = random.random_bool(0.1).then(|| self.lake(random.random(), 0.05));
            let outcomes: Vec<_> = std::thread::scope(|scope| {
                if let Some(lake) = &maintainer {
                    scope.spawn(|| drop(gatecast_jobs::maintain(&Job::new(self.config, lake, Clock::LIVE))));
                }
                let runs = racers.iter().map(|(lake, batches, trigger)| {
                    scope.spawn(move || self.run(lake, minute, batches, *trigger))
                });
                runs.collect::<Vec<_>>().into_iter().map(|run| run.join().unwrap()).collect()
            });
            for (receipted, was_clean) in outcomes {
                failed_runs += usize::from(!was_clean);
                // Receipts get lost too.
                spool.retain(|batch| !receipted.contains(&batch.id) || random.random_bool(0.2));
            }
        }
        let (receipted, was_clean) = self.run(&self.lake(0, 0.0), END, &spool, Trigger::AvailableNow);
        assert!(
            was_clean && spool.iter().all(|batch| receipted.contains(&batch.id)),
            "seed {seed}: the last run failed"
        );
        failed_runs
    }
}

#[test]
fn faults_at_any_step_lose_nothing_and_double_nothing() {
    let seeds = fault_seeds();
    let roomy = Farm::new();
    let cramped = Farm::with(&format!("{CONFIG}\n[run]\nmax_batches = 7\nmax_rows = 30\nmax_files = 2"));
    // The tables are in memory, and the library still looks for their folders.
    for (farm, table) in
        [&roomy, &cramped].into_iter().flat_map(|farm| tables::ALL.map(|table| (farm, table)))
    {
        std::fs::create_dir_all(farm.folder.path().join("lake").join(table.name)).unwrap();
    }

    let calm = World { config: &roomy.config, store: Arc::new(InMemory::new()) };
    calm.run(&calm.lake(0, 0.0), END, &plant(), Trigger::AvailableNow);
    let expected = contents(&calm.lake(0, 0.0));
    assert!(
        ["stuck: true", "impossible: true", "Actual"]
            .iter()
            .all(|mark| expected.iter().any(|line| line.contains(mark)))
    );

    let mut failed_runs = 0;
    for seed in seeds.clone() {
        let world = World {
            config: if seed % 4 == 3 { &cramped.config } else { &roomy.config },
            store: Arc::new(InMemory::new()),
        };
        failed_runs += world.suffer(seed);
        let found = contents(&world.lake(0, 0.0));
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((difference, found.len()), (None, expected.len()), "seed {seed}");
    }
    println!("{} schedules, in which {failed_runs} runs met a fault", seeds.count());
    assert!(failed_runs > 0);
}
