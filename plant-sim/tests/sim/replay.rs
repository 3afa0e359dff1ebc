use std::collections::BTreeSet;
use std::path::Path;

use chrono::{DateTime, Utc};
use gatecast_plant_sim::{Broker, Plant, Site, WINDOW};
use gatecast_wire::{GapCause, Quality};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::consumer::{Consumer, until};

const ASSETS: [&str; 3] = ["A1", "A2", "A3"];
const SIGNALS: [&str; 2] = ["power_kw", "temperature_c"];

fn start() -> DateTime<Utc> {
    "2014-06-01T09:00:00Z".parse().unwrap()
}

async fn modbus_site(broker: &Broker, folder: &Path, start: DateTime<Utc>) -> Site {
    Site::start("hill", Plant::modbus(&ASSETS, &SIGNALS).await.unwrap(), &broker.url(), folder, start)
        .unwrap()
}

async fn spool_empties(site: &Site) {
    until(async || site.gateway().status().await.heartbeat.spool.batches == 0).await;
}

async fn every_window_carries_what_was_served(plant: Plant, no_value: Quality) {
    let (broker, folder) = (Broker::start().await.unwrap(), tempfile::tempdir().unwrap());
    let mut consumer = Consumer::connect(&broker.url()).await;
    let mut site = Site::start("hill", plant, &broker.url(), folder.path(), start()).unwrap();
    let mut rng = StdRng::seed_from_u64(3);
    for window in 0..36 {
        let mut served = Vec::new();
        for (asset, signal) in ASSETS.into_iter().flat_map(|asset| SIGNALS.map(|signal| (asset, signal))) {
            served.push(rng.random_bool(0.9).then(|| f64::from(rng.random_range(-5000..2_050_000)) / 1000.0));
            site.plant().set(asset, signal, served[served.len() - 1]).unwrap();
        }
        let end = site.play_window().await.unwrap();
        let batch = consumer.batch().await;
        assert_eq!(
            (batch.window_start, batch.window_end, batch.id.sequence),
            (start() + WINDOW * window, end, window.into())
        );
        assert!(!batch.clock_doubtful && batch.gaps.is_empty() && batch.points.len() == served.len());
        for (point, served) in batch.points.iter().zip(served) {
            assert_eq!([point.mean, point.min, point.max, point.last], [served; 4]);
            assert_eq!(
                (point.coverage, point.quality),
                if served.is_some() { (1.0, Quality::Good) } else { (0.0, no_value) }
            );
        }
        consumer.receipt(&batch).await;
    }
    spool_empties(&site).await;
    site.stop().await;
}

#[tokio::test]
async fn three_hours_over_opc_ua_arrive_exactly() {
    every_window_carries_what_was_served(Plant::opcua(&ASSETS, &SIGNALS).await.unwrap(), Quality::Bad).await;
}

#[tokio::test]
async fn three_hours_over_modbus_arrive_exactly() {
    every_window_carries_what_was_served(
        Plant::modbus(&ASSETS, &SIGNALS).await.unwrap(),
        Quality::NotAvailable,
    )
    .await;
}

#[tokio::test]
async fn batches_published_before_anyone_subscribed_follow_the_first_receipt() {
    let (broker, folder) = (Broker::start().await.unwrap(), tempfile::tempdir().unwrap());
    let mut site = modbus_site(&broker, folder.path(), start()).await;
    for _ in 0..50 {
        site.play_window().await.unwrap();
    }
    let mut consumer = Consumer::connect(&broker.url()).await;
    site.play_window().await.unwrap();
    let mut order = Vec::new();
    while order.iter().collect::<BTreeSet<_>>().len() < 51 {
        let batch = consumer.batch().await;
        consumer.receipt(&batch).await;
        order.push(batch.id.sequence);
    }
    assert_eq!(order[..3], [50, 49, 48]);
    spool_empties(&site).await;
}

#[tokio::test]
async fn a_restarted_gateway_resends_its_spool_and_reports_the_downtime() {
    let (broker, folder) = (Broker::start().await.unwrap(), tempfile::tempdir().unwrap());
    let mut consumer = Consumer::connect(&broker.url()).await;
    let mut site = modbus_site(&broker, folder.path(), start()).await;
    let stopped_at = site.play_window().await.unwrap();
    let unreceipted = consumer.batch().await;
    site.stop().await;

    let mut site = modbus_site(&broker, folder.path(), stopped_at + WINDOW * 12).await;
    assert_eq!(consumer.batch().await, unreceipted);
    site.play_window().await.unwrap();
    let next = consumer.batch().await;
    assert_eq!(
        (next.gaps[0].cause, next.gaps[0].span),
        (GapCause::NotRunning, Some((stopped_at, next.window_start)))
    );
}

#[tokio::test]
async fn heartbeats_carry_the_devices_the_spool_and_the_last_receipt() {
    let (broker, folder) = (Broker::start().await.unwrap(), tempfile::tempdir().unwrap());
    let mut consumer = Consumer::connect(&broker.url()).await;
    let mut site = modbus_site(&broker, folder.path(), start()).await;
    site.plant().set("A1", "power_kw", Some(1.0)).unwrap();
    let receipted_at = site.play_window().await.unwrap();
    let batch = consumer.batch().await;
    consumer.receipt(&batch).await;
    until(async || site.gateway().status().await.heartbeat.last_receipt_at.is_some()).await;
    let end = site.play_window().await.unwrap();

    let heartbeat = loop {
        let heartbeat = consumer.heartbeat().await;
        if heartbeat.sent_at == end && heartbeat.spool.batches == 1 {
            break heartbeat;
        }
    };
    assert_eq!(heartbeat.last_receipt_at, Some(receipted_at));
    assert_eq!(heartbeat.devices.iter().map(|device| device.good_points).collect::<Vec<_>>(), [1, 0, 0]);
    assert_eq!(heartbeat.spool.days_of_room.map(f64::floor), Some(455.0));
}
