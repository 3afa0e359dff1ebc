mod receipted;
mod unreadable;

use std::collections::BTreeSet;
use std::fs;

use chrono::TimeDelta;
use gatecast_wire::{Point, Quality};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

pub(crate) const ROOMY: SpoolLimits =
    SpoolLimits { max_bytes: 1 << 30, max_batch_bytes: 1 << 18, keep_receipted: Duration::from_secs(86_400) };

fn time(window: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(1_401_624_000, 0).unwrap() + TimeDelta::minutes(5 * window)
}

/// A window of `assets` assets, with four noisy signals each.
pub(crate) fn window(index: i64, assets: usize) -> Closed {
    let mut rng = StdRng::seed_from_u64(index as u64);
    let point = |n: usize| {
        let [mean, min, max, last] = [(); 4].map(|()| Some(rng.random_range(0.0..2e3)));
        let (asset_id, signal) = (format!("T{}", n % assets).into(), format!("s{}", n / assets).into());
        Point { asset_id, signal, mean, min, max, last, coverage: 1.0, quality: Quality::Good }
    };
    let points = (0..4 * assets).map(point).collect();
    Closed { start: time(index), end: time(index + 1), clock_doubtful: false, points, gaps: Vec::new() }
}

fn filled(path: &Path, limits: SpoolLimits, windows: std::ops::Range<i64>) -> Spool {
    let mut spool = Spool::open(path, "hill", limits).unwrap();
    windows.for_each(|index| spool.append(window(index, 1)).unwrap());
    spool
}

/// Oldest first.
fn batches(spool: &mut Spool) -> Vec<Batch> {
    let sequences: Vec<_> = spool.newest_first().collect();
    sequences
        .into_iter()
        .rev()
        .filter_map(|n| spool.load(n))
        .map(|bytes| Batch::decode(&bytes).unwrap())
        .collect()
}

fn sequences(spool: &mut Spool) -> Vec<i64> {
    batches(spool).iter().map(|batch| batch.id.sequence).collect()
}

/// Makes reading `path` fail until the result is called. A link to itself stops root too, as a mode would not.
fn deny(path: &Path) -> impl FnOnce() + use<> {
    let (path, hidden) = (path.to_owned(), path.with_added_extension("hidden"));
    fs::rename(&path, &hidden).unwrap();
    std::os::unix::fs::symlink(&path, &path).unwrap();
    move || {
        assert!(path.is_symlink(), "{} was moved, deleted or overwritten", path.display());
        fs::remove_file(&path).unwrap();
        fs::rename(hidden, path).unwrap();
    }
}

fn files(path: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(path).unwrap().map(|file| file.unwrap().path());
    all.filter(|file| file.extension().is_some_and(|e| e == "batch"))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

#[test]
fn batches_keep_their_identity_and_order_across_a_restart_in_the_past() {
    let folder = tempfile::tempdir().unwrap();
    let before = batches(&mut filled(folder.path(), ROOMY, 0..2));
    let mut spool = filled(folder.path(), ROOMY, -99_999..-99_998);
    let after = batches(&mut spool);
    assert_eq!(after[..2], before);
    assert_eq!((after[2].id.sequence, after[2].window_start), (2, time(-99_999)));
}

#[test]
fn only_a_matching_receipt_ends_a_batch_s_wait() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..2);
    assert!(!spool.receipt(spool.epoch + 1, 0));
    assert!(spool.receipt(spool.epoch, 0));
    assert!(!spool.receipt(spool.epoch, 0));
    assert_eq!((files(folder.path()).len(), spool.status().bytes), (1, BLOCK_BYTES));
}

#[test]
fn a_reflashed_card_restarts_its_sequence_under_a_new_epoch() {
    let [first, second] =
        [(); 2].map(|()| batches(&mut filled(tempfile::tempdir().unwrap().path(), ROOMY, 0..1)));
    assert_eq!((first[0].id.sequence, second[0].id.sequence), (0, 0));
    assert_ne!(first[0].id.epoch, second[0].id.epoch);
}

#[test]
fn a_card_restored_from_an_image_repeats_no_id() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..1));
    let image = fs::read(folder.path().join("state.json")).unwrap();
    let first = batches(&mut filled(folder.path(), ROOMY, 1..2)).pop().unwrap();
    fs::remove_file(files(folder.path()).pop().unwrap()).unwrap();
    fs::write(folder.path().join("state.json"), image).unwrap();
    let second = batches(&mut filled(folder.path(), ROOMY, 2..3)).pop().unwrap();
    assert_eq!(first.id.sequence, second.id.sequence);
    assert_ne!(first.id, second.id);
}

#[test]
fn files_damaged_by_a_power_cut_are_set_aside_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..4));
    let paths = files(folder.path());
    fs::write(&paths[1], [0; 200]).unwrap();
    fs::write(&paths[2], &fs::read(&paths[2]).unwrap()[..70]).unwrap();
    fs::write(&paths[3], []).unwrap();
    fs::write(folder.path().join("state.json"), [0; 90]).unwrap();
    fs::write(folder.path().join("9.batch.partial"), "GCB").unwrap();

    let left = batches(&mut filled(folder.path(), ROOMY, 4..5));
    assert_eq!(left.iter().map(|batch| batch.id.sequence).collect::<Vec<_>>(), [0, 4]);
    let gap = Gap { cause: GapCause::SpoolDamaged, sequences: Some((1, 3)), span: Some((time(1), time(4))) };
    assert_eq!(left[1].gaps, [gap]);
    assert_eq!(files(&folder.path().join("damaged")).len(), 3);
    assert_eq!(fs::read(folder.path().join("damaged/state.json")).unwrap(), [0; 90]);
    assert!(!folder.path().join("9.batch.partial").exists());
}

#[test]
fn at_the_cap_the_oldest_go_and_one_gap_names_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), SpoolLimits { max_bytes: 3 * BLOCK_BYTES, ..ROOMY }, 0..20);
    let left = batches(&mut spool);
    assert_eq!(left.iter().map(|batch| batch.id.sequence).collect::<Vec<_>>(), [17, 18, 19]);
    let mut reported = Vec::new();
    left.into_iter().flat_map(|batch| batch.gaps).for_each(|gap| gaps::add(&mut reported, gap));
    assert_eq!(
        reported,
        [Gap { cause: GapCause::SpoolFull, sequences: Some((0, 16)), span: Some((time(0), time(17))) }]
    );
    assert_eq!((files(folder.path()).len(), spool.status().days_of_room), (3, Some(0.0)));
}

#[test]
fn room_is_what_the_disk_has_when_that_is_less_than_the_cap() {
    let folder = tempfile::tempdir().unwrap();
    let spool = filled(folder.path(), SpoolLimits { max_bytes: u64::MAX, ..ROOMY }, 0..1);
    let room_bytes = spool.status().days_of_room.unwrap() * 288.0 * BLOCK_BYTES as f64;
    assert!((room_bytes / spool.folder.free_bytes().unwrap() as f64) < 2.0);
}

#[test]
fn a_large_window_is_split_between_assets_before_it_is_spooled() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool =
        Spool::open(folder.path(), "hill", SpoolLimits { max_batch_bytes: 2048, ..ROOMY }).unwrap();
    spool.append(window(0, 200)).unwrap();
    assert!(files(folder.path()).iter().all(|file| file.metadata().unwrap().len() <= 2048));
    let parts = batches(&mut spool);
    assert_eq!(
        (parts.iter().map(|part| part.points.len()).sum::<usize>(), spool.live().count()),
        (800, parts.len())
    );
    let assets =
        |part: &Batch| part.points.iter().map(|point| &point.asset_id).collect::<BTreeSet<_>>().len();
    assert_eq!(parts.iter().map(assets).sum::<usize>(), 200);
}

#[test]
fn a_spooled_batch_over_a_newly_learned_limit_is_replaced_by_parts() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::open(folder.path(), "hill", ROOMY).unwrap();
    spool.append(window(0, 200)).unwrap();
    spool.limit_batches_to(4096);
    assert_eq!(spool.load(0), None);
    assert_eq!(batches(&mut spool).iter().map(|part| part.points.len()).sum::<usize>(), 800);
    assert_eq!(spool.live().count(), files(folder.path()).len());
}

#[test]
fn live_data_flows_from_memory_when_the_card_cannot_be_written() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::open(folder.path(), "hill", ROOMY).unwrap();
    fs::remove_dir_all(folder.path()).unwrap();
    spool.append(window(0, 1)).unwrap();
    assert_eq!(batches(&mut spool)[0].window_start, time(0));
    assert!(spool.status().write_error.is_some());
}

#[test]
fn two_gateways_cannot_share_a_spool() {
    let folder = tempfile::tempdir().unwrap();
    let _first = filled(folder.path(), ROOMY, 0..0);
    assert!(matches!(Spool::open(folder.path(), "hill", ROOMY), Err(SpoolError::InUse(_))));
}

#[test]
fn every_batch_is_receipted_still_there_or_inside_a_reported_gap() {
    let folder = tempfile::tempdir().unwrap();
    let limits = SpoolLimits { max_bytes: 6 * BLOCK_BYTES, ..ROOMY };
    let mut rng = StdRng::seed_from_u64(17);
    let mut spool = Spool::open(folder.path(), "hill", limits).unwrap();
    let mut delivered = Vec::new();
    for index in 0..120 {
        spool.append(window(index, 1)).unwrap();
        if rng.random_bool(0.3) {
            let batch = batches(&mut spool).pop().unwrap();
            assert!(spool.receipt(batch.id.epoch, batch.id.sequence));
            delivered.push(batch);
        }
        if rng.random_bool(0.1) {
            drop(spool);
            spool = Spool::open(folder.path(), "hill", limits).unwrap();
        }
    }
    delivered.extend(batches(&mut spool));
    for sequence in 0..120 {
        let in_gap =
            |gap: &Gap| gap.sequences.is_some_and(|(first, last)| (first..=last).contains(&sequence));
        let accounted =
            delivered.iter().any(|batch| batch.id.sequence == sequence || batch.gaps.iter().any(in_gap));
        assert!(accounted, "batch {sequence} vanished");
    }
}
