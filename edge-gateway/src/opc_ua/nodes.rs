//! Nodes named by namespace URI, and reading them.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use gatecast_wire::Quality;
use opcua::client::services::Read;
use opcua::client::{Session, UARequest};
use opcua::types::{
    DataValue, Identifier, NodeId, ReadValueId, StatusCode, TimestampsToReturn, VariableId, Variant,
};

use super::{Error, value};
use crate::config::{Conversion, Index};
use crate::recorder::{Feed, Update};
use crate::window::Reading;

/// A node id that survives a restart of the server, which may renumber its namespaces.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeName {
    pub namespace: Arc<str>,
    pub identifier: Identifier,
}

impl NodeName {
    /// Reads `nsu=URI;s=Name`, or `s=Name` within `default_namespace`. The error follows the key in a message.
    pub fn parse(text: &str, default_namespace: Option<&Arc<str>>) -> Result<Self, String> {
        if text.starts_with("ns=") {
            return Err(format!(
                "is {text:?}, but a namespace's index can change when the server restarts; write nsu=URI;… or set \
                 namespace, as `gatecast-edge browse` does"
            ));
        }
        let (namespace, identifier) = match text.strip_prefix("nsu=").and_then(|rest| rest.split_once(';')) {
            Some((uri, identifier)) => (Some(Arc::from(uri.replace("%3B", ";"))), identifier),
            None => (default_namespace.cloned(), text),
        };
        let identifier = Identifier::from_str(identifier).map_err(|_| {
            format!("is {text:?}; allowed: s=TEXT, i=NUMBER, g=GUID or b=BASE64, after an optional nsu=URI;")
        })?;
        let namespace =
            namespace.ok_or("has no namespace; set namespace on the device, or write nsu=URI;…")?;
        Ok(Self { namespace, identifier })
    }

    pub(super) fn resolve(&self, namespaces: &[String]) -> Option<NodeId> {
        let index = namespaces.iter().position(|uri| **uri == *self.namespace)?;
        Some(NodeId { namespace: index.try_into().ok()?, identifier: self.identifier.clone() })
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nsu={};{}", self.namespace.replace(';', "%3B"), self.identifier)
    }
}

#[derive(Debug)]
pub(super) struct Node {
    pub name: NodeName,
    pub index: Index,
    pub conversion: Conversion,
}

impl Node {
    /// Gives the reading before conversion.
    pub fn record(&self, point: usize, value: &DataValue, update: &mut Update<'_>) -> Reading {
        let raw = value::reading(value, &self.index);
        update.set(point, raw.map(|raw| self.conversion.apply(raw)), || self.describe(value));
        raw
    }

    fn describe(&self, value: &DataValue) -> String {
        let (id, shown) = (self.name.identifier.to_string(), value::describe(value, &self.index));
        // Brackets are part of many real node ids, so they cannot pick an element.
        if id.ends_with(']') && value.status() == StatusCode::BadNodeIdUnknown {
            return format!("{id} = {shown}. For an element of an array, name the array and set index");
        }
        if self.index.is_scalar() {
            format!("{id} = {shown}")
        } else {
            format!("{id} index {} = {shown}", self.index)
        }
    }
}

/// Reads one value for each id. `max_age_ms` lets the server answer from its cache.
pub(super) async fn read(
    session: &Session,
    ids: impl Iterator<Item = NodeId>,
    max_age_ms: f64,
) -> Result<Vec<DataValue>, Error> {
    let nodes: Vec<_> = ids.map(ReadValueId::from).collect();
    let count = nodes.len();
    let request = Read::new(session)
        .nodes_to_read(nodes)
        .timestamps_to_return(TimestampsToReturn::Neither)
        .max_age(max_age_ms);
    let values = request.send(session.channel()).await?.results.filter(|values| values.len() == count);
    values.ok_or_else(|| {
        opcua::types::Error::new(StatusCode::BadUnknownResponse, "wrong number of values").into()
    })
}

/// The server's namespace URIs, by index.
pub(super) async fn namespaces(session: &Session) -> Result<Vec<String>, Error> {
    let mut values = read(session, [VariableId::Server_NamespaceArray.into()].into_iter(), 0.0).await?;
    let Some(Variant::Array(array)) = values.pop().and_then(|value| value.value) else {
        return Err(opcua::types::Error::new(StatusCode::BadNoData, "no namespace array").into());
    };
    let uri = |item: &Variant| {
        if let Variant::String(uri) = item { uri.as_ref().to_owned() } else { String::new() }
    };
    Ok(array.values.iter().map(uri).collect())
}

/// The ids of `points` in this session. Those in a namespace that the server lacks are flagged and left out.
pub(super) fn resolve(
    nodes: &[Node],
    points: impl Iterator<Item = usize>,
    namespaces: &[String],
    feed: &Feed,
) -> Vec<(usize, NodeId)> {
    let mut update = feed.update();
    let mut found = Vec::new();
    let mut unknown = None;
    for point in points {
        let name = &nodes[point].name;
        match name.resolve(namespaces) {
            Some(id) => found.push((point, id)),
            None => {
                update.set(point, Err(Quality::BadAddress), || format!("{name}: no such namespace"));
                unknown = Some(&name.namespace);
            }
        }
    }
    match unknown {
        Some(uri) => update.warn(format_args!("the server has no namespace {uri:?}; it has {namespaces:?}")),
        None => update.clear_warning(),
    }
    found
}
