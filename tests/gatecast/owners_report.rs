//! `report`, against a reckoning by the minute.

use std::collections::HashMap;

use crate::exports::printed;
use crate::support::{assert_has, assert_near, records};
use crate::traded_fleet::{SITES, TradedFleet, autumn, over_period, spring};

/// By the figure's name and what it is of.
type Figures = HashMap<(String, String), HashMap<String, String>>;

fn report(fleet: &TradedFleet, id: &str) -> Figures {
    fleet.folder.run(&format!(
        "report --month {} --site {id} --out {id}.html --csv {id}.csv {}",
        fleet.month,
        fleet.now()
    ));
    let rows = records(&fleet.folder.read(&format!("{id}.csv")));
    rows.into_iter().map(|row| ((row["figure"].clone(), row["of"].clone()), row)).collect()
}

fn cell<'a>(figures: &'a Figures, name: &str, of: &str, column: &str) -> &'a str {
    &figures[&(name.to_owned(), of.to_owned())][column]
}

fn value(figures: &Figures, name: &str, of: &str) -> f64 {
    cell(figures, name, of, "value").parse().unwrap()
}

fn actual_mw(fleet: &TradedFleet, id: &str, start: i64) -> Option<f64> {
    over_period(start, |minute| fleet.actual_mw(id, minute))
}

/// The month ends after this many of the fleet's days.
fn fleets() -> [(&'static TradedFleet, i64); 2] {
    [(autumn(), 10), (spring(), 7)]
}

#[test]
fn a_sites_energy_revenue_accuracy_and_cost_are_those_of_its_month_on_the_markets_clock() {
    for (fleet, days) in fleets() {
        let (figures, end) = (report(fleet, "east"), fleet.midnight(days));
        let minutes =
            || (-2 * 1440..end).filter_map(|minute| Some((minute, fleet.actual_mw("east", minute)? / 60.0)));
        assert_near(value(&figures, "energy", ""), minutes().map(|(_, mwh)| mwh).sum(), 0.001);
        let revenue: f64 = minutes().filter_map(|(minute, mwh)| Some(mwh * fleet.day_ahead(minute)?)).sum();
        assert_near(value(&figures, "revenue", ""), revenue, 0.006);

        let forecast = || (0..end).step_by(30).map(|start| (start, fleet.published("east", start).0));
        let cost: f64 = forecast().filter_map(|(start, mw)| fleet.cost("east", start, mw)).sum();
        assert_near(value(&figures, "imbalance_cost", ""), cost, 0.006);
        assert_near(value(&figures, "imbalance_cost_at_gate", "day-ahead"), cost, 0.006);
        assert_near(value(&figures, "net_revenue", ""), revenue - cost, 0.011);
        let errors_mw = Vec::from_iter(
            forecast().filter_map(|(start, mw)| Some((mw - actual_mw(fleet, "east", start)?).abs())),
        );
        assert_near(
            value(&figures, "mae", "day-ahead"),
            errors_mw.iter().sum::<f64>() / errors_mw.len() as f64,
            0.0006,
        );

        assert_eq!(
            [cell(&figures, "revenue", "", "status"), cell(&figures, "revenue", "", "unit")],
            ["incomplete", "GBP"]
        );
        assert_has(
            cell(&figures, "revenue", "", "note"),
            &["with no measurement", "2 periods with no day-ahead price"],
        );
        assert_has(
            &fleet.folder.read("east.html"),
            &["Availability", "Accuracy at each gate", "What is estimated or missing", "<svg"],
        );
    }
}

#[test]
fn a_portfolio_settles_against_its_trades_and_its_sites_shares_add_up() {
    for (fleet, days) in fleets() {
        let (figures, end) = (report(fleet, "both"), fleet.midnight(days));
        let (mut cost, mut shares) = (0.0, [0.0; 2]);
        for start in (0..end).step_by(30) {
            let is_traded = (start..start + 30).any(|minute| fleet.traded(minute).is_some());
            let traded_mw = over_period(start, |minute| Some(fleet.traded(minute).map_or(0.0, |(mw, _)| mw)));
            let sold_mw = traded_mw.filter(|_| is_traded).unwrap_or(fleet.published("both", start).0);
            let Some(own) = fleet.cost("both", start, sold_mw) else { continue };
            let discount = fleet.discount(start, actual_mw(fleet, "both", start).unwrap() > sold_mw).unwrap();
            let unsold_mw = SITES.iter().map(|(id, _)| fleet.published(id, start).0).sum::<f64>() - sold_mw;
            cost += own;
            for (share, (id, capacity_mw)) in shares.iter_mut().zip(SITES) {
                let error_mw = actual_mw(fleet, id, start).unwrap() - fleet.published(id, start).0;
                *share += discount * (error_mw + unsold_mw * capacity_mw / 40.0) / 2.0;
            }
        }
        assert_near(value(&figures, "imbalance_cost", ""), cost, 0.006);
        let found = SITES.map(|(id, _)| value(&figures, "imbalance_cost_share", id));
        (0..2).for_each(|site| assert_near(found[site], shares[site], 0.011));
        assert_near(found[0] + found[1], value(&figures, "imbalance_cost", ""), 1e-6);
        assert_eq!(value(&report(fleet, "west"), "imbalance_cost_share", "both"), found[1]);

        let beyond = |minute| {
            fleet
                .traded(minute)
                .zip(fleet.day_ahead(minute))
                .map(|((mw, proceeds), price)| (proceeds - mw * price) / 60.0)
        };
        assert_near(value(&figures, "trading_result", ""), (0..end).filter_map(beyond).sum(), 0.006);
        let [revenue, trading, net] =
            ["revenue", "trading_result", "net_revenue"].map(|name| value(&figures, name, ""));
        assert_near(net, revenue + trading - value(&figures, "imbalance_cost", ""), 1e-6);
        assert_has(cell(&figures, "energy", "", "note"), &["MWh of it is estimated"]);
    }
}

#[test]
fn a_month_with_nothing_to_report_is_refused() {
    for (month, cause) in [
        ("2025-05", "nothing of west was measured in May 2025"),
        ("2025-12", "has ended yet"),
        ("2025-13", "such as 2026-03"),
    ] {
        let ran = autumn()
            .folder
            .try_run(&format!("report --month {month} --site west --out none.html {}", autumn().now()));
        assert_has(&printed(2, ran), &[cause]);
    }
    assert!(!autumn().folder.path().join("none.html").exists());
}
