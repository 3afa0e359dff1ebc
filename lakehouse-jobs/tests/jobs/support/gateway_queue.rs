//! Heartbeats, and a queue that notes all that the jobs say to gateways.

use std::time::Duration;

use gatecast_jobs::broker::{BrokerError, Delivery, Message, Queue, Retained};
use gatecast_jobs::lake::Row;
use gatecast_jobs::{Report, Trigger};
use gatecast_wire::{
    ClockState, Heartbeat, HeartbeatMessage, Receipt, ReceiptMessage, ResendRequest, SpoolDetails,
    SpoolStatus, topics,
};

use super::{Farm, at};

/// With no spool details, as the first release sends it.
pub fn heartbeat(gateway_id: &str, minute: i64) -> HeartbeatMessage {
    let heartbeat = Heartbeat {
        gateway_id: gateway_id.into(),
        sent_at: at(minute),
        started_at: at(0),
        release: "0.1.0".into(),
        clock: ClockState::Synchronized,
        spool: SpoolStatus::default(),
        last_receipt_at: None,
        devices: Vec::new(),
    };
    HeartbeatMessage::new(heartbeat, SpoolDetails::default())
}

#[derive(Default)]
pub struct GatewayQueue {
    pub messages: Vec<Message>,
    pub retained: Option<Retained>,
    pub receipts: Vec<Receipt>,
    pub requests: Vec<(String, ResendRequest)>,
}

impl GatewayQueue {
    pub fn of(heartbeats: &[HeartbeatMessage]) -> Self {
        let message = |message: &HeartbeatMessage| Message {
            topic: topics::heartbeat(&message.heartbeat.gateway_id),
            payload: message.encode().unwrap().into(),
        };
        Self { messages: heartbeats.iter().map(message).collect(), ..Self::default() }
    }

    pub fn try_run(&mut self, farm: &Farm, minute: i64) -> Report {
        gatecast_jobs::run(&farm.job(minute), Some(self), Trigger::AvailableNow).unwrap()
    }

    /// A run that must meet no problem.
    pub fn run(mut self, farm: &Farm, minute: i64) -> Self {
        assert_eq!(self.try_run(farm, minute).problems, [""; 0]);
        self
    }
}

impl Queue for GatewayQueue {
    fn take(&mut self, _max_messages: usize, _max_bytes: u64) -> Result<Delivery, BrokerError> {
        Ok(Delivery { messages: std::mem::take(&mut self.messages), more: false })
    }

    fn send(&mut self, receipts: &[Receipt]) -> Result<(), BrokerError> {
        self.receipts.extend_from_slice(receipts);
        Ok(())
    }

    fn wait(&mut self, _patience: Duration) -> Result<bool, BrokerError> {
        Ok(false)
    }

    fn request_resend(&mut self, message: &ReceiptMessage) -> Result<(), BrokerError> {
        let gateway_id = &message.receipt.gateway_id;
        self.requests.extend(message.resend.iter().map(|request| (gateway_id.clone(), request.clone())));
        Ok(())
    }

    fn retained(&mut self) -> Option<Retained> {
        self.retained.take()
    }
}

pub fn empty_data_files<R: Row>(farm: &Farm) {
    for file in std::fs::read_dir(farm.table_folder::<R>()).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "parquet") {
            std::fs::write(path, []).unwrap();
        }
    }
}
