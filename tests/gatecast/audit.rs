//! `ops/audit`.

use std::path::Path;

use gatecast_jobs::tables::Audit;

use crate::access::token;
use crate::served::{NOW, Served, config, lake, until};
use crate::support::{Folder, assert_has};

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

#[test]
fn what_is_left_of_a_damaged_record_is_kept() {
    let folder = lake(&config(""));
    let journal = folder.path().join("lake/.serve/audit-v1/killed");
    std::fs::create_dir_all(&journal).unwrap();
    std::fs::write(journal.join("1.jsonl"), "\n{\"actor\":\"ann\",\"object\":\"GET /v1/fore").unwrap();
    let _server = Served::start(&folder, NOW);
    until(|| !journal.join("1.jsonl").exists());
    assert_has(audit(&folder, "read")[0].detail.as_ref().unwrap(), &["cut short", "ann", "GET /v1/fore"]);
}

#[test]
fn a_journal_that_cannot_be_read_is_named_and_not_passed_over() {
    let folder = lake(&config(""));
    let journals = folder.path().join("lake/.serve/audit-v1");
    std::fs::create_dir_all(&journals).unwrap();
    std::os::unix::fs::symlink("unmounted", journals.join("moved")).unwrap();
    let address = "127.0.0.1:0".parse().unwrap();
    let refusal =
        gatecast_desk::Server::bind(&folder.path().join("gatecast.toml"), address, None).err().unwrap();
    assert_has(&refusal.to_string(), &["audit-v1/moved"]);
}

#[test]
fn a_policy_that_could_not_be_loaded_is_tried_again_though_its_file_looks_the_same() {
    let folder = lake(&config(POLICY));
    let server = Served::start(&folder, NOW);
    // Neither size nor time changes, as when a file's mode is put right.
    let replace = |text: String| {
        folder.write("next.toml", text);
        let next = folder.path().join("next.toml");
        std::fs::File::open(&next).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        std::fs::rename(next, folder.path().join("gatecast.toml")).unwrap();
    };
    replace(config(&POLICY.replace("sites", "sitez")));
    until(|| server.get("/health").status == 503);
    replace(config(&POLICY.replace("hill", "dale")));
    until(|| server.get("/health").status == 200 && audit(&folder, "policy").len() == 3);
    assert_eq!(
        Vec::from_iter(audit(&folder, "policy").iter().map(|row| &*row.outcome)),
        ["ok", "refused", "ok"]
    );
}
