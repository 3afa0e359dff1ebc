use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{BatchId, ClockState, Heartbeat, MessageError, Receipt};

#[test]
fn version_1_receipts_keep_their_form() {
    let text = r#"{"version":1,"gateway_id":"hill","batches":[[42,7],[42,9]]}"#;
    let receipt = Receipt::decode(text.as_bytes()).unwrap();
    assert_eq!(
        receipt,
        Receipt { gateway_id: "hill".into(), batches: vec![(42, 7), (42, 9)], rejection: None }
    );
    assert_eq!(receipt.encode().unwrap(), text.as_bytes());
}

#[test]
fn receipts_are_grouped_by_gateway_and_stay_small() {
    let id = |n| BatchId { gateway_id: format!("g{}", n % 2), epoch: i64::MAX, sequence: i64::MAX - n };
    let ids: Vec<_> = (0..1000).map(id).collect();
    let receipts = Receipt::for_batches(&ids);
    assert_eq!(receipts.iter().filter(|r| r.gateway_id == "g1").map(|r| r.batches.len()).sum::<usize>(), 500);
    assert!(receipts.iter().all(|receipt| receipt.encode().unwrap().len() < 10_000));
}

#[test]
fn version_1_heartbeats_stay_readable_and_unknown_fields_are_ignored() {
    let text = r#"{"version":1,"gateway_id":"hill","sent_at":"2014-06-01T12:00:00Z","started_at":"2014-06-01T00:00:00Z",
        "release":"0.1.0","clock":"synchronized","last_receipt_at":null,"from_the_future":true,
        "spool":{"batches":2,"bytes":8192,"max_bytes":1048576,"days_of_room":0.9},
        "devices":[{"name":"meter","last_good_read_at":null,"error":"no reply","points":3,"good_points":0}]}"#;
    let heartbeat = Heartbeat::decode(text.as_bytes()).unwrap();
    assert_eq!((heartbeat.clock, heartbeat.spool.batches), (ClockState::Synchronized, 2));
    assert_eq!(heartbeat.devices[0].error.as_deref(), Some("no reply"));
    assert_eq!(Heartbeat::decode(&heartbeat.encode().unwrap()).unwrap(), heartbeat);
}

#[test]
fn later_and_oversized_messages_are_refused() {
    assert!(matches!(Receipt::decode(br#"{"version":2}"#), Err(MessageError::TooNew { version: 2 })));
    assert!(matches!(Heartbeat::decode(&vec![b' '; 1 << 20]), Err(MessageError::TooLarge(_))));
}

#[test]
fn topics_parse_back_and_no_gateway_owns_the_marker() {
    assert_eq!(topics::parse(&topics::batch("hill-1")), Some((Kind::Batch, "hill-1")));
    assert_eq!(topics::parse(&topics::receipt("a.b")), Some((Kind::Receipt, "a.b")));
    assert_eq!(topics::parse(&topics::heartbeat("A_b")), Some((Kind::Heartbeat, "A_b")));
    assert_eq!(topics::parse(topics::MARKER), None);
    assert!(rumqttc::matches(topics::MARKER, topics::BATCH_FILTER));
    for id in ["", "a/b", "+", "#", "a b", "_marker", &"x".repeat(65)] {
        assert!(topics::validate_id(id).is_err(), "{id}");
    }
}
