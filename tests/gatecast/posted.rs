//! `POST /v1/telemetry`.

use gatecast_jobs::tables::{Audit, Reading, Rejected, Telemetry};
use serde_json::{Value, json};

use crate::access::token;
use crate::served::{NOW, Reply, Served, config, until};
use crate::support::{Folder, assert_has};

const JSON: (&str, &str) = ("Content-Type", "application/json");
const POLICY: &str = "[[role]]\nid = 'plant'\nwrite = ['telemetry']\nsites = ['hill', 'dale']\n[[role]]\nid = 'reader'\ntables = ['*']\n";

fn post(server: &Served, query: &str, headers: &[(&str, &str)], body: impl ToString) -> Reply {
    server.post(&format!("/v1/telemetry{query}"), headers, body)
}

fn row(asset_id: &str, minute: u32, kw: f64) -> Value {
    let time = |minute| format!("2026-06-01T08:{minute:02}:00Z");
    json!({"asset_id": asset_id, "interval_start": time(minute), "interval_end": time(minute + 5), "power_kw": kw})
}

fn counts(reply: &Reply) -> [u64; 3] {
    ["readings_landed", "readings_repeated", "rows_rejected"].map(|name| reply.json()[name].as_u64().unwrap())
}

#[test]
fn rows_are_committed_before_the_answer_and_retries_land_once() {
    let folder = Folder::with_config(&config(""));
    let server = Served::start(&folder, NOW);
    let body =
        json!({"rows": [row("hill", 0, 900.0), {"asset_id": "hill", "power_kw": 1}, row("dale", 0, 800.0)]});
    let replies = std::thread::scope(|scope| {
        [0; 4].map(|_| scope.spawn(|| post(&server, "", &[JSON], &body))).map(|one| one.join().unwrap())
    });
    assert_eq!(replies.iter().map(|reply| counts(reply)[0]).sum::<u64>(), 2);
    assert_eq!(replies[0].json()["rejections"][0]["row"], 2);
    drop(server);
    assert_eq!((folder.rows::<Reading>().len(), folder.rows::<Rejected>().len()), (2, 1));

    let server = Served::start(&folder, NOW);
    assert_eq!(counts(&post(&server, "", &[JSON], &body)), [0, 2, 1]);
    let csv = "Asset;Start;End;Power (MW)\nhill;2026-06-01T08:05Z;2026-06-01T08:10Z;1,5\n";
    assert_eq!(counts(&post(&server, "", &[JSON], json!({"rows": [row("hill", 5, 1500.0)]}))), [1, 0, 0]);
    let first = [("Content-Type", "text/csv; charset=utf-8"), ("Idempotency-Key", "a")];
    assert_eq!(counts(&post(&server, "", &first, csv)), [1, 0, 0]);
    assert_eq!(counts(&post(&server, "", &[JSON], json!({"rows": [row("hill", 5, 1600.0)]}))), [1, 0, 0]);
    assert_eq!(
        counts(&post(&server, "", &first, csv)),
        [0, 1, 0],
        "a late retry does not undo the correction"
    );

    folder.run(&format!("run --now {NOW}"));
    let mut silver = Vec::from_iter(folder.rows::<Telemetry>().iter().map(|row| row.power_kw.unwrap()));
    silver.sort_by(f64::total_cmp);
    assert_eq!(silver, [800.0, 900.0, 1600.0]);
}

#[test]
fn a_token_writes_only_its_own_sites_and_every_try_is_audited() {
    let folder = Folder::with_config(&config(POLICY));
    let [plant, reader] =
        ["plant --name scada", "reader"].map(|role| format!("Bearer {}", token(&folder, role)));
    let server = Served::start(&folder, NOW);
    let send = |token: &str, asset_id| {
        post(
            &server,
            "",
            &[JSON, ("Authorization", token)],
            json!({"rows": [row("hill", 0, 5.0), row(asset_id, 5, 6.0)]}),
        )
    };
    assert_eq!([send("", "hill").status, send(&reader, "hill").status], [401, 403]);
    let (hidden, unknown) = (send(&plant, "hidden-moor"), send(&plant, "nowhere"));
    assert_eq!((hidden.status, hidden.text()), (403, unknown.text()));
    assert_eq!(counts(&send(&plant, "dale")), [2, 0, 0]);
    assert!(folder.rows::<Reading>().iter().all(|row| &*row.origin == "http:scada"));
    assert_eq!(server.ask("GET", "/v1/actuals?site=hill", plant.strip_prefix("Bearer ")).status, 403);
    let writes = || Vec::from_iter(folder.rows::<Audit>().into_iter().filter(|row| &*row.action == "write"));
    until(|| writes().len() == 5);
    assert_eq!(writes().iter().filter(|row| &*row.outcome == "ok" && &*row.actor == "scada").count(), 1);
}

#[test]
fn what_cannot_be_taken_is_refused_with_its_cause_and_nothing_lands() {
    let profile =
        "[[import_profile]]\nid = 'meter'\ncolumns = { counter_kwh = 'E', time = 't' }\nasset = 'dale'\n";
    let folder = Folder::with_config(&config(profile));
    let server = Served::start(&folder, NOW);
    let good = json!({"rows": [row("hill", 0, 5.0)]}).to_string();
    let many = format!("asset_id,start,end,power_kw\n{}", "hill,1780300800,1780301100,5\n".repeat(50_001));
    for (query, headers, body, status, cause) in [
        ("", &[("Content-Type", "text/plain")][..], &*good, 415, "application/json"),
        ("", &[JSON, ("Origin", "https://example.org")], &good, 403, "another web page"),
        ("", &[JSON, ("X-Forwarded-For", "192.0.2.1")], &good, 403, "proxy"),
        ("?profile=none", &[JSON], &good, 400, "allowed: meter"),
        ("", &[JSON], &good[..30], 400, "not completely written"),
        ("", &[JSON], "{\"rows\": []}", 400, "it has none"),
        ("", &[JSON], &good.replace("00Z", "00"), 400, "no time zone"),
        ("", &[("Content-Type", "text/csv")], &many, 413, "50000 rows"),
    ] {
        let reply = post(&server, query, headers, body);
        assert_eq!(reply.status, status, "{}", reply.text());
        assert_has(&reply.text(), &[cause]);
    }
    let head = "POST /v1/telemetry HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\nContent-Length: 4194305\r\n\r\n";
    assert_eq!(server.status_of(&format!("{head}{}", "x".repeat((4 << 20) + 1))), "413");

    // A counter goes on from one request to the next.
    for (minute, kwh) in [(0, 5000), (10, 5100)] {
        post(
            &server,
            "?profile=meter",
            &[JSON],
            json!({"t": format!("2026-06-01T08:{minute:02}:00Z"), "E": kwh}),
        )
        .json();
    }
    let power = folder.rows::<Reading>().into_iter().filter(|row| &*row.signal == "power_kw");
    assert_eq!(Vec::from_iter(power.map(|row| (row.asset_id, row.mean))), [("dale".into(), Some(600.0))]);
}
