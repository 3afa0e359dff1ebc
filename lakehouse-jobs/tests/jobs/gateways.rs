//! Gateways enter `ops/gateways` by their heartbeats, and leave it when they are retired.

use gatecast_jobs::broker::{Message, Retained};
use gatecast_jobs::status::status;
use gatecast_jobs::tables::Gateway;
use gatecast_wire::{UnreadableFiles, topics};

use crate::support::gateway_queue::*;
use crate::support::*;

fn known(farm: &Farm) -> Vec<String> {
    farm.rows::<Gateway>().iter().map(|row| row.gateway_id.to_string()).collect()
}

fn with_two_gateways() -> Farm {
    let farm = Farm::new();
    GatewayQueue::of(&[heartbeat("dale", 0), heartbeat("hill", 0)]).run(&farm, 1);
    farm
}

/// A run on a new connection, to a broker that has the heartbeat of `hill` alone.
fn run_without_dale(farm: &Farm, minute: i64, session_was_kept: bool) {
    let retained = Some(Retained::new(["hill".into()].into(), session_was_kept));
    GatewayQueue { retained, ..GatewayQueue::of(&[heartbeat("hill", minute)]) }.run(farm, minute);
}

#[test]
fn an_empty_heartbeat_retires_its_gateway() {
    let farm = with_two_gateways();
    let cleared = Message { topic: topics::heartbeat("dale"), payload: Vec::new().into() };
    GatewayQueue { messages: vec![cleared], ..GatewayQueue::default() }.run(&farm, 2);
    assert_eq!(known(&farm), ["hill"]);
}

#[test]
fn a_heartbeat_cleared_between_runs_retires_its_gateway() {
    let farm = with_two_gateways();
    run_without_dale(&farm, 5, true);
    assert_eq!(known(&farm), ["hill"]);
}

#[test]
fn a_broker_that_lost_its_state_retires_no_one() {
    let farm = with_two_gateways();
    run_without_dale(&farm, 5, false);
    run_without_dale(&farm, 10, true);
    assert_eq!(known(&farm), ["dale", "hill"]);

    GatewayQueue::of(&[heartbeat("dale", 15)]).run(&farm, 15);
    run_without_dale(&farm, 20, true);
    assert_eq!(known(&farm), ["hill"]);
}

#[test]
fn an_unlisted_gateway_leaves_after_a_silent_week_and_its_retained_heartbeat_does_not_bring_it_back() {
    let farm = Farm::new();
    let run = |minute| {
        GatewayQueue::of(&[heartbeat("hill", 0), heartbeat("sold", 0)]).run(&farm, minute);
        (known(&farm), farm.lake.table::<Gateway>().unwrap().version())
    };
    assert_eq!(run(7 * DAY - 1).0, ["hill", "sold"]);
    let retired = run(7 * DAY + 1);
    assert_eq!(retired.0, ["hill"]);
    assert_eq!(run(7 * DAY + 6), retired);
}

#[test]
fn an_unreadable_gateways_table_stops_neither_landing_nor_the_call_for_a_backlog() {
    let farm = with_two_gateways();
    empty_data_files::<Gateway>(&farm);
    let mut behind = heartbeat("dale", 5);
    behind.heartbeat.spool.batches = 50;
    let mut queue = GatewayQueue::of(&[behind]);
    queue.messages.push(message(&hill(0, 1.0, 2.0)));
    let report = queue.try_run(&farm, 5);
    assert!(report.problems.iter().any(|problem| problem.contains("ops/gateways")), "{report:?}");
    assert_eq!((report.batches_landed, report.issued_at), (1, Some(at(5))));
    let receipts: Vec<_> =
        queue.receipts.iter().map(|sent| (&*sent.gateway_id, sent.batches.len())).collect();
    assert_eq!(receipts, [("hill", 1), ("dale", 0)]);
}

#[test]
fn spool_files_that_a_gateway_cannot_read_raise_an_alert_that_names_one() {
    let farm = Farm::new();
    let mut troubled = heartbeat("hill", 0);
    troubled.spool_details.unreadable = Some(UnreadableFiles::new(300, "7.batch: Permission denied".into()));
    GatewayQueue::of(&[troubled]).run(&farm, 1);
    let alerts = status(&farm.job(2)).unwrap().alerts;
    assert_eq!(
        alerts.iter().find(|alert| alert.name == "gateway_files").unwrap().message,
        "300 spool files cannot be used, and are kept; one is 7.batch: Permission denied"
    );
}
