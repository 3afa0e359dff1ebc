//! A server whose values can be set.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::Error;
use crate::modbus::{REGISTERS_PER_SIGNAL, Registers};
use crate::opc_ua::{NAMESPACE, Nodes};

enum Server {
    Modbus(Registers),
    OpcUa(Nodes),
}

/// Assets that all have the same signals, served on a free loopback port until this is dropped.
pub struct Plant {
    assets: Vec<String>,
    signals: Vec<String>,
    address: SocketAddr,
    server: Server,
    /// By asset, then signal, which is also the gateway's order.
    served: Mutex<Vec<Option<f64>>>,
    _serving: JoinSet<()>,
}

impl Plant {
    /// An OPC UA server. A point with no value has a Bad status.
    pub async fn opcua(assets: &[impl AsRef<str>], signals: &[impl AsRef<str>]) -> Result<Self, Error> {
        let (assets, signals, (listener, address)) = (owned(assets), owned(signals), listen().await?);
        let (nodes, server) = Nodes::new(&assets, &signals, address.port())?;
        let serving = async {
            if let Err(error) = server.run_with(listener).await {
                tracing::error!("the simulated OPC UA server stopped: {error}");
            }
        };
        Ok(Self::new(assets, signals, address, Server::OpcUa(nodes), serving))
    }

    /// A Modbus TCP server, with the assets as units 1, 2 and so on. A point with no value reads as NaN.
    pub async fn modbus(assets: &[impl AsRef<str>], signals: &[impl AsRef<str>]) -> Result<Self, Error> {
        let (listener, address) = listen().await?;
        let registers = Registers::new(assets.len(), signals.len());
        Ok(Self::new(
            owned(assets),
            owned(signals),
            address,
            Server::Modbus(registers.clone()),
            registers.serve(listener),
        ))
    }

    fn new(
        assets: Vec<String>,
        signals: Vec<String>,
        address: SocketAddr,
        server: Server,
        serving: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        let served = Mutex::new(vec![None; assets.len() * signals.len()]);
        Self { assets, signals, address, server, served, _serving: JoinSet::from_iter([serving]) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves a value from now on. One that is not finite counts as none.
    pub fn set(&self, asset: &str, signal: &str, value: Option<f64>) -> Result<(), Error> {
        let position = |names: &[String], name| names.iter().position(|known| known == name);
        let Some((row, column)) = position(&self.assets, asset).zip(position(&self.signals, signal)) else {
            return Err(Error::UnknownPoint { asset: asset.to_owned(), signal: signal.to_owned() });
        };
        let (point, value) = (row * self.signals.len() + column, value.filter(|value| value.is_finite()));
        self.served.lock()[point] = value;
        match &self.server {
            Server::Modbus(registers) => registers.set(point, value),
            Server::OpcUa(nodes) => nodes.set(point, value),
        }
        Ok(())
    }

    /// The section of `gateway.toml` that reads every point, each `poll`.
    pub fn gateway_section(&self, poll: Duration) -> String {
        let (address, assets, poll) = (self.address, &self.assets, poll.as_secs_f64());
        let timing = format!("poll_seconds = {poll:?}\ntimeout_seconds = 30.0");
        let mut text = match self.server {
            Server::Modbus(_) => format!(
                "[[modbus]]\nurl = \"tcp://{address}\"\n{timing}\n\n[[modbus.device]]\nunit = \"1-{}\"\nassets = {assets:?}\n\
                 addressing = \"zero_based\"\ntable = \"holding\"\norder = \"ABCD\"\npoints = [\n",
                assets.len()
            ),
            Server::OpcUa(_) => format!(
                "[[opcua]]\nname = \"scada\"\nurl = \"opc.tcp://{address}\"\nsecurity = \"none\"\n{timing}\n\n[[opcua.device]]\n\
                 assets = {assets:?}\nnamespace = \"{NAMESPACE}\"\npoints = [\n"
            ),
        };
        for (index, signal) in self.signals.iter().enumerate() {
            let source = match self.server {
                Server::Modbus(_) => format!("address = {}, type = \"f64\"", index * REGISTERS_PER_SIGNAL),
                Server::OpcUa(_) => format!("node = {:?}", format!("s={{asset}}.{signal}")),
            };
            text += &format!("  {{ signal = {signal:?}, {source} }},\n");
        }
        text + "]\n"
    }

    pub(crate) fn served(&self) -> Vec<Option<f64>> {
        self.served.lock().clone()
    }
}

fn owned(names: &[impl AsRef<str>]) -> Vec<String> {
    names.iter().map(|name| name.as_ref().to_owned()).collect()
}

async fn listen() -> Result<(TcpListener, SocketAddr), Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}
