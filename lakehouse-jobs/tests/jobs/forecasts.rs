//! What a run publishes.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use gatecast_jobs::import::{import_outages, import_telemetry};
use gatecast_jobs::tables::{BaseForecast, Forecast, ForecastError, PortfolioForecast, Run};

use crate::support::*;

fn next_basis(farm: &Farm, site_id: &str) -> String {
    farm.latest(site_id)[1].basis.to_string()
}

#[test]
fn missing_input_lowers_the_basis_and_never_silences_a_site() {
    let farm = Farm::new();
    farm.run(60, &hill_windows(0..60));
    assert_eq!([next_basis(&farm, "hill"), next_basis(&farm, "dale")], ["persistence_only", "climatology"]);
    farm.import_weather(&["hill", "dale"], 0, 8.0);
    farm.run(65, &[]);
    assert_eq!([next_basis(&farm, "hill"), next_basis(&farm, "dale")], ["corrected", "nwp_only"]);
    farm.run(180, &[]);
    assert_eq!(next_basis(&farm, "hill"), "nwp_only");
    assert!(farm.latest("dale")[1].mean_mw > 0.0);
}

#[test]
fn rows_are_stamped_and_latest_is_replaced_while_vintages_are_kept() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 8.0);
    farm.run(60, &hill_windows(0..60));
    farm.run(65, &hill_windows(60..65));
    let latest = farm.latest("hill");
    let run = farm.rows::<Run>().into_iter().max_by_key(|run| run.started_at).unwrap();
    for row in &latest {
        assert!(
            row.issued_at == at(65)
                && row.issued_at < row.produced_at
                && Some(row.produced_at) < run.gold_committed_at
        );
        assert_eq!(
            (row.gate_closes_at, row.stale_after),
            (row.delivery_start - TimeDelta::minutes(15), row.produced_at + TimeDelta::minutes(15))
        );
        assert_eq!(
            (&row.run_id, row.replayed, &*row.model_id, row.nwp_init_at),
            (&run.run_id, true, "physical", Some(at(0)))
        );
    }
    assert_eq!((latest[0].delivery_start, latest.last().unwrap().delivery_end), (at(60), at(2 * DAY)));
    assert_eq!(run.gate_closes_at, Some(at(75)));
    assert!(run.margin_seconds.is_some_and(|margin| 0.0 < margin && margin < 600.0));

    let vintages = farm.rows::<Forecast>();
    assert_eq!(vintages.iter().map(|row| row.issued_at).collect::<BTreeSet<_>>(), [at(60), at(65)].into());
    assert!(vintages.iter().all(|row| row.delivery_start < row.issued_at + TimeDelta::hours(12)));
}

#[test]
fn the_correction_pulls_the_next_periods_towards_measured_output_and_fades() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 5.0);
    farm.run(180, &hill_windows(0..180));
    let latest = farm.latest("hill");
    let (next, later) = (&latest[1], &latest[44]);
    assert!(next.base_mw < 1.0 && next.mean_mw > 1.6, "{next:?}");
    assert!(later.mean_mw < next.mean_mw && later.q90_mw - later.q10_mw > 0.0);
}

#[test]
fn a_replay_uses_nothing_that_came_after_its_time() {
    let numbers = |with_future: bool| {
        let farm = Farm::new();
        farm.import_weather(&["dale"], 0, 8.0);
        let end = if with_future { 240 } else { 120 };
        farm.import(
            import_telemetry,
            0,
            &telemetry_csv(
                (0..end).step_by(10).map(|minute| ("dale", minute, minute + 10, 900.0 + minute as f64)),
            ),
        );
        if with_future {
            farm.import_weather(&["dale"], 126, 15.0);
        }
        farm.run(125, &[]);
        farm.latest("dale")
            .iter()
            .map(|row| (row.mean_mw, row.q10_mw, row.telemetry_through))
            .collect::<Vec<_>>()
    };
    assert_eq!(numbers(true), numbers(false));
}

#[test]
fn each_weather_run_becomes_a_base_vintage_and_a_config_change_renews_the_standing_one() {
    let farm = Farm::new();
    farm.import_weather(&["dale"], 0, 8.0);
    farm.import_weather(&["dale"], 360, 10.0);
    farm.run(400, &[]);
    assert_eq!(
        farm.rows::<BaseForecast>().iter().map(|row| row.available_at).collect::<BTreeSet<_>>(),
        [at(0), at(360)].into()
    );
    let before = farm.latest("dale")[4].base_mw;
    let farm = farm.reconfigured(&CONFIG.replace("capacity_mw = 4.0", "capacity_mw = 8.0"));
    farm.run(400, &[]);
    assert_close(farm.latest("dale")[4].base_mw, 2.0 * before);
}

#[test]
fn an_outage_applies_from_when_it_is_known_until_it_is_cancelled_whatever_order_notices_come_in() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 14.0);
    let notice = |known: i64, cancelled: bool| {
        let [start, end, known] = [300, 360, known].map(|minute| at(minute).to_rfc3339());
        format!(
            "outage_id,asset_id,start,end,available_mw,known_at,cancelled\nblade,h1,{start},{end},0,{known},{cancelled}\n"
        )
    };
    farm.import(import_outages, 0, &notice(120, true));
    farm.import(import_outages, 0, &notice(60, false));
    let available_mw = |now| {
        farm.run(now, &[]);
        let row = farm.latest("hill").into_iter().find(|row| row.delivery_start == at(315)).unwrap();
        assert!(row.q95_mw <= row.available_mw);
        row.available_mw
    };
    assert_eq!([30, 90, 150].map(available_mw), [4.0, 2.0, 4.0]);
}

#[test]
fn a_portfolios_means_add_and_its_band_is_narrower_than_the_sum_of_bands() {
    let farm = Farm::with(&format!("{CONFIG}\n[[portfolio]]\nid = \"all\"\nsites = [\"hill\", \"dale\"]"));
    farm.import_weather(&["hill", "dale"], 0, 8.0);
    farm.run(60, &hill_windows(0..60));
    let mut sums = farm.rows::<PortfolioForecast>();
    sums.sort_by_key(|row| row.delivery_start);
    let (hill, dale) = (farm.latest("hill"), farm.latest("dale"));
    assert_eq!(sums.len(), hill.len());
    for (sum, (a, b)) in sums.iter().zip(hill.iter().zip(&dale)) {
        assert_close(sum.mean_mw, a.mean_mw + b.mean_mw);
        assert!(sum.q90_mw - sum.q10_mw < (a.q90_mw - a.q10_mw) + (b.q90_mw - b.q10_mw));
        assert_eq!((&*sum.portfolio_id, &*sum.basis, sum.produced_at), ("all", "nwp_only", a.produced_at));
    }
}

#[test]
fn published_forecasts_are_scored_once_their_periods_are_measured() {
    let farm = Farm::new();
    farm.import_weather(&["hill"], 0, 8.0);
    farm.run(60, &hill_windows(0..60));
    let published = farm.latest("hill");
    assert_eq!(farm.rows::<ForecastError>(), []);
    farm.run(90, &hill_windows(60..90));
    let [error] = farm.rows::<ForecastError>().try_into().unwrap();
    assert_eq!((&*error.site_id, &*error.lead, error.forecasts), ("hill", "0-1h", 2));
    assert_close(error.mae_mw, published[..2].iter().map(|row| (row.q50_mw - 2.0).abs() / 2.0).sum());

    farm.run(125, &hill_windows(90..125));
    assert_eq!(farm.rows::<ForecastError>().iter().map(|row| row.forecasts).sum::<i64>(), 6);
}
