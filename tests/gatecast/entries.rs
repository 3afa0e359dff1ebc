//! Outages, overrides and trades that are entered by a command or a request.

use gatecast_jobs::tables::{
    Audit, Forecast, GateError, LatestEnergy, LatestForecast, Outage, Override, PortfolioForecast, Scheduled,
    Trade,
};
use serde_json::{Value, json};

use crate::access::token;
use crate::served::{NOW, Reply, Served, config, lake, until};
use crate::support::{Folder, assert_has, assert_near, records, time};

const JSON: (&str, &str) = ("Content-Type", "application/json");
const NOON: &str = "2026-06-01T10:00:00Z";

fn enter(server: &Served, kind: &str, row: &Value) -> Reply {
    server.post(&format!("/v1/{kind}"), &[JSON], json!({"rows": [row]}))
}

fn at_noon(folder: &Folder, site_id: &str) -> LatestForecast {
    folder
        .rows::<LatestForecast>()
        .into_iter()
        .find(|row| *row.site_id == *site_id && row.delivery_start == time(NOON))
        .unwrap()
}

fn north_at_noon(folder: &Folder) -> PortfolioForecast {
    let rows = folder.rows::<PortfolioForecast>().into_iter();
    rows.filter(|row| *row.portfolio_id == *"north" && row.delivery_start == time(NOON))
        .max_by_key(|row| row.produced_at)
        .unwrap()
}

fn with(row: &Value, more: Value) -> Value {
    let mut row = row.clone();
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

#[test]
fn an_override_is_published_beside_the_models_number_in_the_site_its_portfolio_and_its_day() {
    let [plain, folder] = [0; 2].map(|_| lake(&config("")));
    let now = "--now 2026-06-01T09:01:00Z";
    let span = "--from 2026-06-01T12:00 --to 2026-06-01T12:20";
    folder
        .run(&format!("override --site hill --id a --mean-mw 0.25 {span} --reason crane --author ann {now}"));
    folder.run(&format!("override --portfolio north --id b --change-mw -0.5 {span} --reason hunch {now}"));
    let export = folder.try_run(&format!("export --portfolio north --day tomorrow --dry-run {now}"));
    assert_has(&export.stderr, &["the override of hill is newer than the forecast"]);
    for folder in [&plain, &folder] {
        folder.run(&format!("run --now {NOW}"));
    }
    let (model, hill) = (at_noon(&plain, "hill"), at_noon(&folder, "hill"));
    assert_eq!(
        (hill.mean_mw, hill.model_mw, model.model_mw),
        (0.25, Some(model.mean_mw), Some(model.mean_mw))
    );
    assert!(0.0 <= hill.q05_mw && hill.q10_mw <= hill.q90_mw && hill.q90_mw < model.q90_mw);
    let (model_sum, sum) = (north_at_noon(&plain), north_at_noon(&folder));
    assert_near(sum.mean_mw, 0.25 + at_noon(&folder, "dale").mean_mw - 0.5, 1e-5);
    assert_near(sum.model_mw.unwrap(), model_sum.mean_mw, 1e-5);

    // It covers a third of the second period, and nothing else.
    let moved = folder.rows::<LatestForecast>().into_iter().filter(|row| row.model_mw != Some(row.mean_mw));
    let [_, second] = &Vec::from_iter(moved)[..] else { panic!() };
    assert_near(second.mean_mw, (0.25 + 2.0 * second.model_mw.unwrap()) / 3.0, 1e-5);
    let day_mwh = |folder: &Folder| {
        let days = folder.rows::<LatestEnergy>().into_iter().filter(|row| *row.subject_id == *"hill");
        days.min_by_key(|row| row.day_start).unwrap().mean_mwh
    };
    let taken_mwh = (model.mean_mw - 0.25 + second.model_mw.unwrap() - second.mean_mw) / 4.0;
    assert_near(day_mwh(&plain) - day_mwh(&folder), taken_mwh, 1e-4);
    assert_has(
        &folder.run(&format!("explain --site hill --delivery {NOON}")),
        &["entered by the desk", "by ann: crane"],
    );

    folder.run("outage --site hill --available-mw 0.1 --from 2026-06-01T11:00 --now 2026-06-01T09:03:00Z");
    folder.run("run --now 2026-06-01T09:04:00Z");
    assert!(at_noon(&folder, "hill").mean_mw <= 0.1, "a notice still binds");
    folder.run("outage --site hill --from 2026-06-01T11:00 --cancel --now 2026-06-01T09:05:00Z");
    let export =
        folder.try_run("export --portfolio north --day tomorrow --dry-run --now 2026-06-01T09:05:00Z");
    assert_has(&export.stderr, &["the outage of hill was cancelled after the forecast"]);
    folder.run("override --site hill --id a --cancel --now 2026-06-01T09:05:00Z");
    for folder in [&plain, &folder] {
        folder.run("run --now 2026-06-01T09:06:00Z");
    }
    assert_eq!(
        at_noon(&folder, "hill").mean_mw,
        at_noon(&plain, "hill").mean_mw,
        "nothing was learned from it"
    );
}

#[test]
fn an_override_overrules_a_stop_and_keeps_to_notices_and_connections() {
    let overridden = |more: &str, entries: &[&str]| {
        let folder = lake(&config(more));
        let rows =
            (0..6).map(|n| format!("dale,2026-06-01T09:{:02}Z,2026-06-01T09:{:02}Z,0,0\n", 5 * n, 5 * n + 5));
        folder.write(
            "stop.csv",
            format!("asset_id,interval_start,interval_end,power_kw,available\n{}", String::from_iter(rows)),
        );
        folder.run("import telemetry stop.csv");
        for entry in entries {
            let reason = if entry.starts_with("override") { " --reason x" } else { "" };
            folder.run(&format!("{entry}{reason} --from 2026-06-01 --to 2026-06-02 --now {NOW}"));
        }
        folder.run("run --now 2026-06-01T09:31:00Z");
        [at_noon(&folder, "hill").mean_mw, at_noon(&folder, "dale").mean_mw, north_at_noon(&folder).mean_mw]
    };
    let (hill, dale) = ("override --site hill --mean-mw 4", "override --site dale --mean-mw 4");
    assert_near(overridden("", &["outage --site dale --available-mw 2", dale])[1], 2.0, 1e-5);
    assert_near(
        overridden("", &["outage --site hill --available-mw 2.5", "override --portfolio north --mean-mw 8"])
            [2],
        6.5,
        1e-5,
    );
    let connection = "[[connection]]\nid = 'c'\nsites = ['hill', 'dale']\nlimit_mw = 6.0\n";
    for (found, expected) in overridden(connection, &[hill, dale]).into_iter().zip([4.0, 2.0, 6.0]) {
        assert_near(found, expected, 1e-5);
    }
    assert_near(overridden(connection, &["override --portfolio north --mean-mw 8"])[2], 6.0, 1e-5);
}

#[test]
fn overrides_are_scored_against_the_model_at_each_gate() {
    let folder = lake(&config(""));
    folder.run(&format!(
        "override --site hill --mean-mw 0.5 --from {NOON} --to 2026-06-01T11:00Z --reason test --now {NOW}"
    ));
    folder.run(&format!("run --now {NOW}"));
    folder.write(
        "late.csv",
        format!("asset_id,interval_start,interval_end,power_kw\nhill,{NOON},2026-06-01T11:00Z,400\n"),
    );
    folder.run("import telemetry late.csv");
    folder.run("run --now 2026-06-01T23:20:00Z");
    let moved =
        Vec::from_iter(folder.rows::<Forecast>().into_iter().filter(|row| row.override_mw().is_some()));
    let model_error_mw = moved.iter().map(|row| (row.model_mw.unwrap() - 0.4).abs()).sum::<f64>() / 4.0;
    let score = folder.rows::<GateError>().into_iter().find(|row| *row.subject_id == *"hill").unwrap();
    assert_eq!((moved.len(), score.periods_overridden), (4, Some(4)));
    assert_near(score.override_mae_mw.unwrap(), 0.1, 1e-6);
    assert_near(score.model_mae_mw.unwrap(), model_error_mw, 1e-6);
}

#[test]
fn a_repeat_lands_once_and_entries_are_amended_and_cancelled_by_their_id() {
    let folder = lake(&config(""));
    let server = Served::start(&folder, NOW);
    let (start, end) = ("2026-06-01 12:00", "2026-06-01T11:00:00Z");
    let kinds = [
        (
            "outages",
            json!({"site_id": "hill", "outage_id": "a"}),
            json!({"start": start, "available_mw": 1}),
            "available_mw",
        ),
        (
            "overrides",
            json!({"site_id": "dale", "override_id": "a"}),
            json!({"start": start, "end": end, "mean_mw": 1, "reason": "x"}),
            "mean_mw",
        ),
        (
            "trades",
            json!({"portfolio_id": "north", "trade_id": "a"}),
            json!({"delivery_start": start, "delivery_end": end, "power_mw": 1}),
            "power_mw",
        ),
    ];
    for (kind, id, terms, power) in &kinds {
        let row = with(id, terms.clone());
        let shown = || server.get("/page/subject?id=north").json()[kind].clone();
        for (row, mw) in [
            (row.clone(), json!(1.0)),
            (with(&row, json!({*power: "2,5"})), json!(2.5)),
            (with(id, json!({"cancelled": true})), Value::Null),
        ] {
            let replies = std::thread::scope(|scope| {
                [0; 3].map(|_| scope.spawn(|| enter(&server, kind, &row))).map(|one| one.join().unwrap())
            });
            assert_eq!(
                replies.iter().map(|reply| reply.json()["rows_landed"].as_u64().unwrap()).sum::<u64>(),
                1,
                "{row}"
            );
            until(|| shown()[0][power] == mw);
        }
    }
    assert_eq!(
        [folder.rows::<Outage>().len(), folder.rows::<Override>().len(), folder.rows::<Trade>().len()],
        [3; 3]
    );
    assert_eq!(folder.rows::<Outage>()[0].start_at, time(NOON));

    let shaped = [(NOON, end), (end, "2026-06-02")].map(|(start, end)| {
        json!({"portfolio_id": "north", "trade_id": "b", "delivery_start": start, "delivery_end": end, "power_mw": 1})
    });
    assert_eq!(server.post("/v1/trades", &[JSON], json!({"rows": shaped})).json()["rows_landed"], 2);
    assert_has(
        &enter(&server, "trades", &with(&shaped[1], json!({"is_single": true}))).text(),
        &["has 2 deliveries"],
    );
    let early =
        json!({"site_id": "dale", "start": NOON, "available_mw": 1, "known_at": "2026-06-01T09:06:50Z"});
    assert_eq!([0; 2].map(|_| enter(&server, "outages", &early).json()["rows_landed"].clone()), [1, 0]);
    until(|| server.get("/page/subject?id=dale").json()["outages"][0]["available_mw"] == 1.0);

    let export =
        json!({"portfolio_id": "north", "day": "2026-06-02", "quantile": "q50", "format": "csv", "key": "k"});
    let [first, again] = [0; 2].map(|_| server.post("/page/schedule", &[JSON], &export).json());
    assert_eq!(
        (&first, records(first["document"].as_str().unwrap()).len(), folder.rows::<Scheduled>().len()),
        (&again, 96, 96)
    );
}

#[test]
fn bad_input_names_its_field_and_lands_nothing() {
    let folder = Folder::with_config(&config(""));
    let server = Served::start(&folder, NOW);
    let outage = json!({"site_id": "hill", "start": NOON, "available_mw": 1});
    let over =
        json!({"site_id": "hill", "start": NOON, "end": "2026-06-01T11:00Z", "mean_mw": 1, "reason": "x"});
    let trade = json!({"portfolio_id": "north", "trade_id": "a", "delivery_start": NOON, "delivery_end": "2026-06-02", "power_mw": 1});
    for (kind, good, bad, field) in [
        ("outages", &outage, json!({"site_id": "hil"}), "site_id"),
        ("outages", &outage, json!({"available_mw": 4000}), "available_mw"),
        ("outages", &outage, json!({"available_mw": "1,500"}), "available_mw"),
        ("outages", &outage, json!({"available_mw": "NaN"}), "available_mw"),
        ("outages", &outage, json!({"start": "2026-10-25 02:30"}), "start"),
        ("outages", &outage, json!({"start": "2026-03-29 02:30"}), "start"),
        ("outages", &outage, json!({"end": NOON}), "end"),
        ("outages", &outage, json!({"untill": NOON}), "untill"),
        ("outages", &outage, json!({"known_at": "2027-01-01"}), "known_at"),
        ("outages", &outage, json!({"outage_id": "none", "cancelled": true}), "outage_id"),
        ("overrides", &over, json!({"reason": " "}), "reason"),
        ("overrides", &over, json!({"end": null}), "end"),
        ("overrides", &over, json!({"end": "2027-01-01"}), "end"),
        ("overrides", &over, json!({"change_mw": 1}), "mean_mw"),
        ("overrides", &over, json!({"mean_mw": -1}), "mean_mw"),
        ("trades", &trade, json!({"trade_id": "b", "power_mw": 8000}), "power_mw"),
        ("trades", &trade, json!({"power_mw": 2}), "trade_id"),
        ("trades", &trade, json!({"trade_id": "b", "cancelled": true}), "trade_id"),
    ] {
        let reply = server.post(&format!("/v1/{kind}"), &[JSON], json!({"rows": [good, with(good, bad)]}));
        let refusal: Value = serde_json::from_slice(&reply.bytes).unwrap();
        assert_eq!((reply.status, &refusal["field"]), (400, &json!(field)), "{refusal}");
        assert_has(&reply.text(), &["row 2: "]);
    }
    assert_eq!(
        [folder.rows::<Outage>().len(), folder.rows::<Override>().len(), folder.rows::<Trade>().len()],
        [0; 3]
    );
    let ran = folder.try_run("override --site hill --from 2026-06-01 --to 2026-06-02 --reason x");
    assert_has(&ran.stderr, &["--mean-mw or --change-mw is needed"]);
}

#[test]
fn writing_is_a_right_of_its_own_for_the_roles_sites_and_is_audited() {
    let row = |site_id| json!({"rows": [{"site_id": site_id, "start": NOON, "end": "2026-06-02", "mean_mw": 1, "reason": "x", "author": "bob"}]});
    let folder = Folder::with_config(&config(""));
    let server = Served::start(&folder, NOW);
    for headers in [[JSON, ("Origin", "https://example.com")], [JSON, ("X-Forwarded-For", "192.0.2.1")]] {
        assert_eq!(server.post("/v1/overrides", &headers, row("hill")).status, 403);
    }
    assert_eq!(server.post("/v1/overrides", &[("Content-Type", "text/plain")], row("hill")).status, 415);
    drop(server);

    let policy = "[[role]]\nid = 'acme'\nwrite = ['overrides']\nsites = ['hill']\n[[role]]\nid = 'reader'\ntables = ['*']\n";
    folder.write("gatecast.toml", config(policy));
    let [acme, reader] = ["acme --name ann", "reader"].map(|role| format!("Bearer {}", token(&folder, role)));
    let server = Served::start(&folder, NOW);
    let send =
        |path, token: &str, site_id| server.post(path, &[JSON, ("Authorization", token)], row(site_id));
    assert_eq!(
        [send("/v1/overrides", &reader, "hill").status, send("/v1/outages", &acme, "hill").status],
        [403; 2]
    );
    let [hidden, unknown] = ["dale", "nowhere"].map(|site_id| send("/v1/overrides", &acme, site_id));
    assert_eq!((hidden.status, hidden.text()), (403, unknown.text()));
    assert_eq!(send("/v1/overrides", &acme, "hill").json()["rows_landed"], 1);
    assert_eq!(Vec::from_iter(folder.rows::<Override>().iter().map(|row| &*row.author)), ["ann"]);
    let is_its = |row: &Audit| (&*row.actor, &*row.action, &*row.outcome) == ("ann", "write", "ok");
    until(|| {
        folder
            .rows::<Audit>()
            .iter()
            .any(|row| is_its(row) && row.detail.as_ref().unwrap().contains("hill/2026"))
    });
}
