//! Past forecasts are a record, and outlive their site's or portfolio's place in the config.

use crate::access::token;
use crate::served::{NOW, Served, config, lake};
use crate::support::{Folder, assert_has};

const ROLES: &str = "[[role]]\nid = 'desk'\ntables = ['gold/*']\n\
                     [[role]]\nid = 'acme'\ntables = ['gold/*']\nattributes = { owner = 'acme' }\n\
                     [[role]]\nid = 'live'\ntables = ['gold/forecast_latest']\n";
const LONDON: &str = "[[market]]\nid = 'gb'\ntimezone = 'Europe/London'\nperiod_minutes = 30\n\
                      gate = [{ name = 'default', minutes_before = 75 }]\n";

/// Leaves only the site `hill`, in `market`, and runs once more.
fn remove_the_rest(folder: &Folder, market: &str, more: &str) {
    let whole = config("");
    let hill_only = whole.split("[[site]]\nid = 'dale'").next().unwrap();
    folder.write("gatecast.toml", hill_only.replace("'de'", &format!("'{market}'")) + more);
    folder.run("run --now 2026-06-01T12:00:00Z");
}

fn show(folder: &Folder, question: &str) -> String {
    let shown = folder.run(&format!("show {question} --to 2026-06-01T11:00:00Z --format csv"));
    assert!(shown.lines().count() > 1, "{question} has no rows");
    shown
}

#[test]
fn show_gives_the_same_answers_after_the_removal() {
    let folder = lake(&config(""));
    let mut questions = vec!["forecast --site dale".to_owned(), "forecast --portfolio north".to_owned()];
    for moment in [&format!("--as-of {NOW}"), "--at-gate default"] {
        let whose = ["forecast --site dale", "forecast --portfolio north", "forecast", "portfolio_forecast"];
        questions.extend(whose.map(|whose| format!("{whose} {moment}")));
    }
    let before: Vec<_> = questions.iter().map(|question| show(&folder, question)).collect();
    // A second market with a gate of the same name must not give the rows twice.
    remove_the_rest(&folder, "de", LONDON);
    for (question, before) in questions.iter().zip(before) {
        assert_eq!(show(&folder, question), before, "{question}");
    }
    assert!(!folder.run("show forecast --as-of 2026-06-01T12:02:00Z").contains("dale"));
    let never_there = folder.try_run(&format!("show forecast --site dael --as-of {NOW}"));
    assert_eq!(never_there.code, 2);
}

#[test]
fn only_a_gate_needs_the_market_to_be_there_still() {
    let (folder, question) = (lake(&config("")), format!("forecast --site dale --as-of {NOW}"));
    let before = show(&folder, &question);
    remove_the_rest(&folder, "other", "");
    assert_eq!(show(&folder, &question), before);
    let refused = folder.try_run("show forecast --site dale --at-gate default");
    assert_eq!(refused.code, 2);
    assert_has(&refused.stderr, &["market has left the config", "--as-of"]);
}

#[test]
fn the_api_gives_them_only_to_a_role_that_sees_all_past_forecasts() {
    let folder = lake(&config(ROLES));
    let [desk, acme, live] = ["desk", "acme", "live"].map(|role| token(&folder, role));
    let ask = |server: &Served, subject: &str, token: &str| {
        server.ask("GET", &format!("/v1/forecast?{subject}&as_of={NOW}"), Some(token))
    };
    let (server, subjects) = (Served::start(&folder, NOW), ["site=hidden-moor", "portfolio=all"]);
    let before = subjects.map(|subject| ask(&server, subject, &desk).rows());
    drop(server);

    remove_the_rest(&folder, "de", ROLES);
    let server = Served::start(&folder, "2026-06-01T12:02:00Z");
    assert_eq!(subjects.map(|subject| ask(&server, subject, &desk).rows()), before);
    assert_eq!(server.ask("GET", "/v1/forecast?site=hidden-moor", Some(&desk)).status, 404);
    assert_has(&ask(&server, "site=all", &desk).text(), &["ask with portfolio="]);
    let unknown = ask(&server, "site=unknown", &desk);
    assert_eq!(unknown.status, 404);
    for token in [&acme, &live] {
        for (kind, id) in [("site", "hidden-moor"), ("portfolio", "all"), ("site", "all")] {
            assert_eq!(
                ask(&server, &format!("{kind}={id}"), token).text(),
                unknown.text().replace("unknown", id)
            );
        }
    }
}
