//! `[[alert]]` rules, and a webhook that takes their messages or fails to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use gatecast_jobs::tables::AlertEvent;
use serde_json::Value;

use crate::access::token;
use crate::served::{Served, config, lake, until};
use crate::support::{Folder, assert_has};

struct Webhook {
    url: String,
    status: Arc<AtomicU16>,
    taken: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hush-hush", listener.local_addr().unwrap());
        let hook = Self { url, status: Arc::new(200.into()), taken: Arc::default() };
        let (status, taken) = (hook.status.clone(), hook.taken.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(|stream| BufReader::new(stream.unwrap())) {
                let head = Vec::from_iter(
                    (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                let length = head
                    .iter()
                    .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
                let body = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
                let status = status.load(Ordering::SeqCst);
                taken.lock().unwrap().extend((status == 200).then_some(body));
                write!(stream.get_mut(), "HTTP/1.1 {status} X\r\nContent-Length: 0\r\n\r\n").unwrap();
            }
        });
        hook
    }

    fn rule(&self, kind: &str, keys: &str) -> String {
        format!("[[alert]]\nid = '{kind}'\nkind = '{kind}'\nwebhook_url = '{}'\n{keys}\n", self.url)
    }

    /// The texts since the last call.
    fn texts(&self) -> Vec<String> {
        self.taken.lock().unwrap().drain(..).map(|body| body["text"].as_str().unwrap().into()).collect()
    }
}

fn run(folder: &Folder, minute: u32) -> String {
    folder.try_run(&format!("run --now 2026-06-01T09:{minute:02}:00Z")).stderr
}

/// A weather run for the sites of `north`, with a row for each hour from 09:00.
fn weather(folder: &Folder, minute: u32, columns: &str, cells: impl Fn(u32) -> String) {
    let mut text = format!("site_id,model,init_at,available_at,valid_at,{columns}\n");
    for (site, hour) in ["hill", "dale"].into_iter().flat_map(|site| (9..48).map(move |hour| (site, hour))) {
        let (init_at, valid_at) = (
            format!("2026-06-01T09:{minute:02}:00Z"),
            format!("2026-06-0{}T{:02}:00:00Z", 1 + hour / 24, hour % 24),
        );
        text += &format!("{site},test,{init_at},{init_at},{valid_at},{}\n", cells(hour));
    }
    folder.write("new.csv", text);
    folder.run("import nwp new.csv");
}

#[test]
fn a_storm_is_sent_once_and_cleared_once_and_a_failed_message_is_sent_by_a_later_run() {
    let hook = Webhook::start();
    let rules = hook.rule("ramp", "portfolio = 'north'\nchange_mw = 4\nwithin = '2h'\nahead = '8h'")
        + &hook.rule("cut_out", "portfolio = 'north'");
    let folder = lake(&config(&rules));
    assert_eq!(hook.texts(), [""; 0]);

    weather(&folder, 0, "wind_speed_ms", |hour| if hour < 14 { "15" } else { "34" }.into());
    hook.status.store(500, Ordering::SeqCst);
    let said = run(&folder, 1) + &folder.try_run("status --now 2026-06-01T09:02:00Z").stdout;
    assert_has(&said, &["will be tried again", "webhook_failed"]);
    assert!(!said.contains("hush") && !format!("{:?}", folder.rows::<AlertEvent>()).contains("hush"));

    hook.status.store(200, Ordering::SeqCst);
    run(&folder, 5);
    let body = hook.taken.lock().unwrap()[0].clone();
    let card = &body["attachments"][0]["content"];
    assert_eq!(
        (&card["body"][0]["inlines"][0]["text"], &body["alerts"][0]["state"]),
        (&body["text"], &"raised".into())
    );
    let texts = hook.texts();
    assert_eq!(texts.len(), 2);
    assert_has(
        &texts.concat(),
        &["ALERT ramp (replay): north: the forecast falls from", "may cut out", "8.0 MW at hill, dale"],
    );
    run(&folder, 10);
    assert_eq!(hook.texts(), [""; 0]);
    assert_has(&folder.run("alerts --now 2026-06-01T09:11:00Z"), &["holds", "the forecast falls"]);

    weather(&folder, 12, "wind_speed_ms", |_| "8".into());
    for minute in [15, 20] {
        run(&folder, minute);
    }
    assert_eq!(Vec::from_iter(hook.texts().iter().map(|text| &text[..7])), ["CLEARED"; 2]);
    let rows = folder.rows::<AlertEvent>();
    assert!(
        rows.len() == 2 && rows.iter().all(|row| row.cleared_sent_at.is_some() && row.send_error.is_none())
    );
}

#[test]
fn a_stop_a_change_an_open_position_and_icing_are_found_and_a_role_sees_only_its_own() {
    let hook = Webhook::start();
    let rules = [
        hook.rule("short", "share = 0.2"),
        hook.rule("change", "portfolio = 'north'\nchange_mw = 0.5"),
        hook.rule("position", "portfolio = 'north'\nopen_mw = 10"),
        hook.rule("icing", "site = 'dale'\nahead = '36h'"),
        "[[role]]\nid = 'hill'\ntables = ['*']\nsites = ['hill']\n".into(),
    ];
    let folder = lake(&config(&rules.concat()));
    hook.texts();
    let stop = "asset_id,interval_start,interval_end,power_kw\nhill,2026-06-01T09:00Z,2026-06-01T09:30Z,0\n";
    folder.write("stop.csv", stop);
    folder.run("import telemetry stop.csv");
    folder.run("trade --portfolio north --id a --power-mw 30 --from 2026-06-01 --to 2026-06-02 --now 2026-06-01T09:20:00Z");
    weather(
        &folder,
        0,
        "wind_speed_ms,temperature_c,humidity_percent,precipitation_mm,cloud_cover_percent",
        |_| "12,-4,100,2,100".into(),
    );
    run(&folder, 30);
    let texts = hook.texts().concat();
    assert_has(
        &texts,
        &[
            "hill: it has been short for 30 min, and at best gave 0.0 of",
            "north: the forecast for Mon",
            "MW short for Mon",
            "dale: ice or snow",
        ],
    );

    let own = token(&folder, "hill");
    let server = Served::start(&folder, "2026-06-01T09:31:00Z");
    let fleet = server.ask("GET", "/page/fleet", Some(&own)).json();
    assert_eq!(
        Vec::from_iter(fleet["alerts"].as_array().unwrap().iter().map(|one| &one["subject_id"])),
        ["hill"]
    );
    assert_eq!(fleet["subjects"][0]["attention"]["reason"], "stopped");

    // With no telemetry it cannot tell, which is not the same as the stop being over.
    folder.try_run("run --now 2026-06-01T12:00:00Z");
    assert!(!hook.texts().concat().contains("CLEARED short"));
}

#[test]
fn a_site_is_judged_by_the_notices_of_each_interval_and_a_position_that_turns_is_a_new_alert() {
    let hook = Webhook::start();
    let folder = lake(&config(""));
    weather(&folder, 0, "wind_speed_ms", |_| "13".into());
    let rules = hook.rule("short", "portfolio = 'north'")
        + &hook.rule("position", "portfolio = 'north'\nopen_mw = 1");
    folder.write("gatecast.toml", config(&rules));
    for entry in [
        "outage --site hill --available-mw 3.8 --from 2026-06-01",
        "override --site hill --change-mw -0.05 --from 2026-06-01 --to 2026-06-02 --reason x",
        "outage --site dale --available-mw 0 --from 2026-06-01T09:00Z --to 2026-06-01T09:30Z",
    ] {
        folder.run(&format!("{entry} --now 2026-06-01T09:00:00Z"));
    }
    let half_hour = "2026-06-01T09:00Z,2026-06-01T09:30Z";
    folder.write(
        "low.csv",
        format!("asset_id,interval_start,interval_end,power_kw\nhill,{half_hour},500\ndale,{half_hour},0\n"),
    );
    folder.run("import telemetry low.csv");
    run(&folder, 31);
    let texts = hook.texts().concat();
    assert_has(&texts, &["hill: it has been short", "MW long for"]);
    assert!(!texts.contains("dale"), "{texts}");

    folder.run("trade --portfolio north --id a --power-mw 20 --from 2026-06-01 --to 2026-06-02 --now 2026-06-01T09:32:00Z");
    run(&folder, 33);
    let texts = hook.texts().concat();
    assert!(texts.lines().any(|line| line.starts_with("CLEARED") && line.contains("long")), "{texts}");
    assert!(texts.lines().any(|line| line.starts_with("ALERT") && line.contains("short for Mon")), "{texts}");
}

#[test]
fn a_rule_that_has_just_ended_is_no_shortfall() {
    let hook = Webhook::start();
    let rule = "restriction = [{ name = 'noise', limit_mw = 0.0, local_from = '11:00', local_to = '11:30' }]\n[[site]]\nid = 'dale'";
    let folder = lake(
        &config(&hook.rule("short", "site = 'hill'\nshare = 0.1")).replace("[[site]]\nid = 'dale'", rule),
    );
    folder.write(
        "quiet.csv",
        "asset_id,interval_start,interval_end,power_kw\nhill,2026-06-01T09:00Z,2026-06-01T09:30Z,0\n",
    );
    folder.run("import telemetry quiet.csv");
    hook.texts();
    run(&folder, 31);
    assert!(!hook.texts().concat().contains("ALERT"));
    let fleet = Served::start(&folder, "2026-06-01T09:32:00Z").get("/page/fleet").json();
    assert_eq!(
        (&fleet["subjects"][2]["id"], &fleet["subjects"][2]["attention"]["reason"]),
        (&"hill".into(), &"curtailed".into())
    );
}

#[test]
fn the_server_says_when_no_run_does() {
    let hook = Webhook::start();
    let folder = lake(&config(""));
    folder.write("gatecast.toml", config(&hook.rule("status", "site = 'hill'")));
    let _server = Served::by(&folder, &["serve"]);
    until(|| hook.texts().concat().contains("ALERT status: hill: its forecast is"));
}

#[test]
fn every_problem_of_a_rule_is_named_and_no_address_is_shown() {
    let rules = "[[alert]]\nid = 'a'\nkind = 'ramp'\nsite = 'hil'\nchance = 0.5\nwebhook_url = 'ftp://example.com/hush'\n\
                 [[alert]]\nid = 'b'\nkind = 'position'\nopen_mw = 1\ngate = 'noon'\nwebhook_url_env = 'https://example.com/hush'\n";
    let said = Folder::with_config(&config(rules)).try_run("alerts").stderr;
    assert_has(
        &said,
        &[
            "alert[0].site",
            "alert[0].chance",
            "alert[0].change_mw",
            "alert[0].webhook_url",
            "alert[1].gate",
            "alert[1].webhook_url_env",
        ],
    );
    assert!(!said.contains("hush"), "{said}");
    let unset = config("[[alert]]\nid = 'a'\nkind = 'short'\nwebhook_url_env = 'NO_SUCH_HOOK'\n");
    assert_has(&Folder::with_config(&unset).try_run("check").stdout, &["NO_SUCH_HOOK is not set"]);
}
