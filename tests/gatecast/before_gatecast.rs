//! A portfolio's money for a time of which Gatecast published nothing.

use crate::support::{Folder, assert_has, assert_near, records};

const CONFIG: &str = r#"
lake.uri = "lake"
market = [{ id = "gb", timezone = "UTC", period_minutes = 60, currency = "GBP", gate = [{ name = "last", minutes_before = 60 }] }]
site = [
    { id = "wind", kind = "wind", market = "gb", latitude = 52, longitude = 0, capacity_mw = 10 },
    { id = "sun", kind = "solar", market = "gb", latitude = 52, longitude = 0, capacity_mw = 30, tilt_deg = 30, azimuth_deg = 180 },
]
portfolio = [{ id = "both", sites = ["wind", "sun"] }]
"#;
const NIGHT: &str = "2026-01-10T01:00Z,2026-01-10T02:00Z";
const NOON: &str = "2026-01-10T12:00Z,2026-01-10T13:00Z";

/// 4 MW at night, and 13 MW at noon. Each MWh too many or too few costs 10.
fn two_hours() -> Folder {
    let folder = Folder::with_config(CONFIG);
    let output = format!("wind,{NIGHT},4\nsun,{NIGHT},0\nwind,{NOON},5\nsun,{NOON},8\n");
    folder.write("output.csv", format!("asset_id,interval_start,interval_end,power_mw\n{output}"));
    let header = "delivery_start,delivery_end,day_ahead_price,imbalance_long_price,imbalance_short_price";
    folder.write("prices.csv", format!("{header}\n{NIGHT},50,40,60\n{NOON},50,40,60\n"));
    folder.run("import telemetry output.csv");
    folder.run("import prices prices.csv");
    folder
}

#[test]
fn shares_by_capacity_are_called_estimates_and_spare_solar_plant_at_night() {
    let folder = two_hours();
    let trades = format!("a,2026-01-09T10:00Z,{NIGHT},6\nb,2026-01-09T10:00Z,{NOON},11\n");
    folder.write("trades.csv", format!("trade_id,traded_at,delivery_start,delivery_end,power_mw\n{trades}"));
    folder.run("import trades trades.csv");
    folder.run("report --portfolio both --month 2026-01 --out report.csv --now 2026-02-01T00:00Z");
    let mut shares = records(&folder.read("report.csv"));
    shares.retain(|row| row["figure"] == "imbalance_cost_share");
    assert_eq!(shares.len(), 2);
    for share in shares {
        let expected = if share["of"] == "wind" { 20.0 + 20.0 / 4.0 } else { 20.0 * 3.0 / 4.0 };
        assert_near(share["value"].parse().unwrap(), expected, 1e-9);
        assert_has(&share["note"], &["In 2 periods", "shared by capacity"]);
    }
}

#[test]
fn a_vendor_who_forecasts_every_site_is_summed_and_a_missing_loss_is_explained() {
    let folder = two_hours();
    let import = |source: &str, header: &str, rows: &[String]| {
        let rows: String = rows.iter().map(|row| format!("2026-01-09T10:00Z,{row}\n")).collect();
        folder.write("vendor.csv", format!("issued_at,delivery_start,delivery_end,{header}\n{rows}"));
        folder.run(&format!("import forecasts vendor.csv --source {source}"));
    };
    let sites = [(NIGHT, "wind,5"), (NOON, "wind,5"), (NIGHT, "sun,0"), (NOON, "sun,11")];
    let sites = sites.map(|(times, rest)| format!("{times},{rest}"));
    import("each", "site_id,mean_mw", &sites);
    import("half", "site_id,mean_mw", &sites[..2]);
    import("low", "portfolio_id,mean_mw,q10_mw", &[format!("{NOON},both,13,9")]);
    import("high", "portfolio_id,mean_mw,q90_mw", &[format!("{NOON},both,13,19")]);
    let range = "--from 2026-01-10 --to 2026-01-11 --now 2026-02-01T00:00Z";
    let said = folder.run(&format!("compare --portfolio both --at-gate last {range} --format json"));
    let answer: serde_json::Value = serde_json::from_str(&said).unwrap();
    // Only noon is covered by all.
    assert_eq!(
        (answer["rows"][0]["source"].as_str(), answer["rows"][0]["imbalance_cost"].as_f64()),
        (Some("each"), Some(30.0))
    );
    assert_has(&said, &["half is left out: it forecasts only 1 of the 2 sites", "low has no pinball loss"]);
}
