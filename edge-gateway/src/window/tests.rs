use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

const NOON: Micros = 1_401_624_000 * SECOND;
const LEASE_SECONDS: Micros = 40;

/// One device with a power and a direction, on a clock that the test moves.
struct Bench {
    windows: Windows,
    now: Now,
    sync: TimeSync,
}

impl Bench {
    fn starting(wall: Micros, closed_through: Option<Micros>) -> Self {
        let name = |signal: &str| PointName { asset_id: "T1".into(), signal: signal.into() };
        let names = [name("power_kw"), name("wind_direction_deg")].into();
        let now = Now { wall, steady: 0 };
        let windows =
            Windows::new(300 * SECOND, names, [(0..2, LEASE_SECONDS * SECOND)], closed_through, now);
        Self { windows, now, sync: TimeSync::Unknown }
    }

    fn new() -> Self {
        Self::starting(NOON, None)
    }

    fn set(&mut self, point: usize, reading: Reading) {
        self.windows.set(point, reading, self.now.steady);
        self.windows.prove(0, self.now.steady);
    }

    fn pass_in_silence(&mut self, seconds: Micros) {
        self.now = Now { wall: self.now.wall + seconds * SECOND, steady: self.now.steady + seconds * SECOND };
        self.windows.roll(self.now, || self.sync);
    }

    fn pass(&mut self, seconds: Micros) {
        for _ in 0..seconds {
            self.pass_in_silence(1);
            self.windows.prove(0, self.now.steady);
        }
    }

    fn jump(&mut self, seconds: Micros) {
        self.now.wall += seconds * SECOND;
        self.windows.roll(self.now, || self.sync);
    }

    fn closed(&mut self, point: usize) -> Vec<Point> {
        self.windows.take_closed().into_iter().map(|window| window.points[point].clone()).collect()
    }

    /// Each closed window's start, in seconds from noon, and whether it is doubtful.
    fn times(&mut self) -> Vec<(Micros, bool)> {
        let seconds = |window: &Closed| (window.start.timestamp_micros() - NOON) / SECOND;
        self.windows.take_closed().iter().map(|window| (seconds(window), window.clock_doubtful)).collect()
    }
}

#[test]
fn ten_late_changes_do_not_outweigh_a_long_steady_value() {
    let mut bench = Bench::new();
    bench.set(0, Ok(1000.0));
    bench.pass(290);
    for change in 0..10 {
        bench.set(0, Ok(f64::from(change % 2)));
        bench.pass(1);
    }
    let point = &bench.closed(0)[0];
    assert!((point.mean.unwrap() - 966.683).abs() < 0.001, "{point:?}");
    assert_eq!((point.min, point.max, point.last), (Some(0.0), Some(1000.0), Some(1.0)));
    assert_eq!((point.coverage, point.quality), (1.0, Quality::Good));
}

#[test]
fn a_value_holds_across_windows_only_while_the_link_is_proven() {
    let mut bench = Bench::new();
    bench.set(0, Ok(500.0));
    bench.pass(360);
    bench.pass_in_silence(20);
    bench.windows.lose(0, bench.now.steady);
    bench.pass_in_silence(520);
    let seen: Vec<_> =
        bench.closed(0).iter().map(|point| (point.mean, point.coverage, point.quality)).collect();
    assert_eq!(
        seen,
        [
            (Some(500.0), 1.0, Quality::Good),
            (Some(500.0), 0.2, Quality::CommLost),
            (None, 0.0, Quality::CommLost)
        ]
    );
}

#[test]
fn a_frozen_process_does_not_stretch_its_last_value() {
    let mut bench = Bench::new();
    bench.set(0, Ok(500.0));
    bench.pass(30);
    bench.pass_in_silence(86_370);
    bench.pass(300);
    let closed = bench.windows.take_closed();
    assert_eq!(closed.iter().map(|window| window.points[0].coverage).collect::<Vec<_>>(), [0.1, 0.0]);
    let span = Some((datetime(NOON + 300 * SECOND), datetime(NOON + 86_400 * SECOND)));
    assert_eq!(closed[1].gaps, [Gap { cause: GapCause::NotRunning, sequences: None, span }]);
}

#[test]
fn directions_either_side_of_north_average_to_north() {
    let mut bench = Bench::new();
    for degrees in [350.0, 10.0, 90.0, 270.0, -90.0, -90.0] {
        bench.set(1, Ok(degrees));
        bench.pass(150);
    }
    assert_eq!(
        bench.closed(1).iter().map(|point| point.mean).collect::<Vec<_>>(),
        [Some(0.0), None, Some(270.0)]
    );
}

#[test]
fn a_value_replaced_on_the_boundary_stays_out_of_the_next_window() {
    let mut bench = Bench::new();
    for value in [900.0, 100.0] {
        bench.set(0, Ok(value));
        bench.pass(300);
    }
    assert_eq!(bench.closed(0)[1].max, Some(100.0));
}

#[test]
fn what_is_not_a_number_is_flagged_and_never_averaged() {
    let mut bench = Bench::new();
    for value in [10.0, f64::NAN, f64::INFINITY, 3e38] {
        bench.set(0, Ok(value));
        bench.pass(75);
    }
    let point = &bench.closed(0)[0];
    assert_eq!((point.mean, point.coverage, point.quality), (Some(10.0), 0.25, Quality::NotANumber));
}

#[test]
fn a_start_in_mid_window_is_aligned_and_reports_the_downtime() {
    let mut bench = Bench::starting(NOON + 200 * SECOND, Some(NOON - 600 * SECOND));
    bench.set(0, Ok(1.0));
    bench.pass(100);
    let window = &bench.windows.take_closed()[0];
    assert_eq!((window.start, window.points[0].quality), (datetime(NOON), Quality::NoData));
    assert!((window.points[0].coverage - 1.0 / 3.0).abs() < 1e-9);
    assert_eq!(window.gaps[0].span, Some((datetime(NOON - 600 * SECOND), datetime(NOON))));
}

#[test]
fn a_boot_in_the_past_is_doubtful_until_the_clock_jumps() {
    let mut bench = Bench::starting(NOON - 3600 * SECOND, Some(NOON));
    bench.set(0, Ok(1.0));
    bench.pass(400);
    bench.jump(10_400);
    bench.pass(600);
    assert_eq!(bench.times(), [(-3600, true), (-3300, true), (7200, false), (7500, false)]);
}

#[test]
fn windows_are_doubtful_while_the_time_service_waits() {
    let mut bench = Bench::new();
    for sync in [TimeSync::Awaited, TimeSync::Confirmed] {
        bench.sync = sync;
        bench.pass(300);
    }
    assert_eq!(bench.times(), [(0, true), (300, false)]);
}

#[test]
fn after_a_jump_back_repeated_times_are_doubtful_unless_confirmed() {
    for (sync, repeat_is_doubtful) in [(TimeSync::Unknown, true), (TimeSync::Confirmed, false)] {
        let mut bench = Bench::new();
        bench.pass(400);
        bench.sync = sync;
        bench.jump(-400);
        bench.pass(600);
        assert_eq!(bench.times(), [(0, false), (300, true), (0, repeat_is_doubtful), (300, false)]);
    }
}

#[test]
fn a_small_step_of_the_clock_costs_nothing() {
    for step in [-5, 5] {
        let mut bench = Bench::new();
        bench.set(0, Ok(7.0));
        bench.pass(100);
        bench.jump(step);
        bench.pass(200 - step);
        let window = &bench.windows.take_closed()[0];
        assert_eq!(
            (window.clock_doubtful, window.points[0].coverage, window.points[0].mean),
            (false, 1.0, Some(7.0))
        );
    }
}

#[test]
fn windows_conserve_the_energy_of_any_series() {
    let mut rng = StdRng::seed_from_u64(5);
    let mut bench = Bench::new();
    let mut served = 0.0;
    for _ in 0..500 {
        let (power, seconds) = (rng.random_range(-50.0..2000.0), rng.random_range(0..200));
        let usable = rng.random_bool(0.9);
        bench.set(0, if usable { Ok(power) } else { Err(Quality::Bad) });
        bench.pass(seconds);
        served += if usable { power * seconds as f64 } else { 0.0 };
    }
    bench.set(0, Err(Quality::Bad));
    bench.pass(300);
    let recorded: f64 =
        bench.closed(0).iter().map(|point| point.mean.unwrap_or(0.0) * point.coverage * 300.0).sum();
    assert!((recorded / served - 1.0).abs() < 1e-12, "{recorded} against {served}");
}
