//! Today's gateway on a spool that the first release wrote. `tests/release-1/README.md` describes it.

use std::process::Stdio;

use gatecast_wire::{Batch, GapCause, Heartbeat, Receipt, topics};
use serde_json::Value;

use crate::release::mqtt::Peer;
use crate::release::{copy, fixture, spooled_batches};
use crate::site::{Site, counting_server};
use crate::status::Running;

/// Far more one-second windows than any of these tests needs.
pub const MOST_MESSAGES: usize = 120;

/// A gateway with the released spool, which closes a window each second.
pub fn start_on_released_spool(jobs: &Peer) -> (Site, Running) {
    let site = Site::with_config(&format!(
        "gateway = {{ id = 'hill', window_seconds = 1 }}\nbroker.url = '{}'\n\
         [[modbus]]\nurl = '{}'\ntimeout_seconds = 60\n[[modbus.device]]\nunit = 1\nasset = 'hill-1'\n\
         addressing = 'modicon'\npoints = [{{ signal = 'power_kw', address = 40001, type = 'u16' }}]",
        jobs.broker_url,
        counting_server()
    ));
    copy(&fixture("spool"), &site.path().join("state/hill/spool"));
    let running = Running(site.command(&["run"]).stderr(Stdio::null()).spawn().unwrap());
    (site, running)
}

pub fn status(site: &Site) -> Value {
    serde_json::from_slice(&site.command(&["status", "--json"]).output().unwrap().stdout).unwrap()
}

#[test]
fn every_batch_and_the_gap_are_delivered_and_the_released_receipt_clears_them() {
    let jobs = Peer::subscribed_to(&topics::batch("hill"));
    let (site, _running) = start_on_released_spool(&jobs);
    let (spooled, mut sent, mut new) = (spooled_batches(), Vec::new(), Vec::new());
    assert_eq!(spooled.len(), 5);
    // Only the new windows are answered here.
    let mut take = || {
        assert!(sent.len() < MOST_MESSAGES, "the spool never emptied");
        let bytes = jobs.next_message();
        if !spooled.contains(&bytes) {
            let batch = Batch::decode(&bytes).unwrap();
            jobs.publish(&topics::receipt("hill"), Receipt::for_batches([&batch.id])[0].encode().unwrap());
            new.push(batch);
        }
        sent.push(bytes);
        !new.is_empty() && spooled.iter().all(|batch| sent.contains(batch))
    };
    while !take() {}
    assert!(status(&site)["spool"]["batches"].as_u64().unwrap() >= 5);

    jobs.publish(&topics::receipt("hill"), std::fs::read(fixture("receipt.json")).unwrap());
    while status(&site)["spool"]["batches"] != 0 {
        take();
    }

    let first = new.iter().min_by_key(|batch| batch.id.sequence).unwrap();
    assert_eq!(first.id.sequence, 16, "the sequence goes on from state.json");
    let damaged = first.gaps.iter().find(|gap| gap.cause == GapCause::SpoolDamaged).unwrap();
    assert_eq!(damaged.sequences, Some((15, 15)));
}

#[test]
fn the_released_heartbeat_is_understood() {
    let heartbeat = Heartbeat::decode(&std::fs::read(fixture("heartbeat.json")).unwrap()).unwrap();
    assert_eq!((&*heartbeat.gateway_id, &*heartbeat.release), ("hill", "0.1.0"));
    assert_eq!((heartbeat.spool.max_bytes, heartbeat.devices.len()), (512 << 20, 2));
}
