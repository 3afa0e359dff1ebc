//! From messages and files to bronze.

use gatecast_jobs::broker::Message;
use gatecast_jobs::import::import_telemetry;
use gatecast_jobs::lake::Row;
use gatecast_jobs::tables::{self, Reading, Rejected, Run, Telemetry};
use gatecast_wire::{Batch, BatchId, Gap, GapCause, topics};

use crate::support::*;

#[test]
fn a_batch_delivered_twice_lands_once_and_is_receipted_each_time() {
    let farm = Farm::new();
    let batch = hill(0, 1000.0, 900.0);
    let mut queue = TestQueue::of(&[batch.clone(), batch.clone()]);
    farm.try_run(5, &mut queue);
    queue.messages.push(message(&batch));
    let second = farm.try_run(10, &mut queue);
    assert_eq!(farm.rows::<Reading>().len(), 2);
    assert_eq!((second.batches_landed, second.batches_duplicate), (0, 1));
    assert_eq!(queue.receipted, vec![batch.id; 3]);
}

#[test]
fn a_reflashed_gateway_is_not_taken_for_a_duplicate() {
    let farm = Farm::new();
    let before = hill(0, 1000.0, 900.0);
    let after = Batch { id: BatchId { epoch: 8, ..before.id.clone() }, ..hill(5, 800.0, 700.0) };
    farm.run(5, &[before]);
    assert_eq!(farm.run(10, &[after]).batches_landed, 1);
}

#[test]
fn with_nothing_new_no_telemetry_table_is_written() {
    let farm = Farm::new();
    farm.run(15, &hill_windows(0..15));
    let versions = || {
        [Reading::TABLE, Telemetry::TABLE, tables::Actual::TABLE]
            .map(|def| farm.lake.snapshot(def).unwrap().version())
    };
    let before = versions();
    farm.run(20, &[]);
    assert_eq!(versions(), before);
    assert_eq!(farm.latest("hill")[0].issued_at, at(20));
}

#[test]
fn an_unreadable_message_is_kept_once_and_blocks_nothing() {
    let farm = Farm::new();
    let junk = Message { topic: topics::batch("hill"), payload: b"not a batch"[..].into() };
    let mut queue =
        TestQueue { messages: vec![junk.clone(), message(&hill(0, 1000.0, 900.0))], ..TestQueue::default() };
    assert!(farm.try_run(5, &mut queue).problems.is_empty());
    queue.messages.push(junk);
    farm.try_run(10, &mut queue);
    let rejected = farm.rows::<Rejected>();
    assert_eq!(
        rejected.iter().map(|row| row.payload.as_deref().unwrap()).collect::<Vec<_>>(),
        [b"not a batch"]
    );
    assert!(!rejected[0].reason.is_empty());
    assert_eq!((farm.telemetry("h1").len(), queue.receipted.len()), (1, 1));
}

#[test]
fn a_gateway_cannot_land_data_for_another_gateways_assets() {
    let farm = Farm::new();
    let trespass = batch_of("dale", 0, vec![point("h1", "power_kw", 1.0)]);
    let disguise = Message { topic: topics::batch("dale"), ..message(&hill(0, 2.0, 2.0)) };
    let mut queue = TestQueue { messages: vec![message(&trespass), disguise], ..TestQueue::default() };
    assert_eq!(farm.try_run(5, &mut queue).batches_rejected, 2);
    assert_eq!(farm.rows::<Reading>(), []);
    // A receipt for the disguised batch would make the real gateway delete its own.
    assert_eq!(queue.receipted, [trespass.id]);

    let farm = farm.reconfigured(&CONFIG.replace("asset = ", "gateways = [\"dale\"]\nasset = "));
    farm.rebuild(10, Reading::TABLE, 0).unwrap();
    assert_eq!(farm.telemetry("h1")[0].power_kw, Some(1.0));
}

#[test]
fn a_gateways_notice_of_lost_data_is_kept_once() {
    let farm = Farm::new();
    let gap = Gap { cause: GapCause::SpoolFull, sequences: Some((1, 2)), span: Some((at(-10), at(0))) };
    let batch = Batch { gaps: vec![gap], ..hill(0, 1.0, 1.0) };
    farm.run(5, std::slice::from_ref(&batch));
    farm.run(10, &[batch]);
    let gaps = farm.rows::<tables::Gap>();
    assert_eq!(
        gaps.iter().map(|gap| (gap.gap_start, gap.gap_end)).collect::<Vec<_>>(),
        [(Some(at(-10)), Some(at(0)))]
    );
}

#[test]
fn no_receipt_is_sent_when_bronze_cannot_be_written_and_the_forecast_still_goes_out() {
    let farm = Farm::new();
    std::fs::create_dir_all(farm.table_folder::<Rejected>()).unwrap();
    std::fs::write(farm.table_folder::<Reading>(), "a file in the way").unwrap();
    let mut queue = TestQueue::of(&[hill(0, 1000.0, 900.0)]);
    let report = farm.try_run(5, &mut queue);
    assert!(report.problems[0].contains("bronze/telemetry"), "{:?}", report.problems);
    assert_eq!(queue.receipted, []);
    assert_eq!(&*farm.latest("hill")[0].basis, "persistence_only");
    assert_eq!(&*farm.rows::<Run>()[0].outcome, "failed");
}

#[test]
fn importing_a_file_twice_changes_nothing() {
    let farm = Farm::new();
    let csv = telemetry_csv([("h1", 0, 10, 500.0), ("h1", 10, 20, 600.0)]) + "h1,yesterday,today,1\n";
    assert_eq!(
        farm.import(import_telemetry, 30, &csv).summary.map(|read| (read.records, read.bad_rows)),
        Some((2, 1))
    );
    let versions = || [Reading::TABLE, Rejected::TABLE].map(|def| farm.lake.snapshot(def).unwrap().version());
    let before = versions();
    assert!(farm.import(import_telemetry, 40, &csv).summary.is_none());
    assert_eq!(versions(), before);
    assert_eq!(farm.rows::<Rejected>()[0].line, Some(4));
}

#[test]
fn rows_of_an_unlisted_asset_import_once_it_is_listed() {
    let farm = Farm::new();
    let csv = telemetry_csv([("h1", 0, 10, 500.0), ("h3", 0, 10, 600.0)]);
    farm.import(import_telemetry, 30, &csv);
    let farm = farm.reconfigured(&CONFIG.replace("{ id = \"h2\" }", "{ id = \"h3\" }"));
    farm.import(import_telemetry, 40, &csv);
    farm.run(45, &[]);
    assert_eq!([farm.telemetry("h1").len(), farm.telemetry("h3").len()], [1, 1]);
}
