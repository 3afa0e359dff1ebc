//! The field protocols, side by side. Each has a `config` module that turns its tables into a `Link`, and a `run`
//! that reads that link until it is stopped, reconnecting by itself.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::recorder::Recorder;
use crate::{iec_104, modbus, opc_ua};

/// One connection or serial bus.
#[derive(Debug)]
pub(crate) enum Link {
    Modbus(modbus::Link),
    OpcUa(Box<opc_ua::Link>),
    Iec104(iec_104::Link),
}

impl Link {
    pub fn spawn(self, recorder: &Arc<Recorder>, stop: &CancellationToken, tasks: &mut JoinSet<()>) {
        let (recorder, stop) = (recorder.clone(), stop.clone());
        tasks.spawn(async move {
            match self {
                Self::Modbus(link) => drop(stop.run_until_cancelled(modbus::run(link, recorder)).await),
                Self::Iec104(link) => drop(stop.run_until_cancelled(iec_104::run(link, recorder)).await),
                // It closes its session first: a PLC has few, and keeps an abandoned one until it times out.
                Self::OpcUa(link) => Box::pin(opc_ua::run(*link, recorder, stop)).await,
            }
        });
    }
}
