//! Tries what runs need of a broker, under a client id of its own. It writes only to the marker's topic, which the
//! jobs' ACL allows and on which runs ignore what they did not send.

use std::path::Path;

use gatecast_wire::{BrokerConfig, topics};
use rumqttc::v5::MqttOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Filter;

use crate::ingest::broker::{BrokerError, Session};

/// AWS IoT Core needs three seconds for these, so a new message overtakes them.
const STORED_MARKERS: usize = 30;
/// The broker drops the session after this long, should the check be killed.
const SESSION_EXPIRY_SECONDS: u32 = 60;

const NO_SESSION: &str = "did not keep a session and its messages between two connections, so batches would \
                          wait for their gateways to send them again. Allow persistent sessions";
const OUT_OF_ORDER: &str = "let a new message overtake those that it had stored, as AWS IoT Core does, so a run \
                            would forecast before it had read its queue. Use a broker such as Mosquitto";
const NO_RETAINED: &str = "sent no retained message to a subscription with a wildcard (AWS IoT Core sends none), \
                           so runs would miss heartbeats and retire live gateways. Allow retained messages, or \
                           use a broker such as Mosquitto";

/// What the broker fails to do, each to follow its address in a sentence.
pub(super) fn probe(
    broker: &BrokerConfig,
    folder: &Path,
    client_id: &str,
) -> Result<Vec<&'static str>, BrokerError> {
    let mut clean = broker.mqtt_options(folder, &format!("{client_id}-check"))?;
    clean.set_manual_acks(true);
    let mut lasting = clean.clone();
    lasting.set_clean_start(false).set_session_expiry_interval(Some(SESSION_EXPIRY_SECONDS));
    let open = |options: &MqttOptions, filter: &str| {
        Session::open(options.clone(), broker.url.to_string(), vec![Filter::new(filter, QoS::AtLeastOnce)])
    };
    let mut faults = Vec::new();

    let mut first = open(&clean, topics::MARKER);
    first.round_trip(&[])?;
    let retained = first.can_retain.then(|| first.leave_marker(true)).transpose()?;
    first.close()?;

    // Markers that are not acknowledged stay in the session.
    let mut leaving = open(&lasting, topics::MARKER);
    leaving.round_trip(&[])?;
    let stored: Vec<_> =
        (0..STORED_MARKERS).map(|_| leaving.leave_marker(false)).collect::<Result<_, _>>()?;
    leaving.close()?;
    let mut returning = open(&lasting, topics::MARKER);
    let came_first = returning.round_trip(&stored)?;
    match (returning.was_kept, came_first) {
        (false, _) => faults.push(NO_SESSION),
        (true, false) => faults.push(OUT_OF_ORDER),
        (true, true) => {}
    }
    returning.close()?;

    // A clean start also ends the stored session.
    let mut last = open(&clean, topics::BATCH_FILTER);
    if !last.round_trip(retained.as_slice())? || retained.is_none() {
        faults.push(NO_RETAINED);
    }
    if retained.is_some() {
        last.clear_retained_marker()?;
    }
    last.close().map(|()| faults)
}
