//! `import prices`, `import plans` and `import telemetry --final`, with files as users save them.

use gatecast_jobs::tables::{BatteryPlan, Price, Reading, Rejected};

use crate::support::{Folder, assert_has, time};

const CONFIG: &str = r#"
lake = { uri = "lake" }
market = [{ id = "de", timezone = "Europe/Berlin", period_minutes = 15, currency = "eur" }]
site = [
  { id = "hill", kind = "wind", market = "de", latitude = 52, longitude = 13, capacity_mw = 4 },
  { id = "store", kind = "battery", market = "de", latitude = 52, longitude = 13, capacity_mw = 8 },
]
"#;
const HOUR: &str = "2026-06-01T10:00Z,2026-06-01T11:00Z";

fn two_markets() -> String {
    CONFIG.replace(r#""eur" }"#, r#""eur" }, { id = "gb", timezone = "Europe/London", period_minutes = 30 }"#)
}

fn prices(folder: &Folder) -> Vec<Price> {
    let mut rows = folder.rows::<Price>();
    rows.sort_by_key(|row| (row.landed_at, row.line));
    rows
}

#[track_caller]
fn refused(folder: &Folder, arguments: &str, parts: &[&str]) {
    let ran = folder.try_run(arguments);
    assert_eq!(ran.code, 2, "{ran:#?}");
    assert_has(&ran.stderr, parts);
}

#[test]
fn prices_land_once_with_gaps_as_nulls_and_empty_rows_rejected() {
    let folder = Folder::with_config(CONFIG);
    let rows = format!("de,{HOUR},-5.5,\nde,{HOUR},,80\nde,{HOUR},,n/a\nfr,{HOUR},1,1\n");
    folder.write(
        "p.csv",
        format!("market_id,delivery_start,delivery_end,day_ahead_price,imbalance_price\n{rows}"),
    );
    assert_has(
        &folder.run("import prices p.csv --dry-run"),
        &["day_ahead_price=-5.5 EUR/MWh", "nothing landed"],
    );
    let ran = folder.try_run("import prices p.csv");
    assert_has(&ran.stdout, &["2 rows landed, 2 rejected"]);
    assert_has(&ran.stderr, &["the row has no price", "\"fr\" is not a market"]);
    assert_eq!(ran.stderr.matches("no known_at").count(), 1);
    assert_has(&folder.run("import prices p.csv"), &["already imported"]);

    let rows = prices(&folder);
    let values =
        Vec::from_iter(rows.iter().map(|row| (row.day_ahead_price, row.imbalance_price, row.known_at)));
    assert_eq!(values, [(Some(-5.5), None, None), (None, Some(80.0), None)]);
    assert_eq!(rows[1].imbalance_known_at(), time("2026-06-01T11:00:00Z"));
    assert_eq!(folder.rows::<Rejected>().len(), 2);
}

#[test]
fn a_local_export_in_cents_is_converted_across_the_clock_change() {
    let profile = "import_profile = [{ id = 'spot', market = 'de', timezone = 'Europe/Berlin', \
                   columns = { delivery_start = 'Von', day_ahead_price = 'Preis' } }]";
    let folder = Folder::with_config(&(two_markets() + profile));
    let rows =
        "25.10.2026 01:00;6,203\r\n25.10.2026 02:00;-0,5\r\n25.10.2026 02:00;7\r\n25.10.2026 03:00;8\r\n";
    folder.write("p.csv", format!("\u{feff}Von;Preis [ct/kWh]\r\n{rows}"));
    folder.run("import prices p.csv --profile spot");
    let rows = prices(&folder);
    assert_eq!(Vec::from_iter(rows.iter().flat_map(|row| row.day_ahead_price)), [62.03, -5.0, 70.0, 80.0]);
    assert_eq!(rows[0].delivery_start, time("2026-10-24T23:00:00Z"));
    assert!(rows.windows(2).all(|pair| pair[0].delivery_end == pair[1].delivery_start));
}

#[test]
fn daily_prices_follow_the_clock() {
    let folder = Folder::with_config(CONFIG);
    folder.write("p.csv", "date,day_ahead_price\n2026-10-24,1\n2026-10-25,2\n2026-10-26,3\n");
    folder.run("import prices p.csv --timezone Europe/Berlin --stamp start");
    let hours = prices(&folder).into_iter().map(|row| (row.delivery_end - row.delivery_start).num_hours());
    assert_eq!(Vec::from_iter(hours), [24, 25, 24]);
}

#[test]
fn a_header_s_unit_is_converted_or_refused() {
    let folder = Folder::with_config(&two_markets());
    let import = |market: &str, header: &str| {
        folder.write("p.csv", format!("from,to,{header}\n{HOUR},2\n"));
        format!("import prices p.csv --dry-run --market {market} --column day_ahead_price={header}")
    };
    for (market, header, read) in [
        ("de", "Price[€/MWh]", "=2 EUR"),
        ("de", "price_eur_per_kwh", "=2000 EUR"),
        ("de", "c/kWh", "=20 EUR"),
        ("gb", "Price(p/kWh)", "=20 GBP"),
        ("gb", "SpotPriceDKK", "=2 DKK"),
    ] {
        assert_has(&folder.run(&import(market, header)), &[read]);
    }
    for header in ["Price(GBP/MWh)", "$/MWh", "SpotPriceDKK", "p/kWh"] {
        refused(&folder, &import("de", header), &["market de is in EUR"]);
    }
    for header in ["Price(ct)", "EUR/MW", "price_per_kwh", "Kč/MWh"] {
        refused(&folder, &import("de", header), &["not a price of energy, or is unclear"]);
    }
    folder.write("p.csv", format!("from,to,day_ahead_price,currency\n{HOUR},2,PLN\n"));
    refused(&folder, "import prices p.csv --market de", &["is in PLN"]);
}

#[test]
fn among_several_markets_one_must_be_named() {
    let folder = Folder::with_config(&two_markets());
    folder.write("p.csv", format!("from,to,day_ahead_price\n{HOUR},2\n"));
    refused(&folder, "import prices p.csv", &["--market ID"]);
    refused(
        &folder,
        "import prices p.csv --market fr",
        &["--market \"fr\" is not a market", "\"de\", \"gb\""],
    );
    folder.run("import prices p.csv --market de --known-at 2026-05-31T11:00:00Z");
    let ran = folder.try_run("import prices p.csv --market gb --known-at 2026-05-31T11:00:00Z");
    assert_has(&ran.stderr, &["nor market gb states a currency"]);
    let rows = prices(&folder);
    let found =
        Vec::from_iter(rows.iter().map(|row| (&*row.market_id, row.currency.as_deref(), row.known_at)));
    let known_at = Some(time("2026-05-31T11:00:00Z"));
    assert_eq!(found, [("de", Some("EUR"), known_at), ("gb", None, known_at)]);

    folder.write("gatecast.toml", CONFIG.replace("\"eur\"", "\"euros\""));
    refused(&folder, "import prices p.csv", &["market[0].currency", "three-letter code"]);
}

#[test]
fn plans_are_for_batteries_and_within_their_capacity() {
    let folder = Folder::with_config(CONFIG);
    let rows = format!("store,{HOUR},-8\nstore,{HOUR},-9\nstore,{HOUR},\nhill,{HOUR},1\n");
    folder.write("a.csv", format!("site_id,delivery_start,delivery_end,power_mw\n{rows}"));
    let ran = folder.try_run("import plans a.csv");
    assert_has(&ran.stderr, &["-9 MW is beyond the 8 MW", "write 0", "\"hill\" is not a battery"]);
    folder.write("b.csv", format!("From,To,Power (kW)\n{HOUR},2500\n"));
    folder.run("import plans b.csv --site store --known-at 2026-05-31T15:00:00Z");
    let mut rows = folder.rows::<BatteryPlan>();
    rows.sort_by_key(|row| row.landed_at);
    let found = Vec::from_iter(rows.iter().map(|row| (row.power_mw, row.known_at)));
    assert_eq!(found, [(-8.0, None), (2.5, Some(time("2026-05-31T15:00:00Z")))]);
}

#[test]
fn a_flag_or_a_profile_marks_power_as_final() {
    let folder = Folder::with_config(&format!("{CONFIG}import_profile = [{{ id = 'meter', final = true }}]"));
    folder.write("m.csv", format!("asset_id,interval_start,interval_end,power_kw\nhill,{HOUR},900\n"));
    folder.run("import telemetry m.csv");
    assert_has(&folder.run("import telemetry m.csv --profile meter"), &["1 rows landed"]);
    assert_has(&folder.run("import telemetry m.csv --final"), &["already imported"]);
    let mut marks = Vec::from_iter(folder.rows::<Reading>().iter().map(|row| row.is_final));
    marks.sort_unstable();
    assert_eq!(marks, [None, Some(true)]);
}
