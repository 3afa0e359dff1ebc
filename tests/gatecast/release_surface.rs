//! All that the first release's `gatecast` offered is still offered. `tests/release-1/surface/` lists it.

use std::io::BufRead;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::release::surface::Surface;
use crate::release_lake::{NOW, add_to_config, released_lake, released_token};
use crate::served::Served;
use crate::support::Folder;

/// Long after the lake's last run.
const LATER: &str = "2026-06-18T10:00:00Z";
const SHARED_TABLE: &str = "/delta-sharing/shares/gatecast/schemas/gold/tables/forecast_latest";

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn an_addition_passes_and_any_other_change_fails() {
    let lacks = |today: Value| {
        let mut surface = Surface::default();
        surface.add_json("", &today);
        surface.lacks(".age: integer\n.error")
    };
    assert_eq!(lacks(json!({"age": 1, "error": "now it has a type", "added": true})), [""; 0]);
    assert_eq!(lacks(json!({"age": 1})), [".error"]);
    assert_eq!(lacks(json!({"age_seconds": 1, "error": null})), [".age: integer"]);
    assert_eq!(lacks(json!({"age": 1.5, "error": null})), [".age: integer"]);
}

#[test]
fn commands_and_flags_are_kept() {
    let (folder, mut surface) = (Folder::empty(), Surface::default());
    surface.add_command("gatecast", &|arguments| folder.run(arguments));
    surface.assert_keeps("commands");
}

#[test]
fn config_keys_are_kept() {
    let (folder, mut surface) = (Folder::empty(), Surface::default());
    surface.add_config_keys("", &|config| {
        folder.write("gatecast.toml", config);
        folder.try_run("status").stderr
    });
    surface.assert_keeps("config-keys");
}

#[test]
fn columns_keep_their_types_and_nullability() {
    // A new lake, since an old one would show the release's own schemas.
    let (folder, mut surface) = (released_lake(), Surface::default());
    let lake = folder.path().join("lake");
    std::fs::remove_dir_all(&lake).unwrap();
    folder.run("import outages imported/outages.csv --profile planner");
    folder.run("maintain");
    for table in gatecast_jobs::tables::ALL.map(|def| def.name) {
        let first_commit = lake.join(format!("{table}/_delta_log/{:020}.json", 0));
        let actions = std::fs::read_to_string(first_commit).unwrap();
        let schema =
            actions.lines().find_map(|line| json(line)["metaData"]["schemaString"].as_str().map(json));
        for field in items(&schema.unwrap()["fields"]) {
            let [name, kind] = ["name", "type"].map(|key| field[key].as_str().unwrap());
            let nulls = if field["nullable"] == true { "nullable" } else { "not null" };
            surface.add(format!("{table}.{name}: {kind}, {nulls}"));
        }
    }
    surface.assert_keeps("columns");
}

#[test]
fn routes_and_their_parameters_are_kept() {
    let (folder, mut surface) = (released_lake(), Surface::default());
    let document = Served::start(&folder, NOW).get("/openapi.json").json();
    // The page's own routes serve only their release.
    for (path, methods) in
        document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.starts_with("/page/"))
    {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            for parameter in items(&operation["parameters"]).iter().filter(|one| one["in"] == "query") {
                let [name, kind] =
                    [&parameter["name"], &parameter["schema"]["type"]].map(|text| text.as_str().unwrap());
                surface.add(format!("{route}?{name}: {kind}"));
            }
            surface.add(route);
        }
    }
    surface.assert_keeps("routes");
}

#[test]
fn the_json_fields_of_the_api_are_kept() {
    let (folder, token, mut surface) = (released_lake(), released_token(), Surface::default());
    let server = Served::start(&folder, NOW);
    for path in [
        "/v1/forecast?site=hill",
        "/v1/forecast?portfolio=germany",
        "/v1/forecast?site=hill&as_of=2026-06-15T09:20:00Z",
        "/v1/forecast?site=unknown",
        "/v1/actuals?site=hill",
        "/v1/actuals?portfolio=germany",
        "/v1/status",
        "/health",
        "/delta-sharing/shares",
        "/delta-sharing/shares/gatecast",
        "/delta-sharing/shares/gatecast/schemas",
        "/delta-sharing/shares/gatecast/all-tables",
        &format!("{SHARED_TABLE}/metadata"),
    ] {
        for line in server.ask("GET", path, Some(&token)).text().lines() {
            surface.add_json(&format!("{path} $"), &json(line));
        }
    }
    let head = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nLast-Event-ID: 0");
    let stream = server.send(&format!("GET /v1/events HTTP/1.1\r\n{head}\r\n\r\n"));
    let event = stream.lines().find_map(|line| line.unwrap().strip_prefix("data: ").map(json));
    surface.add_json("/v1/events $", &event.unwrap());
    surface.assert_keeps("api-fields");
}

#[test]
fn status_fields_alerts_and_metrics_are_kept() {
    let (folder, mut surface) = (released_lake(), Surface::default());
    let mut add_status = |now: &str| {
        let status =
            json(&folder.try_run(&format!("status --json --now {now} --prometheus status.prom")).stdout);
        surface.add_json("status $", &status);
        for alert in items(&status["alerts"]) {
            surface.add(format!("alert {}", alert["name"].as_str().unwrap()));
        }
        add_metrics(
            &mut surface,
            "textfile",
            &std::fs::read_to_string(folder.path().join("status.prom")).unwrap(),
        );
    };
    // Limits that no run can meet.
    add_to_config(&folder, "[status]\nmax_run_duration = '1ms'\nmin_gate_margin = '1h'\n");
    add_status(NOW);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap();
    add_to_config(&folder, &format!("[broker]\nurl = 'mqtt://{}'\n", closed.local_addr().unwrap()));
    std::thread::spawn(move || closed.incoming().for_each(drop));
    assert_eq!(folder.try_run(&format!("run --now {NOW}")).code, 1);
    add_status(LATER);

    let (server, token) = (Served::start(&folder, LATER), released_token());
    // The count of responses has no sample until there has been one.
    server.get("/health");
    add_metrics(&mut surface, "/metrics", &server.ask("GET", "/metrics", Some(&token)).text());
    surface.assert_keeps("monitoring");
}

fn add_metrics(surface: &mut Surface, source: &str, text: &str) {
    for line in text.lines() {
        if let Some(declared) = line.strip_prefix("# TYPE ") {
            surface.add(format!("{source} {}", declared.replace(' ', ": ")));
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            for (label, _) in labels.split("\",").filter_map(|pair| pair.split_once('=')) {
                surface.add(format!("{source} {name}: label {label}"));
            }
        }
    }
}
