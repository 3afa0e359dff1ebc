//! The commands of `docs/guides/is-it-better.md`, run as written.

use std::fmt::Write as _;

use chrono::TimeDelta;
use gatecast_jobs::lake::Time;

use crate::exports::wind_ms;
use crate::support::{Folder, assert_has, code_blocks, records, time};

const HOURS: i64 = 51 * 24;

fn hour(hours: i64) -> Time {
    time("2026-05-11T00:00:00Z") + TimeDelta::hours(hours)
}

fn power_kw(hours: i64, error_ms: f64) -> f64 {
    8400.0 * ((wind_ms(hour(hours).timestamp() + 1800) + error_ms) / 12.0).powi(3).min(1.0)
}

fn write_files(folder: &Folder) {
    let wobble = |hours: i64, length: f64| (hours as f64 / length).sin();
    let mut meter = String::from("asset_id,interval_start,interval_end,power_kw\n");
    let mut prices = String::from(
        "delivery_start,delivery_end,day_ahead_price,imbalance_long_price,imbalance_short_price\n",
    );
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    for h in 0..HOURS {
        let (interval, price) = (format!("{:?},{:?}", hour(h), hour(h + 1)), 60.0 + 20.0 * wobble(h, 3.8));
        writeln!(meter, "hill,{interval},{:.0}", power_kw(h, 0.4 * wobble(h, 1.7))).unwrap();
        writeln!(prices, "{interval},{price:.2},{:.2},{:.2}", price - 10.0, price + 20.0).unwrap();
    }
    std::fs::create_dir(folder.path().join("acme")).unwrap();
    for issued in (0..HOURS).step_by(24) {
        for h in issued..=issued + 50 {
            writeln!(
                weather,
                "hill,test,{0:?},{0:?},{1:?},{2:.2}",
                hour(issued),
                hour(h),
                wind_ms(hour(h).timestamp())
            )
            .unwrap();
        }
        let local = |hours: i64| hour(hours + 2).format("%d.%m.%Y %H:%M");
        let line =
            |h: i64| format!("{};{};{:.0}\n", local(issued + 7), local(h), power_kw(h, 1.2 * wobble(h, 5.3)));
        let lines: String = (issued + 22..issued + 46).map(line).collect();
        folder.write(
            &format!("acme/{}.csv", hour(issued).date_naive()),
            format!("Created;Delivery;Forecast (kW)\n{lines}"),
        );
    }
    for (name, text) in [("meter.csv", meter), ("prices.csv", prices), ("weather.csv", weather)] {
        folder.write(name, text);
    }
}

#[test]
fn the_guide_leads_from_a_vendors_files_to_a_report_in_money() {
    let blocks = |language| code_blocks("docs/guides/is-it-better.md", language);
    let folder = Folder::with_config(&blocks("toml")[0]);
    write_files(&folder);
    let transcript = folder.run_script(&blocks("sh").concat());
    println!("{transcript}");
    assert_has(
        &transcript,
        &["gatecast beats acme on cost", "720 periods of 30 days", "cheapest quantile (q33", "EUR"],
    );
    assert_has(&folder.read("june.html"), &["less with gatecast, more than chance explains", "<svg"]);
    let figures = records(&folder.read("hill-june.csv"));
    let status = |name: &str| &*figures.iter().find(|row| row["figure"] == name).unwrap()["status"];
    assert_eq!(
        [status("energy"), status("revenue"), status("imbalance_cost")],
        ["complete", "complete", "missing"]
    );

    folder.write("gatecast.toml", blocks("toml").concat());
    assert_has(&folder.run("train"), &["acme weighs"]);
}
