use gatecast_wire::topics::{self, Kind};
use gatecast_wire::{
    BatchId, ClockState, Heartbeat, HeartbeatMessage, MessageError, Receipt, ReceiptMessage,
    ReceiptedBatches, ResendAnswer, ResendRequest, SpoolDetails, UnreadableFiles,
};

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

/// The first release read these topics with `Receipt` and `Heartbeat` alone.
#[test]
fn a_gateway_that_cannot_resend_takes_a_request_for_an_empty_receipt() {
    let text = r#"{"version":1,"gateway_id":"hill","batches":[],"resend":[{"id":9007199254740991,"from":"2014-06-01T00:00:00Z","to":"2014-06-02T00:00:00Z"}]}"#;
    let [from, to] = ["2014-06-01T00:00:00Z", "2014-06-02T00:00:00Z"].map(|time| time.parse().unwrap());
    let message = ReceiptMessage::asking("hill", vec![ResendRequest::new(ResendRequest::MAX_ID, from, to)]);
    assert_eq!(message.encode().unwrap(), text.as_bytes());
    assert_eq!(ReceiptMessage::decode(text.as_bytes()).unwrap(), message);
    assert_eq!(
        Receipt::decode(text.as_bytes()).unwrap(),
        Receipt { gateway_id: "hill".into(), batches: Vec::new(), rejection: None }
    );
}

#[test]
fn a_receipt_from_jobs_that_cannot_ask_holds_no_request() {
    let text = r#"{"version":1,"gateway_id":"hill","batches":[[9007199254740991,7]],"rejection":"no"}"#;
    let message = ReceiptMessage::decode(text.as_bytes()).unwrap();
    assert_eq!((message.receipt, message.resend), (Receipt::decode(text.as_bytes()).unwrap(), Vec::new()));
}

#[test]
fn heartbeats_with_and_without_spool_details_are_read_by_both_readers() {
    let plain = r#"{"version":1,"gateway_id":"hill","sent_at":"2014-06-01T12:00:00Z","started_at":"2014-06-01T00:00:00Z",
        "release":"0.1.0","clock":"synchronized","last_receipt_at":null,"devices":[],
        "spool":{"batches":2,"bytes":8192,"max_bytes":1048576,"days_of_room":0.9}}"#;
    let heartbeat = Heartbeat::decode(plain.as_bytes()).unwrap();
    assert_eq!(
        HeartbeatMessage::decode(plain.as_bytes()).unwrap(),
        HeartbeatMessage::new(heartbeat.clone(), SpoolDetails::default())
    );

    let details = SpoolDetails::new(
        Some(UnreadableFiles::new(3, "a.batch: denied".into())),
        ReceiptedBatches::new(5, 20_480, 14.0, Some(heartbeat.started_at)),
        vec![ResendAnswer::new(7, 5, Some((heartbeat.started_at, heartbeat.sent_at)))],
    );
    let message = HeartbeatMessage::new(heartbeat.clone(), details);
    let bytes = message.encode().unwrap();
    assert_eq!(Heartbeat::decode(&bytes).unwrap(), heartbeat);
    assert_eq!(HeartbeatMessage::decode(&bytes).unwrap(), message);
}
