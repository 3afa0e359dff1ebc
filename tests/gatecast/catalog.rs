//! `gatecast catalog`. `tests/interop/test_lakehouse.py` runs its statements.

use crate::release_lake::released_lake;
use crate::support::*;

#[test]
fn tables_are_registered_as_their_logs_have_them_and_absent_ones_are_named() {
    let folder = released_lake();
    let ran = folder.try_run("catalog --columns");
    assert_eq!(ran.code, 0, "{ran:#?}");
    let root = folder.path().canonicalize().unwrap();
    let location = format!("LOCATION 'file://{}/lake/gold/actuals';", root.display());
    let start = "CREATE TABLE IF NOT EXISTS `main`.`gatecast`.`gold_actuals` (\n  `site_id` STRING NOT NULL COMMENT 'The site.',";
    assert_has(&ran.stdout, &[start, &location]);
    // The first release's log does not have this column yet.
    assert!(!ran.stdout.contains("`lost_mwh`") && !ran.stdout.contains("ops_tokens"));
    assert_has(&ran.stderr, &["gold/gate_error", "`gatecast maintain`", "--location"]);
}

#[test]
fn a_location_stays_text() {
    let location = "s3a://b/it's \\ ${x}\n/";
    let arguments = ["catalog", "actuals", "--dialect", "hive", "--schema", "power", "--location", location];
    let ran = released_lake().try_run_with(&arguments);
    let quoted = r"LOCATION 's3a://b/it\'s \\ \u0024{x}\u000A/gold/actuals';";
    assert_has(&ran.stdout, &["EXISTS `power`.`gold_actuals`\nUSING DELTA\nCOMMENT 'What one site", quoted]);
    assert_eq!((ran.stdout.matches("CREATE TABLE").count(), &*ran.stderr), (1, ""));
}

#[test]
fn bad_input_prints_no_statement() {
    let folder = released_lake();
    let refuses = |arguments: &str, reason: &str| {
        let ran = folder.try_run(&format!("catalog {arguments}"));
        assert_eq!((ran.code, &*ran.stdout), (2, ""), "{ran:#?}");
        assert_has(&ran.stderr, &[reason]);
    };
    refuses("--schema a`b", "--schema");
    refuses("--catalog a.b", "--catalog");
    refuses("--dialect hive --schema a-b", "digits or '_'");
    refuses("--location lake", "absolute path");
    refuses("actuals gate_error", "do not exist yet: gold/gate_error");
    std::fs::remove_dir_all(folder.path().join("lake")).unwrap();
    refuses("", "no tables yet");
}
