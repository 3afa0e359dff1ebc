//! Other sources as inputs: a good one helps, and a bad one does no harm.

use std::fmt::Write as _;

use chrono::TimeDelta;
use gatecast_jobs::lake::Time;
use gatecast_jobs::tables::{Forecast, LatestForecast, PortfolioForecast, SourceWeight};
use rand::prelude::*;

use crate::support::{Folder, assert_has, time};

/// What the source is like at each site. That of `summed` comes only for the portfolio.
const SITES: [&str; 6] = ["independent", "noise", "lagging", "absent", "summed", "late"];
const HOURS: usize = 100 * 24;
const TESTED_FROM: usize = 60 * 24;
const CAPACITY_MW: f64 = 10.0;

fn hour(hours: usize) -> Time {
    time("2026-01-01T00:00:00Z") + TimeDelta::hours(hours as i64)
}

fn power_mw(wind_ms: f64) -> f64 {
    CAPACITY_MW / (1.0 + (0.6 * (8.5 - wind_ms)).exp())
}

/// By hour, with a standard deviation of 1.
fn drifting(random: &mut StdRng, lasting: f64) -> Vec<f64> {
    let mut value = 0.0;
    let mut step = |_| {
        value = lasting * value + (3.0 * (1.0 - lasting * lasting)).sqrt() * random.random_range(-1.0..1.0);
        value
    };
    (0..HOURS + 72).map(&mut step).collect()
}

/// With each site's output by hour.
fn fleet() -> (Folder, Vec<Vec<f64>>) {
    let site = |id: &&str| {
        format!(
            "[[site]]\nid = '{id}'\nkind = 'wind'\nmarket = 'de'\nlatitude = 52\nlongitude = 13\ncapacity_mw = 10\n"
        )
    };
    let folder = Folder::with_config(&format!(
        "lake.uri = 'lake'\nblend.sources = ['acme']\nportfolio = [{{ id = 'book', sites = ['summed'] }}]\n\
         market = [{{ id = 'de', timezone = 'UTC', period_minutes = 60, gate = [{{ name = 'noon', local_time = '12:01', days_before = 1 }}] }}]\n{}",
        SITES.iter().map(site).collect::<String>()
    ));
    let (mut random, mut outputs) = (StdRng::seed_from_u64(16), Vec::new());
    let mut telemetry = String::from("asset_id,interval_start,interval_end,power_mw\n");
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    let mut vendor = String::from("site_id,issued_at,delivery_start,delivery_end,known_at,mean_mw\n");
    for id in SITES {
        let [wind, unrelated, own_error, other_error] =
            [0.98, 0.98, 0.85, 0.85].map(|lasting| drifting(&mut random, lasting));
        let wind_ms = |h: usize| 8.5 + 3.0 * wind[h];
        outputs.push(Vec::from_iter((0..HOURS + 72).map(|h| power_mw(wind_ms(h)))));
        for h in 0..HOURS {
            writeln!(telemetry, "{id},{:?},{:?},{:.4}", hour(h), hour(h + 1), power_mw(wind_ms(h))).unwrap();
        }
        for (issued, h) in
            (0..HOURS).step_by(24).flat_map(|issued| (issued..=issued + 66).map(move |h| (issued, h)))
        {
            writeln!(
                weather,
                "{id},test,{0:?},{0:?},{1:?},{2:.2}",
                hour(issued),
                hour(h),
                (wind_ms(h) + 1.3 * own_error[h]).abs()
            )
            .unwrap();
            let (subject, issued, said_ms) = match id {
                "absent" if issued >= TESTED_FROM + 24 => continue,
                "noise" => (id, issued, 8.5 + 3.0 * unrelated[h]),
                // What it sends is half a day behind.
                "lagging" => (id, issued, wind_ms(h.saturating_sub(12)) + 1.3 * other_error[h]),
                _ => (if id == "summed" { "book" } else { id }, issued, wind_ms(h) + 1.3 * other_error[h]),
            };
            // It was on time while it earned its weight.
            let known = issued + if id == "late" && issued >= TESTED_FROM { 30 } else { 0 };
            let [issued, start, end, known] = [issued, h, h + 1, known].map(hour);
            writeln!(vendor, "{subject},{issued:?},{start:?},{end:?},{known:?},{:.3}", power_mw(said_ms))
                .unwrap();
        }
    }
    for (kind, text) in [("telemetry", telemetry), ("nwp", weather), ("forecasts --source acme", vendor)] {
        folder.write("file.csv", text);
        folder.run(&format!("import {kind} file.csv"));
    }
    (folder, outputs)
}

#[test]
fn a_blend_beats_both_of_two_independent_forecasts_and_a_useless_source_costs_under_one_percent() {
    let (folder, outputs) = fleet();
    let [from, to] = [TESTED_FROM, HOURS - 48].map(hour);
    folder.run(&format!("backtest --from {from:?} --to {to:?} --every 6h --horizon 36h --out sites.parquet --portfolio-out book.parquet"));
    let rows = folder.parquet_rows::<Forecast>("sites.parquet");
    for ((id, output), leads_h) in SITES.iter().zip(&outputs).flat_map(|site| [(site, 0..3), (site, 3..36)]) {
        let own = rows.iter().filter(|row| {
            *row.site_id == **id && leads_h.contains(&(row.delivery_start - row.issued_at).num_hours())
        });
        let actual_mw = |row: &Forecast| output[(row.delivery_start - hour(0)).num_hours() as usize];
        let error = |without: f64| {
            own.clone()
                .map(|row| (row.mean_mw - without * row.blend_mw.unwrap_or(0.0) - actual_mw(row)).abs())
                .sum::<f64>()
        };
        let held = own.clone().filter(|row| (row.q10_mw..=row.q90_mw).contains(&actual_mw(row))).count()
            as f64
            / own.clone().count() as f64;
        let ratio = error(0.0) / error(1.0);
        println!("{id}, {leads_h:?} h ahead: {ratio:.3} times the error; the band held {held:.2}");
        assert!(
            ratio < if *id == "independent" && leads_h.start > 0 { 0.85 } else { 1.01 },
            "{id} {leads_h:?}: {ratio}"
        );
        assert!((0.68..0.92).contains(&held), "{id} {leads_h:?}: {held}");
    }
    for (subject, file) in [("--site independent", "sites"), ("--portfolio book", "book")] {
        let said = folder.run(&format!("compare {subject} --at-gate noon --from {from:?} --to {to:?} --backtest {file}.parquet --now {to:?}"));
        println!("{said}");
        assert_has(&said, &["gatecast beats gatecast-alone on accuracy", "gatecast beats acme on accuracy"]);
    }

    // A run blends by the weights that training stored.
    let now = format!("--now {:?}", hour(HOURS - 12));
    assert_has(&folder.run(&format!("train {now}")), &["acme weighs"]);
    let weights = folder.rows::<SourceWeight>();
    folder.run(&format!("train {now}"));
    assert_eq!(folder.rows::<SourceWeight>().len(), weights.len());
    let weight = |id: &str| {
        weights.iter().find(|row| *row.subject_id == *id && row.lead_to_hours == 48).unwrap().weight
    };
    assert!((0.3..0.6).contains(&weight("independent")) && weight("noise") < 0.1, "{weights:#?}");
    let blended = || {
        Vec::from_iter(
            folder
                .rows::<LatestForecast>()
                .into_iter()
                .filter(|row| row.blend_mw.is_some())
                .map(|row| row.site_id),
        )
    };
    folder.run(&format!("run {now}"));
    assert!(
        blended().iter().any(|id| &**id == "independent") && blended().iter().all(|id| &**id != "absent")
    );
    assert!(folder.rows::<PortfolioForecast>().iter().any(|row| row.blend_mw.is_some()));
    assert_has(
        &folder.run(&format!("explain --site independent --delivery {:?}", hour(HOURS))),
        &["towards other sources"],
    );

    // A damaged source does not cost the forecast.
    for file in
        folder.path().join("lake/bronze/forecasts").read_dir().unwrap().map(|entry| entry.unwrap().path())
    {
        if file.is_file() {
            std::fs::write(file, "damaged").unwrap();
        }
    }
    let later = hour(HOURS - 11);
    assert_eq!(folder.try_run(&format!("run --now {later:?}")).code, 1);
    let latest = folder.rows::<LatestForecast>();
    assert!(
        blended().is_empty() && latest.iter().all(|row| row.issued_at == later && &*row.basis == "corrected")
    );
    assert!(latest.iter().any(|row| row.unreadable_inputs.as_deref() == Some("bronze/forecasts")));
}
