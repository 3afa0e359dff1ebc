//! Files that cannot be read or used are kept, named and tried again.

use super::*;
use crate::spool::files::MOST_DAMAGED_FILES_KEPT;

/// A retry stops after a moment, so a slow machine may need several.
fn retry_all(spool: &mut Spool) {
    while spool.retry() {}
}

#[test]
fn batches_that_cannot_be_read_are_kept_and_named_and_sent_once_they_can_be() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..120));
    let denied: Vec<_> = files(folder.path())[1..].iter().map(|path| deny(path)).collect();
    let mut spool = filled(folder.path(), ROOMY, 120..121);
    assert!(!spool.retry());
    assert_eq!((sequences(&mut spool), spool.status().batches), (vec![0, 120], 121));
    let unreadable = spool.unreadable().unwrap();
    assert_eq!(unreadable.files, 119);
    assert!(unreadable.error.contains(".batch: Too many levels of symbolic links"), "{unreadable}");

    denied.into_iter().for_each(|allow| allow());
    retry_all(&mut spool);
    assert_eq!((sequences(&mut spool), spool.unreadable()), (Vec::from_iter(0..=120), None));
    assert!(batches(&mut spool).iter().all(|batch| batch.gaps.is_empty()) && spool.state.gaps.is_empty());
}

#[test]
fn the_cap_drops_no_batch_that_it_cannot_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), SpoolLimits { max_bytes: 3 * BLOCK_BYTES, ..ROOMY }, 0..3);
    let allow = deny(&files(folder.path())[0]);
    (3..5).for_each(|index| spool.append(window(index, 1)).unwrap());
    allow();
    retry_all(&mut spool);
    assert_eq!(sequences(&mut spool), [0, 2, 3, 4]);
    let lost = batches(&mut spool).into_iter().flat_map(|batch| batch.gaps).map(|gap| gap.sequences);
    assert_eq!(Vec::from_iter(lost), [Some((1, 1))]);
}

#[test]
fn sound_batches_of_another_gateway_name_or_release_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..5));
    let paths = files(folder.path());
    let mut foreign = Batch::decode(&fs::read(&paths[0]).unwrap()).unwrap();
    foreign.id.gateway_id = "dale".into();
    fs::write(&paths[0], foreign.encode().unwrap()).unwrap();
    fs::copy(&paths[4], &paths[1]).unwrap();
    fs::write(&paths[2], b"GCB\x63 of a later release").unwrap();
    fs::rename(&paths[3], folder.path().join("copy.batch")).unwrap();

    let mut spool = filled(folder.path(), ROOMY, 0..0);
    assert_eq!((sequences(&mut spool), spool.unreadable().unwrap().files), (vec![4], 4));
    assert_eq!((files(folder.path()).len(), spool.state.gaps.len()), (5, 0));
    fs::remove_file(folder.path().join("copy.batch")).unwrap();
    retry_all(&mut spool);
    assert_eq!(spool.unreadable().unwrap().files, 3);
}

#[test]
fn a_later_release_s_batch_is_sent_unless_it_would_have_to_be_split() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..1));
    let later = [b"GCB\x02", &[7; 600][..]].concat();
    fs::write(&files(folder.path())[0], &later).unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    assert_eq!(spool.load(0), Some(later));
    spool.limit_batches_to(512);
    assert_eq!((spool.load(0), files(folder.path()).len()), (None, 1));
    assert!(spool.unreadable().unwrap().error.contains("upgrade"));
}

#[test]
fn a_batch_that_someone_deleted_is_reported_as_a_gap() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..2);
    fs::remove_file(&files(folder.path())[0]).unwrap();
    assert_eq!((sequences(&mut spool), spool.unreadable()), (vec![1], None));
    assert_eq!(spool.state.gaps[0].sequences, Some((0, 0)));
}

#[test]
fn two_epochs_batches_with_one_sequence_are_both_sent() {
    let [folder, backup] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    drop((filled(folder.path(), ROOMY, 0..1), filled(backup.path(), ROOMY, 1..2)));
    let restored = files(backup.path()).remove(0);
    fs::copy(&restored, folder.path().join(restored.file_name().unwrap())).unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    let mut starts = BTreeSet::new();
    while let Some(batch) = batches(&mut spool).pop() {
        assert!(starts.insert(batch.window_start) && spool.receipt(batch.id.epoch, 0));
        spool.retry();
    }
    assert_eq!(starts, [time(0), time(1)].into());
}

#[test]
fn a_state_that_cannot_be_read_is_not_overwritten_and_its_gaps_are_sent_later() {
    let folder = tempfile::tempdir().unwrap();
    let gap = Gap { cause: GapCause::ClockJump, sequences: None, span: Some((time(-9), time(-8))) };
    let mut spool = filled(folder.path(), ROOMY, 0..1);
    spool.note_gap(gap.clone());
    spool.save_state();
    drop(spool);

    let allow = deny(&folder.path().join("state.json"));
    let mut spool = filled(folder.path(), ROOMY, 1..2);
    assert!(spool.unreadable().unwrap().error.contains("state.json"));
    allow();
    assert!(spool.retry());
    spool.append(window(2, 1)).unwrap();
    assert_eq!((batches(&mut spool).remove(2).gaps, spool.unreadable()), (vec![gap], None));
}

#[test]
fn a_later_release_s_state_is_refused_whatever_its_fields() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("state.json"), r#"{"version":2,"gaps":"elsewhere"}"#).unwrap();
    assert!(matches!(Spool::open(folder.path(), "hill", ROOMY), Err(SpoolError::TooNew(_))));
}

#[test]
fn a_lock_file_that_cannot_be_opened_neither_stops_a_gateway_nor_lets_in_a_second() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..0));
    let _allow = deny(&folder.path().join("lock"));
    let _first = filled(folder.path(), ROOMY, 0..0);
    assert!(matches!(Spool::open(folder.path(), "hill", ROOMY), Err(SpoolError::InUse(_))));
}

#[test]
fn sound_batches_that_were_set_aside_come_back_and_damaged_ones_do_not() {
    let folder = tempfile::tempdir().unwrap();
    drop(filled(folder.path(), ROOMY, 0..2));
    let (damaged, paths) = (folder.path().join("damaged"), files(folder.path()));
    fs::create_dir(&damaged).unwrap();
    fs::write(&paths[0], [0; 200]).unwrap();
    paths.iter().for_each(|path| fs::rename(path, damaged.join(path.file_name().unwrap())).unwrap());
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    assert_eq!((sequences(&mut spool), files(&damaged).len(), spool.state.gaps.len()), (vec![1], 1, 0));
}

#[test]
fn a_damaged_file_is_deleted_only_when_enough_others_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let (mut spool, damaged) = (filled(folder.path(), ROOMY, 0..2), folder.path().join("damaged"));
    files(folder.path()).iter().for_each(|path| fs::write(path, [0; 200]).unwrap());
    fs::write(&damaged, "not a folder").unwrap();
    assert_eq!((spool.load(0), files(folder.path()).len()), (None, 2));

    fs::remove_file(&damaged).unwrap();
    fs::create_dir(&damaged).unwrap();
    (0..MOST_DAMAGED_FILES_KEPT).for_each(|n| fs::write(damaged.join(n.to_string()), []).unwrap());
    assert_eq!((spool.load(1), files(folder.path()).len(), files(&damaged).len()), (None, 1, 0));
}

/// Makes the card refuse a batch of the first window, by taking the name under which it is staged.
fn refuse(spool: &Spool, sequence: i64) -> PathBuf {
    let entry = Entry { epoch: spool.epoch, start: time(0), end: time(1), disk_bytes: 0 };
    let staged = spool.folder.path_of(sequence, &entry).with_added_extension(crate::durable::PARTIAL);
    fs::create_dir(&staged).unwrap();
    staged
}

#[test]
fn a_batch_stays_on_the_card_while_one_of_its_parts_is_only_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    spool.append(window(0, 200)).unwrap();
    refuse(&spool, 1);
    spool.limit_batches_to(4096);
    assert_eq!(spool.load(0), None);
    assert_eq!(batches(&mut spool).iter().map(|part| part.points.len()).sum::<usize>(), 800);
    drop(spool);
    assert_eq!(batches(&mut filled(folder.path(), ROOMY, 0..0))[0].points.len(), 800);
}

#[test]
fn a_batch_in_memory_counts_as_closed_once_the_card_has_taken_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    let staged = refuse(&spool, 0);
    spool.append(window(0, 1)).unwrap();
    let saved = |spool: &Spool| State::read(&spool.folder).unwrap().closed_through;
    assert_eq!((spool.retry(), saved(&spool)), (false, None));
    fs::remove_dir(staged).unwrap();
    assert_eq!((spool.retry(), saved(&spool)), (true, Some(time(1))));
    assert_eq!((files(folder.path()).len(), spool.status().write_error), (1, None));
}

#[test]
fn a_window_that_cannot_be_encoded_becomes_a_gap_and_hands_on_those_it_carried() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    let mut refused = window(0, 1);
    refused.points[0].mean = Some(f64::NAN);
    refused.gaps.push(Gap { cause: GapCause::NotRunning, sequences: None, span: Some((time(-2), time(0))) });
    assert!(spool.append(refused).is_err());
    spool.append(window(1, 1)).unwrap();
    let causes = batches(&mut spool).remove(0).gaps.into_iter().map(|gap| gap.cause);
    assert_eq!(Vec::from_iter(causes), [GapCause::NotRunning, GapCause::Other]);
}

#[test]
fn a_spool_that_cannot_be_listed_is_not_measured_as_empty() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spool");
    assert_eq!(measure(&path).unwrap(), (0, 0));
    drop(filled(&path, ROOMY, 0..2));
    assert_eq!(measure(&path).unwrap(), (2, 2 * BLOCK_BYTES));
    let _allow = deny(&path);
    assert!(measure(&path).is_err());
}
