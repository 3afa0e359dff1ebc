//! The field protocols, side by side. Each has a `config` module that turns its tables into a `Link`, and a `run`
//! that reads that link until it is stopped, reconnecting by itself.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::recorder::Recorder;
use crate::{iec_104, modbus, mqtt, mqtt_json, opc_ua, sparkplug};

/// One connection or serial bus.
#[derive(Debug)]
pub(crate) enum Link {
    Modbus(modbus::Link),
    OpcUa(Box<opc_ua::Link>),
    Iec104(iec_104::Link),
    Sparkplug(Box<sparkplug::Link>),
    MqttJson(Box<mqtt_json::Link>),
}

impl Link {
    /// For a link that commands can name: its kind of config section, and its name.
    pub fn section_and_name(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::OpcUa(link) => Some(("opcua", &link.server.name)),
            Self::Sparkplug(link) => Some(("sparkplug", &link.broker.name)),
            Self::MqttJson(link) => Some(("mqtt", &link.broker.name)),
            Self::Modbus(_) | Self::Iec104(_) => None,
        }
    }

    pub fn spawn(self, recorder: &Arc<Recorder>, stop: &CancellationToken, tasks: &mut JoinSet<()>) {
        let (recorder, stop) = (recorder.clone(), stop.clone());
        tasks.spawn(async move {
            match self {
                Self::Modbus(link) => drop(stop.run_until_cancelled(modbus::run(link, recorder)).await),
                Self::Iec104(link) => drop(stop.run_until_cancelled(iec_104::run(link, recorder)).await),
                Self::Sparkplug(link) => {
                    stop.run_until_cancelled(Box::pin(mqtt::run(*link, recorder))).await;
                }
                Self::MqttJson(link) => {
                    stop.run_until_cancelled(Box::pin(mqtt::run(*link, recorder))).await;
                }
                // It closes its session first: a PLC has few, and keeps an abandoned one until it times out.
                Self::OpcUa(link) => Box::pin(opc_ua::run(*link, recorder, stop)).await,
            }
        });
    }
}
