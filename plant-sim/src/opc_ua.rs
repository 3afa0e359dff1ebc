//! An OPC UA server, without security, with a folder for each asset and a variable `ASSET.SIGNAL` for each signal.

use std::sync::Arc;

use opcua::server::address_space::VariableBuilder;
use opcua::server::diagnostics::NamespaceMetadata;
use opcua::server::node_manager::memory::{SimpleNodeManager, simple_node_manager};
use opcua::server::{Server, ServerBuilder, ServerHandle};
use opcua::types::{DataTypeId, DataValue, NodeId, ObjectId, StatusCode};
use tempfile::TempDir;
use tracing::subscriber::{NoSubscriber, with_default};

use crate::Error;

pub(crate) const NAMESPACE: &str = "urn:gatecast:plant-sim";
const TICK_MS: u64 = 10;

pub(crate) struct Nodes {
    handle: ServerHandle,
    manager: Arc<SimpleNodeManager>,
    /// By asset, then signal.
    ids: Vec<NodeId>,
    /// The library insists on a folder for certificates.
    _pki: TempDir,
}

impl Nodes {
    /// The nodes, and the server to run.
    pub fn new(assets: &[String], signals: &[String], port: u16) -> Result<(Self, Server), Error> {
        let failed = |cause: String| Error::Server("OPC UA server", cause);
        let pki = tempfile::tempdir()?;
        let namespace = NamespaceMetadata { namespace_uri: NAMESPACE.to_owned(), ..Default::default() };
        let mut builder = ServerBuilder::new_anonymous("Gatecast simulated plant")
            .application_uri("urn:gatecast:plant-sim:server")
            .host("127.0.0.1")
            .port(port)
            .pki_dir(pki.path())
            .subscription_poll_interval_ms(TICK_MS)
            .with_node_manager(simple_node_manager(namespace, "plant"));
        let limits = &mut builder.limits_mut().subscriptions;
        (limits.min_sampling_interval_ms, limits.min_publishing_interval_ms) =
            (TICK_MS as f64, TICK_MS as f64);
        // The library logs errors about a missing certificate, though this server needs none.
        let (server, handle) = with_default(NoSubscriber::new(), || builder.build()).map_err(failed)?;
        let manager = handle.node_managers().get_of_type::<SimpleNodeManager>();
        let (manager, index) = manager
            .zip(handle.get_namespace_index(NAMESPACE))
            .ok_or_else(|| failed("no namespace".to_owned()))?;

        let mut ids = Vec::new();
        let mut space = manager.address_space().write();
        for asset in assets {
            let folder = NodeId::new(index, asset.clone());
            space.add_folder(&folder, asset.as_str(), asset.as_str(), &ObjectId::ObjectsFolder.into());
            for signal in signals {
                let id = NodeId::new(index, format!("{asset}.{signal}"));
                let variable =
                    VariableBuilder::new(&id, signal.as_str(), signal.as_str()).data_type(DataTypeId::Double);
                variable.value(0.0).organized_by(folder.clone()).insert(&mut *space);
                ids.push(id);
            }
        }
        drop(space);
        let nodes = Self { handle, manager, ids, _pki: pki };
        (0..nodes.ids.len()).for_each(|point| nodes.set(point, None));
        Ok((nodes, server))
    }

    pub fn set(&self, point: usize, value: Option<f64>) {
        let status = if value.is_some() { StatusCode::Good } else { StatusCode::BadSensorFailure };
        let value = DataValue::new_now_status(value.unwrap_or(0.0), status);
        // The only failure is an unknown node, and these were all made above.
        let _ = self.manager.set_value(self.handle.subscriptions(), &self.ids[point], None, value);
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.handle.cancel();
    }
}
