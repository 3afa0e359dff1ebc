//! Seeded mutation fuzzing. Mutants get a fresh checksum and a valid zstd frame, or few would reach the parser.
//! Set `GATECAST_FUZZ_CASES` for a longer run.

use gatecast_wire::{Batch, DecodeError, limits};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::batches::sample;

const POINTS_AT: usize = 41;
const NAMES_BYTES_AT: usize = 45;
const HEADER_BYTES: usize = 54 + "hill".len();

fn parts() -> (Vec<u8>, Vec<u8>) {
    let bytes = sample().encode().unwrap();
    let (header, frame) = bytes.split_at(HEADER_BYTES);
    (header.to_vec(), zstd::decode_all(frame).unwrap())
}

fn seal(header: &[u8], frame: &[u8]) -> Vec<u8> {
    let mut bytes = [header, frame].concat();
    if bytes.len() >= 8 {
        let checksum = crc32fast::hash(&bytes[8..]);
        bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
    }
    bytes
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut StdRng) {
    for _ in 0..rng.random_range(1..4) {
        if bytes.is_empty() {
            return;
        }
        let at = rng.random_range(0..bytes.len());
        match rng.random_range(0..12) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.random()),
            2..5 => {
                let fill = [0, 0x7f, 0x80, 0xff][rng.random_range(0..4)];
                bytes[at..].iter_mut().take(rng.random_range(1..9)).for_each(|byte| *byte = fill);
            }
            5..8 => bytes[at] ^= 1 << rng.random_range(0..8),
            _ => bytes[at] = rng.random(),
        }
    }
}

#[test]
fn mutants_are_refused_or_decode_to_a_valid_batch() {
    let cases = std::env::var("GATECAST_FUZZ_CASES").map_or(40_000, |cases| cases.parse().unwrap());
    let (header, body) = parts();
    let mut rng = StdRng::seed_from_u64(2014);
    let mut accepted = 0;
    for _ in 0..cases {
        let (mut header, mut body) = (header.clone(), body.clone());
        let target = rng.random_range(0..4);
        match target {
            0 => mutate(&mut header, &mut rng),
            1 | 2 => mutate(&mut body, &mut rng),
            _ => {}
        }
        let mut frame = zstd::bulk::compress(&body, 1).unwrap();
        if target == 3 {
            mutate(&mut frame, &mut rng);
        }
        if let Ok(batch) = Batch::decode(&seal(&header, &frame)) {
            accepted += 1;
            // The encoder checks every rule: finite values, names, window and id.
            batch.encode().unwrap();
        }
    }
    assert!(accepted > cases / 20 && accepted < cases * 19 / 20, "{accepted} of {cases} accepted");
}

#[test]
fn limits_are_checked_before_decompressing() {
    let refusal = |at: usize, claim: usize| {
        let (mut header, _) = parts();
        header[at..at + 4].copy_from_slice(&(claim as u32).to_le_bytes());
        Batch::decode(&seal(&header, b"not even a frame")).unwrap_err()
    };
    assert!(matches!(
        refusal(POINTS_AT, limits::MAX_POINTS + 1),
        DecodeError::TooLarge { what: "points", .. }
    ));
    assert!(matches!(
        refusal(NAMES_BYTES_AT, limits::MAX_BODY_BYTES),
        DecodeError::TooLarge { what: "bytes once decompressed", .. }
    ));
    let oversized = seal(&parts().0, &vec![0; limits::MAX_BATCH_BYTES]);
    assert!(matches!(Batch::decode(&oversized), Err(DecodeError::TooLarge { what: "bytes", .. })));
}

#[test]
fn a_frame_that_inflates_past_its_stated_size_is_refused() {
    let inflating = zstd::bulk::compress(&vec![0; 64 << 20], 1).unwrap();
    assert!(matches!(Batch::decode(&seal(&parts().0, &inflating)), Err(DecodeError::Malformed(_))));
}
