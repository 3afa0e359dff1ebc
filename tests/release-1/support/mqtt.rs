//! A broker, and a client on it that stands in for the other program by sending recorded bytes.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use gatecast_plant_sim::Broker;
use gatecast_wire::BrokerConfig;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Packet;
use rumqttc::v5::{Client, Event};

/// Only a fault takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Peer {
    pub broker_url: String,
    client: Client,
    packets: Receiver<Packet>,
}

impl Peer {
    pub fn subscribed_to(topic: &str) -> Self {
        let broker_url = tokio::runtime::Runtime::new().unwrap().block_on(Broker::start()).unwrap().url();
        let options =
            BrokerConfig::from_url(&broker_url).unwrap().mqtt_options(".".as_ref(), "peer").unwrap();
        let (client, mut connection) = Client::new(options, 1000);
        let (sender, packets) = channel();
        std::thread::spawn(move || {
            for event in connection.iter().map_while(Result::ok) {
                if let Event::Incoming(packet) = event
                    && sender.send(packet).is_err()
                {
                    break;
                }
            }
        });
        client.subscribe(topic, QoS::AtLeastOnce).unwrap();
        while !matches!(packets.recv_timeout(PATIENCE).unwrap(), Packet::SubAck(_)) {}
        Self { broker_url, client, packets }
    }

    pub fn publish(&self, topic: &str, payload: Vec<u8>) {
        self.client.publish(topic, QoS::AtLeastOnce, false, payload).unwrap();
    }

    /// Waits until the broker has the message. What arrives meanwhile is dropped.
    pub fn publish_and_wait(&self, topic: &str, payload: Vec<u8>) {
        self.publish(topic, payload);
        while !matches!(self.packets.recv_timeout(PATIENCE).unwrap(), Packet::PubAck(_)) {}
    }

    pub fn next_message(&self) -> Vec<u8> {
        loop {
            if let Packet::Publish(message) = self.packets.recv_timeout(PATIENCE).unwrap() {
                return message.payload.to_vec();
            }
        }
    }
}
