//! An embedded MQTT 5 broker.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::time::Duration;

use rumqttd::{Config, ConnectionSettings, RouterConfig, ServerSettings};

use crate::Error;

const PORT_ATTEMPTS: usize = 5;

/// `rumqttd` on a free loopback port. It keeps persistent sessions in memory, and has no way to stop: its threads end
/// with the process.
#[derive(Debug, Clone)]
pub struct Broker {
    address: SocketAddr,
}

impl Broker {
    /// Returns once the broker accepts connections.
    pub async fn start() -> Result<Self, Error> {
        // rumqttd binds the port itself, so another process may take it in between.
        for _ in 0..PORT_ATTEMPTS {
            let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
            let thread = std::thread::Builder::new().name("broker".to_owned());
            let serving = thread.spawn(move || rumqttd::Broker::new(config(address)).start().is_ok())?;
            loop {
                tokio::time::sleep(Duration::from_millis(10)).await;
                if serving.is_finished() {
                    break;
                }
                if tokio::net::TcpStream::connect(address).await.is_ok() {
                    return Ok(Self { address });
                }
            }
        }
        Err(Error::Server("broker", "no free port".to_owned()))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value for `url` in a `[broker]` table.
    pub fn url(&self) -> String {
        format!("mqtt://{}", self.address)
    }
}

fn config(listen: SocketAddr) -> Config {
    let connections = ConnectionSettings {
        connection_timeout_ms: 60_000,
        max_payload_size: 4 * gatecast_wire::limits::MAX_BATCH_BYTES,
        max_inflight_count: 100,
        auth: None,
        external_auth: None,
        dynamic_filters: true,
    };
    let server = ServerSettings {
        name: "mqtt5".to_owned(),
        listen,
        tls: None,
        next_connection_delay_ms: 0,
        connections,
    };
    let router = RouterConfig {
        max_connections: 256,
        max_outgoing_packet_count: 200,
        max_segment_size: 16 << 20,
        max_segment_count: 8,
        ..RouterConfig::default()
    };
    Config { router, v5: Some(HashMap::from([(server.name.clone(), server)])), ..Config::default() }
}
