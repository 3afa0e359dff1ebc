//! All that the first release's `gatecast-edge` offered is still offered. `tests/release-1/surface/` lists it.

use gatecast_wire::topics;
use serde_json::Value;

use crate::release::fixture;
use crate::release::mqtt::Peer;
use crate::release::surface::Surface;
use crate::release_spool::{MOST_MESSAGES, start_on_released_spool, status};
use crate::site::Site;

#[test]
fn commands_and_flags_are_kept() {
    let (site, mut surface) = (Site::with_config(""), Surface::default());
    surface.add_command("gatecast-edge", &|arguments| {
        site.run(&Vec::from_iter(arguments.split_whitespace()), 0)
    });
    surface.assert_keeps("gateway-commands");
}

#[test]
fn config_keys_are_kept() {
    let (site, mut surface) = (Site::with_config(""), Surface::default());
    surface.add_config_keys("", &|config| {
        site.write("gateway.toml", config);
        site.run(&["check"], 2)
    });
    surface.assert_keeps("gateway-config-keys");
}

#[test]
fn the_fields_of_the_heartbeat_and_the_status_are_kept() {
    let (jobs, mut surface) = (Peer::subscribed_to(&topics::heartbeat("hill")), Surface::default());
    let (site, _running) = start_on_released_spool(&jobs);
    // A field shows its type only once it has a value.
    let mut heartbeats = (0..MOST_MESSAGES).map(|_| {
        jobs.publish(&topics::receipt("hill"), std::fs::read(fixture("receipt.json")).unwrap());
        serde_json::from_slice::<Value>(&jobs.next_message()).unwrap()
    });
    let filled = ["/last_receipt_at", "/spool/days_of_room", "/devices/0/last_good_read_at"];
    let heartbeat = heartbeats.find(|one| filled.iter().all(|field| !one.pointer(field).unwrap().is_null()));
    surface.add_json("heartbeat $", &heartbeat.unwrap());
    surface.add_json("status $", &status(&site));
    surface.assert_keeps("gateway-fields");
}
