//! Freshness, and the limits on it.

use gatecast_jobs::broker::Message;
use gatecast_jobs::status::{Status, status};
use gatecast_wire::{ClockState, Heartbeat, SpoolStatus, topics};

use crate::support::*;

fn alerts(status: &Status) -> Vec<String> {
    status.alerts.iter().map(|alert| format!("{} {}", alert.subject, alert.name)).collect()
}

#[test]
fn ages_are_reported_and_raise_alerts_past_their_limits() {
    let farm = Farm::new();
    farm.import_weather(&["hill", "dale"], 0, 8.0);
    farm.run(62, &hill_windows(0..60));
    let fresh = status(&farm.job(65)).unwrap();
    assert_eq!(
        (fresh.sites[0].telemetry_age_seconds, fresh.sites[0].weather_age_seconds),
        (Some(300), Some(3900))
    );
    assert_eq!(alerts(&fresh), ["dale telemetry_stale"]);
    assert!(fresh.to_prometheus().contains("gatecast_telemetry_age_seconds{site=\"hill\"} 300\n"));

    let stale = alerts(&status(&farm.job(2 * DAY)).unwrap());
    assert_eq!(stale[..3], ["hill telemetry_stale", "hill weather_stale", "hill forecast_stale"]);
}

#[test]
fn a_heartbeat_shows_its_gateways_backlog() {
    let farm = Farm::new();
    let heartbeat = Heartbeat {
        gateway_id: "hill".into(),
        sent_at: at(0),
        started_at: at(-60),
        release: "0.1.0".into(),
        clock: ClockState::Doubtful,
        spool: SpoolStatus { batches: 500, ..SpoolStatus::default() },
        last_receipt_at: None,
        devices: Vec::new(),
    };
    let message = Message { topic: topics::heartbeat("hill"), payload: heartbeat.encode().unwrap().into() };
    farm.try_run(1, &mut TestQueue { messages: vec![message], ..TestQueue::default() });
    let status = status(&farm.job(2)).unwrap();
    assert_eq!([status.sites[0].backlog_batches, status.sites[1].backlog_batches], [Some(500), None]);
    assert!(alerts(&status).ends_with(&["hill gateway_backlog".into(), "hill gateway_clock".into()]));
}

#[test]
fn reading_a_lake_that_does_not_exist_does_not_create_it() {
    let farm = Farm::new();
    let lake = farm.config.open_lake().unwrap().read_only();
    let status =
        status(&gatecast_jobs::Job::new(&farm.config, &lake, gatecast_jobs::clock::Clock::LIVE)).unwrap();
    assert_eq!(status.alerts.len(), 6);
    assert!(!farm.folder.path().join("lake").exists());
}
