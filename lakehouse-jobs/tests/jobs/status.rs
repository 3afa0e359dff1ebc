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

#[test]
fn a_spool_that_is_unwritable_or_nearly_full_raises_an_alert() {
    let farm = Farm::new();
    let cases = [
        (Some(2.0), None, None),
        (None, None, None),
        (Some(1.5), None, Some("its spool has 1.50 days of room; the least allowed is 2")),
        (Some(0.0), Some("read-only"), Some("its spool cannot be written: read-only")),
    ];
    for (minute, (days_of_room, error, expected)) in (1..).zip(cases) {
        let heartbeat = Heartbeat {
            gateway_id: "hill".into(),
            sent_at: at(minute),
            started_at: at(0),
            release: "0.1.0".into(),
            clock: ClockState::Synchronized,
            spool: SpoolStatus { days_of_room, write_error: error.map(Into::into), ..SpoolStatus::default() },
            last_receipt_at: None,
            devices: Vec::new(),
        };
        let message =
            Message { topic: topics::heartbeat("hill"), payload: heartbeat.encode().unwrap().into() };
        farm.try_run(minute, &mut TestQueue { messages: vec![message], ..TestQueue::default() });
        let alerts = status(&farm.job(minute)).unwrap().alerts;
        let alert = alerts.iter().find(|alert| alert.name == "gateway_spool");
        assert_eq!(alert.map(|alert| alert.message.as_str()), expected);
    }
}

#[test]
fn rejected_batches_raise_an_alert_until_they_stop() {
    let farm = Farm::new();
    let rejected = |minute| {
        let alerts = status(&farm.job(minute)).unwrap().alerts;
        alerts.into_iter().find(|alert| alert.name == "batches_rejected")
    };
    farm.try_run(5, &mut TestQueue::of(&[batch_of("stray", 0, vec![point("h1", "power_kw", 1.0)])]));
    let alert = rejected(5).unwrap();
    assert_eq!(&*alert.subject, "stray");
    assert!(alert.message.contains("site hill does not list this gateway"), "{alert:?}");
    assert!(rejected(60).is_some(), "it was the last run");
    farm.try_run(10, &mut TestQueue::default());
    assert!(rejected(11).is_some(), "the next batch was not due yet");
    farm.try_run(25, &mut TestQueue::default());
    assert!(rejected(26).is_none());
}

#[test]
fn a_late_meter_is_on_time_within_its_delay_and_a_battery_needs_no_weather() {
    let config = CONFIG.replacen("\"wind\"", "\"battery\"", 1) + "telemetry_delay = '36h'";
    let farm = Farm::with(&config);
    farm.import(gatecast_jobs::import::import_telemetry, 61, &telemetry_csv([("dale", 0, 60, 900.0)]));
    // The reading's end, the delay, the limit and the reading's length.
    let due = 60 + 36 * 60 + 30 + 60;
    farm.import_weather(&["dale"], due - 60, 8.0);
    farm.run(due - 1, &hill_windows(due - 30..due - 5));

    let within = status(&farm.job(due)).unwrap();
    assert_eq!(alerts(&within), [""; 0]);
    let [battery, late] = &within.sites[..] else { panic!() };
    assert_eq!((battery.weather_age_seconds, battery.telemetry_delay_seconds), (None, 0));
    assert_eq!((late.telemetry_on_time, late.basis.as_deref()), (true, Some("nwp_only")));
    assert!(within.to_prometheus().contains("gatecast_telemetry_delay_seconds{site=\"dale\"} 129600\n"));

    let past = status(&farm.job(due + 1)).unwrap();
    assert_eq!(alerts(&past), ["dale telemetry_stale"]);
    assert!(!past.sites[1].telemetry_on_time);
}
