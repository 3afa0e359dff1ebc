//! Finds the step at which connecting to the broker hangs.
//!
//! The MQTT library reports nothing until the broker has accepted the login. So when that is slow to come, a
//! second connection takes the steps one by one. It sends no MQTT, and so cannot take over the session.

use std::time::Duration;

use rumqttc::tokio_rustls::TlsConnector;
use rumqttc::tokio_rustls::rustls::pki_types::ServerName;
use rumqttc::v5::MqttOptions;
use rumqttc::{TlsConfiguration, Transport};
use tokio::net::{TcpStream, lookup_host};

/// A healthy broker answers well within this time.
const STARTS_AFTER: Duration = Duration::from_millis(1500);

/// The cause to report until the step that hangs is known.
pub(super) const NOT_CONNECTED: &str = "the connection was not established";
const NO_ADDRESS: &str = "its name was not resolved; check DNS";
const NO_TCP: &str = "it did not accept the TCP connection; check the address, the network and firewalls";
const NO_TLS: &str = "it accepted the TCP connection, but did not finish the TLS handshake; it hangs, or this \
                      is not its TLS port";
const NO_CONNACK: &str = "it accepted the connection, but did not answer the MQTT login (no CONNACK); it \
                          hangs, or something else listens on that port";

/// Calls `suspect` before each step, with the cause to give should that step never end.
pub(super) async fn diagnose(options: MqttOptions, suspect: impl Fn(&'static str)) {
    tokio::time::sleep(STARTS_AFTER).await;
    let (host, port) = options.broker_address();
    suspect(NO_ADDRESS);
    let Ok(addresses) = lookup_host(format!("{host}:{port}")).await else { return };
    suspect(NO_TCP);
    let Ok(stream) = TcpStream::connect(&*addresses.collect::<Vec<_>>()).await else { return };
    if let Transport::Tls(TlsConfiguration::Rustls(config)) = options.transport() {
        suspect(NO_TLS);
        let Ok(name) = ServerName::try_from(host) else { return };
        if TlsConnector::from(config).connect(name, stream).await.is_err() {
            return;
        }
    }
    suspect(NO_CONNACK);
}
