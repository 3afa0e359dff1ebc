//! Backtests of a fleet give what runs do, however their units are spread.

use std::fmt::Write as _;
use std::path::Path;

use chrono::TimeDelta;
use deltalake::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use gatecast_jobs::heavy::{self, Backtest, Task};
use gatecast_jobs::import::{import_nwp, import_telemetry};
use gatecast_jobs::lake::{Row, Text};
use gatecast_jobs::tables::{Forecast, LatestEnergy, PortfolioActual, PortfolioForecast};

use crate::support::*;

const DAYS: i64 = 14;

/// Both farms get more or less wind than is forecast, by the same error. `dale` is metered a day late.
fn fleet() -> Farm {
    let config = traded().replace("period_minutes = 15", "period_minutes = 60");
    let farm =
        Farm::with(&config.replace("longitude = 13.0\n", "longitude = 13.0\ntelemetry_delay = \"24h\"\n"));
    let forecast_ms = |hour: i64| 8.0 + 2.0 * (hour as f64 / 17.0).sin();
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for (site_id, day) in ["hill", "dale"].into_iter().flat_map(|id| (0..DAYS).map(move |day| (id, day))) {
        for hour in 24 * day..=24 * day + 60 {
            let [init, valid] = [day * DAY, 60 * hour].map(|minute| at(minute).to_rfc3339());
            writeln!(weather, "{site_id},test,{init},{init},{valid},{}", forecast_ms(hour)).unwrap();
        }
    }
    farm.import(import_nwp, 0, &weather);
    let rows = (0..24 * DAYS).flat_map(|hour| {
        let error_ms = (hour as f64 / 2.9).sin() + (hour as f64 / 6.1).sin();
        let kw = 4000.0 / (1.0 + (0.7 * (8.5 - forecast_ms(hour) - error_ms)).exp());
        ["hill", "dale"].map(|id| (id, 60 * hour, 60 * hour + 60, kw))
    });
    farm.import(import_telemetry, 0, &telemetry_csv(rows));
    farm
}

fn read<R: Row>(path: &Path) -> Vec<R> {
    let batches = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap();
    let mut rows = Vec::new();
    batches.build().unwrap().for_each(|batch| R::decode(&batch.unwrap(), |row| rows.push(row)).unwrap());
    rows
}

fn backtest(farm: &Farm, minutes: std::ops::Range<i64>, horizon_h: i64) -> Backtest {
    let file = |name: &str| Some(farm.folder.path().join(name));
    let mut task =
        Backtest::new(at(minutes.start), at(minutes.end), TimeDelta::hours(horizon_h), None, file("sites"));
    (task.portfolio_out, task.energy_out) = (file("portfolios"), file("energy"));
    task
}

#[test]
fn a_late_site_is_replayed_late_and_corrected_from_its_reference_as_in_a_run() {
    let farm = fleet();
    heavy::locally(&farm.job(0), Task::Backtest(backtest(&farm, 10 * DAY..13 * DAY, 1)), || {}).unwrap();
    let (mut error_mw, mut weather_only_mw) = (0.0, 0.0);
    let trained = heavy::locally(&farm.job(10 * DAY), Task::Train, || {}).unwrap().trained;
    assert_has(&trained[1].summary, &["its reference sites are hill"]);
    farm.run(10 * DAY + 300, &[]);
    let (replayed, actuals) = (read::<Forecast>(&farm.folder.path().join("sites")), farm.actuals("dale"));
    for row in replayed.iter().filter(|row| &*row.site_id == "dale") {
        assert_eq!((&*row.basis, row.live_share, row.degraded_share), ("nwp_only", Some(0.0), Some(0.0)));
        let measured = actuals.iter().find(|actual| actual.delivery_start == row.delivery_start).unwrap();
        error_mw += (row.mean_mw - measured.power_mw).abs();
        weather_only_mw += (row.base_mw - measured.power_mw).abs();
    }
    assert!(error_mw < 0.6 * weather_only_mw, "{error_mw} against {weather_only_mw}");
    let live = &farm.latest("dale")[0];
    let same =
        replayed.iter().find(|row| &*row.site_id == "dale" && row.issued_at == live.issued_at).unwrap();
    assert!(&*live.basis == "nwp_only" && live.persistence_mw.abs() > 0.1, "{live:?}");
    assert_eq!((live.mean_mw, live.q10_mw), (same.mean_mw, same.q10_mw));
}

#[test]
fn an_unmeasured_site_is_estimated_from_its_reference() {
    let farm = fleet();
    heavy::locally(&farm.job(DAYS * DAY), Task::Train, || {}).unwrap();
    let now = DAYS * DAY + 240;
    farm.import(
        import_telemetry,
        now,
        &telemetry_csv(
            (1..=4).map(|back| ("hill", now - 60 * back, now - 60 * back + 60, 3500.0 + 90.0 * back as f64)),
        ),
    );
    farm.run(now, &[]);
    let last = farm.rows::<PortfolioActual>().into_iter().max_by_key(|row| row.delivery_start).unwrap();
    assert_eq!((last.delivery_end, last.measured_share), (at(now), 0.5));
    assert!((last.estimated_mw - 3.6).abs() < 0.5 && farm.latest("dale")[0].base_mw < 3.0, "{last:?}");
}

#[test]
fn at_a_gate_each_day_is_forecast_once_and_units_may_come_in_any_order() {
    let farm = fleet();
    let mut task = backtest(&farm, 9 * DAY..12 * DAY, 0);
    task.at_gate = Some("day-ahead".into());
    let files = || {
        let mut sums = read::<PortfolioForecast>(&farm.folder.path().join("portfolios"));
        let mut days = read::<LatestEnergy>(&farm.folder.path().join("energy"));
        sums.iter_mut().for_each(|row| row.run_id = Text::default());
        days.iter_mut().for_each(|row| row.run_id = Text::default());
        (sums, days)
    };
    let ticks = std::sync::atomic::AtomicUsize::new(0);
    let tick = || _ = ticks.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let scores = heavy::locally(&farm.job(0), Task::Backtest(task.clone()), tick).unwrap().scores;
    assert_eq!((ticks.into_inner(), task.issue_count(&farm.config)), (6, 6));
    let (sums, days) = files();
    // Noon in Berlin is minute 600, and its next day begins 12 hours later.
    assert_eq!(
        (sums.len(), sums[0].issued_at, sums[0].delivery_start),
        (72, at(9 * DAY + 599), at(10 * DAY - 120))
    );
    assert_eq!(
        Vec::from_iter(days.iter().map(|row| &*row.subject_id)),
        [["hill"; 3], ["dale"; 3], ["both"; 3]].concat()
    );
    assert!((days[6].mean_mwh - sums[..24].iter().map(|row| row.energy_mwh).sum::<f64>()).abs() < 1e-3);
    assert_eq!(
        (scores.sites().total().forecast.count(), scores.portfolios().total().forecast.count()),
        (144, 72)
    );
    assert_has(&scores.to_string(), &["market day", "\n2026-06-11 ", "\n2026-06-13 ", "\nboth ", "energy"]);

    let plan = heavy::plan(&farm.job(0), Task::Backtest(task.clone()), Some(1)).unwrap();
    assert_eq!(plan.stages(), [2, 1]);
    let results =
        (0..plan.unit_count()).rev().map(|unit| heavy::work(&farm.job(0), &plan, unit, &|| {}).unwrap());
    assert_eq!(heavy::commit(&farm.job(0), &plan, results.collect()).unwrap().scores, scores);
    assert_eq!(files(), (sums, days));

    task.at_gate = Some("noon".into());
    let refusal = heavy::locally(&farm.job(0), Task::Backtest(task), || {}).unwrap_err();
    assert_has(&refusal.to_string(), &["noon", "continuous, day-ahead"]);
}

#[test]
fn a_rebuild_keeps_sites_of_one_connection_in_one_unit() {
    let farm = Farm::with(
        &(traded() + "[[connection]]\nid = \"grid\"\nsites = [\"dale\", \"hill\"]\nlimit_mw = 5\n"),
    );
    let rebuild = Task::Rebuild { table: "gold/actuals".into(), from: at(0) };
    let units = |task| heavy::plan(&farm.job(0), task, Some(1)).unwrap().unit_count();
    assert_eq!((units(rebuild), units(Task::Train)), (1, 2));
}
