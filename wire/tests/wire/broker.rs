use std::path::Path;

use gatecast_wire::{BrokerConfig, BrokerError};

#[test]
fn urls_get_their_scheme_s_port() {
    assert_eq!(
        BrokerConfig::from_url("mqtts://localhost").unwrap().url.to_string(),
        "mqtts://localhost:8883"
    );
    let options =
        BrokerConfig::from_url("mqtt://127.0.0.1").unwrap().mqtt_options(Path::new("."), "a").unwrap();
    assert_eq!(options.broker_address(), ("127.0.0.1".into(), 1883));
    for url in ["localhost:1883", "http://localhost", "mqtt://", "mqtt://localhost/topic"] {
        assert!(matches!(BrokerConfig::from_url(url), Err(BrokerError::Url)), "{url}");
    }
}

#[test]
fn a_password_in_the_url_is_refused_without_being_repeated() {
    let message = BrokerConfig::from_url("mqtt://hill:hunter2@localhost").unwrap_err().to_string();
    assert!(message.contains("password_file") && !message.contains("hunter2"), "{message}");
}

#[test]
fn a_password_file_loses_only_its_line_ending() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("secret"), "hunter 2 \r\n").unwrap();
    let config = BrokerConfig {
        username: Some("hill".into()),
        password_file: Some("secret".into()),
        ..BrokerConfig::from_url("mqtt://localhost").unwrap()
    };
    assert_eq!(config.mqtt_options(folder.path(), "a").unwrap().credentials().unwrap().password, "hunter 2 ");
}

#[test]
fn certificates_with_a_plain_url_are_an_error() {
    let config = BrokerConfig {
        ca_file: Some("ca.pem".into()),
        ..BrokerConfig::from_url("mqtt://localhost").unwrap()
    };
    assert!(matches!(config.mqtt_options(Path::new("."), "a"), Err(BrokerError::NeedsTls("ca_file"))));
}
