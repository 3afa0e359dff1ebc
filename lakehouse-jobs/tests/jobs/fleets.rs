//! Late meters, rules, prices and lost energy, through imports and runs.

use gatecast_jobs::import::{import_outages, import_prices, import_telemetry};
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{Actual, LatestEnergy, PortfolioActual, PortfolioForecast};

use crate::support::*;

const DALE: &str = "longitude = 13.0\ncapacity_mw = 4.0\n";

fn with_dale(keys: &str) -> String {
    traded().replace(DALE, &format!("{DALE}{keys}\n"))
}

/// Never the same twice in a row.
fn dale_csv(minutes: std::ops::Range<i64>, kw: impl Fn(i64) -> f64) -> String {
    telemetry_csv(minutes.step_by(15).map(|minute| ("dale", minute, minute + 15, kw(minute))))
}

fn varying(minute: i64) -> f64 {
    3000.0 + 60.0 * (minute / 15 % 5) as f64
}

fn totals(farm: &Farm) -> Vec<PortfolioActual> {
    let mut rows: Vec<PortfolioActual> = farm.rows();
    rows.sort_by_key(|row| row.delivery_start);
    assert!(rows.windows(2).all(|pair| pair[0].delivery_end == pair[1].delivery_start));
    rows
}

fn total_at(farm: &Farm, minute: i64) -> PortfolioActual {
    totals(farm).into_iter().find(|row| row.delivery_start == at(minute)).unwrap()
}

#[test]
fn a_late_meter_degrades_nothing_and_is_estimated_until_it_comes() {
    let farm = Farm::with(&with_dale("telemetry_delay = \"36h\""));
    farm.import_weather(&["hill", "dale"], 0, 9.0);
    farm.import(import_telemetry, 0, &dale_csv(-2 * DAY..-DAY, varying));
    farm.run(600, &hill_windows(0..600));
    let sums = farm.rows::<PortfolioForecast>();
    assert!(
        sums.iter().all(
            |row| (&*row.basis, row.live_share, row.degraded_share) == ("nwp_only", Some(0.5), Some(0.0))
        )
    );

    let (estimated, base_mw) = (total_at(&farm, 585), farm.latest("dale")[0].base_mw);
    assert_eq!((estimated.measured_share, totals(&farm).pop().unwrap().delivery_end), (0.5, at(600)));
    assert_close(estimated.estimated_mw, base_mw);
    assert_close(estimated.power_mw, 2.0 + base_mw);

    // With no new data at all, the table still keeps up with the clock, and the meter is now overdue.
    farm.run(840, &[]);
    assert_eq!(
        (total_at(&farm, 825).measured_share, farm.latest("dale")[0].degraded_share),
        (0.0, Some(1.0))
    );
    farm.import(import_telemetry, 845, &dale_csv(-DAY..600, varying));
    farm.run(845, &[]);
    let measured = total_at(&farm, 585);
    assert_eq!((measured.measured_share, measured.estimated_mw), (1.0, 0.0));
    assert_close(measured.power_mw, 2.0 + varying(585) / 1e3);

    let before = totals(&farm);
    farm.rebuild(845, Actual::TABLE, -3 * DAY).unwrap();
    assert_eq!(totals(&farm), before);
}

#[test]
fn a_portfolios_actuals_are_made_again_when_its_sites_change_or_it_is_added() {
    let farm = Farm::new();
    farm.import(import_telemetry, 0, &dale_csv(0..120, varying));
    farm.run(120, &hill_windows(0..120));
    maintain_in(&farm, 30);
    let farm = farm.reconfigured(&traded());
    farm.run(125, &[]);
    assert_close(total_at(&farm, 0).power_mw, 5.0);
    let farm = farm.reconfigured(&traded().replace("[\"hill\", \"dale\"]", "[\"hill\"]"));
    farm.run(130, &[]);
    assert_close(total_at(&farm, 0).power_mw, 2.0);
}

#[test]
fn each_whole_day_has_its_energy_and_today_counts_what_was_measured() {
    let farm = Farm::with(&traded());
    farm.import_weather(&["hill", "dale"], -120, 9.0);
    // Berlin's day begins at minute -120.
    farm.run(600, &hill_windows(-120..600));
    farm.run(605, &hill_windows(600..605));
    let mut days: Vec<LatestEnergy> = farm.rows();
    days.sort_by_key(|row| (row.subject_id.clone(), row.market_day));
    let ids = Vec::from_iter(days.iter().map(|row| (&*row.subject_id, row.day_start, row.measured_share)));
    let [today, tomorrow] = [at(-120), at(DAY - 120)];
    let expected = [("both", 0.25), ("dale", 0.0), ("hill", 0.5)]
        .map(|(id, share)| [(id, today, share), (id, tomorrow, 0.0)]);
    assert_eq!(ids, expected.concat());
    let forecast_mwh = |day: &LatestEnergy| {
        farm.latest("hill")
            .iter()
            .filter(|row| row.market_day == day.market_day)
            .map(|row| row.energy_mwh)
            .sum::<f64>()
    };
    assert!((days[4].mean_mwh - 24.0 - forecast_mwh(&days[4])).abs() < 1e-3);
    assert!((days[5].mean_mwh - forecast_mwh(&days[5])).abs() < 1e-3);
    assert!((days[1].mean_mwh - days[3].mean_mwh - days[5].mean_mwh).abs() < 1e-3);
    let band_mwh = |day: &LatestEnergy| day.q90_mwh - day.q10_mwh;
    assert!(
        band_mwh(&days[1]) < band_mwh(&days[3]) + band_mwh(&days[5])
            && band_mwh(&days[1]) > band_mwh(&days[3])
    );
}

#[test]
fn imported_prices_stop_a_site_with_a_rule_and_bring_it_back() {
    let farm = Farm::with(&with_dale("restriction = [{ limit_mw = 0, below_price = 0 }]"));
    farm.import_weather(&["hill", "dale"], 0, 10.5);
    farm.import(
        import_telemetry,
        0,
        &dale_csv(0..600, |minute| if minute < 480 { varying(minute) } else { 0.0 }),
    );
    farm.run(600, &[]);
    let next = |farm: &Farm, minute| {
        farm.latest("dale").into_iter().find(|row| row.delivery_start == at(minute)).unwrap()
    };
    let doubtful = next(&farm, 720);
    assert!(
        doubtful.q05_mw == 0.0 && doubtful.q95_mw > 2.0,
        "with no price, the band shows the doubt: {doubtful:?}"
    );

    let row = |from, to, price| format!("de,{},{},{price}\n", at(from).to_rfc3339(), at(to).to_rfc3339());
    let prices = [row(0, 480, 50), row(480, 660, -1), row(660, DAY, 0)].concat();
    let header = "market_id,delivery_start,delivery_end,day_ahead_price\n";
    farm.import(|job, files| import_prices(job, files, None), 601, &(header.to_owned() + &prices));
    farm.run(602, &[]);
    let (off, back) = (next(&farm, 645), next(&farm, 660));
    assert_eq!(
        (off.q95_mw, off.restriction.as_deref(), back.restriction.as_deref()),
        (0.0, Some("price"), None)
    );
    assert!(back.q05_mw > 1.0 && off.potential_mw > Some(2.5), "{off:?} {back:?}");
    let lost: Vec<_> = farm.actuals("dale").into_iter().filter(|row| row.lost_cause.is_some()).collect();
    assert!(
        lost.len() == 8 && lost.iter().all(|row| row.lost_cause.as_deref() == Some("price")),
        "{lost:#?}"
    );
    assert!((lost.iter().filter_map(|row| row.lost_mwh).sum::<f64>() - 2.0 * 3.12).abs() < 0.3, "{lost:#?}");
}

#[test]
fn output_that_a_rule_holds_flat_is_not_stuck_and_its_loss_is_sized_within_the_hour() {
    let farm = Farm::with(&with_dale(
        "restriction = [{ limit_mw = 1, local_from = \"12:00\", local_to = \"22:00\" }]",
    ));
    farm.import_weather(&["hill", "dale"], 0, 10.5);
    farm.import(
        import_telemetry,
        0,
        &dale_csv(0..1050, |minute| if minute < 600 { varying(minute) } else { 1000.0 }),
    );
    farm.run(1050, &[]);
    let last = |farm: &Farm| farm.actuals("dale").pop().unwrap();
    assert_eq!(
        (last(&farm).stuck, last(&farm).curtailed, last(&farm).lost_cause.as_deref()),
        (Some(false), true, Some("rule"))
    );
    assert_eq!(
        (farm.actuals("dale")[0].lost_mwh, farm.actuals("dale")[0].potential_mw),
        (Some(0.0), Some(3.0))
    );

    farm.import(import_telemetry, 1065, &dale_csv(1050..1065, |_| 1000.0));
    farm.run(1065, &[]);
    assert_eq!((last(&farm).lost_mwh, last(&farm).lost_cause.as_deref()), (None, Some("rule")));
    farm.run(1110, &[]);
    assert!((last(&farm).potential_mw.unwrap() - 3.12).abs() < 0.3, "{:?}", last(&farm));
}

#[test]
fn a_notice_that_comes_late_or_is_cancelled_revises_old_losses() {
    let farm = Farm::new();
    farm.import(import_telemetry, 0, &dale_csv(0..120, |minute| varying(minute) / 2.0));
    farm.run(10 * DAY, &[]);
    let lost_mwh = |farm: &Farm| farm.actuals("dale").iter().map(|row| row.lost_mwh.unwrap()).sum::<f64>();
    assert_eq!(lost_mwh(&farm), 0.0);
    for (minute, cancelled, expected_mwh) in [(10 * DAY + 1, false, 1.545), (10 * DAY + 2, true, 0.0)] {
        let [start, end, known] = [0, 60, minute].map(|minute| at(minute).to_rfc3339());
        let header = "site_id,outage_id,start_at,end_at,available_mw,known_at,cancelled";
        farm.import(
            import_outages,
            minute,
            &format!("{header}\ndale,works,{start},{end},2,{known},{cancelled}\n"),
        );
        farm.run(minute, &[]);
        assert_close(lost_mwh(&farm), expected_mwh);
    }
}

#[test]
fn a_run_shares_a_connection() {
    let farm = Farm::with(
        &(traded() + "[[connection]]\nid = \"grid\"\nsites = [\"hill\", \"dale\"]\nlimit_mw = 5\n"),
    );
    farm.import_weather(&["hill", "dale"], 0, 14.0);
    farm.run(60, &[]);
    for (hill, dale) in farm.latest("hill").iter().zip(farm.latest("dale")) {
        assert_eq!((hill.restriction.as_deref(), dale.restriction.as_deref()), (None, Some("connection")));
        assert!((hill.mean_mw + dale.mean_mw - 5.0).abs() < 1e-3, "{hill:?} {dale:?}");
    }
    assert!(farm.rows::<PortfolioForecast>().iter().all(|row| row.q95_mw <= 5.0 && row.q10_mw > 4.9));
}

#[test]
fn estimates_of_the_past_share_the_connection_too() {
    let connection = "[[connection]]\nid = \"grid\"\nsites = [\"hill\", \"dale\"]\nlimit_mw = 5\n";
    let farm = Farm::with(&(traded() + connection + "[[portfolio]]\nid = \"alone\"\nsites = [\"dale\"]\n"));
    farm.import_weather(&["hill", "dale"], -120, 14.0);
    farm.run(1200, &hill_windows(0..60));
    for row in farm.rows::<PortfolioActual>().iter().filter(|row| row.delivery_start >= at(-120)) {
        let hill_mw = if (at(0)..at(60)).contains(&row.delivery_start) { 2.0 } else { 3.9 };
        let expected_mw = if &*row.portfolio_id == "both" { 5.0 } else { 5.0 - hill_mw };
        assert!((row.power_mw - expected_mw).abs() < 0.05, "{row:?}");
    }
    let is_today = |row: &LatestEnergy| &*row.subject_id == "both" && row.day_start == at(-120);
    let today = farm.rows::<LatestEnergy>().into_iter().find(is_today).unwrap();
    assert!(today.mean_mwh > 117.0 && today.q95_mwh <= 120.0 + 1e-3, "{today:?}");
}

#[test]
fn a_battery_is_in_its_hosts_connection_and_an_old_gap_gets_its_pattern() {
    let store = "[[site]]\nid = \"store\"\nkind = \"battery\"\nmarket = \"de\"\nlatitude = 52\nlongitude = 13\ncapacity_mw = 2\nbehind = \"dale\"\n";
    let connection = "[[connection]]\nid = \"grid\"\nsites = [\"dale\"]\nlimit_mw = 4.5\n";
    let farm = Farm::with(&format!(
        "{}{store}{connection}",
        traded().replace("\"hill\", \"dale\"]", "\"hill\", \"store\"]")
    ));
    let hours = || (0..20 * 24).map(|hour| (hour, 60 * hour, 60 * hour + 60));
    let store = hours().filter(|(hour, ..)| hour / 24 != 3 && *hour != 20 * 24 - 1);
    let store =
        store.map(|(hour, start, end)| ("store", start, end, if hour % 24 == 18 { 1800.0 } else { 0.0 }));
    let hill = hours().map(|(hour, start, end)| ("hill", start, end, varying(60 * hour)));
    farm.import(import_telemetry, 0, &telemetry_csv(store.chain(hill)));
    farm.import_weather(&["hill", "dale"], 20 * DAY, 14.0);
    farm.run(20 * DAY, &[]);
    assert_close(total_at(&farm, 3 * DAY + 18 * 60).estimated_mw, 1.8);
    assert!(
        farm.actuals("store")
            .iter()
            .all(|row| (row.potential_mw, row.lost_mwh) == (Some(row.power_mw), Some(0.0)))
    );
    let in_the_evening = |id| farm.latest(id)[18 * 4].mean_mw;
    assert!(in_the_evening("store") > 1.7 && in_the_evening("store") + in_the_evening("dale") <= 4.5 + 1e-5);
}
