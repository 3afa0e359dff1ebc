use chrono::{DateTime, TimeDelta, Utc};
use gatecast_wire::{Batch, BatchId, DecodeError, EncodeError, Gap, GapCause, Point, Quality, limits};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

pub fn point(asset: &str, signal: &str, values: [f64; 4]) -> Point {
    let [mean, min, max, last] = values.map(Some);
    Point {
        asset_id: asset.into(),
        signal: signal.into(),
        mean,
        min,
        max,
        last,
        coverage: 1.0,
        quality: Quality::Good,
    }
}

pub fn sample() -> Batch {
    let start: DateTime<Utc> = "2014-06-01T12:00:00Z".parse().unwrap();
    let asleep = Point {
        mean: None,
        min: None,
        max: None,
        last: None,
        coverage: 0.0,
        quality: Quality::NotAvailable,
        ..point("Süd 2", "power_kw", [0.0; 4])
    };
    let partial =
        Point { coverage: 0.25, quality: Quality::CommLost, ..point("T1", "temperature_c", [-3.5; 4]) };
    Batch {
        id: BatchId { gateway_id: "hill".into(), epoch: 4_815_162_342, sequence: 7 },
        window_start: start,
        window_end: start + TimeDelta::minutes(5),
        clock_doubtful: true,
        points: vec![point("T1", "power_kw", [966.667, -1.25, 2050.125, 0.0]), partial, asleep],
        gaps: vec![Gap {
            cause: GapCause::SpoolFull,
            sequences: Some((2, 4)),
            span: Some((start - TimeDelta::minutes(25), start - TimeDelta::minutes(10))),
        }],
    }
}

fn with_points(points: Vec<Point>) -> Batch {
    Batch { points, ..sample() }
}

#[test]
fn version_1_bytes_stay_readable() {
    assert_eq!(Batch::decode(include_bytes!("version-1.batch")).unwrap(), sample());
}

#[test]
fn a_batch_survives_the_round_trip() {
    for batch in [sample(), with_points(Vec::new())] {
        let bytes = batch.encode().unwrap();
        assert_eq!(Batch::decode_id(&bytes).unwrap(), batch.id);
        assert_eq!(Batch::decode(&bytes).unwrap(), batch);
    }
}

#[test]
fn values_keep_seven_digits_and_counters_stay_exact() {
    let cases = [
        (f64::from(514.24_f32), 514.24),
        (1.0 / 3.0, 0.333_333_3),
        (-0.000_012_5, -0.000_012_5),
        (987_654_321_012.345, 987_654_321_012.345),
        (999_999_999_999_999.9, 999_999_999_999_999.0),
    ];
    for (sent, expected) in cases {
        let bytes = with_points(vec![point("a", "b", [sent; 4])]).encode().unwrap();
        assert_eq!(Batch::decode(&bytes).unwrap().points[0].mean, Some(expected));
    }
}

#[test]
fn noisy_points_take_under_24_bytes_each() {
    let mut rng = StdRng::seed_from_u64(1);
    for count in [160, 10_000] {
        let noisy = |n| {
            point(
                &format!("inverter-{}", n / 8),
                &format!("signal_{}", n % 8),
                [(); 4].map(|()| rng.random_range(-2e3..2e3)),
            )
        };
        let bytes = with_points((0..count).map(noisy).collect()).encode().unwrap();
        assert!(bytes.len() < 24 * count, "{} bytes for {count} points", bytes.len());
    }
}

#[test]
fn what_no_decoder_accepts_is_not_encoded() {
    for value in [f64::NAN, f64::INFINITY, -1e15] {
        let result = with_points(vec![point("a", "b", [0.0, value, 0.0, 0.0])]).encode();
        assert!(matches!(result, Err(EncodeError::Value { .. })), "{value}");
    }
    assert!(matches!(with_points(vec![point("a\nb", "c", [0.0; 4])]).encode(), Err(EncodeError::Name(_))));
    let crowd = with_points(vec![point("a", "b", [0.0; 4]); limits::MAX_POINTS + 1]);
    assert!(matches!(crowd.encode(), Err(EncodeError::TooLarge { what: "points", .. })));
    assert!(matches!(
        Batch { window_end: sample().window_start, ..sample() }.encode(),
        Err(EncodeError::Window)
    ));
}

#[test]
fn a_later_version_is_told_apart_from_damage() {
    let mut bytes = sample().encode().unwrap();
    bytes[3] = 2;
    assert_eq!(Batch::decode(&bytes), Err(DecodeError::TooNew { version: 2 }));
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let bytes = sample().encode().unwrap();
    for position in 0..bytes.len() {
        assert!(Batch::decode(&bytes[..position]).is_err());
        for bit in 0..8 {
            let mut damaged = bytes.clone();
            damaged[position] ^= 1 << bit;
            assert!(Batch::decode(&damaged).is_err());
        }
    }
}

#[test]
fn a_gap_reads_as_a_sentence() {
    assert_eq!(
        sample().gaps[0].to_string(),
        "the spool was full: no data from 2014-06-01T11:35:00Z to 2014-06-01T11:50:00Z (batches 2 to 4)"
    );
}
