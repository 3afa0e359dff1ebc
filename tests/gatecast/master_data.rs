//! Portfolios in `show`, late meters on the desk, and a server that follows a spreadsheet.

use serde_json::{Value, json};

use crate::access::token;
use crate::served::{NOW, Served, config, lake, until};
use crate::support::assert_has;

#[test]
fn show_gives_a_portfolio_the_rows_that_the_api_does() {
    let folder = lake(&config(""));
    folder.write(
        "outages.csv",
        "site_id,start_at,end_at,available_mw\n\
         dale,2026-06-05T00:00:00Z,2026-06-06T00:00:00Z,1\nhidden-moor,2026-06-05T00:00:00Z,2026-06-06T00:00:00Z,1\n",
    );
    folder.run("run --now 2026-06-01T09:01:00Z");
    folder.run("import outages outages.csv --known-at 2026-06-01T09:00:00Z");
    let server = Served::start(&folder, NOW);
    let show = |question: &str| -> Vec<Value> {
        serde_json::from_str(&folder.run(&format!("show {question} --portfolio north --format json")))
            .unwrap()
    };
    for (question, route, column) in [
        ("forecast_latest", "forecast?", "mean_mw"),
        ("forecast_latest --to 2026-06-01T10:00:00Z", "forecast?to=2026-06-01T10:00:00Z&", "mean_mw"),
        (&format!("forecast_latest --as-of {NOW}"), &format!("forecast?as_of={NOW}&"), "mean_mw"),
        ("gold/actuals", "actuals?", "power_mw"),
    ] {
        let values = |rows: Vec<Value>| -> Vec<_> {
            let rounded = |row: &Value| format!("{:.3}", row[column].as_f64().unwrap());
            rows.iter()
                .map(|row| (row["portfolio_id"].clone(), row["delivery_start"].clone(), rounded(row)))
                .collect()
        };
        let shown = values(show(question));
        assert_eq!(shown[0].0, "north");
        assert_eq!(shown, values(server.get(&format!("/v1/{route}portfolio=north")).rows()), "{question}");
    }
    assert_eq!(show("outages --columns site_id"), [json!({"site_id": "dale"})]);
}

#[test]
fn a_late_meter_is_no_fault_until_it_is_overdue() {
    const LATER: &str = "2026-06-02T09:30:00Z";
    let delayed = |delay: &str| {
        config("").replace("capacity_mw = 4.0", &format!("capacity_mw = 4.0\ntelemetry_delay = '{delay}'"))
    };
    let folder = lake(&delayed("36h"));
    folder.run(&format!("run --now {LATER}"));
    assert_has(
        &folder.run(&format!("status --now {LATER}")),
        &["on time for its delay", "No limit is broken"],
    );
    let server = Served::start(&folder, LATER);
    let degraded = |expected: f64| {
        let fleet = server.get("/page/fleet").json();
        fleet["subjects"].as_array().unwrap().iter().all(|one| one["next"]["degraded_share"] == expected)
    };
    until(|| degraded(0.0));

    folder.write("gatecast.toml", delayed("2h"));
    folder.run("run --now 2026-06-02T09:30:01Z");
    until(|| degraded(1.0));
    assert_eq!(folder.try_run(&format!("status --now {LATER}")).code, 3);
}

#[test]
fn a_running_server_follows_the_attributes_in_a_sheet() {
    let folder = lake(&config(""));
    let role = "[[role]]\nid = 'east'\ntables = ['gold/*']\nattributes = { region = 'east' }\n";
    folder.write("sites.csv", "Site,Region\nhill,east\ndale,west\n");
    folder.write("gatecast.toml", config(&format!("{role}[fleet]\nsites_file = 'sites.csv'")));
    let (east, server) = (token(&folder, "east"), Served::start(&folder, NOW));
    let status = |site: &str| server.ask("GET", &format!("/v1/forecast?site={site}"), Some(&east)).status;
    assert_eq!(["hill", "dale"].map(status), [200, 404]);
    folder.write("sites.csv", "Site,Region\nhill,north\ndale,east\n");
    until(|| ["hill", "dale"].map(status) == [404, 200]);
}
