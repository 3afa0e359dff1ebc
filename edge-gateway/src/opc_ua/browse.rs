//! Walking a server's address space, for `gatecast-edge browse`.

use std::collections::{BTreeMap, HashSet};

use gatecast_wire::Quality;
use opcua::client::Session;
use opcua::types::{
    BrowseDescription, BrowseDirection, BrowseResultMask, DataValue, NodeClass, NodeId, ObjectId,
    ReferenceDescription, ReferenceTypeId, Variant,
};

use super::{Error, NodeName, Server, nodes, session, value};
use crate::config::Index;
use crate::listing::{ListedDevice, ListedPoint, Listing, MAX_ELEMENTS};

const NODES_PER_READ: usize = 100;
const REFERENCES_PER_REQUEST: u32 = 500;

#[derive(Debug, Clone)]
pub(crate) struct BrowseLimits {
    /// The Objects folder if unset.
    pub from: Option<NodeName>,
    pub depth: usize,
    pub max_nodes: usize,
}

pub(crate) async fn browse(server: &Server, limits: &BrowseLimits) -> Result<Listing, Error> {
    let mut connection = session::connect(server).await?;
    let session = connection.session.clone();
    let found = connection.drive(walk(&session, limits)).await;
    connection.close().await;
    found
}

async fn walk(session: &Session, limits: &BrowseLimits) -> Result<Listing, Error> {
    let namespaces = nodes::namespaces(session).await?;
    let root = match &limits.from {
        Some(name) => {
            name.resolve(&namespaces).ok_or_else(|| Error::NoNamespace(name.namespace.to_string()))?
        }
        None => ObjectId::ObjectsFolder.into(),
    };
    // The standard namespace holds hundreds of diagnostics, and no plant.
    let is_wanted =
        |child: &ReferenceDescription| limits.from.is_some() || child.node_id.node_id.namespace != 0;
    let mut seen = HashSet::from([root.clone()]);
    let mut to_visit = vec![(root, Vec::new(), false)];
    let (mut candidates, mut cut_short) = (Vec::new(), false);
    while let Some((id, path, is_variable)) = to_visit.pop() {
        if is_variable {
            candidates.push((id.clone(), path.clone()));
        }
        for child in children(session, id).await?.into_iter().filter(is_wanted).rev() {
            if path.len() >= limits.depth || seen.len() > limits.max_nodes {
                cut_short = true;
            } else if child.node_id.server_index == 0 && seen.insert(child.node_id.node_id.clone()) {
                let path = [&path[..], &[child.browse_name.name.to_string()]].concat();
                to_visit.push((child.node_id.node_id, path, child.node_class == NodeClass::Variable));
            }
        }
    }

    // One device for each parent node and namespace.
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for chunk in candidates.chunks(NODES_PER_READ) {
        let values = nodes::read(session, chunk.iter().map(|(id, _)| id.clone()), 0.0).await?;
        for ((id, path), value) in chunk.iter().zip(values) {
            if let Some((uri, (name, parent))) =
                namespaces.get(usize::from(id.namespace)).zip(path.split_last())
            {
                groups.entry((parent, uri)).or_default().extend(points(name, id, &value));
            }
        }
    }
    let device = |((parent, uri), points): ((&[String], &String), _)| ListedDevice {
        path: parent.to_vec(),
        keys: vec![("namespace", uri.clone())],
        points,
    };
    Ok(Listing {
        devices: groups.into_iter().map(device).collect(),
        warnings: Vec::new(),
        is_cut_short: cut_short,
    })
}

/// The variable, or each of its elements, if it could hold a number.
fn points(name: &str, id: &NodeId, value: &DataValue) -> Vec<ListedPoint> {
    let content = value::content(value);
    // Bytes are more often a certificate or a picture than measurements.
    if matches!(content, Variant::ByteString(_)) {
        return Vec::new();
    }
    let dimensions = value::dimensions(content);
    let count = dimensions.iter().fold(1, |count: usize, length| count.saturating_mul(*length));
    let is_number = |index: &Index| match value::reading(value, index) {
        Err(Quality::NotANumber) => false,
        Err(_) => value::text(content).is_none(),
        Ok(_) => true,
    };
    let point = |index: Index| {
        ListedPoint::new(name, ("node", id.identifier.to_string()), &index, value::describe(value, &index))
    };
    let indexes = (0..count.min(MAX_ELEMENTS)).map(|offset| Index::of_offset(offset, &dimensions));
    indexes.filter(is_number).map(point).collect()
}

async fn children(session: &Session, node_id: NodeId) -> Result<Vec<ReferenceDescription>, Error> {
    let request = BrowseDescription {
        node_id,
        browse_direction: BrowseDirection::Forward,
        reference_type_id: ReferenceTypeId::HierarchicalReferences.into(),
        include_subtypes: true,
        node_class_mask: NodeClass::Object as u32 | NodeClass::Variable as u32,
        result_mask: BrowseResultMask::All as u32,
    };
    let mut children = Vec::new();
    let mut page = session.browse(&[request], REFERENCES_PER_REQUEST, None).await?.pop();
    while let Some(result) = page.take() {
        let references = result.references.unwrap_or_default();
        if !result.continuation_point.is_null_or_empty() && !references.is_empty() {
            page = session.browse_next(false, &[result.continuation_point]).await?.pop();
        }
        children.extend(references);
    }
    Ok(children)
}
