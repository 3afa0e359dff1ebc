//! What Delta Sharing's clients count on: pages of lists, and links that last.

use chrono::TimeDelta;
use gatecast_jobs::clock::wall_time;
use serde_json::Value;

use crate::access::token;
use crate::served::{NOW, Served, config, lake};

const SHARE: &str = "/delta-sharing/shares/gatecast";

#[test]
fn lists_come_in_pages_and_links_outlast_what_spark_ignores() {
    let folder = lake(&config("[[role]]\nid = 'everything'\ntables = ['*']"));
    let (token, server) = (token(&folder, "everything"), Served::start(&folder, NOW));
    let get = |path: &str| server.ask("GET", path, Some(&token));
    let items = |page: &Value| page["items"].as_array().unwrap().clone();
    for list in [
        "/delta-sharing/shares",
        &format!("{SHARE}/schemas"),
        &format!("{SHARE}/all-tables"),
        &format!("{SHARE}/schemas/gold/tables"),
    ] {
        let mut page = get(&format!("{list}?maxResults=0")).json();
        let mut paged = items(&page);
        assert!(paged.is_empty());
        while let Some(next) = page["nextPageToken"].as_str() {
            page = get(&format!("{list}?maxResults=2&pageToken={next}")).json();
            assert!(items(&page).len() <= 2 && items(&page).iter().all(|item| !paged.contains(item)));
            paged.extend(items(&page));
        }
        assert_eq!(paged, items(&get(list).json()));
        for query in ["maxResults=-1", "maxResults=many", "pageToken=made-up"] {
            assert_eq!(get(&format!("{list}?{query}")).status, 400, "{list}?{query}");
        }
    }

    let asked_at = wall_time();
    let reply = server
        .ask("POST", &format!("{SHARE}/schemas/gold/tables/forecast_latest/query"), Some(&token))
        .text();
    let line: Value = serde_json::from_str(reply.lines().last().unwrap()).unwrap();
    let expires_ms = line["file"]["expirationTimestamp"].as_i64().unwrap();
    assert!(expires_ms >= (asked_at + TimeDelta::hours(1)).timestamp() * 1000);
}
