//! `import trades`, and what a schedule says of the position, of changes and of prices.

use std::collections::HashMap;
use std::fmt::Write as _;

use chrono::TimeDelta;
use gatecast_jobs::tables::{ImbalanceCost, Trade};

use crate::exports::printed;
use crate::served::Served;
use crate::support::{Folder, assert_has, assert_near, records, time};

const CONFIG: &str = r#"
lake.uri = "lake"
market = [{ id = "de", timezone = "UTC", period_minutes = 60, currency = "EUR" }]
portfolio = [{ id = "book", sites = ["firm", "flexible"] }, { id = "small", sites = ["firm"] }]
[[site]]
id = "firm"
kind = "wind"
market = "de"
latitude = 52
longitude = 13
capacity_mw = 10
[[site]]
id = "flexible"
kind = "wind"
market = "de"
latitude = 52
longitude = 13
capacity_mw = 10
restriction = [
  { name = "half", limit_mw = 2.0, below_price = 0.0 },
  { name = "off", limit_mw = 0.0, below_price = -20.0, local_from = "00:00", local_to = "12:00" },
]
"#;
const NOW: &str = "--now 2026-06-01T09:00:00Z";
const TRADES: &str = "trade_id,traded_at,delivery_start,delivery_end,power_mw,price,cancelled";

fn forecast_at(folder: &Folder, hour: u32, wind_ms: f64) {
    let mut weather = String::from("site_id,model,init_at,available_at,valid_at,wind_speed_ms\n");
    let init = time("2026-06-01T00:00:00Z") + TimeDelta::hours(hour.into());
    for (id, step) in ["firm", "flexible"].into_iter().flat_map(|id| (0..50).map(move |step| (id, step))) {
        writeln!(weather, "{id},test,{init:?},{init:?},{:?},{wind_ms}", init + TimeDelta::hours(step))
            .unwrap();
    }
    folder.write("weather.csv", weather);
    folder.run("import nwp weather.csv");
    folder.run(&format!("run --now {init:?}"));
}

fn forecast() -> Folder {
    let folder = Folder::with_config(CONFIG);
    forecast_at(&folder, 9, 10.0);
    folder
}

fn trade(folder: &Folder, code: i32, text: &str) -> String {
    folder.write("trades.csv", text);
    printed(code, folder.try_run("import trades trades.csv --portfolio book --timezone Europe/Berlin"))
}

fn export(folder: &Folder, flags: &str) -> Vec<HashMap<String, String>> {
    records(&folder.run(&format!("export --portfolio book --day 2026-06-02 {flags}")))
}

fn number(row: &HashMap<String, String>, column: &str) -> f64 {
    row[column].parse().unwrap()
}

#[test]
fn the_open_position_is_against_the_trades_that_stand_and_elsewhere_against_the_last_export() {
    let folder = forecast();
    let first = export(&folder, NOW);
    assert!(first.iter().all(|row| row["change_mw"].is_empty() && row["open_mw"].is_empty()));
    let [early, later, too_late] = ["08:00", "08:30", "11:00"].map(|time| format!("2026-06-01T{time}Z"));
    let hours = |from: &str, to: &str| format!("2026-06-02T{from}Z,2026-06-02T{to}Z");
    let original = format!(
        "{TRADES}\na,{early},{},8,50,\nb,{early},{},-2,40,\nmoved,{early},{},5,,\nwrong,{early},{},9,,\n\
         shape,{early},{},1,,\nshape,{early},{},2,,\n",
        hours("00:00", "02:00"),
        hours("01:15", "01:45"),
        hours("03:00", "04:00"),
        hours("04:00", "05:00"),
        hours("05:00", "06:00"),
        hours("06:00", "07:00"),
    );
    trade(&folder, 0, &original);
    let changes = format!(
        "{TRADES}\na,{later},{},6,50,\nmoved,{later},2026-06-09T03:00Z,2026-06-09T04:00Z,5,,\nwrong,{early},,,,,true\nb,{too_late},,,,,true\n",
        hours("00:00", "02:00")
    );
    trade(&folder, 0, &changes);
    // An older blotter that is sent again changes nothing.
    trade(&folder, 0, &format!("{original}\n"));
    forecast_at(&folder, 10, 8.0);
    let second = export(&folder, "--now 2026-06-01T10:00:00Z");
    let traded = Vec::from_iter(second[..8].iter().map(|row| &*row["traded_mw"]));
    assert_eq!(traded, ["6.0", "5.0", "", "", "", "1.0", "2.0", ""]);
    for (before, row) in first.iter().zip(&second) {
        let change_mw = number(row, "power_mw") - number(before, "power_mw");
        assert!(change_mw < -1.0);
        assert_near(number(row, "change_mw"), change_mw, 1e-9);
        let open_mw =
            row["traded_mw"].parse().map_or(change_mw, |traded_mw: f64| number(row, "power_mw") - traded_mw);
        assert_near(number(row, "open_mw"), open_mw, 1e-9);
    }
    assert_has(&folder.run("lineage gold/schedules.open_mw"), &["bronze/trades"]);
}

#[test]
fn a_blotter_with_sides_and_local_times_is_read_and_a_doubtful_one_is_not() {
    let folder = Folder::with_config(CONFIG);
    let blotter = |side: &str, price: &str| {
        format!(
            "Deal ID;Trade time;Delivery date;From;To;{side};Volume (MW);{price};Status\n\
             7;25.10.2025 10:00;26.10.2025;23:00;00:00;Buy;2,5;4,2;Executed\n8;25.10.2025 10:01;26.10.2025;02:15;02:30;Sell;1;4;\n"
        )
    };
    assert_has(&trade(&folder, 2, &blotter("Type", "Price")), &["--column 'side=Type'"]);
    let letters = blotter("Type", "Price").replace("Buy", "B").replace("Sell", "S");
    assert_has(&trade(&folder, 2, &letters), &["--column 'side=Type'"]);
    let called_off = blotter("B/S", "Price").replace("Status", "State").replace(";4;\n", ";4;Cancelled\n");
    assert_has(&trade(&folder, 2, &called_off), &["--column 'cancelled=State'"]);
    assert_has(&trade(&folder, 2, &blotter("B/S", "Price (GBP/MWh)")), &["is in GBP", "market de is in EUR"]);
    assert_has(
        &trade(&folder, 0, &blotter("B/S", "Price (ct/kWh)")),
        &["1 rows landed, 1 rejected", "occurs twice"],
    );
    let [row] = &folder.rows::<Trade>()[..] else { panic!() };
    assert_eq!((row.power_mw, row.price, row.currency.as_deref()), (-2.5, Some(42.0), Some("EUR")));
    assert_eq!(
        [row.delivery_start, row.delivery_end],
        ["2025-10-26T22:00:00Z", "2025-10-26T23:00:00Z"].map(time)
    );
    assert_has(&printed(2, folder.try_run("import trades trades.csv")), &["--portfolio ID"]);
}

#[test]
fn the_cheapest_quantile_follows_recent_prices_and_says_when_they_favour_none() {
    let folder = forecast();
    let export = || {
        printed(
            0,
            folder.try_run(&format!("export --portfolio small --day tomorrow --quantile cheapest {NOW}")),
        )
    };
    let prices = |header: &str, values: &str| {
        let days =
            (20..31).map(|day| format!("2026-05-{day}T00:00Z,2026-05-{}T00:00Z,50,{values}\n", day + 1));
        folder.write(
            "prices.csv",
            format!("delivery_start,delivery_end,day_ahead_price,{header}\n{}", days.collect::<String>()),
        );
        folder.run("import prices prices.csv");
    };
    assert_has(&export(), &["warning: this is q50, since under 7 of the 28 days", ",forecast,q50,"]);
    prices("imbalance_price", "70");
    assert_has(&export(), &["warning: this is q50, since one imbalance price"]);
    prices("imbalance_long_price,imbalance_short_price", "44,74");
    assert_has(
        &export(),
        &["q20 is cheapest", "too many cost 6.00 EUR, and one too few 24.00 EUR", ",forecast,q20,"],
    );
}

#[test]
fn volume_that_switches_off_is_listed_with_its_price_whether_or_not_the_price_is_known() {
    let folder = forecast();
    let unknown = export(&folder, &format!("--quantile mean {NOW}"));
    folder.write("prices.csv", "delivery_start,delivery_end,day_ahead_price,known_at\n2026-06-02T00:00Z,2026-06-03T00:00Z,-30,2026-06-01T09:00Z\n");
    folder.run("import prices prices.csv");
    folder.run("run --now 2026-06-01T09:01:00Z");
    let known = export(&folder, "--quantile mean --now 2026-06-01T09:01:00Z");
    let site_mw = number(&unknown[3], "power_mw") / 2.0;
    for rows in [&unknown, &known] {
        let (night, evening) = (&rows[3], &rows[20]);
        assert_eq!(
            ["switch_off_price", "switch_off_mw_2", "switch_off_price_2", "currency"]
                .map(|name| &*night[name]),
            ["0.0", "2.0", "-20.0", "EUR"]
        );
        assert_near(number(night, "switch_off_mw"), site_mw - 2.0, 0.11);
        assert_near(number(night, "firm_mw"), site_mw, 0.11);
        assert_near(number(evening, "firm_mw"), site_mw + 2.0, 0.21);
        assert_eq!(evening["switch_off_price_2"], "");
    }
    assert_near(number(&known[3], "power_mw"), site_mw, 0.11);
    assert!(!folder.run(&format!("export --portfolio small --day tomorrow {NOW}")).contains("switch_off"));
}

#[test]
fn a_late_or_corrected_price_revises_the_cost_and_another_currency_is_refused() {
    let folder = forecast();
    folder.write(
        "output.csv",
        "asset_id,interval_start,interval_end,power_mw\nfirm,2026-06-01T12:00Z,2026-06-01T13:00Z,1\n",
    );
    folder.run("import telemetry output.csv");
    let costs = |hour: u32, prices: &str| {
        folder.write("prices.csv", format!("delivery_start,delivery_end,day_ahead_price,imbalance_price\n2026-06-01T12:00Z,2026-06-01T13:00Z,{prices}\n"));
        folder.run("import prices prices.csv");
        folder.run(&format!("run --now 2026-06-02T0{hour}:30:00Z"));
        Vec::from_iter(
            folder
                .rows::<ImbalanceCost>()
                .into_iter()
                .filter(|row| &*row.subject_id == "firm")
                .map(|row| (row.imbalance_cost / row.short_mwh).round()),
        )
    };
    assert_eq!(costs(1, "40,"), [0.0; 0]);
    assert_eq!(costs(2, ",100"), [60.0]);
    assert_eq!(costs(3, "-10,"), [110.0]);
    folder.write("gatecast.toml", CONFIG.replace("EUR", "CHF"));
    let compare =
        "compare --site firm --at-gate default --from 2026-06-01 --to 2026-06-02 --now 2026-06-02T04:00Z";
    assert_has(&printed(2, folder.try_run(compare)), &["both CHF and EUR"]);
}

#[test]
fn the_page_gets_a_portfolios_trades_only_with_a_role_that_may_see_them_all() {
    let folder = forecast();
    trade(&folder, 0, &format!("{TRADES}\na,2026-06-01T08:00Z,2026-06-02T00:00Z,2026-06-02T01:00Z,8,50,\n"));
    let roles = [
        ("desk", "tables = ['*']"),
        ("gold", "tables = ['gold/*']"),
        ("masked", "tables = ['*']\nmask = ['power_mw']"),
    ];
    let policy: String = roles.iter().map(|(id, rest)| format!("[[role]]\nid = '{id}'\n{rest}\n")).collect();
    folder.write("gatecast.toml", format!("{CONFIG}{policy}"));
    let tokens = roles.map(|(id, _)| folder.run(&format!("token create --role {id} --name {id}")));
    let (server, _) = Served::by(&folder, &["serve", "--now", "2026-06-01T09:01:00Z"]);
    let trades = |token: &String| {
        server.ask("GET", "/page/subject?id=book", Some(token.trim())).json()["trades"].clone()
    };
    crate::served::until(|| trades(&tokens[0])[0]["power_mw"] == 8.0);
    assert!(trades(&tokens[1]).is_null() && trades(&tokens[2]).is_null());
}
