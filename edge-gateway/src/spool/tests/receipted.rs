//! Receipted batches are kept, and sent again on request.

use gatecast_wire::{ResendAnswer, ResendRequest};

use super::*;

const AN_HOUR: SpoolLimits = SpoolLimits { keep_receipted: Duration::from_secs(3600), ..ROOMY };

fn receipt_all(spool: &mut Spool) -> Vec<Batch> {
    let sent = batches(spool);
    sent.iter().for_each(|batch| assert!(spool.receipt(batch.id.epoch, batch.id.sequence)));
    sent
}

/// Each window has its receipt before the next closes.
fn deliver(spool: &mut Spool, windows: impl IntoIterator<Item = i64>) -> Vec<Batch> {
    let delivered = |index| {
        spool.append(window(index, 1)).unwrap();
        receipt_all(spool)
    };
    windows.into_iter().flat_map(delivered).collect()
}

fn kept(spool: &Spool) -> Vec<i64> {
    let sequences: Vec<_> = spool.receipted.iter().map(|(key, _)| key.sequence).collect();
    assert_eq!(files(&spool.folder.path.join("receipted")).len(), sequences.len());
    sequences
}

fn ask(spool: &mut Spool, id: u64, windows: std::ops::Range<i64>) -> Option<ResendAnswer> {
    spool.resend(&[ResendRequest::new(id, time(windows.start), time(windows.end))]);
    spool.details().resends.pop()
}

#[test]
fn a_span_is_sent_again_unchanged_and_once_across_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let open = || filled(folder.path(), ROOMY, 0..0);
    let sent = deliver(&mut open(), 0..6);
    let answer = Some(ResendAnswer::new(9, 3, None));
    assert_eq!(ask(&mut open(), 9, 2..5), answer);
    assert_eq!(receipt_all(&mut open()), sent[2..5]);

    let mut spool = open();
    assert_eq!((ask(&mut spool, 9, 2..5), spool.status().batches), (answer, 0));
    assert_eq!(ask(&mut spool, 10, 0..99), Some(ResendAnswer::new(10, 6, None)));
    assert_eq!(batches(&mut spool), sent);
}

#[test]
fn they_are_no_backlog_and_take_no_days_of_room() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), SpoolLimits { max_bytes: 288 * BLOCK_BYTES, ..ROOMY }, 0..0);
    deliver(&mut spool, 0..10);
    let status = spool.status();
    assert_eq!((status.batches, status.bytes, status.days_of_room), (0, 0, Some(1.0)));
    let receipted = spool.details().receipted.unwrap();
    assert_eq!((receipted.batches, receipted.bytes, receipted.from), (10, 10 * BLOCK_BYTES, Some(time(0))));
}

#[test]
fn they_go_after_their_time_and_the_answer_says_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    deliver(&mut filled(folder.path(), AN_HOUR, 0..0), 0..10);
    let mut spool = filled(folder.path(), AN_HOUR, 0..0);
    deliver(&mut spool, 10..20);
    assert_eq!(kept(&spool), Vec::from_iter(8..20));
    assert_eq!(ask(&mut spool, 1, 5..12), Some(ResendAnswer::new(1, 4, Some((time(5), time(8))))));
}

#[test]
fn an_old_backlog_is_kept_from_its_receipt() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), AN_HOUR, 0..30);
    deliver(&mut spool, 30..32);
    assert_eq!(kept(&spool), Vec::from_iter(0..32));
}

#[test]
fn a_wrong_clock_expires_nothing() {
    let folder = tempfile::tempdir().unwrap();
    deliver(&mut filled(folder.path(), AN_HOUR, 0..0), [0, 1, 999_999]);
    let mut spool = filled(folder.path(), AN_HOUR, 0..0);
    deliver(&mut spool, [1_999_999, -999_999, 2]);
    assert_eq!(kept(&spool), Vec::from_iter(0..6));
}

#[test]
fn time_that_was_never_recorded_is_not_missing_and_a_deleted_file_is() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    deliver(&mut spool, [0, 1, 7, 8, 9]);
    let is_eighth =
        |path: &&PathBuf| Batch::decode(&fs::read(path).unwrap()).unwrap().window_start == time(8);
    fs::remove_file(files(&folder.path().join("receipted")).iter().find(is_eighth).unwrap()).unwrap();
    assert_eq!(ask(&mut spool, 1, 0..50), Some(ResendAnswer::new(1, 4, Some((time(8), time(9))))));
}

#[test]
fn at_the_cap_they_go_first_and_leave_no_gap() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), SpoolLimits { max_bytes: 5 * BLOCK_BYTES, ..ROOMY }, 0..0);
    deliver(&mut spool, 0..4);
    (4..8).for_each(|index| spool.append(window(index, 1)).unwrap());
    assert_eq!((kept(&spool), sequences(&mut spool)), (vec![3], vec![4, 5, 6, 7]));
    assert!(batches(&mut spool).iter().all(|batch| batch.gaps.is_empty()) && spool.state.gaps.is_empty());
}

#[test]
fn on_a_full_disk_as_many_go_as_a_write_needs_and_on_another_error_none() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    deliver(&mut spool, 0..4);
    assert!(spool.receipted.yielding_room(|| Err(io::ErrorKind::PermissionDenied.into())).is_err());
    let is_full = || files(&folder.path().join("receipted")).len() > 2;
    let write = || if is_full() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) };
    spool.receipted.yielding_room(write).unwrap();
    assert_eq!(kept(&spool), [2, 3]);
}

#[test]
fn with_no_time_to_keep_them_none_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    deliver(&mut filled(folder.path(), ROOMY, 0..0), 0..2);
    let mut spool = filled(folder.path(), SpoolLimits { keep_receipted: Duration::ZERO, ..ROOMY }, 0..0);
    deliver(&mut spool, 2..4);
    assert_eq!((kept(&spool).len(), files(folder.path()).len()), (0, 0));
    assert_eq!(ask(&mut spool, 1, 0..9), Some(ResendAnswer::new(1, 0, Some((time(0), time(4))))));
}

#[test]
fn a_request_gets_no_answer_while_their_folder_cannot_be_read() {
    let folder = tempfile::tempdir().unwrap();
    deliver(&mut filled(folder.path(), ROOMY, 0..0), 0..2);
    let allow = deny(&folder.path().join("receipted"));
    let mut spool = filled(folder.path(), ROOMY, 0..0);
    assert_eq!(ask(&mut spool, 1, 0..2), None);
    assert!(spool.unreadable().unwrap().error.contains("receipted"));
    allow();
    assert_eq!((ask(&mut spool, 1, 0..2), spool.unreadable()), (Some(ResendAnswer::new(1, 2, None)), None));
}
