//! `gatecast serve` with a policy.

use std::collections::BTreeSet;
use std::io::BufRead;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::Value;

use crate::served::{NOW, Served, config, lake, until};
use crate::support::{Folder, assert_has};

const POLICY: &str = "
[[role]]\nid = 'everything'\ntables = ['*']\nwrite = ['telemetry', 'outages', 'overrides', 'trades', 'schedules']
[[role]]\nid = 'owner'\ntables = ['*']\nattributes = { owner = 'acme' }
[[role]]\nid = 'masked'\ntables = ['gold/*']\nportfolios = ['north']\nmask = ['q10_mw', 'power_mw', 'base_mw']
[[role]]\nid = 'meters'\ntables = ['gold/actuals']\nsites = ['hill']
[[role]]\nid = 'nothing'\ntables = []
";
const ROLES: [&str; 5] = ["everything", "owner", "masked", "meters", "nothing"];
const TABLES: &str = "/delta-sharing/shares/gatecast/schemas";

pub fn token(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("token create --role {arguments}")).trim().into()
}

fn links(server: &Served, token: &str, table: &str) -> Vec<String> {
    let reply =
        server.ask("POST", &format!("{TABLES}/{}/query", table.replace('/', "/tables/")), Some(token));
    assert_eq!(reply.status, 200, "{table}: {}", reply.text());
    let link =
        |line: &str| Some(serde_json::from_str::<Value>(line).unwrap()["file"]["url"].as_str()?.to_owned());
    reply.text().lines().filter_map(link).collect()
}

/// Every row in every file that the token is offered, as text.
pub fn shared_rows(server: &Served, token: &str, table: &str) -> Vec<String> {
    let rows = |link: String| {
        let bytes = server.get(&link).bytes;
        let file = SerializedFileReader::new(Bytes::from(bytes)).unwrap();
        let statistics = format!("{:?}", file.metadata());
        file.get_row_iter(None)
            .unwrap()
            .map(|row| row.unwrap().to_string())
            .chain([statistics])
            .collect::<Vec<_>>()
    };
    links(server, token, table).into_iter().flat_map(rows).collect()
}

#[test]
fn every_route_answers_each_kind_of_reader_by_its_rule() {
    let folder = lake(&config(POLICY));
    let tokens = ROLES.map(|role| token(&folder, role));
    let revoked = token(&folder, "everything --name gone");
    folder.run("token revoke gone");
    let server = Served::start(&folder, NOW);

    // The status with no valid token, and then for each of ROLES.
    let (public, any_token) = ([200; 6], [401, 200, 200, 200, 200, 200]);
    let (forecast, actuals, status) =
        ([401, 200, 200, 200, 403, 403], [401, 200, 200, 200, 200, 403], [401, 200, 200, 403, 403, 403]);
    // The rule is checked before the method.
    let write = [401, 405, 403, 403, 403, 403];
    let table = "/delta-sharing/shares/{share}/schemas/{schema}/tables/{table}";
    let rules = [
        ("/", public),
        ("/page/assets/{name}", public),
        ("/health", public),
        ("/ready", public),
        ("/openapi.json", public),
        ("/v1/forecast?site=hill", forecast),
        ("/v1/forecast?site=hill&as_of=2026-06-01T09:05:00Z", forecast),
        ("/v1/forecast?portfolio=north", [401, 200, 200, 200, 404, 403]),
        ("/v1/forecast?portfolio=all", [401, 200, 404, 404, 404, 403]),
        ("/v1/forecast?site=hidden-moor&as_of=2026-06-01T09:05:00Z", [401, 200, 404, 404, 404, 403]),
        ("/v1/actuals?site=hill", actuals),
        ("/v1/actuals?portfolio=all", [401, 200, 404, 404, 404, 403]),
        ("/v1/energy?site=hill", forecast),
        ("/v1/energy?portfolio=all", [401, 200, 404, 404, 403, 403]),
        ("/v1/portfolio_actuals?portfolio=north", forecast),
        ("/v1/portfolio_actuals?portfolio=all", [401, 200, 404, 404, 403, 403]),
        ("/v1/events", forecast),
        ("/v1/status", status),
        ("/metrics", status),
        ("/page/fleet", actuals),
        ("/page/subject?id=hill", actuals),
        ("/page/subject?id=all", [401, 200, 404, 404, 404, 403]),
        ("/page/record?id=hill", actuals),
        ("/page/record?id=all", [401, 200, 404, 404, 404, 403]),
        ("/page/explain?id=hill&delivery=2026-06-01T10:00:00Z", [401, 200, 200, 403, 403, 403]),
        ("/page/provider", public),
        ("/page/session", [405; 6]),
        ("/page/schedule", write),
        ("/v1/telemetry", write),
        ("/v1/outages", write),
        ("/v1/overrides", write),
        ("/v1/trades", write),
        ("/delta-sharing/shares", any_token),
        ("/delta-sharing/shares/{share}", any_token),
        ("/delta-sharing/shares/{share}/schemas", any_token),
        ("/delta-sharing/shares/{share}/all-tables", any_token),
        ("/delta-sharing/shares/{share}/schemas/{schema}/tables", any_token),
        (table, forecast),
        (&format!("{table}/version"), forecast),
        (&format!("{table}/metadata"), forecast),
        (&format!("{table}/query"), forecast),
        ("/delta-sharing/files/{id}", [403; 6]),
    ];
    let document = server.get("/openapi.json").json();
    let routes: BTreeSet<_> = document["paths"].as_object().unwrap().keys().map(String::as_str).collect();
    let tried: BTreeSet<_> = rules.iter().map(|(path, _)| path.split('?').next().unwrap()).collect();
    assert_eq!(routes, tried, "each route needs its rule here");

    let strangers = [None, Some("gatecast_wrong"), Some(&*revoked)].map(|token| (0, token));
    for (template, expected) in rules {
        let values = [
            ("{share}", "gatecast"),
            ("{schema}", "gold"),
            ("{table}", "forecast"),
            ("{name}", "main.js"),
            ("{id}", "0"),
        ];
        let path = values.iter().fold(template.to_owned(), |path, (name, value)| path.replace(name, value));
        let method = match template {
            "/v1/events" => "HEAD",
            _ if template.ends_with("/query") => "POST",
            _ => "GET",
        };
        for (kind, token) in strangers.into_iter().chain((1..).zip(tokens.iter().map(|token| Some(&**token))))
        {
            let reply = server.ask(method, &path, token);
            assert_eq!(reply.status, expected[kind], "{path} as reader {kind}: {}", reply.text());
            assert!(
                kind == 1 || path.contains("moor") || !reply.text().contains("moor"),
                "{path} as reader {kind}"
            );
        }
    }
}

#[test]
fn a_filter_and_a_mask_hold_in_answers_on_the_page_and_inside_shared_files() {
    let folder = lake(&config(POLICY));
    for portfolio in ["north", "all"] {
        folder.run(&format!("export --portfolio {portfolio} --day 2026-06-02 --now {NOW}"));
    }
    let [everything, owner, masked] = ["everything", "owner", "masked"].map(|role| token(&folder, role));
    let server = Served::start(&folder, NOW);
    let get = |path: &str, token: &str| server.ask("GET", path, Some(token));

    let whole = get("/v1/forecast?site=hill", &everything).rows();
    for query in ["", "&as_of=2026-06-01T09:05:00Z"] {
        let rows = get(&format!("/v1/forecast?site=hill{query}"), &masked).rows();
        assert!(whole[0]["q10_mw"].is_f64() && rows.iter().all(|row| row["q10_mw"].is_null()));
        assert!(whole[0]["potential_mw"].is_f64() && rows[0]["potential_mw"].is_null());
        assert_eq!(rows[0]["q90_mw"], whole[0]["q90_mw"]);
    }
    assert!(get("/v1/actuals?portfolio=north", &masked).rows()[0]["power_mw"].is_null());
    for path in ["/page/fleet", "/page/subject?id=north"] {
        let text = get(path, &masked).text();
        for name in ["\"q10_mw\":", "\"power_mw\":"] {
            assert!(
                text.contains(name) && text.split(name).skip(1).all(|rest| rest.starts_with("null")),
                "{path}"
            );
        }
    }

    let listed = get("/delta-sharing/shares/gatecast/all-tables", &owner).json();
    let name =
        |item: &Value| format!("{}/{}", item["schema"].as_str().unwrap(), item["name"].as_str().unwrap());
    let tables: Vec<_> = listed["items"].as_array().unwrap().iter().map(name).collect();
    assert!(
        tables.len() >= 10
            && !tables.iter().any(|name| name.starts_with("ops/") || name == "bronze/telemetry")
    );
    for table in tables {
        let is_secret = |row: &&String| row.contains("moor") || row.contains("_id: \"all\"");
        assert_eq!(shared_rows(&server, &owner, &table).iter().find(is_secret), None, "{table}");
    }
    assert!(shared_rows(&server, &everything, "gold/forecast").concat().contains("moor"));
    assert!(shared_rows(&server, &owner, "gold/schedules").concat().contains("portfolio_id: \"north\""));
    let rows = shared_rows(&server, &masked, "gold/forecast_latest");
    assert_eq!(rows.iter().filter(|row| row.contains("q10_mw: null")).count(), 2 * whole.len());
}

#[test]
fn a_total_from_when_a_hidden_site_was_in_the_portfolio_stays_hidden() {
    let folder = lake(&config(POLICY));
    let owner = token(&folder, "owner");
    folder.write("gatecast.toml", config(POLICY).replace(", 'hidden-moor']", "]"));
    let server = Served::start(&folder, NOW);
    let totals = |query: &str| {
        server.ask("GET", &format!("/v1/forecast?portfolio=all&allow_stale=true{query}"), Some(&owner)).rows()
    };
    assert_eq!(server.ask("GET", "/v1/forecast?portfolio=all", Some(&owner)).status, 409);
    folder.run("run --now 2026-06-01T09:01:00Z");
    until(|| !totals("").is_empty());
    assert_eq!(totals("&as_of=2026-06-01T09:00:59Z").len(), 0);
    let shared = shared_rows(&server, &owner, "gold/portfolio_forecast");
    assert_eq!(shared.iter().filter(|row| row.contains("portfolio_id: \"all\"")).count(), totals("").len());
}

#[test]
fn tokens_links_and_streams_end_on_a_running_server() {
    let folder = lake(&config(POLICY));
    let server = Served::start(&folder, NOW);
    let status = |token: &str| server.ask("GET", "/v1/forecast?site=hill", Some(token)).status;
    let (secret, brief) =
        (token(&folder, "owner --name ann"), token(&folder, "owner --name bob --expires 3s"));
    until(|| status(&secret) == 200);
    until(|| server.ask("GET", "/v1/status", Some(&brief)).text().contains("the token is expired"));

    let link = links(&server, &secret, "gold/forecast").remove(0);
    assert_eq!(server.get(&link).status, 200);
    assert_eq!(server.get(&link.replace("expires=", "expires=9")).status, 403);
    let events = server.send(&format!(
        "GET /v1/events HTTP/1.1\r\nHost: a\r\nConnection: close\r\nAuthorization: Bearer {secret}\r\n\r\n"
    ));
    let mut events = events.lines().map(Result::unwrap);
    events.find(|line| line.contains("connected")).unwrap();
    folder.write("gatecast.toml", config(POLICY).replace("52.1", "521"));
    folder.run("token revoke ann");
    folder.write("gatecast.toml", config(POLICY));
    until(|| status(&secret) == 401);
    assert_eq!(server.get(&link).status, 403);
    assert!(events.all(|line| !line.starts_with("data")));
    assert_has(&folder.run("token list"), &["ann", "revoked", "bob", "expired"]);
}

#[test]
fn a_running_server_follows_the_policy_and_never_falls_open() {
    let folder = lake(&config(POLICY));
    let owner = token(&folder, "owner");
    let server = Served::start(&folder, NOW);
    let status = |site: &str, token| server.ask("GET", &format!("/v1/forecast?site={site}"), token).status;
    let link = links(&server, &owner, "gold/forecast").remove(0);
    assert_eq!(status("hill", Some(&owner)), 200);

    folder.write("gatecast.toml", config(POLICY).replacen("attributes = { owner = 'acme' }", "", 1));
    until(|| status("hill", Some(&owner)) == 404);
    assert_eq!(server.get(&link).status, 403);
    folder.write("gatecast.toml", "[[role");
    until(|| server.get("/health").text().contains("config"));
    assert_eq!(server.get("/ready").status, 200);
    assert_eq!(status("dale", Some(&owner)), 200);
    folder.write("gatecast.toml", config(""));
    until(|| status("dale", Some(&owner)) == 403);
    assert_eq!(status("dale", None), 401);
}

#[test]
fn a_site_that_takes_over_a_portfolios_id_does_not_get_its_total() {
    let folder = lake(&config(POLICY));
    let owner = token(&folder, "owner");
    folder.write(
        "gatecast.toml",
        config(POLICY).replace("id = 'all'", "id = 'whole'").replace("'dale'", "'all'"),
    );
    let server = Served::start(&folder, NOW);
    assert_eq!(server.ask("GET", "/v1/forecast?site=all&allow_stale=true", Some(&owner)).rows().len(), 0);
}
