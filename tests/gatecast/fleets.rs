//! `docs/guides/onboard-a-fleet.md` and the bat rule of `docs/fleets.md`, run as written.

use std::f64::consts::PI;
use std::fmt::Write as _;

use chrono::TimeDelta;
use gatecast_jobs::lake::Time;
use gatecast_jobs::tables::{Actual, LatestEnergy, LatestForecast, PortfolioActual, PortfolioForecast};

use crate::support::{Folder, assert_has, code_blocks, time};

/// The example's `--now`.
const NOW_H: i64 = 19 * 24 + 12;

fn hour(hours: i64) -> Time {
    time("2026-06-01T00:00:00Z") + TimeDelta::hours(hours)
}

fn interval(hours: i64) -> String {
    format!("{},{}", hour(hours).to_rfc3339(), hour(hours + 1).to_rfc3339())
}

fn forecast_ms(hours: i64) -> f64 {
    9.5 + 2.5 * (hours as f64 / 19.0).sin()
}

fn sunlight(hours: f64) -> f64 {
    ((hours % 24.0 - 3.5) / 15.2 * PI).sin().max(0.0)
}

/// Every third day has three hours below zero.
fn price(hours: i64) -> f64 {
    if hours / 24 % 3 == 2 && (10..13).contains(&(hours % 24)) { -8.0 } else { 70.0 }
}

fn store_mw(hours: i64) -> f64 {
    match hours % 24 {
        10 | 11 => -2.0,
        17 | 18 => 1.8,
        _ => 0.0,
    }
}

/// Writes the files that the example imports. Returns the energy that `ridge` lost at night.
fn write_history(folder: &Folder) -> f64 {
    let telemetry = "asset_id,interval_start,interval_end,power_kw\n";
    let (mut scada, mut meter, mut lost_mwh) = (telemetry.to_owned(), telemetry.to_owned(), 0.0);
    for h in 0..NOW_H {
        let error_ms = 0.8 * (h as f64 / 2.9).sin() + 0.8 * (h as f64 / 6.1).sin();
        let wind = 1.0 / (1.0 + (0.7 * (8.5 - forecast_ms(h) - error_ms)).exp());
        let meadow_mw = if price(h) < 0.0 { 0.0 } else { 6.5 * sunlight(h as f64 + 0.5).powf(1.3) };
        let quiet_mw = if (4..20).contains(&(h % 24)) { 10.0 * wind } else { (10.0 * wind).min(4.0) };
        lost_mwh += 10.0 * wind - quiet_mw;
        let ridge_mw = quiet_mw.min(12.0 - meadow_mw - store_mw(h));
        for (id, mw) in [("ridge", ridge_mw), ("meadow", meadow_mw), ("store", store_mw(h))] {
            writeln!(scada, "{id},{},{:.1}", interval(h), 1e3 * mw).unwrap();
        }
        if h < NOW_H - 12 {
            writeln!(meter, "mill,{},{:.1}", interval(h), 2e3 * wind).unwrap();
        }
    }
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms,ghi_wm2\n");
    for (id, day) in ["ridge", "meadow", "mill"].into_iter().flat_map(|id| (0..20).map(move |day| (id, day)))
    {
        for h in 24 * day..=24 * day + 60 {
            let [init, valid] = [24 * day, h].map(|h| hour(h).to_rfc3339());
            let ghi_wm2 = 820.0 * sunlight(h as f64 - 0.5).powf(1.3);
            writeln!(weather, "{id},test,{init},{init},{valid},{:.2},{ghi_wm2:.0}", forecast_ms(h)).unwrap();
        }
    }
    let prices: String = (0..NOW_H + 34)
        .map(|h| format!("de,{},{},{}\n", interval(h), price(h), hour(h / 24 * 24 - 13).to_rfc3339()))
        .collect();
    let plan = (NOW_H..NOW_H + 34)
        .map(|h| format!("store,{},{},2026-06-20T11:00Z\n", interval(h), store_mw(h) / 2.0));
    folder.write("scada.csv", scada);
    folder.write("mill-meter.csv", meter);
    folder.write("weather.csv", weather);
    folder.write(
        "prices.csv",
        format!("market_id,delivery_start,delivery_end,day_ahead_price,known_at\n{prices}"),
    );
    folder.write(
        "store-plan.csv",
        format!("site_id,delivery_start,delivery_end,power_mw,known_at\n{}", plan.collect::<String>()),
    );
    lost_mwh
}

#[test]
fn the_example_leads_from_a_sheet_to_a_portfolios_forecast_and_its_losses() {
    let blocks = |language| code_blocks("docs/guides/onboard-a-fleet.md", language);
    let folder = Folder::with_config(&blocks("toml")[0]);
    folder.write("sites.csv", &blocks("csv")[0]);
    let true_lost_mwh = write_history(&folder);
    let transcript = folder.run_script(&blocks("sh").concat());
    assert!(!transcript.contains("warning"), "{transcript}");
    assert_has(
        &transcript,
        &["market day", "\n2026-06-16 ", "its reference sites are ridge", "estimated_mw"],
    );

    assert_eq!(folder.parquet_rows::<PortfolioForecast>("north.parquet").len(), 4 * 24);
    assert_eq!(folder.parquet_rows::<LatestEnergy>("energy.parquet").len(), 4 * 5);
    let latest = folder.rows::<LatestForecast>();
    let row = |id: &str, h| {
        latest.iter().find(|row| *row.site_id == *id && row.delivery_start == hour(NOW_H + h)).unwrap()
    };
    let held = |id, h| (row(id, h).restriction.as_deref(), row(id, h).q95_mw);
    assert_eq!([held("ridge", 10), held("meadow", 23)], [(Some("rule"), 4.0), (Some("price"), 0.0)]);
    assert!((row("store", 5).mean_mw - 0.9).abs() < 1e-5 && row("meadow", 25).mean_mw > 4.0);
    for h in 0..34 {
        assert!(["ridge", "meadow", "store"].map(|id| row(id, h).mean_mw).iter().sum::<f64>() < 12.0 + 1e-5);
    }
    assert!(latest.iter().any(|row| row.restriction.as_deref() == Some("connection")));
    let sums = folder.rows::<PortfolioForecast>();
    assert!(sums.iter().all(|row| (row.live_share, row.degraded_share) == (Some(20.0 / 22.0), Some(0.0))));
    let last = folder.rows::<PortfolioActual>().into_iter().max_by_key(|row| row.delivery_start).unwrap();
    assert!(
        last.delivery_end == hour(NOW_H) && last.measured_share == 20.0 / 22.0 && last.estimated_mw > 0.0
    );

    let at_night =
        folder.rows::<Actual>().into_iter().filter(|row| row.lost_cause.as_deref() == Some("rule"));
    let lost_mwh: f64 = at_night.map(|row| row.lost_mwh.unwrap()).sum();
    assert!((lost_mwh / true_lost_mwh - 1.0).abs() < 0.1, "{lost_mwh} against {true_lost_mwh}");
    assert_eq!(folder.try_run("status --now 2026-06-20T12:01Z").code, 0);

    let (config, bats) = (&blocks("toml")[0], &code_blocks("docs/fleets.md", "toml")[0]);
    folder.write("gatecast.toml", format!("{config}[[site]]\nid = \"mill\"\n{bats}"));
    folder.run("run --now 2026-06-20T12:05Z");
}
