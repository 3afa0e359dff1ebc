//! `gatecast serve` with no policy.

use std::io::BufRead;

use serde_json::Value;

use crate::served::{NOW, Served, config, lake, until};
use crate::support::{Folder, assert_has};

#[test]
fn the_api_gives_golds_rows_and_follows_its_commits() {
    let folder = lake(&config(""));
    let shown = |arguments: &str| {
        serde_json::from_str::<Vec<Value>>(&folder.run(&format!("show {arguments} --format json"))).unwrap()
    };
    let server = Served::start(&folder, NOW);
    let first = server.get("/v1/forecast?site=hill").rows();
    assert_eq!((first.len(), &first), (176, &shown("forecast_latest --site hill")));
    assert_eq!(
        server.get("/v1/forecast?portfolio=north").rows(),
        shown("portfolio_forecast --portfolio north")
    );
    assert_eq!(
        server.get("/v1/forecast?site=hill&from=2026-06-01T12:05+02:00&to=2026-06-01T10:30Z").rows(),
        first[4..6]
    );
    let csv = server.get("/v1/forecast?site=hill&format=csv").text();
    assert_eq!(csv, folder.run("show forecast_latest --site hill --format csv"));

    let events = server.send("GET /v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut events = events.lines().map(Result::unwrap);
    events.find(|line| line.contains("connected")).unwrap();
    folder.run("run --now 2026-06-01T09:01:00Z");
    assert_has(
        &events.find(|line| line.starts_with("data:")).unwrap(),
        &["\"issued_at\":\"2026-06-01T09:01:00Z\""],
    );
    assert_eq!(server.get("/v1/forecast?site=hill").rows()[0]["issued_at"], "2026-06-01T09:01:00Z");
    assert_eq!(server.get("/v1/forecast?site=hill&as_of=2026-06-01T09:00:59Z").rows(), first);
    assert_eq!(shown("forecast --site hill --as-of 2026-06-01T09:00:59Z"), first);
    assert_eq!(shown("forecast --site hill --at-gate default --to 2026-06-01T09:45:00Z").len(), 1);

    assert_eq!(server.get("/v1/status").json()["sites"][0]["basis"], "corrected");
    assert_has(
        &server.get("/metrics").text(),
        &["gatecast_gates_missed 0", "gatecast_http_responses_total{status=\"200\"}"],
    );
}

#[test]
fn a_forecast_from_a_clock_that_was_ahead_is_stale() {
    let folder = lake(&config(""));
    folder.run("run --now 2026-06-02T09:00:00Z");
    let reply = Served::start(&folder, NOW).get("/v1/forecast?site=hill");
    assert_eq!(reply.status, 409);
    assert_has(&reply.text(), &["\"error\":\"stale\"", "2026-06-02T09:00:", "wrong clock"]);
    let status = folder.try_run(&format!("status --now {NOW}"));
    assert_eq!(status.code, 3);
    assert_has(&status.stdout, &["ALERT forecast_stale hill", "wrong clock"]);
}

#[test]
fn a_replay_may_step_ahead_of_its_server() {
    let folder = lake(&config(""));
    folder.run("run --now 2026-06-01T10:00:00Z");
    assert_eq!(Served::start(&folder, NOW).get("/v1/forecast?site=hill").status, 200);
}

#[test]
fn a_stale_forecast_is_refused_with_its_reason_unless_it_is_asked_for() {
    let folder = lake(&config(""));
    let server = Served::start(&folder, "2026-06-01T09:40:00Z");
    for query in [
        "site=hill",
        "portfolio=all&format=csv",
        "site=hill&from=2027-01-01",
        "site=hill&from=2027-01-01&as_of=2026-06-01T09:20:00Z",
        "site=hill&as_of=2026-06-01T09:20:00Z",
    ] {
        let reply = server.get(&format!("/v1/forecast?{query}"));
        assert_eq!(reply.status, 409, "{query}");
        assert_has(&reply.text(), &["\"error\":\"stale\"", "good until 2026-06-01T09:15:"]);
        assert_eq!(server.get(&format!("/v1/forecast?{query}&allow_stale=true")).status, 200);
    }
    assert_eq!(server.get("/v1/forecast?site=hill&as_of=2026-06-01T09:10:00Z").status, 200);
    assert_eq!(
        folder.try_run("export --portfolio north --day 2026-06-02 --now 2026-06-01T09:40:00Z").code,
        3
    );
}

#[test]
fn a_server_that_starts_before_the_lake_exists_picks_it_up() {
    let folder = Folder::with_config(&config(""));
    let server = Served::start(&folder, NOW);
    assert_has(&server.get("/v1/forecast?site=hill").text(), &["no_forecast"]);
    assert_eq!(server.get("/page/fleet").json()["vintage"], Value::Null);
    folder.run("run --now 2026-06-01T09:00:00Z");
    until(|| server.get("/v1/forecast?site=hill").status == 200);
    assert_eq!(server.get("/health").status, 200);
}

#[test]
fn a_portfolios_actuals_leave_out_periods_that_lack_a_site_from_memory_and_from_the_lake() {
    let folder = lake(&config(""));
    let server = Served::start(&folder, NOW);
    assert_eq!(server.get("/v1/actuals?site=hill").rows().len(), 12);
    let rows = server.get("/v1/actuals?portfolio=north").rows();
    assert_eq!((rows.len(), &rows[0]["portfolio_id"]), (8, &Value::from("north")));
    assert!((rows[0]["power_mw"].as_f64().unwrap() - 3.014).abs() < 1e-9);
    assert_eq!(server.get("/v1/actuals?portfolio=north&from=2026-04-01&to=2026-06-02").rows(), rows);
}

#[test]
fn requests_that_are_wrong_or_past_a_limit_are_refused_with_the_cause() {
    let folder = lake(&config(""));
    let server = Served::start(&folder, NOW);
    for (path, status, cause) in [
        ("/v1/forecast", 400, "either site=ID or portfolio=ID"),
        ("/v1/forecast?site=hill&asof=2026-06-01", 400, "allowed: site, portfolio, from, to, as_of"),
        ("/v1/forecast?site=hill&site=dale", 400, "given twice"),
        ("/v1/forecast?site=hill&from=noon", 400, "is not a time"),
        ("/v1/forecast?site=hill&from=2026-06-02&to=2026-06-01", 400, "later than from"),
        ("/v1/actuals?site=hill&from=2020-01-01", 400, "limit of 93 days"),
        ("/v1/forecast?site=hill&allow_stale=maybe", 400, "true or false"),
        ("/v1/forecast?site=north", 404, "is a portfolio"),
        ("/v1/forecast?site=%FF%00", 404, "there is no site"),
        ("/v2", 404, "/openapi.json"),
        (&format!("/v1/forecast?site={}", "x".repeat(5000)), 414, "4096 bytes"),
    ] {
        let reply = server.get(path);
        assert_eq!(reply.status, status, "{path}");
        assert_has(&reply.text(), &[cause]);
    }
    assert_eq!(server.ask("DELETE", "/v1/forecast?site=hill", None).status, 405);
    let request =
        |more: &str| server.status_of(&format!("GET /health HTTP/1.1\r\nHost: localhost\r\n{more}"));
    assert_eq!(request(&format!("Padding: {}\r\n\r\n", "x".repeat(70_000))), "431");
    assert_eq!(request(&format!("Content-Length: 70000\r\n\r\n{}", "x".repeat(70_000))), "413");
}

#[test]
fn requests_and_connections_past_their_limits_are_turned_away_and_the_server_recovers() {
    let folder = Folder::with_config(&config("[serve]\nmax_requests_per_second = 2\nmax_connections = 4"));
    let server = Served::start(&folder, NOW);
    until(|| server.get("/health").status == 429);
    let health = || server.status_of("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut idle = Vec::new();
    until(|| {
        idle.push(server.send("GET"));
        health() == "503"
    });
    drop(idle);
    until(|| health() == "200");
}

#[test]
fn with_no_policy_it_is_for_this_machine_alone() {
    let folder = Folder::with_config(&config(""));
    let refused = folder.try_run("serve --listen 0.0.0.0:0");
    assert_eq!(refused.code, 2);
    assert_has(&refused.stderr, &["no access policy"]);
    let server = Served::start(&folder, NOW);
    for (host, status) in [
        ("localhost:1", "200"),
        ("[::1]:80", "200"),
        ("example.com", "403"),
        ("127.0.0.1.example.com", "403"),
    ] {
        assert_eq!(server.status_of(&format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n")), status, "{host}");
    }
}
