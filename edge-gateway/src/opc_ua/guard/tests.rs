use std::sync::Arc;

use opcua::core::comms::chunker::Chunker;
use opcua::core::comms::message_chunk::MessageChunkType;
use opcua::core::comms::secure_channel::Role;
use opcua::crypto::CertificateStore;
use opcua::sync::RwLock;

use super::*;
use MessageIsFinalType::{Final, FinalError, Intermediate};

/// What to repeat inside a `Variant` for each level, between what starts and what ends the nest.
const NESTS: [[&[u8]; 3]; 3] = [
    [&[25], &[0x40], &[0]],                   // DiagnosticInfo
    [&[], &[23, 1], &[0]],                    // DataValue
    [&[], &[0x80 | 23, 1, 0, 0, 0, 1], &[0]], // an array of one DataValue
];

fn channel() -> SecureChannel {
    let store = Arc::new(RwLock::new(CertificateStore::new("no-certificates".as_ref())));
    SecureChannel::new(store, Role::Client, Arc::default())
}

/// A `ReadResponse` with one value.
fn reply([start, level, end]: [&[u8]; 3], levels: usize) -> Vec<u8> {
    let (kind, header, one_value, no_diagnostics) = ([1, 0, 0x7a, 2], [0; 24], [1, 0, 0, 0, 1], [0; 4]);
    [&kind[..], &header, &one_value, start, &level.repeat(levels), end, &no_diagnostics].concat()
}

fn chunk(sequence_number: u32, request_id: u32, end: MessageIsFinalType, body: &[u8]) -> MessageChunk {
    MessageChunk::new(sequence_number, request_id, MessageChunkType::Message, end, &channel(), body).unwrap()
}

/// After requests 1 and 2 were sent.
fn check(chunks: &[MessageChunk]) -> Result<(), BadReply> {
    let mut guard = Guard { last_request_id: 2, unfinished: None };
    chunks.iter().try_for_each(|chunk| guard.check(chunk, &channel()))
}

#[test]
fn the_deepest_reply_that_passes_is_safe_to_decode_print_and_drop() {
    for nest in NESTS {
        let chunks = |levels| [chunk(1, 1, Final, &reply(nest, levels))];
        assert_eq!(check(&chunks(1_000_000)), Err(BadReply::TooDeep));
        let levels = Vec::from_iter(1..100_000).partition_point(|&levels| check(&chunks(levels)).is_ok());
        // As many as the library allows where it does count them.
        assert!(levels >= 10, "{levels}");
        let decoded: ResponseMessage = Chunker::decode(&chunks(levels), &channel(), None).unwrap();
        assert!(format!("{decoded:?}").len() > levels);
    }
}

#[test]
fn a_reply_is_judged_whole_however_it_is_cut() {
    for (levels, verdict) in [(20, Ok(())), (100_000, Err(BadReply::TooDeep))] {
        let body = reply(NESTS[0], levels);
        let mut chunks: Vec<_> =
            (1..).zip(body.chunks(50)).map(|(n, part)| chunk(n, 1, Intermediate, part)).collect();
        chunks.push(chunk(chunks.len() as u32 + 1, 1, Final, &[]));
        assert_eq!(check(&chunks), verdict);
    }
}

#[test]
fn an_abandoned_reply_is_no_part_of_the_next() {
    let body = reply(NESTS[0], 1);
    let chunks = [chunk(1, 1, Intermediate, &[9]), chunk(2, 1, FinalError, &[]), chunk(3, 2, Final, &body)];
    assert_eq!(check(&chunks), Ok(()));
}

#[test]
fn chunks_that_the_library_would_join_differently_are_refused() {
    let body = reply(NESTS[0], 1);
    for [first, second] in [[(1, 3), (2, 3)], [(1, 1), (2, 2)], [(1, 1), (3, 1)], [(u32::MAX, 1), (0, 1)]] {
        let chunks = [chunk(first.0, first.1, Intermediate, &body), chunk(second.0, second.1, Final, &[])];
        assert_eq!(check(&chunks), Err(BadReply::OutOfOrder));
    }
}

#[test]
fn chunks_cannot_add_up_to_more_than_a_message() {
    let half = vec![0; MAX_MESSAGE_BYTES / 2 + 1];
    assert_eq!(check(&[1, 2].map(|n| chunk(n, 1, Intermediate, &half))), Err(BadReply::TooLarge));
}
