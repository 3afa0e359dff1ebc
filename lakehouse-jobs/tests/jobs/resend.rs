//! Asking gateways for batches again.

use gatecast_jobs::broker::resend::ask;
use gatecast_jobs::lake::{Span, Time};
use gatecast_jobs::status::status;
use gatecast_jobs::tables::Resend;
use gatecast_wire::{HeartbeatMessage, ReceiptedBatches, ResendAnswer, SpoolDetails};

use crate::support::gateway_queue::*;
use crate::support::*;

/// Asks `hill` for its first hour at minute 60, and returns the id that the next run sends.
fn ask_hill(farm: &Farm) -> u64 {
    ask(&farm.job(60), &["hill"], Span::new(at(0), at(60))).unwrap();
    let [(gateway_id, request)] = &GatewayQueue::default().run(farm, 61).requests[..] else { panic!() };
    assert_eq!((&**gateway_id, request.from, request.to), ("hill", at(0), at(60)));
    request.id
}

fn answering(minute: i64, id: u64, missing: Option<(Time, Time)>) -> HeartbeatMessage {
    let receipted = ReceiptedBatches::new(0, 0, 14.0, None);
    let details = SpoolDetails::new(None, receipted, vec![ResendAnswer::new(id, 12, missing)]);
    HeartbeatMessage::new(heartbeat("hill", minute).heartbeat, details)
}

/// The one request's description, and the alerts about it.
fn shown(farm: &Farm, minute: i64) -> (String, Vec<&'static str>) {
    let status = status(&farm.job(minute)).unwrap();
    let alerts = status.alerts.iter().map(|alert| alert.name).filter(|name| name.starts_with("resend"));
    (status.resends.iter().map(|resend| resend.detail.as_str()).collect(), alerts.collect())
}

#[test]
fn a_request_is_sent_until_a_heartbeat_answers_it() {
    let farm = Farm::new();
    let id = ask_hill(&farm);
    assert_eq!(GatewayQueue::of(&[answering(65, id + 1, None)]).run(&farm, 65).requests[0].1.id, id);
    assert_eq!(
        shown(&farm, 71),
        ("pending for 10 min; each run asks until the gateway answers".into(), vec![])
    );
    assert_eq!(shown(&farm, 125).1, ["resend_unanswered"]);

    assert_eq!(GatewayQueue::of(&[answering(130, id, None)]).run(&farm, 130).requests, []);
    // A gateway's heartbeat drops the answer when it restarts.
    assert_eq!(GatewayQueue::of(&[answering(135, id + 1, None)]).run(&farm, 135).requests, []);
    assert_eq!(
        shown(&farm, 136),
        ("the gateway holds all of it; batches put back in its backlog: 12".into(), vec![])
    );
    assert_eq!(shown(&farm, 131 + DAY).0, "");
}

#[test]
fn a_gateway_that_no_longer_holds_the_whole_span_raises_an_alert() {
    let farm = Farm::new();
    let id = ask_hill(&farm);
    GatewayQueue::of(&[answering(65, id, Some((at(0), at(10))))]).run(&farm, 65);
    let (detail, alerts) = shown(&farm, 66);
    assert!(
        detail.contains("no longer holds all of 2026-06-01T00:00:00Z to 2026-06-01T00:10:00Z"),
        "{detail}"
    );
    assert_eq!(alerts, ["resend_incomplete"]);
}

#[test]
fn a_gateway_is_called_too_old_once_a_heartbeat_after_the_request_shows_it() {
    let farm = Farm::new();
    ask_hill(&farm);
    assert_eq!(GatewayQueue::of(&[heartbeat("hill", 55)]).run(&farm, 62).requests.len(), 1);
    assert!(shown(&farm, 63).0.contains("by its last heartbeat the gateway is too old"));

    assert_eq!(GatewayQueue::of(&[heartbeat("hill", 65)]).run(&farm, 65).requests, []);
    let (detail, alerts) = shown(&farm, 66);
    assert!(detail.starts_with("the gateway is too old to resend"), "{detail}");
    assert_eq!(alerts, ["resend_incomplete"]);
}

#[test]
fn asking_again_widens_a_pending_request_under_a_new_id() {
    let farm = Farm::new();
    let id = ask_hill(&farm);
    ask(&farm.job(70), &["hill"], Span::new(at(30), at(70))).unwrap();
    let [row] = &farm.rows::<Resend>()[..] else { panic!() };
    assert_eq!((row.span_start, row.span_end), (at(0), at(70)));
    assert_ne!(row.request_id.cast_unsigned(), id);
}

#[test]
fn a_request_that_no_gateway_answers_is_given_up_after_thirty_days() {
    let farm = Farm::new();
    ask_hill(&farm);
    assert_eq!(GatewayQueue::default().run(&farm, 30 * DAY).requests.len(), 1);
    assert_eq!(GatewayQueue::default().run(&farm, 31 * DAY).requests, []);
}

#[test]
fn status_gives_the_rebuild_for_data_that_will_be_too_late_for_silver() {
    let farm = Farm::with(&format!("{CONFIG}\n[run]\nmax_lateness = \"30m\""));
    let id = ask_hill(&farm);
    GatewayQueue::of(&[answering(65, id, None)]).run(&farm, 65);
    assert!(shown(&farm, 66).0.ends_with("`gatecast rebuild silver/telemetry --from 2026-06-01T00:00:00Z`"));
}

#[test]
fn unreadable_requests_stop_neither_landing_nor_the_forecast_nor_status() {
    let farm = Farm::new();
    ask_hill(&farm);
    empty_data_files::<Resend>(&farm);
    let report = farm.try_run(65, &mut TestQueue::of(&hill_windows(0..65)));
    assert!(matches!(&report.problems[..], [problem] if problem.contains("ops/resends")), "{report:?}");
    assert_eq!((report.batches_landed, report.issued_at), (13, Some(at(65))));
    assert_has(&farm.lake_alerts(66), &["lake_damaged ops/resends"]);
}
