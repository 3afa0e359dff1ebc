//! `ops/audit`.

use std::path::Path;

use gatecast_jobs::tables::Audit;

use crate::access::token;
use crate::served::{NOW, Served, config, lake, until};
use crate::support::Folder;

const POLICY: &str = "[[role]]\nid = 'desk'\ntables = ['gold/*']\nsites = ['hill']\n";

fn audit(folder: &Folder, action: &str) -> Vec<Audit> {
    let mut rows = folder.rows::<Audit>();
    rows.retain(|row| &*row.action == action);
    rows.sort_by_key(|row| row.at);
    rows
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn a_killed_server_loses_and_doubles_no_record_and_keeps_no_secret() {
    let folder = lake(&config(POLICY));
    let secret = token(&folder, "desk --name ann");
    let server = Served::start(&folder, NOW);
    for _ in 0..40 {
        assert_eq!(server.ask("GET", "/v1/forecast?site=hill", Some(&secret)).status, 200);
    }
    server.ask("GET", &format!("/v1/forecast?{}site=dale", "&".repeat(2000)), Some(&secret));
    server.get(&format!("/v1/forecast?site=hill&token={}", secret.replace('_', "%5F")));
    drop(server);
    let is_segment =
        |path: &std::path::PathBuf| path.extension().is_some_and(|extension| extension == "jsonl");
    let segments: Vec<_> = files(folder.path())
        .into_iter()
        .filter(is_segment)
        .map(|path| (std::fs::read(&path).unwrap(), path))
        .collect();
    assert!(segments.iter().all(|(bytes, _)| !String::from_utf8_lossy(bytes).contains(&secret)));

    // The second time is as if a server had died between a segment's commit and its deletion.
    for _ in 0..2 {
        segments.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
        let _server = Served::start(&folder, NOW);
        until(|| segments.iter().all(|(_, path)| !path.exists()));
        assert_eq!(audit(&folder, "read").len(), 42);
    }
    let reads = audit(&folder, "read");
    let told = |row: &Audit| format!("{} {} {} {}", row.actor, row.object, row.outcome, row.status.unwrap());
    assert_eq!(
        reads[39..].iter().map(told).collect::<Vec<_>>(),
        [
            "ann GET /v1/forecast?site=hill ok 200",
            "ann GET /v1/forecast?site=dale refused 404",
            "anonymous GET /v1/forecast?site=hill&token=gatecast_[secret] refused 401"
        ]
    );
    assert!(reads[0].detail.as_ref().unwrap().starts_with("produced_at 2026-06-01T09:00:"));
    assert!(
        !["audit", "tokens"]
            .iter()
            .any(|table| folder.run(&format!("show {table} --format csv")).contains(&secret))
    );
}

#[test]
fn a_synced_audit_records_each_answer() {
    let folder = lake(&config(&format!("{POLICY}[serve]\nsync_audit = true\n")));
    let secret = token(&folder, "desk");
    let server = Served::start(&folder, NOW);
    for _ in 0..3 {
        assert_eq!(server.ask("GET", "/v1/forecast?site=hill", Some(&secret)).status, 200);
    }
    until(|| audit(&folder, "read").len() == 3);
}

#[test]
fn commands_and_changes_of_policy_are_recorded_with_their_outcome() {
    let folder = lake(&config(POLICY));
    token(&folder, "desk --name ann");
    folder.run("token revoke ann");
    folder.run("rebuild gold/actuals --from 2026-06-01");
    folder.run(&format!("export --portfolio north --day tomorrow --now {NOW}"));
    folder.try_run("export --portfolio north --day 2026-06-02 --now 2026-06-01T11:00:00Z");
    folder.try_run("import telemetry absent.csv");
    drop(Served::start(&folder, NOW));
    folder.write("gatecast.toml", config(&POLICY.replace("hill", "dale")));
    drop(Served::start(&folder, NOW));

    let outcomes = |action| Vec::from_iter(audit(&folder, action).iter().map(|row| &*row.outcome)).join(" ");
    assert_eq!(outcomes("import"), "started ok started ok started refused");
    assert_eq!(outcomes("export"), "started ok started refused");
    assert_eq!(
        [outcomes("rebuild"), outcomes("token_create"), outcomes("token_revoke")],
        ["started ok", "ok", "ok"]
    );
    let policies = audit(&folder, "policy");
    assert_eq!(policies.len(), 2);
    assert!(policies[1].detail.as_ref().unwrap().contains("\"sites\":[\"dale\"]"));
}
