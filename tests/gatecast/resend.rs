use gatecast_jobs::tables::Resend;

use crate::support::{Folder, assert_has};

const SITES: &str = r#"
lake = { uri = "lake" }
market = [{ id = "de", timezone = "Europe/Berlin", period_minutes = 15 }]
site = [
  { id = "hill", kind = "wind", market = "de", latitude = 52.1, longitude = 13.2, capacity_mw = 4.0, gateways = ["east", "west"] },
  { id = "dale", kind = "wind", market = "de", latitude = 52.4, longitude = 13.0, capacity_mw = 4.0 },
]
"#;

/// The command only records requests, so nothing need listen there.
fn with_broker(more: &str) -> Folder {
    Folder::with_config(&format!("{SITES}broker = {{ url = 'mqtt://127.0.0.1:1' }}\n{more}"))
}

#[test]
fn resend_asks_the_chosen_gateways_and_status_shows_the_requests() {
    let cases = [
        ("", &["dale", "east", "west"][..]),
        (" --site hill", &["east", "west"]),
        (" --gateway west", &["west"]),
    ];
    for (choice, expected) in cases {
        let folder = with_broker("");
        for _ in 0..2 {
            folder.run(&format!("resend --from 2020-06-01{choice}"));
        }
        let asked: Vec<_> = folder.rows::<Resend>().iter().map(|row| row.gateway_id.to_string()).collect();
        assert_eq!(asked, expected);
        assert_has(
            &folder.try_run("status").stdout,
            &["Resend from west, 2020-06-01T00:00:00Z to", "pending"],
        );
    }
}

#[test]
fn resend_gives_the_rebuild_only_for_a_span_that_is_too_late_for_silver() {
    let printed = |lateness: &str| {
        with_broker(&format!("run = {{ max_lateness = '{lateness}' }}")).run("resend --from 2020-06-01")
    };
    assert_has(&printed("1d"), &["gatecast rebuild silver/telemetry --from 2020-06-01T00:00:00Z"]);
    assert!(!printed("36500d").contains("rebuild"));
}

#[test]
fn resend_refuses_what_cannot_be_asked_for() {
    let (folder, brokerless) = (with_broker(""), Folder::with_config(SITES));
    for (folder, arguments, cause) in [
        (&folder, "--from 2020-06-02 --to 2020-06-01", "before --to"),
        (&folder, "--from 2200-01-01", "in the past"),
        (&folder, "--from 2020-06-01 --gateway hill", "allowed: dale, east, west"),
        (&folder, "--from 2020-06-01 --site east", "allowed: hill, dale"),
        (&brokerless, "--from 2020-06-01", "no [broker]"),
    ] {
        let ran = folder.try_run(&format!("resend {arguments}"));
        assert_eq!(ran.code, 2, "{ran:?}");
        assert_has(&ran.stderr, &[cause]);
    }
}
