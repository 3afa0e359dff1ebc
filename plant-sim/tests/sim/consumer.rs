//! The other end: takes batches and heartbeats, and sends receipts when told to.

use std::time::Duration;

use gatecast_wire::{Batch, BrokerConfig, Heartbeat, Receipt, topics};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Packet;
use rumqttc::v5::{AsyncClient, Event};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Consumer {
    client: AsyncClient,
    batches: UnboundedReceiver<Batch>,
    heartbeats: UnboundedReceiver<Heartbeat>,
}

impl Consumer {
    pub async fn connect(url: &str) -> Self {
        let options = BrokerConfig::from_url(url).unwrap().mqtt_options(".".as_ref(), "consumer").unwrap();
        let (client, mut events) = AsyncClient::new(options, 1000);
        for filter in [topics::BATCH_FILTER, topics::HEARTBEAT_FILTER] {
            client.subscribe(filter, QoS::AtLeastOnce).await.unwrap();
            while !matches!(events.poll().await.unwrap(), Event::Incoming(Packet::SubAck(_))) {}
        }
        let ((batch_sender, batches), (heartbeat_sender, heartbeats)) =
            (unbounded_channel(), unbounded_channel());
        tokio::spawn(async move {
            while let Ok(event) = events.poll().await {
                let Event::Incoming(Packet::Publish(publish)) = event else { continue };
                match topics::parse(str::from_utf8(&publish.topic).unwrap()).unwrap().0 {
                    topics::Kind::Batch => drop(batch_sender.send(Batch::decode(&publish.payload).unwrap())),
                    _ => drop(heartbeat_sender.send(Heartbeat::decode(&publish.payload).unwrap())),
                }
            }
        });
        Self { client, batches, heartbeats }
    }

    pub async fn batch(&mut self) -> Batch {
        tokio::time::timeout(PATIENCE, self.batches.recv()).await.unwrap().unwrap()
    }

    pub async fn heartbeat(&mut self) -> Heartbeat {
        tokio::time::timeout(PATIENCE, self.heartbeats.recv()).await.unwrap().unwrap()
    }

    pub async fn receipt(&self, batch: &Batch) {
        let payload = Receipt::for_batches([&batch.id])[0].encode().unwrap();
        self.client
            .publish(topics::receipt(&batch.id.gateway_id), QoS::AtLeastOnce, false, payload)
            .await
            .unwrap();
    }
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("the condition never held");
}
