//! Exports: revisions, closed periods and staleness.

use gatecast_jobs::Error;
use gatecast_jobs::schedule::{Quantile, Request, Schedule, ScheduleError, export};
use gatecast_jobs::tables::{PortfolioForecast, Scheduled};

use crate::support::*;

/// When 2 June begins in Berlin.
const SECOND: i64 = 22 * 60;

fn try_export(farm: &Farm, minute: i64, day: &str, force: bool) -> Result<Schedule, Error> {
    let (portfolio, day, quantile) =
        (&farm.config.portfolios()[0], day.parse().unwrap(), "q50".parse().unwrap());
    let request = Request { portfolio, day, quantile, format: "csv", force, dry_run: false };
    export(&farm.job(minute), &request, |_| Ok(())).map(|(schedule, ())| schedule)
}

fn forecast_at(farm: &Farm, minute: i64, wind_ms: f64) {
    farm.import_weather(&["hill", "dale"], minute, wind_ms);
    farm.run(minute, &[]);
}

#[test]
fn a_later_revision_changes_only_the_periods_that_are_still_open() {
    let farm = Farm::with(&traded());
    forecast_at(&farm, 540, 7.0);
    let first = try_export(&farm, 540, "2026-06-02", false).unwrap().rows;
    let forecast = farm.rows::<PortfolioForecast>();
    assert_eq!((first.len(), first[0].delivery_start, first[0].revision), (96, at(SECOND), 1));
    for row in &first {
        let q50_mw = forecast.iter().find(|one| one.delivery_start == row.delivery_start).unwrap().q50_mw;
        assert_eq!(row.power_mw, format!("{q50_mw:.1}").parse::<f64>().unwrap());
    }

    // At 06:00 the gate of the period from 06:30 closes: that is period 27.
    forecast_at(&farm, SECOND + 360, 11.0);
    let second = try_export(&farm, SECOND + 360, "2026-06-02", false).unwrap().rows;
    for (old, new) in first.iter().zip(&second) {
        assert_eq!(new.revision, 2);
        match new.period_number {
            ..=27 => assert_eq!(
                (new.power_mw, &*new.source, new.produced_at),
                (old.power_mw, "kept", old.produced_at)
            ),
            _ => assert!(new.power_mw > old.power_mw + 1.0 && &*new.source == "forecast", "{new:?}"),
        }
    }
    assert_eq!(farm.rows::<Scheduled>().len(), 2 * 96);
}

#[test]
fn a_first_export_during_the_day_says_where_its_closed_periods_come_from() {
    let farm = Farm::with(&traded());
    forecast_at(&farm, 62, 7.0);
    forecast_at(&farm, 240, 11.0);
    let schedule = try_export(&farm, 240, "2026-06-01", false).unwrap();
    let sources: Vec<_> = schedule
        .rows
        .chunk_by(|a, b| a.source == b.source)
        .map(|rows| (&*rows[0].source, rows.len()))
        .collect();
    assert_eq!(sources, [("none", 15), ("at_gate", 12), ("forecast", 69)]);
    assert!(
        schedule.warnings.iter().any(|warning| warning.starts_with("15 periods closed before any forecast"))
    );
}

#[test]
fn a_stale_forecast_is_refused_unless_forced_and_one_that_falls_short_always() {
    let farm = Farm::with(&traded());
    let refusal = |minute, day, force| match try_export(&farm, minute, day, force) {
        Err(Error::Schedule(error)) => error,
        _ => panic!("it was not refused"),
    };
    assert!(matches!(refusal(540, "2026-06-02", true), ScheduleError::NoForecast(_)));
    forecast_at(&farm, 540, 7.0);
    assert!(matches!(refusal(556, "2026-06-02", false), ScheduleError::Stale(_)));
    assert!(matches!(refusal(541, "2026-06-03", true), ScheduleError::OutOfReach { number: 45, .. }));
    assert!(matches!(refusal(541, "2026-05-20", true), ScheduleError::NothingKnown(_)));
    assert_eq!(farm.rows::<Scheduled>(), []);
    assert!(
        try_export(&farm, 556, "2026-06-02", true)
            .unwrap()
            .rows
            .iter()
            .all(|row| row.forced && row.revision == 1)
    );
}

#[test]
fn exports_at_the_same_moment_get_different_revisions() {
    let farm = Farm::with(&traded());
    forecast_at(&farm, 540, 7.0);
    let revision = || try_export(&farm, 541, "2026-06-02", false).unwrap().rows[0].revision;
    let mut revisions = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(revision)).map(|thread| thread.join().unwrap())
    });
    revisions.sort_unstable();
    assert_eq!(revisions, [1, 2, 3]);
}

#[test]
fn a_forecast_of_other_members_or_periods_is_not_exported_and_a_newer_outage_is_pointed_out() {
    let mut farm = Farm::with(&traded());
    forecast_at(&farm, 540, 7.0);
    for (old, new) in [(", \"dale\"]", "]"), ("period_minutes = 15", "period_minutes = 60")] {
        farm = farm.reconfigured(&traded().replace(old, new));
        assert!(matches!(
            try_export(&farm, 541, "2026-06-02", true),
            Err(Error::Schedule(ScheduleError::NoForecast(_)))
        ));
    }
    let farm = farm.reconfigured(&traded());
    let notice = "site_id,start,end,available_mw,known_at\nhill,2026-06-02T08:00Z,2026-06-02T09:00Z,0,2026-06-01T09:01Z";
    farm.import(gatecast_jobs::import::import_outages, 541, notice);
    let warnings = try_export(&farm, 542, "2026-06-02", false).unwrap().warnings.concat();
    assert!(warnings.contains("the outage of hill is newer than the forecast"), "{warnings}");
}

#[test]
fn any_level_can_be_exported_and_is_recorded_by_name() {
    let farm = Farm::with(&traded());
    forecast_at(&farm, 540, 8.0);
    let first_period = |level: &str| {
        let (portfolio, day) = (&farm.config.portfolios()[0], "2026-06-02".parse().unwrap());
        let quantile = level.parse().unwrap();
        let request = Request { portfolio, day, quantile, format: "csv", force: false, dry_run: true };
        export(&farm.job(540), &request, |_| Ok(())).unwrap().0.rows.remove(0)
    };
    let rows = ["q01", "q25", "q37", "q50", "q83", "q95", "q99"].map(first_period);
    assert_eq!(&*rows[2].quantile, "q37");
    assert!(rows.is_sorted_by(|a, b| a.power_mw < b.power_mw), "{rows:#?}");
    assert!(rows[0].power_mw >= 0.0 && rows[6].power_mw <= 8.0);
}

#[test]
fn a_level_is_read_as_people_write_it_and_never_as_another() {
    let name = |text: &str| text.parse::<Quantile>().map(|quantile| quantile.name);
    for text in ["q07", "Q07", "q07_mw", " q-07 ", "q7", "7", "7%"] {
        assert_eq!(name(text), Ok("q07"), "{text}");
    }
    assert_eq!(name("Mean_mw"), Ok("mean"));
    // P90 is the 10% level to many in this field.
    for text in
        ["q0", "q00", "0", "q100", "100", "q300", "q2.5", "q0,5", "0.5", ".5", "-5", "p90", "q", "", "qq5"]
    {
        assert_has(&name(text).unwrap_err().to_string(), &["mean", "from q01 to q99"]);
    }
}
