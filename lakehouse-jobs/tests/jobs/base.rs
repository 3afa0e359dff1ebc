//! A large base forecast holds up no gate.

use chrono::DurationRound;
use gatecast_jobs::clock::{Clock, wall_time};
use gatecast_jobs::tables::{BaseForecast, Forecast, Publication};
use gatecast_jobs::{Job, Report, Trigger, prepare_base};

use crate::support::*;

const SITES: usize = 110;

fn fleet(capacity_mw: f64) -> String {
    let site = |number| {
        format!(
            "[[site]]\nid = 's{number}'\nkind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = {capacity_mw}\n"
        )
    };
    let market =
        CONFIG.split("[[site]]").next().unwrap().replace("period_minutes = 15", "period_minutes = 60");
    market + &String::from_iter((0..SITES).map(site))
}

fn with_unread_weather(runs: i64) -> Farm {
    let (farm, ids) =
        (Farm::with(&fleet(4.0)), Vec::from_iter((0..SITES).map(|number| format!("s{number}"))));
    let this_hour = (wall_time().duration_trunc(chrono::TimeDelta::hours(1)).unwrap() - at(0)).num_minutes();
    for run in 0..runs {
        farm.import_weather(&Vec::from_iter(ids.iter().map(String::as_str)), this_hour - 60 * run, 9.0);
    }
    farm
}

fn live_run(farm: &Farm) -> Report {
    let report =
        gatecast_jobs::run(&Job::new(&farm.config, &farm.lake, Clock::LIVE), None, Trigger::Once).unwrap();
    assert_eq!(report.problems, [""; 0]);
    report
}

/// The basis of each vintage of one site, oldest first.
fn bases(farm: &Farm) -> Vec<String> {
    let mut rows = farm.rows::<Forecast>();
    rows.retain(|row| &*row.site_id == "s0" && row.delivery_start <= row.issued_at);
    rows.sort_by_key(|row| row.produced_at);
    rows.iter().map(|row| row.basis.to_string()).collect()
}

#[test]
fn a_live_run_publishes_before_it_makes_a_large_base_and_again_after() {
    let farm = with_unread_weather(5);
    live_run(&farm);
    assert_eq!(bases(&farm), ["climatology", "nwp_only"]);
}

#[test]
fn no_forecast_goes_out_on_the_base_of_another_capacity() {
    let farm = with_unread_weather(1);
    live_run(&farm);
    let (before_mw, farm) = (farm.latest("s0")[5].base_mw, farm.reconfigured(&fleet(8.0)));
    live_run(&farm);
    assert_eq!(farm.rows::<Publication>().len(), 2);
    assert!((farm.latest("s0")[5].base_mw / before_mw - 2.0).abs() < 0.01);
}

#[test]
fn a_prepared_base_leaves_the_run_nothing_to_make() {
    let farm = with_unread_weather(1);
    prepare_base(&Job::new(&farm.config, &farm.lake, Clock::LIVE)).unwrap();
    let sites: std::collections::HashSet<_> =
        farm.rows::<BaseForecast>().into_iter().map(|row| row.site_id).collect();
    assert_eq!(sites.len(), SITES);
    assert!(!live_run(&farm).rows_written.contains_key("gold/base_forecast"));
    assert_eq!(bases(&farm), ["nwp_only"]);
}
